//! Services: each is a root, which is asked to stop, and its members, which are waited for.
//!
//! ```text
//! start.sh              by port: spared     by its PID: the root
//! ├─ gunicorn           the root            launched
//! │  ├─ gunicorn        a worker            a worker
//! │  └─ backup.sh       left running        left running, since it is below a server
//! └─ tee                left running        launched
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Match;
use super::evidence::Evidence;
use super::matches::Verdicts;
use crate::model::{Identity, Kind, Process, Snapshot, SocketId, programs};

/// A target's place in its service.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Root,
    Member {
        root: Identity,
        /// The nearest target above it.
        parent: Identity,
    },
}

/// A process that gstop stops or waits for.
#[derive(Clone, Debug)]
pub struct Target {
    pub process: Arc<Process>,
    pub matched_by: Match,
    pub role: Role,
    /// Whether it is a program of its own below a picked launcher, and no server's worker.
    pub is_launched: bool,
    /// The listeners that it holds on the port or, without one, on any.
    pub listeners: BTreeSet<SocketId>,
    /// The other processes whose output it reads. One below it is left out, since that waits for it.
    pub writers: Vec<Identity>,
}

impl Target {
    /// Whether it holds a listener.
    pub fn listens(&self) -> bool {
        !self.listeners.is_empty()
    }

    /// The root of its service.
    pub fn root(&self) -> Identity {
        match self.role {
            Role::Root => self.process.id,
            Role::Member { root, .. } => root,
        }
    }

    /// Whether it is a member for what it runs or holds, and not for its descent alone.
    pub fn is_provisional(&self) -> bool {
        self.role != Role::Root && self.matched_by != Match::Tree && !self.is_launched
    }

    /// The role of a member whose nearest target above is this one.
    fn role_below(&self) -> Role {
        Role::Member {
            root: self.root(),
            parent: self.process.id,
        }
    }

    /// The nearest target above it. A root has none.
    pub fn parent(&self) -> Option<Identity> {
        match self.role {
            Role::Root => None,
            Role::Member { parent, .. } => Some(parent),
        }
    }
}

/// The targets of one plan. Every way in passes the exclusions.
#[derive(Clone, Debug, Default)]
pub struct Services {
    targets: BTreeMap<Identity, Target>,
    /// The ancestors of the roots, which no later scan may take for members.
    above: BTreeSet<Identity>,
}

impl Services {
    /// Finds the roots among the matches, and the members of each.
    pub fn new(evidence: &Evidence<'_>, verdicts: &Verdicts<'_>) -> Self {
        let mut services = Self::default();
        for (process, matched_by) in verdicts.roots(evidence) {
            let master = denied_master(evidence, process).map(|master| (master, Match::Worker));
            let (process, matched_by) = master.unwrap_or((process, matched_by));
            services.admit(evidence, process, matched_by, Role::Root);
            let ancestors = evidence.snapshot.ancestors(process);
            services.above.extend(ancestors.map(|ancestor| ancestor.id));
        }
        if evidence.query.tree {
            for root in services.root_processes() {
                services.admit_helpers(evidence, &root);
            }
        }
        services.admit_members(evidence, verdicts);
        for id in Vec::from_iter(services.targets.keys().copied()) {
            services.put_before_relays(evidence.snapshot, id);
        }
        services
    }

    /// Makes a root with no members of each process, which has passed the exclusions.
    pub fn of_roots(roots: impl Iterator<Item = (Arc<Process>, Match)>) -> Self {
        let targets = roots.map(|(process, matched_by)| {
            let target = Target {
                process,
                matched_by,
                role: Role::Root,
                is_launched: false,
                listeners: BTreeSet::new(),
                writers: Vec::new(),
            };
            (target.process.id, target)
        });
        Self {
            targets: targets.collect(),
            above: BTreeSet::new(),
        }
    }

    /// Takes a root and its members out.
    pub fn remove(&mut self, root: Identity) -> Vec<Target> {
        let removed = self
            .targets
            .extract_if(.., |_, target| target.root() == root);
        removed.map(|(_, target)| target).collect()
    }

    /// Takes in the members that have appeared since. A new root is never taken in.
    pub fn adopt(&mut self, evidence: &Evidence<'_>, verdicts: &Verdicts<'_>) {
        self.judge_again(evidence, verdicts);
        for process in evidence.snapshot.processes.values() {
            if let Some(role) = self.role_of_stray_fork(evidence, process) {
                self.admit(evidence, process, Match::Worker, role);
            }
        }
        self.admit_members(evidence, verdicts);
    }

