//! Workers, heirs of the socket, and `--tree`.

use crate::support::*;

fn with_children(count: usize, arguments: String) -> Started {
    standin(arguments).ready(count + 1)
}

#[test]
fn workers_are_their_masters_to_stop() {
    let port = Port::new();
    let master = with_children(
        3,
        format!("{} workers=3 stop-workers drain-ms=100", port.served()),
    );
    assert_eq!(gstop(&port).exits(0).stdout.lines().count(), 4);
    master.assert_stopped_gracefully();
    assert_eq!(
        (
            master.logged("got SIGTERM").len(),
            master.logged("done").len()
        ),
        (1, 4)
    );
}

#[test]
fn a_worker_left_with_the_listener_is_asked_once_its_master_has_gone() {
    let port = Port::new();
    let master = with_children(1, format!("{} workers=1 drain-ms=100", port.served()));
    gstop(format!("-t 1h {port}")).exits(0);
    let worker = master.children()[0];
    assert!(
        master.stdout().ends_with(&format!(
            "{} done\n{worker} got SIGTERM\n{worker} done\n",
            master.pid()
        )),
        "{}",
        master.stdout()
    );
    assert!(port.is_free());
}

#[test]
fn an_idle_worker_without_the_listener_is_asked_as_soon_as_its_master_has_gone() {
    let port = Port::new();
    let master = with_children(1, format!("{} workers=1 workers-close", port.served()));
    gstop(format!("-t 1h {port}")).exits(0);
    assert_eq!(master.signals_to(master.children()[0]), ["SIGTERM"]);
}

#[test]
#[cfg(target_os = "linux")]
fn an_orphaned_worker_is_asked_once_its_connection_has_closed() {
    let port = Port::new();
    let master = Started::new(&mut command(
        &STANDIN,
        format!("{} accept=1 workers=1", port.served()),
    ));
    master.until_says("accepting", 1);
    let request = port.request("/").unwrap();
    let master = master.ready(2);
    let waiting = start_gstop(format!("-t 1h {port}"));
    waiting.until_says("stopped", 1);
    hold_on(500);
    master.assert_spared(master.children()[0]);
    drop(request);
    waiting.finish().exits(0);
    assert_eq!(master.signals_to(master.children()[0]), ["SIGTERM"]);
}

