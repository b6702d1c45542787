//! Reads other processes without letting any of them hold gstop up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::sys;
use super::workers::{Limits, Progress, Workers};
use crate::model::{Pid, Uid};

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

/// Why a read was given up.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    /// It has used up its whole time.
    Blocked,
    /// It had less, to meet the cutoff. The next scan tries it again.
    Hurried,
}

/// Remembers which reads have blocked, so that each is waited for once.
#[derive(Default)]
pub struct Reader {
    workers: Workers,
    cutoff: Option<Instant>,
    given_up: BTreeMap<(Pid, Part), Cause>,
}

impl Reader {
    /// Starts a series of reads that must be over at `cutoff`.
    pub fn begin(&mut self, cutoff: Option<Instant>) {
        self.cutoff = cutoff;
        self.given_up.retain(|_, cause| *cause == Cause::Blocked);
    }

    /// Calls `read` on each process, and returns the answers in no set order.
    pub fn read_each<T: Send + 'static>(
        &mut self,
        part: Part,
        pids: impl IntoIterator<Item = Pid>,
        read: impl Fn(Pid, &Progress) -> Option<T> + Send + Sync + 'static,
    ) -> Result<Vec<T>> {
        let limits = self.limits();
        let pids = pids
            .into_iter()
            .filter(|&pid| !self.has_given_up(pid, part));
        let (found, given_up) = self.workers.map(pids.collect(), limits, read)?;
        let cause = if limits.patience == PATIENCE {
            Cause::Blocked
        } else {
            Cause::Hurried
        };
        self.given_up
            .extend(given_up.into_iter().map(|pid| ((pid, part), cause)));
        Ok(found)
    }

    /// The names of those users that have one. A directory server can block as a process can.
    pub fn user_names(&mut self, users: Vec<Uid>) -> Result<Vec<(Uid, String)>> {
        let read = |user, _: &Progress| Some((user, sys::user_name(user)?));
        Ok(self.workers.map(users, self.limits(), read)?.0)
    }

    /// Whether the present reads must be over at some time.
    pub fn has_cutoff(&self) -> bool {
        self.cutoff.is_some()
    }

    /// Whether this part of the process is no longer read.
    pub fn has_given_up(&self, pid: Pid, part: Part) -> bool {
        self.given_up.contains_key(&(pid, part))
    }

    /// The processes that have used up a read's whole time.
    pub fn blocked(&self) -> BTreeSet<Pid> {
        let blocked = self
            .given_up
            .iter()
            .filter(|&(_, &cause)| cause == Cause::Blocked);
        blocked.map(|(&(pid, _), _)| pid).collect()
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
