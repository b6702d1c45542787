//! Who is connected to the ports.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Look, Purpose, holders};
use crate::model::SocketState::Established;
use crate::model::{Pid, Socket, socket_ids};
use crate::sys::{self, End};

impl Look<'_> {
    /// Notes which processes call a port and hold no server's end of it.
    pub(super) fn add_clients(&mut self) -> Result<()> {
        let suspects = self.possible_clients();
        if suspects.is_empty() || self.query.is_name_alone() {
            return Ok(());
        }
        let served = sys::sockets(&[Established], End::Local, &self.query.ports)?;
        let calls = self.calls_to(&served)?;
        for port in calls
            .iter()
            .map(|call| call.remote.port())
            .collect::<BTreeSet<_>>()
        {
            let to_port = socket_ids(calls.iter().filter(|call| call.remote.port() == port));
            let callers = holders::among(self.reader, suspects.clone(), to_port)?;
            // A service that drains beside a newer one has no listener, and may be calling itself.
            let ends = socket_ids(served.iter().filter(|socket| socket.local.port() == port));
            let servers = holders::among(self.reader, callers.iter().copied().collect(), ends)?;
            self.snapshot
                .clients
                .extend(callers.difference(&servers).map(|&pid| (port, pid)));
        }
        self.add(
            self.snapshot
                .clients
                .iter()
                .map(|&(_, pid)| pid)
                .collect::<Vec<_>>(),
        )
    }

    /// The processes that could otherwise be targets; in a verbose stop, all.
    fn possible_clients(&self) -> Vec<Pid> {
        let cleared = &self.snapshot.holder_pids() | &self.snapshot.self_and_ancestor_pids();
        let mut suspects = match self.purpose {
            Purpose::VerboseStop => self.table.all(),
            _ => {
                let relevant = self.select(|process| {
                    process.declared_port().is_some()
                        || self.memory.tracked_family.contains(&process.id)
                });
                relevant.iter().map(|process| process.id.pid).collect()
            }
        };
        suspects.retain(|pid| !cleared.contains(pid));
        suspects
    }

    /// The clients' ends of these connections, which leaves out calls to other hosts.
    fn calls_to(&self, served: &[Socket]) -> Result<Vec<Socket>> {
        if served.is_empty() {
            return Ok(Vec::new());
        }
        let ends = served
            .iter()
            .map(|socket| (socket.remote, socket.local))
            .collect::<BTreeSet<_>>();
        let mut calls = sys::sockets(&[Established], End::Remote, &self.query.ports)?;
        calls.retain(|call| ends.contains(&(call.local, call.remote)));
        Ok(calls)
    }
}
