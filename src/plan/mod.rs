//! Who is stopped. Pure: a snapshot goes in, and the plan that `--dry-run` prints comes out.
//!
//! `evidence` says who serves and who declares, `exclusions` who is never touched, `matches` who
//! is the service, and `services` which match is asked and who is waited for. Where nothing
//! matches, `possible_services` says who might yet.

mod evidence;
mod exclusions;
mod list;
mod matches;
mod possible_services;
mod refusals;
mod services;
pub mod supervisors;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv6Addr, SocketAddr};
use std::sync::Arc;

pub use evidence::{Evidence, Holding};
pub use exclusions::Reason;
pub use matches::{Match, Verdicts};
pub use possible_services::{Phase, PossibleService};
use services::Services;
pub use services::{Role, Target};

use crate::model::{
    Identity, Process, Query, Restarter, Selector, Snapshot, Socket, SocketState, Source, programs,
};

/// A process that bears on the port, and is left alone.
#[derive(Clone, Debug)]
pub struct Spared {
    pub process: Arc<Process>,
    pub reason: Reason,
    pub listens: bool,
    /// Whether someone might have expected it to be stopped, so that it is named even without `-v`.
    pub is_surprising: bool,
    /// Whether it is what the user asked for, so that sparing it is a failure.
    pub is_refused: bool,
    pub supervisor: Option<Restarter>,
}

impl Spared {
    fn new(evidence: &Evidence<'_>, process: &Arc<Process>, reason: Reason) -> Self {
        Self {
            process: Arc::clone(process),
            reason,
            listens: evidence.listens(process),
            is_surprising: is_surprising(evidence, process, reason),
            is_refused: evidence.query.picks_by_pid(process),
            supervisor: None,
        }
    }
}

/// What to do about one port, or about a program alone.
#[derive(Clone, Debug)]
pub struct Plan {
    pub selector: Selector,
    services: Services,
    pub spared: BTreeMap<Identity, Spared>,
    /// The sockets by which the port is served.
    pub holdings: Vec<Holding>,
    /// The children that a root which is only a script will leave behind.
    pub other_children: Vec<Arc<Process>>,
    /// What may be the service, if nothing matches and nothing holds the port.
    pub possible_services: Vec<PossibleService>,
    /// What the user may have meant by the name, in that case.
    pub near_misses: Vec<Arc<Process>>,
}

impl Plan {
    /// Applies the rules to a snapshot.
    pub fn new(snapshot: &Snapshot, query: &Query, selector: Selector) -> Self {
        let evidence = Evidence::new(snapshot, query, selector);
        let verdicts = Verdicts::new(&evidence);
        let mut services = Services::new(&evidence, &verdicts);
        let unmatched = verdicts
            .spared()
            .filter(|(process, _)| services.get(process.id).is_none());
        let mut spared = BTreeMap::new();
        for (process, reason) in unmatched {
            spared.insert(process.id, Spared::new(&evidence, process, reason));
        }
        spared.extend(refusals::withdraw(&evidence, &mut services));
        let mut plan = Self {
            other_children: other_children(&evidence, &services),
            services,
            spared,
            holdings: evidence.holdings.clone(),
            ..Self::empty(selector)
        };
        if plan.is_idle() {
            plan.near_misses = refusals::near_misses(&evidence);
            if query.pid.is_none() {
                plan.possible_services = possible_services::find(&evidence);
            }
        }
        plan
    }

    /// A plan for each selector of the query; for a list of all ports, for each one in use.
    pub fn for_each_selector(snapshot: &Snapshot, query: &Query) -> Vec<Self> {
        let mut selectors = BTreeSet::from_iter(query.selectors());
        if query.is_every_port() {
            let ports = snapshot.claimed_ports().chain(snapshot.listened_ports());
            selectors.extend(ports.map(Selector::Port));
        }
        selectors
            .into_iter()
            .map(|selector| Self::new(snapshot, query, selector))
            .collect()
    }

    /// A plan with nothing in it.
    pub fn empty(selector: Selector) -> Self {
        Self {
            selector,
            services: Services::default(),
            spared: BTreeMap::new(),
            holdings: Vec::new(),
            other_children: Vec::new(),
            possible_services: Vec::new(),
            near_misses: Vec::new(),
        }
    }

