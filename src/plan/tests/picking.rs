use std::time::Duration;

use super::*;
use crate::model::{Distrust, PidFile, Uid};

#[test]
fn a_name_that_fits_two_installs_stops_neither_and_a_folder_or_a_pid_picks() {
    let mut host = Host::new();
    host.add(10, 1, "java|-jar|/srv/billing/app.jar")
        .add(11, 1, "java|-jar|billing/app.jar");
    check(&host, "--name app.jar", "10 11");
    host.add(12, 1, "java|-jar|/srv/billing2/app.jar").add(
        13,
        1,
        "java|-jar|/srv/billing/old/app.jar",
    );
    let plan = host.plan("--name app.jar");
    assert!(!plan.has_targets() && plan.refused().count() == 4);
    check(&host, "--name /srv/billing/app.jar", "10 11");
    check(&host, "--name app.jar --dir /srv/billing/", "10 11 13");
    check(&host, "--name app.jar --dir /srv", "10 11 12 13");
    check(&host, "--pid 11", "11");
    check(&host, "--pid 11 --name app.jar --dir /opt", "");
    check(host.listen(12), "--name app.jar 8080", "12");
}

#[test]
fn a_hidden_folder_is_a_refusal_unless_the_port_speaks_against_another_users_program() {
    for (may_be_signalled, argument, port, expected) in [
        (true, "", "", "10:Uncertain(HiddenFolder)"),
        (true, "", "8080", "10:Uncertain(HiddenFolder)"),
        (false, "", "", "10:Uncertain(HiddenFolder)"),
        (
            false,
            "--server.port=8080",
            "8080",
            "10:Uncertain(HiddenFolder)",
        ),
        (false, "", "8080", ""),
    ] {
        let mut host = Host::new();
        host.add_with(10, 1, &format!("java|-jar|app.jar|{argument}"), |process| {
            (process.file, process.folder, process.may_be_signalled) =
                (None, None, may_be_signalled)
        });
        check(
            &host,
            &format!("--name app.jar --dir /srv {port}"),
            expected,
        );
    }
}

#[test]
fn a_command_is_asked_in_place_of_the_relays_that_run_it() {
    let mut host = Host::new();
    host.add(10, 1, "bash|start.sh")
        .add(11, 10, "sudo|su|app")
        .add(12, 11, "su|app")
        .add(13, 12, "java|-jar|app.jar")
        .add(14, 13, "job");
    check(&host, "--name start.sh", "10 11<13 12<13 13<10 14<13");
    check(&host, "--pid 11", "11<13 12<13 13 14<13");
    host.listen(13);
    check(&host, "--pid 12 8080", "12<13 13");
    host.change(13, |java| java.may_be_signalled = false);
    check(&host, "--pid 12", "12 13<12");
}

#[test]
fn a_picked_script_or_launcher_takes_its_server_along() {
    let mut host = Host::new();
    host.add(10, 1, "bash|standalone.sh")
        .add(11, 10, "java|-jar|modules.jar")
        .add(12, 10, "logger");
    check(&host, "--name standalone.sh", "10 11<10 12<10");
    check(&host, "--pid 10 8080", "10 11<10 12<10");
    check(host.listen(11), "--name standalone.sh 8080", "10 11<10");
    check(
        host.add(10, 1, "java|-jar|start.jar"),
        "--name start.jar",
        "10 11<10",
    );
    check(
        host.hold(10, Listening, "0.0.0.0:81"),
        "--name start.jar",
        "10",
    );
}

#[test]
fn a_pid_does_not_reach_callers_managers_or_pid_1_but_does_reach_another_run_of_the_script() {
    let mut host = Host::new();
    host.add(2, 1, "bash|service.sh|stop")
        .listen(2)
        .add(10, 1, "runsv")
        .add(11, 1, "bash|service.sh|start");
    for (pid, expected) in [
        (1, "1:Manager"),
        (2, "2:Caller"),
        (10, "10:Manager"),
        (11, "11"),
    ] {
        check(&host, &format!("--pid {pid}"), expected);
        assert_eq!(
            host.plan(&format!("--pid {pid}")).refused().count(),
            usize::from(pid != 11)
        );
    }
}

#[test]
fn a_fork_is_the_same_program_whatever_its_title() {
    let mut host = Host::new();
    for (pid, parent, title) in [(10, 1, "main"), (11, 10, "pool"), (12, 10, "job")] {
        host.add_with(pid, parent, title, |process| {
            process.command.executable = Some("/bin/python3".into());
            (process.stat.is_fork, process.stat.stack) = (pid == 11, Some(7));
        });
    }
    check(&host, "--name main", "10 11<10");
}

#[test]
fn the_near_misses_have_the_text_or_the_name_and_are_no_callers_or_workers() {
    let mut host = Host::new();
    host.add(2, 1, "bash|stop-orders.sh")
        .add(10, 1, "java|-jar|Orders.jar")
        .add(13, 1, "jsvc.exec");
    host.add(11, 1, "php-fpm: master process")
        .add(12, 11, "php-fpm: pool www");
    for (arguments, expected) in [
        ("--name orders", vec![10]),
        ("--name /opt/Orders.jar", vec![10]),
        ("--name php-fpm8.2 8080", vec![11]),
        ("--name jsvc", vec![13]),
        ("--name billing --pid 13", vec![13]),
        ("--name billing", vec![]),
    ] {
        let near = host.plan(arguments).near_misses;
        assert_eq!(
            Vec::from_iter(near.iter().map(|process| process.id.pid.as_raw())),
            expected,
            "{arguments}"
        );
    }
}

#[test]
fn a_pid_file_is_trusted_if_it_is_roots_or_the_users_and_no_older_than_the_process() {
    let mut host = Host::new();
    host.add_with(10, 1, "app", |process| process.user = user(7));
    for (owners, age, has_name, expected) in [
        ([0, 7], 3600, false, None),
        ([7, 7], 3604, false, None),
        ([7, 7], 3610, false, Some(Distrust::Stale)),
        ([7, 7], 3610, true, None),
        ([8, 0], 0, true, Some(Distrust::Owner)),
    ] {
        let file = PidFile {
            owners: owners.map(Uid::from_raw).into(),
            age: Duration::from_secs(age),
            ..PidFile::default()
        };
        assert_eq!(file.distrust(host.get(10), has_name), expected);
    }
}
