//! Describes processes, with their ancestors and the names of their users.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Look;
use super::reader::Part;
use crate::model::text::printable;
use crate::model::{Claim, Command, Environment, Identity, Pid, Process, Stat, Uid, User};
use crate::sys::{self, Facts, Status};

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
        missing.extend(self.missing_ancestors([Pid::this()]));
        while !missing.is_empty() {
            tried.extend(missing.iter().copied());
            let described = self.describe(&missing)?;
            let parents = described
                .iter()
                .map(|process| process.parent)
                .collect::<BTreeSet<_>>();
            self.snapshot.processes.extend(
                described
                    .into_iter()
                    .map(|process| (process.id.pid, Arc::new(process))),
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
        let owners = self
            .snapshot
            .unclaimed_sockets()
            .filter_map(|socket| socket.user)
            .collect::<HashSet<_>>();
        self.learn_users(owners.clone())?;
        self.snapshot.owners = owners.into_iter().map(|id| (id, self.user(id))).collect();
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
        let all_facts = self
            .reader
            .read_each(Part::Memory, pids.iter().copied(), |pid, _| {
                sys::facts(pid)
                    .with_context(|| format!("cannot read PID {pid}"))
                    .transpose()
            })?;
        let all_facts = all_facts.into_iter().collect::<Result<Vec<_>>>()?;
        let blocked = pids
            .iter()
            .copied()
            .filter(|&pid| self.reader.has_given_up(pid, Part::Memory));
        let blocked = blocked.filter_map(sys::status).collect::<Vec<_>>();

        let statuses = all_facts.iter().map(|facts| &facts.status).chain(&blocked);
        self.learn_users(statuses.map(|status| status.user).collect())?;
        let described = all_facts.into_iter().map(|facts| self.process(facts));
        let unresponsive = blocked
            .iter()
            .map(|status| self.unresponsive_process(status));
        Ok(described.chain(unresponsive).collect())
    }

    fn process(&self, facts: Facts) -> Process {
        let command = Command::parse(facts.executable, &facts.status.name, &facts.command_line);
        let environment = Environment::parse(&facts.environment);
        Process {
            id: facts.proc_stat.id,
            parent: facts.proc_stat.parent,
            user: self.user(facts.status.user),
            stat: facts.proc_stat.stat,
            claim: Claim::of(&command, &environment),
            command,
            environment,
            folder: facts.folder,
            live_thread: facts.live_thread,
            in_other_network: facts.in_other_network,
            may_be_signalled: facts.may_be_signalled,
            is_unresponsive: false,
        }
    }

    fn unresponsive_process(&self, status: &Status) -> Process {
        Process {
            id: Identity {
                pid: status.process,
                started: 0,
            },
            parent: status.parent,
            user: self.user(status.user),
            stat: Stat::default(),
            claim: None,
            command: Command::new(None, &status.name, Vec::new()),
            environment: Environment::default(),
            folder: None,
            live_thread: status.process,
            in_other_network: false,
            may_be_signalled: status.user == Uid::effective() || Uid::effective().is_root(),
            is_unresponsive: true,
        }
    }

    /// Looks up the names that are not yet known. Root's is the same everywhere.
    fn learn_users(&mut self, mut ids: HashSet<Uid>) -> Result<()> {
        ids.retain(|id| !id.is_root() && !self.memory.user_names.contains_key(id));
        // A user with no name, or whose lookup blocks, goes by number and is not asked for again.
        let numbers = ids.iter().map(|&id| (id, id.to_string()));
        self.memory.user_names.extend(numbers);
        for (id, name) in self.reader.user_names(ids)? {
            self.memory.user_names.insert(id, printable(&name));
        }
        Ok(())
    }

    /// A user that `learn_users` has seen.
    fn user(&self, id: Uid) -> User {
        let name = self
            .memory
            .user_names
            .get(&id)
            .map_or("root", String::as_str);
        User {
            id,
            name: name.to_owned(),
        }
    }
}
