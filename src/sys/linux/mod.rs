//! Linux: `/proc`, pidfds and sock_diag.

mod as_user;
mod descriptors;
mod limits;
pub mod proc_files;
mod process;
mod sock_diag;
mod systemd;
mod tcp;

use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Context, Result, ensure};
pub use as_user::{act_as, connect_to};
pub use descriptors::{held_sockets, open_files, pipe_ends, shares_none, standard_pipes};
pub use limits::can_start_threads;
use nix::sys::signal::Signal;
pub use process::{
    in_other_network, is_active, mapped_files, other_thread, stat, status, thread_names,
    with_command_line, with_environment,
};
use rustix::process::{PidfdFlags, pidfd_open, pidfd_send_signal};
pub use sock_diag::CloseEvents;
pub use systemd::{ask_systemd, unit_of};
pub use tcp::{connections_so_far, ephemeral_ports, sockets};

use crate::model::Pid;

/// Checks that `/proc` is there, and is that of gstop's own PID namespace.
pub fn prepare() -> Result<()> {
    let remedy = "mount it with `mount -t proc proc /proc`";
    let own = fs::read_link("/proc/self")
        .with_context(|| format!("cannot see any process without /proc; {remedy}"))?;
    // The PIDs in such a /proc would name other processes here.
    ensure!(
        own == Path::new(&Pid::this().to_string()),
        "/proc belongs to another PID namespace; {remedy}"
    );
    Ok(())
}

/// A descriptor that is readable once the process has exited.
pub fn watch(pid: Pid) -> Option<OwnedFd> {
    let pid = rustix::process::Pid::from_raw(pid.as_raw())?;
    pidfd_open(pid, PidfdFlags::empty()).ok()
}

/// Sends a signal through a descriptor from `watch`, and returns whether that worked.
pub fn signal_through(watch: &OwnedFd, signal: Signal) -> bool {
    rustix::process::Signal::from_named_raw(signal as i32)
        .is_some_and(|signal| pidfd_send_signal(watch, signal).is_ok())
}
