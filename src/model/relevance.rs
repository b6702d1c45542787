//! Which processes bear on a query. The scan reads these, and the plan asks about no others.

use std::sync::Arc;

use super::{Claim, Command, INIT, Process, Query, Snapshot, Socket, claim, programs};

/// How costly a socket's holder is to find, from least to most.
///
/// Any process may share a socket. Without `--any`, the search for holders ends at the first rank
/// that has one, and the look after the stop finds whoever is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HolderRank {
    /// It declares the port or is picked, or descends from a process that does.
    Evident,
    Java,
    Other,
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

    /// The best rank among a socket's known holders.
    pub fn best_rank(&self, snapshot: &Snapshot, socket: &Socket) -> Option<HolderRank> {
        let holders = snapshot.holders(socket);
        holders
            .map(|holder| self.rank(snapshot, socket, holder))
            .min()
    }

    /// The holders of a socket that count: those of the best rank, with their descendants.
    pub fn counted_holders(&self, snapshot: &Snapshot, socket: &Socket) -> Vec<Arc<Process>> {
        let best = self.best_rank(snapshot, socket);
        let is_best = |process: &Process| {
            snapshot.holdings.contains(&(socket.id, process.id.pid))
                && Some(self.rank(snapshot, socket, process)) == best
        };
        let counted = snapshot.holders(socket).filter(|holder| {
            self.any
                || is_best(holder)
                || snapshot
                    .ancestors(holder)
                    .any(|above| is_best(above) && self.may_head_service(snapshot, above, true))
        });
        counted.cloned().collect()
    }

    fn rank(&self, snapshot: &Snapshot, socket: &Socket, holder: &Process) -> HolderRank {
        let port = socket.local.port();
        let is_evident = |process: &Process| {
            (self.covers(port) && process.declared_port() == Some(port)) || self.picks(process)
        };
        let mut above = snapshot.ancestors(holder);
        if is_evident(holder)
            || above.any(|head| is_evident(head) && self.may_head_service(snapshot, head, false))
        {
            HolderRank::Evident
        } else if holder.command.is_started_as_java() {
            HolderRank::Java
        } else {
            HolderRank::Other
        }
    }
}
