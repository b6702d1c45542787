//! What is still there after a stop: whatever started the service, and a script's children.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::supervision::restarting_supervisor;
use crate::model::{Kind, Process, Query, Restarter, Selector, Snapshot, StopCommand, programs};
use crate::plan::{Match, Plan, Target, supervisors};
use crate::report::{Emit, Event, Failure, Notice, PortReport};
use crate::sys::{self, Handle, interrupts};

/// How long a wrapper may take over its clean-up, or a master over its own exit or a respawn.
pub(super) const WRAPPER_GRACE: Duration = Duration::from_secs(1);
/// Time for a parent script that does not name the port to end, or to start the service again.
/// It is short, since such a script may have other work.
pub(super) const SCRIPT_GRACE: Duration = Duration::from_millis(100);

/// A process that may start a service again.
pub struct Suspect {
    selector: Selector,
    pub(super) restarter: Restarter,
    /// How long it may take to finish.
    pub(super) grace: Duration,
}

/// The scripts and masters that may start a plan's services again, the likeliest first.
pub(super) fn suspects(plan: &Plan, snapshot: &Snapshot) -> Vec<Suspect> {
    let roots = plan.roots();
    Vec::from_iter(roots.flat_map(|root| suspects_of(plan, root, snapshot)))
}

fn suspects_of(plan: &Plan, root: &Target, snapshot: &Snapshot) -> Vec<Suspect> {
    let (selector, service) = (plan.selector, &root.process);
    let suspect = |restarter, grace| Suspect {
        selector,
        restarter,
        grace,
    };
    let launchers = scripts(snapshot, service).map(|launcher| {
        let is_wrapper =
            plan.spared.contains_key(&launcher.id) || launcher.is_service_wrapper_of(service);
        let restarter = script(snapshot, launcher, root.matched_by == Match::Listener);
        suspect(
            restarter,
            if is_wrapper {
                WRAPPER_GRACE
            } else {
                SCRIPT_GRACE
            },
        )
    });
    let master = snapshot.parent(service).filter(|master| {
        snapshot.same_program(master, service)
            && !snapshot.is_self_or_ancestor(master)
            && !(master.command.kind == Kind::Shell && master.runs_as_job(service))
    });
    let master = master.map(|master| {
        suspect(
            supervisors::restarter(snapshot, master, None),
            WRAPPER_GRACE,
        )
    });
    launchers.chain(master).collect()
}

/// The launchers that could start the service again. A shell with job control is someone's own.
pub fn scripts<'a>(
    snapshot: &'a Snapshot,
    service: &'a Process,
) -> impl Iterator<Item = &'a Arc<Process>> {
    let children = std::iter::once(service).chain(snapshot.launchers(service).map(Arc::as_ref));
    let pairs = snapshot.launchers(service).zip(children);
    let scripts = pairs.take_while(|(above, child)| {
        // `timeout` makes a process group for itself.
        above.command.kind != Kind::Shell
            || !above.runs_as_job(child)
            || programs::is_relay(&child.command)
    });
    scripts
        .map(|(above, _)| above)
        .filter(|above| !programs::is_relay(&above.command))
}

/// A launcher as a restarter.
pub fn script(snapshot: &Snapshot, launcher: &Arc<Process>, needs_any: bool) -> Restarter {
    let command = StopCommand::EndScript { needs_any };
    supervisors::restarter(snapshot, launcher, Some(command))
}

/// Warns of a script that outlives a stopped service, and fails a stop that a supervisor may undo.
///
/// Returns whether there was anything that could have started a service again meanwhile.
pub fn check(reports: &mut [PortReport], before: &Snapshot, query: &Query, emit: &Emit) -> bool {
    let is_stopped = |report: &&mut PortReport| report.failures.is_empty();
    let stopped = Vec::from_iter(reports.iter_mut().filter(is_stopped));
    let mut suspects = Vec::from_iter(stopped.iter().flat_map(|port| suspects(&port.plan, before)));
    let mut has_any = !suspects.is_empty();
    outwait(&mut suspects);
    for report in stopped
        .into_iter()
        .filter(|_| interrupts::received().is_none())
    {
        let selector = report.plan.selector;
        let supervisor = report
            .plan
            .roots()
            .find_map(|root| restarting_supervisor(before, &root.process));
        let script = suspects.iter().find(|suspect| suspect.selector == selector);
        let fails = !query.ignores_supervisor
            && supervisor
                .as_ref()
                .is_some_and(|found| !found.is_silent_systemd());
        let Some(restarter) = supervisor.or(script.map(|script| script.restarter.clone())) else {
            continue;
        };
        (report.may_restart, has_any) = (true, true);
        if fails {
            report.failures.push(Failure::Supervised(restarter));
        } else {
            let notice = Notice::MayRestart(restarter);
            emit(Event::Noticed { selector, notice });
        }
    }
    has_any
}

/// Names the children that the stopped scripts have left running.
pub fn name_children_left(reports: &[PortReport], later: &Snapshot, emit: &Emit) {
    for PortReport { plan, .. } in reports.iter().filter(|port| port.failures.is_empty()) {
        let children = plan.other_children.iter();
        let others = children.filter(|child| plan.target(child.id).is_none());
        for child in others.filter_map(|child| later.get(child.id)) {
            let (selector, notice) = (plan.selector, Notice::LeftRunning(child.clone()));
            emit(Event::Noticed { selector, notice });
        }
    }
}

/// Drops the suspects that exit within their grace.
fn outwait(suspects: &mut Vec<Suspect>) {
    let has_exited = |suspect: &Suspect, patience| {
        let handle = Handle::open(suspect.restarter.process.id);
        !sys::wait(&[&handle], patience).is_empty()
    };
    let began = Instant::now();
    for suspect in suspects.iter() {
        while let Some(left) = suspect.grace.checked_sub(began.elapsed())
            && interrupts::received().is_none()
            && !has_exited(suspect, left)
        {}
    }
    suspects.retain(|suspect| !has_exited(suspect, Duration::ZERO));
}
