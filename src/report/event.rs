//! What happens during a run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::{Fate, Report};
use crate::model::{Policy, Process, Restarter, Selector};
use crate::plan::{Plan, PossibleService};

/// Where events go. It never blocks.
pub type Emit = Arc<dyn Fn(Event) + Send + Sync>;

/// Why a target has not been asked yet.
#[derive(Clone, Debug)]
pub enum Hold {
    /// This target above it is in charge while it lives.
    Above(Arc<Process>),
    /// It reads the output of a target that still runs.
    Writer,
    /// It is the turn of this younger program.
    Turn(Arc<Process>),
    AlreadyStopping,
    /// Its connections are open, or its sockets have yet to be read.
    Sockets,
    /// It gets time to act on a signal from above, or to exit by itself.
    Until(Duration),
}

/// The wait on one port.
#[derive(Default)]
pub struct Wait {
    /// The targets that are still alive.
    pub processes: Vec<Arc<Process>>,
    /// The servers below a launcher that gstop has not signalled.
    pub unasked: Vec<(Arc<Process>, Hold)>,
}

/// When a wait shows that it is still going on.
#[derive(Clone, Copy)]
pub struct TickRate {
    pub first: Duration,
    pub every: Duration,
}

/// The connections that are open on a port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Traffic {
    pub open: usize,
    /// Those on which the client has spoken last. Absent where the kernel does not tell.
    pub in_flight: Option<usize>,
}

/// Something for the output to print.
pub enum Event {
    Planned(Plan),
    Noticed {
        selector: Selector,
        notice: Notice,
    },
    Stopping {
        process: Arc<Process>,
        selectors: Vec<Selector>,
        step: Step,
    },
    /// The clock runs from `since`, and these are the targets still alive.
    Waiting {
        since: Instant,
        policy: Policy,
        waits: BTreeMap<Selector, Wait>,
    },
    /// Time has passed. It comes with the traffic of each port for which it is known.
    Tick(BTreeMap<Selector, Traffic>),
    Finished(Report),
}

/// News of a process that is no target.
pub enum Notice {
    /// Nothing matches yet, and gstop waits for this process for `limit` at most.
    Awaiting {
        possible: PossibleService,
        limit: Duration,
    },
    /// The process may still turn out to be the service.
    GaveUp(PossibleService),
    /// A script has been stopped, and this child of it has not.
    LeftRunning(Arc<Process>),
    MayRestart(Restarter),
}

/// A step in the stop of one target.
#[derive(Clone, Copy)]
pub enum Step {
    /// A root has connections and no listener, so its signal waits.
    AlreadyDraining,
    Asked(Signal),
    /// The process ignores this signal; it got the fallback, if there is one.
    Ignored {
        signal: Signal,
        fallback: Option<Signal>,
    },
    /// The last chance to learn why the process is stuck.
    TimeoutIsNear,
    Killed,
    Concluded(Fate),
}
