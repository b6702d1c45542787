//! The process table on any platform, by `sysinfo`. It has none of Linux's short cuts.

use std::io;
use std::path::{Path, PathBuf};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::Entry;
use crate::model::Pid;

/// Every process.
pub fn list() -> io::Result<Vec<Entry>> {
    let system = read(ProcessesToUpdate::All, ProcessRefreshKind::nothing())?;
    let pids = system
        .processes()
        .keys()
        .map(|pid| Pid::from_raw(pid.as_u32() as i32));
    Ok(pids.map(|pid| Entry { pid, stamp: None }).collect())
}

/// The executable and the working folder of a process.
pub fn executable_and_folder(pid: Pid) -> (Option<PathBuf>, Option<PathBuf>) {
    let key = sysinfo::Pid::from(pid.as_raw() as usize);
    let details = ProcessRefreshKind::nothing()
        .with_exe(UpdateKind::Always)
        .with_cwd(UpdateKind::Always);
    let system = read(ProcessesToUpdate::Some(&[key]), details).ok();
    match system.as_ref().and_then(|system| system.process(key)) {
        Some(process) => (
            process.exe().map(Path::to_owned),
            process.cwd().map(Path::to_owned),
        ),
        None => (None, None),
    }
}

fn read(which: ProcessesToUpdate<'_>, details: ProcessRefreshKind) -> io::Result<System> {
    let mut system = System::new().map_err(io::Error::other)?;
    system.refresh_processes_specifics(which, true, details.without_tasks());
    Ok(system)
}

/// Whether `children` works.
pub fn has_child_lists() -> bool {
    false
}

/// The children of a process: not known here.
pub fn children(_pid: Pid) -> Vec<Pid> {
    Vec::new()
}

/// The PID that was handed out last: not known here.
pub fn last_pid() -> Option<Pid> {
    None
}

/// How many processes and threads have been started: not known here.
pub fn forks_so_far() -> Option<u64> {
    None
}
