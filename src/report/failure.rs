//! The ways in which a port is not stopped.

use std::sync::Arc;

use crate::model::{Process, Restarter, Socket};
use crate::plan::{Holding, Reason, Spared};

/// One cause of exit status 3.
#[derive(Clone, Debug)]
pub enum Failure {
    Denied(Arc<Process>),
    /// gstop would not signal what was asked for.
    Refused(Spared),
    TimedOut(Arc<Process>),
    /// A JVM that may have been the service has not finished its shutdown.
    StillClosing(Arc<Process>),
    SurvivedKill(Arc<Process>),
    /// gstop was interrupted: while this process was draining, or else before or after the stop.
    Interrupted(Option<Arc<Process>>),
    /// gstop could not look at the host, for this reason.
    ScanFailed(String),
    /// The service has been stopped, and turned out to be this supervisor's.
    Supervised(Restarter),
    /// A copy of the service still has connections on the port, as after a reload.
    OlderCopy(Arc<Process>),
    CameBack {
        process: Arc<Process>,
        parent: Option<Arc<Process>>,
        restarter: Option<Restarter>,
    },
    Held {
        holder: Arc<Process>,
        socket: Socket,
        remedy: Remedy,
    },
    HeldByUnknown {
        holding: Holding,
        is_root: bool,
    },
}

/// How to free a port from a holder that gstop has left alone.
#[derive(Clone, Debug)]
pub enum Remedy {
    /// Run gstop again, and pick it.
    Pick,
    /// It runs under a supervisor, which may undo a stop.
    Supervisor(Restarter),
    /// No flag makes gstop signal it.
    ByHand(Reason),
}
