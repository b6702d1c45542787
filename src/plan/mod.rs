//! Who is stopped. Pure: a snapshot goes in, and the plan that `--dry-run` prints comes out.

mod spare;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use spare::Reason;
use spare::Rules;

use crate::model::command::Kind;
use crate::model::declare::Source;
use crate::model::snapshot::{Identity, Process, Snapshot, Socket};

#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub any: bool,
    pub tree: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Match {
    Declared(Source),
    /// Listens without declaring, under `--any`.
    Listener,
    /// Descends from a target and holds the listening socket.
    Inherited,
    /// Descends from a listening target and runs the same program.
    Worker,
    /// Descends from a target, under `--tree`.
    Tree,
}

/// When a target gets the polite signal. If ports disagree about a process, the earlier variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Only if its master does not stop it.
    Worker { master: Identity },
    /// At once.
    Service,
    /// Once the service has gone.
    Offspring,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub process: Arc<Process>,
    pub matched_by: Match,
    pub role: Role,
    pub listens: bool,
}

#[derive(Clone, Debug)]
pub struct Spared {
    pub process: Arc<Process>,
    pub reason: Reason,
    pub listens: bool,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub port: u16,
    pub targets: BTreeMap<Identity, Target>,
    pub spared: BTreeMap<Identity, Spared>,
    /// Every listener on the port at the scan.
    pub listeners: Vec<Socket>,
    /// Those of them that a target holds.
    pub service_sockets: Vec<Socket>,
    /// Those of them whose holder gstop cannot read.
    pub unheld: Vec<Socket>,
}

impl Plan {
    pub fn new(snapshot: &Snapshot, port: u16, reach: Reach) -> Self {
        let rules = Rules::new(snapshot, port);
        let listeners: Vec<Socket> = snapshot.listeners_on(port).cloned().collect();
        let unheld: Vec<Socket> = listeners
            .iter()
            .filter(|listener| snapshot.is_unheld(listener))
            .cloned()
            .collect();
        let mut plan = Self {
            port,
            targets: BTreeMap::new(),
            spared: BTreeMap::new(),
            listeners,
            service_sockets: Vec::new(),
            unheld,
        };
        for process in snapshot.processes.values() {
            let declared = snapshot.declaration(process, port).map(Match::Declared);
            if let Some(matched_by) = declared
                .or_else(|| (reach.any && rules.listens(process)).then_some(Match::Listener))
            {
                plan.admit(&rules, process, matched_by, Role::Service);
            }
        }
        let masters: Vec<(Identity, Identity)> = (plan.targets.values())
            .filter_map(|target| {
                Some((
                    target.process.id,
                    plan.master(snapshot, &target.process)?.id,
                ))
            })
            .collect();
        for (worker, master) in masters {
            plan.targets
                .entry(worker)
                .and_modify(|target| target.role = Role::Worker { master });
        }
        plan.adopt(&rules, snapshot, reach);
        plan
    }

    /// Takes in the descendants that have been added to the snapshot since the plan was made.
    pub fn extend(&mut self, snapshot: &Snapshot, reach: Reach) {
        if snapshot
            .processes
            .values()
            .any(|process| self.descends_from_target(snapshot, process) && !self.knows(process))
        {
            self.adopt(&Rules::new(snapshot, self.port), snapshot, reach);
        }
    }

    /// The targets that get the polite signal at once.
    pub fn services(&self) -> impl Iterator<Item = &Target> {
        self.targets
            .values()
            .filter(|target| target.role == Role::Service)
    }

    fn adopt(&mut self, rules: &Rules<'_>, snapshot: &Snapshot, reach: Reach) {
        for process in snapshot.processes.values() {
            if self.knows(process) {
                continue;
            }
            let listens = rules.listens(process);
            if let Some((matched_by, role)) = self.kinship(rules, snapshot, process, reach) {
                self.admit(rules, process, matched_by, role);
            } else if listens || snapshot.clients.contains(&(self.port, process.id.pid)) {
                let reason = rules.exclusion(process).unwrap_or(Reason::Undeclared);
                self.spared.insert(
                    process.id,
                    Spared {
                        process: Arc::clone(process),
                        reason,
                        listens,
                    },
                );
            }
        }
        let is_served = |socket: &&Socket| {
            snapshot
                .holders(socket.id)
                .any(|holder| self.targets.contains_key(&holder.id))
        };
        self.service_sockets = self.listeners.iter().filter(is_served).cloned().collect();
    }

    fn kinship(
        &self,
        rules: &Rules<'_>,
        snapshot: &Snapshot,
        process: &Process,
        reach: Reach,
    ) -> Option<(Match, Role)> {
        if self.targets.is_empty() {
            return None;
        }
        // When a service restarts itself, what gstop's callers start is not the service's.
        let nearest = snapshot.ancestors(process).find(|ancestor| {
            self.targets.contains_key(&ancestor.id) || rules.is_caller(ancestor)
        })?;
        self.targets.get(&nearest.id)?;

        let master = self.master(snapshot, process);
        let worker = master.map(|master| Role::Worker { master: master.id });
        if rules.listens(process) {
            return Some((Match::Inherited, worker.unwrap_or(Role::Service)));
        }
        let is_worker = master.is_some_and(|master| match process.claim {
            Some(claim) if claim.source != Source::Environment => claim.port == self.port,
            // A JVM forks no workers: the JVMs that it starts are jobs of their own.
            _ => process.command.kind != Kind::Jvm && process.command.same_program(&master.command),
        });
        match worker {
            Some(role) if is_worker => Some((Match::Worker, role)),
            _ => reach.tree.then_some((Match::Tree, Role::Offspring)),
        }
    }

    /// The topmost listening target above a process that runs the same executable.
    fn master<'a>(&self, snapshot: &'a Snapshot, process: &Process) -> Option<&'a Arc<Process>> {
        let is_master = |ancestor: &&Arc<Process>| -> bool {
            self.targets
                .get(&ancestor.id)
                .is_some_and(|target| target.listens)
                && ancestor.command.same_executable(&process.command)
        };
        snapshot.ancestors(process).filter(is_master).last()
    }

    /// The only way into `targets`, so that no match gets past the exclusions.
    fn admit(&mut self, rules: &Rules<'_>, process: &Arc<Process>, matched_by: Match, role: Role) {
        let (id, listens, process) = (process.id, rules.listens(process), Arc::clone(process));
        if let Some(reason) = rules.exclusion(&process) {
            self.spared.insert(
                id,
                Spared {
                    process,
                    reason,
                    listens,
                },
            );
        } else {
            self.targets.insert(
                id,
                Target {
                    process,
                    matched_by,
                    role,
                    listens,
                },
            );
        }
    }

    fn descends_from_target(&self, snapshot: &Snapshot, process: &Process) -> bool {
        snapshot
            .ancestors(process)
            .any(|ancestor| self.targets.contains_key(&ancestor.id))
    }

    fn knows(&self, process: &Process) -> bool {
        self.targets.contains_key(&process.id) || self.spared.contains_key(&process.id)
    }
}

/// Every port that the snapshot has a claim or a listener for.
pub fn ports_in_use(snapshot: &Snapshot) -> BTreeSet<u16> {
    let claimed = snapshot
        .processes
        .values()
        .filter_map(|process| Some(process.claim?.port));
    claimed
        .chain(
            snapshot
                .listeners
                .iter()
                .map(|listener| listener.local.port()),
        )
        .collect()
}
