//! Dealing safely with a process that belongs to another user.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::{FileType, Gid, Mode, OFlags, Uid, fstat, openat};
use rustix::net::sockopt::socket_peercred;
use rustix::thread::{set_thread_res_gid, set_thread_res_uid};

use crate::model::snapshot::Pid;

/// Gives the calling thread, and no other, the rights of that user. The real IDs stay, so the user
/// cannot signal gstop through the thread.
pub fn act_as(user: u32, group: u32) -> io::Result<()> {
    set_thread_res_gid(None, Gid::from_raw(group), None)?;
    Ok(set_thread_res_uid(None, Uid::from_raw(user), None)?)
}

/// Connects to a socket in `folder` without following a link, and only if `pid` is at the other end.
pub fn connect_to(folder: &OwnedFd, name: &str, pid: Pid) -> io::Result<UnixStream> {
    let file = openat(
        folder,
        name,
        OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    if FileType::from_raw_mode(fstat(&file)?.st_mode) == FileType::Socket {
        let stream = UnixStream::connect(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        if socket_peercred(&stream)?.pid.as_raw_pid() == pid.as_raw() {
            return Ok(stream);
        }
    }
    Err(io::Error::other("the socket is not the process's own"))
}
