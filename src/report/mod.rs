//! What happens during a run, for the output to tell.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::model::managers::Restarter;
use crate::model::snapshot::Process;
use crate::plan::Plan;
use crate::stop::schedule::Fate;
use crate::verify::verdict::Report;

/// A target, with the ports that it matched.
#[derive(Clone)]
pub struct Subject {
    pub process: Arc<Process>,
    pub ports: Vec<u16>,
}

pub enum Event {
    Planned(Plan),
    Asked {
        subject: Subject,
        signal: Signal,
    },
    /// The process ignores this signal; it got the fallback, if there is one.
    Ignored {
        subject: Subject,
        signal: Signal,
        fallback: Option<Signal>,
    },
    /// The clock runs from `since`, and these are the targets still alive.
    Waiting {
        since: Instant,
        subjects: Vec<Subject>,
    },
    KillIsNear {
        subject: Subject,
        left: Duration,
    },
    Killed(Subject),
    Concluded {
        subject: Subject,
        fate: Fate,
    },
    MayRestart {
        port: u16,
        restarter: Restarter,
    },
    /// A finding from outside the stop itself, as lines that are safe to print.
    Diagnosis(Vec<String>),
    Finished(Report),
}
