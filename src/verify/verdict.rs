//! Whether a port is clear, and what a run comes to. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use nix::sys::signal::Signal;

use crate::model::managers::{self, Restarter};
use crate::model::snapshot::{Identity, Process, Snapshot, Socket, Uid};
use crate::plan::{Plan, Reach, Reason, Role};
use crate::stop::schedule::Fate;

#[derive(Clone, Debug)]
pub enum Failure {
    Denied(Arc<Process>),
    TimedOut(Arc<Process>),
    SurvivedKill(Arc<Process>),
    /// gstop was interrupted: while this process was draining, or else before or after the stop.
    Interrupted(Option<Arc<Process>>),
    /// gstop could not look at the host, for this reason.
    Blind(String),
    CameBack {
        process: Arc<Process>,
        parent: Option<Arc<Process>>,
        restarter: Option<Restarter>,
    },
    Held {
        holder: Arc<Process>,
        address: SocketAddr,
        remedy: Remedy,
    },
    HeldByUnknown {
        address: SocketAddr,
        user: Option<Uid>,
    },
}

#[derive(Clone, Debug)]
pub enum Remedy {
    Any,
    Supervisor(Restarter),
    /// The holder is a manager, and this is how to ask it.
    Advice(String),
    /// The holder is spared even under `--any`.
    ByHand(Reason),
}

/// In rising precedence: the highest of a run's ports decides its exit status.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    NotRunning,
    Running,
    Stopped,
    Killed,
    Failed,
}

pub struct PortReport {
    pub plan: Plan,
    /// No entry for a target that still runs.
    pub fates: BTreeMap<Identity, Fate>,
    /// What was sent to each target, but for SIGCONT.
    pub signals: BTreeMap<Identity, Vec<Signal>>,
    pub failures: Vec<Failure>,
}

pub struct Report {
    pub ports: Vec<PortReport>,
    /// What kept gstop from looking at the host. Each port that it leaves in doubt has failed by it.
    pub error: Option<String>,
    pub interrupted_by: Option<Signal>,
}

impl Report {
    pub fn outcome(&self) -> Outcome {
        let worst = self
            .ports
            .iter()
            .map(PortReport::outcome)
            .max()
            .unwrap_or(Outcome::NotRunning);
        if self.error.is_some() {
            Outcome::Failed
        } else {
            worst
        }
    }
}

impl From<Plan> for PortReport {
    fn from(plan: Plan) -> Self {
        Self {
            plan,
            fates: BTreeMap::new(),
            signals: BTreeMap::new(),
            failures: Vec::new(),
        }
    }
}

impl PortReport {
    pub fn outcome(&self) -> Outcome {
        if !self.failures.is_empty() {
            Outcome::Failed
        } else if self.plan.targets.is_empty() {
            Outcome::NotRunning
        } else if self.fates.is_empty() {
            Outcome::Running
        } else if self
            .fates
            .values()
            .any(|fate| matches!(fate, Fate::Killed { .. }))
        {
            Outcome::Killed
        } else {
            Outcome::Stopped
        }
    }
}

/// The targets that a shutdown left alive.
pub fn survivors(plan: &Plan, fates: &BTreeMap<Identity, Fate>) -> Vec<Failure> {
    let is_service_denied = plan
        .services()
        .any(|target| fates.get(&target.process.id) == Some(&Fate::Denied));
    let failures = plan.targets.values().filter_map(|target| {
        let process = Arc::clone(&target.process);
        match fates.get(&process.id) {
            Some(Fate::Exited { .. } | Fate::Killed { .. }) => None,
            Some(Fate::Denied) if is_service_denied && target.role != Role::Service => None,
            Some(Fate::Denied) => Some(Failure::Denied(process)),
            Some(Fate::TimedOut) => Some(Failure::TimedOut(process)),
            Some(Fate::SurvivedKill) => Some(Failure::SurvivedKill(process)),
            None => Some(Failure::Interrupted(Some(process))),
        }
    });
    failures.collect()
}

/// What would be in the way even if every process in `stopping` exited.
pub fn foreseen(plan: &Plan, snapshot: &Snapshot, stopping: &BTreeSet<Identity>) -> Vec<Failure> {
    let denied: Vec<Failure> = (plan
        .services()
        .filter(|target| !target.process.may_be_signalled))
    .map(|target| Failure::Denied(Arc::clone(&target.process)))
    .collect();
    if denied.is_empty() {
        listeners_in_the_way(plan, plan, snapshot, stopping)
    } else {
        denied
    }
}

