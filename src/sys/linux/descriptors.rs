//! Which sockets and pipes a process holds.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, RawFd};
use std::path::PathBuf;

use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::libc::{self, c_long};
use rustix::fs::{RawDir, readlinkat_raw};
use rustix::path::Arg;

use super::proc_files;
use crate::model::{Pid, PipeId, SocketId};

/// Small, because a listener is opened early, and the rest of a long list is then never made.
const LISTING_SIZE: usize = 1024;
const MAX_ENTRY_SIZE: usize = 32;
const MAX_LINK_SIZE: usize = 32;
/// Where bash keeps its script.
const SCRIPT_DESCRIPTOR: RawFd = 255;
/// The highest that a shell's redirection can name. `cat FIFO` opens 3.
const LAST_FIFO_DESCRIPTOR: RawFd = 9;
/// From linux/kcmp.h.
const KCMP_FILE: c_long = 0;
/// How many unused numbers are tried before a table of descriptors counts as too sparse to guess.
const MAX_GAPS: RawFd = 4;

/// The `wanted` sockets that a process holds, each with a descriptor. `None` if it hides them.
///
/// It calls `on_progress` for each descriptor, since a long list can take seconds.
pub fn held_sockets(
    pid: Pid,
    wanted: &BTreeSet<SocketId>,
    on_progress: impl Fn(),
) -> Option<BTreeMap<SocketId, RawFd>> {
    let mut held = BTreeMap::new();
    let folder = match proc_files::open(format_args!("{pid}/fd")) {
        Ok(folder) => folder,
        Err(Errno::ENOENT | Errno::ESRCH) => return Some(held),
        Err(_) => return None,
    };
    let mut buffer = [MaybeUninit::uninit(); LISTING_SIZE];
    let mut entries = RawDir::new(&folder, &mut buffer);
    let mut count = 0;
    while let Some(Ok(entry)) = entries.next() {
        on_progress();
        count += 1;
        if let Some(descriptor) = proc_files::number(entry.file_name().to_bytes())
            && let Some(socket) = inode(&folder, entry.file_name(), b"socket:[").ok()?
            && wanted.contains(&socket)
        {
            held.entry(socket).or_insert(descriptor);
        }
        // A listing that left room is the whole list, which saves most processes a second call.
        let was_last = entries.is_buffer_empty() && count < LISTING_SIZE / MAX_ENTRY_SIZE;
        if was_last || held.len() == wanted.len() {
            break;
        }
    }
    Some(held)
}

/// Whether it is certain that a process has none of the files of these descriptors of `other`.
pub fn shares_none(
    pid: Pid,
    other: Pid,
    theirs: impl Iterator<Item = RawFd> + Clone,
    on_progress: impl Fn(),
) -> bool {
    // From Linux 6.2 this is the number of open descriptors. Before, it is zero.
    let count = proc_files::metadata(format_args!("{pid}/fd"), AtFlags::empty())
        .map_or(0, |folder| folder.st_size as RawFd);
    let mut unseen = count;
    for descriptor in 0..count + MAX_GAPS {
        on_progress();
        match is_any_of(pid, descriptor, other, theirs.clone()) {
            Ok(false) if unseen == 1 => return true,
            Ok(false) if unseen > 1 => unseen -= 1,
            Err(Errno::EBADF) if count > 0 => {}
            _ => return false,
        }
    }
    false
}

fn is_any_of(
    pid: Pid,
    descriptor: RawFd,
    other: Pid,
    theirs: impl Iterator<Item = RawFd>,
) -> nix::Result<bool> {
    for their in theirs {
        let [pid, other, descriptor, their] =
            [pid.as_raw(), other.as_raw(), descriptor, their].map(c_long::from);
        // SAFETY: the call takes only integers, and changes nothing.
        if Errno::result(unsafe {
            libc::syscall(libc::SYS_kcmp, pid, other, KCMP_FILE, descriptor, their)
        })? == 0
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The files that a process opened as it started.
pub fn open_files(pid: Pid) -> Vec<PathBuf> {
    let links = (0..=SCRIPT_DESCRIPTOR)
        .map(|descriptor| proc_files::link(format_args!("{pid}/fd/{descriptor}")));
    links.flatten().collect()
}

/// The pipes on a process's standard input, output and error.
pub fn standard_pipes(pid: Pid) -> [Option<u64>; 3] {
    [0, 1, 2].map(|descriptor| {
        let path = format!("{pid}/fd/{descriptor}");
        inode(proc_files::root(), path, b"pipe:[").ok()?
    })
}

/// The pipes on a process's standard streams and the FIFOs that it opened first, each with whether
/// it may write there. This may block on a file system.
pub fn pipe_ends(pid: Pid) -> Vec<(PipeId, bool)> {
    let end = |descriptor: RawFd| {
        let path = format_args!("{pid}/fd/{descriptor}");
        let counts = descriptor <= libc::STDERR_FILENO || proc_files::link(path)?.is_absolute();
        let file = counts.then(|| proc_files::metadata(path, AtFlags::empty()))??;
        (file.st_mode & libc::S_IFMT == libc::S_IFIFO).then_some(())?;
        // The link's own mode says how the file was opened.
        let link = proc_files::metadata(path, AtFlags::AT_SYMLINK_NOFOLLOW)?;
        Some((
            (file.st_dev, file.st_ino),
            link.st_mode & libc::S_IWUSR != 0,
        ))
    };
    (0..=LAST_FIFO_DESCRIPTOR).filter_map(end).collect()
}

/// Reads the link and does not follow it: the file may be on a mount that hangs.
///
/// Root without `CAP_SYS_PTRACE` may list another user's descriptors, and is refused only here.
fn inode(folder: impl AsFd, name: impl Arg, kind: &[u8]) -> nix::Result<Option<u64>> {
    let mut buffer = [MaybeUninit::uninit(); MAX_LINK_SIZE];
    match readlinkat_raw(folder, name, &mut buffer).map_err(proc_files::to_errno) {
        Ok((link, _)) => Ok(link
            .strip_circumfix(kind, b"]")
            .and_then(proc_files::number)),
        Err(refusal @ (Errno::EACCES | Errno::EPERM)) => Err(refusal),
        Err(_) => Ok(None),
    }
}
