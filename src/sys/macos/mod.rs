//! macOS: kqueue for handles, libproc and sysctl for processes. What it lacks answers "no".

mod process;
mod tcp;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::Result;
use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};
use nix::sys::signal::Signal;
use nix::unistd::{getpgid, getppid};
pub use process::{stat, status, with_command_line, with_environment};
pub use tcp::{CloseEvents, connections_so_far, ephemeral_ports, held_sockets, sockets};

use crate::model::{Pid, PipeId, Process, UnitState};

/// There is nothing to check.
pub fn prepare() -> Result<()> {
    Ok(())
}

/// A descriptor that is readable once the process has exited, as a kqueue with an event is.
pub fn watch(pid: Pid) -> Option<OwnedFd> {
    let queue = Kqueue::new().ok()?;
    let exit = KEvent::new(
        pid.as_raw() as usize,
        EventFilter::EVFILT_PROC,
        EvFlags::EV_ADD,
        FilterFlag::NOTE_EXIT,
        0,
        0,
    );
    queue.kevent(&[exit], &mut [], None).ok()?;
    Some(queue.into())
}

/// A kqueue carries no signals.
pub fn signal_through(_watch: &OwnedFd, _signal: Signal) -> bool {
    false
}

/// The process group stands in for the pipes, if a shell has given gstop's pipeline its own.
pub fn standard_pipes(pid: Pid) -> [Option<u64>; 3] {
    let group = getpgid(Some(pid))
        .ok()
        .filter(|&group| getpgid(Some(getppid())) != Ok(group));
    [group.map(|group| group.as_raw() as u64); 3]
}

/// Not read, so no process is known to be a logger.
pub fn pipe_ends(_pid: Pid) -> Vec<(PipeId, bool)> {
    Vec::new()
}

/// Descriptors cannot be compared, so this is never certain.
pub fn shares_none(
    _pid: Pid,
    _other: Pid,
    _theirs: impl Iterator<Item = RawFd>,
    _on_progress: impl Fn(),
) -> bool {
    false
}

/// Not read, so a path through a link that has been switched counts only as written.
pub fn open_files(_pid: Pid) -> Vec<PathBuf> {
    Vec::new()
}

/// There is one network.
pub fn in_other_network(_pid: Pid) -> bool {
    false
}

/// A process is read by its PID, whichever threads it has.
pub fn other_thread(_pid: Pid) -> Option<Pid> {
    None
}

/// Not read, so no launcher is known to be asleep.
pub fn is_active(_pid: Pid) -> Option<bool> {
    None
}

/// Not read, so no JVM is seen to be shutting down.
pub fn thread_names(_pid: Pid) -> Vec<String> {
    Vec::new()
}

/// Not read, so no JVM is known to be HotSpot, and none is attached to.
pub fn mapped_files(_pid: Pid) -> BTreeSet<String> {
    BTreeSet::new()
}

/// There is no systemd.
pub fn unit_of(_pid: Pid) -> Option<String> {
    None
}

/// There is no systemd.
pub fn ask_systemd(_systemd: &Process, _units: &[&str]) -> BTreeMap<String, UnitState> {
    BTreeMap::new()
}

/// Only attaching needs this.
pub fn can_start_threads(_pid: Pid, _count: u64) -> bool {
    false
}

/// Only attaching needs this.
pub fn act_as(_user: u32, _group: u32) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Only attaching needs this.
pub fn connect_to(_folder: &OwnedFd, _name: &str, _pid: Pid) -> io::Result<UnixStream> {
    Err(io::ErrorKind::Unsupported.into())
}
