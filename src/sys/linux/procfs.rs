//! Reads one process's files in `/proc`, at the least cost in system calls.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::str::FromStr;
use std::sync::LazyLock;

use rustix::buffer::spare_capacity;
use rustix::fs::{CWD, Mode, OFlags, open, openat};
use rustix::io::Errno;

use crate::model::snapshot::Pid;

/// The open `/proc`, which saves a step in each of thousands of path walks.
pub fn root() -> BorrowedFd<'static> {
    static ROOT: LazyLock<Option<OwnedFd>> =
        LazyLock::new(|| open("/proc", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok());
    // `prepare` has already refused to go on without it.
    ROOT.as_ref().map_or(CWD, AsFd::as_fd)
}

/// `None` if the process has gone, or is hidden from this user.
pub fn read<'a>(pid: Pid, name: &str, buffer: &'a mut Vec<u8>) -> io::Result<Option<&'a [u8]>> {
    buffer.clear();
    let result = openat(
        root(),
        format!("{pid}/{name}"),
        OFlags::CLOEXEC,
        Mode::empty(),
    )
    .and_then(|file| {
        // These files fill the buffer if they can, so a short read is the end.
        loop {
            buffer.reserve(4096);
            rustix::io::read(&file, spare_capacity(buffer))?;
            if buffer.len() < buffer.capacity() {
                return Ok(());
            }
        }
    });
    match result {
        Ok(()) => Ok(Some(buffer)),
        Err(Errno::NOENT | Errno::SRCH | Errno::ACCESS | Errno::PERM) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub fn number<T: FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

pub struct Stat {
    #[cfg_attr(feature = "portable", allow(dead_code))]
    pub parent: Pid,
    pub started: u64,
    /// A zombie whose other threads are still exiting holds its sockets, so it has not.
    pub has_exited: bool,
}

impl Stat {
    pub fn read(pid: Pid, buffer: &mut Vec<u8>) -> io::Result<Option<Self>> {
        Ok(read(pid, "stat", buffer)?.and_then(Self::parse))
    }

    fn parse(line: &[u8]) -> Option<Self> {
        // The name before the fields may itself hold spaces and parentheses.
        let mut fields = line
            .rsplit(|&byte| byte == b')')
            .next()?
            .split(|&byte| byte == b' ');
        let (state, parent) = (fields.nth(1)?, fields.next()?);
        let (threads, started) = (fields.nth(15)?, fields.nth(1)?);
        Some(Self {
            parent: Pid::from_raw(number(parent)?),
            started: number(started)?,
            has_exited: matches!(state, b"Z" | b"X") && number::<u32>(threads)? <= 1,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zombie_has_exited_only_with_its_last_thread() {
        let stat = |threads| {
            let line =
                format!("7 (a) S 9 (b) Z 3 7 7 0 -1 4 0 0 0 0 1 2 0 0 20 0 {threads} 0 555 0 0");
            Stat::parse(line.as_bytes()).unwrap()
        };
        assert_eq!((stat(1).parent.as_raw(), stat(1).started), (3, 555));
        assert!(stat(1).has_exited && !stat(2).has_exited);
    }
}
