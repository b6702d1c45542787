//! The limits on a process's threads.

use std::fs;
use std::path::Path;

use procfs::process::{LimitValue, Process};
use procfs::sys::kernel::{pid_max, threads_max};
use procfs::{Current, LoadAverage};

use super::proc_files;
use crate::model::Pid;

/// Where the control groups that count threads are mounted, in version 2 and in version 1.
const GROUP_ROOTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/pids"];

/// Whether the host, the process's user and its control groups are all known to have room for more.
pub fn can_start_threads(pid: Pid, count: u64) -> bool {
    spare_threads(pid).is_some_and(|spare| spare >= count)
}

fn spare_threads(pid: Pid) -> Option<u64> {
    let process = Process::new(pid.as_raw()).ok()?;
    let host_limit = u64::from(threads_max().ok()?).min(pid_max().ok()? as u64);
    let mut spare = host_limit.saturating_sub(LoadAverage::current().ok()?.max.into());
    if let LimitValue::Value(limit) = process.limits().ok()?.max_processes.soft_limit {
        spare = spare.min(limit.saturating_sub(threads_of_user(pid)?));
    }
    let groups = process.cgroups().into_iter().flatten();
    let folders =
        groups.flat_map(|group| GROUP_ROOTS.map(|root| format!("{root}{}", group.pathname)));
    let in_groups = folders.filter_map(|folder| {
        Path::new(&folder)
            .ancestors()
            .filter_map(spare_in_group)
            .min()
    });
    Some(in_groups.fold(spare, u64::min))
}

/// `None` if the group has no limit.
fn spare_in_group(folder: &Path) -> Option<u64> {
    let read = |name| proc_files::number::<u64>(fs::read(folder.join(name)).ok()?.trim_ascii());
    Some(read("pids.max")?.saturating_sub(read("pids.current")?))
}

/// `ulimit -u` counts the threads of all of a user's processes.
fn threads_of_user(pid: Pid) -> Option<u64> {
    let user = super::status(pid)?.user;
    let all = proc_files::pid_entries(format_args!(".")).ok()?.into_iter();
    let own =
        all.filter(|entry| super::status(entry.pid).is_some_and(|status| status.user == user));
    Some(own.flat_map(|entry| proc_files::threads(entry.pid)).count() as u64)
}
