//! What gstop waits for before it says that nothing runs.

use crate::support::*;

/// A JVM with `SERVER_PORT`, which listens on `listening` once it is released.
fn starting_jvm(folder: &Folder, port: &Port, listening: &Port) -> Started {
    let mut java = folder.program(
        "java",
        format!("-jar a.jar start-slowly listen={}", listening.address()),
    );
    let jvm = Started::new(java.env("SERVER_PORT", port.to_string()));
    jvm.until_says("starting", 1);
    jvm
}

#[cfg(target_os = "linux")]
fn closing_jvm(folder: &Folder, port: &Port) -> Started {
    with_variable(
        folder.program("java", "-jar a.jar 'thread=SIGTERM handler'"),
        "SERVER_PORT",
        port,
    )
}

#[test]
fn a_jvm_with_a_hint_is_stopped_once_it_listens_and_not_before() {
    let (folder, port) = (Folder::new(), Port::new());
    let jvm = starting_jvm(&folder, &port, &port);
    gstop(format!("-n {port}"))
        .exits(1)
        .prints(format!("would wait for java a.jar (PID {})", jvm.pid()));
    let waiting = start_gstop(format!("--if-running {port}"));
    waiting.until_says(&format!("s for java a.jar (PID {})", jvm.pid()), 1);
    jvm.assert_untouched();
    jvm.release();
    waiting.finish().exits(0).says("timeout 90s");
    jvm.assert_stopped_gracefully();
}

#[test]
fn a_jvm_that_listens_elsewhere_ends_the_wait_or_never_begins_one() {
    let (folder, port, other) = (Folder::new(), Port::new(), Port::new());
    let jvm = starting_jvm(&folder, &port, &other);
    let waiting = start_gstop(&port);
    waiting.until_says("may be starting", 1);
    jvm.release();
    waiting.finish().exits(1).never_says("warning");
    gstop(&port).exits(1).never_says("waiting");
    jvm.assert_untouched();
}

#[test]
fn a_wait_on_one_port_holds_up_no_other_and_ends_at_an_interrupt() {
    let (folder, port, running) = (Folder::new(), Port::new(), Port::new());
    let (jvm, service) = (
        starting_jvm(&folder, &port, &port),
        standin(running.served()),
    );
    let waiting = start_gstop(format!("{port} {running}"));
    waiting
        .until_says("stopped standin", 1)
        .signal(Signal::SIGINT);
    let run = waiting
        .finish()
        .says("interrupted")
        .never_says("nothing runs");
    assert_eq!(run.status.code(), None);
    service.assert_stopped_gracefully();
    jvm.assert_untouched();
}

#[test]
#[cfg(target_os = "linux")]
fn a_jvm_that_is_shutting_down_is_waited_for_and_never_signalled() {
    let (folder, port) = (Folder::new(), Port::new());
    let jvm = closing_jvm(&folder, &port);
    gstop(format!("-n {port}"))
        .exits(0)
        .prints("already shutting down");
    gstop(format!("-t 0.3 --dump {} {port}", folder.path("dumps")))
        .exits(3)
        .says("may not kill it")
        .says(format!("`gstop --pid {} ", jvm.pid()));
    jvm.assert_untouched();
    let waiting = start_gstop(&port);
    waiting.until_says("already shutting down", 1);
    jvm.release();
    waiting
        .finish()
        .exits(0)
        .prints(format!("stopped java a.jar (PID {})", jvm.pid()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_jvm_in_its_hook_is_neither_signalled_nor_waited_for_beside_the_service() {
    let (folder, port) = (Folder::new(), Port::new());
    let (jvm, service) = (closing_jvm(&folder, &port), standin(port.served()));
    gstop(format!("-t 1h {port}")).exits(0).never_says("java");
    service.assert_stopped_gracefully();
    jvm.assert_untouched();
}

#[test]
#[cfg(target_os = "linux")]
fn a_draining_service_with_no_evidence_is_exit_3_and_any_waits_for_it() {
    let port = Port::new();
    let service = standin(format!(
        "listen={} connections=1 close hang",
        port.address()
    ));
    service.signal(Signal::SIGTERM);
    service.until_says("closed", 1);
    let advice = gstop(format!("--if-running {port}"))
        .exits(3)
        .says("still has a connection")
        .advice();
    let waiting = Started::new(&mut bash(advice));
    waiting.until_says("already draining", 1);
    service.release();
    waiting.finish().exits(0);
    service.assert_stopped_gracefully();
}

#[test]
fn what_the_calling_script_has_just_forked_is_stopped() {
    let port = Port::new();
    // The second has left its parent, and the third has gstop as its parent.
    for script in [
        "$S & gstop $P; exit",
        "($S &); gstop $P; exit",
        "$S & exec gstop $P",
    ] {
        for _ in 0..20 {
            run(bash(script)
                .env("S", format!("{} {}", *STANDIN, port.served()))
                .env("P", port.to_string()))
            .exits(0);
            assert!(port.is_free());
        }
    }
}

#[test]
fn a_starting_jvm_with_its_port_in_json_on_the_command_line_is_listed_and_waited_for() {
    let (folder, port) = (Folder::new(), Port::new());
    let json = format!(r#"'--spring.application.json={{"server":{{"port":{port}}}}}'"#);
    let arguments = format!("-jar a.jar {json} start-slowly listen={}", port.address());
    let jvm = Started::new(&mut folder.program("java", arguments));
    jvm.until_says("starting", 1);
    assert_eq!(gstop("--list --json").listed(&port), [jvm.pid()]);
    let waiting = start_gstop(&port);
    waiting.until_says("may be starting", 1);
    jvm.release();
    waiting.finish().exits(0);
    jvm.assert_stopped_gracefully();
}
