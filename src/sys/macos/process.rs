//! What libproc and sysctl say about one process.

use std::io;
use std::ptr::null_mut;
use std::time::{Duration, UNIX_EPOCH};

use nix::errno::Errno;
use nix::libc::{self, proc_bsdinfo};

use crate::model::{Identity, Pid, SignalMasks, Stat, Uid};
use crate::sys::macos_formats::split_arguments;
use crate::sys::{ProcStat, Status};

/// From sys/proc_info.h: the process has called `exec`.
const PROC_FLAG_EXEC: u32 = 0x4000;

/// How a process began. `None` once it has exited; without root, `PermissionDenied` for another user's.
pub fn stat(pid: Pid) -> io::Result<Option<ProcStat>> {
    Ok(bsd_info(pid)?.map(|info| {
        let started = info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec;
        ProcStat {
            id: Identity { pid, started },
            parent: Pid::from_raw(info.pbi_ppid as i32),
            threads: 1,
            is_kernel_thread: pid.as_raw() == 0,
            has_lost_main_thread: false,
            stat: Stat {
                uptime: (UNIX_EPOCH + Duration::from_micros(started))
                    .elapsed()
                    .unwrap_or_default(),
                is_fork: info.pbi_flags & PROC_FLAG_EXEC == 0,
                ..Stat::default()
            },
        }
    }))
}

/// Whose a process is. libproc does not tell how it takes signals.
pub fn status(pid: Pid) -> Option<Status> {
    let info = bsd_info(pid).ok()??;
    let name = info.pbi_comm.map(|byte| byte as u8);
    Some(Status {
        name: String::from_utf8_lossy(name.split(|&byte| byte == 0).next()?).into_owned(),
        process: pid,
        parent: Pid::from_raw(info.pbi_ppid as i32),
        inner_pid: pid,
        user: Uid::from_raw(info.pbi_uid),
        group: info.pbi_gid,
        signals: SignalMasks::default(),
    })
}

/// Calls `parse` on the arguments, which have a NUL after each.
pub fn with_command_line<T>(pid: Pid, parse: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
    Ok(parse(
        split_arguments(&argument_area(pid)).unwrap_or_default().0,
    ))
}

/// Calls `parse` on the variables, which have a NUL after each.
pub fn with_environment<T>(pid: Pid, parse: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
    Ok(parse(
        split_arguments(&argument_area(pid)).unwrap_or_default().1,
    ))
}

fn bsd_info(pid: Pid) -> io::Result<Option<proc_bsdinfo>> {
    let size = size_of::<proc_bsdinfo>() as i32;
    // SAFETY: the structure is plain integers, and the call writes at most `size` bytes of it.
    let (written, info) = unsafe {
        let mut info = std::mem::zeroed::<proc_bsdinfo>();
        let buffer = (&raw mut info).cast();
        let written = libc::proc_pidinfo(pid.as_raw(), libc::PROC_PIDTBSDINFO, 0, buffer, size);
        (written, info)
    };
    if written == size {
        return Ok((info.pbi_status != libc::SZOMB).then_some(info));
    }
    match Errno::last() {
        Errno::ESRCH => Ok(None),
        error => Err(error.into()),
    }
}

/// Not from `sysinfo`, which loses count at an empty argument and reads on into the environment.
fn argument_area(pid: Pid) -> Vec<u8> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw()];
    let (depth, mut size) = (name.len() as u32, 0);
    // SAFETY: the call writes at most `size` bytes. With no buffer, it only gives the size that it needs.
    let mut read = |buffer: *mut libc::c_void, size: &mut usize| unsafe {
        libc::sysctl(name.as_mut_ptr(), depth, buffer, size, null_mut(), 0) == 0
    };
    if !read(null_mut(), &mut size) {
        return Vec::new();
    }
    let mut area = vec![0; size];
    let is_read = read(area.as_mut_ptr().cast(), &mut size);
    area.truncate(if is_read { size } else { 0 });
    area
}
