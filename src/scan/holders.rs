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

/// Which of the processes hold which of the `wanted` sockets. Likely holders should come first.
pub fn find(
    reader: &mut Reader,
    pids: Vec<Pid>,
    wanted: BTreeSet<SocketId>,
) -> Result<BTreeSet<(SocketId, Pid)>> {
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

/// Those of the processes that hold any of the `wanted` sockets.
pub fn among(
    reader: &mut Reader,
    pids: Vec<Pid>,
    wanted: BTreeSet<SocketId>,
) -> Result<BTreeSet<Pid>> {
    let found = find(reader, pids, wanted)?;
    Ok(found.into_iter().map(|(_, pid)| pid).collect())
}

impl Search {
    fn new(wanted: BTreeSet<SocketId>, may_compare: bool) -> Arc<Self> {
        Arc::new(Self {
            wanted,
            may_compare,
            sample: OnceLock::new(),
        })
    }

    fn run(
        self: &Arc<Self>,
        reader: &mut Reader,
        pids: Vec<Pid>,
    ) -> Result<BTreeSet<(SocketId, Pid)>> {
        let search = Arc::clone(self);
        let found = reader.read_each(Part::Records, pids, move |pid, progress| {
            Some((pid, search.held_by(pid, progress)?))
        })?;
        Ok(found
            .into_iter()
            .flat_map(|(pid, held)| held.into_keys().map(move |socket| (socket, pid)))
            .collect())
    }

    fn held_by(&self, pid: Pid, progress: &Progress) -> Option<Held> {
        if let Some((sample, held)) = self.sample.get()
            && sys::shares_none(pid, *sample, held.values().copied(), || progress.step())
        {
            return None;
        }
        let held = sys::held_sockets(pid, &self.wanted, || progress.step())?;
        if self.may_compare && held.len() == self.wanted.len() {
            self.sample.get_or_init(|| (pid, held.clone()));
        }
        (!held.is_empty()).then_some(held)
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
