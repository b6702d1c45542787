use std::sync::Arc;
use std::time::Duration;

use super::line::Line;
use super::{advice, events, json, list, requests, summary, words};
use crate::model::{Restarter, Selector, StopCommand};
use crate::plan::{Evidence, Reason};
use crate::report::{
    Activity, Diagnosis, Event, Fate, Hook, NoDump, PortReport, Report, Requests, Stack, Threads,
};
use crate::testing::{Host, PORT, command_of, identity, lines_with_a_secret, settings, user};
use crate::verify::obstacles;

fn text_of(line: Line) -> String {
    let (Line::Result(text)
    | Line::Detail(text)
    | Line::Progress(text)
    | Line::Warning(text)
    | Line::Alert(text)
    | Line::Error(text)) = line;
    text
}

#[test]
fn no_output_holds_the_value_of_an_option() {
    let jobs = ["-n --any 8080", "-n 8080"].map(settings);
    for (line, settings) in lines_with_a_secret(3000).zip(jobs.iter().cycle()) {
        let mut host = Host::new();
        host.add_with(10, 1, "app", |process| {
            process.command = command_of("", &line)
        })
        .listen(10);
        let plan = crate::plan::Plan::new(&host.snapshot, &settings.query, Selector::Port(PORT));
        let mut lines = events::lines(&Event::Planned(plan.clone()), settings);
        let evidence = Evidence::new(&host.snapshot, &settings.query, plan.selector);
        let failures = obstacles::predicted_failures(&plan, &evidence, &[].into());
        let ports = vec![PortReport {
            failures,
            ..plan.into()
        }];
        let report = Report {
            ports,
            ..Report::default()
        };
        lines.extend(summary::lines(&report, settings));
        let all = String::from_iter(lines.into_iter().map(text_of))
            + &json::document(&report, settings)
            + &list::table(&report, settings);
        assert!(all.contains("PID 10") && !all.contains("SECRET"), "{all}");
    }
}

#[test]
fn a_list_gives_the_narrowest_command_that_gstop_accepts() {
    for (line, command) in [
        ("java|-jar|a.jar|--server.port=8080", "gstop 8080"),
        ("java|-jar|a.jar", "gstop --name a.jar 8080"),
        // `--name Node` is bad usage, as that is an interpreter.
        ("java|Node", "gstop --any 8080"),
        ("python3|shop.py", "gstop --name shop.py 8080"),
        ("deno|run|-A|shop.ts", "gstop --name shop.ts 8080"),
        ("bun|shop.ts", "gstop --name shop.ts 8080"),
        ("java|-jar|a.jar|--server.port=1", "gstop --any 8080"),
        ("nginx", "gstop --any 8080"),
    ] {
        let mut host = Host::new();
        host.add(10, 1, line).listen(10);
        let report = Report {
            ports: vec![host.plan("--any 8080").into()],
            ..Report::default()
        };
        let table = list::table(&report, &settings("--list --any"));
        assert!(table.ends_with(&format!("  {command}\n")), "{table}");
        assert!(host.plan(&command["gstop ".len()..]).has_targets());
    }
}

#[test]
fn a_command_for_another_users_process_has_sudo_unless_it_only_waits() {
    let mut host = Host::new();
    host.add_with(10, 1, "java|-jar|/srv/a.jar", |process| {
        process.may_be_signalled = false
    });
    for (arguments, by_pid, by_path) in [
        (
            "--name a.jar",
            "sudo gstop --pid 10",
            "sudo gstop --name /srv/a.jar",
        ),
        (
            "--name a.jar -s 0",
            "gstop --pid 10 --signal 0",
            "gstop --name /srv/a.jar --signal 0",
        ),
    ] {
        let (settings, process) = (settings(arguments), host.get(10));
        assert_eq!(advice::gstop_for(&settings, process), by_pid);
        assert_eq!(advice::gstop_for_install(&settings, process), by_path);
    }
}

#[test]
fn the_reason_for_sparing_another_program_says_how_it_differs() {
    let mut host = Host::new();
    host.add(10, 1, "java|-jar|/srv/a/app.jar");
    for (arguments, expected) in [
        ("--name app", "it is app.jar, not app"),
        (
            "--name /srv/b/app.jar",
            "it runs from another folder, /srv/a",
        ),
        ("--name app.jar --pid 7", "you picked PID 7"),
        ("--pidfile app.pid", "app.pid is missing or empty"),
    ] {
        let why = words::why_spared(Reason::OtherName, host.get(10), &settings(arguments));
        assert_eq!(why, expected);
    }
}

