//! How the user wants a stop to be carried out.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::Process;

/// How long SIGKILL may take. Freeing a large heap is slow.
pub const KILL_WAIT: Duration = Duration::from_secs(5);
/// When a JVM's threads are first dumped.
pub const FIRST_DUMP: Duration = Duration::from_secs(5);
/// How long before the timeout a stuck process is given notice, so that it can be examined.
const MAX_NOTICE: Duration = Duration::from_secs(2);

/// Which signal asks a process to stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Polite {
    /// The program's own: SIGTERM for most.
    Usual,
    Given(Signal),
    /// None: gstop only waits.
    Nothing,
}

/// How a stop is carried out.
#[derive(Clone, Copy)]
pub struct Policy {
    pub polite: Polite,
    pub timeout: Duration,
    pub interval: Duration,
    /// Whether SIGKILL may follow the timeout.
    pub may_kill: bool,
    /// Whether a JVM is examined at the timeout even where it does not.
    pub dump_requested: bool,
}

impl Policy {
    /// Whether SIGKILL follows the timeout.
    pub fn kills(&self) -> bool {
        self.may_kill && self.polite != Polite::Nothing
    }

    /// The signal that asks this process to stop, if any does.
    pub fn first_signal(&self, process: &Process) -> Option<Signal> {
        match self.polite {
            Polite::Usual => Some(process.stop_signals.first),
            Polite::Given(signal) => Some(signal),
            Polite::Nothing => None,
        }
    }

    /// Whether the first signal is SIGKILL.
    pub fn kills_at_once(&self) -> bool {
        self.polite == Polite::Given(Signal::SIGKILL)
    }

    /// Whether gstop may attach to a JVM. Where it only waits, that takes `--dump`.
    pub fn may_attach(&self) -> bool {
        self.polite != Polite::Nothing || self.dump_requested
    }

    /// When whatever has not been asked is asked, so that nothing is killed unasked.
    pub fn last_call(&self) -> Duration {
        self.timeout - self.tenth()
    }

    /// How long before the timeout the last call comes, and how long an idle connection is spared.
    pub fn tenth(&self) -> Duration {
        self.timeout / 10
    }

    /// When a process that is still there is examined.
    pub fn notice(&self) -> Duration {
        self.timeout - MAX_NOTICE.min(self.timeout / 2)
    }
}
