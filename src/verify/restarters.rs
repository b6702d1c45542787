//! What is still there after a stop: whatever started the service, and a script's children.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::model::{Identity, Kind, Process, Restarter, Selector, Snapshot, StopCommand, programs};
use crate::plan::{Match, Plan, Target, supervisors};
use crate::report::{Emit, Event, Notice, PortReport};
use crate::sys::{self, Handle, interrupts};

/// How long a wrapper may take over its clean-up, or a master over its own exit or a respawn.
const WRAPPER_GRACE: Duration = Duration::from_secs(1);
/// Time for a parent script that does not name the port to end, or to start the service again.
/// It is short, since such a script may have other work.
const SCRIPT_GRACE: Duration = Duration::from_millis(100);

/// A process that may start a service again.
pub struct Suspect {
    selector: Selector,
    pub(super) restarter: Restarter,
    /// How long it may take to finish. A supervisor never does, and gets no time.
    pub(super) grace: Duration,
}

/// The possible restarters of each root, the likeliest first.
pub fn suspects(plans: &[Plan], snapshot: &Snapshot) -> Vec<Suspect> {
    let roots = plans
        .iter()
        .flat_map(|plan| plan.roots().map(move |root| (plan, root)));
    roots
        .flat_map(|(plan, root)| suspects_of(plan, root, snapshot))
        .collect()
}

fn suspects_of(plan: &Plan, root: &Target, snapshot: &Snapshot) -> Vec<Suspect> {
    let (selector, service) = (plan.selector, &root.process);
    let mut suspects = Vec::new();
    let mut add = |restarter, grace| {
        suspects.push(Suspect {
            selector,
            restarter,
            grace,
        })
    };
    if let Some(supervisor) = supervisors::supervisor(snapshot, service)
        .or_else(|| supervisors::silent_systemd(snapshot, service))
    {
        add(supervisor, Duration::ZERO);
    }
    for launcher in scripts(snapshot, service) {
        let is_wrapper =
            plan.spared.contains_key(&launcher.id) || launcher.is_service_wrapper_of(service);
        let grace = if is_wrapper {
            WRAPPER_GRACE
        } else {
            SCRIPT_GRACE
        };
        add(
            script(snapshot, launcher, root.matched_by == Match::Listener),
            grace,
        );
    }
    if let Some(master) = snapshot.parent(service)
        && snapshot.same_program(master, service)
        && !snapshot.is_self_or_ancestor(master)
        && !(master.command.kind == Kind::Shell && master.runs_as_job(service))
    {
        add(
            supervisors::restarter(snapshot, master, None),
            WRAPPER_GRACE,
        );
    }
    suspects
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
    supervisors::restarter(
        snapshot,
        launcher,
        Some(StopCommand::EndScript { needs_any }),
    )
}

/// Gives the suspects their time, then warns of one that stays for each stopped port.
pub fn warn(mut suspects: Vec<Suspect>, reports: &mut [PortReport], emit: &Emit) {
    let stopped = reports.iter().filter(|report| report.failures.is_empty());
    let stopped = stopped
        .map(|report| report.plan.selector)
        .collect::<BTreeSet<_>>();
    suspects.retain(|suspect| stopped.contains(&suspect.selector));
    outwait(&mut suspects);
    if interrupts::received().is_some() {
        return;
    }
    for report in reports {
        let selector = report.plan.selector;
        if let Some(suspect) = suspects.iter().find(|suspect| suspect.selector == selector) {
            report.may_restart = true;
            let notice = Notice::MayRestart(suspect.restarter.clone());
            emit(Event::Noticed { selector, notice });
        }
    }
}

/// Names the children that the stopped scripts have left running.
pub fn name_children_left(reports: &[PortReport], later: &Snapshot, emit: &Emit) {
    for plan in reports
        .iter()
        .filter(|report| report.failures.is_empty())
        .map(|report| &report.plan)
    {
        let others = plan
            .other_children
            .iter()
            .filter(|child| plan.target(child.id).is_none());
        for child in others.filter_map(|child| later.get(child.id)) {
            let (selector, notice) = (plan.selector, Notice::LeftRunning(child.clone()));
            emit(Event::Noticed { selector, notice });
        }
    }
}

/// Drops the suspects that exit within their grace.
fn outwait(suspects: &mut Vec<Suspect>) {
    let ids = suspects.iter().map(Suspect::id).collect::<BTreeSet<_>>();
    let mut handles = ids
        .into_iter()
        .map(|id| (id, Handle::open(id)))
        .collect::<BTreeMap<_, _>>();
    let began = Instant::now();
    while let Some(grace) = suspects.iter().map(|suspect| suspect.grace).max() {
        let left = grace.saturating_sub(began.elapsed());
        for gone in sys::wait(&Vec::from_iter(handles.values()), left) {
            handles.remove(&gone);
        }
        suspects.retain(|suspect| handles.contains_key(&suspect.id()));
        if left.is_zero() || interrupts::received().is_some() {
            return;
        }
    }
}

impl Suspect {
    fn id(&self) -> Identity {
        self.restarter.process.id
    }
}
