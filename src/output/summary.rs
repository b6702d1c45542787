//! The lines that end a run.

use super::failures::Failures;
use super::line::Line;
use super::{requests, words};
use crate::cli::{Job, Settings};
use crate::model::Selector;
use crate::report::{Failure, Outcome, Report};

/// What there is to say of the report, beyond the events.
pub fn lines(report: &Report, settings: &Settings) -> Vec<Line> {
    let mut lines = Vec::from_iter(report.error.clone().map(Line::Error));
    for process in &report.unresponsive {
        lines.push(Line::Warning(format!(
            "gave up reading {process} after 1s, \
             so it may be a service too; it may be stuck on a slow mount"
        )));
    }
    for port in &report.ports {
        let selector = port.plan.selector;
        lines.extend(requests::line(port, settings));
        for failure in port
            .failures
            .iter()
            .filter(|failure| !matches!(failure, Failure::ScanFailed(_)))
        {
            let text = Failures { settings, selector }.describe(failure);
            lines.push(Line::Error(format!(
                "{}: {text}",
                words::selectors(&[selector], settings)
            )));
        }
    }
    lines.extend(nothing_runs(report, settings));
    lines
}

fn nothing_runs(report: &Report, settings: &Settings) -> Option<Line> {
    let idle = report
        .ports
        .iter()
        .filter(|port| port.outcome() == Outcome::NotRunning);
    let idle = idle.map(|port| port.plan.selector).collect::<Vec<_>>();
    if settings.job == Job::List || idle.is_empty() {
        return None;
    }
    let link = if idle == [Selector::Program] {
        "by the name"
    } else {
        "on"
    };
    let text = format!("nothing runs {link} {}", words::selectors(&idle, settings));
    if report.outcome() == Outcome::NotRunning && !settings.if_running {
        return Some(Line::Error(format!(
            "{text}; if that is fine, add --if-running"
        )));
    }
    Some(Line::Progress(text))
}
