//! Which processes there are, and which of them a look has yet to read.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use crate::model::Pid;
use crate::sys::{self, Entry};

/// A shell starts a pipeline or a background job just before gstop, so they lie this close to it.
const NEIGHBOURS: usize = 32;
/// A process has its PID a moment before it shows in the table, so the last few are tried again.
const LATE_ARRIVALS: i32 = 16;
/// Trying a PID costs about as much as listing this many processes.
const LISTED_FOR_ONE_TRY: usize = 4;

/// The process table: listed once, and again only if much has changed.
#[derive(Default)]
pub struct Table {
    first: Vec<Entry>,
    /// The counters from just before the first listing, where the platform has them.
    mark: Option<Mark>,
    last_pid: Option<Pid>,
    fresh: BTreeSet<Pid>,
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
    /// Whether there has been no look yet.
    pub fn is_unread(&self) -> bool {
        self.first.is_empty()
    }

    /// Finds out which processes are fresh.
    pub fn refresh(&mut self) -> Result<()> {
        let now = Mark::now();
        self.last_pid = now.map(|now| Pid::from_raw(now.last_pid));
        if self.is_unread() {
            (self.mark, self.first) = (now, list()?);
            self.fresh = self.first.iter().map(|entry| entry.pid).collect();
            return Ok(());
        }
        let limit = self.first.len() / LISTED_FOR_ONE_TRY;
        self.fresh = match self
            .mark
            .zip(now)
            .and_then(|(then, now)| then.pids_until(now, limit))
        {
            Some(pids) => pids.collect(),
            None => list()?
                .into_iter()
                .filter(|entry| self.is_new(entry))
                .map(|entry| entry.pid)
                .collect(),
        };
        // These may still have been on their way to `exec`.
        self.fresh.extend(self.neighbours());
        Ok(())
    }

    /// The processes that this look has to read: all at first, then those started since.
    pub fn fresh(&self) -> Vec<Pid> {
        self.fresh.iter().copied().collect()
    }

    /// Every process, and some PIDs that no longer are one.
    pub fn all(&self) -> Vec<Pid> {
        let old = self
            .first
            .iter()
            .map(|entry| entry.pid)
            .filter(|pid| !self.fresh.contains(pid));
        old.chain(self.fresh.iter().copied()).collect()
    }

    /// The processes that were started just before or after gstop.
    pub fn neighbours(&self) -> Vec<Pid> {
        let own = self.first.partition_point(|entry| entry.pid < Pid::this());
        let near = self
            .first
            .iter()
            .take(own + NEIGHBOURS)
            .skip(own.saturating_sub(NEIGHBOURS));
        near.map(|entry| entry.pid).collect()
    }

    /// Whether a process or a thread is known to have started since the refresh.
    pub fn has_grown(&self) -> bool {
        sys::last_pid() != self.last_pid
    }

    fn is_new(&self, entry: &Entry) -> bool {
        entry.stamp.is_none() || self.first.binary_search(entry).is_err()
    }
}

fn list() -> Result<Vec<Entry>> {
    sys::list().context("cannot list the processes")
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
