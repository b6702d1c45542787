//! Dealing safely with a process that belongs to another user.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::{FileType, Gid, Mode, OFlags, Uid, fstat, openat};
use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use crate::model::Pid;

/// Gives the calling thread, and no other, the rights of that user. The real IDs stay, so the user
/// cannot signal gstop through the thread.
pub fn act_as(user: u32, group: u32) -> io::Result<()> {
    if geteuid().is_root() {
        set_thread_groups(&[])?;
    }
    set_thread_res_gid(None, Gid::from_raw(group), None)?;
    Ok(set_thread_res_uid(None, Uid::from_raw(user), None)?)
}

/// Connects to a socket in `folder` that is no link, and only if `pid` is at the other end.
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

#[cfg(test)]
mod tests {
    use rustix::process::getgroups;

    use super::*;

    #[test]
    #[ignore = "needs root"]
    fn acting_as_a_user_drops_roots_groups_on_that_thread_only() {
        let seen = std::thread::spawn(|| {
            set_thread_groups(&[Gid::from_raw(0), Gid::from_raw(6)]).unwrap();
            act_as(65534, 65534).unwrap();
            (geteuid().as_raw(), getgroups().unwrap())
        });
        assert_eq!(seen.join().unwrap(), (65534, Vec::new()));
        assert!(geteuid().is_root());
    }
}
