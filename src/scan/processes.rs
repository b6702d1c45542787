//! Picks the processes worth describing by their command lines, and describes them.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use memchr::memmem::{self, Finder};

use super::Look;
use super::reader::Part;
use crate::model::text::printable;
use crate::model::{
    Claim, Command, Environment, Identity, Pid, Process, Query, Stat, Uid, User, claim,
};
use crate::sys::{self, Facts, Status};

/// What a first glance at a command line shows.
#[derive(PartialEq)]
enum Glance {
    Candidate,
    Jvm,
    /// A kernel thread, a process amid `exec` or `exit`, or one whose main thread has exited.
    Blank,
}

struct Sieve {
    query: Query,
    name: Option<Finder<'static>>,
}

impl Sieve {
    fn sift(&self, pid: Pid) -> io::Result<Option<Glance>> {
        Ok(
            match sys::with_command_line(pid, |line| self.glance(line))? {
                Some(Glance::Blank) => {
                    let runs_a_program =
                        matches!(sys::stat(pid), Ok(Some(life)) if !life.is_kernel_thread);
                    runs_a_program.then_some(Glance::Candidate)
                }
                // A list of all ports does not search for the holders, so hints must be found this
                // way.
                None | Some(Glance::Jvm) if self.query.is_every_port() && !self.query.any => {
                    sys::with_environment(pid, hinted_port)?.map(|_| Glance::Candidate)
                }
                glance => glance,
            },
        )
    }

    fn glance(&self, line: &[u8]) -> Option<Glance> {
        let has_name = self
            .name
            .as_ref()
            .is_some_and(|name| name.find(line).is_some());
        if has_name || claim::mentions(line).any(|port| self.query.covers(port)) {
            return Some(Glance::Candidate);
        }
        if line.is_empty() {
            return Some(Glance::Blank);
        }
        // A JVM may have been given another name, as by `exec -a`.
        let program = line.split(|&byte| byte == 0).next()?;
        (program.ends_with(b"java") || memmem::find(line, b"\0-jar\0").is_some())
            .then_some(Glance::Jvm)
    }
}

impl Look<'_> {
    /// Adds gstop itself, the processes of the last look, and those that mention a port or the
    /// name.
    pub(super) fn add_candidates(&mut self) -> Result<()> {
        let name = self
            .query
            .name
            .as_ref()
            .map(|name| Finder::new(name.fixed_start()).into_owned());
        let sieve = Sieve {
            query: self.query.clone(),
            name,
        };
        let glances =
            self.reader
                .read_as_listed(Part::Memory, self.table.refresh()?, move |pid, _| {
                    let glance = sieve
                        .sift(pid)
                        .with_context(|| format!("cannot read the command line of PID {pid}"));
                    glance.map(|glance| Some((pid, glance?))).transpose()
                })?;
        for caller in &self.memory.callers {
            self.snapshot
                .processes
                .insert(caller.id.pid, Arc::clone(caller));
        }
        let mut candidates = self.memory.processes.clone();
        candidates.push(self.snapshot.own_pid);
        for glance in glances {
            match glance? {
                (pid, Glance::Jvm) => self.jvms.push(pid),
                (pid, _) => candidates.push(pid),
            }
        }
        self.add(candidates)
    }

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
            let described = self.describe(Vec::from_iter(missing))?;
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

    fn describe(&mut self, pids: Vec<Pid>) -> Result<Vec<Process>> {
        let read = |pid, _: &_| {
            sys::facts(pid)
                .with_context(|| format!("cannot read PID {pid}"))
                .transpose()
        };
        let all_facts = self.reader.read_each(Part::Memory, pids.clone(), read)?;
        let all_facts = all_facts.into_iter().collect::<Result<Vec<_>>>()?;
        let blocked = pids
            .into_iter()
            .filter(|&pid| self.reader.has_given_up(pid, Part::Memory));
        let blocked = blocked.filter_map(sys::status).collect::<Vec<_>>();

        let statuses = all_facts.iter().map(|facts| &facts.status).chain(&blocked);
        self.learn_users(statuses.map(|status| status.user).collect())?;
        let described = all_facts.into_iter().map(|facts| self.process(facts));
        Ok(described
            .chain(
                blocked
                    .iter()
                    .map(|status| self.unresponsive_process(status)),
            )
            .collect())
    }

    fn process(&self, facts: Facts) -> Process {
        let command = Command::parse(facts.executable, &facts.status.name, &facts.command_line);
        let environment = Environment::parse(&facts.environment);
        Process {
            id: facts.life.id,
            parent: facts.life.parent,
            user: self.user(facts.status.user),
            stat: facts.life.stat,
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

    fn learn_users(&mut self, mut ids: HashSet<Uid>) -> Result<()> {
        ids.retain(|id| !id.is_root() && !self.memory.users.contains_key(id));
        for &id in &ids {
            self.memory.users.insert(
                id,
                User {
                    id,
                    name: id.to_string(),
                },
            );
        }
        for (id, name) in self.reader.user_names(Vec::from_iter(ids))? {
            self.memory.users.insert(
                id,
                User {
                    id,
                    name: printable(&name),
                },
            );
        }
        Ok(())
    }

    /// A user that `learn_users` has seen. It leaves out root, whose name is the same everywhere.
    fn user(&self, id: Uid) -> User {
        self.memory.users.get(&id).cloned().unwrap_or_else(|| User {
            id,
            name: "root".to_owned(),
        })
    }
}

/// The port that a raw environment hints at, whatever the command line says.
pub fn hinted_port(environment: &[u8]) -> Option<u16> {
    if !claim::may_hint(environment) {
        return None;
    }
    let no_command = Command::new(None, "", Vec::new());
    Some(Claim::of(&no_command, &Environment::parse(environment))?.port)
}
