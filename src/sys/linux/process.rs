//! The files in `/proc` that describe one process.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;
use std::{fs, io};

use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::libc::{PF_FORKNOEXEC, PF_KTHREAD, PF_RANDOMIZE};
use nix::sys::signal::kill;
use nix::time::{ClockId, clock_gettime};
use procfs::{FromRead, ProcResult};

use super::proc_files;
use crate::model::{Identity, Pid, SignalMasks, Stat, Uid};
use crate::sys::{ProcStat, Status};

/// `USER_HZ` is 100 on every architecture that Rust runs on.
const MILLISECONDS_A_TICK: u64 = 10;

/// How a process began. `None` once it has exited; `PermissionDenied` if `hidepid` hides it.
pub fn stat(pid: Pid) -> io::Result<Option<ProcStat>> {
    let now = clock_gettime(ClockId::CLOCK_BOOTTIME)?.into();
    proc_files::with_file(format_args!("{pid}/stat"), |line| match line {
        [] if kill(pid, None) == Err(Errno::ESRCH) => Ok(None),
        [] => Err(io::ErrorKind::PermissionDenied.into()),
        line => parse_stat(line, now).map_err(io::Error::other),
    })?
}

fn parse_stat(line: &[u8], since_boot: Duration) -> ProcResult<Option<ProcStat>> {
    let fields = procfs::process::Stat::from_read(line)?;
    let is_zombie = matches!(fields.state, 'Z' | 'X');
    // A zombie whose other threads still run, or are still exiting, holds its sockets.
    if is_zombie && fields.num_threads <= 1 {
        return Ok(None);
    }
    let has_flag = |flag: c_int| fields.flags & flag as u32 != 0;
    let started = Duration::from_millis(fields.starttime * MILLISECONDS_A_TICK);
    Ok(Some(ProcStat {
        id: Identity {
            pid: Pid::from_raw(fields.pid),
            started: fields.starttime,
        },
        parent: Pid::from_raw(fields.ppid),
        threads: fields.num_threads as usize,
        is_kernel_thread: has_flag(PF_KTHREAD),
        has_lost_main_thread: is_zombie,
        stat: Stat {
            uptime: since_boot.saturating_sub(started),
            is_fork: has_flag(PF_FORKNOEXEC),
            is_runnable: matches!(fields.state, 'R' | 'D'),
            has_random_stack: has_flag(PF_RANDOMIZE),
            group: fields.pgrp,
            session: fields.session,
            stack: (fields.startstack != 0).then_some(fields.startstack),
        },
    }))
}

/// Whose a process is and how it takes signals. `None` if it has gone or is hidden.
pub fn status(pid: Pid) -> Option<Status> {
    let path = format_args!("{pid}/status");
    proc_files::with_file(path, |text| parse_status(&String::from_utf8_lossy(text))).ok()?
}

/// Not by `procfs`, which is slower, and fails on a name that is not UTF-8 or a missing field.
fn parse_status(text: &str) -> Option<Status> {
    let lines = text.lines().collect::<Vec<_>>();
    let field = |name: &str| {
        lines
            .iter()
            .find_map(|line| line.strip_prefix(name))
            .map(str::split_whitespace)
    };
    let last_pid = |name: &str| field(name)?.last()?.parse().ok().map(Pid::from_raw);
    let effective_id = |name: &str| field(name)?.nth(1)?.parse().ok();
    let mask = |name: &str| u64::from_str_radix(field(name)?.next()?, 16).ok();

    let process = last_pid("Tgid:")?;
    let inner_pid = last_pid("NSpid:").unwrap_or(process);
    let caught = mask("SigCgt:");
    Some(Status {
        name: field("Name:")?.next().unwrap_or_default().to_owned(),
        process,
        parent: last_pid("PPid:")?,
        inner_pid,
        user: Uid::from_raw(effective_id("Uid:")?),
        group: effective_id("Gid:")?,
        signals: SignalMasks {
            pending: mask("ShdPnd:").unwrap_or(0),
            blocked: mask("SigBlk:").unwrap_or(0),
            ignored: mask("SigIgn:").unwrap_or(0),
            caught,
            is_init: inner_pid.as_raw() == 1 && caught.is_some(),
        },
    })
}

