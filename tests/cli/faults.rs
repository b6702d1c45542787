//! Faults injected from outside, by seccomp, ptrace and rlimits.

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc::{self, EACCES, EAGAIN, ENOSYS, EPERM};
use nix::sys::ptrace;
use nix::unistd::Pid;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::support::*;

pub const PIDFD_CALLS: &[i64] = &[libc::SYS_pidfd_open, libc::SYS_pidfd_send_signal];

pub fn gstop_refused(calls: &[i64], errno: i32, arguments: impl std::fmt::Display) -> Command {
    refuse(calls, errno, command(GSTOP, arguments))
}

fn refuse(calls: &[i64], errno: i32, mut command: Command) -> Command {
    let rules = calls.iter().map(|&call| (call, Vec::new())).collect();
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(errno as u32),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let program: BpfProgram = filter.unwrap().try_into().unwrap();
    unsafe {
        command.pre_exec(move || seccompiler::apply_filter(&program).map_err(std::io::Error::other))
    };
    command
}

#[test]
fn without_pidfds_it_polls() {
    for (calls, errno) in [
        (PIDFD_CALLS, ENOSYS),
        (PIDFD_CALLS, EPERM),
        (&PIDFD_CALLS[1..], EPERM),
    ] {
        let (port, hung) = (Port::new(), Port::new());
        let (service, stuck) = (
            standin(format!("{} drain-ms=100", port.served())),
            standin(format!("{} hang", hung.served())),
        );
        run(&mut gstop_refused(
            calls,
            errno,
            format!("--interval 1h -t 3h {port}"),
        ))
        .exits(0);
        run(&mut gstop_refused(
            calls,
            errno,
            format!("--fail-on-kill -t 0.1 {hung}"),
        ))
        .exits(4);
        service.assert_stopped_gracefully();
        assert!(!stuck.is_running());
    }
}

#[test]
fn without_sock_diag_it_reads_the_tables() {
    let port = Port::new();
    let servers = [
        standin(format!("listen={}", port.address())),
        standin(format!("listen=[::1]:{port}")),
    ];
    let client = standin(format!("connect={}", port.address()));
    let refused = |flags| {
        run(&mut gstop_refused(
            &[libc::SYS_socket],
            EACCES,
            format!("{flags} {port}"),
        ))
    };
    refused("")
        .exits(3)
        .says(port.address())
        .says(format!("[::1]:{port}"));
    refused("--any -v --json")
        .exits(0)
        .spares(client.pid(), "client");
    servers.iter().for_each(Started::assert_stopped_gracefully);
}

#[test]
#[ignore = "needs strace"]
fn without_ipv6_it_is_a_normal_stop() {
    let port = Port::new();
    let service = standin(port.served());
    let strace = command(
        "strace",
        format!("-f -P /proc/net/tcp6 -e inject=openat:error=ENOENT {GSTOP} {port}"),
    );
    run(&mut refuse(&[libc::SYS_socket], EACCES, strace))
        .exits(0)
        .says("(INJECTED)");
    service.assert_stopped_gracefully();
}

#[test]
fn without_threads_it_still_stops_and_reports() {
    let port = Port::new();
    let service = standin(port.served());
    run(&mut gstop_refused(
        &[libc::SYS_clone, libc::SYS_clone3],
        EAGAIN,
        format!("--any {port}"),
    ))
    .exits(0)
    .prints("stopped");
    service.assert_stopped_gracefully();
}

#[test]
fn too_few_descriptors_is_an_error_and_not_an_empty_host() {
    let port = Port::new();
    let service = standin(port.served());
    run(&mut bash(format!("ulimit -n 6; gstop --if-running {port}")))
        .exits(3)
        .says("ulimit -n");
    service.assert_untouched();
}

#[test]
fn a_target_that_survives_sigkill_is_exit_3() {
    let port = Port::new();
    let service = standin(format!("{} ignore=SIGTERM", port.served()));
    // A tracer that asks for exit events holds on to a killed process, and so to its sockets.
    let pid = Pid::from_raw(service.pid());
    ptrace::seize(pid, ptrace::Options::PTRACE_O_TRACEEXIT).unwrap();
    let run = gstop(format!("-s KILL {port}"));
    let is_held = !port.is_free();
    ptrace::detach(pid, None).unwrap();
    let run = run.exits(3).says(format!(
        "standin (PID {pid}) is still there 5s after SIGKILL"
    ));
    assert!(is_held && run.elapsed.as_secs() >= 5 && run.stdout.is_empty());
}

#[test]
#[ignore = "needs 1 GB of memory"]
fn the_port_of_a_large_heap_is_free_on_return() {
    for calls in [&[][..], PIDFD_CALLS] {
        for flags in ["", "-s KILL"] {
            let port = Port::new();
            let _service = standin(format!("{} heap-mb=1024 threads=30", port.served()));
            run(&mut gstop_refused(calls, ENOSYS, format!("{flags} {port}"))).exits(0);
            assert!(port.is_free());
        }
    }
}

#[test]
fn without_sock_diag_the_count_of_requests_is_null_and_nothing_else_is_said() {
    let port = Port::new();
    let _service = standin(port.served());
    let _queued = port.request("/").unwrap();
    let run = run(&mut gstop_refused(
        &[libc::SYS_socket],
        EACCES,
        format!("--json {port}"),
    ));
    run.exits(0)
        .prints(r#""unanswered_requests":null"#)
        .never_says("warning");
}

#[test]
fn any_finds_an_heir_on_whichever_descriptor_with_and_without_kcmp() {
    for (calls, moves) in [&[][..], &[libc::SYS_kcmp]]
        .into_iter()
        .flat_map(|calls| ["0<&3 3<&-", "", "6<&3 3<&-", "9<&3 3<&-"].map(|moves| (calls, moves)))
    {
        let (folder, port) = (Folder::new(), Port::new());
        let helper = folder.copy(&STANDIN, "helper");
        // The shell exits, so that only its descriptor gives the heir away.
        let service = standin(format!(
            "{} bequeath 'run={helper} {moves} & echo $$ left'",
            port.served()
        ))
        .ready(2);
        until("an orphan", || {
            service
                .logged("left")
                .first()
                .is_some_and(|&shell| !is_alive(shell))
        });
        run(&mut gstop_refused(calls, ENOSYS, format!("--any {port}"))).exits(0);
        assert_eq!(service.logged("done").len(), 2, "{moves}");
    }
}
