//! Hosts with PIDs and a network of their own.

use std::process::Command;
use std::sync::{PoisonError, RwLock};
use std::thread;

use super::{STANDIN, command, succeed};

/// Held for reading by each test on a private host, and for writing by one that runs alone.
static MACHINE: RwLock<()> = RwLock::new(());

/// The arguments of `unshare` that give a program its own PIDs and network, under a shell that
/// reaps orphans.
pub fn private_host() -> Command {
    assert!(nix::unistd::geteuid().is_root(), "this needs root");
    let mut unshare = command(
        "unshare",
        "-pfn --kill-child --mount-proc sh -c 'ip link set lo up && \"$@\"; exit $?' sh",
    );
    unshare
        .env("GSTOP_TEST_STANDIN", &*STANDIN)
        .env("GSTOP_TEST_IS_PRIVATE", "1");
    unshare
}

pub fn is_on_private_host() -> bool {
    std::env::var_os("GSTOP_TEST_IS_PRIVATE").is_some()
}

/// Runs the calling test again on a private host, where `body` can reach no stranger's process.
pub fn on_private_host(body: impl FnOnce()) {
    let _shared = MACHINE.read().unwrap_or_else(PoisonError::into_inner);
    run_privately(body);
}

/// The same, for a test that closes thousands of connections. The kernel tells of closes from one
/// queue for all hosts, so another test's gstop would hear too late, and say that it cannot count.
pub fn alone_on_private_host(body: impl FnOnce()) {
    let _whole = MACHINE.write().unwrap_or_else(PoisonError::into_inner);
    run_privately(body);
}

fn run_privately(body: impl FnOnce()) {
    if is_on_private_host() {
        return body();
    }
    let name = thread::current().name().unwrap().to_owned();
    let report = succeed(private_host().arg(std::env::current_exe().unwrap()).args([
        &name,
        "--exact",
        "--include-ignored",
        "--nocapture",
    ]));
    assert!(report.contains("1 passed"), "{report}");
    print!(
        "{}",
        report
            .lines()
            .filter(|line| line.starts_with("seen:"))
            .map(|line| format!("{line}\n"))
            .collect::<String>()
    );
}
