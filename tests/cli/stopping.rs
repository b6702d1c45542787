//! The signals, the wait, and the look after it.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use crate::support::*;

#[test]
fn a_closed_port_is_not_an_exit() {
    let port = Port::new();
    let service = standin(format!("{} close drain-ms=2000", port.served()));
    gstop(&port)
        .exits(0)
        .prints(format!("stopped standin (PID {})", service.pid()))
        .never_says("SIGKILL");
    service.assert_stopped_gracefully();
}

#[test]
fn an_unreaped_exit_wakes_gstop_whatever_the_interval() {
    let port = Port::new();
    let service = standin(format!("{} drain-ms=100", port.served()));
    // This test is the parent, and reaps only on drop. An hour is beyond the suite's patience.
    gstop(format!("--interval 1h --timeout 3h {port}")).exits(0);
    service.assert_stopped_gracefully();
}

#[test]
fn a_suspended_service_runs_its_hook() {
    let port = Port::new();
    let service = standin(port.served());
    service.signal(Signal::SIGSTOP);
    gstop(&port).exits(0);
    service.assert_stopped_gracefully();
}

#[test]
fn sigkill_comes_at_the_timeout_and_not_before() {
    let port = Port::new();
    let service = standin(format!("{} hang", port.served()));
    let run = run(command(GSTOP, format!("--json {port}")).env("GSTOP_TIMEOUT", "0.5"))
        .exits(0)
        .says("SIGKILL");
    let entry = &run.json()["ports"][0];
    assert_eq!(entry["outcome"], "killed");
    assert!(
        entry["processes"][0]["seconds"].as_f64().unwrap() >= 0.5
            && run.elapsed >= Duration::from_millis(500)
    );
    assert_eq!(service.signals_to(service.pid()), ["SIGTERM"]);
    assert_eq!(service.finish().status.signal(), Some(9));
}

#[test]
fn no_kill_leaves_it_draining_and_signal_0_waits_for_it() {
    let port = Port::new();
    let service = standin(format!("{} hang", port.served()));
    let timed_out = gstop(format!("--no-kill -t 0.1 {port}"))
        .exits(3)
        .says(format!("PID {}", service.pid()))
        .says("--signal 0");
    let waiting = start_gstop(format!("-v -s 0 {port}"));
    waiting.until_says("will wait for", 1);
    service.release();
    waiting.finish().exits(0).prints("stopped");
    assert!(timed_out.stdout.is_empty());
    service.assert_stopped_gracefully();
}

#[test]
fn the_polite_signal_can_be_chosen() {
    let port = Port::new();
    let service = standin(port.served());
    gstop(format!("-s quit {port}")).exits(0);
    assert_eq!(service.signals_to(service.pid()), ["SIGQUIT"]);
}

#[test]
#[cfg(target_os = "linux")]
fn an_ignored_signal_is_replaced_by_term_or_reported_at_once() {
    let port = Port::new();
    let service = standin(format!("{} ignore=SIGINT", port.served()));
    gstop(format!("-s INT {port}"))
        .exits(0)
        .says("ignores SIGINT; sent SIGTERM instead");
    service.assert_stopped_gracefully();

    let deaf = standin(format!("{} ignore=SIGTERM", port.served()));
    let waiting = start_gstop(format!("-t 1h {port}"));
    waiting.until_says("ignores SIGTERM", 1);
    deaf.release();
    waiting.finish().exits(0);
}

#[test]
fn ports_drain_together() {
    let ports = [Port::new(), Port::new()];
    let services = ports
        .each_ref()
        .map(|port| standin(format!("{} hang", port.served())));
    let waiting = start_gstop(format!("{},{}", ports[0], ports[1]));
    for service in &services {
        service.until_says("got SIGTERM", 1);
    }
    services.iter().for_each(Started::release);
    waiting.finish().exits(0);
}

#[test]
fn failure_beats_a_kill_which_beats_success_and_none_holds_up_another() {
    let [fine, hung, held, idle] = [(); 4].map(|()| Port::new());
    let _stranger = standin(format!("listen={}", held.address()));
    for (extra, status) in [(&idle, 4), (&held, 3)] {
        let (service, stuck) = (
            standin(fine.served()),
            standin(format!("{} hang", hung.served())),
        );
        gstop(format!("--fail-on-kill -t 1 {extra} {hung} {fine}")).exits(status);
        service.assert_stopped_gracefully();
        assert!(!stuck.is_running());
    }
}

#[test]
fn an_instance_started_after_the_scan_is_reported_and_not_signalled() {
    let port = Port::new();
    let old = standin(format!("{} hang", port.served()));
    let waiting = start_gstop(&port);
    old.until_says("got SIGTERM", 1);
    let new = standin(format!("--server.port={port}"));
    old.release();
    waiting
        .finish()
        .exits(3)
        .says(format!("standin (PID {}) has taken", new.pid()));
    new.assert_untouched();
}

#[test]
fn an_interrupt_ends_the_wait_kills_nothing_and_is_passed_on() {
    for interrupt in [Signal::SIGINT, Signal::SIGTERM] {
        let port = Port::new();
        let service = standin(format!("{} hang", port.served()));
        let waiting = start_gstop(format!("--json {port}"));
        service.until_says("got SIGTERM", 1);
        waiting.signal(interrupt);
        let run = waiting
            .finish()
            .says(format!("standin (PID {}) is still running", service.pid()));
        assert_eq!(run.status.signal(), Some(interrupt as i32));
        assert_eq!(run.json()["interrupted"], interrupt.as_str());
        assert_eq!(run.json()["ports"][0]["outcome"], "failed");
        service.release();
        service.finish().exits(0);
    }
}

