//! What one scan saw of the host. Every decision is made from this.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Identity, Kind, Pid, Process, Socket, SocketId, Uid, Unit, User};

/// The device and inode of a pipe.
pub type PipeId = (u64, u64);

/// The few processes that bear on a query, with their families and gstop's own ancestors.
#[derive(Debug)]
pub struct Snapshot {
    pub own_pid: Pid,
    pub processes: BTreeMap<Pid, Arc<Process>>,
    /// The ports' listeners or, for a port that has none, its other sockets. Also the listeners
    /// that a process which may be the service has elsewhere.
    pub sockets: Vec<Socket>,
    /// Which process holds which of the sockets.
    pub holdings: BTreeSet<(SocketId, Pid)>,
    /// The processes whose descriptors gstop may not read.
    pub hidden_descriptors: BTreeSet<Pid>,
    /// The users that own a socket with no known holder.
    pub owners: HashMap<Uid, User>,
    /// The ports that the kernel gives to clients.
    pub ephemeral_ports: RangeInclusive<u16>,
    /// The processes that are connected to a port and hold no server's end of it.
    pub clients: BTreeSet<(u16, Pid)>,
    /// The other members of gstop's pipeline.
    pub pipeline: BTreeSet<Pid>,
    /// The ends of pipes and FIFOs that a service's processes hold, and whether each can write.
    pub pipes: BTreeSet<(Pid, PipeId, bool)>,
    /// The unit of each child of systemd that may be a service or is above one, unless gstop is in it.
    pub units: BTreeMap<Pid, Unit>,
    /// The JVMs that are running their shutdown hooks.
    pub shutting_down: BTreeSet<Pid>,
}

impl Snapshot {
    /// A host with nothing on it.
    pub fn new(own_pid: Pid) -> Self {
        Self {
            own_pid,
            processes: BTreeMap::new(),
            sockets: Vec::new(),
            holdings: BTreeSet::new(),
            hidden_descriptors: BTreeSet::new(),
            owners: HashMap::new(),
            ephemeral_ports: 0..=0,
            clients: BTreeSet::new(),
            pipeline: BTreeSet::new(),
            pipes: BTreeSet::new(),
            units: BTreeMap::new(),
            shutting_down: BTreeSet::new(),
        }
    }

    /// That very process, and not a later one on its PID.
    pub fn get(&self, id: Identity) -> Option<&Arc<Process>> {
        self.processes
            .get(&id.pid)
            .filter(|process| process.id == id)
    }

    /// gstop's own process.
    pub fn own(&self) -> Option<&Arc<Process>> {
        self.processes.get(&self.own_pid)
    }

    /// The parent. One that is younger than its child is a stranger on a reused PID.
    pub fn parent(&self, child: &Process) -> Option<&Arc<Process>> {
        let parent = self.processes.get(&child.parent)?;
        (child.is_unresponsive || parent.id.started <= child.id.started).then_some(parent)
    }