    /// Takes one member out. Those below it take its place.
    pub fn release(&mut self, id: Identity) {
        let Some(released) = self.targets.remove(&id) else {
            return;
        };
        for child in self.targets.values_mut() {
            if child.parent() == Some(id) {
                child.role = released.role;
            }
        }
    }

    /// Every root and member.
    pub fn all(&self) -> impl Iterator<Item = &Target> + Clone {
        self.targets.values()
    }

    /// The targets that get the polite signal first.
    pub fn roots(&self) -> impl Iterator<Item = &Target> {
        self.all().filter(|target| target.role == Role::Root)
    }

    /// Their processes, for a loop that changes the services.
    pub fn root_processes(&self) -> Vec<Arc<Process>> {
        self.roots().map(|root| Arc::clone(&root.process)).collect()
    }

    /// The target with this identity.
    pub fn get(&self, id: Identity) -> Option<&Target> {
        self.targets.get(&id)
    }

    /// A target, and then those above it up to its root.
    pub fn line<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a Target> {
        std::iter::successors(Some(target), |target| self.get(target.parent()?))
    }

    /// Returns the target if it is a new one.
    fn admit(
        &mut self,
        evidence: &Evidence<'_>,
        process: &Arc<Process>,
        matched_by: Match,
        role: Role,
    ) -> Option<&mut Target> {
        if self.get(process.id).is_some() || evidence.exclusion(process).is_some() {
            return None;
        }
        Some(self.targets.entry(process.id).or_insert(Target {
            process: Arc::clone(process),
            matched_by,
            role,
            is_launched: false,
            listeners: evidence.listeners_of(process),
            writers: evidence.snapshot.writers_to(process),
        }))
    }

    /// Gives a command the place of the relays that run it, which end when it does.
    ///
    /// They would pass a signal on as a second one, and `su` follows it with SIGKILL after 2 s.
    fn put_before_relays(&mut self, snapshot: &Snapshot, id: Identity) {
        let mut command = self.targets[&id].clone();
        let is_relay = |target: &&Target| programs::is_relay(&target.process.command);
        let above = snapshot.ancestors(&command.process);
        let relays = Vec::from_iter(above.map_while(|above| self.get(above.id).filter(is_relay)));
        let Some(top) = relays.last() else {
            return;
        };
        if is_relay(&&command) || !command.process.may_be_signalled {
            return;
        }
        if command.role != Role::Root {
            (command.role, command.is_launched) = (top.role, top.is_launched);
        }
        let relays = Vec::from_iter(relays.iter().map(|relay| relay.process.id));
        for target in self.targets.values_mut() {
            if relays.contains(&target.process.id) {
                target.role = command.role_below();
            } else if let Role::Member { root, .. } = &mut target.role
                && relays.contains(root)
            {
                *root = command.root();
            }
        }
        self.targets.insert(id, command);
    }

    /// A member that has run `exec` stays one only if what it now runs would make it one.
    fn judge_again(&mut self, evidence: &Evidence<'_>, verdicts: &Verdicts<'_>) {
        for now in evidence.snapshot.processes.values() {
            let has_changed = |old: &&Target| {
                old.is_provisional() && now.stat.has_run_exec_since(&old.process.stat)
            };
            let Some(member) = self.get(now.id).filter(has_changed).cloned() else {
                continue;
            };
            self.targets.remove(&now.id);
            self.admit_member(evidence, verdicts, now, member.role);
            if self.get(now.id).is_none() {
                self.targets.insert(now.id, member);
                self.release(now.id);
            }
        }
    }

    /// Admits what a root's start script has started beside it, if that script has the evidence.
    fn admit_helpers(&mut self, evidence: &Evidence<'_>, root: &Process) {
        let snapshot = evidence.snapshot;
        let scripts = snapshot.launchers(root).filter(|above| {
            above.is_shell_script()
                && evidence.declares_or_is_picked(above)
                && evidence.exclusion(above).is_none()
        });
        let scripts = BTreeSet::from_iter(scripts.map(|script| script.id.pid));
        let role = self.targets[&root.id].role_below();
        for process in snapshot.processes.values() {
            let is_other_service =
                process.declared_port().is_some() && !evidence.declares_or_is_picked(process);
            if scripts.contains(&process.parent)
                && !is_other_service
                && !self.above.contains(&process.id)
            {
                self.admit(evidence, process, Match::Tree, role);
            }
        }
    }

