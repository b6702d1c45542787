mod launchers;
mod picking;
mod possible_services;
mod random;
mod supervisors;

use super::*;
use crate::model::Pid;
use crate::model::SocketState::{Bound, Established, Listening};
use crate::testing::{GSTOP, Host, identity, settings, user};

const APP: &str = "java|-jar|app.jar|--server.port=8080";

/// The plan in brief: `10` is a root, `11<10` a member below it, and `12:Caller` is spared.
fn brief(plan: &Plan) -> String {
    let targets = plan.targets().map(|target| match target.parent() {
        Some(parent) => format!("{}<{}", target.process.id.pid, parent.pid),
        None => target.process.id.pid.to_string(),
    });
    let spared = plan
        .spared
        .values()
        .map(|spared| format!("{}:{:?}", spared.process.id.pid, spared.reason));
    targets.chain(spared).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn check(host: &Host, arguments: &str, expected: &str) {
    assert_eq!(brief(&host.plan(arguments)), expected, "gstop {arguments}");
}

/// The spared processes that are named even without `-v`.
fn surprising(host: &Host) -> Vec<Identity> {
    let mut spared = host.plan("8080").spared;
    spared.retain(|_, spared| spared.is_surprising);
    spared.into_keys().collect()
}

#[test]
fn a_declarer_is_a_root_even_with_no_socket() {
    let mut host = Host::new();
    host.add(10, 1, "python|app.py|--server.port=8080");
    host.add(11, 1, "python|app.py|--server.port=18080");
    check(&host, "8080", "10");
}

#[test]
fn programs_that_pass_the_argument_on_are_spared() {
    let mut host = Host::new();
    host.add(10, 1, "npm start --server.port=8080");
    host.add(11, 10, "node|app.js|--server.port=8080")
        .listen(11);
    host.add(12, 1, "ssh|host|--server.port=8080");
    host.add(13, 1, "node|report.js|--server.port=8080");
    host.add(14, 1, "node|app.js|--server.port=8080");
    host.add(15, 11, "helper|--server.port=8080");
    check(
        &host,
        "8080",
        "11 14 15<11 10:Wrapper 12:Carrier 13:Bystander",
    );
    assert_eq!(surprising(&host), [identity(13)]);
}

#[test]
fn a_server_matches_by_a_declarer_above_it_unless_that_is_a_carrier_or_a_caller() {
    for (parent, line, expected) in [
        (10, "bash|start.sh|--server.port=8080", "11 10:Wrapper"),
        (
            10,
            "tmux|new|app|--server.port=8080",
            "10:Wrapper 11:Undeclared",
        ),
        (
            2,
            "bash|deploy.sh|--server.port=8080",
            "2:Caller 11:Undeclared",
        ),
    ] {
        let mut host = Host::new();
        host.add(parent, 1, line).add(11, parent, "app").listen(11);
        check(&host, "8080", expected);
    }
}

#[test]
fn a_hint_counts_for_a_server_and_for_the_master_of_one() {
    let mut host = Host::new();
    host.add(9, 1, "SERVER_PORT=8080 ; bash|job.sh");
    for (pid, parent) in [(10, 9), (11, 10), (12, 10), (13, 1)] {
        host.add(pid, parent, "SERVER_PORT=8080 ; python|gunicorn");
    }
    check(host.listen(11), "8080", "10 11<10 12<10");
}

#[test]
fn a_parent_of_the_same_program_is_the_root() {
    let mut host = Host::new();
    host.add(10, 1, "app|--server.port=8080")
        .add(11, 10, "app|--server.port=8080")
        .listen(11);
    check(&host, "8080", "10 11<10");
}

#[test]
fn a_jvm_with_the_property_is_a_bystander_only_beside_another_program_that_serves() {
    let mut host = Host::new();
    host.add(10, 1, "java|-Dserver.port=8080|-jar|web-2.jar");
    host.add(11, 1, "java|-Dserver.port=8080|-jar|batch.jar");
    host.add(12, 1, "java|-Dserver.port=8080|-jar|web-1.jar");
    host.add(13, 1, APP);
    host.add(14, 1, "bash|logger.sh|--server.port=8080");
    check(&host, "8080", "10 11 12 13 14:Bystander");
    check(
        host.listen(10),
        "8080",
        "10 12 13 11:Bystander 14:Bystander",
    );
}

#[test]
fn a_jvm_that_is_spared_makes_no_bystander() {
    let mut host = Host::new();
    host.add_with(10, 1, APP, |process| process.in_other_network = true);
    host.add(11, 1, "java|-jar|other.jar")
        .add(12, 1, "app|--server.port=8080");
    check(&host, "8080", "12 10:OtherNetwork");
    check(host.listen(10), "8080", "10 12:Bystander");
}

#[test]
fn a_socket_that_is_no_listener_takes_a_claim_inside_the_ephemeral_range() {
    for state in [Established, Bound] {
        let mut host = Host::new();
        host.add(10, 1, "browser").hold(10, state, "127.0.0.1:8080");
        host.add(11, 1, "SERVER_PORT=8080 ; app")
            .hold(11, state, "127.0.0.1:8080");
        check(&host, "--any 8080", "10 11");
        assert!(
            host.plan("--any 8080")
                .targets()
                .all(|target| !target.listens())
        );
        host.snapshot.ephemeral_ports = 8000..=9000;
        check(&host, "--any 8080", "11");
        assert_eq!(host.plan("--any 8080").holdings.len(), 1);
    }
}

#[test]
fn any_leaves_pid_1_and_managers_alone() {
    for (pid, line) in [
        (1, "app"),
        (10, "docker-proxy|-host-port|8080"),
        (10, "/Applications/OrbStack Helper|vmgr"),
        (10, "ssh: /Users/a/.colima/ssh.sock [mux]"),
        (10, "PM2 v6.0.0: God Daemon (/root/.pm2)"),
        (10, "systemd|--user"),
        (10, "python3|/usr/bin/supervisord"),
    ] {
        check(
            Host::new().add(pid, 0, line).listen(pid),
            "--any --tree 8080",
            &format!("{pid}:Manager"),
        );
    }
    check(
        Host::new()
            .add(10, 0, "ssh|-L|8080:db:5432|host")
            .listen(10),
        "--any 8080",
        "10",
    );
    check(
        Host::new().add(1, 0, "SERVER_PORT=8080 ; app").listen(1),
        "8080",
        "1",
    );
    check(
        Host::new()
            .add(1, 0, "app|--server.port=8080")
            .add(GSTOP, 0, "gstop"),
        "8080",
        "1",
    );
}

#[test]
fn a_script_of_the_same_name_elsewhere_is_no_caller() {
    let mut host = Host::new();
    host.add(2, 1, "node|/runner/index.js")
        .add(10, 1, "node|index.js|--server.port=8080");
    check(&host, "8080", "10:Caller");
    assert!(host.plan("8080").spared[&identity(10)].is_surprising);
    for pid in [2, 10] {
        let file = host.get(pid).file.as_ref().unwrap();
        file.resolved.set(file.written.clone()).unwrap();
    }
    check(&host, "8080", "10");
}

#[test]
fn inline_code_makes_callers_only_of_its_own_subshells() {
    let mut host = Host::new();
    host.add(2, 1, "sh|-c|deploy|--server.port=8080")
        .add(10, 2, "sh|-c|deploy|--server.port=8080");
    host.add(11, 1, "sh|-c|serve|--server.port=8080")
        .add(12, 1, "cat|--server.port=8080");
    host.snapshot.pipeline.insert(Pid::from_raw(12));
    check(&host, "8080", "11 2:Caller 10:Caller 12:Caller");
    assert_eq!(surprising(&host), [identity(10)]);
}

#[test]
fn a_service_that_calls_gstop_is_stopped_without_what_its_script_starts() {
    let mut host = Host::new();
    host.add(1, 0, "init")
        .add(2, 1, "node|app.js|--server.port=8080")
        .listen(2);
    host.add(3, 2, "node|app.js")
        .add(4, 2, "sh|restart.sh")
        .add(5, 4, "sleep")
        .add(GSTOP, 4, "gstop");
    check(&host, "--tree 8080", "2 3<2");
}

#[test]
fn a_client_is_spared_unless_it_is_a_worker_of_the_service() {
    let mut host = Host::new();
    host.add(10, 1, "node|app.js|--server.port=8080").listen(10);
    host.add(11, 10, "node|app.js")
        .call(11)
        .add(12, 10, "curl")
        .call(12);
    host.add(13, 1, "node|app.js|--server.port=8080").call(13);
    check(&host, "--tree 8080", "10 11<10 12:Client 13:Client");
}

#[test]
fn only_the_tree_reaches_jobs_and_other_services_that_a_service_started() {
    for program in ["java|-jar|app.jar", "node|app.js"] {
        let mut host = Host::new();
        host.add(10, 1, &format!("{program}|--server.port=8080"))
            .listen(10);
        host.add(11, 10, "sh|-c|export").add(12, 11, program);
        host.add(13, 10, &format!("{program}|--server.port=9090"));
        check(
            &host,
            "8080",
            if program.starts_with("java") {
                "10"
            } else {
                "10 12<10"
            },
        );
        check(&host, "--tree 8080", "10 11<10 12<11 13<10");
    }
}

#[test]
fn only_a_script_that_never_served_has_its_children_named() {
    for (line, serves, count) in [
        ("bash|start.sh", false, 1),
        ("bash|start.sh", true, 0),
        ("app", false, 0),
    ] {
        let mut host = Host::new();
        host.add(10, 1, &format!("{line}|--server.port=8080"))
            .add(11, 10, "migrate")
            .add(12, 11, "psql");
        if serves {
            host.listen(10);
        }
        assert_eq!(
            host.plan("8080").other_children.len(),
            count,
            "{line} {serves}"
        );
        assert!(host.plan("--tree 8080").other_children.is_empty());
    }
}

#[test]
fn another_users_socket_is_taken_for_its_oldest_declarer_that_is_no_wrapper() {
    let mut host = Host::new();
    host.hold(77, Listening, "0.0.0.0:8080");
    host.add_with(30, 1, "report|--server.port=8080", |process| {
        process.user = user(1000)
    });
    check(&host, "8080", "30:Bystander");
    assert_eq!(host.plan("8080").unreadable().count(), 1);

    host.add(8, 1, "grep|--server.port=8080").add(9, 1, "cron");
    host.add(10, 1, "bash|start.sh|--server.port=8080")
        .add(11, 10, "app|--server.port=8080")
        .add(12, 11, "app|--server.port=8080");
    host.snapshot
        .hidden_descriptors
        .extend((8..=12).map(Pid::from_raw));
    let plan = host.plan("8080");
    assert_eq!(brief(&plan), "11 12<11 8:Carrier 10:Wrapper 30:Bystander");
    assert_eq!(plan.holdings[0].holders[0].id, identity(11));
}

#[test]
fn a_process_that_cannot_be_read_is_never_a_target() {
    let mut host = Host::new();
    host.add_with(10, 1, "app", |process| process.is_unresponsive = true)
        .listen(10);
    check(&host, "--any 8080", "10:Unresponsive");
}

#[test]
fn with_a_port_only_the_named_program_matches_and_its_members_need_no_name() {
    let mut host = Host::new();
    host.add(10, 1, "python|uvicorn")
        .listen(10)
        .add(11, 10, "python|-c|worker")
        .listen(11);
    host.add(12, 1, "python|uvicorn")
        .hold(12, Listening, "0.0.0.0:9090");
    host.add(13, 1, APP).listen(13);
    check(&host, "--name uvicorn --any 8080", "10 11<10 13:OtherName");
    assert_eq!(
        host.plan("--name uvicorn 8080")
            .roots()
            .next()
            .unwrap()
            .matched_by,
        Match::Name
    );
    check(
        Host::new()
            .add(10, 1, APP)
            .hold(10, Listening, "0.0.0.0:81"),
        "--name app.jar 81",
        "10:Undeclared",
    );
}

#[test]
fn without_a_port_every_process_of_the_name_matches_but_for_those_always_spared() {
    let mut host = Host::new();
    host.add(10, 1, "bash|orders.jar")
        .add(11, 10, "java|-jar|orders.jar")
        .hold(11, Listening, "127.0.0.1:81");
    host.add(12, 1, "java|-jar|orders.jar")
        .add(13, 1, "tail|-f|orders.jar")
        .hold(13, Listening, "0.0.0.0:82");
    host.add_with(14, 1, "java|-jar|orders.jar", |process| {
        process.in_other_network = true
    });
    check(
        &host,
        "--name orders.jar",
        "11 12 10:Wrapper 14:OtherNetwork",
    );
    assert_eq!(
        host.plan("--name orders.jar").addresses(),
        ["127.0.0.1:81".parse().unwrap()].into()
    );
    assert!(host.add(20, 1, "runsv").plan("--name runsv").spared[&identity(20)].is_surprising);
}

#[test]
fn a_later_look_adds_new_members_and_stray_forks_but_no_restart_or_respawn() {
    const SERVER: &str = "python|app.py|--server.port=8080";
    let fork = |stack| {
        move |process: &mut Process| {
            (process.stat.is_fork, process.stat.stack) = (true, Some(stack));
            process.stat.has_random_stack = true;
        }
    };
    let mut before = Host::new();
    before.add_with(10, 1, SERVER, fork(7)).listen(10);
    let adopted = |later: &Host| {
        let mut plan = before.plan("8080");
        plan.adopt(&later.snapshot, &settings("8080").query);
        brief(&plan)
    };
    assert_eq!(
        adopted(
            Host::new()
                .add(10, 1, SERVER)
                .add(1000, 10, SERVER)
                .add(1001, 1000, SERVER)
        ),
        "10 1000<10 1001<1000"
    );
    assert_eq!(
        adopted(Host::new().add_with(1000, 1, SERVER, fork(7))),
        "10 1000<10"
    );
    assert_eq!(
        adopted(Host::new().add_with(1000, 1, SERVER, fork(8))),
        "10"
    );
    assert_eq!(
        adopted(Host::new().add_with(1000, 1, SERVER, |process| process.stat.stack = Some(7))),
        "10"
    );
    assert_eq!(
        adopted(
            Host::new()
                .add_with(9, 1, SERVER, fork(7))
                .add_with(1000, 9, SERVER, fork(7))
        ),
        "10"
    );
    // A stranger on the root's PID passes nothing on.
    assert_eq!(
        adopted(
            Host::new()
                .add_with(10, 1, SERVER, |process| process.id.started = 1000)
                .add(1001, 10, SERVER)
        ),
        "10"
    );
}

#[test]
fn a_master_with_no_evidence_is_no_stray_fork_of_its_worker() {
    let fork = |process: &mut Process| {
        (process.stat.is_fork, process.stat.stack) = (true, Some(7));
        process.stat.has_random_stack = true;
    };
    let mut host = Host::new();
    host.add_with(1000, 1, "app", fork)
        .add_with(1001, 1000, "app", fork)
        .listen(1001);
    let mut plan = host.plan("--any 8080");
    plan.adopt(&host.snapshot, &settings("--any 8080").query);
    assert_eq!(brief(&plan), "1001");
}

#[test]
fn each_service_has_its_own_members_and_each_target_its_own_evidence() {
    let mut host = Host::new();
    assert!(!host.plan("8080").has_targets());
    host.add(10, 1, "app|--server.port=8080")
        .listen(10)
        .add(11, 10, "app");
    host.add(20, 1, "SERVER_PORT=8080 ; app")
        .listen(20)
        .add(30, 1, "SERVER_PORT=1 ; app")
        .listen(30);
    let plan = host.plan("--name app 8080");
    let service = |root| {
        Vec::from_iter(
            plan.service_of(identity(root))
                .map(|target| (target.matched_by, target.listens())),
        )
    };
    assert_eq!(
        service(10),
        [
            (Match::Claim(Source::Argument), true),
            (Match::Worker, false)
        ]
    );
    assert_eq!(service(20), [(Match::Claim(Source::Environment), true)]);
    assert_eq!(service(30), [(Match::Name, true)]);
    assert!(plan.has_targets() && plan.unreadable().next().is_none());
}

#[test]
fn a_socket_of_its_own_user_with_no_holder_makes_no_bystander() {
    let mut host = Host::new();
    host.hold(77, Listening, "0.0.0.0:8080")
        .add(10, 1, "app|--server.port=8080");
    check(&host, "8080", "10");
}

#[test]
fn a_jvm_that_runs_the_jar_of_a_calling_jvm_is_no_caller() {
    let mut host = Host::new();
    host.add(2, 1, "bash|app.jar").add(10, 1, APP);
    check(&host, "8080", "10");
    check(host.add(2, 1, "java|-jar|app.jar"), "8080", "10");
}

#[test]
fn a_fork_that_has_run_exec_stays_a_member_only_for_what_it_now_runs() {
    for (line, flags, expected) in [
        ("backup", "", "10"),
        ("node|app.js", "", "10 11<10"),
        ("backup", "--tree", "10 11<10"),
    ] {
        let (mut before, arguments) = (Host::new(), format!("{flags} 8080"));
        before
            .add(10, 1, "node|app.js|--server.port=8080")
            .listen(10);
        before.add_with(11, 10, "node|app.js|--server.port=8080", |fork| {
            fork.stat.is_fork = true
        });
        let mut plan = before.plan(&arguments);
        plan.adopt(
            &Host::new().add(11, 1, line).snapshot,
            &settings(&arguments).query,
        );
        assert_eq!(brief(&plan), expected, "{line} {flags}");
    }
}

#[test]
fn the_tree_has_the_helpers_of_a_start_script_that_declares_the_port() {
    for (script, expected) in [
        (
            "bash|start.sh|--server.port=8080",
            "11 12<11 13<12 10:Wrapper",
        ),
        ("bash|start-all.sh", "11"),
    ] {
        let mut host = Host::new();
        host.add(10, 1, script)
            .add(11, 10, APP)
            .listen(11)
            .add(12, 10, "helper")
            .add(13, 12, "sleep");
        host.add(14, 10, "java|-jar|other.jar|--server.port=9090");
        check(&host, "--tree 8080", expected);
    }
}

#[test]
fn a_java_job_that_inherited_the_listener_does_not_pass_for_the_service() {
    let mut host = Host::new();
    host.add(10, 1, "SERVER_PORT=8080 ; php|-S|:8080")
        .listen(10);
    host.add(11, 10, "SERVER_PORT=8080 ; java|Job")
        .share(10, 11);
    check(&host, "8080", "10 11<10");
    check(
        host.add(11, 1, "SERVER_PORT=8080 ; java|Job"),
        "8080",
        "10 11",
    );
    check(
        host.add(10, 1, "php|--server.port=8080"),
        "8080",
        "10 11:Undeclared",
    );
}
