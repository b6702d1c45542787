//! The lines that end a run.

use std::collections::BTreeMap;

use super::failures::Failures;
use super::line::Line;
use super::{advice, diagnosis, requests, words};
use crate::cli::{Job, Settings};
use crate::model::text::{printable, printable_path};
use crate::model::{PidChoice, Process, Query, Selector};
use crate::report::{Failure, Outcome, PortReport, Report};

const MAX_NEAR_MISSES: usize = 5;

/// What there is to say of the report, beyond the events.
pub fn lines(report: &Report, settings: &Settings) -> Vec<Line> {
    let mut lines = Vec::from_iter(report.error.clone().map(Line::Error));
    for process in &report.unresponsive {
        lines.push(Line::Warning(format!(
            "gave up reading {process} after 1s, and cannot tell if it is a service; \
             it may be stuck on a slow mount"
        )));
    }
    for port in &report.ports {
        lines.extend(requests::line(port, settings));
        let line = if port.dropped() > 0 {
            Line::Alert
        } else {
            Line::Warning
        };
        lines.extend(port.diagnoses.iter().map(diagnosis::text).map(line));
        let selector = port.plan.selector;
        let is_own = |failure: &&Failure| !matches!(failure, Failure::ScanFailed(_));
        for failure in port.failures.iter().filter(is_own) {
            let line = Line::Error(Failures { settings, selector }.describe(failure));
            lines.push(line.about(&words::selectors(&[selector], settings)));
        }
    }
    lines.extend(near_misses(report, settings));
    lines.extend(nothing_runs(report, settings));
    if report.any_shows_more {
        lines.push(Line::Progress(
            "no service has its port in --server.port or SERVER_PORT; add --any to see the rest"
                .to_owned(),
        ));
    }
    lines
}

fn idle_ports(report: &Report) -> impl Iterator<Item = &PortReport> {
    let ports = report.ports.iter();
    ports.filter(|port| port.outcome() == Outcome::NotRunning)
}

fn near_misses(report: &Report, settings: &Settings) -> Vec<Line> {
    let near = idle_ports(report)
        .flat_map(|port| &port.plan.near_misses)
        .map(|process| (process.id, process));
    let near = BTreeMap::from_iter(near);
    let shown = near.values().take(MAX_NEAR_MISSES);
    let mut lines = Vec::from_iter(shown.map(|process| near_miss(process, settings)));
    if near.len() > MAX_NEAR_MISSES {
        lines.push(Line::Alert(format!(
            "and {} more like these",
            near.len() - MAX_NEAR_MISSES
        )));
    }
    lines
}

fn near_miss(process: &Process, settings: &Settings) -> Line {
    let folder = words::folder(process).unwrap_or("a container or an unknown folder".to_owned());
    let unpicked = Settings {
        query: Query::default(),
        ..settings.clone()
    };
    let command = advice::gstop_for_install(&unpicked, process);
    let name = settings.query.name.as_ref();
    let pattern = name.and_then(|name| name.for_any_version(&process.command));
    let hint = pattern.map(|name| format!("; the name '{}' fits any version", printable(&name)));
    Line::Alert(format!(
        "did you mean {process}, which runs from {folder}? To stop it, run `{command}`{}",
        hint.unwrap_or_default()
    ))
}

fn nothing_runs(report: &Report, settings: &Settings) -> Option<Line> {
    // A management port has no targets, and is freed by the stop on the service's own port.
    let is_any_running = report.outcome() != Outcome::NotRunning;
    let idle = idle_ports(report).filter(|port| port.plan.holdings.is_empty() || !is_any_running);
    let idle = Vec::from_iter(idle.map(|port| port.plan.selector));
    if settings.job == Job::List || idle.is_empty() {
        return None;
    }
    let label = words::selectors(&idle, settings);
    let Query { pid, folder, .. } = &settings.query;
    let text = match (idle[0], pid, folder) {
        (Selector::Port(_), ..) => format!("nothing runs on {label}"),
        (_, Some(PidChoice { pid: None, .. }), _) => {
            format!("nothing runs: {label} is missing or empty")
        }
        (_, Some(choice), _) => {
            let place = if choice.file.is_some() {
                "the process in "
            } else {
                ""
            };
            format!("nothing runs: {place}{label} has gone, or is another program")
        }
        (_, _, Some(folder)) => format!(
            "nothing runs by the name {label} in {}",
            printable_path(&folder.written)
        ),
        _ => format!("nothing runs by the name {label}"),
    };
    if !is_any_running && !settings.if_running {
        return Some(Line::Error(format!(
            "{text}; if that is fine, add --if-running"
        )));
    }
    Some(Line::Progress(text))
}
