//! What a snapshot shows of one port: who serves it, who declares it, and who has a hint of it.
//!
//! Without a port, being picked stands for declaring, and the listeners of what is picked stand
//! for the port.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::{Pid, Process, Query, Selector, Snapshot, Socket, SocketId, User, programs};

/// A socket by which a port is served, with those who hold it.
#[derive(Clone, Debug)]
pub struct Holding {
    pub socket: Socket,
    /// Empty if gstop can read none.
    pub holders: Vec<Arc<Process>>,
    /// The socket's user, where there is no holder to show.
    pub owner: Option<User>,
}

/// The facts about one selector, worked out once.
pub struct Evidence<'a> {
    pub snapshot: &'a Snapshot,
    pub query: &'a Query,
    pub selector: Selector,
    pub holdings: Vec<Holding>,
    serving: BTreeSet<Pid>,
    /// Those of them that have the strongest tie to one of their sockets, or are above one that has.
    owners: BTreeSet<Pid>,
    listeners: BTreeMap<Pid, BTreeSet<SocketId>>,
    wrappers: BTreeSet<Pid>,
}

impl<'a> Evidence<'a> {
    /// Gathers the evidence for one selector.
    pub fn new(snapshot: &'a Snapshot, query: &'a Query, selector: Selector) -> Self {
        let mut evidence = Self {
            snapshot,
            query,
            selector,
            holdings: Vec::new(),
            serving: BTreeSet::new(),
            owners: BTreeSet::new(),
            listeners: BTreeMap::new(),
            wrappers: BTreeSet::new(),
        };
        let sockets = snapshot.sockets.iter();
        evidence.holdings = sockets
            .filter_map(|socket| evidence.holding(socket))
            .collect();
        evidence.note_servers();
        evidence.wrappers = evidence.find_wrappers();
        evidence.presume_holders();
        evidence.note_servers();
        evidence
    }

    /// Whether it holds a listener on the port or, while there is none, another socket there.
    pub fn serves(&self, process: &Process) -> bool {
        self.serving.contains(&process.id.pid)
    }

    /// Whether it holds a listener on the port.
    pub fn listens(&self, process: &Process) -> bool {
        self.listeners.contains_key(&process.id.pid)
    }

    /// Those listeners.
    pub fn listeners_of(&self, process: &Process) -> BTreeSet<SocketId> {
        let listeners = self.listeners.get(&process.id.pid);
        listeners.cloned().unwrap_or_default()
    }

    /// Whether its command line sets the port, or it is picked: by its PID, or without a port in any way.
    pub fn declares_or_is_picked(&self, process: &Process) -> bool {
        match self.selector {
            Selector::Port(port) => {
                process.declared_port() == Some(port) || self.query.picks_by_pid(process)
            }
            Selector::Program => self.query.picks(process),
        }
    }

    /// Whether its environment sets the port, or it has the name and declares no port.
    pub fn has_hint(&self, process: &Process) -> bool {
        let Selector::Port(port) = self.selector else {
            return false;
        };
        process.hinted_port() == Some(port)
            || (self.query.picks(process) && process.declared_port().is_none())
    }

    /// Whether it declares the port or has a hint of it.
    pub fn claims(&self, process: &Process) -> bool {
        self.declares_or_is_picked(process) || self.has_hint(process)
    }

    /// Whether it has a descendant of another program that serves or declares the port.
    pub fn is_wrapper(&self, process: &Process) -> bool {
        self.wrappers.contains(&process.id.pid)
    }

    /// Whether it only shares the sockets of a process with better evidence, as a detached job does.
    pub fn is_heir(&self, process: &Process) -> bool {
        self.serves(process) && !self.owners.contains(&process.id.pid) && !self.query.any
    }

    /// The processes that serve the port, but for heirs.
    pub fn servers(&self) -> impl Iterator<Item = &'a Arc<Process>> {
        let serving = self
            .serving
            .iter()
            .filter_map(|pid| self.snapshot.processes.get(pid));
        serving.filter(|process| !self.is_heir(process))
    }

    fn holding(&self, socket: &Socket) -> Option<Holding> {
        let port = self.selector.port();
        if !port.map_or(socket.listens(), |port| port == socket.local.port()) {
            return None;
        }
        let mut holders = Vec::from_iter(self.snapshot.holders(socket).cloned());
        // An ephemeral port may be outbound, so require a declaration or a hint.
        let is_ephemeral =
            !socket.listens() && self.snapshot.ephemeral_ports.contains(&socket.local.port());
        if is_ephemeral {
            holders.retain(|holder| self.claims(holder));
        }
        let counts = |holder: &Arc<Process>| self.claims(holder) || self.has_launcher(holder);
        if (is_ephemeral || port.is_none()) && !holders.iter().any(counts) {
            return None;
        }
        let owner = socket
            .user
            .filter(|_| holders.is_empty())
            .and_then(|user| self.snapshot.owners.get(&user));
        Some(Holding {
            socket: socket.clone(),
            owner: owner.cloned(),
            holders,
        })
    }

    /// Whether a picked process that does not listen itself has started it, as Jetty's start.jar has.
    fn has_launcher(&self, process: &Process) -> bool {
        self.snapshot.ancestors(process).any(|above| {
            self.query.picks(above)
                && self.query.may_head_service(self.snapshot, above, false)
                && !self.snapshot.sockets_of(above).any(Socket::listens)
        })
    }

    fn note_servers(&mut self) {
        for Holding {
            socket, holders, ..
        } in &self.holdings
        {
            let tie = |holder: &Arc<Process>| self.query.tie(self.snapshot, socket, holder);
            let strongest = holders.iter().map(tie).max();
            for owner in holders
                .iter()
                .filter(|holder| Some(tie(holder)) == strongest)
            {
                let line = std::iter::once(owner).chain(self.snapshot.ancestors(owner));
                self.owners.extend(line.map(|process| process.id.pid));
            }
            for pid in holders.iter().map(|holder| holder.id.pid) {
                self.serving.insert(pid);
                if socket.listens() {
                    self.listeners.entry(pid).or_default().insert(socket.id);
                }
            }
        }
    }

    fn find_wrappers(&self) -> BTreeSet<Pid> {
        let mut wrappers = BTreeSet::new();
        for process in self.snapshot.processes.values() {
            if self.declares_or_is_picked(process)
                || (self.serves(process) && self.selector != Selector::Program)
            {
                let above = self
                    .snapshot
                    .ancestors(process)
                    .filter(|above| !self.snapshot.same_program(above, process));
                wrappers.extend(above.map(|wrapper| wrapper.id.pid));
            }
        }
        wrappers
    }

    /// Another user's declarer hides its descriptors, as does a JVM with a capability for port 80.
    /// A socket of that user's is taken to be its own; the final check catches a wrong guess.
    fn presume_holders(&mut self) {
        let hidden = self.snapshot.hidden_descriptors.iter();
        let mut declarers =
            Vec::from_iter(hidden.filter_map(|pid| self.snapshot.processes.get(pid)));
        declarers.retain(|process| {
            self.declares_or_is_picked(process)
                && !self.is_wrapper(process)
                && !process.in_other_network
                && !programs::is_carrier(&process.command)
        });
        declarers.sort_by_key(|process| process.id.started);
        for holding in self
            .holdings
            .iter_mut()
            .filter(|holding| holding.holders.is_empty())
        {
            let oldest = declarers
                .iter()
                .find(|process| Some(process.user.id) == holding.socket.user);
            holding.holders.extend(oldest.copied().cloned());
        }
    }
}
