//! The events and results of a run, as data. `output` words them.

mod diagnosis;
mod event;
mod failure;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use diagnosis::{Activity, Culprit, Diagnosis, Hook, NoDump, Stack, Threads};
pub use event::{Emit, Event, Hold, Notice, Step, TickRate, Traffic, Wait};
pub use failure::{Failure, Remedy};
use nix::sys::signal::Signal;

use crate::model::{Identity, Policy, Process};
use crate::plan::Plan;

/// How the wait for one target ended. Times count from the first signal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Exited {
        after: Duration,
    },
    Killed {
        after: Duration,
    },
    /// Alive at a timeout that no SIGKILL follows.
    TimedOut,
    SurvivedKill,
    /// gstop may not signal it, or the root of its service.
    Denied,
}

/// An estimate of the requests that a stop has dropped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Requests {
    /// Those that were in flight at the polite signal.
    pub cut: usize,
    /// When the last of those was closed.
    pub cut_after: Duration,
    /// Those that came after the signal.
    pub late: usize,
    pub late_after: Duration,
    /// When the last connection closed, if any did.
    pub last_closed: Option<Duration>,
    /// Whether there is a sign that gstop could not see what became of some.
    pub is_blind: bool,
    /// Whether a connection has outlived the stop.
    pub is_any_left_open: bool,
}

impl Requests {
    /// The estimate. Where gstop was blind it never says that there were none.
    pub fn dropped(&self) -> Option<usize> {
        Some(self.cut + self.late).filter(|&count| count > 0 || !self.is_blind)
    }
}

/// What a port or a run comes to. The highest of a run's ports decides its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    NotRunning,
    Running,
    Stopped,
    Killed,
    Failed,
}

/// The result for one port, or for a program alone.
pub struct PortReport {
    pub plan: Plan,
    /// No entry for a target that gstop did not wait for to the end.
    pub fates: BTreeMap<Identity, Fate>,
    /// What was sent to each target, but for SIGCONT.
    pub signals: BTreeMap<Identity, Vec<Signal>>,
    /// Absent if there was no stop, or gstop could not watch it.
    pub requests: Option<Requests>,
    /// Whether gstop has warned of a restarter.
    pub may_restart: bool,
    /// Whether a server was asked before the last call and did not ignore it, or was draining already.
    pub had_time_to_drain: bool,
    pub diagnoses: Vec<Diagnosis>,
    pub failures: Vec<Failure>,
}

impl From<Plan> for PortReport {
    fn from(plan: Plan) -> Self {
        Self {
            plan,
            fates: BTreeMap::new(),
            signals: BTreeMap::new(),
            requests: None,
            may_restart: false,
            had_time_to_drain: false,
            diagnoses: Vec::new(),
            failures: Vec::new(),
        }
    }
}

impl PortReport {
    /// What the port comes to.
    pub fn outcome(&self) -> Outcome {
        if !self.failures.is_empty() {
            Outcome::Failed
        } else if !self.plan.has_targets() {
            Outcome::NotRunning
        } else if self.fates.is_empty() {
            Outcome::Running
        } else if self.has_kill() {
            Outcome::Killed
        } else {
            Outcome::Stopped
        }
    }

    /// Takes in the count. A connection that SIGKILL closed may have had a request that it missed.
    pub fn set_requests(&mut self, requests: Option<Requests>, policy: Policy) {
        self.requests = requests.map(|mut requests| {
            let closed = requests.last_closed;
            requests.is_blind |= closed.is_some_and(|at| self.was_killed_by(at, policy));
            requests
        });
    }

    /// How many requests are known to have been dropped.
    pub fn dropped(&self) -> usize {
        self.requests.map_or(0, |count| count.cut + count.late)
    }

    /// Whether a target had been killed at this time.
    pub fn was_killed_by(&self, time: Duration, policy: Policy) -> bool {
        self.has_kill() && (time >= policy.timeout || policy.kills_at_once())
    }

    /// Whether a target ended by SIGKILL.
    fn has_kill(&self) -> bool {
        self.fates
            .values()
            .any(|fate| matches!(fate, Fate::Killed { .. }))
    }
}

/// The result of a run.
#[derive(Default)]
pub struct Report {
    pub ports: Vec<PortReport>,
    /// What kept gstop from looking at the host. Every port has then failed by it.
    pub error: Option<String>,
    pub interrupted_by: Option<Signal>,
    /// Whether a list is empty, and would not be with `--any`.
    pub any_shows_more: bool,
    /// The processes that gstop gave up reading.
    pub unresponsive: Vec<Arc<Process>>,
}

impl Report {
    /// What the run comes to.
    pub fn outcome(&self) -> Outcome {
        if self.error.is_some() {
            return Outcome::Failed;
        }
        self.ports
            .iter()
            .map(PortReport::outcome)
            .max()
            .unwrap_or(Outcome::NotRunning)
    }
}
