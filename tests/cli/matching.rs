use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;

use crate::support::*;

fn fake_jvm(folder: &Folder, arguments: impl std::fmt::Display) -> Started {
    let java = folder.path("java");
    if !std::fs::exists(&java).unwrap() {
        folder.copy(&STANDIN, "java");
    }
    Started::new(&mut command(&java, arguments)).ready(1)
}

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
    let service = fake_jvm(
        &folder,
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
        .map(|port| fake_jvm(&folder, format!("-Dserver.port={port} -jar a.jar")));
    gstop(format!("--json {}", ports[0]))
        .exits(0)
        .prints(r#""name":"java a.jar","matched_by":"property""#);
    first.assert_stopped_gracefully();
    second.assert_untouched();
}

#[test]
fn found_after_a_100_kb_class_path_and_bytes_that_are_not_utf8() {
    let (folder, port) = (Folder::new(), Port::new());
    let mut java = command(
        &folder.copy(&STANDIN, "java"),
        format!("-cp {}", "lib/a.jar:".repeat(10_240)),
    );
    let service = Started::new(
        java.arg(std::ffi::OsStr::from_bytes(b"-Dx=\xff\xfe"))
            .args(["Main", &format!("--server.port={port}")]),
    )
    .ready(1);
    gstop(&port).exits(0).prints("java Main");
    service.assert_stopped_gracefully();
}

#[test]
#[cfg(all(target_os = "linux", not(feature = "portable")))]
fn an_empty_class_path_does_not_shift_the_arguments() {
    let (folder, port, other) = (Folder::new(), Port::new(), Port::new());
    let service = fake_jvm(
        &folder,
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
        fake_jvm(&folder, format!("Main --server.port {port}")),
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
    let start = |arguments: String| {
        Started::new(command(&STANDIN, arguments).env("SERVER_PORT", port.to_string())).ready(1)
    };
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
