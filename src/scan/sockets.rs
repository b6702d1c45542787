//! The sockets on the ports, and who holds them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::reader::Part;
use super::{Scan, holders, sys};
use crate::model::SocketState::{Bound, Established, Listening};
use crate::model::{Pid, Process, Query, Snapshot, Socket, SocketId, Tie, overlaps, socket_ids};
use crate::sys::End;

/// Whether a socket had closed before the snapshot could find its holder.
pub fn socket_closed_during_scan(snapshot: &Snapshot, query: &Query) -> Result<bool> {
    Ok(!socket_ids(snapshot.unclaimed_sockets()).is_subset(&still_open(snapshot, query)?))
}

/// Those of the snapshot's sockets with no known holder that are open now.
pub fn still_open(snapshot: &Snapshot, query: &Query) -> Result<BTreeSet<SocketId>> {
    let states = Vec::from_iter(snapshot.unclaimed_sockets().map(|socket| socket.state));
    if states.is_empty() {
        return Ok(BTreeSet::new());
    }
    let open = socket_ids(&sys::sockets(&states, End::Local, &query.ports)?);
    Ok(&open & &socket_ids(snapshot.unclaimed_sockets()))
}

impl Scan<'_> {
    /// Adds the ports' listeners and, for a port that has none, its connections and bound sockets.
    pub(super) fn add_sockets(&mut self) -> Result<()> {
        if self.query.is_every_port() && self.query.any {
            self.snapshot.sockets = all_listeners()?;
        } else if !self.ports.is_empty() {
            self.snapshot.sockets = sys::sockets(&[Listening], End::Local, &self.ports)?;
        }
        let listened = BTreeSet::from_iter(self.snapshot.listened_ports());
        let unlistened = &(&self.ports - &listened) - &self.cache.ports_without_connections;
        self.ports.extend(listened);
        if !unlistened.is_empty() {
            self.cache.lacked_listener |= self.is_first;
            self.cache.knows_hints |= self.is_first;
            self.snapshot.ephemeral_ports = sys::ephemeral_ports();
            self.snapshot.sockets.extend(other_sockets(&unlistened)?);
        }
        Ok(())
    }

    /// Finds the holders of the sockets, with their families.
    ///
    /// Reading every process's descriptors is the costliest step. It is left out for a socket whose
    /// holders with the strongest tie are all known, since any others are only their heirs.
    pub(super) fn add_holders(&mut self) -> Result<()> {
        self.check_claimants()?;
        self.add_families()?;
        if self.query.is_portless() {
            // The listeners of the program and its descendants stand for the port.
            return self.add_other_listeners(&self.select(|process| self.is_followed(process)));
        }
        // A program in doubt is known to be another if it has only other ports.
        let doubted = self.select(|process| self.query.doubt(process).is_some());
        self.check(&doubted)?;
        self.add_other_listeners(&doubted)?;
        let new_pids = Vec::from_iter(self.table.new_pids().clone());
        self.search(new_pids, socket_ids(&self.snapshot.sockets))?;
        if !self.query.any && !self.cache.knows_hints && !self.unexplained().is_empty() {
            self.cache.knows_hints = true;
            self.add_hinted()?;
            self.check_claimants()?;
        }
        let wanted = self.unexplained();
        if !wanted.is_empty() {
            self.cache.searched.extend(&wanted);
            self.search(self.suspects(), wanted)?;
        }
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
        let mut others = all_listeners()?;
        others.retain(|socket| {
            !self.ports.contains(&socket.local.port()) && !known.contains(&socket.id)
        });
        self.check_for(processes, socket_ids(&others))?;
        others.retain(|socket| self.snapshot.holders(socket).next().is_some());
        self.snapshot.sockets.extend(others);
        Ok(())
    }

    fn is_followed(&self, process: &Process) -> bool {
        self.query.picks(process) || self.cache.tracked_family.contains(&process.id)
    }

    /// Checks the processes that claim a port, are picked, or mattered at the last scan.
    fn check_claimants(&mut self) -> Result<()> {
        let all = Arc::new(socket_ids(&self.snapshot.sockets));
        let mut by_port = BTreeMap::<u16, Arc<BTreeSet<SocketId>>>::new();
        let mut questions = Vec::new();
        for process in self.snapshot.processes.values() {
            if self.is_followed(process) || self.cache.holders.contains(&process.id.pid) {
                questions.push((Arc::clone(process), Arc::clone(&all)));
            } else if self.query.is_every_port() && process.claim.is_none() {
                // A list tells a JVM that listens nowhere from one that hides its descriptors.
                if process.command.is_started_as_java() {
                    questions.push((Arc::clone(process), Arc::clone(&all)));
                }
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

    /// The sockets that may have an unknown holder which bears on the plan.
    fn unexplained(&self) -> BTreeSet<SocketId> {
        let enough = if self.cache.knows_hints {
            Tie::Hint
        } else {
            Tie::Declared
        };
        socket_ids(self.snapshot.sockets.iter().filter(|socket| {
            let holders = self.snapshot.holders(socket);
            let ties = holders.map(|holder| self.query.tie(&self.snapshot, socket, holder));
            let is_searched = self.cache.searched.contains(&socket.id);
            ties.max()
                .is_none_or(|tie| !is_searched && (self.query.any || tie < enough))
        }))
    }

    /// Every process: the known holders first, and then the newest.
    fn suspects(&self) -> Vec<Pid> {
        let holders = self.snapshot.holder_pids();
        // One that has lost its main thread can be read only through another.
        let described = self.select(|process| {
            holders.contains(&process.id.pid) || process.live_thread != process.id.pid
        });
        let threads = described.iter().map(|process| process.live_thread);
        threads.chain(self.table.all().into_iter().rev()).collect()
    }

    /// Adds those of the suspects that hold one of the `wanted` sockets.
    fn search(&mut self, suspects: Vec<Pid>, wanted: BTreeSet<SocketId>) -> Result<()> {
        let holders = holders::among(self.reader, suspects, wanted)?;
        self.add(holders.iter().copied())?;
        // Read again now that each has its start tick. An earlier read may be out of date.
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

    /// Reads each process's descriptors for the sockets that it is paired with, once a scan.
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
                Some((pid, sys::held_sockets(*thread, wanted, || progress.step())))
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

fn all_listeners() -> Result<Vec<Socket>> {
    sys::sockets(&[Listening], End::Local, &BTreeSet::new())
}

/// The connections and bound sockets on these ports, but for calls to a listener of this host.
fn other_sockets(ports: &BTreeSet<u16>) -> Result<Vec<Socket>> {
    let mut sockets = sys::sockets(&[Established, Bound], End::Local, ports)?;
    sockets.retain(Socket::has_id);
    if !sockets.is_empty() {
        let listeners = all_listeners()?;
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
