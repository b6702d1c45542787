//! What gstop saw of the host: plain data, from which every decision is made.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use nix::unistd::{Pid, Uid};

use crate::model::command::Command;
use crate::model::declare::{Claim, Source};

pub const INIT: Pid = Pid::from_raw(1);

/// A PID is reused; with its start tick it names one process for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub pid: Pid,
    pub started: u64,
}

#[derive(Debug)]
pub struct Process {
    pub id: Identity,
    pub parent: Option<Pid>,
    pub user: Uid,
    pub uptime: Duration,
    pub command: Command,
    pub claim: Option<Claim>,
    pub folder: Option<PathBuf>,
    /// The name that a process manager knows it by.
    pub managed_as: Option<String>,
    pub in_other_network: bool,
    pub may_be_signalled: bool,
}

impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} (PID {})",
            self.command.short_name(),
            self.id.pid
        )
    }
}

pub type SocketId = u64;

#[derive(Clone, Debug)]
pub struct Socket {
    pub id: SocketId,
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub user: Option<Uid>,
}

/// Sorted, as the searches for holders need them.
pub fn socket_ids<'a>(sockets: impl Iterator<Item = &'a Socket>) -> Vec<SocketId> {
    sockets
        .map(|socket| socket.id)
        .collect::<BTreeSet<SocketId>>()
        .into_iter()
        .collect()
}

/// The few processes that bear on the ports, with their ancestors and gstop's own.
#[derive(Debug)]
pub struct Snapshot {
    pub own_pid: Pid,
    pub processes: BTreeMap<Pid, Arc<Process>>,
    pub listeners: Vec<Socket>,
    /// Which process holds which listening socket.
    pub holdings: BTreeSet<(SocketId, Pid)>,
    /// Processes connected to a port that they do not serve.
    pub clients: BTreeSet<(u16, Pid)>,
    /// The other members of gstop's pipeline.
    pub pipeline: BTreeSet<Pid>,
    /// Real paths of scripts that share their name with a caller's.
    pub script_files: BTreeMap<Pid, PathBuf>,
    /// For a main process of a systemd service, the name of its unit.
    pub units: BTreeMap<Pid, String>,
}

impl Snapshot {
    pub fn new(own_pid: Pid) -> Self {
        Self {
            own_pid,
            processes: BTreeMap::new(),
            listeners: Vec::new(),
            holdings: BTreeSet::new(),
            clients: BTreeSet::new(),
            pipeline: BTreeSet::new(),
            script_files: BTreeMap::new(),
            units: BTreeMap::new(),
        }
    }

    pub fn parent(&self, child: &Process) -> Option<&Arc<Process>> {
        // A "parent" younger than its child is a stranger on a reused PID.
        self.processes
            .get(&child.parent?)
            .filter(|parent| parent.id.started <= child.id.started)
    }

    /// Nearest first.
    pub fn ancestors(&self, process: &Process) -> impl Iterator<Item = &Arc<Process>> + use<'_> {
        // The table is not read at one instant, so nothing else rules out a cycle.
        std::iter::successors(self.parent(process), |child| self.parent(child))
            .take(self.processes.len())
    }

    /// gstop itself, then its ancestors.
    pub fn own_line(&self) -> impl Iterator<Item = &Arc<Process>> {
        let own = self.processes.get(&self.own_pid).into_iter();
        own.flat_map(|own| std::iter::once(own).chain(self.ancestors(own)))
    }

    pub fn listeners_on(&self, port: u16) -> impl Iterator<Item = &Socket> {
        self.listeners
            .iter()
            .filter(move |listener| listener.local.port() == port)
    }

    pub fn holders(&self, socket: SocketId) -> impl Iterator<Item = &Arc<Process>> {
        let holdings = self
            .holdings
            .range((socket, Pid::from_raw(0))..=(socket, Pid::from_raw(i32::MAX)));
        holdings.filter_map(|(_, pid)| self.processes.get(pid))
    }

    /// The holders of every listener; a process that holds several comes once for each.
    pub fn all_holders(&self) -> impl Iterator<Item = &Arc<Process>> {
        self.listeners
            .iter()
            .flat_map(|listener| self.holders(listener.id))
    }

    pub fn is_unheld(&self, listener: &Socket) -> bool {
        self.holders(listener.id).next().is_none()
    }

    pub fn listens(&self, process: &Process, port: u16) -> bool {
        self.listeners_on(port)
            .any(|listener| self.holdings.contains(&(listener.id, process.id.pid)))
    }

    pub fn declaration(&self, process: &Process, port: u16) -> Option<Source> {
        let source = process.claim.filter(|claim| claim.port == port)?.source;
        (source != Source::Environment || self.listens(process, port)).then_some(source)
    }
}
