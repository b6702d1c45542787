//! One run, from the first look to the report.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::cli::{Job, Settings, Verbosity};
use crate::model::snapshot::{Identity, Pid, Snapshot};
use crate::plan::{self, Plan};
use crate::report::Event;
use crate::scan::{Depth, Holders, Survey};
use crate::stop::Stop;
use crate::sys::Interrupts;
use crate::verify::last_look;
use crate::verify::verdict::{self, Failure, PortReport, Report};

pub fn run(settings: &Settings, interrupts: &Interrupts, emit: &mut dyn FnMut(Event)) -> Report {
    let mut ports: Vec<PortReport> = Vec::new();
    let error = fill(&mut ports, settings, interrupts, emit)
        .err()
        .map(|error| format!("{error:#}"));
    if let Some(error) = &error {
        if ports.is_empty() {
            let nothing = Snapshot::new(Pid::this());
            ports.extend(
                settings
                    .ports
                    .iter()
                    .map(|&port| Plan::new(&nothing, port, settings.reach).into()),
            );
        }
        ports
            .iter_mut()
            .for_each(|port| port.failures.push(Failure::Blind(error.clone())));
    }
    Report {
        ports,
        error,
        interrupted_by: interrupts.received(),
    }
}

/// Fills `reports` as it goes, so that an error at the last look does not lose what was stopped.
fn fill(
    reports: &mut Vec<PortReport>,
    settings: &Settings,
    interrupts: &Interrupts,
    emit: &mut dyn FnMut(Event),
) -> Result<()> {
    let mut survey = Survey::new(&settings.ports)?;
    let (mut snapshot, plans) = first_look(&mut survey, settings)?;
    if settings.job == Job::List {
        reports.extend(plans.into_iter().map(PortReport::from));
        return Ok(());
    }
    plans
        .iter()
        .for_each(|plan| emit(Event::Planned(plan.clone())));
    let stopping: BTreeSet<Identity> = plans
        .iter()
        .flat_map(|plan| plan.targets.keys().copied())
        .collect();
    if settings.job == Job::DryRun {
        let foresee = |plan: Plan| PortReport {
            failures: verdict::foreseen(&plan, &snapshot, &stopping),
            ..plan.into()
        };
        reports.extend(plans.into_iter().map(foresee));
        return Ok(());
    }
    if interrupts.received().is_some() {
        let abandon = |plan: Plan| PortReport {
            failures: vec![Failure::Interrupted(None)],
            ..plan.into()
        };
        reports.extend(plans.into_iter().map(abandon));
        return Ok(());
    }

    if stopping.is_empty() {
        reports.extend(plans.into_iter().map(PortReport::from));
    } else {
        reports
            .extend(Stop::new(settings, &mut survey, snapshot, plans, emit).carry_out(interrupts));
        snapshot = survey.look(Depth::default())?;
    }
    last_look::confirm(reports, &mut survey, snapshot, settings, interrupts)
}

fn first_look(survey: &mut Survey<'_>, settings: &Settings) -> Result<(Snapshot, Vec<Plan>)> {
    let (reach, is_list) = (settings.reach, settings.job == Job::List);
    let holders = match (reach.any, is_list) {
        (true, _) => Holders::All,
        (_, true) => Holders::Declarers,
        _ => Holders::Unexplained,
    };
    let all_clients = settings.verbosity == Verbosity::Verbose && !is_list;
    let mut snapshot = survey.look(Depth {
        holders,
        all_clients,
    })?;
    let ports = if settings.ports.is_empty() {
        &plan::ports_in_use(&snapshot)
    } else {
        &settings.ports
    };
    let mut plans: Vec<Plan> = ports
        .iter()
        .map(|&port| Plan::new(&snapshot, port, reach))
        .collect();
    if !is_list {
        // Under --any, the look has already found every heir of a socket and every worker.
        let targets = plans.iter().flat_map(|plan| plan.targets.values());
        let parents = targets.filter(|target| reach.tree || (target.listens && !reach.any));
        survey.add_descendants(
            &mut snapshot,
            &Vec::from_iter(parents.map(|target| target.process.id)),
        )?;
        plans
            .iter_mut()
            .for_each(|plan| plan.extend(&snapshot, reach));
    }
    Ok((snapshot, plans))
}