#[test]
fn a_hang_up_does_not_end_the_stop() {
    let port = Port::new();
    let service = standin(format!("{} hang", port.served()));
    let waiting = start_gstop(&port);
    service.until_says("got SIGTERM", 1);
    waiting.signal(Signal::SIGHUP);
    service.release();
    waiting.finish().exits(0).prints("stopped");
}

#[test]
fn two_gstops_at_once_both_see_the_stop() {
    let port = Port::new();
    let service = standin(format!("{} hang", port.served()));
    let both = [start_gstop(&port), start_gstop(&port)];
    for each in &both {
        each.until_says("sent SIGTERM", 1);
    }
    service.release();
    for each in &both {
        each.finish().exits(0).prints("stopped");
    }
    service.finish().exits(0);
}

#[test]
fn settle_names_what_came_back_and_its_parent_and_the_advice_works() {
    let port = Port::new();
    let script = Started::new(&mut bash(format!(
        "while true; do $STANDIN {}; sleep 0.5; done",
        port.served()
    )))
    .ready(1);
    let advice = gstop(format!("--settle 3 {port}"))
        .exits(3)
        .says("taken the service's place")
        .says(format!("a child of bash (PID {})", script.pid()))
        .advice();
    let advised = run(&mut bash(advice)).exits(0);
    assert!(!script.is_running() && advised.elapsed >= Duration::from_secs(3));
}

#[test]
fn settle_sees_a_plain_listener_too() {
    let port = Port::new();
    let _old = standin(port.served());
    let waiting = start_gstop(format!("--settle 1h {port}"));
    waiting.until_says("stopped", 1);
    let new = standin(format!("listen={}", port.address()));
    waiting
        .finish()
        .exits(3)
        .says(format!("PID {}", new.pid()))
        .says(format!("PID {}", std::process::id()));
    new.assert_untouched();
}

#[test]
fn signal_0_leaves_a_healthy_service_untouched() {
    let port = Port::new();
    let service = standin(port.served());
    gstop(format!("--signal 0 -t 0.3 {port}"))
        .exits(3)
        .says("still runs");
    service.assert_untouched();
}

#[test]
#[cfg(target_os = "linux")]
fn a_service_that_is_already_draining_gets_no_second_signal_unless_one_is_given() {
    let port = Port::new();
    let mut command = command(
        &STANDIN,
        format!("listen={} accept=1 close hang", port.address()),
    );
    let service = Started::new(command.env("SERVER_PORT", port.to_string()));
    service.until_says("accepting", 1);
    let _request = port.request("/").unwrap();
    service.until_says("ready", 1).signal(Signal::SIGTERM);
    service.until_says("closed", 1);
    gstop(format!("--no-kill -t 0.5 {port}"))
        .exits(3)
        .says("already draining");
    assert_eq!(service.signals_to(service.pid()), ["SIGTERM"]);

    let waiting = start_gstop(format!("-s INT {port}"));
    service.until_says("got SIGINT", 1).release();
    waiting.finish().exits(0).prints("stopped");
}

#[test]
fn settle_watches_each_port_to_the_end() {
    let ports = [Port::new(), Port::new()];
    let _old = ports.each_ref().map(|port| standin(port.served()));
    let waiting = start_gstop(format!("--json --settle 1h {} {}", ports[0], ports[1]));
    until("both to stop", || ports.iter().all(Port::is_free));
    let _first = standin(ports[0].served());
    hold_on(500);
    let _second = standin(ports[1].served());
    assert_eq!(
        waiting
            .finish()
            .exits(3)
            .stdout
            .matches(r#""outcome":"failed""#)
            .count(),
        2
    );
}

#[test]
fn settle_sees_an_old_script_turn_into_the_service() {
    let (folder, port) = (Folder::new(), Port::new());
    let go = folder.path("go");
    succeed(&mut command("mkfifo", &go));
    let mut waiting_script = bash(format!("read < {go}; exec $STANDIN $ARGUMENT"));
    let script = Started::new(waiting_script.env("ARGUMENT", format!("--server.port={port}")));
    // Far from gstop in the table, so that only a full look reads it again.
    let _padding = standin("workers=40").ready(41);
    let _old = standin(port.served());
    let waiting = start_gstop(format!("--settle 20 {port}"));
    waiting.until_says("stopped", 1);
    folder.write("go", "");
    waiting
        .finish()
        .exits(3)
        .says(format!("standin (PID {}) has taken", script.pid()));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs setarch and pgrep"]
fn without_aslr_a_fresh_instance_that_daemonises_during_the_drain_is_reported_and_untouched() {
    let port = Port::new();
    let start = || {
        let arguments = format!(
            "-R {} --server.port={port} hang daemonize-after-us=0",
            *STANDIN
        );
        let daemon = Started::new(&mut command("setarch", arguments));
        daemon.finish();
        let mut pids = Vec::new();
        until("the daemon", || {
            pids = succeed(&mut command(
                "pgrep",
                format!("-r R,S,D -g {}", daemon.pid()),
            ))
            .lines()
            .map(|pid| pid.parse::<i32>().unwrap())
            .collect();
            pids.len() == 1
        });
        (daemon, pids[0])
    };
    let (old, old_pid) = start();
    let waiting = start_gstop(&port);
    old.until_says("got SIGTERM", 1);
    let (new, new_pid) = start();
    send(old_pid, Signal::SIGUSR1);
    waiting
        .finish()
        .exits(3)
        .says(format!("standin (PID {new_pid}) has taken"));
    new.assert_spared(new_pid);
}

#[test]
fn a_program_that_only_has_a_servers_name_gets_sigterm() {
    let (folder, port) = (Folder::new(), Port::new());
    // It has no handler for Apache's signal, nor Apache's library.
    let service = folder.start("httpd", port.served());
    gstop(&port).exits(0);
    service.assert_stopped_gracefully();
}
