//! The whole text and JSON of each outcome. After a wanted change, run with `INSTA_UPDATE=always`.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::support::*;

/// What differs from run to run, and its placeholder.
const FILTERS: [(&str, &str); 10] = [
    (r"(PID|kill|-KILL|--pid|-p) \d+", "$1 [pid]"),
    (r#""pid": \d+"#, r#""pid": [pid]"#),
    (r"after \d+\.\d+s", "after [time]"),
    (r#"seconds": [\d.]+"#, r#"seconds": [time]"#),
    (r#""user": "[^"]+""#, r#""user": [user]"#),
    (r#""(folder|memory_bytes)": ("[^"]+"|\d+)"#, r#""$1": [$1]"#),
    (
        r"(?m)^(\d+|-) +\d+ +\S+ +\d+s +\d+M +(\w+) +(\w+) +\S+ +",
        "$1 [pid] [user] [time] [memory] $2 $3 [folder] ",
    ),
    (
        r"(?m)^PORT +PID +USER +UPTIME +MEMORY +LISTENS +NAME +FOLDER +",
        "PORT PID USER UPTIME MEMORY LISTENS NAME FOLDER ",
    ),
    (r"/tmp/gstop-test\w+", "[folder]"),
    (r"\b[23]\d{4}", "[port]"),
];

fn transcript(run: &Run) -> String {
    let stdout = match serde_json::from_str::<Value>(&run.stdout) {
        Ok(document) => format!("{document:#}\n"),
        Err(_) => run.stdout.clone(),
    };
    format!(
        "{}\n--- stdout\n{stdout}--- stderr\n{}",
        run.status, run.stderr
    )
}

/// Plays a case twice, for text and for JSON. `play` gets the port and the flags to add.
fn check(name: &str, play: impl Fn(&Port, &str) -> Run) {
    let runs = ["", "--json"].map(|flags| transcript(&play(&Port::new(), flags)));
    insta::with_settings!({ filters => FILTERS.to_vec(), omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(name, runs.join("\n=== with --json\n"));
    });
}

/// A case with one stand-in that declares the port and listens on it.
fn check_service(name: &str, behaviour: &str, options: &str) {
    check(name, |port, flags| {
        let _service = standin(format!("{} {behaviour}", port.served()));
        gstop(format!("{flags} {options} {port}"))
    });
}

#[test]
fn stopped() {
    check_service("stopped", "", "");
    check_service("stopped_verbose", "", "-v");
    check_service("stopped_quiet", "", "-q");
    check_service("ignored_signal", "ignore=SIGINT", "-s INT");
}

#[test]
fn killed() {
    check_service("killed", "hang", "-t 0.1");
    check_service("killed_quiet", "hang", "-q -t 0.1");
    check_service("killed_and_failed", "hang", "--fail-on-kill -t 0.1");
}

#[test]
fn timed_out() {
    check_service("timed_out", "hang", "--no-kill -t 0.1");
}

#[test]
fn nothing_runs() {
    check("nothing_runs", |port, flags| {
        gstop(format!("{flags} {port}"))
    });
    check("if_running", |port, flags| {
        gstop(format!("{flags} --if-running {port}"))
    });
}

#[test]
fn listed() {
    check_service("listed", "", "--list");
}

#[test]
fn dry_run() {
    check("dry_run", |port, flags| {
        let folder = Folder::new();
        let _carrier = folder.start("ssh", format!("--server.port={port}"));
        let _service = standin(format!("{} workers=1", port.served())).ready(2);
        gstop(format!("{flags} -n {port}"))
    });
}

#[test]
fn held() {
    check("held", |port, flags| {
        let _stranger = standin(format!("listen={}", port.address()));
        gstop(format!("{flags} {port}"))
    });
}

#[test]
fn held_by_a_socket_with_no_holder() {
    check("held_by_unknown", |port, flags| {
        let _keeper = standin(format!("listen={} mail-listener", port.address()));
        let mut run = gstop(format!("{flags} {port}"));
        // The advice is another for root than for a user, and the tests of other users cover both.
        let advice = run.stderr.split_once(", and ").unwrap().1.trim().to_owned();
        let owner = run
            .stderr
            .split(" listens")
            .next()
            .unwrap()
            .rsplit("socket of ")
            .next()
            .unwrap()
            .to_owned();
        for text in [&mut run.stdout, &mut run.stderr] {
            *text = text.replace(&advice, "[advice]").replace(&owner, "[user]");
        }
        run
    });
}

#[test]
fn came_back() {
    check("came_back", |port, flags| {
        let folder = Folder::new();
        let script = folder.write(
            "loop.sh",
            &format!("while true; do $STANDIN {}; done", port.served()),
        );
        let _script = Started::new(&mut bash(format!("exec bash {script}"))).ready(1);
        gstop(format!("{flags} --settle 1m {port}"))
    });
}

#[test]
fn interrupted() {
    check("interrupted", |port, flags| {
        let service = standin(format!("{} hang", port.served()));
        let waiting = start_gstop(format!("{flags} {port}"));
        service.until_says("got SIGTERM", 1);
        waiting.signal(Signal::SIGINT);
        waiting.finish()
    });
}

#[test]
fn bad_usage() {
    check("bad_port", |_, flags| gstop(format!("{flags} http")));
    check("bad_timeout", |port, flags| {
        gstop(format!("{flags} -t soon {port}"))
    });
    check("bad_flag", |port, flags| {
        gstop(format!("{flags} --timeot 5 {port}"))
    });
    check("no_port", |_, flags| gstop(flags));
}

#[test]
fn the_reference_lists_every_json_key_and_no_other() {
    let mut printed = BTreeSet::new();
    for entry in fs::read_dir(format!("{ROOT}/tests/cli/snapshots")).unwrap() {
        let snapshot = fs::read_to_string(entry.unwrap().path()).unwrap();
        for line in snapshot.lines() {
            let key = line
                .trim()
                .strip_prefix('"')
                .and_then(|rest| rest.split_once("\": "));
            printed.extend(key.map(|(key, _)| key.to_owned()));
        }
    }
    let reference = fs::read_to_string(format!("{ROOT}/docs/reference.md")).unwrap();
    let table = reference.split_once("| In | Key | Value |").unwrap().1;
    let rows = table.lines().skip(2).take_while(|row| row.starts_with('|'));
    let cells = rows.map(|row| row.split('|').nth(2).unwrap());
    let documented = cells
        .flat_map(|cell| cell.split(','))
        .map(|key| key.trim().trim_matches('`').to_owned());
    assert_eq!(printed, documented.collect());
}

#[test]
fn unanswered() {
    check("unanswered_quiet", |port, flags| {
        let _service = standin(format!("{} hang", port.served()));
        let _queued = [port.request("/").unwrap(), port.request("/").unwrap()];
        gstop(format!("{flags} -q -t 0.1 {port}"))
    });
}

#[test]
fn by_name() {
    check("by_name", |port, flags| {
        let folder = Folder::new();
        let _consumer = folder.start("java", format!("-jar consumer-{port}.jar"));
        gstop(format!("{flags} --name consumer-{port}.jar"))
    });
    check("held_by_jvm", |port, flags| {
        let folder = Folder::new();
        let _app = folder.start("java", format!("-jar orders.jar listen={}", port.address()));
        gstop(format!("{flags} {port}"))
    });
}

#[test]
fn gave_up() {
    check("gave_up", |port, flags| {
        let folder = Folder::new();
        let _jvm = with_variable(
            folder.program("java", "-jar orders.jar"),
            "SERVER_PORT",
            port,
        );
        gstop(format!("{flags} -t 0.5 {port}"))
    });
}

#[test]
fn by_pid_file() {
    check("by_pid_file", |_, flags| {
        let (folder, service) = (Folder::new(), standin(""));
        let path = folder.write("app.pid", &service.pid().to_string());
        gstop(format!("{flags} --pidfile {path}"))
    });
}

#[test]
fn two_installs() {
    let play = |name, selector: &'static str| {
        check(name, move |port, flags| {
            let folder = Folder::new();
            let _copies = ["billing", "email"].map(|install| {
                folder.start("java", format!("-jar /srv/{install}/app-{port}x.jar"))
            });
            gstop(format!("{flags} --name app-{port}{selector}"))
        })
    };
    play("two_installs", "x.jar");
    play("near_misses", "x");
}
