//! What the user can do next.

use crate::model::programs::Manager;
use crate::model::{Name, Restarter};
use crate::plan::Reason;

/// How to free a port from a holder that gstop has left alone.
#[derive(Clone, Debug)]
pub enum Remedy {
    /// Run gstop with this `--name`.
    Name(Name),
    /// Run gstop with `--any`.
    Any,
    /// The holder runs under a supervisor, which would undo a stop.
    Supervisor(Restarter),
    /// The holder is itself a manager, or else PID 1.
    Manager(Option<Manager>),
    /// No flag makes gstop signal it.
    ByHand(Reason),
}
