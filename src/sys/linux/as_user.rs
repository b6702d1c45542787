//! Dealing safely with a process that belongs to another user.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::fcntl::{OFlag, openat};
use nix::sys::socket::getsockopt;
use nix::sys::socket::sockopt::PeerCredentials;
use nix::sys::stat::{Mode, SFlag, fstat};
use nix::unistd::geteuid;
use rustix::thread::{Gid, Uid, set_thread_groups, set_thread_res_gid, set_thread_res_uid};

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
    let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let file = openat(folder, name, flags, Mode::empty())?;
    if SFlag::from_bits_truncate(fstat(&file)?.st_mode) == SFlag::S_IFSOCK {
        let stream = UnixStream::connect(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        if getsockopt(&stream, PeerCredentials)?.pid() == pid.as_raw() {
            return Ok(stream);
        }
    }
    Err(io::Error::other("the socket is not the process's own"))
}

#[cfg(test)]
mod tests {
    use nix::unistd::getgroups;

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
