//! Which process holds which socket or pipe.

use std::mem::MaybeUninit;
use std::os::fd::AsFd;

use rustix::fs::{Mode, OFlags, RawDir, openat, readlinkat_raw};
use rustix::path::Arg;

use super::procfs;
use crate::model::snapshot::{Pid, SocketId};
use crate::sys::parallel;

/// Small, because a listener is opened early, and the rest of a long list is then never made.
const LISTING_SIZE: usize = 1024;
const MAX_ENTRY_SIZE: usize = 32;

/// For each process, those of its sorted `wanted` sockets that it holds; `None` if gstop may not look.
pub fn held_sockets(queries: &[(Pid, &[SocketId])]) -> Vec<(Pid, Option<Vec<SocketId>>)> {
    parallel::in_batches(queries, 8, |batch| {
        batch
            .iter()
            .map(|&(pid, wanted)| (pid, held_by(pid, wanted)))
            .collect()
    })
}

/// Those of `pids` that hold one of the sorted `wanted` sockets.
pub fn find_holders(pids: &[Pid], wanted: &[SocketId]) -> Vec<Pid> {
    // One at a time, since a single process may have most of the host's descriptors.
    parallel::in_batches(pids, 1, |batch| {
        batch
            .iter()
            .copied()
            .filter(|&pid| held_by(pid, wanted).is_some_and(|held| !held.is_empty()))
            .collect()
    })
}

/// The pipes on a process's standard input, output and error.
pub fn standard_pipes(pid: Pid) -> [Option<u64>; 3] {
    [0, 1, 2].map(|descriptor| inode(procfs::root(), format!("{pid}/fd/{descriptor}"), b"pipe:["))
}

fn held_by(pid: Pid, wanted: &[SocketId]) -> Option<Vec<SocketId>> {
    let mut held: Vec<SocketId> = Vec::new();
    if wanted.is_empty() {
        return Some(held);
    }
    let folder = openat(
        procfs::root(),
        format!("{pid}/fd"),
        OFlags::DIRECTORY | OFlags::CLOEXEC,
        Mode::empty(),
    )
    .ok()?;
    let mut buffer = [MaybeUninit::<u8>::uninit(); LISTING_SIZE];
    let mut entries = RawDir::new(&folder, &mut buffer);
    let mut count = 0;
    while let Some(Ok(entry)) = entries.next() {
        count += 1;
        if !entry.file_name().to_bytes().starts_with(b".")
            && let Some(socket) = inode(&folder, entry.file_name(), b"socket:[")
            && wanted.binary_search(&socket).is_ok()
            && !held.contains(&socket)
        {
            held.push(socket);
        }
        // A listing that left room is the whole list, which saves most processes a second call.
        if held.len() == wanted.len()
            || (entries.is_buffer_empty() && count < LISTING_SIZE / MAX_ENTRY_SIZE)
        {
            break;
        }
    }
    Some(held)
}

/// Reads the link and does not follow it: the file may be on a mount that hangs.
fn inode(folder: impl AsFd, name: impl Arg, kind: &[u8]) -> Option<u64> {
    let mut buffer = [MaybeUninit::<u8>::uninit(); 32];
    let (link, _) = readlinkat_raw(folder, name, &mut buffer).ok()?;
    procfs::number(link.strip_prefix(kind)?.strip_suffix(b"]")?)
}