/// Calls `parse` on the arguments, which have a NUL after each. This may block on the process.
pub fn with_command_line<T>(pid: Pid, parse: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
    proc_files::with_file(format_args!("{pid}/cmdline"), parse)
}

/// Calls `parse` on the variables, which have a NUL after each. This may block on the process.
pub fn with_environment<T>(pid: Pid, parse: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
    proc_files::with_file(format_args!("{pid}/environ"), parse)
}

/// A thread other than the main one. `/proc` takes its ID in place of a PID.
pub fn other_thread(pid: Pid) -> Option<Pid> {
    proc_files::threads(pid)
        .into_iter()
        .find(|&thread| thread != pid)
}

/// Whether a process has a runnable thread, or has exited and is yet to be reaped.
///
/// `None` if the kernel does not name what each thread sleeps in. The state alone is no proof of
/// sleep: a parent has `S` all through `wait`, even while it reaps a child.
pub fn is_active(pid: Pid) -> Option<bool> {
    let mut is_known = true;
    for thread in proc_files::threads(pid) {
        let path = format_args!("{thread}/wchan");
        is_known &= proc_files::with_file(path, |name| name.len() > "0".len()).ok()?;
        if stat(thread).ok()?.is_none_or(|now| now.stat.is_runnable) {
            return Some(true);
        }
    }
    is_known.then_some(false)
}

/// The names of a process's threads, cut to 15 bytes.
pub fn thread_names(pid: Pid) -> Vec<String> {
    let names = proc_files::threads(pid).into_iter().map(|thread| {
        proc_files::with_file(format_args!("{thread}/comm"), |name| {
            String::from_utf8_lossy(name.trim_ascii_end()).into_owned()
        })
    });
    names.flatten().collect()
}

/// The names of the files that a process has mapped. This may block on the process.
pub fn mapped_files(pid: Pid) -> BTreeSet<String> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let names = maps.lines().filter_map(|line| line.rsplit_once('/'));
    names
        .map(|(_, name)| name.trim_end_matches(" (deleted)").to_owned())
        .collect()
}

/// Whether the process shows another network namespace than gstop's.
pub fn in_other_network(pid: Pid) -> bool {
    static OWN: LazyLock<Option<PathBuf>> = LazyLock::new(|| network_link("self"));
    match network_link(pid) {
        Some(link) => OWN.as_ref().is_some_and(|own| *own != link),
        None => tcp_inode(pid).is_some_and(|inode| Some(inode) != tcp_inode("self")),
    }
}

fn network_link(process: impl Display) -> Option<PathBuf> {
    proc_files::link(format_args!("{process}/ns/net"))
}

/// Unlike the link, this inode is open to every user, and it too differs between namespaces.
fn tcp_inode(process: impl Display) -> Option<u64> {
    Some(proc_files::metadata(format_args!("{process}/net/tcp"), AtFlags::empty())?.st_ino)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zombie_has_exited_only_with_its_last_thread() {
        let proc_stat = |threads| {
            let line = format!(
                "7 (a) S 9 (b) Z 3 7 6 0 -1 64 0 0 0 0 1 2 0 0 20 0 {threads} 0 555 0 0 0 0 0 77 0 0 0 0 0 0 0 0 0\n"
            );
            parse_stat(line.as_bytes(), Duration::from_secs(6)).unwrap()
        };
        assert!(proc_stat(1).is_none());
        let ProcStat {
            id,
            parent,
            stat,
            has_lost_main_thread,
            ..
        } = proc_stat(2).unwrap();
        assert_eq!(
            (
                id.started,
                parent.as_raw(),
                stat.uptime.as_millis(),
                stat.stack
            ),
            (555, 3, 450, Some(77))
        );
        assert!(has_lost_main_thread && stat.is_fork && (stat.group, stat.session) == (7, 6));
    }
}
