//! The requests that were dropped, with the likely cause and its cure.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::line::Line;
use super::words::{count, selectors};
use crate::cli::Settings;
use crate::model::Polite;
use crate::report::{Diagnosis, Finding, Hang, PortReport, Requests};

/// Spring cannot have waited for requests that it drops sooner than this.
const AT_ONCE: Duration = Duration::from_secs(1);
/// Without a graceful shutdown, Tomcat still gives busy threads a few seconds.
const AFTER_A_WAIT: Duration = Duration::from_secs(5);

const GRACEFUL: &str = "set server.shutdown=graceful";
const PHASE: &str = "raise spring.lifecycle.timeout-per-shutdown-phase";
const LATE: &str = "came after the signal: take the host out of its load balancer first";

/// A warning if requests were dropped. gstop never says that none was.
pub fn line(report: &PortReport, diagnoses: &[Diagnosis], settings: &Settings) -> Option<Line> {
    let requests = report.requests?;
    let dropped = requests.dropped().filter(|&dropped| dropped > 0)?;
    let own = diagnoses
        .iter()
        .filter(|diagnosis| report.plan.target(diagnosis.jvm.id).is_some());
    let findings = Vec::from_iter(own.map(|diagnosis| &diagnosis.finding));
    let causes = match requests {
        Requests { cut: 0, .. } => format!("{} {LATE}", if dropped == 1 { "it" } else { "they" }),
        Requests { late: 0, .. } => cause(report, requests, &findings, settings),
        Requests { late, .. } => format!(
            "{}; {late} of them {LATE}",
            cause(report, requests, &findings, settings)
        ),
    };
    Some(Line::Alert(format!(
        "{}: about {} {} dropped{}; {causes}",
        selectors(&[report.plan.selector], settings),
        count(dropped, "request"),
        if dropped == 1 { "was" } else { "were" },
        if requests.is_blind {
            ", perhaps more"
        } else {
            ""
        },
    )))
}

/// Why the requests that were in flight at the signal were dropped.
fn cause(
    report: &PortReport,
    requests: Requests,
    findings: &[&Finding],
    settings: &Settings,
) -> String {
    let is_jvm = report
        .plan
        .roots()
        .any(|root| root.process.command.runs_jvm());
    let after = format!("{:.1}s", requests.cut_after.as_secs_f64());
    // A service may drop its requests early, and hang afterwards.
    let was_cut_by_kill = report.has_kill() && requests.cut_after >= settings.policy.timeout;
    let has = |test: fn(&Finding) -> bool| findings.iter().any(|finding| test(finding));
    if settings.policy.polite == Polite::Given(Signal::SIGKILL) {
        "SIGKILL gives no time: leave --signal out".to_owned()
    } else if was_cut_by_kill && has(shows_no_drain) {
        "the JVM was not seen to drain, so more time may not help".to_owned()
    } else if was_cut_by_kill {
        "SIGKILL came first: raise --timeout".to_owned()
    } else if has(shows_stuck_requests) {
        format!("they were still running when the app gave up on them after {after}")
    } else if !is_jvm {
        format!(
            "the service closed them after {after}: check that it finishes its requests before it exits"
        )
    } else if requests.cut_after < AT_ONCE {
        format!("the app seems not to wait for them: in Spring Boot, {GRACEFUL}")
    } else if requests.cut_after < AFTER_A_WAIT {
        format!(
            "the app seems to give up after {after}: in Spring Boot, {GRACEFUL} or, if that is set, {PHASE}"
        )
    } else {
        format!("the app seems to give up after {after}: in Spring Boot, {PHASE}")
    }
}

/// As with a JVM that is out of heap.
fn shows_no_drain(finding: &Finding) -> bool {
    matches!(
        finding,
        Finding::NoAnswer
            | Finding::Dumped {
                hang: Hang::NotShuttingDown(_),
                ..
            }
    )
}

fn shows_stuck_requests(finding: &Finding) -> bool {
    matches!(finding, Finding::Dumped { hang: Hang::Requests { culprits, .. }, .. } if !culprits.is_empty())
}
