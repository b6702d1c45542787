//! The descendants of whatever may be a service.

use std::collections::BTreeSet;

use anyhow::Result;

use super::reader::Part;
use super::{Scan, sys};
use crate::model::Pid;

impl Scan<'_> {
    /// Adds the descendants of each process that may head a service, with their sockets.
    pub(super) fn add_families(&mut self) -> Result<()> {
        let holders = self.snapshot.holder_pids();
        let heads = self.select(|process| {
            let holds_socket = holders.contains(&process.id.pid);
            self.query
                .may_head_service(&self.snapshot, process, holds_socket)
        });
        self.cache
            .tracked_family
            .extend(heads.iter().map(|head| head.id));
        self.add_descendants_of_tracked()
    }

    /// Adds the descendants of every process that has mattered in this scan or an earlier one.
    pub(super) fn add_descendants_of_tracked(&mut self) -> Result<()> {
        let tracked_family = self.select(|process| self.cache.tracked_family.contains(&process.id));
        let mut generation = Vec::from_iter(tracked_family.iter().map(|head| head.id.pid));
        let mut descendants = BTreeSet::new();
        while !generation.is_empty() {
            generation.retain(|&pid| self.explored.insert(pid));
            generation = self.children(generation)?;
            descendants.extend(generation.iter().copied());
        }
        self.add(descendants.iter().copied())?;
        let descendants = self.select(|process| descendants.contains(&process.id.pid));
        self.cache
            .tracked_family
            .extend(descendants.iter().map(|process| process.id));
        self.check(&descendants)
    }

    /// Adds the pipes by which a program of a service may log another's output.
    pub(super) fn add_pipes(&mut self) -> Result<()> {
        let family = self.select(|process| self.cache.tracked_family.contains(&process.id));
        // A master and its forks are one program.
        if family
            .iter()
            .all(|member| member.stat.stack == family[0].stat.stack)
        {
            return Ok(());
        }
        let pids = family.iter().map(|process| process.id.pid);
        let pipes = self.reader.read_each(Part::Files, pids, |pid, _| {
            let ends = sys::pipe_ends(pid).into_iter();
            Some(Vec::from_iter(
                ends.map(|(pipe, writes)| (pid, pipe, writes)),
            ))
        })?;
        self.snapshot.pipes.extend(pipes.concat());
        Ok(())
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
        let pairs = self.lineage.insert(lineage).iter();
        let pairs = pairs.filter(|(parent, _)| parents.contains(parent));
        Ok(pairs.map(|&(_, child)| child).collect())
    }

    fn read_lineage(&mut self) -> Result<BTreeSet<(Pid, Pid)>> {
        let pids = self.table.all();
        let pairs = self.reader.read_each(Part::Records, pids, |pid, _| {
            Some((sys::status(pid)?.parent, pid))
        })?;
        Ok(pairs.into_iter().collect())
    }
}
