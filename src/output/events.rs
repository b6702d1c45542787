//! What happens during a run, as lines.

use std::slice;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::advice::stop_restarter;
use super::line::Line;
use super::{plan, words};
use crate::cli::Settings;
use crate::model::{Process, Restarter, Selector};
use crate::plan::{Phase, PossibleService};
use crate::report::{Event, Fate, Notice, Step};

/// The lines for one event, each with the ports or the name that it is about.
pub fn lines(event: &Event, settings: &Settings) -> Vec<Line> {
    let (selectors, lines) = match event {
        Event::Planned(plan) => (slice::from_ref(&plan.selector), plan::lines(plan, settings)),
        Event::Noticed { selector, notice } => (
            slice::from_ref(selector),
            vec![notice_line(notice, *selector, settings)],
        ),
        Event::Stopping {
            process,
            selectors,
            step,
        } => (
            selectors.as_slice(),
            Vec::from_iter(step_line(*step, process, settings)),
        ),
        Event::Waiting { .. } | Event::Tick(_) | Event::Finished(_) => return Vec::new(),
    };
    if lines.is_empty() {
        return lines;
    }
    let label = words::selectors(selectors, settings);
    lines.into_iter().map(|line| line.about(&label)).collect()
}

fn step_line(step: Step, process: &Process, settings: &Settings) -> Option<Line> {
    let timeout = words::span(settings.policy.timeout);
    Some(match step {
        Step::AlreadyDraining => Line::Progress(format!(
            "{process} is already draining, so its signal waits for its connections; \
             timeout {timeout}"
        )),
        Step::Asked(signal) => {
            Line::Progress(format!("sent {signal} to {process}; timeout {timeout}"))
        }
        Step::Ignored { signal, fallback } => {
            Line::Warning(format!("{process} {}", ignores(signal, fallback, &timeout)))
        }
        Step::Killed => {
            let text = format!("sent SIGKILL to {process}; any unfinished work is lost");
            if settings.fail_on_kill {
                Line::Error(text)
            } else {
                Line::Alert(text)
            }
        }
        Step::Concluded(Fate::Exited { after }) => ended("stopped", process, after),
        Step::Concluded(Fate::Killed { after }) => ended("killed", process, after),
        Step::Concluded(_) | Step::TimeoutIsNear => return None,
    })
}

fn notice_line(notice: &Notice, selector: Selector, settings: &Settings) -> Line {
    match notice {
        Notice::Awaiting { possible, limit } => awaiting(possible, *limit),
        Notice::GaveUp(possible) => Line::Warning(plan::gave_up(possible, settings)),
        Notice::LeftRunning(child) => Line::Warning(format!(
            "the script has left {child} running; with --tree, gstop stops a script's children too"
        )),
        Notice::MayRestart(restarter) => Line::Alert(may_restart(restarter, settings, selector)),
    }
}

fn ended(verb: &str, process: &Process, after: Duration) -> Line {
    Line::Result(format!(
        "{verb} {process} after {:.2}s",
        after.as_secs_f64()
    ))
}

fn awaiting(possible: &PossibleService, limit: Duration) -> Line {
    let seconds = limit.as_secs_f64().ceil();
    let text = format!(
        "waiting up to {seconds}s for {}",
        plan::possible_service(possible)
    );
    match possible.phase {
        // Over before anyone would notice.
        Phase::Forked => Line::Detail(text),
        Phase::Starting | Phase::Closing => Line::Progress(text),
    }
}

fn ignores(signal: Signal, fallback: Option<Signal>, timeout: &str) -> String {
    if let Some(fallback) = fallback {
        return format!("ignores {signal}; sent {fallback} instead; timeout {timeout}");
    }
    let also = match signal {
        Signal::SIGTERM => "",
        _ => " and SIGTERM",
    };
    format!(
        "ignores {signal}{also}; unless it exits by itself, \
         the wait will last the whole timeout of {timeout}"
    )
}

fn may_restart(restarter: &Restarter, settings: &Settings, selector: Selector) -> String {
    let next = match stop_restarter(restarter, settings, selector) {
        _ if restarter.is_silent_systemd() => {
            ", and `systemctl show` gave no answer on whether it restarts it".to_owned()
        }
        Some(command) => format!("; to prevent that, run `{command}`"),
        None => String::new(),
    };
    format!(
        "the service may restart: {}{next}",
        words::restarter(restarter)
    )
}