    fn admit_member(
        &mut self,
        evidence: &Evidence<'_>,
        verdicts: &Verdicts<'_>,
        process: &Arc<Process>,
        role: Role,
    ) {
        let Role::Member { parent, .. } = role else {
            return;
        };
        let above = Vec::from_iter(self.line(&self.targets[&parent]));
        let is_launched = is_launched(evidence, process, &above);
        let tree = evidence.query.tree;
        let matched_by = match verdicts.match_of(process) {
            Some(matched_by) => matched_by,
            // Other builds share it.
            None if is_launched && !tree && programs::is_build_daemon(&process.command) => return,
            None if evidence.serves(process) => Match::Inherited,
            None if !is_launched && is_worker(evidence, process, &above) => Match::Worker,
            None if is_launched || tree => Match::Tree,
            None => return,
        };
        if let Some(member) = self.admit(evidence, process, matched_by, role) {
            member.is_launched = is_launched;
        }
    }

    fn admit_members(&mut self, evidence: &Evidence<'_>, verdicts: &Verdicts<'_>) {
        let snapshot = evidence.snapshot;
        let is_below_target = |process: &&Arc<Process>| {
            snapshot
                .ancestors(process)
                .any(|above| self.get(above.id).is_some())
        };
        let mut descendants = Vec::from_iter(snapshot.processes.values().filter(is_below_target));
        // Parents first, so that each member finds the nearest target above it.
        descendants.sort_by_cached_key(|process| snapshot.ancestors(process).count());
        for process in descendants {
            if let Some(parent) = evidence
                .lineage(process)
                .find_map(|above| self.get(above.id))
            {
                self.admit_member(evidence, verdicts, process, parent.role_below());
            }
        }
    }

    /// A target may fork during the stop and exit, and the orphan then descends from nothing.
    /// It still has the target's image. A restart has a new one, and a respawn has its master.
    fn role_of_stray_fork(&self, evidence: &Evidence<'_>, process: &Process) -> Option<Role> {
        let snapshot = evidence.snapshot;
        let is_new_fork = process.stat.is_fork
            && process.stat.has_random_stack
            && process.id.started >= snapshot.own()?.id.started
            && !self.above.contains(&process.id);
        let has_its_image = |other: &Arc<Process>| other.shares_image_with(process);
        if !is_new_fork || snapshot.ancestors(process).any(has_its_image) {
            return None;
        }
        let origin = self.all().find(|target| has_its_image(&target.process));
        origin.map(Target::role_below)
    }
}

/// A worker's master, if gstop may not signal that. It would only replace the worker.
fn denied_master<'a>(evidence: &Evidence<'a>, worker: &Process) -> Option<&'a Arc<Process>> {
    evidence.snapshot.parent(worker).filter(|master| {
        !master.may_be_signalled
            && !master.command.runs_jvm()
            && master.command.kind != Kind::Shell
            && evidence.snapshot.same_program(master, worker)
            && evidence.exclusion(master).is_none()
    })
}

/// Whether it runs the program of the nearest root or launched program among the targets `above`.
fn is_worker(evidence: &Evidence<'_>, process: &Process, above: &[&Target]) -> bool {
    let is_program = |target: &&&Target| target.role == Role::Root || target.is_launched;
    let Some(master) = above.iter().find(is_program).map(|top| &top.process) else {
        return false;
    };
    let port = process.declared_port();
    let has_its_port =
        port.is_none() || port == master.declared_port() || evidence.declares_or_is_picked(process);
    // A JVM forks no workers: the JVMs that it starts are jobs of their own.
    !master.command.runs_jvm() && evidence.snapshot.same_program(process, master) && has_its_port
}

/// Whether a picked process has started it as a program of its own, with no server in between.
///
/// A script or a known launcher starts only such programs. Of any other, it is those that listen.
fn is_launched(evidence: &Evidence<'_>, process: &Process, above: &[&Target]) -> bool {
    let (query, root) = (evidence.query, &above[above.len() - 1].process);
    let is_server = |target: &&Target| target.listens() && !target.process.is_launcher();
    if !query.picks_program() || above.iter().any(is_server) {
        return false;
    }
    // A subshell runs its script's program too, but nobody passes a signal on to it.
    if is_worker(evidence, process, above) {
        return process.is_launcher();
    }
    let mut below_root = evidence
        .lineage(process)
        .take_while(|above| above.id != root.id);
    (root.is_launcher() && (query.ports.is_empty() || query.pid.is_some() || query.tree))
        || evidence.serves(process)
        || below_root.any(|above| programs::is_build_daemon(&above.command))
}
