//! A process whose command line really cannot be read: it is stuck on a FUSE mount.
//!
//! These tests are a binary of their own, since any gstop on the machine sees such a process.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

use std::os::unix::process::ExitStatusExt;

use support::*;

/// Starts a process that holds the lock on its own memory for 20 s, and returns once it does.
fn stuck(folder: &Folder, listens_on: u16) -> Started {
    let script = format!(
        "exec unshare -m python3 $FIXTURES/stuck.py {} {listens_on}",
        folder.path("")
    );
    let process = Started::new(&mut bash(script));
    process.until_says("stuck", 1);
    let read = run(&mut command(
        "timeout",
        format!("-s KILL 0.2 cat /proc/{}/cmdline", process.pid()),
    ));
    assert!(
        !read.status.success() && read.stdout.is_empty(),
        "the read did not block: {read}"
    );
    process
}

#[test]
#[ignore = "needs root, Python and FUSE"]
fn during_the_scan_it_is_named_and_the_stop_goes_on() {
    on_private_host(|| {
        let folder = Folder::new();
        let (service, strangers) = (
            standin("--server.port=8080"),
            [(); 3].map(|()| stuck(&folder, 0)),
        );
        let run = gstop("8080").exits(0);
        service.assert_stopped_gracefully();
        for stranger in &strangers {
            assert!(
                run.stderr
                    .contains(&format!("gave up reading python3 (PID {})", stranger.pid())),
                "{run}"
            );
            assert!(!stranger.stdout().contains("released"));
        }
    });
}

#[test]
#[ignore = "needs root, Python and FUSE"]
fn at_the_head_of_a_long_table_it_hides_nothing_behind_it() {
    on_private_host(|| {
        let folder = Folder::new();
        let (first, stranger) = (standin("--server.port=8080"), stuck(&folder, 0));
        let crowd = Started::new(&mut bash(
            "for _ in {1..500}; do sleep 600 & done; echo full; wait",
        ));
        crowd.until_says("full", 1);
        let last = standin("--server.port=8080");
        gstop("8080")
            .exits(0)
            .says(format!("gave up reading python3 (PID {})", stranger.pid()));
        first.assert_stopped_gracefully();
        last.assert_stopped_gracefully();
    });
}

#[test]
#[ignore = "needs root, Python and FUSE"]
fn if_it_holds_the_port_that_is_exit_3() {
    on_private_host(|| {
        let folder = Folder::new();
        let holder = stuck(&folder, 8080);
        gstop("--json --any 8080")
            .exits(3)
            .spares(holder.pid(), "unresponsive")
            .says(format!("(PID {}) listens", holder.pid()));
    });
}

#[test]
#[ignore = "needs root, Python and FUSE"]
fn at_the_deadline_sigkill_is_on_time() {
    on_private_host(|| {
        let (folder, service) = (Folder::new(), standin("--server.port=8080 hang"));
        let waiting = start_gstop("--json -t 5 8080");
        service.until_says("got SIGTERM", 1);
        let stranger = stuck(&folder, 0);
        assert!(service.is_running());
        let run = waiting
            .finish()
            .exits(0)
            .says(format!("(PID {})", stranger.pid()));
        let seconds = run.entry()["processes"][0]["seconds"].as_f64().unwrap();
        // A read that was waited for would have made it 6 s.
        assert!((5.0..5.5).contains(&seconds), "{run}");
        println!(
            "seen: with a blocked read at a deadline of 5 s, the kill took effect at {seconds} s"
        );
    });
}

#[test]
#[ignore = "needs root, Python and FUSE"]
fn at_the_last_look_it_is_named_too() {
    on_private_host(|| {
        let (folder, service) = (Folder::new(), standin("--server.port=8080 hang"));
        let waiting = start_gstop("8080");
        service.until_says("got SIGTERM", 1);
        let stranger = stuck(&folder, 0);
        service.release();
        waiting
            .finish()
            .exits(0)
            .says(format!("gave up reading python3 (PID {})", stranger.pid()));
        assert!(!stranger.stdout().contains("released"));
    });
}

#[test]
#[ignore = "needs root, Python and FUSE"]
fn sigterm_ends_gstop_amid_the_read() {
    on_private_host(|| {
        let folder = Folder::new();
        let (service, _stranger) = (standin("--server.port=8080"), stuck(&folder, 0));
        let waiting = start_gstop("--json 8080");
        until("a blocked thread", || {
            succeed(&mut command(
                "ps",
                format!("-L -o stat= -p {}", waiting.pid()),
            ))
            .contains('D')
        });
        waiting.signal(Signal::SIGTERM);
        let run = waiting
            .finish()
            .prints(r#""interrupted":"SIGTERM""#)
            .never_says("gave up");
        assert_eq!(run.status.signal(), Some(15));
        service.assert_untouched();
    });
}
