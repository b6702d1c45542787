//! Describes processes, with their ancestors and the names of their users.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::reader::Part;
use super::{Scan, sys};
use crate::model::text::printable;
use crate::model::{Command, Environment, Identity, Pid, Process, Uid, User};

impl Scan<'_> {
    /// Describes the processes that the snapshot lacks, with their ancestors.
    pub(super) fn add(&mut self, pids: impl IntoIterator<Item = Pid>) -> Result<()> {
        let mut generation = BTreeSet::from_iter(pids);
        loop {
            generation.retain(|pid| pid.as_raw() > 0 && !self.snapshot.processes.contains_key(pid));
            if generation.is_empty() {
                return Ok(());
            }
            let mut described =
                Vec::from_iter(self.describe(&generation)?.into_iter().map(Arc::new));
            generation = described.iter().map(|process| process.parent).collect();
            let entries = described.iter().map(|new| (new.id.pid, Arc::clone(new)));
            self.snapshot.processes.extend(entries);
            if let Some(name) = &self.query.name {
                described.retain(|process| name.concerns(&process.command));
                self.trace(described)?;
            }
        }
    }

    /// Describes the processes on which a read has blocked, so that they can be named.
    pub(super) fn add_unresponsive(&mut self) -> Result<()> {
        let blocked = self.reader.blocked();
        self.add(blocked.iter().copied())?;
        for process in self.select(|process| blocked.contains(&process.id.pid)) {
            self.cache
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
        self.name_users(processes.iter_mut().map(|new| &mut new.user).collect())?;
        Ok(processes)
    }

    /// Fills in the names. A user with no name, or whose lookup blocks, goes by number.
    fn name_users(&mut self, users: Vec<&mut User>) -> Result<()> {
        let names = &mut self.cache.user_names;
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

/// What can be read of a process without waiting for it.
fn unresponsive(pid: Pid) -> Option<Process> {
    let status = sys::status(pid)?;
    let (id, environment) = (Identity { pid, started: 0 }, Environment::default());
    let command = Command::parse(None, &status.name, &[]);
    Some(Process {
        may_be_signalled: status.user == Uid::effective() || Uid::effective().is_root(),
        is_unresponsive: true,
        ..Process::new(id, status.parent, status.user, command, environment, None)
    })
}
