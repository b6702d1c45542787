//! Signals one target.

use std::sync::Arc;

use nix::sys::signal::Signal;

use crate::model::Process;
use crate::plan::Target;
use crate::report::{Step, Subject};
use crate::sys::{self, Handle, ProcStat};

/// What the loop needs to reach one target. Its state is in the schedule.
pub struct Recipient {
    pub subject: Subject,
    pub handle: Handle,
    /// Whether it is a target only for what it runs or holds, which an `exec` changes.
    is_provisional: bool,
    /// The signals that it has got, but for SIGCONT.
    pub sent: Vec<Signal>,
}

impl Recipient {
    /// Takes a handle on the target.
    pub fn to(target: &Target) -> Self {
        let subject = Subject {
            process: Arc::clone(&target.process),
            selectors: Vec::new(),
        };
        Self {
            subject,
            handle: Handle::open(target.process.id),
            is_provisional: target.is_provisional(),
            sent: Vec::new(),
        }
    }

    /// Takes in what the plan has made of it since.
    pub fn update(&mut self, target: &Target) {
        self.subject.process = Arc::clone(&target.process);
        self.is_provisional &= target.is_provisional();
    }

    /// Whether it has run `exec` since the plan saw it, and so may no longer be a member.
    pub fn has_changed(&self) -> bool {
        let Process { id, stat, .. } = &*self.subject.process;
        let has_run_exec = |now: ProcStat| now.id == *id && now.stat.has_run_exec_since(stat);
        self.is_provisional && sys::stat(id.pid).is_ok_and(|now| now.is_some_and(has_run_exec))
    }

    /// Sends the polite signal, or SIGTERM if the process ignores that one.
    pub fn ask(&mut self, signal: Signal) -> nix::Result<Step> {
        let status = sys::status(self.subject.process.id.pid);
        let ignores = |signal: Signal| {
            status
                .as_ref()
                .is_some_and(|status| status.signals.ignores(signal))
        };
        let fallback = (ignores(signal) && !ignores(Signal::SIGTERM)).then_some(Signal::SIGTERM);
        self.send(fallback.unwrap_or(signal))?;
        // A suspended process runs no handler until it is continued.
        let _ = self.handle.signal(Signal::SIGCONT);
        Ok(if ignores(signal) {
            Step::Ignored { signal, fallback }
        } else {
            Step::Asked(signal)
        })
    }

    /// Sends a signal, and records it.
    pub fn send(&mut self, signal: Signal) -> nix::Result<()> {
        self.handle.signal(signal)?;
        self.sent.push(signal);
        Ok(())
    }
}
