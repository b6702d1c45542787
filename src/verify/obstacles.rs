//! What keeps a port from being clear. Pure.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::restarters;
use crate::model::{
    Identity, Name, Process, Query, Selector, Snapshot, Socket, SocketState, overlaps, programs,
};
use crate::plan::{Holding, Plan, Reason, Role, supervisors};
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
    snapshot: &Snapshot,
    stopping: &BTreeSet<Identity>,
) -> Vec<Failure> {
    let denied = plan.roots().filter(|root| !root.process.may_be_signalled);
    let denied = denied
        .map(|root| Failure::Denied(Arc::clone(&root.process)))
        .chain(refusals(plan))
        .collect::<Vec<_>>();
    if !denied.is_empty() {
        return denied;
    }
    sockets_in_the_way(plan, plan, snapshot, stopping)
}

/// What is in the way at a look after the stop.
pub fn after_stop(plan: &Plan, later: &Snapshot, query: &Query) -> Vec<Failure> {
    let mut on_own_evidence = Query {
        any: false,
        tree: false,
        ..query.clone()
    };
    if plan.selector != Selector::Program {
        // What comes back has another PID.
        on_own_evidence.pid = None;
    }
    let now = Plan::new(later, &on_own_evidence, plan.selector);
    let roots = now.roots().map(|root| (&root.process, root.listens()));
    let refused = now
        .refused()
        .map(|spared| (&spared.process, spared.listens));
    let returned = roots.chain(refused).filter(|(process, listens)| {
        !is_other_program(plan, process)
            && (*listens
                || !(was_spared(plan, later, process) || is_left_over(plan, &now, process)))
    });
    let returned =
        Vec::from_iter(returned.map(|(process, _)| came_back(plan, later, process, false)));
    if !returned.is_empty() {
        return returned;
    }
    sockets_in_the_way(plan, &now, later, &BTreeSet::new())
}

/// Whether it is older than a stopped root, and has only a connection left on the port.
fn is_left_over(plan: &Plan, now: &Plan, process: &Process) -> bool {
    let mut connections = now
        .holdings
        .iter()
        .filter(|holding| holding.socket.state == SocketState::Established);
    plan.roots()
        .any(|root| process.id.started <= root.process.id.started)
        && connections.any(|holding| holding.holders.iter().any(|holder| holder.id == process.id))
}

fn is_copy(plan: &Plan, process: &Process) -> bool {
    plan.roots()
        .any(|root| process.command.is_copy_of(&root.process.command))
}

fn is_other_program(plan: &Plan, process: &Process) -> bool {
    let spared = plan.spared.get(&process.id);
    spared.is_some_and(|spared| spared.reason == Reason::OtherName)
}

/// With the service gone, what was spared for standing beside it looks like the service.
fn was_spared(plan: &Plan, later: &Snapshot, process: &Process) -> bool {
    plan.spared.values().any(|spared| {
        let has_subshells = spared.reason == Reason::Wrapper;
        (spared.process.id == process.id || has_subshells)
            && later.same_program(&spared.process, process)
    })
}

/// One failure for each process that holds a socket of `now` where the service of `plan` was.
fn sockets_in_the_way(
    plan: &Plan,
    now: &Plan,
    snapshot: &Snapshot,
    stopping: &BTreeSet<Identity>,
) -> Vec<Failure> {
    let mut named = BTreeSet::new();
    let mut failures = Vec::new();
    for holding in now
        .holdings
        .iter()
        .filter(|holding| plan.selector != Selector::Program && blocks(holding, plan))
    {
        // The oldest holder is the master of any others.
        let staying = holding
            .holders
            .iter()
            .filter(|holder| !stopping.contains(&holder.id));
        let holder = staying.min_by_key(|holder| holder.id.started);
        if (holder.is_some() || holding.holders.is_empty())
            && named.insert(holder.map(|holder| holder.id))
        {
            failures.push(match holder {
                Some(holder) => held(plan, now, snapshot, holder, &holding.socket),
                None => held_by_unknown(snapshot, holding),
            });
        }
    }
    failures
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

fn held(
    plan: &Plan,
    now: &Plan,
    snapshot: &Snapshot,
    holder: &Arc<Process>,
    socket: &Socket,
) -> Failure {
    let is_new = plan.has_targets() && plan.holdings.iter().all(|old| old.socket.id != socket.id);
    match remedy(
        if is_other_program(plan, holder) {
            plan
        } else {
            now
        },
        snapshot,
        holder,
    ) {
        Remedy::Name(_) | Remedy::Any
            if socket.state == SocketState::Established && is_copy(plan, holder) =>
        {
            Failure::OlderCopy(Arc::clone(holder))
        }
        Remedy::Name(_) | Remedy::Any | Remedy::Supervisor(_) if is_new => {
            came_back(plan, snapshot, holder, true)
        }
        remedy => Failure::Held {
            holder: Arc::clone(holder),
            socket: socket.clone(),
            remedy,
        },
    }
}

fn held_by_unknown(snapshot: &Snapshot, holding: &Holding) -> Failure {
    let is_root = snapshot.own().is_some_and(|own| own.user.id.is_root());
    Failure::HeldByUnknown {
        socket: holding.socket.clone(),
        owner: holding.owner.clone(),
        is_root,
    }
}

fn remedy(plan: &Plan, snapshot: &Snapshot, holder: &Arc<Process>) -> Remedy {
    match plan.spared.get(&holder.id).map(|spared| spared.reason) {
        Some(Reason::Manager) => Remedy::Manager(programs::manager(&holder.command)),
        Some(Reason::Undeclared | Reason::Supervised) | None => {
            match supervisors::supervisor(snapshot, holder) {
                Some(supervisor) => Remedy::Supervisor(supervisor),
                None => Name::of_undeclared_jvm(holder).map_or(Remedy::Any, Remedy::Name),
            }
        }
        Some(reason) => Remedy::ByHand(reason),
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
