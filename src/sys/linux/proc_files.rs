//! Reads the files in `/proc`, at the least cost in system calls.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fmt::{Arguments, Write};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, readlinkat};
use nix::sys::stat::{FileStat, Mode, fstatat};
use rustix::buffer::spare_capacity;
use rustix::fs::Dir;

use crate::model::Pid;
use crate::sys::Entry;

const PAGE_SIZE: usize = 4096;

thread_local! {
    // These spare each read two allocations, for which the threads would queue at one lock.
    static PATH: RefCell<String> = RefCell::default();
    static CONTENTS: RefCell<Vec<u8>> = RefCell::default();
}

/// The open `/proc`, which saves a step in each of thousands of path walks.
pub fn root() -> BorrowedFd<'static> {
    static ROOT: LazyLock<Option<OwnedFd>> = LazyLock::new(|| {
        let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
        openat(AT_FDCWD, "/proc", flags, Mode::empty()).ok()
    });
    // `prepare` has already refused to go on without it.
    ROOT.as_ref().map_or(AT_FDCWD, AsFd::as_fd)
}

/// Opens a path under `/proc`.
pub fn open(path: Arguments<'_>) -> nix::Result<OwnedFd> {
    with_path(path, |path| {
        openat(root(), path, OFlag::O_CLOEXEC, Mode::empty())
    })
}

/// The metadata of a path under `/proc`.
pub fn metadata(path: Arguments<'_>, flags: AtFlags) -> Option<FileStat> {
    with_path(path, |path| fstatat(root(), path, flags).ok())
}

/// The target of a link under `/proc`. A deploy may have replaced that file since it was opened.
pub fn link(path: Arguments<'_>) -> Option<PathBuf> {
    let target = with_path(path, |path| readlinkat(root(), path).ok())?.into_vec();
    let path = target.trim_suffix(b" (deleted)");
    Some(OsStr::from_bytes(path).into())
}

fn with_path<T>(path: Arguments<'_>, call: impl FnOnce(&str) -> T) -> T {
    PATH.with_borrow_mut(|text| {
        text.clear();
        let _ = text.write_fmt(path);
        call(text)
    })
}

/// Calls `parse` on a file under `/proc`. It is empty if its process has gone or is hidden.
pub fn with_file<T>(path: Arguments<'_>, parse: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
    CONTENTS.with_borrow_mut(|contents| {
        contents.clear();
        match open(path).and_then(|file| read_to_end(&file, contents)) {
            Ok(()) => Ok(parse(contents)),
            Err(Errno::ENOENT | Errno::ESRCH | Errno::EACCES | Errno::EPERM) => Ok(parse(&[])),
            Err(error) => Err(error.into()),
        }
    })
}

/// For the files that fill the buffer if they can, so that a short read is the end.
fn read_to_end(file: &OwnedFd, contents: &mut Vec<u8>) -> nix::Result<()> {
    loop {
        contents.reserve(PAGE_SIZE);
        rustix::io::read(file, spare_capacity(contents)).map_err(to_errno)?;
        if contents.len() < contents.capacity() {
            return Ok(());
        }
    }
}

/// A decimal number.
pub fn number<T: FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// The entries of a folder under `/proc` that are named by a PID, with their inodes as stamps.
pub fn pid_entries(path: Arguments<'_>) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in Dir::new(open(path)?)? {
        let entry = entry?;
        let pid = number(entry.file_name().to_bytes()).map(Pid::from_raw);
        entries.extend(pid.map(|pid| Entry {
            pid,
            stamp: Some(entry.ino()),
        }));
    }
    Ok(entries)
}

/// The IDs of a process's threads: none if it has gone.
pub fn threads(pid: Pid) -> Vec<Pid> {
    let entries = pid_entries(format_args!("{pid}/task")).unwrap_or_default();
    entries.into_iter().map(|entry| entry.pid).collect()
}

/// The error of a call that only rustix has, as the rest of gstop takes it.
pub fn to_errno(error: rustix::io::Errno) -> Errno {
    Errno::from_raw(error.raw_os_error())
}
