//! What may be a service that is starting or closing, and so has no socket to be found by.

use std::collections::BTreeSet;

use anyhow::Result;

use super::reader::Part;
use super::{Scan, sys};
use crate::model::{Stat, programs};

/// A script may have thousands of children, and only the last few can be young.
const YOUNGEST_CHILDREN: usize = 32;

impl Scan<'_> {
    /// Adds what shows whether a process is one, unless every port had a listener.
    pub(super) fn add_starters(&mut self) -> Result<()> {
        // The shells wait for gstop, so they start nothing more.
        let may_be_starting = self.cache.lacked_listener || self.query.is_portless();
        if self.is_first && may_be_starting && self.query.pid.is_none() {
            self.add_young_forks()?;
        }
        if !self.cache.lacked_listener {
            return Ok(());
        }
        let starters = self.select(|process| {
            self.query
                .may_be_starting(process, |port| self.query.covers(port))
        });
        self.check(&starters)?;
        self.add_other_listeners(&starters)?;

        let pids = starters.iter().map(|starter| starter.id.pid);
        let closing = self.reader.read_each(Part::Records, pids, |pid, _| {
            programs::is_shutting_down(&sys::thread_names(pid)).then_some(pid)
        })?;
        self.snapshot.shutting_down.extend(closing);
        Ok(())
    }

    /// Adds what the calling shells have just started, even if it has already left its parent.
    fn add_young_forks(&mut self) -> Result<()> {
        let shells = BTreeSet::from_iter(self.snapshot.calling_shells().map(|shell| shell.id.pid));
        let mut suspects = BTreeSet::from_iter(self.table.neighbours());
        let mut children = self.children(shells.iter().copied().collect())?;
        // PIDs are handed out in a circle, so the youngest are those just before gstop's own.
        children.sort_by_key(|child| (self.snapshot.own_pid.as_raw() - child.as_raw()) as u32);
        suspects.extend(children.into_iter().take(YOUNGEST_CHILDREN));
        for caller in self.snapshot.self_and_ancestors() {
            suspects.remove(&caller.id.pid);
        }
        let young = self
            .reader
            .read_each(Part::Records, suspects, move |pid, _| {
                let proc_stat = sys::stat(pid).ok()??;
                // A fork may have left this run of the script, or an earlier one.
                let is_suspect = shells.contains(&proc_stat.parent)
                    || (proc_stat.stat.is_fork && !proc_stat.is_kernel_thread);
                (is_suspect && proc_stat.stat.uptime < Stat::YOUTH).then_some(proc_stat.id)
            })?;
        self.add(young.iter().map(|id| id.pid))?;
        self.cache.tracked_family.extend(young);
        self.add_descendants_of_tracked()
    }
}
