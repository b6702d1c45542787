//! Events and the final report, as lines.

use nix::sys::signal::Signal;

use super::{Line, words};
use crate::cli::{Job, Settings};
use crate::model::snapshot::INIT;
use crate::plan::{Plan, Role};
use crate::report::{Event, Subject};
use crate::stop::schedule::Fate;
use crate::verify::verdict::{Failure, Outcome, Report};

pub fn event(event: &Event, settings: &Settings) -> Vec<Line> {
    let about = |subject: &Subject, text: String| -> String {
        format!("{}: {text}", words::ports(&subject.ports))
    };
    let timeout = words::span(settings.policy.timeout);
    let line: Line = match event {
        Event::Planned(plan) => return planned(plan, settings),
        Event::Asked { subject, signal } => Line::Progress(about(
            subject,
            format!("sent {signal} to {}; timeout {timeout}", subject.process),
        )),
        Event::Ignored {
            subject,
            signal,
            fallback,
        } => {
            let consequence = match fallback {
                Some(fallback) => format!("sent {fallback} instead; timeout {timeout}"),
                None => format!(
                    "unless it exits by itself, the wait will last the whole timeout of {timeout}"
                ),
            };
            let also = if fallback.is_none() && *signal != Signal::SIGTERM {
                " and SIGTERM"
            } else {
                ""
            };
            Line::Warning(about(
                subject,
                format!("{} ignores {signal}{also}; {consequence}", subject.process),
            ))
        }
        Event::Killed(subject) => {
            let text = about(
                subject,
                format!(
                    "sent SIGKILL to {}; its unfinished work is lost",
                    subject.process
                ),
            );
            if settings.fail_on_kill {
                Line::Error(text)
            } else {
                Line::Warning(text)
            }
        }
        Event::Concluded {
            subject,
            fate: fate @ (Fate::Exited { after } | Fate::Killed { after }),
        } => {
            let verb = if matches!(fate, Fate::Killed { .. }) {
                "killed"
            } else {
                "stopped"
            };
            Line::Result(about(
                subject,
                format!(
                    "{verb} {} after {:.2}s",
                    subject.process,
                    after.as_secs_f64()
                ),
            ))
        }
        Event::MayRestart { port, restarter } => Line::Warning(format!(
            "port {port}: {} started the service and may restart it; to prevent that, run `{}`",
            restarter.process, restarter.command
        )),
        Event::Diagnosis(lines) => Line::Warning(lines.join("\n    ")),
        Event::Concluded { .. }
        | Event::KillIsNear { .. }
        | Event::Waiting { .. }
        | Event::Finished(_) => {
            return Vec::new();
        }
    };
    vec![line]
}

fn planned(plan: &Plan, settings: &Settings) -> Vec<Line> {
    let port = plan.port;
    let (line, will): (fn(String) -> Line, &str) = if settings.job == Job::DryRun {
        (Line::Result, "would")
    } else {
        (Line::Detail, "will")
    };
    let mut lines: Vec<Line> = Vec::new();
    for target in plan.targets.values() {
        let (process, why) = (&target.process, words::matched_by(target.matched_by).1);
        lines.push(line(match target.role {
            Role::Service => format!("port {port}: {will} stop {process}: {why}"),
            Role::Worker { master } => {
                format!(
                    "port {port}: {will} wait for {process}, a worker of PID {}: {why}",
                    master.pid
                )
            }
            Role::Offspring => {
                format!("port {port}: {will} stop {process} after the service: {why}")
            }
        }));
        if process.id.pid == INIT {
            lines.push(Line::Warning(format!(
                "port {port}: when {process} exits, this container ends, and gstop with it"
            )));
        }
    }
    let spared = plan.spared.values();
    lines.extend(spared.map(|spared| {
        line(format!(
            "port {port}: {will} spare {}: {}",
            spared.process,
            words::reason(spared.reason).1
        ))
    }));
    lines
}

pub fn report(report: &Report, settings: &Settings) -> Vec<Line> {
    let mut lines: Vec<Line> = report.error.iter().cloned().map(Line::Error).collect();
    for port in &report.ports {
        let failures = port
            .failures
            .iter()
            .filter(|failure| !matches!(failure, Failure::Blind(_)));
        let number = port.plan.port;
        lines.extend(failures.map(|failure| {
            Line::Error(format!(
                "port {number}: {}",
                words::failure(failure, number, settings)
            ))
        }));
    }
    let idle = report
        .ports
        .iter()
        .filter(|port| port.outcome() == Outcome::NotRunning);
    let idle: Vec<u16> = idle.map(|port| port.plan.port).collect();
    if settings.job != Job::List && !idle.is_empty() {
        let text = format!("nothing runs on {}", words::ports(&idle));
        lines.push(match report.outcome() {
            Outcome::NotRunning if !settings.if_running => {
                Line::Error(format!("{text}; if that is fine, add --if-running"))
            }
            _ => Line::Progress(text),
        });
    }
    lines
}
