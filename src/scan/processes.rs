//! Describes processes, with their ancestors and the names of their users.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::reader::Part;
use super::{Look, sys};
use crate::model::text::printable;
use crate::model::{Command, Environment, Identity, Pid, Process, Uid, User};

impl Look<'_> {
    /// Describes the processes that the snapshot lacks, with their ancestors.
    pub(super) fn add(&mut self, pids: impl IntoIterator<Item = Pid>) -> Result<()> {
        let mut missing = BTreeSet::from_iter(pids);
        missing.retain(|pid| !self.snapshot.processes.contains_key(pid));
        if missing.is_empty() {
            return Ok(());
        }
        let mut tried = BTreeSet::new();
        // One pass describes gstop's own ancestors, so that a small scan needs no second.
        missing.extend(self.missing_ancestors([self.snapshot.own_pid]));
        while !missing.is_empty() {
            tried.extend(missing.iter().copied());
            let described = self.describe(&missing)?;
            let parents = described
                .iter()
                .map(|process| process.parent)
                .collect::<BTreeSet<_>>();
            let described = Vec::from_iter(described.into_iter().map(Arc::new));
            if let Some(name) = &self.query.name {
                let named = described
                    .iter()
                    .filter(|process| name.concerns(&process.command));
                self.trace(named.cloned().collect())?;
            }
            self.snapshot.processes.extend(
                described
                    .into_iter()
                    .map(|process| (process.id.pid, process)),
            );
            missing = &self.missing_ancestors(parents) - &tried;
        }
        Ok(())
    }

    /// Describes the processes on which a read has blocked, so that they can be named.
    pub(super) fn add_unresponsive(&mut self) -> Result<()> {
        let blocked = self.reader.blocked();
        self.add(blocked.iter().copied())?;
        for process in self.select(|process| blocked.contains(&process.id.pid)) {
            self.memory
                .unresponsive
                .entry(process.id.pid)
                .or_insert(process);
        }
        Ok(())
    }

    /// Names the owners of the sockets that have no known holder.
    pub(super) fn add_owners(&mut self) -> Result<()> {
        let ids = self
            .snapshot
            .unclaimed_sockets()
            .filter_map(|socket| socket.user);
        let mut owners = HashMap::from_iter(ids.map(|id| (id, User::unnamed(id))));
        self.name_users(owners.values_mut().collect())?;
        self.snapshot.owners = owners;
        Ok(())
    }

    /// These processes and their ancestors, as far as the snapshot lacks them.
    fn missing_ancestors(&self, pids: impl IntoIterator<Item = Pid>) -> BTreeSet<Pid> {
        let mut missing = BTreeSet::new();
        for mut pid in pids {
            while pid.as_raw() > 0
                && !self.snapshot.processes.contains_key(&pid)
                && missing.insert(pid)
            {
                let Some(status) = sys::status(pid) else {
                    break;
                };
                pid = status.parent;
            }
        }
        missing
    }

    fn describe(&mut self, pids: &BTreeSet<Pid>) -> Result<Vec<Process>> {
        let read = self
            .reader
            .read_each(Part::Memory, pids.iter().copied(), |pid, _| {
                sys::describe(pid)
                    .with_context(|| format!("cannot read PID {pid}"))
                    .transpose()
            })?;
        let mut processes = read.into_iter().collect::<Result<Vec<_>>>()?;
        let blocked = pids
            .iter()
            .filter(|&&pid| self.reader.has_given_up(pid, Part::Memory));
        processes.extend(blocked.filter_map(|&pid| unresponsive(pid)));
        if self.extras.memory {
            sys::measure_memory(&mut processes);
        }
        self.name_users(
            processes
                .iter_mut()
                .map(|process| &mut process.user)
                .collect(),
        )?;
        Ok(processes)
    }

    /// Fills in the names. A user with no name, or whose lookup blocks, goes by number.
    fn name_users(&mut self, users: Vec<&mut User>) -> Result<()> {
        let names = &mut self.memory.user_names;
        // The same everywhere, and so not worth a lookup.
        names.insert(Uid::from_raw(0), "root".to_owned());
        let mut unknown = Vec::new();
        for user in &users {
            names.entry(user.id).or_insert_with(|| {
                unknown.push(user.id);
                user.id.to_string()
            });
        }
        let found = self.reader.user_names(unknown)?;
        names.extend(found.into_iter().map(|(id, name)| (id, printable(&name))));
        for user in users {
            user.name.clone_from(&names[&user.id]);
        }
        Ok(())
    }
}

/// What can be told of a process without waiting for it.
fn unresponsive(pid: Pid) -> Option<Process> {
    let status = sys::status(pid)?;
    let (id, command) = (
        Identity { pid, started: 0 },
        Command::parse(None, &status.name, &[]),
    );
    Some(Process {
        may_be_signalled: status.user == Uid::effective() || Uid::effective().is_root(),
        is_unresponsive: true,
        ..Process::new(
            id,
            status.parent,
            status.user,
            command,
            Environment::default(),
            None,
        )
    })
}
