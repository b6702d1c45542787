//! Who is spared whatever the flags and the evidence.

use std::sync::Arc;

use super::evidence::Evidence;
use crate::model::{Distrust, Doubt, INIT, Process, programs};

/// Why a process is left alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Caller,
    OtherNetwork,
    Manager,
    Client,
    /// Reading it blocked, so gstop does not know what it is.
    Unresponsive,
    /// It is not the program that the name, the folder or the PID picks.
    OtherName,
    /// A supervisor would start it again.
    Supervised,
    /// The name alone fits programs in several folders.
    SeveralInstalls,
    Uncertain(Doubt),
    UntrustedPidFile(Distrust),
    Carrier,
    Wrapper,
    Bystander,
    /// It serves the port with no evidence. The one reason that `--any` lifts.
    Undeclared,
}

impl<'a> Evidence<'a> {
    /// The reason for which a process can be neither a root nor a member.
    pub fn exclusion(&self, process: &Process) -> Option<Reason> {
        // Before callers, as PID 1 is one too, and what helps is the manager's own stop command.
        if self.is_manager(process) {
            Some(Reason::Manager)
        } else if self.is_caller(process) {
            Some(Reason::Caller)
        } else if process.is_unresponsive {
            Some(Reason::Unresponsive)
        } else if self.query.picks_by_pid(process) {
            None
        } else if self.serves(process) {
            // It holds a socket in our namespace, so ignore `/proc/PID/ns/net`.
            None
        } else if process.in_other_network {
            Some(Reason::OtherNetwork)
        } else {
            self.is_client(process).then_some(Reason::Client)
        }
    }

    /// The reason for which it cannot be a root, whatever its evidence.
    pub fn reason_to_spare(&self, process: &Process) -> Option<Reason> {
        let is_other_program = self.query.picks_program() && !self.query.picks(process);
        self.exclusion(process)
            .or(is_other_program.then_some(Reason::OtherName))
    }

    /// Whether it is gstop, an ancestor, another run of an ancestor's script, or in the pipeline.
    pub fn is_caller(&self, process: &Process) -> bool {
        if process.id.pid == self.snapshot.own_pid {
            return true;
        }
        // A PID is exact, so another run of a caller's script is not spared for that.
        if self.query.picks_by_pid(process) {
            return self.snapshot.is_self_or_ancestor(process)
                || self.snapshot.pipeline.contains(&process.id.pid);
        }
        // A service may call gstop to restart itself. That spares neither it nor its like.
        if self.is_plainly_the_service(process) {
            return false;
        }
        self.snapshot.pipeline.contains(&process.id.pid)
            || self.snapshot.self_and_ancestors().any(|caller| {
                caller.id == process.id
                    || (self.runs_script_of(caller, process)
                        && !self.is_plainly_the_service(caller))
            })
    }

    /// Whether it is connected to the port. A worker that calls its own service does not count.
    pub fn is_client(&self, process: &Process) -> bool {
        let is_connected = self
            .selector
            .port()
            .is_some_and(|port| self.snapshot.clients.contains(&(port, process.id.pid)));
        is_connected
            && !self
                .snapshot
                .ancestors(process)
                .any(|above| self.serves(above) && self.snapshot.same_program(above, process))
    }

    /// The ancestors below the nearest caller: what gstop's callers start is not a service's.
    pub fn lineage(
        &self,
        process: &Process,
    ) -> impl Iterator<Item = &'a Arc<Process>> + use<'a, '_> {
        self.snapshot
            .ancestors(process)
            .take_while(|ancestor| !self.is_caller(ancestor))
    }

    fn is_manager(&self, process: &Process) -> bool {
        let is_service = self.query.pid.is_none()
            && (self.declares_or_is_picked(process) || self.is_plainly_the_service(process));
        programs::manager(&process.command).is_some() || (process.id.pid == INIT && !is_service)
    }

    fn is_plainly_the_service(&self, process: &Process) -> bool {
        self.serves(process) && self.claims(process)
    }

    fn runs_script_of(&self, caller: &Process, process: &Process) -> bool {
        if !caller.command.kind.runs_scripts() || !process.command.kind.runs_scripts() {
            return false;
        }
        if caller.command.has_script() {
            return caller.runs_script_of(process);
        }
        // The subshells of `sh -c '...'`.
        caller.command.words().nth(1).is_some()
            && caller.command.words().eq(process.command.words())
    }
}
