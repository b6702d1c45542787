//! What keeps a port from being clear. Pure.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::restarters;
use crate::model::{Identity, Process, Query, Selector, Snapshot, Socket, SocketState, overlaps};
use crate::plan::{Evidence, Holding, Plan, Reason, Role, Verdicts, supervisors};
use crate::report::{Failure, Fate, PortReport, Remedy};

/// The targets that a stop has left alive.
pub fn survivors(report: &PortReport) -> Vec<Failure> {
    let is_denied = |id: Identity| report.fates.get(&id) == Some(&Fate::Denied);
    let possible = &report.plan.possible_services;
    let is_unproven = |id: Identity| possible.iter().any(|possible| possible.process.id == id);
    let failures = report.plan.targets().filter_map(|target| {
        let process = Arc::clone(&target.process);
        match report.fates.get(&process.id) {
            Some(Fate::Exited { .. } | Fate::Killed { .. }) => None,
            Some(Fate::Denied) if target.role != Role::Root && is_denied(target.root()) => None,
            Some(Fate::Denied) => Some(Failure::Denied(process)),
            Some(Fate::TimedOut) if is_unproven(process.id) => Some(Failure::StillClosing(process)),
            Some(Fate::TimedOut) => Some(Failure::TimedOut(process)),
            Some(Fate::SurvivedKill) => Some(Failure::SurvivedKill(process)),
            None => Some(Failure::Interrupted(Some(process))),
        }
    });
    failures.collect()
}

/// The services that a plan has refused to stop.
pub fn refusals(plan: &Plan) -> impl Iterator<Item = Failure> {
    plan.refused().cloned().map(Failure::Refused)
}

/// What would be in the way even if every process in `stopping` exited.
pub fn predicted_failures(
    plan: &Plan,
    evidence: &Evidence<'_>,
    stopping: &BTreeSet<Identity>,
) -> Vec<Failure> {
    let denied = plan.roots().filter(|root| !root.process.may_be_signalled);
    let denied = denied.map(|root| Failure::Denied(Arc::clone(&root.process)));
    let failures = Vec::from_iter(denied.chain(refusals(plan)));
    if failures.is_empty() {
        sockets_in_the_way(plan, evidence, stopping)
    } else {
        failures
    }
}

/// What is in the way after the stop: a new instance of the service, or else a socket on its port.
pub fn after_stop(plan: &Plan, later: &Snapshot, query: &Query) -> Vec<Failure> {
    // A new instance has another PID, and only evidence of its own shows that it is one.
    let query = Query {
        any: false,
        pid: query.pid.clone().filter(|_| query.is_portless()),
        ..query.clone()
    };
    let now = Evidence::new(later, &query, plan.selector);
    let mut services = Verdicts::new(&now).roots(&now);
    services.retain(|(process, _)| is_new_instance(plan, &now, process));
    if services.is_empty() {
        return sockets_in_the_way(plan, &now, &BTreeSet::new());
    }
    Vec::from_iter(
        services
            .iter()
            .map(|(process, _)| came_back(plan, later, process, false)),
    )
}

/// Whether a process that now looks like the service has taken the place of the one in `plan`.
fn is_new_instance(plan: &Plan, now: &Evidence<'_>, process: &Process) -> bool {
    let is_older = plan
        .roots()
        .any(|root| process.id.started <= root.process.id.started);
    let is_connected = |socket: &Socket| socket.state == SocketState::Established;
    let is_draining_copy = is_older && now.snapshot.sockets_of(process).any(is_connected);
    let stood_beside_it = plan.spared.values().any(|spared| {
        // A wrapper's subshells are new processes.
        (spared.process.id == process.id || spared.reason == Reason::Wrapper)
            && now.snapshot.same_program(&spared.process, process)
    });
    !is_other_program(plan, process)
        && (now.listens(process) || !(is_draining_copy || stood_beside_it))
}

