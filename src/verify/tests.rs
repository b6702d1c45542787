use std::collections::BTreeSet;
use std::time::Duration;

use super::final_check::outwait_closing_sockets;
use super::{obstacles, restarters};
use crate::model::Selector;
use crate::model::SocketState::Listening;
use crate::plan::Evidence;
use crate::report::{Failure, Fate, PortReport};
use crate::testing::{GSTOP, Host, PORT, identity, settings, user};

const APP: &str = "java|-jar|app.jar|--server.port=8080";

fn after_stop(before: &Host, after: &Host) -> Vec<Failure> {
    obstacles::after_stop(
        &before.plan("8080"),
        &after.snapshot,
        &settings("8080").query,
    )
}

#[test]
fn a_listener_is_in_the_way_only_where_it_overlaps() {
    for (service, other, is_in_the_way) in [
        (Some("127.0.0.1"), "127.0.0.2", false),
        (Some("127.0.0.1"), "[::1]", false),
        (Some("[::ffff:127.0.0.1]"), "127.0.0.1", true),
        (Some("127.0.0.1"), "[::]", true),
        (Some("0.0.0.0"), "127.0.0.2", true),
        (None, "127.0.0.2", true),
    ] {
        let (mut before, mut after) = (Host::new(), Host::new());
        for host in [&mut before, &mut after] {
            host.add(20, 1, "nginx")
                .hold(20, Listening, &format!("{other}:{PORT}"));
        }
        before.add(10, 1, APP);
        if let Some(address) = service {
            before.hold(10, Listening, &format!("{address}:{PORT}"));
        }
        let predicted = obstacles::predicted_failures(
            &before.plan("8080"),
            &Evidence::new(
                &before.snapshot,
                &settings("8080").query,
                Selector::Port(PORT),
            ),
            &[identity(10)].into(),
        );
        for failures in [after_stop(&before, &after), predicted] {
            assert_eq!(
                matches!(failures[..], [Failure::Held { .. }]),
                is_in_the_way,
                "{service:?} {other}"
            );
            assert_eq!(failures.len(), usize::from(is_in_the_way));
        }
    }
}

#[test]
fn what_was_spared_has_not_come_back_unless_it_has_become_the_service() {
    let mut before = Host::new();
    before
        .add(10, 1, "bash|start.sh|--server.port=8080")
        .add(11, 10, "app|--server.port=8080")
        .listen(11);
    before.add_with(12, 1, "app|--server.port=8080", |process| {
        process.in_other_network = true
    });
    for (pid, line, is_back) in [
        (10, "bash|start.sh|--server.port=8080", false),
        (20, "bash|start.sh|--server.port=8080", false),
        (10, APP, true),
        (20, "app|--server.port=8080", true),
    ] {
        let failures = after_stop(&before, Host::new().add(pid, 1, line));
        assert_eq!(
            matches!(failures[..], [Failure::CameBack { .. }]),
            is_back,
            "{pid} {line}"
        );
    }
}

#[test]
fn the_script_to_end_is_the_loop_and_not_one_that_it_started_again() {
    let (mut before, mut after) = (Host::new(), Host::new());
    before
        .add(10, 1, "bash|loop.sh")
        .add(11, 10, "bash|inner.sh")
        .add(12, 11, APP);
    // The new inner script is as old as gstop, as when both start within one clock tick.
    after
        .add(10, 1, "bash|loop.sh")
        .add_with(1000, 10, "bash|inner.sh", |script| script.id.started = 999);
    let failures = after_stop(&before, after.add(1001, 1000, APP));
    let [
        Failure::CameBack {
            restarter: Some(restarter),
            ..
        },
    ] = &failures[..]
    else {
        panic!("{failures:?}")
    };
    assert_eq!(restarter.process.id, identity(10));
}

#[test]
fn a_socket_with_no_holder_is_waited_for_if_gstop_should_have_seen_one() {
    let mut host = Host::new();
    host.hold(77, Listening, "0.0.0.0:8080");
    let closing = host.snapshot.sockets[0].id;
    let checks = |host: &Host| {
        let mut count = 0;
        let open_now = || {
            count += 1;
            Ok(if count < 3 {
                [closing, 5].into()
            } else {
                BTreeSet::from([5])
            })
        };
        (
            outwait_closing_sockets(&host.snapshot, open_now).unwrap(),
            count,
        )
    };
    assert_eq!(checks(&host), (true, 3));
    assert_eq!(
        checks(host.change(GSTOP, |gstop| gstop.user = user(1000))),
        (false, 0)
    );
    assert_eq!(
        checks(
            host.change(GSTOP, |gstop| gstop.user = user(0))
                .add(77, 1, "app")
        ),
        (false, 0)
    );
}

#[test]
fn the_suspects_are_launchers_and_a_parent_of_the_same_program() {
    for (parent, expected) in [
        ("bash|start.sh|--server.port=8080", Some((1000, true))),
        ("bash|start.sh", Some((100, true))),
        ("sudo|--server.port=8080", None),
        ("mvn|--server.port=8080", Some((1000, true))),
        ("bash|-lc|serve", Some((100, true))),
        ("bash|--init-file|editor.sh", None),
        ("node|/usr/bin/nodemon|app.js", Some((100, true))),
        ("node|app.js", Some((1000, false))),
        ("bash", None),
        ("tmux|new|--server.port=8080", None),
        ("node|runner.js", None),
    ] {
        let mut host = Host::new();
        host.add(10, 1, parent)
            .add(11, 10, "node|app.js")
            .listen(11);
        let suspects = restarters::suspects(&host.plan("--any 8080"), &host.snapshot);
        let seen = suspects.iter().map(|suspect| {
            (
                suspect.grace.as_millis(),
                suspect.restarter.command.is_some(),
            )
        });
        assert_eq!(Vec::from_iter(seen), Vec::from_iter(expected), "{parent}");
    }
}

#[test]
fn a_denied_member_is_named_only_if_its_root_is_not() {
    let mut host = Host::new();
    host.add(10, 1, "app|--server.port=8080").add(11, 10, "app");
    for (root, named) in [
        (Fate::Denied, 10),
        (
            Fate::Exited {
                after: Duration::ZERO,
            },
            11,
        ),
    ] {
        let fates = [(identity(10), root), (identity(11), Fate::Denied)].into();
        let failures = obstacles::survivors(&PortReport {
            fates,
            ..host.plan("8080").into()
        });
        assert!(
            matches!(&failures[..], [Failure::Denied(process)] if process.id == identity(named))
        );
    }
}

#[test]
fn a_new_undeclared_listener_has_come_back() {
    let mut before = Host::new();
    let failures = after_stop(
        before.add(10, 1, APP).listen(10),
        Host::new().add(20, 1, "app").listen(20),
    );
    assert!(
        matches!(failures[..], [Failure::CameBack { .. }]),
        "{failures:?}"
    );
}

#[test]
fn a_shell_with_job_control_is_no_suspect_and_the_java_service_wrapper_is_one() {
    let suspects = |host: &Host| restarters::suspects(&host.plan("8080"), &host.snapshot).len();
    let mut host = Host::new();
    host.add(10, 1, "bash|-i|profile.sh").add(11, 10, APP);
    assert_eq!(suspects(&host), 1);
    assert_eq!(suspects(host.change(11, |job| job.stat.group = 11)), 0);
    assert_eq!(suspects(host.add(10, 1, "wrapper|wrapper.conf")), 0);
    assert_eq!(
        suspects(host.add(11, 10, "java|-Dwrapper.pid=10|Main|--server.port=8080")),
        1
    );
}