#[test]
fn a_suggested_command_keeps_every_flag_that_bears_on_the_stop() {
    for flags in [
        "8080",
        "--name 'a b-*.jar' --any --tree --signal SIGINT --timeout 600s --interval 0.2 --no-kill 8080",
        "--name a.jar --signal 0 --dump 'my dumps'",
        "--name a.jar --dir '/srv/my apps' --pid 7 8080",
        "--pidfile run/a.pid --ignore-supervisor",
        "--fail-on-kill --if-running --settle 1.5s 8080",
    ] {
        let settings = settings(&format!("--json -q {flags}"));
        assert_eq!(
            advice::gstop(&settings, settings.query.selectors()[0]),
            format!("gstop {flags}")
        );
    }
}

#[test]
fn a_users_own_manager_is_addressed_as_that_user_with_each_name_as_one_word() {
    let pm2 = StopCommand::Pm2 {
        id: 3,
        home: Some("/home/a; reboot".into()),
    };
    let systemd = StopCommand::UserSystemd {
        unit: "a.service".into(),
        runtime_folder: Some("/run/user/1000".into()),
    };
    for (command, other_user, expected) in [
        (
            &pm2,
            Some(user(1000)),
            "sudo -u shop env PM2_HOME='/home/a; reboot' pm2 stop 3",
        ),
        (
            &systemd,
            Some(user(1000)),
            "sudo -u shop env XDG_RUNTIME_DIR=/run/user/1000 systemctl --user stop a.service",
        ),
        (
            &systemd,
            None,
            "env XDG_RUNTIME_DIR=/run/user/1000 systemctl --user stop a.service",
        ),
    ] {
        let restarter = Restarter {
            process: Arc::clone(Host::new().get(1)),
            program: None,
            setting: None,
            command: Some(command.clone()),
            other_user,
        };
        assert_eq!(
            advice::stop_restarter(&restarter, &settings("8080"), Selector::Port(PORT)).unwrap(),
            expected
        );
    }
}

/// The warning for two requests that were cut `after` this many seconds. At 90 that was by SIGKILL.
fn warning(program: &str, after: u64, dump: &str, change: impl FnOnce(&mut PortReport)) -> String {
    let mut host = Host::new();
    let mut report = PortReport::from(host.add(10, 1, program).listen(10).plan("--any 8080"));
    let after = Duration::from_secs(after);
    report.requests = Some(Requests {
        cut: 2,
        cut_after: after,
        ..Requests::default()
    });
    report
        .fates
        .extend((after.as_secs() == 90).then_some((identity(10), Fate::Killed { after })));
    report.had_time_to_drain = true;
    let stack = || Stack {
        thread: String::new(),
        frames: Vec::new(),
    };
    let activity = if dump == "own hook" {
        Activity::Running
    } else {
        Activity::Draining
    };
    let threads = Threads {
        deadlock: Vec::from_iter((dump == "deadlock").then(stack)),
        hooks: (dump != "no hook").then(|| {
            vec![Hook {
                stack: stack(),
                activity,
                owners: Vec::new(),
            }]
        }),
        working: Vec::new(),
    };
    report.diagnoses.extend((dump != "none").then(|| Diagnosis {
        jvm: Arc::clone(host.get(10)),
        after: Duration::from_secs(25),
        finding: if dump == "no answer" {
            Err(NoDump::NoAnswer)
        } else {
            Ok(threads)
        },
        saved: None,
    }));
    change(&mut report);
    text_of(requests::line(&report, &settings("8080")).unwrap())
}

#[test]
fn a_cure_for_lost_requests_is_named_only_on_a_fact() {
    const NO_CURE: &str = "s after the signal";
    for (program, after, dump, ending) in [
        ("java|Main", 0, "none", "server.shutdown=graceful"),
        ("java|Main", 3, "draining", "server.shutdown=graceful"),
        ("java|Main", 13, "none", NO_CURE),
        ("java|Main", 13, "draining", NO_CURE),
        ("java|Main", 30, "draining", "timeout-per-shutdown-phase"),
        ("java|Main", 30, "own hook", NO_CURE),
        ("java|Main", 30, "deadlock", NO_CURE),
        ("java|Main", 90, "draining", "raise --timeout"),
        ("java|Main", 90, "no hook", NO_CURE),
        ("java|Main", 90, "no answer", NO_CURE),
        ("java|Main", 90, "deadlock", NO_CURE),
        ("node|app.js", 0, "none", NO_CURE),
        ("node|app.js", 90, "none", "raise --timeout"),
    ] {
        let text = warning(program, after, dump, |_| {});
        let facts = format!("about 2 requests were dropped, {after}.0s after the signal");
        assert!(
            text.contains(&facts) && text.ends_with(ending),
            "{dump}: {text}"
        );
    }
    let asked_late = warning("node|app.js", 90, "none", |it| it.had_time_to_drain = false);
    assert!(asked_late.ends_with(NO_CURE), "{asked_late}");
    let late = warning("node|app.js", 0, "none", |it| {
        it.requests.as_mut().unwrap().late = 1
    });
    assert!(
        late.contains("about 3") && late.contains("1 of them came after"),
        "{late}"
    );
}
