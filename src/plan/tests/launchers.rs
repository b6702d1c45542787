use super::*;

const DAEMON: &str = "java|-cp|lib|org.gradle.launcher.daemon.bootstrap.GradleDaemon";

/// The launched programs, in the order in which they are asked.
fn launched(host: &Host, arguments: &str) -> Vec<i32> {
    let plan = host.plan(arguments);
    let targets = plan.targets_in_order().into_iter();
    let launched = targets.filter(|target| target.is_launched);
    Vec::from_iter(launched.map(|target| target.process.id.pid.as_raw()))
}

#[test]
fn below_a_server_only_its_workers_are_taken_however_it_is_picked() {
    let mut host = Host::new();
    host.add(10, 1, "bash|start.sh")
        .add(11, 10, "node|app.js|--server.port=8080")
        .listen(11)
        .add(12, 11, "node|app.js|--server.port=8080")
        .add(13, 11, "job");
    check(&host, "8080", "11 12<11");
    check(&host, "--pid 11", "11 12<11");
    check(&host, "--pid 10", "10 11<10 12<11");
    check(&host, "--pid 10 --tree", "10 11<10 12<11 13<11");
    assert_eq!(launched(&host, "--pid 10 --tree"), [11]);
    assert!(host.plan("--pid 10").other_children.is_empty());
}

#[test]
fn a_build_daemon_is_left_running_and_what_is_below_it_is_not() {
    for top in ["bash|start.sh", "java|-jar|gradle-cli.jar"] {
        let mut host = Host::new();
        host.add(10, 1, top)
            .add(11, 10, DAEMON)
            .hold(11, Listening, "127.0.0.1:40000")
            .add(12, 11, "java|shop.Consumer");
        check(&host, "--pid 10", "10 12<10 11:OtherName");
        check(&host, "--pid 11", "11");
    }
}

#[test]
fn launched_programs_come_youngest_first_and_loggers_last() {
    let mut host = Host::new();
    host.add(10, 1, "bash|start.sh")
        .add(11, 10, "postgres")
        .add(12, 11, "postgres")
        .add(13, 10, "bash|start.sh")
        .add(14, 10, "tee")
        .add(15, 13, APP);
    let ends = [(15, true), (14, false)].map(|(pid, writes)| (Pid::from_raw(pid), (0, 7), writes));
    host.snapshot.pipes.extend(ends);
    assert_eq!(launched(&host, "--pid 10"), [13, 15, 11, 14]);
}

#[test]
fn a_master_that_gstop_may_not_signal_is_the_root_of_its_workers() {
    let mut host = Host::new();
    host.add_with(10, 1, "nginx: master process", |master| {
        master.may_be_signalled = false
    })
    .add(11, 10, "nginx: worker process")
    .listen(11);
    check(&host, "--any 8080", "10 11<10");
    check(&host, "--pid 11", "10 11<10");
    check(
        host.change(10, |master| master.may_be_signalled = true),
        "--any 8080",
        "11",
    );
}