fn is_copy(plan: &Plan, process: &Process) -> bool {
    plan.roots()
        .any(|root| process.command.is_copy_of(&root.process.command))
}

fn is_other_program(plan: &Plan, process: &Process) -> bool {
    let spared = plan.spared.get(&process.id);
    spared.is_some_and(|spared| spared.reason == Reason::OtherName)
}

/// One failure for each process that `now` holds a socket where the service of `plan` was.
fn sockets_in_the_way(
    plan: &Plan,
    now: &Evidence<'_>,
    stopping: &BTreeSet<Identity>,
) -> Vec<Failure> {
    let mut named = BTreeSet::new();
    let is_in_the_way =
        |holding: &&Holding| plan.selector != Selector::Program && blocks(holding, plan);
    let failures = now
        .holdings
        .iter()
        .filter(is_in_the_way)
        .filter_map(|holding| {
            // The oldest holder is the master of any others.
            let staying = holding
                .holders
                .iter()
                .filter(|holder| !stopping.contains(&holder.id));
            let holder = staying.min_by_key(|holder| holder.id.started);
            let failure = match holder {
                Some(holder) => held(plan, now, holder, &holding.socket),
                None if holding.holders.is_empty() => Failure::HeldByUnknown {
                    holding: holding.clone(),
                    is_root: now.snapshot.own().is_some_and(|own| own.user.id.is_root()),
                },
                None => return None,
            };
            named
                .insert(holder.map(|holder| holder.id))
                .then_some(failure)
        });
    failures.collect()
}

/// Where the service's address is not known, any socket may be in its way.
///
/// After a service that listened, a mere connection matters only if a copy of it has that.
fn blocks(holding: &Holding, plan: &Plan) -> bool {
    let socket = &holding.socket;
    let is_at_its_address = plan.service_sockets().next().is_none()
        || plan
            .service_sockets()
            .any(|own| overlaps(own.local, socket.local));
    let has_listened = plan.targets().any(|target| target.listens());
    is_at_its_address
        && (socket.listens()
            || !has_listened
            || holding.holders.iter().any(|holder| is_copy(plan, holder)))
}

fn held(plan: &Plan, now: &Evidence<'_>, holder: &Arc<Process>, socket: &Socket) -> Failure {
    let was_other = is_other_program(plan, holder).then_some(Reason::OtherName);
    let reason = was_other.or(now.reason_to_spare(holder));
    let supervisor = supervisors::supervisor(now.snapshot, holder);
    let is_new = plan.has_targets() && plan.holdings.iter().all(|old| old.socket.id != socket.id);
    let remedy = match (reason, supervisor) {
        (Some(reason), _) => Remedy::ByHand(reason),
        (None, None) if socket.state == SocketState::Established && is_copy(plan, holder) => {
            return Failure::OlderCopy(Arc::clone(holder));
        }
        _ if is_new => return came_back(plan, now.snapshot, holder, true),
        (None, Some(supervisor)) => Remedy::Supervisor(supervisor),
        (None, None) => Remedy::Pick,
    };
    Failure::Held {
        holder: Arc::clone(holder),
        socket: socket.clone(),
        remedy,
    }
}

fn came_back(plan: &Plan, snapshot: &Snapshot, process: &Arc<Process>, needs_any: bool) -> Failure {
    // An inner script comes and goes with the service. The loop is as old as the stopped instance.
    let earlier = plan.roots().map(|root| &root.process).chain(snapshot.own());
    let since = earlier.map(|earlier| earlier.id.started).min();
    let looping =
        restarters::scripts(snapshot, process).find(|launcher| Some(launcher.id.started) <= since);
    Failure::CameBack {
        process: Arc::clone(process),
        parent: snapshot.parent(process).cloned(),
        restarter: supervisors::supervisor(snapshot, process)
            .or_else(|| Some(restarters::script(snapshot, looping?, needs_any))),
    }
}
