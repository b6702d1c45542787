//! Which processes there are, and which of them a scan has yet to read.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::sys;
use crate::model::Pid;
use crate::sys::Entry;

/// A shell starts a pipeline or a background job just before gstop, so they lie this close to it.
const NEIGHBOURS: usize = 32;
/// A process has its PID a moment before it shows in the table, so the last few are tried again.
const LATE_ARRIVALS: i32 = 16;
/// Trying a PID costs about as much as listing this many processes.
const LISTED_FOR_ONE_TRY: usize = 4;
/// With no first listing to compare with, a later one has to read every process.
const MAX_TRIES_UNLISTED: usize = 2000;

/// The process table: listed once, and again only if much has changed.
#[derive(Default)]
pub struct Table {
    has_begun: bool,
    /// The first listing, with the stamp of each process.
    first: BTreeMap<Pid, Option<u64>>,
    /// The counters from just before the first listing, where the platform has them.
    mark: Option<Mark>,
    last_pid: Option<Pid>,
    new_pids: BTreeSet<Pid>,
}

#[derive(Clone, Copy)]
struct Mark {
    last_pid: i32,
    forks: u64,
}

impl Mark {
    fn now() -> Option<Self> {
        Some(Self {
            last_pid: sys::last_pid()?.as_raw(),
            forks: sys::forks_so_far()?,
        })
    }

    /// The PIDs handed out since, if they are at most `limit`. Some are threads'.
    fn pids_until(self, now: Self, limit: usize) -> Option<impl Iterator<Item = Pid>> {
        let handed_out = usize::try_from(now.last_pid - self.last_pid).ok()?;
        // PIDs wrap around, and the count of forks shows whether they can have.
        let forks = now.forks.checked_sub(self.forks)? as usize;
        let first = (self.last_pid - LATE_ARRIVALS).max(1);
        (handed_out <= limit && forks <= limit).then(|| (first..=now.last_pid).map(Pid::from_raw))
    }
}

impl Table {
    /// Whether there has been no scan yet.
    pub fn is_unread(&self) -> bool {
        !self.has_begun
    }

    /// The processes that a new scan has to read: all at first, then those started since.
    ///
    /// Without `wants_all` the first scan reads none, where the platform can tell the new ones later.
    pub fn refresh(&mut self, wants_all: bool) -> Result<Vec<Pid>> {
        let now = Mark::now();
        self.last_pid = now.map(|now| Pid::from_raw(now.last_pid));
        if self.is_unread() {
            (self.has_begun, self.mark) = (true, now);
            if wants_all || now.is_none() {
                self.first = list()?.map(|entry| (entry.pid, entry.stamp)).collect();
            }
            return Ok(self.all());
        }
        self.new_pids = self.started_until(now)?;
        // The neighbours may still have been on their way to `exec`.
        Ok(Vec::from_iter(
            &self.new_pids | &BTreeSet::from_iter(self.neighbours()),
        ))
    }

    /// The PIDs that may have been handed out since the first scan.
    pub fn new_pids(&self) -> &BTreeSet<Pid> {
        &self.new_pids
    }

    /// Every process, and some PIDs that no longer are one.
    pub fn all(&self) -> Vec<Pid> {
        let new = self
            .new_pids
            .iter()
            .filter(|pid| !self.first.contains_key(pid));
        self.first.keys().chain(new).copied().collect()
    }

    /// The processes that were started just before or after gstop.
    pub fn neighbours(&self) -> Vec<Pid> {
        let before = self.first.range(..sys::own_pid()).rev().take(NEIGHBOURS);
        let after = self.first.range(sys::own_pid()..).take(NEIGHBOURS);
        before.chain(after).map(|(&pid, _)| pid).collect()
    }

    /// Whether a process or a thread is known to have started since the refresh.
    pub fn has_grown(&self) -> bool {
        sys::last_pid() != self.last_pid
    }

    /// The processes that may have started between the first listing and `now`.
    fn started_until(&self, now: Option<Mark>) -> Result<BTreeSet<Pid>> {
        let limit = match self.first.len() {
            0 => MAX_TRIES_UNLISTED,
            listed => listed / LISTED_FOR_ONE_TRY,
        };
        if let (Some(then), Some(now)) = (self.mark, now)
            && let Some(pids) = then.pids_until(now, limit)
        {
            return Ok(pids.collect());
        }
        let started = list()?.filter(|entry| {
            entry.stamp.is_none() || self.first.get(&entry.pid) != Some(&entry.stamp)
        });
        Ok(started.map(|entry| entry.pid).collect())
    }
}

fn list() -> Result<impl Iterator<Item = Entry>> {
    Ok(sys::list()
        .context("cannot list the processes")?
        .into_iter())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_pids_are_guessed_only_if_they_are_few_and_cannot_have_wrapped() {
        let then = Mark {
            last_pid: 1000,
            forks: 50,
        };
        let last = |last_pid, forks| {
            Some(
                then.pids_until(Mark { last_pid, forks }, 100)?
                    .last()?
                    .as_raw(),
            )
        };
        assert_eq!(last(1010, 60), Some(1010));
        assert_eq!(last(1101, 60), None);
        assert_eq!(last(300, 60), None);
        assert_eq!(last(1010, 32_000), None);
    }
}
