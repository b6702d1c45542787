//! The process table on Linux.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{fs, io};

use super::Entry;
use super::os::proc_files;
use crate::model::Pid;

/// Every process. A reused PID gets a folder with a new inode, which is the stamp.
pub fn list() -> io::Result<Vec<Entry>> {
    proc_files::pid_entries(format_args!("."))
}

/// The executable and the working folder of a process.
pub fn executable_and_folder(pid: Pid) -> (Option<PathBuf>, Option<PathBuf>) {
    ["exe", "cwd"]
        .map(|name| proc_files::link(format_args!("{pid}/{name}")))
        .into()
}

/// Whether `children` works, which takes a kernel with `CONFIG_PROC_CHILDREN`.
pub fn has_child_lists() -> bool {
    proc_files::open(format_args!("thread-self/children")).is_ok()
}

/// The children of a process.
pub fn children(pid: Pid) -> Vec<Pid> {
    let mut children = BTreeSet::new();
    for thread in proc_files::threads(pid) {
        let path = format_args!("{pid}/task/{thread}/children");
        if proc_files::with_file(path, <[u8]>::is_empty).unwrap_or(true) {
            continue;
        }
        // Twice, since a child that exits during a read can make the kernel skip the next one.
        for _ in 0..2 {
            let list = fs::read(format!("/proc/{path}")).unwrap_or_default();
            children.extend(parse_pids(&list));
        }
    }
    children.into_iter().collect()
}

/// The PID that was handed out last, to a process or a thread.
pub fn last_pid() -> Option<Pid> {
    // `/proc/loadavg` has it too, but LXC and gVisor make that file up.
    let path = format_args!("sys/kernel/ns_last_pid");
    proc_files::with_file(path, |text| parse_pids(text).next()).ok()?
}

/// How many processes and threads the host has started since its boot.
pub fn forks_so_far() -> Option<u64> {
    let counter = proc_files::with_file(format_args!("stat"), |text| {
        let mut lines = text.rsplit(|&byte| byte == b'\n');
        proc_files::number(lines.find_map(|line| line.strip_prefix(b"processes "))?)
    });
    counter.ok()?
}

/// The PIDs in a list with white space between them.
fn parse_pids(list: &[u8]) -> impl Iterator<Item = Pid> {
    list.split(u8::is_ascii_whitespace)
        .filter_map(proc_files::number)
        .map(Pid::from_raw)
}
