//! Scans the host, and reads no more of it than a plan needs.
//!
//! For `gstop 8080` among 2,000 processes it lists the port's listeners and reads every command line.
//! One has `--server.port=8080`, so it describes that process, its ancestors and its descendants, and
//! reads their descriptors. Had none of them held the listener, it would go on to every environment,
//! and then to every descriptor.

mod candidates;
mod clients;
mod family;
mod holders;
mod pid_file;
mod pipeline;
mod places;
mod processes;
mod reader;
mod sockets;
mod starters;
mod table;
#[cfg(test)]
mod tests;
mod units;
mod workers;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
pub use pid_file::identify;
use reader::{Part, Reader};
pub use sockets::still_open;
use table::Table;
#[cfg(test)]
use tests::kernel as sys;

use crate::model::{Identity, Pid, Process, Query, Snapshot, SocketId, Uid, UnitState};
#[cfg(not(test))]
use crate::sys;

/// On a host that keeps forking, no scan is ever sure to have seen everything.
const MAX_UNSTABLE_SCANS: usize = 3;

/// The facts that take long to read, and that only some runs print.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    /// Every local client, even one that could never be a target.
    pub all_clients: bool,
    pub memory: bool,
}

/// Takes snapshots for one query. After the first, it reads only what may have changed.
pub struct Scanner<'a> {
    query: &'a Query,
    extras: Extras,
    table: Table,
    reader: Reader,
    cache: ScanCache,
}

/// What later scans take over from earlier ones.
#[derive(Default)]
struct ScanCache {
    /// The processes of the last snapshot. Any of them may have become the service since.
    processes: Vec<Pid>,
    /// gstop and those of its ancestors that are no service. They stay as they are while it runs.
    callers: Vec<Arc<Process>>,
    /// The processes whose descendants matter, and those descendants.
    tracked_family: BTreeSet<Identity>,
    /// The processes that held a socket at the last scan.
    holders: BTreeSet<Pid>,
    /// The sockets for which every process has been searched.
    searched: BTreeSet<SocketId>,
    /// Whether every environment has been read, so that every process with a hint is known.
    knows_hints: bool,
    /// Whether a port had no listener at the first scan, so that a service may be starting on it.
    lacked_listener: bool,
    ports_without_connections: BTreeSet<u16>,
    /// systemd's answer, if it gave one, for each of its children that it was asked about.
    unit_states: BTreeMap<Identity, Option<UnitState>>,
    user_names: HashMap<Uid, String>,
    unresponsive: BTreeMap<Pid, Arc<Process>>,
}

/// One snapshot in the making. Each file of this module adds one kind of fact to it.
struct Scan<'a> {
    query: &'a Query,
    extras: Extras,
    table: &'a mut Table,
    reader: &'a mut Reader,
    cache: &'a mut ScanCache,
    snapshot: Snapshot,
    is_first: bool,
    /// The query's ports or, for a list of all, those in use.
    ports: BTreeSet<u16>,
    /// The sockets for which this scan has last read a process's descriptors.
    checked: BTreeMap<Pid, Arc<BTreeSet<SocketId>>>,
    /// The processes whose children this scan has added.
    explored: BTreeSet<Pid>,
    /// Pairs of a parent and its child, where the kernel has no lists of children.
    lineage: Option<BTreeSet<(Pid, Pid)>>,
}

impl<'a> Scanner<'a> {
    /// Reads nothing yet.
    pub fn new(query: &'a Query, extras: Extras) -> Self {
        Self {
            query,
            extras,
            table: Table::default(),
            reader: Reader::default(),
            cache: ScanCache::default(),
        }
    }

    /// Takes a snapshot. Fails if gstop cannot see the host, or is interrupted.
    pub fn scan(&mut self) -> Result<Snapshot> {
        self.scan_before(None)
    }

    /// Takes snapshots until one has seen no process start, since that one can have missed nothing.
    pub fn stable_scan(&mut self) -> Result<Snapshot> {
        for _ in 1..MAX_UNSTABLE_SCANS {
            let snapshot = self.scan()?;
            if !self.table.has_grown() {
                return Ok(snapshot);
            }
        }
        self.scan()
    }

