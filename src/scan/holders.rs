//! Searches many processes for the holders of a few sockets.
//!
//! Any process may hold a socket, so every descriptor is checked. Once one holder is known, the
//! kernel can compare descriptors with that holder's in less than half the time of reading them.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::RawFd;
use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::reader::{Part, Reader};
use super::sys;
use super::workers::Progress;
use crate::model::{Pid, SocketId};

/// Each descriptor is compared with each socket, so with more than this reading is quicker.
const MAX_COMPARED: usize = 3;

/// The sockets that a process holds, each with one of its descriptors for it.
type Held = BTreeMap<SocketId, RawFd>;

struct Search {
    wanted: BTreeSet<SocketId>,
    may_compare: bool,
    /// The first process that was seen to hold all the wanted sockets.
    sample: OnceLock<(Pid, Held)>,
}

/// Those of the processes that hold any of the `wanted` sockets. Likely holders should come first.
pub fn among(
    reader: &mut Reader,
    pids: Vec<Pid>,
    wanted: BTreeSet<SocketId>,
) -> Result<BTreeSet<Pid>> {
    if wanted.is_empty() {
        return Ok(BTreeSet::new());
    }
    let may_compare = wanted.len() <= MAX_COMPARED;
    let search = Search::new(wanted, may_compare);
    let found = search.run(reader, pids.clone())?;
    if search.sample_still_holds(reader)? {
        return Ok(found);
    }
    Search::new(search.wanted.clone(), false).run(reader, pids)
}

impl Search {
    fn new(wanted: BTreeSet<SocketId>, may_compare: bool) -> Arc<Self> {
        Arc::new(Self {
            wanted,
            may_compare,
            sample: OnceLock::new(),
        })
    }

    fn run(self: &Arc<Self>, reader: &mut Reader, pids: Vec<Pid>) -> Result<BTreeSet<Pid>> {
        let search = Arc::clone(self);
        let holders = reader.read_each(Part::Records, pids, move |pid, progress| {
            search.is_holder(pid, progress).then_some(pid)
        })?;
        Ok(holders.into_iter().collect())
    }

    fn is_holder(&self, pid: Pid, progress: &Progress) -> bool {
        if let Some((sample, held)) = self.sample.get()
            && sys::shares_none(pid, *sample, held.values().copied(), || progress.step())
        {
            return false;
        }
        let held = sys::held_sockets(pid, &self.wanted, || progress.step()).unwrap_or_default();
        if self.may_compare && held.len() == self.wanted.len() {
            self.sample.get_or_init(|| (pid, held.clone()));
        }
        !held.is_empty()
    }

    /// False if the sample has closed a socket meanwhile, which makes the comparisons void.
    fn sample_still_holds(self: &Arc<Self>, reader: &mut Reader) -> Result<bool> {
        let Some((sample, held)) = self.sample.get() else {
            return Ok(true);
        };
        let search = Arc::clone(self);
        let now = reader.read_each(Part::Records, vec![*sample], move |pid, progress| {
            sys::held_sockets(pid, &search.wanted, || progress.step())
        })?;
        Ok(now.first() == Some(held))
    }
}
