//! Hosts with PIDs and a network of their own.

use std::process::Command;
use std::thread;

use super::{STANDIN, command, succeed};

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
