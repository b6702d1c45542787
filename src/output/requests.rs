//! What became of the requests, with the likely cause of a loss and its cure.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::line::Line;
use super::words::{count, selectors};
use crate::cli::Settings;
use crate::model::Polite;
use crate::report::{PortReport, Requests};

/// Spring cannot have waited for requests that it drops sooner than this.
const AT_ONCE: Duration = Duration::from_secs(1);
/// Without a graceful shutdown, Tomcat still gives busy threads a few seconds.
const AFTER_A_WAIT: Duration = Duration::from_secs(5);

const GRACEFUL: &str = "set server.shutdown=graceful";
const PHASE: &str = "raise spring.lifecycle.timeout-per-shutdown-phase";

/// A warning if requests were lost, a note if some were answered, and else nothing.
pub fn line(report: &PortReport, settings: &Settings) -> Option<Line> {
    let requests = report.requests?;
    let selector = selectors(&[report.plan.selector], settings);
    if requests.unanswered > 0 {
        let lost = count(requests.unanswered, "request");
        let seen = "the client had spoken last, and the connection closed with nothing more sent";
        return Some(Line::Alert(format!(
            "{selector}: {lost} went unanswered ({seen}); {}",
            cause(report, requests, settings)
        )));
    }
    (requests.answered > 0).then(|| {
        Line::Progress(format!(
            "{selector}: {} in flight got an answer",
            count(requests.answered, "request")
        ))
    })
}

fn cause(report: &PortReport, requests: Requests, settings: &Settings) -> String {
    let is_jvm = report
        .plan
        .roots()
        .any(|root| root.process.command.runs_jvm());
    let after = format!("{:.1}s", requests.lost_after.as_secs_f64());
    // A service may drop its requests early, and hang afterwards.
    let was_cut_by_kill = report.has_kill() && requests.lost_after >= settings.policy.timeout;
    if settings.policy.polite == Polite::Given(Signal::SIGKILL) {
        "SIGKILL gives no time: leave --signal out".to_owned()
    } else if was_cut_by_kill {
        "SIGKILL came first: raise --timeout".to_owned()
    } else if !is_jvm {
        format!(
            "the service dropped its work after {after}: \
             have it finish its requests before it exits"
        )
    } else if requests.lost_after < AT_ONCE {
        format!("the app did not wait: {GRACEFUL}")
    } else if requests.lost_after < AFTER_A_WAIT {
        format!("the app gave up after {after}: {GRACEFUL} or, if that is set, {PHASE}")
    } else {
        format!("the app gave up after {after}: {PHASE}")
    }
}
