//! The descendants of whatever may be a service.

use std::collections::BTreeSet;

use anyhow::Result;

use super::reader::Part;
use super::{Look, Purpose};
use crate::model::programs::{self, Manager};
use crate::model::{INIT, Pid, Process};
use crate::sys;

impl Look<'_> {
    /// Adds the descendants of each process that may match, with the sockets that they hold.
    pub(super) fn add_families(&mut self) -> Result<()> {
        let holders = self.snapshot.holder_pids();
        let mut heads =
            self.select(|process| self.may_match(process, holders.contains(&process.id.pid)));
        for holder in self.select(|process| holders.contains(&process.id.pid)) {
            // A master that has only a hint matches by its workers' sockets.
            let masters = self.snapshot.ancestors(&holder).filter(|ancestor| {
                ancestor.hinted_port().is_some()
                    && ancestor.command.same_executable(&holder.command)
            });
            heads.extend(masters.cloned());
        }
        self.memory
            .tracked_family
            .extend(heads.iter().map(|head| head.id));
        self.add_descendants_of_tracked()
    }

    /// Adds the descendants of every process that has mattered in this look or an earlier one.
    pub(super) fn add_descendants_of_tracked(&mut self) -> Result<()> {
        let tracked_family =
            self.select(|process| self.memory.tracked_family.contains(&process.id));
        let mut generation = tracked_family
            .iter()
            .map(|process| process.id.pid)
            .collect::<Vec<_>>();
        let mut descendants = BTreeSet::new();
        while !generation.is_empty() {
            generation.retain(|&pid| self.explored.insert(pid));
            generation = self.children(generation)?;
            descendants.extend(generation.iter().copied());
        }
        self.add(descendants.iter().copied())?;
        let descendants = self.select(|process| descendants.contains(&process.id.pid));
        self.memory
            .tracked_family
            .extend(descendants.iter().map(|process| process.id));
        self.check(&descendants)
    }

    /// The children of these processes.
    pub(super) fn children(&mut self, parents: Vec<Pid>) -> Result<Vec<Pid>> {
        if parents.is_empty() {
            return Ok(Vec::new());
        }
        if sys::has_child_lists() {
            let lists = self
                .reader
                .read_each(Part::Records, parents, |pid, _| Some(sys::children(pid)))?;
            return Ok(lists.concat());
        }
        let lineage = match self.lineage.take() {
            Some(lineage) => lineage,
            None => self.read_lineage()?,
        };
        let parents = BTreeSet::from_iter(parents);
        let pairs = self
            .lineage
            .insert(lineage)
            .iter()
            .filter(|(parent, _)| parents.contains(parent));
        Ok(pairs.map(|&(_, child)| child).collect())
    }

    fn read_lineage(&mut self) -> Result<BTreeSet<(Pid, Pid)>> {
        let pids = [self.table.fresh(), self.memory.processes.clone()].concat();
        let pairs = self.reader.read_each(Part::Records, pids, |pid, _| {
            Some((sys::status(pid)?.parent, pid))
        })?;
        Ok(pairs.into_iter().collect())
    }

    fn may_match(&self, process: &Process, holds_socket: bool) -> bool {
        let declares = process
            .declared_port()
            .is_some_and(|port| self.query.covers(port));
        let has_evidence = declares || self.query.names(process);
        match programs::manager(&process.command) {
            // In cluster mode pm2 holds the sockets, and only its children have the apps' names.
            Some(manager) => manager == Manager::Pm2 && holds_socket,
            None if holds_socket && self.purpose == Purpose::List => false,
            None if holds_socket => {
                process.id.pid != INIT || has_evidence || process.claim.is_some()
            }
            None => {
                has_evidence
                    && !programs::is_carrier(&process.command)
                    && !self.snapshot.is_self_or_ancestor(process)
            }
        }
    }
}
