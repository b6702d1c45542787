//! What the kernel says about one process, in the same shape on every platform.

use std::io;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};

use super::{os, table};
use crate::model::{Identity, Pid, Stat, Uid};

/// When a process began, and how much of it is left.
pub struct ProcStat {
    pub id: Identity,
    pub parent: Pid,
    pub stat: Stat,
    pub threads: usize,
    pub is_kernel_thread: bool,
    /// Whether it lives on in its other threads only.
    pub has_lost_main_thread: bool,
}

/// Whose a process is and how it takes signals. Reading this never waits for the process.
pub struct Status {
    /// The kernel's short name for it.
    pub name: String,
    /// Its PID; if a thread was asked for, that of its process.
    pub process: Pid,
    pub parent: Pid,
    /// Its PID as it sees it, inside its container.
    pub inner_pid: Pid,
    pub user: Uid,
    pub group: u32,
    pub(super) pending: u64,
    pub(super) blocked: u64,
    pub(super) ignored: u64,
    pub(super) caught: u64,
    /// Whether it is the first process of its PID namespace, which has no default actions.
    pub(super) is_init: bool,
}

impl Status {
    /// Whether it has a handler for the signal.
    pub fn catches(&self, signal: Signal) -> bool {
        has(self.caught, signal)
    }

    /// Whether the signal has been sent and not yet taken.
    pub fn has_pending(&self, signal: Signal) -> bool {
        has(self.pending, signal)
    }

    /// Whether the signal would be dropped unseen. A blocked one is kept for `sigwait`.
    pub fn ignores(&self, signal: Signal) -> bool {
        let is_dropped = has(self.ignored, signal) || (self.is_init && !self.catches(signal));
        is_dropped && !has(self.blocked, signal)
    }
}

fn has(mask: u64, signal: Signal) -> bool {
    mask >> (signal as i32 - 1) & 1 == 1
}

/// All that can be read of a process. What gstop may not read is empty.
pub struct Facts {
    pub proc_stat: ProcStat,
    pub status: Status,
    pub live_thread: Pid,
    pub command_line: Vec<u8>,
    pub environment: Vec<u8>,
    pub executable: Option<PathBuf>,
    pub folder: Option<PathBuf>,
    pub in_other_network: bool,
    pub may_be_signalled: bool,
}

/// Reads a process, and may block on it. `None` if it has gone, is hidden, or is only a thread.
pub fn facts(pid: Pid) -> io::Result<Option<Facts>> {
    let Some(status) = os::status(pid).filter(|status| status.process == pid) else {
        return Ok(None);
    };
    // If this start tick still holds when a handle is taken, so does all that is read after it.
    let proc_stat = match os::stat(pid) {
        Ok(Some(proc_stat)) => proc_stat,
        Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
        _ => return Ok(None),
    };
    let live_thread = if proc_stat.has_lost_main_thread {
        os::other_thread(pid).unwrap_or(pid)
    } else {
        pid
    };
    let (executable, folder) = table::executable_and_folder(live_thread);
    Ok(Some(Facts {
        command_line: os::with_command_line(live_thread, <[u8]>::to_vec)?,
        environment: os::with_environment(live_thread, <[u8]>::to_vec)?,
        in_other_network: os::in_other_network(live_thread),
        may_be_signalled: kill(pid, None) != Err(Errno::EPERM),
        proc_stat,
        status,
        live_thread,
        executable,
        folder,
    }))
}
