//! What Linux says about one process, and how it is watched and signalled.

mod as_user;
mod descriptors;
pub mod procfs;
mod tcp;

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use rustix::fs::{AtFlags, readlinkat, statat};
use rustix::process::{PidfdFlags, pidfd_open, pidfd_send_signal};

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

pub use as_user::{act_as, connect_to};
pub use descriptors::{find_holders, held_sockets, standard_pipes};
use procfs::Stat;
pub use tcp::sockets;

use crate::model::snapshot::{Identity, Pid};

pub fn prepare() -> Result<()> {
    // A static glibc would otherwise load the host's name-service plugins, built for another glibc.
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        // SAFETY: both are C strings, and no name has been looked up yet.
        unsafe { __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr()) };
    }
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

/// `None` once the process has exited; `PermissionDenied` if it runs, but `hidepid` hides it.
pub fn start_tick(pid: Pid) -> io::Result<Option<u64>> {
    match Stat::read(pid, &mut Vec::new())? {
        Some(stat) => Ok((!stat.has_exited).then_some(stat.started)),
        None if kill(pid, None).is_ok() => Err(io::ErrorKind::PermissionDenied.into()),
        None => Ok(None),
    }
}

pub fn watch(pid: Pid) -> Option<OwnedFd> {
    pidfd_open(
        rustix::process::Pid::from_raw(pid.as_raw())?,
        PidfdFlags::empty(),
    )
    .ok()
}

pub fn signal_through(watch: &OwnedFd, signal: Signal) -> bool {
    rustix::process::Signal::from_named_raw(signal as i32)
        .is_some_and(|signal| pidfd_send_signal(watch, signal).is_ok())
}

pub fn current_core() -> usize {
    sched_getcpu()
}

pub fn leave_core(core: usize) {
    if let Ok(mut cores) = sched_getaffinity(None)
        && core < CpuSet::MAX_CPU
    {
        cores.unset(core);
        let _ = sched_setaffinity(None, &cores);
    }
}

/// Whether the signal would be dropped unseen.
pub fn ignores(pid: Pid, signal: Signal) -> bool {
    let mut buffer: Vec<u8> = Vec::new();
    let status = String::from_utf8_lossy(
        procfs::read(pid, "status", &mut buffer)
            .ok()
            .flatten()
            .unwrap_or_default(),
    );
    let field = |name: &str| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(name)?.split_whitespace().last())
    };
    let has = |name: &str| -> bool {
        field(name)
            .and_then(|mask| u64::from_str_radix(mask, 16).ok())
            .is_some_and(|mask| mask >> (signal as i32 - 1) & 1 == 1)
    };
    // A blocked signal is kept for `sigwait`. A namespace's PID 1 drops those that it has no handler for.
    !has("SigBlk:") && (has("SigIgn:") || (field("NSpid:") == Some("1") && !has("SigCgt:")))
}

pub fn in_other_network(pid: Pid) -> bool {
    fn namespace(process: &str) -> Option<std::ffi::CString> {
        readlinkat(procfs::root(), format!("{process}/ns/net"), Vec::new()).ok()
    }
    // Unlike the link, this inode is open to every user, and it too differs between namespaces.
    fn tcp_inode(process: &str) -> Option<u64> {
        statat(
            procfs::root(),
            format!("{process}/net/tcp"),
            AtFlags::empty(),
        )
        .ok()
        .map(|stat| stat.st_ino)
    }
    static OWN: LazyLock<Option<std::ffi::CString>> = LazyLock::new(|| namespace("self"));
    let process = pid.to_string();
    match namespace(&process) {
        Some(namespace) => OWN.as_ref().is_some_and(|own| *own != namespace),
        None => tcp_inode(&process).is_some_and(|inode| Some(inode) != tcp_inode("self")),
    }
}

/// The systemd service whose main process this is.
pub fn systemd_unit(id: Identity) -> Option<String> {
    let groups = fs::read_to_string(format!("/proc/{}/cgroup", id.pid)).ok()?;
    let hierarchies = [
        (":name=systemd:", "/sys/fs/cgroup/systemd"),
        ("0::", "/sys/fs/cgroup"),
    ];
    let (mount, path) = hierarchies.into_iter().find_map(|(marker, mount)| {
        let path = groups.lines().find_map(|line| line.split_once(marker))?.1;
        path.ends_with(".service").then_some((mount, path))
    })?;
    let unit = path.rsplit('/').next()?;
    let members = fs::read_to_string(format!("{mount}{path}/cgroup.procs")).ok()?;
    let mut members = members
        .lines()
        .filter_map(|line| line.parse().ok())
        .map(Pid::from_raw);
    // An orphan of a Jenkins or cron job lives in that unit, which has an older process; and where
    // gstop is a member, it is the unit's own ExecStop.
    let disqualifies = |pid: Pid| -> bool {
        pid == Pid::this()
            || start_tick(pid)
                .is_ok_and(|started| started.is_some_and(|started| started < id.started))
    };
    (!members.any(disqualifies)).then(|| unit.to_owned())
}
