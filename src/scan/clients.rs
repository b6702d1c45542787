//! Who is connected to the ports.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{Scan, holders, sys};
use crate::model::SocketState::Established;
use crate::model::{Pid, Socket, socket_ids};
use crate::sys::End;

impl Scan<'_> {
    /// Notes which processes call a port and hold no server's end of it.
    pub(super) fn add_clients(&mut self) -> Result<()> {
        let of_port = |&port: &u16| (port, self.possible_clients(port));
        let mut suspects = BTreeMap::from_iter(self.ports.iter().map(of_port));
        suspects.retain(|_, pids| !pids.is_empty());
        if suspects.is_empty() {
            return Ok(());
        }
        let served = sys::sockets(&[Established], End::Local, &self.ports)?;
        let calls = self.calls_to(&served)?;
        for (port, pids) in suspects {
            let to_port = socket_ids(calls.iter().filter(|call| call.remote.port() == port));
            let callers = holders::among(self.reader, pids, to_port)?;
            // A service that drains beside a newer one has no listener, and may be calling itself.
            let ends = socket_ids(served.iter().filter(|socket| socket.local.port() == port));
            let servers = holders::among(self.reader, callers.iter().copied().collect(), ends)?;
            let clients = &callers - &servers;
            self.snapshot
                .clients
                .extend(clients.iter().map(|&pid| (port, pid)));
            self.add(clients)?;
        }
        Ok(())
    }

    /// The processes that could otherwise be targets or, if all clients are wanted, every one.
    fn possible_clients(&self, port: u16) -> Vec<Pid> {
        let snapshot = &self.snapshot;
        let servers = snapshot
            .sockets_on(port)
            .flat_map(|socket| snapshot.holders(socket));
        let mut cleared = snapshot.self_and_ancestor_pids();
        cleared.extend(servers.map(|server| server.id.pid));
        let mut suspects = if self.extras.all_clients {
            self.table.all()
        } else {
            let relevant = self.select(|process| {
                self.query.has_evidence(process) || self.cache.tracked_family.contains(&process.id)
            });
            relevant.iter().map(|process| process.id.pid).collect()
        };
        suspects.retain(|pid| !cleared.contains(pid));
        suspects
    }

    /// The clients' ends of these connections, which leaves out calls to other hosts.
    fn calls_to(&self, served: &[Socket]) -> Result<Vec<Socket>> {
        if served.is_empty() {
            return Ok(Vec::new());
        }
        let ends = BTreeSet::from_iter(served.iter().map(|end| (end.remote, end.local)));
        let mut calls = sys::sockets(&[Established], End::Remote, &self.ports)?;
        calls.retain(|call| ends.contains(&(call.local, call.remote)));
        Ok(calls)
    }
}
