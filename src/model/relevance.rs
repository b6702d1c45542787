//! Which processes bear on a query. The scan reads these, and the plan asks about no others.

use std::sync::Arc;

use super::{Claim, Command, INIT, Process, Query, Snapshot, Socket, claim, programs};

/// What ties a socket's holder to its port, from weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tie {
    None,
    /// Its environment has the port.
    Hint,
    /// It declares the port or is picked, or descends from a process that does.
    Declared,
}

impl Query {
    /// Whether a process is worth describing, by what its command line and environment show.
    pub fn concerns(&self, command: &Command, claim: Option<Claim>) -> bool {
        self.is_claimed_by(command, claim)
            || self
                .name
                .as_ref()
                .is_some_and(|name| name.concerns(command))
            || (self.any && self.is_every_port() && command.is_started_as_java())
    }

    /// Whether the process is picked, or claims one of the ports or passes it on.
    pub fn has_evidence(&self, process: &Process) -> bool {
        self.picks(process) || self.is_claimed_by(&process.command, process.claim)
    }

    /// Whether it may be a service that is starting or closing on a port that is `wanted`.
    pub fn may_be_starting(&self, process: &Process, wanted: impl Fn(u16) -> bool) -> bool {
        let command = &process.command;
        let has_hint = if self.picks_program() {
            self.picks(process)
        } else {
            command.runs_jvm() && process.hinted_port().is_some_and(&wanted)
        };
        // The app that Maven starts may have the name, which Maven itself need not have.
        (has_hint || claim::carried_ports(command).any(wanted))
            && process.declared_port().is_none()
            && !programs::is_build_daemon(command)
    }

    fn is_claimed_by(&self, command: &Command, claim: Option<Claim>) -> bool {
        claim.is_some_and(|claim| self.covers(claim.port))
            || claim::carried_ports(command).any(|port| self.covers(port))
    }

    /// Whether its descendants may be part of a service.
    ///
    /// Those of a manager, a caller or `tmux` are left out: they can be most of the host.
    pub fn may_head_service(
        &self,
        snapshot: &Snapshot,
        process: &Process,
        holds_socket: bool,
    ) -> bool {
        let command = &process.command;
        let may_head = if holds_socket {
            process.id.pid != INIT || self.has_evidence(process)
        } else {
            self.has_evidence(process)
                && (self.picks(process) || !programs::is_carrier(command))
                && !snapshot.is_self_or_ancestor(process)
        };
        may_head && programs::manager(command).is_none()
    }

    /// What ties this holder to the socket's port.
    pub fn tie(&self, snapshot: &Snapshot, socket: &Socket, holder: &Process) -> Tie {
        let port = Some(socket.local.port()).filter(|&port| self.covers(port));
        let declares = |process: &Process| {
            (port.is_some() && process.declared_port() == port) || self.picks(process)
        };
        let vouches =
            |above: &Arc<Process>| declares(above) && self.may_head_service(snapshot, above, false);
        if declares(holder) || snapshot.ancestors(holder).any(vouches) {
            Tie::Declared
        } else if port.is_some() && holder.hinted_port() == port {
            Tie::Hint
        } else {
            Tie::None
        }
    }
}
