//! One run, from the first look to the report.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::cli::{Job, Settings, Verbosity};
use crate::event::Event;
use crate::host::{Identity, Pid, Snapshot, Socket, Uid};
use crate::plan::{self, Plan};
use crate::stop::Stop;
use crate::survey::{Depth, Holders, Survey};
use crate::sys::{self, Interrupts, Side};
use crate::verdict::{self, Failure, PortReport, Report};

/// A process that is exiting loses its descriptor list before its sockets close; a large heap takes this long.
const CLOSING_TIME: Duration = Duration::from_millis(500);
const CLOSING_PERIOD: Duration = Duration::from_millis(10);
const SETTLE_PERIOD: Duration = Duration::from_millis(100);

pub fn run(settings: &Settings, interrupts: &Interrupts, emit: &mut dyn FnMut(Event)) -> Report {
    let mut report = Report::default();
    if let Err(error) = fill(&mut report.ports, settings, interrupts, emit) {
        let error: String = format!("{error:#}");
        if report.ports.is_empty() {
            let nothing = Snapshot::new(Pid::this());
            report.ports.extend(
                settings
                    .ports
                    .iter()
                    .map(|&port| unjudged(Plan::new(&nothing, port, settings.reach))),
            );
        }
        report.ports.iter_mut().for_each(|port| port.failures.push(Failure::Blind(error.clone())));
        report.error = Some(error);
    }
    report.interrupted_by = interrupts.received();
    report
}

fn fill(
    reports: &mut Vec<PortReport>,
    settings: &Settings,
    interrupts: &Interrupts,
    emit: &mut dyn FnMut(Event),
) -> Result<()> {
    let mut survey = Survey::new(&settings.ports)?;
    let holders: Holders = match settings.job {
        _ if settings.reach.any => Holders::All,
        Job::List => Holders::Declarers,
        Job::Stop | Job::DryRun => Holders::Unexplained,
    };
    let depth = Depth {
        holders,
        all_clients: settings.verbosity == Verbosity::Verbose && settings.job != Job::List,
    };
    let mut snapshot: Snapshot = survey.look(depth)?;
    let ports: BTreeSet<u16> = if settings.ports.is_empty() {
        plan::ports_in_use(&snapshot)
    } else {
        settings.ports.clone()
    };
    let mut plans: Vec<Plan> =
        ports.into_iter().map(|port| Plan::new(&snapshot, port, settings.reach)).collect();
    if settings.job == Job::List {
        reports.extend(plans.into_iter().map(unjudged));
        return Ok(());
    }

    // Under --any, the look has already found every heir of a socket and every worker.
    let parents = plans
        .iter()
        .flat_map(|plan| plan.targets.values())
        .filter(|target| settings.reach.tree || (target.listens && !settings.reach.any));
    survey.add_descendants(
        &mut snapshot,
        &parents.map(|target| target.process.id).collect::<Vec<Identity>>(),
    )?;
    for plan in &mut plans {
        plan.extend(&snapshot, settings.reach);
        emit(Event::Planned(plan.clone()));
    }
    let stopping: BTreeSet<Identity> =
        plans.iter().flat_map(|plan| plan.targets.keys().copied()).collect();
    if settings.job == Job::DryRun {
        reports.extend(plans.into_iter().map(|plan| PortReport {
            failures: verdict::foreseen(&plan, &snapshot, &stopping),
            ..unjudged(plan)
        }));
        return Ok(());
    }

    if interrupts.received().is_some() {
        reports.extend(plans.into_iter().map(|plan| PortReport {
            failures: vec![Failure::Interrupted(None)],
            ..unjudged(plan)
        }));
        return Ok(());
    }

    if stopping.is_empty() {
        reports.extend(plans.into_iter().map(unjudged));
    } else {
        reports
            .extend(Stop::new(settings, &mut survey, snapshot, plans, emit).carry_out(interrupts));
        snapshot = survey.look(Depth::default())?;
    }
    confirm(reports, &mut survey, snapshot, settings, interrupts)
}

fn unjudged(plan: Plan) -> PortReport {
    PortReport { plan, fates: BTreeMap::new(), signals: BTreeMap::new(), failures: Vec::new() }
}

/// The last look, repeated for as long as `--settle` asks.
fn confirm(
    reports: &mut [PortReport],
    survey: &mut Survey<'_>,
    mut snapshot: Snapshot,
    settings: &Settings,
    interrupts: &Interrupts,
) -> Result<()> {
    let mut open: Vec<&mut PortReport> =
        reports.iter_mut().filter(|report| report.failures.is_empty()).collect();
    let began = Instant::now();
    loop {
        if outwait_closing_listeners(&snapshot, &settings.ports)? {
            snapshot = survey.look(Depth::default())?;
        }
        for report in &mut open {
            report.failures = verdict::obstacles(&report.plan, &snapshot);
        }
        let left: Duration = settings.settle.saturating_sub(began.elapsed());
        if left.is_zero()
            || open.is_empty()
            || open.iter().any(|report| !report.failures.is_empty())
        {
            return Ok(());
        }
        sys::wait(&[], interrupts.wake(), left.min(SETTLE_PERIOD).min(settings.policy.interval));
        if interrupts.received().is_some() {
            open.iter_mut().for_each(|report| report.failures.push(Failure::Interrupted(None)));
            return Ok(());
        }
        snapshot = survey.look(Depth::default())?;
    }
}

/// Waits for listeners whose holder gstop should have been able to see. Returns whether there were any.
fn outwait_closing_listeners(snapshot: &Snapshot, ports: &BTreeSet<u16>) -> Result<bool> {
    let is_closing = |listener: &&Socket| -> bool {
        snapshot.is_unheld(listener)
            && (Uid::effective().is_root() || listener.user == Some(Uid::effective()))
    };
    let closing: Vec<&Socket> = snapshot.listeners.iter().filter(is_closing).collect();
    let began = Instant::now();
    while !closing.is_empty()
        && began.elapsed() < CLOSING_TIME
        && sys::sockets(Side::Listening, ports)?
            .iter()
            .any(|open| closing.iter().any(|listener| listener.id == open.id))
    {
        std::thread::sleep(CLOSING_PERIOD);
    }
    Ok(!closing.is_empty())
}
