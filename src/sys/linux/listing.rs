//! Lists the processes in `/proc`. On a large host this is slow enough to share among threads.

use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;

use rustix::fs::{Mode, OFlags, RawDir, SeekFrom, open, seek};

use crate::host::Pid;
use crate::sys::os::procfs;
use crate::sys::parallel;

/// A host with fewer processes is listed in one go.
const FIRST_PART: usize = 256;
const PARTS: i32 = 8;

struct Entry {
    pid: i32,
    inode: u64,
    /// The entry's position in the folder.
    offset: u64,
}

/// Each process with the inode of its folder, sorted.
pub fn processes() -> io::Result<Vec<(Pid, u64)>> {
    let first: Vec<Entry> = read(0, 0..i32::MAX, FIRST_PART)?;
    // Linux puts a process at its PID plus a constant. Only where that shows, across a gap in the PIDs,
    // can the rest be split by PID.
    let shift = |entry: &Entry| -> Option<u64> { entry.offset.checked_sub(entry.pid as u64) };
    let is_by_pid = |last: &Entry| -> bool {
        let has_gaps: bool = (last.pid - first[1].pid) as usize > FIRST_PART - 2;
        has_gaps && first[1..].iter().all(|entry| shift(entry) == shift(last))
    };
    let rest: Vec<io::Result<Vec<Entry>>> = match first.get(FIRST_PART - 1).map(|last| (last, shift(last))) {
        None => Vec::new(),
        Some((last, Some(constant))) if is_by_pid(last) => {
            // gstop's own PID is among the newest, so it tells how far the PIDs reach.
            let step: i32 = (Pid::this().as_raw() - last.pid).max(0) / PARTS + FIRST_PART as i32;
            let start = |part: i32| -> i32 { if part == PARTS { i32::MAX } else { last.pid + 1 + part * step } };
            let parts: Vec<Range<i32>> = (0..PARTS).map(|part| start(part)..start(part + 1)).collect();
            let read_part = |pids: &Range<i32>| read(constant + pids.start as u64, pids.clone(), usize::MAX);
            parallel::in_batches(&parts, 1, |parts| parts.iter().map(read_part).collect())
        }
        Some(_) => vec![read(0, 0..i32::MAX, usize::MAX)],
    };
    let mut processes: Vec<(Pid, u64)> = Vec::new();
    for part in rest.into_iter().chain([Ok(first)]) {
        processes.extend(part?.into_iter().map(|entry| (Pid::from_raw(entry.pid), entry.inode)));
    }
    processes.sort_unstable();
    processes.dedup_by_key(|(pid, _)| *pid);
    Ok(processes)
}

fn read(mut offset: u64, pids: Range<i32>, most: usize) -> io::Result<Vec<Entry>> {
    let folder = open("/proc", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    seek(&folder, SeekFrom::Start(offset))?;
    // Small, because whatever the kernel lists past the end of a part is wasted.
    let mut buffer = [MaybeUninit::<u8>::uninit(); 4096];
    let mut listing = RawDir::new(folder, &mut buffer);
    let mut entries: Vec<Entry> = Vec::new();
    while entries.len() < most
        && let Some(entry) = listing.next()
    {
        let entry = entry?;
        match procfs::number::<i32>(entry.file_name().to_bytes()) {
            Some(pid) if pid >= pids.end => break,
            pid => entries.extend(pid.map(|pid| Entry { pid, inode: entry.ino(), offset })),
        }
        offset = entry.next_entry_cookie();
    }
    Ok(entries)
}
