use super::*;

const HINTED: &str = "SERVER_PORT=8080 ; java|-jar|app.jar";

fn possible_services(host: &Host, arguments: &str) -> Vec<(i32, Phase, u128)> {
    let possible_services = host.plan(arguments).possible_services.into_iter();
    possible_services
        .map(|possible| {
            (
                possible.process.id.pid.as_raw(),
                possible.phase,
                possible.left.as_millis().min(99_999),
            )
        })
        .collect()
}

#[test]
fn a_jvm_with_a_hint_may_be_starting_until_it_is_a_minute_old() {
    for (line, is_possible) in [
        (HINTED, true),
        (
            "java|Launcher|-Dspring-boot.run.arguments=--server.port=8080",
            true,
        ),
        (
            "java|-jar|app.jar|--server.port=1|--peer=--server.port=8080",
            false,
        ),
        (
            "SERVER_PORT=8080 ; java|-jar|app.jar|--server.port=1",
            false,
        ),
        (
            "SERVER_PORT=8080 ; java|org.gradle.launcher.daemon.bootstrap.GradleDaemon",
            false,
        ),
        ("SERVER_PORT=8080 ; node|app.js", false),
        ("java|-jar|app.jar", false),
    ] {
        let expected = Vec::from_iter(is_possible.then_some((10, Phase::Starting, 50_000)));
        assert_eq!(
            possible_services(Host::new().add(10, 1, line).age(10, 10_000), "8080"),
            expected,
            "{line}"
        );
    }
    assert_eq!(
        possible_services(Host::new().add(10, 1, HINTED), "8080"),
        [(10, Phase::Starting, 0)]
    );
    assert_eq!(
        possible_services(Host::new().add(2, 1, HINTED).age(2, 5000), "8080"),
        []
    );
}

#[test]
fn a_name_is_a_hint_in_any_language_and_rules_out_other_programs() {
    let mut host = Host::new();
    host.add(10, 1, "node|app.js")
        .age(10, 10_000)
        .add(11, 1, HINTED)
        .age(11, 10_000);
    assert_eq!(
        possible_services(&host, "--name app.js 8080"),
        [(10, Phase::Starting, 50_000)]
    );
}

#[test]
fn listening_elsewhere_ends_the_doubt_unless_an_agent_opened_the_port() {
    for (option, port, is_possible) in [
        ("-Xmx9090m", 9090, false),
        ("-agentlib:jdwp=server=y,address=*:5005", 5005, true),
        ("-agentlib:jdwp=server=y,address=*:5005", 40_000, false),
        ("-Dcom.sun.management.jmxremote.port=9010", 40_000, true),
        ("-Dcom.sun.management.jmxremote.port=9010", 9090, false),
    ] {
        let mut host = Host::new();
        host.snapshot.ephemeral_ports = 32_768..=60_999;
        host.add(10, 1, &HINTED.replace("-jar", &format!("{option}|-jar")));
        host.hold(10, Listening, &format!("0.0.0.0:{port}"));
        assert_eq!(
            possible_services(&host, "8080").len(),
            usize::from(is_possible),
            "{option} {port}"
        );
    }
}

#[test]
fn a_jvm_that_shuts_down_is_a_doubt_only_while_nothing_holds_the_port() {
    let mut host = Host::new();
    host.add(10, 1, HINTED).add(11, 1, "java|-jar|other.jar");
    host.snapshot
        .shutting_down
        .extend([10, 11].map(Pid::from_raw));
    assert_eq!(
        possible_services(&host, "8080"),
        [(10, Phase::Closing, 99_999)]
    );
    let plan = host.plan("8080");
    assert_eq!(
        brief(&plan.clone().awaiting(plan.possible_services.iter())),
        "10"
    );

    assert_eq!(
        possible_services(host.add(12, 1, "node|app.js").listen(12), "8080"),
        []
    );
}

#[test]
fn what_the_calling_script_has_just_started_gets_a_moment() {
    let mut host = Host::new();
    host.change(2, |shell| shell.stat.stack = Some(7))
        .age(GSTOP, 1);
    host.add(10, 2, "bash")
        .age(10, 30)
        .add(11, 10, "nohup|java")
        .age(11, 10);
    host.add(12, 2, "sleep")
        .age(12, 100)
        .add(13, 1, "stranger")
        .age(13, 0);
    host.add(14, 1, "bash")
        .change(14, |orphan| orphan.stat.stack = Some(7))
        .age(14, 0);
    host.add(15, 2, "tee")
        .age(15, 0)
        .snapshot
        .pipeline
        .insert(Pid::from_raw(15));
    host.add(16, 2, "old-job").add(17, 16, "step").age(17, 0);
    assert_eq!(
        possible_services(&host, "8080"),
        [
            (10, Phase::Forked, 70),
            (11, Phase::Forked, 90),
            (14, Phase::Forked, 100)
        ]
    );
}

#[test]
fn a_fork_that_only_lacks_cpu_gets_longer() {
    for (line, is_fork, is_runnable, is_possible) in [
        ("bash", true, true, true),
        ("nohup|java", false, true, true),
        ("bash", true, false, false),
        ("make", false, true, false),
    ] {
        let mut host = Host::new();
        host.add_with(10, 2, line, |process| {
            (process.stat.is_fork, process.stat.is_runnable) = (is_fork, is_runnable)
        });
        assert_eq!(
            possible_services(host.age(10, 500), "8080"),
            Vec::from_iter(is_possible.then_some((10, Phase::Forked, 1500))),
            "{line}"
        );
    }
}

#[test]
fn so_does_a_fork_that_an_earlier_run_of_the_script_has_left_behind() {
    let mut host = Host::new();
    host.add(2, 1, "bash|deploy.sh");
    for (pid, line, is_fork) in [
        (10, "bash|deploy.sh", true),
        (11, "bash|deploy.sh", false),
        (12, "bash|other.sh", true),
    ] {
        host.add_with(pid, 1, line, |process| process.stat.is_fork = is_fork)
            .age(pid, 0);
    }
    assert_eq!(possible_services(&host, "8080"), [(10, Phase::Forked, 100)]);
}
