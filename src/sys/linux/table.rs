//! The process table on Linux: thin passes over `/proc`, which after the first read only what is new.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc;
use rustix::fs::{Mode, OFlags, RawDir, open};

use super::os::procfs::{self, Stat};
use super::{Text, os, parallel};
use crate::model::snapshot::Pid;

/// The processes started just before gstop may still be on their way to `exec`, so they stay fresh.
const RECENT: usize = 64;
const BATCH: usize = 32;

#[derive(Default)]
pub struct Table {
    /// The first listing, as PIDs with the inode of their folder. A reused PID gets a new inode.
    settled: Option<Vec<(Pid, u64)>>,
    pub all: Vec<Pid>,
    /// The processes that a look has to read: all at first, then those started since.
    pub fresh: Vec<Pid>,
}

impl Table {
    pub fn refresh(&mut self) -> Result<()> {
        let mut entries = list().context("cannot list /proc")?;
        let settled: &[(Pid, u64)] = self.settled.as_deref().unwrap_or_default();
        self.all = entries.iter().map(|&(pid, _)| pid).collect();
        self.fresh = entries
            .iter()
            .filter(|entry| settled.binary_search(entry).is_err())
            .map(|&(pid, _)| pid)
            .collect();
        if self.settled.is_none() {
            let own = self.all.binary_search(&Pid::this()).unwrap_or(0);
            entries.drain(own.saturating_sub(RECENT)..entries.len().min(own + RECENT));
            self.settled = Some(entries);
        }
        Ok(())
    }

    /// The processes with a wanted text, and the first such text of each.
    pub fn search(
        &self,
        pids: &[Pid],
        texts: &[Text],
        is_wanted: impl Fn(Text, &[u8]) -> bool + Sync,
    ) -> Result<Vec<(Pid, Text)>> {
        // All texts of a process in one go: they share a page, which is then in the cache.
        let check = |pid: Pid, buffer: &mut Vec<u8>| -> Result<Option<(Pid, Text)>> {
            for &text in texts {
                let file = if text == Text::CommandLine {
                    "cmdline"
                } else {
                    "environ"
                };
                let bytes = procfs::read(pid, file, buffer)
                    .with_context(|| format!("cannot read /proc/{pid}/{file}"))?;
                if bytes.is_some_and(|bytes| is_wanted(text, bytes)) {
                    return Ok(Some((pid, text)));
                }
            }
            Ok(None)
        };
        let found = parallel::in_batches(pids, BATCH, |batch| {
            let mut buffer: Vec<u8> = Vec::new();
            batch
                .iter()
                .filter_map(|&pid| check(pid, &mut buffer).transpose())
                .collect()
        });
        found.into_iter().collect()
    }

    /// Not from `sysinfo`, which drops empty arguments: `java -cp "$UNSET" Main` would lose its main class.
    pub fn arguments(&self, pid: Pid) -> Vec<String> {
        let mut buffer: Vec<u8> = Vec::new();
        let line = String::from_utf8_lossy(
            procfs::read(pid, "cmdline", &mut buffer)
                .ok()
                .flatten()
                .unwrap_or_default(),
        );
        line.trim_end_matches('\0')
            .split_terminator('\0')
            .map(str::to_owned)
            .collect()
    }

    pub fn parent(&self, pid: Pid) -> Option<Pid> {
        parent_from_pidfd(pid).or_else(|| Some(Stat::read(pid, &mut Vec::new()).ok()??.parent))
    }
}

/// From Linux 6.13. It takes half the time of `stat`, which also sums over every thread.
fn parent_from_pidfd(pid: Pid) -> Option<Pid> {
    static IS_REFUSED: AtomicBool = AtomicBool::new(false);
    if IS_REFUSED.load(Ordering::Relaxed) {
        return None;
    }
    let watch = os::watch(pid)?;
    // SAFETY: the structure is plain integers, and the request carries its size.
    let (status, info) = unsafe {
        let mut info: libc::pidfd_info = std::mem::zeroed();
        (
            libc::ioctl(watch.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info),
            info,
        )
    };
    if status != 0 && Errno::last() != Errno::ESRCH {
        IS_REFUSED.store(true, Ordering::Relaxed);
    }
    (status == 0).then_some(Pid::from_raw(info.ppid as i32))
}

fn list() -> io::Result<Vec<(Pid, u64)>> {
    let mut buffer = [MaybeUninit::<u8>::uninit(); 32 * 1024];
    let mut folder = RawDir::new(
        open("/proc", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?,
        &mut buffer,
    );
    let mut entries: Vec<(Pid, u64)> = Vec::new();
    while let Some(entry) = folder.next() {
        let entry = entry?;
        entries.extend(
            procfs::number(entry.file_name().to_bytes())
                .map(|pid| (Pid::from_raw(pid), entry.ino())),
        );
    }
    entries.sort_unstable();
    Ok(entries)
}
