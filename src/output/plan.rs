//! A plan as lines: the result of a dry run, and the details of a stop.

use super::advice::gstop_for;
use super::line::Line;
use super::words;
use crate::cli::{Job, Settings};
use crate::model::{INIT, Polite};
use crate::plan::{Phase, Plan, PossibleService, Role, Target};

/// Each decision with its reason.
pub fn lines(plan: &Plan, settings: &Settings) -> Vec<Line> {
    let mut lines = Vec::new();
    for target in plan.targets_in_order() {
        let process = &target.process;
        let (what, why) = (
            intention(target, settings),
            words::matched_by(target.matched_by),
        );
        lines.push(decision(format!("{what}: {why}"), settings));
        if process.id.pid == INIT {
            lines.push(Line::Warning(format!(
                "when {process} exits, this container ends, and gstop with it"
            )));
        }
    }
    for child in &plan.other_children {
        let text = format!("leave {child} running: only --tree stops a script's children");
        lines.push(decision(text, settings));
    }
    let shows_decisions = settings.job == Job::DryRun && !settings.json;
    // A refusal is an error, and printed at the end.
    for spared in plan.spared.values().filter(|spared| !spared.is_refused) {
        let why = words::why_spared(spared.reason, &spared.process, settings);
        let text = format!("{}: {why}", spared.process);
        if spared.is_surprising && !shows_decisions {
            lines.push(Line::Warning(format!("sparing {text}")));
        } else {
            lines.push(decision(format!("spare {text}"), settings));
        }
    }
    // A stop names these as it waits.
    if settings.job == Job::DryRun {
        let possible = plan.possible_services.iter();
        lines.extend(possible.map(|possible| possible_line(possible, settings)));
    }
    lines
}

fn decision(text: String, settings: &Settings) -> Line {
    match settings.job {
        Job::DryRun => Line::Result(format!("would {text}")),
        _ => Line::Detail(format!("will {text}")),
    }
}

fn possible_line(possible: &PossibleService, settings: &Settings) -> Line {
    if possible.left.is_zero() {
        return Line::Warning(gave_up(possible, settings));
    }
    decision(format!("wait for {}", possible_service(possible)), settings)
}

fn intention(target: &Target, settings: &Settings) -> String {
    let process = &target.process;
    match target.role {
        _ if settings.policy.polite == Polite::Nothing => format!("wait for {process}"),
        Role::Root => format!("stop {process}"),
        Role::Member { .. } if target.is_launched => format!("then stop {process}"),
        Role::Member { parent, .. } => format!("stop {process} if it outlives PID {}", parent.pid),
    }
}

/// The process, and why it may be the service.
pub fn possible_service(possible: &PossibleService) -> String {
    let state = match possible.phase {
        Phase::Forked => "the calling script has just started",
        Phase::Starting => "may be starting on this port",
        Phase::Closing => "is already shutting down",
    };
    format!("{}, which {state}", possible.process)
}

/// The warning that gstop no longer waits for a process that may be the service.
pub fn gave_up(possible: &PossibleService, settings: &Settings) -> String {
    let process = &possible.process;
    let command = gstop_for(settings, process);
    format!(
        "{process} may be meant for this port but does not have it open, so gstop does not count \
         it as the service and leaves it running; if it should stop, run `{command}`"
    )
}
