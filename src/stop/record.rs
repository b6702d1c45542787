//! All that a stop knows of one target, on however many ports.

use std::collections::BTreeSet;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::work::Work;
use crate::model::{Pid, Policy, Polite, Selector, StopSignals};
use crate::plan::{Plan, Role, Target};
use crate::report::{Fate, Hold};

/// How far the stop of a target has got.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Unasked,
    Asked(Signal),
    Killed { at: Duration },
    Over { fate: Fate, at: Duration },
}

/// One target: what the plans say of it, what has been observed, and what has been done.
pub struct Record {
    pub target: Target,
    pub selectors: Vec<Selector>,
    /// The processes, each by its live thread, whose sockets on `ports` make up its work.
    pub holders: BTreeSet<Pid>,
    pub ports: BTreeSet<u16>,
    /// When it became a target.
    pub since: Duration,
    pub work: Work,
    pub state: State,
    /// Why the last step has left it unasked.
    pub hold: Option<Hold>,
    /// The signals that it has got, but for SIGCONT.
    pub sent: Vec<Signal>,
    /// Whether it was asked only at the last call.
    pub was_asked_late: bool,
}

impl Record {
    /// The record of a target that is in no plan yet.
    pub fn new(target: &Target, now: Duration) -> Self {
        Self {
            target: target.clone(),
            selectors: Vec::new(),
            holders: BTreeSet::new(),
            ports: BTreeSet::new(),
            since: now,
            work: Work::Unknown,
            state: State::Unasked,
            hold: None,
            sent: Vec::new(),
            was_asked_late: false,
        }
    }

    /// Whether it is a server that had most of the timeout to drain in.
    pub fn had_time_to_drain(&self, policy: Policy) -> bool {
        let Target { process, role, .. } = &self.target;
        let is_handled = policy
            .first_signal(process)
            .is_some_and(|signal| signal != Signal::SIGKILL && !process.signals.ignores(signal));
        let is_in_time = match role {
            Role::Root => !process.is_launcher(),
            _ => self.target.is_launched && self.target.listens() && !self.was_asked_late,
        };
        is_handled && is_in_time
    }

    /// Takes in its place in one plan. It is a member if it is one in any.
    pub fn add(&mut self, plan: &Plan, ports: &BTreeSet<u16>, target: &Target, polite: Polite) {
        if self.selectors.is_empty() {
            self.target = target.clone();
        }
        self.selectors.push(plan.selector);
        self.target.listeners.extend(&target.listeners);
        let id = target.process.id;
        if target.role != Role::Root {
            let listeners = std::mem::take(&mut self.target.listeners);
            self.target = Target {
                listeners,
                ..target.clone()
            };
            self.holders.insert(target.process.live_thread);
        } else if polite == Polite::Usual && !plan.service_of(id).any(Target::listens) {
            // The service may be draining already.
            let service = plan.service_of(id).map(|own| own.process.live_thread);
            self.holders.extend(service);
        } else {
            return;
        }
        // A server that nobody has asked goes on accepting, so its requests are not waited for.
        self.ports
            .extend(ports.iter().filter(|_| !target.is_launched));
    }

    /// Whether it is a server with two signals of its own, and has had one that may make it reload.
    pub fn may_reload(&self, polite: Polite) -> bool {
        let StopSignals { first, last_call } = self.target.process.stop_signals;
        polite == Polite::Usual && first != last_call && matches!(self.state, State::Asked(_))
    }

    /// Whether the wait for it goes on.
    pub fn is_waiting(&self) -> bool {
        self.fate().is_none()
    }

    /// How the wait for it ended, if it has.
    pub fn fate(&self) -> Option<Fate> {
        match self.state {
            State::Over { fate, .. } => Some(fate),
            _ => None,
        }
    }
}
