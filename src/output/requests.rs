//! The requests that were dropped, with a cure where a fact shows one.

use super::line::Line;
use super::words::{count, selectors};
use crate::cli::Settings;
use crate::model::{FIRST_DUMP, Policy};
use crate::report::{Activity, Diagnosis, NoDump, PortReport, Requests};

const LATE: &str = "came after the signal: take the host out of its load balancer first";

/// A warning if requests were dropped. gstop never says that none was.
pub fn line(report: &PortReport, settings: &Settings) -> Option<Line> {
    let requests = report.requests.filter(|_| report.dropped() > 0)?;
    let Requests { cut, late, .. } = requests;
    let after = if cut > 0 {
        requests.cut_after
    } else {
        requests.late_after
    };
    let facts = format!(
        "{}: about {} {} dropped{}, {:.1}s after the signal",
        selectors(&[report.plan.selector], settings),
        count(cut + late, "request"),
        if cut + late == 1 { "was" } else { "were" },
        if requests.is_blind {
            ", perhaps more"
        } else {
            ""
        },
        after.as_secs_f64(),
    );
    let cure = (cut > 0)
        .then(|| cure(report, requests, settings.policy))
        .flatten();
    let late = match (cut, late) {
        (_, 0) => None,
        (0, 1) => Some(format!("it {LATE}")),
        (0, _) => Some(format!("they {LATE}")),
        _ => Some(format!("{late} of them {LATE}")),
    };
    let parts = [Some(facts), cure.map(str::to_owned), late];
    Some(Line::Alert(
        Vec::from_iter(parts.into_iter().flatten()).join("; "),
    ))
}

/// What would have saved the requests that were in flight at the signal.
fn cure(report: &PortReport, requests: Requests, policy: Policy) -> Option<&'static str> {
    let has_jvm = report
        .plan
        .targets()
        .any(|target| target.listens() && target.process.command.runs_jvm());
    let mut before_the_loss = report
        .diagnoses
        .iter()
        .filter(|dump| dump.after <= requests.cut_after);
    if report.was_killed_by(requests.cut_after, policy) {
        let was_draining = report.had_time_to_drain && !before_the_loss.any(shows_no_drain);
        was_draining.then_some("SIGKILL came first: raise --timeout")
    } else if has_jvm && requests.cut_after < FIRST_DUMP {
        Some("if this is Spring Boot, check that server.shutdown=graceful")
    } else {
        before_the_loss.any(shows_spring_waiting).then_some(
            "Spring had waited for them: see below what held them up, \
             or else raise spring.lifecycle.timeout-per-shutdown-phase",
        )
    }
}

/// As with a JVM that is out of heap or in a deadlock.
fn shows_no_drain(diagnosis: &Diagnosis) -> bool {
    match &diagnosis.finding {
        Ok(threads) => threads.hooks.is_none() || !threads.deadlock.is_empty(),
        Err(cause) => *cause == NoDump::NoAnswer,
    }
}

fn shows_spring_waiting(diagnosis: &Diagnosis) -> bool {
    let threads = diagnosis
        .finding
        .iter()
        .filter(|threads| threads.deadlock.is_empty());
    let mut hooks = threads.flat_map(|threads| threads.hooks.iter().flatten());
    hooks.any(|hook| hook.activity == Activity::Draining)
}
