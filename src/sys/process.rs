//! What the kernel says about one process, in the same shape on every platform.

use std::io;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};

use super::{os, table};
use crate::model::{Command, Environment, Identity, Pid, Process, Server, Stat, StopSignals, Uid};

/// A JVM starts more threads than this, so the mappings of other processes need not be read.
const MIN_JVM_THREADS: usize = 8;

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
    pub signals: SignalMasks,
}

/// How a process takes each signal.
#[derive(Default)]
pub struct SignalMasks {
    pub(super) pending: u64,
    pub(super) blocked: u64,
    pub(super) ignored: u64,
    /// Absent where the platform does not tell.
    pub(super) caught: Option<u64>,
    /// Whether it is the first process of its PID namespace, which has no default actions.
    pub(super) is_init: bool,
}

impl SignalMasks {
    /// Whether it has a handler for the signal.
    pub fn catches(&self, signal: Signal) -> bool {
        self.caught.is_some_and(|caught| has(caught, signal))
    }

    /// Whether it is known to have neither a handler for the signal nor a thread that waits for it.
    fn is_unprepared_for(&self, signal: Signal) -> bool {
        self.caught
            .is_some_and(|caught| !has(caught | self.blocked, signal))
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

/// Reads a process, and may block on it. `None` if it has gone, is hidden, or runs no program.
pub fn describe(pid: Pid) -> io::Result<Option<Process>> {
    let Some(status) = os::status(pid).filter(|status| status.process == pid) else {
        return Ok(None);
    };
    // If this start tick still holds when a handle is taken, so does all that is read after it.
    let proc_stat = match os::stat(pid) {
        Ok(Some(proc_stat)) if !proc_stat.is_kernel_thread => proc_stat,
        Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
        _ => return Ok(None),
    };
    let other_thread = proc_stat
        .has_lost_main_thread
        .then(|| os::other_thread(pid));
    let live_thread = other_thread.flatten().unwrap_or(pid);
    let (executable, working_folder) = table::executable_and_folder(live_thread);
    let mut command = os::with_command_line(live_thread, |line| {
        Command::parse(executable, &status.name, line)
    })?;
    command.embeds_jvm = !command.runs_jvm()
        && proc_stat.threads >= MIN_JVM_THREADS
        && os::mapped_files(live_thread).contains("libjvm.so");
    let environment = os::with_environment(live_thread, Environment::parse)?;
    Ok(Some(Process {
        stat: proc_stat.stat,
        stop_signals: stop_signals(&command, &status.signals, live_thread),
        live_thread,
        in_other_network: os::in_other_network(live_thread),
        may_be_signalled: kill(pid, None) != Err(Errno::EPERM),
        ..Process::new(
            proc_stat.id,
            proc_stat.parent,
            status.user,
            command,
            environment,
            working_folder,
        )
    }))
}

/// A server's own signals, if it certainly is that server and is ready for them.
fn stop_signals(command: &Command, masks: &SignalMasks, pid: Pid) -> StopSignals {
    let has_loaded = |library| {
        os::mapped_files(pid)
            .iter()
            .any(|file| file.starts_with(library))
    };
    Server::of(command)
        .filter(|server| {
            !masks.is_unprepared_for(server.signals.first) && server.library.is_none_or(has_loaded)
        })
        .map_or(StopSignals::USUAL, |server| server.signals)
}
