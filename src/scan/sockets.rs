//! The sockets on the ports, and who holds them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::reader::Part;
use super::{Look, holders};
use crate::model::SocketState::{Bound, Established, Listening};
use crate::model::{Pid, Process, Query, Snapshot, Socket, SocketId, overlaps, socket_ids};
use crate::sys::{self, End};

/// Whether a socket had closed before the snapshot could find its holder.
pub fn socket_closed_during_scan(snapshot: &Snapshot, query: &Query) -> Result<bool> {
    Ok(!socket_ids(snapshot.unclaimed_sockets()).is_subset(&still_open(snapshot, query)?))
}

/// Those of the snapshot's sockets with no known holder that are open now.
pub fn still_open(snapshot: &Snapshot, query: &Query) -> Result<BTreeSet<SocketId>> {
    let states = snapshot
        .unclaimed_sockets()
        .map(|socket| socket.state)
        .collect::<Vec<_>>();
    if states.is_empty() {
        return Ok(BTreeSet::new());
    }
    let open = socket_ids(&sys::sockets(&states, End::Local, &query.ports)?);
    Ok(&open & &socket_ids(snapshot.unclaimed_sockets()))
}

impl Look<'_> {
    /// Adds the ports' listeners and, for a port that has none, its connections and bound sockets.
    pub(super) fn add_sockets(&mut self) -> Result<()> {
        if self.query.is_name_alone() {
            return Ok(());
        }
        self.snapshot.sockets = sys::sockets(&[Listening], End::Local, &self.query.ports)?;
        let listened = self
            .snapshot
            .sockets
            .iter()
            .map(|socket| socket.local.port())
            .collect::<BTreeSet<_>>();
        let mut unlistened = &self.query.ports - &listened;
        if !unlistened.is_empty() {
            self.snapshot.ephemeral_ports = sys::ephemeral_ports();
        }
        // The kernel walks all its sockets to find these, so a port that had none is left out.
        if let Some(at_first) = &self.memory.unlistened {
            unlistened.retain(|port| at_first.get(port) == Some(&true));
        }
        if !unlistened.is_empty() {
            self.snapshot.sockets.extend(other_sockets(&unlistened)?);
        }
        let has_sockets = |port| (port, self.snapshot.sockets_on(port).next().is_some());
        self.memory
            .unlistened
            .get_or_insert_with(|| unlistened.into_iter().map(has_sockets).collect());
        Ok(())
    }

    /// Finds the holders of the sockets, with their families.
    ///
    /// Reading every process's descriptors is the costliest step, so the likely holders come first.
    pub(super) fn add_holders(&mut self) -> Result<()> {
        self.check_claimants()?;
        self.add_families()?;
        if self.query.any {
            // Any process may share a socket with the holder that is known.
            let unsearched = &socket_ids(&self.snapshot.sockets) - &self.memory.sockets;
            self.search(Self::everyone, unsearched)?;
        }
        if !self.query.is_every_port() {
            self.search(|look| look.jvms.clone(), self.unexplained())?;
            self.search(Self::everyone, self.unexplained())?;
        }
        self.memory.sockets = socket_ids(&self.snapshot.sockets);
        self.add_families()
    }

    /// Notes which of the snapshot's sockets these processes hold.
    pub(super) fn check(&mut self, processes: &[Arc<Process>]) -> Result<()> {
        self.check_for(processes, socket_ids(&self.snapshot.sockets))
    }

    /// Adds the listeners that these processes have on other ports than those asked for.
    pub(super) fn add_other_listeners(&mut self, processes: &[Arc<Process>]) -> Result<()> {
        if processes.is_empty() {
            return Ok(());
        }
        let known = socket_ids(&self.snapshot.sockets);
        let mut others = sys::sockets(&[Listening], End::Local, &BTreeSet::new())?;
        others.retain(|socket| {
            !self.query.covers(socket.local.port()) && !known.contains(&socket.id)
        });
        self.check_for(processes, socket_ids(&others))?;
        others.retain(|socket| self.snapshot.holders(socket).next().is_some());
        self.snapshot.sockets.extend(others);
        Ok(())
    }

    /// Checks the processes that claim a port, have the name, or mattered at the last look.
    fn check_claimants(&mut self) -> Result<()> {
        if self.query.is_name_alone() {
            self.add_other_listeners(&self.select(|process| self.query.names(process)))?;
        }
        let all = Arc::new(socket_ids(&self.snapshot.sockets));
        let mut by_port = BTreeMap::<u16, Arc<BTreeSet<SocketId>>>::new();
        let mut questions = Vec::new();
        for process in self.snapshot.processes.values() {
            if self.query.names(process) || self.memory.tracked_family.contains(&process.id) {
                questions.push((Arc::clone(process), Arc::clone(&all)));
            } else if let Some(claim) = process.claim {
                // Asking for its own port's sockets only lets the read stop once it has found them.
                let own = by_port
                    .entry(claim.port)
                    .or_insert_with(|| Arc::new(socket_ids(self.snapshot.sockets_on(claim.port))));
                questions.push((Arc::clone(process), Arc::clone(own)));
            }
        }
        self.record(questions)
    }

    fn unexplained(&self) -> BTreeSet<SocketId> {
        socket_ids(self.snapshot.unclaimed_sockets())
    }

    /// Every process, the known holders first and then the newest, with the live thread of each
    /// that has lost its main one.
    fn everyone(&self) -> Vec<Pid> {
        let holders = self.snapshot.holder_pids();
        let first = self.select(|process| {
            holders.contains(&process.id.pid) || process.live_thread != process.id.pid
        });
        first
            .iter()
            .map(|process| process.live_thread)
            .chain(self.table.all().into_iter().rev())
            .collect()
    }

    /// Adds those of the suspects that hold one of the `wanted` sockets.
    fn search(
        &mut self,
        suspects: fn(&Self) -> Vec<Pid>,
        wanted: BTreeSet<SocketId>,
    ) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let suspects = suspects(self);
        let holders = holders::among(self.reader, suspects, wanted)?;
        self.add(holders.iter().copied())?;
        // Read again now that each has its start tick, in case a PID has changed hands.
        let holders = self.select(|process| holders.contains(&process.live_thread));
        for holder in &holders {
            self.checked.remove(&holder.id.pid);
        }
        self.check(&holders)
    }

    /// Notes which of the `wanted` sockets these processes hold.
    fn check_for(&mut self, processes: &[Arc<Process>], wanted: BTreeSet<SocketId>) -> Result<()> {
        let wanted = Arc::new(wanted);
        let questions = processes
            .iter()
            .map(|process| (Arc::clone(process), Arc::clone(&wanted)));
        self.record(questions.collect())
    }

    /// Reads each process's descriptors for the sockets that it is paired with, once a look.
    fn record(&mut self, questions: Vec<(Arc<Process>, Arc<BTreeSet<SocketId>>)>) -> Result<()> {
        let mut open = BTreeMap::new();
        for (process, wanted) in questions {
            let asked = self.checked.get(&process.id.pid);
            if !wanted.is_empty() && asked.is_none_or(|asked| !wanted.is_subset(asked)) {
                self.checked.insert(process.id.pid, Arc::clone(&wanted));
                open.insert(process.id.pid, (process.live_thread, wanted));
            }
        }
        let pids = Vec::from_iter(open.keys().copied());
        let answers = self
            .reader
            .read_each(Part::Records, pids, move |pid, progress| {
                let (thread, wanted) = &open[&pid];
                Some((pid, sys::held_sockets(*thread, wanted, || progress.beat())))
            })?;
        for (pid, held) in answers {
            match held {
                Some(held) => self
                    .snapshot
                    .holdings
                    .extend(held.into_keys().map(|socket| (socket, pid))),
                None => _ = self.snapshot.hidden_descriptors.insert(pid),
            }
        }
        Ok(())
    }
}

/// The connections and bound sockets on these ports, but for calls to a listener of this host.
fn other_sockets(ports: &BTreeSet<u16>) -> Result<Vec<Socket>> {
    let mut sockets = sys::sockets(&[Established, Bound], End::Local, ports)?;
    sockets.retain(Socket::has_id);
    if !sockets.is_empty() {
        let listeners = sys::sockets(&[Listening], End::Local, &BTreeSet::new())?;
        sockets.retain(|socket| {
            let stays_on_host =
                socket.remote.ip() == socket.local.ip() || socket.remote.ip().is_loopback();
            !(stays_on_host
                && listeners
                    .iter()
                    .any(|listener| overlaps(listener.local, socket.remote)))
        });
    }
    Ok(sockets)
}