#[test]
fn a_worker_of_a_hung_master_is_asked_at_the_last_call_and_not_without_a_kill() {
    let port = Port::new();
    let master = with_children(1, format!("{} workers=1 hang", port.served()));
    let worker = master.children()[0];
    gstop(format!("--no-kill -t 0.2 {port}")).exits(3);
    master.assert_spared(worker);
    let run = gstop(format!("--json -t 2 {port}")).exits(0);
    assert_eq!(
        run.entry()["processes"][1]["signals"],
        serde_json::json!(["SIGTERM", "SIGKILL"])
    );
    assert_eq!(master.signals_to(worker), ["SIGTERM"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_worker_forked_just_before_its_master_exits_is_stopped_too() {
    let port = Port::new();
    let master = standin(format!("{} workers-on-stop=1", port.served()));
    assert_eq!(gstop(&port).exits(0).stdout.lines().count(), 2);
    assert!(port.is_free() && master.logged("done").len() == 2);
}

#[test]
fn a_script_that_never_served_stops_at_once_and_its_child_is_named_and_lives() {
    let (folder, port) = (Folder::new(), Port::new());
    let path = folder.write("start.sh", "$STANDIN; exit");
    let start =
        || Started::new(&mut bash(format!("exec bash {path} --server.port={port}"))).ready(1);
    let script = start();
    let child = script.children()[0];
    gstop(format!("-t 1h {port}"))
        .exits(0)
        .says(format!("left standin (PID {child}) running"))
        .says("--tree");
    assert!(!script.is_running());
    script.assert_spared(child);

    let script = start();
    gstop(format!("--tree {port}"))
        .exits(0)
        .never_says("warning");
    assert_eq!(script.logged("done"), script.children());
}

#[test]
fn under_a_script_that_declares_only_the_child_that_listens_is_asked() {
    let (folder, port) = (Folder::new(), Port::new());
    let path = folder.write(
        "start.sh",
        &format!("$STANDIN listen={}; echo cleaned up", port.address()),
    );
    let script = Started::new(&mut bash(format!("exec bash {path} --server.port={port}"))).ready(1);
    assert_eq!(
        gstop(format!("--json {port}")).exits(0).signalled(),
        script.children()
    );
    script.finish().exits(0).prints("cleaned up");
}

#[test]
fn workers_forked_during_the_drain_are_killed_with_the_rest() {
    let port = Port::new();
    let master = standin(format!("{} hang workers-on-stop=2", port.served()));
    gstop(format!("-t 1 {port}")).exits(0);
    assert_eq!(
        master
            .children()
            .into_iter()
            .map(is_alive)
            .collect::<Vec<_>>(),
        [false, false]
    );
    assert!(port.is_free());
}

#[test]
fn another_program_that_inherited_the_socket_is_stopped_after_the_service() {
    let (folder, port) = (Folder::new(), Port::new());
    let helper = folder.copy(&STANDIN, "helper");
    let service = with_children(
        1,
        format!(
            "{} bequeath 'run=exec {helper} drain-ms=300'",
            port.served()
        ),
    );
    gstop(format!("--json {port}"))
        .exits(0)
        .prints(r#""matched_by":"inherited""#);
    assert!(port.is_free());
    assert_eq!(
        service.logged("done"),
        [service.pid(), service.children()[0]]
    );
}

#[test]
fn an_orphan_with_the_socket_is_exit_3_and_any_finds_every_holder() {
    let (folder, port) = (Folder::new(), Port::new());
    let helper = folder.copy(&STANDIN, "helper");
    let start = || {
        with_children(
            1,
            format!(
                "{} bequeath 'run=exec 9<&3 3<&-; {helper} &'",
                port.served()
            ),
        )
    };
    let service = start();
    let until_orphaned = |service: &Started| {
        until("an orphan", || {
            !gstop(format!("-n {port}"))
                .stdout
                .contains(&format!("PID {}", service.children()[0]))
        })
    };
    until_orphaned(&service);
    gstop(&port)
        .exits(3)
        .says(format!("helper (PID {})", service.children()[0]));
    drop(service);
    until("a free port", || port.is_free());

    let service = start();
    until_orphaned(&service);
    gstop(format!("--any {port}")).exits(0);
    assert_eq!(service.logged("done").len(), 2);
}

#[test]
fn children_live_unless_tree_is_given_and_then_stop_after_the_service() {
    let (folder, port) = (Folder::new(), Port::new());
    let arguments = format!(
        "{} drain-ms=100 'run=exec {}'",
        port.served(),
        folder.copy(&STANDIN, "job")
    );
    let service = with_children(1, arguments.clone());
    gstop(&port).exits(0);
    service.assert_spared(service.children()[0]);

    let service = with_children(1, arguments);
    gstop(format!("--tree {port}")).exits(0);
    let job = service.children()[0];
    assert!(
        service.stdout().ends_with(&format!(
            "{} done\n{job} got SIGTERM\n{job} done\n",
            service.pid()
        )),
        "{}",
        service.stdout()
    );
}

#[test]
fn tree_takes_in_a_child_started_during_the_drain_and_kills_it_at_the_same_deadline() {
    let (folder, port) = (Folder::new(), Port::new());
    let service = standin(format!(
        "{} drain-ms=1000 'run-on-stop=exec {} hang'",
        port.served(),
        folder.copy(&STANDIN, "job")
    ));
    gstop(format!("--tree --interval 50ms -t 3 --fail-on-kill {port}")).exits(4);
    let job = service.children()[0];
    assert_eq!(service.signals_to(job), ["SIGTERM"]);
    assert!(!is_alive(job));
}

#[test]
#[cfg(target_os = "linux")]
fn a_fork_of_a_hinted_service_that_has_closed_its_listener_is_waited_for() {
    let port = Port::new();
    let arguments = format!("listen={} close workers-on-stop=1", port.address());
    let master = with_variable(command(&STANDIN, arguments), "SERVER_PORT", &port);
    assert_eq!(gstop(&port).exits(0).stdout.lines().count(), 2);
    assert_eq!(master.logged("done").len(), 2);
}

#[test]
#[cfg(target_os = "linux")]
fn a_job_that_the_scan_catches_between_fork_and_exec_is_never_signalled() {
    for (behaviour, flags) in [("drain-ms=100", "-t 1h"), ("hang", "-t 1")] {
        let (folder, port) = (Folder::new(), Port::new());
        let job = folder.copy(&STANDIN, "job");
        let service = standin(format!("{} job={job} {behaviour}", port.served()));
        gstop(format!("-n {port}")).prints("if it outlives");
        let run = gstop(format!("--json {flags} {port}")).exits(0);
        let service = service.ready(2);
        service.assert_spared(service.children()[0]);
        assert_eq!(
            run.entry()["processes"].as_array().unwrap().len(),
            1,
            "{run}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_idle_connection_holds_an_orphaned_workers_signal_for_a_tenth_of_the_timeout() {
    let port = Port::new();
    let master = with_children(1, format!("{} connections=1 workers=1", port.served()));
    let run = gstop(format!("--json --no-kill -t 10 {port}")).exits(0);
    assert!(
        run.entry()["processes"][1]["seconds"].as_f64().unwrap() >= 1.0,
        "{run}"
    );
    assert_eq!(master.signals_to(master.children()[0]), ["SIGTERM"]);
}

#[test]
fn tree_stops_the_helper_that_a_start_script_has_beside_the_server() {
    let (folder, port) = (Folder::new(), Port::new());
    let helper = folder.copy(&STANDIN, "helper");
    let path = folder.write("start.sh", &format!("{helper} & $STANDIN \"$@\"; exit"));
    let script = Started::new(&mut bash(format!("exec bash {path} {}", port.served()))).ready(2);
    gstop(format!("--tree {port}"))
        .exits(0)
        .prints("stopped helper");
    assert_eq!(script.logged("done").len(), 2);
}