    /// The ancestors, nearest first.
    pub fn ancestors(&self, process: &Process) -> impl Iterator<Item = &Arc<Process>> + use<'_> {
        // The table is not read at one instant, so nothing else rules out a cycle.
        std::iter::successors(self.parent(process), |child| self.parent(child))
            .take(self.processes.len())
    }

    /// Whether `ancestor` is above the process.
    pub fn descends_from(&self, process: &Process, ancestor: &Process) -> bool {
        self.ancestors(process).any(|above| above.id == ancestor.id)
    }

    /// gstop itself, then its ancestors.
    pub fn self_and_ancestors(&self) -> impl Iterator<Item = &Arc<Process>> {
        self.own()
            .into_iter()
            .flat_map(|own| std::iter::once(own).chain(self.ancestors(own)))
    }

    /// The PIDs of gstop and its ancestors.
    pub fn self_and_ancestor_pids(&self) -> BTreeSet<Pid> {
        self.self_and_ancestors()
            .map(|caller| caller.id.pid)
            .collect()
    }

    /// Whether the process is gstop or one of its ancestors.
    pub fn is_self_or_ancestor(&self, process: &Process) -> bool {
        self.self_and_ancestors()
            .any(|caller| caller.id == process.id)
    }

    /// The shells among gstop's ancestors, and gstop, which a shell may have turned into.
    pub fn calling_shells(&self) -> impl Iterator<Item = &Arc<Process>> {
        self.self_and_ancestors()
            .filter(|caller| caller.id.pid == self.own_pid || caller.command.kind == Kind::Shell)
    }

    /// Whether both have one executable and one script, or come from one process by forks alone.
    pub fn same_program(&self, one: &Process, other: &Process) -> bool {
        one.command.same_executable(&other.command)
            && (one.runs_script_of(other) || self.fork_origin(one) == self.fork_origin(other))
    }

    /// The topmost process from which this one was forked with no `exec`. Titles can differ.
    fn fork_origin(&self, process: &Process) -> Identity {
        let mut origin = process;
        for parent in self.ancestors(process) {
            let is_its_fork = origin.stat.is_fork
                && origin.stat.stack == parent.stat.stack
                && origin.command.same_executable(&parent.command);
            if !is_its_fork {
                break;
            }
            origin = parent;
        }
        origin.id
    }

    /// The processes whose output this one reads, but for those below it.
    pub fn writers_to(&self, reader: &Process) -> Vec<Identity> {
        let reads = |pid, pipe| self.pipes.contains(&(pid, pipe, false));
        let ends = self.pipes.iter();
        // One that has both ends, as of make's job server, is no writer.
        let inputs =
            ends.filter(|&&(pid, pipe, _)| reads(reader.id.pid, pipe) && !reads(pid, pipe));
        let writers = inputs.filter_map(|(pid, ..)| self.processes.get(pid));
        let others = writers.filter(|writer| !self.descends_from(writer, reader));
        others.map(|writer| writer.id).collect()
    }

    /// The port that each process declares or has a hint of.
    pub fn claimed_ports(&self) -> impl Iterator<Item = u16> {
        let claims = self.processes.values().filter_map(|process| process.claim);
        claims.map(|claim| claim.port)
    }

    /// The port of each listener.
    pub fn listened_ports(&self) -> impl Iterator<Item = u16> {
        let listeners = self.sockets.iter().filter(|socket| socket.listens());
        listeners.map(|socket| socket.local.port())
    }

    /// The sockets with this local port.
    pub fn sockets_on(&self, port: u16) -> impl Iterator<Item = &Socket> {
        self.sockets
            .iter()
            .filter(move |socket| socket.local.port() == port)
    }

    /// The processes that are known to hold a socket.
    pub fn holders(&self, socket: &Socket) -> impl Iterator<Item = &Arc<Process>> + use<'_> {
        let any_pid = (socket.id, Pid::from_raw(0))..=(socket.id, Pid::from_raw(i32::MAX));
        self.holdings
            .range(any_pid)
            .filter_map(|(_, pid)| self.processes.get(pid))
    }

    /// The processes that are known to hold any of the sockets.
    pub fn holder_pids(&self) -> BTreeSet<Pid> {
        self.holdings.iter().map(|&(_, pid)| pid).collect()
    }

    /// The sockets that a process is known to hold.
    pub fn sockets_of(&self, process: &Process) -> impl Iterator<Item = &Socket> + use<'_> {
        let pid = process.id.pid;
        self.sockets
            .iter()
            .filter(move |socket| self.holdings.contains(&(socket.id, pid)))
    }

    /// The sockets with no known holder.
    pub fn unclaimed_sockets(&self) -> impl Iterator<Item = &Socket> {
        self.sockets
            .iter()
            .filter(|socket| self.holders(socket).next().is_none())
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Host;

    #[test]
    fn a_parent_that_is_younger_than_its_child_is_a_stranger() {
        for (parent_started, is_parent) in [(19, true), (20, true), (21, false)] {
            let mut host = Host::new();
            host.add_with(10, 1, "app", |parent| parent.id.started = parent_started);
            host.add(20, 10, "app");
            assert_eq!(host.snapshot.parent(host.get(20)).is_some(), is_parent);
        }
    }

    #[test]
    fn a_later_process_on_a_pid_is_not_the_earlier_one() {
        let mut host = Host::new();
        let earlier = host.add(10, 1, "app").get(10).id;
        assert!(host.snapshot.get(earlier).is_some());
        host.change(10, |later| later.id.started += 1);
        assert!(host.snapshot.get(earlier).is_none());
    }

    #[test]
    fn a_cycle_of_parents_ends() {
        let mut host = Host::new();
        host.add(10, 11, "app");
        host.add_with(11, 10, "app", |process| process.id.started = 10);
        assert_eq!(
            host.snapshot.ancestors(host.get(10)).count(),
            host.snapshot.processes.len()
        );
    }
}