/// What is in the way at a look after the stop.
pub fn obstacles(plan: &Plan, later: &Snapshot) -> Vec<Failure> {
    let now = Plan::new(later, plan.port, Reach::default());
    // With the service gone, what was spared for standing beside it looks like the service.
    let was_spared = |process: &Process| -> bool {
        plan.spared.values().any(|spared| {
            let has_subshells = spared.reason == Reason::Wrapper;
            (spared.process.id == process.id || has_subshells)
                && spared.process.command.same_program(&process.command)
        })
    };
    let returned = now
        .services()
        .filter(|target| target.listens || !was_spared(&target.process));
    let failures: Vec<Failure> = returned
        .map(|target| came_back(plan, later, &target.process, false))
        .collect();
    if failures.is_empty() {
        listeners_in_the_way(plan, &now, later, &BTreeSet::new())
    } else {
        failures
    }
}

fn listeners_in_the_way(
    plan: &Plan,
    now: &Plan,
    snapshot: &Snapshot,
    stopping: &BTreeSet<Identity>,
) -> Vec<Failure> {
    let mut named: BTreeSet<Option<Identity>> = BTreeSet::new();
    let mut failures: Vec<Failure> = Vec::new();
    for listener in now
        .listeners
        .iter()
        .filter(|listener| blocks(listener, &plan.service_sockets))
    {
        let holders: Vec<&Arc<Process>> = snapshot.holders(listener.id).collect();
        // The oldest holder is the master of any others.
        let holder = holders
            .iter()
            .filter(|holder| !stopping.contains(&holder.id))
            .min_by_key(|holder| holder.id.started);
        if (holder.is_none() && !holders.is_empty())
            || !named.insert(holder.map(|holder| holder.id))
        {
            continue;
        }
        let is_new =
            !plan.targets.is_empty() && plan.listeners.iter().all(|old| old.id != listener.id);
        failures.push(
            match holder.map(|&holder| (holder, remedy(now, snapshot, holder))) {
                None => Failure::HeldByUnknown {
                    address: listener.local,
                    user: listener.user,
                },
                Some((holder, Remedy::Any | Remedy::Supervisor(_))) if is_new => {
                    came_back(plan, snapshot, holder, true)
                }
                Some((holder, remedy)) => Failure::Held {
                    holder: Arc::clone(holder),
                    address: listener.local,
                    remedy,
                },
            },
        );
    }
    failures
}

/// Where the service's address is not known, any listener may be in its way.
fn blocks(listener: &Socket, service_sockets: &[Socket]) -> bool {
    let address = |socket: &Socket| -> IpAddr { socket.local.ip().to_canonical() };
    let overlaps = |own: &Socket| -> bool {
        address(own) == address(listener)
            || address(own).is_unspecified()
            || address(listener).is_unspecified()
    };
    service_sockets.is_empty() || service_sockets.iter().any(overlaps)
}

fn remedy(plan: &Plan, snapshot: &Snapshot, holder: &Process) -> Remedy {
    match plan.spared.get(&holder.id).map(|spared| spared.reason) {
        Some(Reason::Manager) => {
            Remedy::Advice(managers::release_advice(snapshot, holder, plan.port))
        }
        Some(Reason::Undeclared) | None => {
            managers::supervisor(snapshot, holder).map_or(Remedy::Any, Remedy::Supervisor)
        }
        Some(reason) => Remedy::ByHand(reason),
    }
}

fn came_back(plan: &Plan, snapshot: &Snapshot, process: &Arc<Process>, any: bool) -> Failure {
    // An inner script comes and goes with the service. The loop is in one as old as the stopped instance.
    let stopped = plan.services().map(|target| &target.process);
    let since = stopped
        .chain(snapshot.own_line().take(1))
        .map(|earlier| earlier.id.started)
        .min();
    let looping =
        managers::launchers(snapshot, process).find(|launcher| Some(launcher.id.started) <= since);
    let script = || looping.map(|script| Restarter::script(script, plan.port, any));
    Failure::CameBack {
        process: Arc::clone(process),
        parent: snapshot.parent(process).cloned(),
        restarter: managers::supervisor(snapshot, process).or_else(script),
    }
}