    /// Takes a snapshot that reads every process again, since an old one may have run `exec`.
    pub fn full_scan(&mut self) -> Result<Snapshot> {
        self.table = Table::default();
        self.reader.begin(None);
        self.take()
    }

    /// Spares later scans the search for connections on just these ports, which walks every socket.
    pub fn skip_connections(&mut self, ports: BTreeSet<u16>) {
        self.cache.ports_without_connections = ports;
    }

    /// Takes a snapshot, or fails at `cutoff`.
    pub fn scan_before(&mut self, cutoff: Option<Instant>) -> Result<Snapshot> {
        self.reader.begin(cutoff);
        if !self.table.is_unread() {
            return self.take();
        }
        sys::prepare()?;
        let snapshot = self.take()?;
        if !sockets::socket_closed_during_scan(&snapshot, self.query)? {
            return Ok(snapshot);
        }
        // A service has just moved on, as from listening to draining, and left no trace.
        (self.table, self.cache) = Default::default();
        self.take()
    }

    /// Those of the `wanted` sockets that each process holds now, or an error at `cutoff`.
    ///
    /// A process that hides its descriptors may hold them all.
    pub fn held_by(
        &mut self,
        threads: Vec<Pid>,
        wanted: BTreeSet<SocketId>,
        cutoff: Instant,
    ) -> Result<BTreeMap<Pid, Vec<SocketId>>> {
        self.reader.begin(Some(cutoff));
        let threads = if wanted.is_empty() {
            Vec::new()
        } else {
            threads
        };
        let held = self
            .reader
            .read_each(Part::Records, threads, move |pid, progress| {
                Some(match sys::held_sockets(pid, &wanted, || progress.step()) {
                    Some(held) => (pid, held.into_keys().collect()),
                    None => (pid, wanted.iter().copied().collect()),
                })
            })?;
        Ok(held.into_iter().collect())
    }

    /// The processes on which a read has blocked for too long, in any scan so far.
    pub fn unresponsive(&self) -> Vec<Arc<Process>> {
        self.cache.unresponsive.values().cloned().collect()
    }

    fn take(&mut self) -> Result<Snapshot> {
        let scan = Scan {
            is_first: self.cache.processes.is_empty(),
            ports: self.query.ports.clone(),
            query: self.query,
            extras: self.extras,
            table: &mut self.table,
            reader: &mut self.reader,
            cache: &mut self.cache,
            snapshot: Snapshot::new(sys::own_pid()),
            checked: BTreeMap::new(),
            explored: BTreeSet::new(),
            lineage: None,
        };
        scan.take()
    }
}

impl Scan<'_> {
    fn take(mut self) -> Result<Snapshot> {
        if self.query.is_every_port() {
            self.cache.knows_hints = true;
            self.add_candidates()?;
            self.ports = self.snapshot.claimed_ports().collect();
            self.add_sockets()?;
        } else {
            self.add_sockets()?;
            self.add_candidates()?;
        }
        self.add_holders()?;
        self.add_starters()?;
        self.add_pipes()?;
        self.add_clients()?;
        self.add_unresponsive()?;
        self.add_owners()?;
        // A scan amid a stop is only for new members, and has no time to ask.
        if !self.reader.has_cutoff() {
            self.add_units();
        }
        self.trace_namesakes()?;
        self.add_pipeline()?;

        self.update_cache();
        Ok(self.snapshot)
    }

    fn update_cache(&mut self) {
        self.cache.holders = self.snapshot.holder_pids();
        self.cache.processes = self.snapshot.processes.keys().copied().collect();
        self.cache.callers = self
            .snapshot
            .self_and_ancestors()
            .take_while(|caller| {
                caller.claim.is_none() && !self.cache.tracked_family.contains(&caller.id)
            })
            .cloned()
            .collect();
    }

    /// The described processes that pass a test.
    fn select(&self, is_wanted: impl Fn(&Process) -> bool) -> Vec<Arc<Process>> {
        let all = self.snapshot.processes.values();
        all.filter(|process| is_wanted(process)).cloned().collect()
    }
}
