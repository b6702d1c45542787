//! Which process is the service.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;

use crate::support::*;

#[test]
fn a_port_is_not_a_port_that_contains_it() {
    // As 909 is to 9090 and 19090, on ports that need no privilege.
    let claim = |number| {
        Some([
            Port::claim(number)?,
            Port::claim(number * 10)?,
            Port::claim(10_000 + number)?,
        ])
    };
    let ports = (1200..1900).find_map(claim).unwrap();
    let [wanted, longer, prefixed] = ports.each_ref().map(|port| standin(port.served()));
    gstop(&ports[0]).exits(0);
    wanted.assert_stopped_gracefully();
    longer.assert_untouched();
    prefixed.assert_untouched();
}

#[test]
fn a_peers_port_is_not_the_services() {
    let (folder, own, peer) = (Folder::new(), Port::new(), Port::new());
    let service = folder.start(
        "java",
        format!("-jar a.jar {} --peer.server.port={peer}", own.served()),
    );
    gstop(&peer).exits(1);
    service.assert_untouched();
}

#[test]
fn one_jar_twice_with_properties() {
    let (folder, ports) = (Folder::new(), [Port::new(), Port::new()]);
    let [first, second] = ports
        .each_ref()
        .map(|port| folder.start("java", format!("-Dserver.port={port} -jar a.jar")));
    gstop(format!("--json {}", ports[0]))
        .exits(0)
        .prints(r#""name":"java a.jar","matched_by":"property""#);
    first.assert_stopped_gracefully();
    second.assert_untouched();
}

#[test]
fn found_after_a_100_kb_class_path_and_bytes_that_are_not_utf8() {
    let (folder, port) = (Folder::new(), Port::new());
    let mut java = folder.program("java", format!("-cp {}", "lib/a.jar:".repeat(10_240)));
    let service = Started::new(
        java.arg(std::ffi::OsStr::from_bytes(b"-Dx=\xff\xfe"))
            .args(["Main", &format!("--server.port={port}")]),
    )
    .ready(1);
    gstop(&port).exits(0).prints("java Main");
    service.assert_stopped_gracefully();
}

#[test]
fn an_empty_class_path_does_not_shift_the_arguments() {
    let (folder, port, other) = (Folder::new(), Port::new(), Port::new());
    let service = folder.start(
        "java",
        format!("-cp '' -Dserver.port={port} Main -Dserver.port={other}"),
    );
    gstop(&other).exits(1);
    gstop(&port).exits(0).prints("java Main");
    service.assert_stopped_gracefully();
}

#[test]
fn a_space_declares_outside_a_jvm_only() {
    let (folder, port) = (Folder::new(), Port::new());
    let (jvm, other) = (
        folder.start("java", format!("Main --server.port {port}")),
        standin(format!("--server.port {port}")),
    );
    gstop(&port).exits(0);
    other.assert_stopped_gracefully();
    jvm.assert_untouched();
}

#[test]
fn a_rewritten_title_declares_by_its_words() {
    let port = Port::new();
    let service =
        Started::new(command(&STANDIN, "").arg0(format!("orders: master --server.port={port}")))
            .ready(1);
    gstop(&port).exits(0).prints("orders (PID");
    service.assert_stopped_gracefully();
}

#[test]
fn the_variable_counts_only_for_the_listener() {
    let port = Port::new();
    let start =
        |arguments: String| with_variable(command(&STANDIN, arguments), "SERVER_PORT", &port);
    let (service, heir) = (
        start(format!("listen={}", port.address())),
        start(String::new()),
    );
    gstop(format!("--json {port}"))
        .exits(0)
        .prints(r#""matched_by":"environment""#);
    service.assert_stopped_gracefully();
    heir.assert_untouched();
}

#[test]
fn two_hundred_threads_are_one_match_and_one_signal() {
    let port = Port::new();
    let service = standin(format!("{} threads=200", port.served()));
    assert_eq!(gstop(&port).exits(0).stdout.lines().count(), 1);
    service.assert_stopped_gracefully();
}

#[test]
fn an_empty_path_changes_nothing() {
    let port = Port::new();
    let service = standin(port.served());
    run(command(GSTOP, &port).env_clear().env("PATH", "")).exits(0);
    service.assert_stopped_gracefully();
}

#[test]
fn a_range_with_gaps_stops_what_runs_in_it() {
    let claim = |first: u16| {
        (first..first + 4)
            .map(Port::claim)
            .collect::<Option<Vec<Port>>>()
    };
    let ports = (19_000..19_900).step_by(4).find_map(claim).unwrap();
    let [first, third, outside] = [0, 2, 3].map(|index| standin(ports[index].served()));
    gstop(format!("{}-{}", ports[0], ports[2]))
        .exits(0)
        .says(format!("nothing runs on port {}", ports[1]));
    first.assert_stopped_gracefully();
    third.assert_stopped_gracefully();
    outside.assert_untouched();
}

#[test]
fn a_jvm_that_overrides_a_shared_property_is_on_its_own_port() {
    let (folder, port, own) = (Folder::new(), Port::new(), Port::new());
    for (name, value) in [
        (
            "SPRING_APPLICATION_JSON",
            format!(r#"{{"server":{{"port":{own}}}}}"#),
        ),
        ("_JAVA_OPTIONS", format!("-Dserver.port={own}")),
    ] {
        let jvm = |port: &Port, shared: &Port| {
            format!(
                "-Dserver.port={shared} -jar a.jar listen={}",
                port.address()
            )
        };
        let service = folder.start("java", jvm(&port, &port));
        let other = with_variable(folder.program("java", jvm(&own, &port)), name, value);
        gstop(&port).exits(0);
        service.assert_stopped_gracefully();
        other.assert_untouched();
        gstop(&own).exits(0);
        other.assert_stopped_gracefully();
    }
}

#[test]
fn an_old_release_that_hangs_in_its_drain_is_stopped_with_the_new_one() {
    let (folder, port) = (Folder::new(), Port::new());
    let old = folder.start("r1/app", format!("--server.port={port}"));
    let new = folder.start("r2/app", port.served());
    gstop(&port).exits(0);
    [old, new]
        .iter()
        .for_each(Started::assert_stopped_gracefully);
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_whose_main_thread_has_exited_is_found() {
    let port = Port::new();
    for (arguments, flags) in [
        (port.served(), ""),
        (format!("listen={}", port.address()), "--any"),
    ] {
        let service = standin(format!("{arguments} lose-main-thread"));
        until("a zombie leader", || !service.is_running());
        gstop(format!("{flags} {port}"))
            .exits(0)
            .prints(format!("standin (PID {})", service.pid()));
        assert!(port.is_free() && service.logged("done") == [service.pid()]);
    }
}

#[test]
fn a_jvms_argument_after_two_dashes_sets_no_port() {
    let (folder, given, real) = (Folder::new(), Port::new(), Port::new());
    let arguments = format!(
        "-jar a.jar -- --server.port={given} listen={}",
        real.address()
    );
    let service = with_variable(folder.program("java", arguments), "SERVER_PORT", &real);
    gstop(&given).exits(1);
    gstop(&real).exits(0);
    service.assert_stopped_gracefully();
}
