//! What the kernel says about one process, in the same shape on every platform.

use std::io;

use nix::errno::Errno;
use nix::sys::signal::kill;

use super::{os, table};
use crate::model::{
    Command, Environment, Identity, Pid, Process, SignalMasks, Stat, StopSignals, Uid,
};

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
        signals: status.signals,
        stop_signals: StopSignals::of(&command, status.signals, || os::mapped_files(live_thread)),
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
