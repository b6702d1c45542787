//! Which processes are in gstop's pipeline.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;

use super::reader::Part;
use super::{Scan, sys};
use crate::model::Pid;

/// The pipes on a process's standard input, output and error.
type Pipes = [Option<u64>; 3];

/// A way along a pipeline, as the descriptors by which it leaves one process and enters the next.
struct Direction {
    leaves: Range<usize>,
    enters: Range<usize>,
}

const DOWNSTREAM: Direction = Direction {
    leaves: 1..3,
    enters: 0..1,
};
const UPSTREAM: Direction = Direction {
    leaves: 0..1,
    enters: 1..2,
};

impl Scan<'_> {
    /// Follows pipes, not the process group: a script shares its group with the services it starts.
    pub(super) fn add_pipeline(&mut self) -> Result<()> {
        let own = sys::standard_pipes(self.snapshot.own_pid);
        if own == [None; 3] {
            return Ok(());
        }
        let holders = self.snapshot.holder_pids();
        let suspects =
            self.select(|process| process.claim.is_none() || !holders.contains(&process.id.pid));
        let mut others = self.pipes_of(suspects.iter().map(|process| process.id.pid).collect())?;
        if others.is_empty() {
            return Ok(());
        }
        // The pipe may run through processes that are of no other interest.
        others.extend(self.pipes_of(self.table.neighbours())?);
        // Each direction on its own: two programs that write to one log are no pipeline.
        for direction in [DOWNSTREAM, UPSTREAM] {
            self.snapshot
                .pipeline
                .extend(follow(own, &others, &direction));
        }
        Ok(())
    }

    /// The pipes of those processes that have any, but for gstop and its ancestors.
    fn pipes_of(&mut self, mut pids: Vec<Pid>) -> Result<BTreeMap<Pid, Pipes>> {
        let callers = self.snapshot.self_and_ancestor_pids();
        pids.retain(|pid| !callers.contains(pid));
        let found = self.reader.read_each(Part::Records, pids, |pid, _| {
            let pipes = sys::standard_pipes(pid);
            (pipes != [None; 3]).then_some((pid, pipes))
        })?;
        Ok(found.into_iter().collect())
    }
}

fn follow(own: Pipes, others: &BTreeMap<Pid, Pipes>, direction: &Direction) -> BTreeSet<Pid> {
    let mut members = BTreeSet::new();
    let mut open = Vec::<u64>::new();
    open.extend(own[direction.leaves.clone()].iter().flatten());
    while let Some(pipe) = open.pop() {
        for (&pid, pipes) in others {
            if pipes[direction.enters.clone()].contains(&Some(pipe)) && members.insert(pid) {
                open.extend(pipes[direction.leaves.clone()].iter().flatten());
            }
        }
    }
    members
}