    /// This plan, with possible services as targets that get no signal.
    pub fn awaiting<'a>(self, awaited: impl Iterator<Item = &'a PossibleService>) -> Self {
        Self {
            services: Services::of_roots(
                awaited.map(|service| (Arc::clone(&service.process), service.matched_by)),
            ),
            ..self
        }
    }

    /// Takes in the members that a later snapshot shows.
    pub fn adopt(&mut self, later: &Snapshot, query: &Query) {
        let evidence = Evidence::new(later, query, self.selector);
        self.services.adopt(&evidence, &Verdicts::new(&evidence));
        self.spared.retain(|&id, _| self.services.get(id).is_none());
    }

    /// Takes a member out.
    pub fn release(&mut self, id: Identity) {
        self.services.release(id);
    }

    /// The roots and their members.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.services.all()
    }

    /// The targets in the order in which they are asked: launched programs youngest first, then loggers.
    pub fn targets_in_order(&self) -> Vec<&Target> {
        let place = |target: &Target| {
            let id = target.process.id;
            let turn = (target.writers.is_empty(), id.start_order());
            (Reverse(target.is_launched.then_some(turn)), id)
        };
        let mut targets = Vec::from_iter(self.targets());
        targets.sort_by_cached_key(|target| {
            let mut path = Vec::from_iter(self.services.line(target).map(place));
            path.reverse();
            path
        });
        targets
    }

    /// The identities of the targets of all these plans.
    pub fn target_ids(plans: &[Self]) -> BTreeSet<Identity> {
        let targets = plans.iter().flat_map(Self::targets);
        targets.map(|target| target.process.id).collect()
    }

    /// The target with this identity.
    pub fn target(&self, id: Identity) -> Option<&Target> {
        self.services.get(id)
    }

    /// The services that gstop has found, and will not stop.
    pub fn refused(&self) -> impl Iterator<Item = &Spared> {
        self.spared.values().filter(|spared| spared.is_refused)
    }

    /// Whether nothing matches and nothing holds the port.
    pub fn is_idle(&self) -> bool {
        !self.has_targets() && self.holdings.is_empty() && self.refused().next().is_none()
    }

    /// Whether there is anything to stop.
    pub fn has_targets(&self) -> bool {
        self.targets().next().is_some()
    }

    /// The targets that get the polite signal first.
    pub fn roots(&self) -> impl Iterator<Item = &Target> {
        self.services.roots()
    }

    /// A root and its members.
    pub fn service_of(&self, root: Identity) -> impl Iterator<Item = &Target> {
        self.targets().filter(move |target| target.root() == root)
    }

    /// The listeners and bound sockets that a target holds. They show the service's address.
    pub fn service_sockets(&self) -> impl Iterator<Item = &Socket> {
        let is_target = |holder: &Arc<Process>| self.target(holder.id).is_some();
        let own = self
            .holdings
            .iter()
            .filter(move |holding| holding.holders.iter().any(is_target));
        own.map(|holding| &holding.socket)
            .filter(|socket| socket.state != SocketState::Established)
    }

    /// Where the service's connections arrive. A wildcard stands for an address that is not known.
    pub fn addresses(&self) -> BTreeSet<SocketAddr> {
        let known = BTreeSet::from_iter(self.service_sockets().map(|socket| socket.local));
        if !known.is_empty() {
            return known;
        }
        let wildcard = |port| SocketAddr::from((Ipv6Addr::UNSPECIFIED, port));
        if let Some(port) = self.selector.port() {
            return [wildcard(port)].into();
        }
        let roots = self.roots().filter(|root| !root.process.in_other_network);
        let claims = roots.filter_map(|root| root.process.claim);
        claims.map(|claim| wildcard(claim.port)).collect()
    }

    /// The ports of those addresses.
    pub fn ports(&self) -> impl Iterator<Item = u16> {
        self.addresses().into_iter().map(|address| address.port())
    }

    /// The listeners whose holder gstop cannot read.
    pub fn unreadable(&self) -> impl Iterator<Item = &Holding> {
        self.holdings
            .iter()
            .filter(|holding| holding.holders.is_empty() && holding.socket.listens())
    }
}

fn is_surprising(evidence: &Evidence<'_>, process: &Process, reason: Reason) -> bool {
    let snapshot = evidence.snapshot;
    match reason {
        Reason::Bystander => true,
        Reason::Caller => {
            let is_part_of_this_run = snapshot.is_self_or_ancestor(process)
                || snapshot.pipeline.contains(&process.id.pid);
            evidence.declares_or_is_picked(process) && !is_part_of_this_run
        }
        // With a port, a manager that holds it is an error of its own.
        Reason::Manager => evidence.selector == Selector::Program && evidence.query.pid.is_none(),
        _ => false,
    }
}

fn other_children(evidence: &Evidence<'_>, services: &Services) -> Vec<Arc<Process>> {
    let snapshot = evidence.snapshot;
    let is_mere_script = |target: &Target| {
        target.process.command.kind.runs_scripts()
            && !evidence.serves(&target.process)
            && target.matched_by != Match::Claim(Source::Environment)
    };
    let is_left_by = |parent: &Target| {
        let line = Vec::from_iter(services.line(parent));
        line.last().is_some_and(|root| is_mere_script(root))
            && !line.iter().any(|above| above.listens())
    };
    let children = snapshot.processes.values().filter(|process| {
        let parent = snapshot
            .parent(process)
            .and_then(|parent| services.get(parent.id));
        parent.is_some_and(is_left_by)
            && services.get(process.id).is_none()
            && !evidence.is_caller(process)
            && !programs::is_build_daemon(&process.command)
    });
    children.cloned().collect()
}
