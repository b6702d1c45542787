//! The process table on Linux: thin passes over `/proc`, which after the first read only what is new.

use std::io;
use std::mem::MaybeUninit;

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags, RawDir, open};

use super::os::procfs::{self, Stat};
use super::parallel;
use crate::host::Pid;

/// The processes started just before gstop may still be on their way to `exec`, so they stay fresh.
const RECENT: usize = 64;
const BATCH: usize = 128;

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
        let mut entries: Vec<(Pid, u64)> = list().context("cannot list /proc")?;
        let settled: &[(Pid, u64)] = self.settled.as_deref().unwrap_or_default();
        self.all = entries.iter().map(|&(pid, _)| pid).collect();
        self.fresh = entries
            .iter()
            .filter(|entry| settled.binary_search(entry).is_err())
            .map(|&(pid, _)| pid)
            .collect();
        if self.settled.is_none() {
            let own: usize = self.all.partition_point(|&pid| pid < Pid::this());
            entries.drain(own.saturating_sub(RECENT)..entries.len().min(own + RECENT));
            self.settled = Some(entries);
        }
        Ok(())
    }

    pub fn with_command_line(
        &self,
        pids: &[Pid],
        is_wanted: impl Fn(&[u8]) -> bool + Sync,
    ) -> Result<Vec<Pid>> {
        let found = parallel::in_batches(pids, BATCH, |batch| {
            let mut buffer: Vec<u8> = Vec::new();
            let check = |&pid: &Pid| match procfs::read(pid, "cmdline", &mut buffer) {
                Ok(line) => line.is_some_and(&is_wanted).then_some(Ok(pid)),
                Err(error) => {
                    Some(Err(error).with_context(|| format!("cannot read /proc/{pid}/cmdline")))
                }
            };
            batch.iter().filter_map(check).collect()
        });
        found.into_iter().collect()
    }

    /// Pairs of a parent and its child.
    pub fn lineage(&self, pids: &[Pid]) -> Vec<(Pid, Pid)> {
        parallel::in_batches(pids, BATCH, |batch| {
            let mut buffer: Vec<u8> = Vec::new();
            batch
                .iter()
                .filter_map(|&pid| Some((Stat::read(pid, &mut buffer).ok()??.parent, pid)))
                .collect()
        })
    }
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
