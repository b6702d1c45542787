//! Reads other processes without letting any of them hold gstop up.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::job::Pulse;
use super::workers::{Limits, Workers};
use crate::model::{Pid, Uid};
use crate::sys;

/// How long one read may take. The reference and two messages in `output` give this time.
const PATIENCE: Duration = Duration::from_secs(1);

/// What a read waits for if it blocks. A process that blocks one kind may well answer another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// The process's memory, which holds its command line and environment.
    Memory,
    /// The kernel's own records: descriptors, threads, children.
    Records,
    /// The file system that holds its script.
    Files,
}

/// Remembers which reads have blocked, so that each is waited for once.
#[derive(Default)]
pub struct Reader {
    workers: Workers,
    cutoff: Option<Instant>,
    blocked: BTreeSet<(Pid, Part)>,
    /// Given up early to meet the cutoff. The next look tries these again.
    skipped: BTreeSet<(Pid, Part)>,
}

impl Reader {
    /// Starts a series of reads that must be over at `cutoff`.
    pub fn begin(&mut self, cutoff: Option<Instant>) {
        self.cutoff = cutoff;
        self.skipped.clear();
    }

    /// Calls `read` on each process, and returns the answers in no set order.
    pub fn read_each<T: Send + 'static>(
        &mut self,
        part: Part,
        pids: impl IntoIterator<Item = Pid>,
        read: impl Fn(Pid, &Pulse) -> Option<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        self.read_as_listed(part, pids.into_iter().map(Ok), read)
    }

    /// Does the same for a listing that is still being made, and may fail.
    pub fn read_as_listed<T: Send + 'static>(
        &mut self,
        part: Part,
        pids: impl Iterator<Item = Result<Pid>>,
        read: impl Fn(Pid, &Pulse) -> Option<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let (limits, given_up) = (self.limits(), &self.blocked | &self.skipped);
        let pids = pids.filter(|pid| !matches!(pid, &Ok(pid) if given_up.contains(&(pid, part))));
        let answers = self.workers.map(pids, limits, read)?;
        let record = if limits.patience == PATIENCE {
            &mut self.blocked
        } else {
            &mut self.skipped
        };
        record.extend(answers.unanswered.into_iter().map(|pid| (pid, part)));
        Ok(answers.found)
    }

    /// The names of those users that have one. A directory server can block as a process can.
    pub fn user_names(&mut self, users: HashSet<Uid>) -> Result<Vec<(Uid, String)>> {
        let limits = self.limits();
        Ok(self
            .workers
            .map(users.into_iter().map(Ok), limits, |user, _| {
                Some((user, sys::user_name(user)?))
            })?
            .found)
    }

    /// Whether this part of the process is no longer read.
    pub fn has_given_up(&self, pid: Pid, part: Part) -> bool {
        self.blocked.contains(&(pid, part)) || self.skipped.contains(&(pid, part))
    }

    /// The processes that have used up a read's whole time.
    pub fn blocked(&self) -> BTreeSet<Pid> {
        self.blocked.iter().map(|&(pid, _)| pid).collect()
    }

    fn limits(&self) -> Limits {
        // One read must not use up the time of those that follow it.
        let share = self
            .cutoff
            .map(|cutoff| cutoff.saturating_duration_since(Instant::now()) / 2);
        Limits {
            patience: share.map_or(PATIENCE, |share| share.min(PATIENCE)),
            cutoff: self.cutoff,
        }
    }
}
