//! Looks at the host, and reads no more of it than the plan needs.

mod callers;
mod sockets;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use crate::declare;
use crate::host::{Identity, Pid, Process, Snapshot};
use crate::managers::{self, Manager};
use crate::sys::{self, Side, Table};

/// What a look must find besides the declarers.
#[derive(Clone, Copy, Default)]
pub struct Depth {
    /// Every holder of every listener, even of one that a declarer accounts for.
    pub all_holders: bool,
    /// Every local client, even one that could never be a target.
    pub all_clients: bool,
}

pub struct Survey<'a> {
    /// Empty for every port.
    ports: &'a BTreeSet<u16>,
    table: Table,
    /// A script that only mentioned the port at one look may have become the service by the next.
    mentioned: Vec<Pid>,
}

impl<'a> Survey<'a> {
    pub fn new(ports: &'a BTreeSet<u16>) -> Result<Self> {
        sys::prepare()?;
        Ok(Self { ports, table: Table::default(), mentioned: Vec::new() })
    }

    pub fn look(&mut self, depth: Depth) -> Result<Snapshot> {
        self.refresh()?;
        let mut unread: Vec<Pid> = [self.table.fresh.as_slice(), &self.mentioned].concat();
        unread.sort_unstable();
        unread.dedup();
        let is_asked_for =
            |port: u16| -> bool { self.ports.is_empty() || self.ports.contains(&port) };
        self.mentioned = self
            .table
            .with_command_line(&unread, |line| declare::mentions(line).any(is_asked_for))?;

        let mut snapshot = Snapshot::new(Pid::this());
        snapshot.listeners = sys::sockets(Side::Listening, self.ports)?;
        add_with_ancestors(&mut snapshot, [self.mentioned.as_slice(), &[Pid::this()]].concat())?;
        sockets::find_holders(&mut snapshot, &self.table, depth.all_holders)?;
        let known: Vec<Pid> = snapshot.processes.keys().copied().collect();
        sockets::find_clients(
            &mut snapshot,
            self.ports,
            if depth.all_clients { &self.table.all } else { &known },
            depth.all_clients,
        )?;
        callers::trace(&mut snapshot, &self.table);
        self.identify_managed(&mut snapshot)?;
        Ok(snapshot)
    }

    pub fn refresh(&mut self) -> Result<()> {
        self.table.refresh()
    }

    /// Adds the descendants of `roots` that the latest refresh has brought to light.
    pub fn add_descendants(&self, snapshot: &mut Snapshot, roots: &[Identity]) -> Result<()> {
        if roots.is_empty() {
            return Ok(());
        }
        let lineage: BTreeSet<(Pid, Pid)> =
            self.table.lineage(&self.table.fresh).into_iter().collect();
        let mut descendants: BTreeSet<Pid> = BTreeSet::new();
        let mut unexplored: Vec<Pid> = roots.iter().map(|root| root.pid).collect();
        while let Some(parent) = unexplored.pop() {
            let children = lineage
                .range((parent, Pid::from_raw(0))..)
                .take_while(|&&(other, _)| other == parent);
            unexplored.extend(
                children.map(|&(_, child)| child).filter(|&child| descendants.insert(child)),
            );
        }
        if descendants.is_empty() {
            return Ok(());
        }
        // The roots are read again, so that a stranger on a root's PID replaces it and passes nothing on.
        let parents = lineage
            .iter()
            .filter(|(_, child)| descendants.contains(child))
            .map(|&(parent, _)| parent);
        let family: BTreeSet<Pid> = parents.chain(descendants.iter().copied()).collect();
        add_with_ancestors(snapshot, family.into_iter().collect())?;
        let descendants: Vec<Pid> = descendants.into_iter().collect();
        sockets::note_holdings(snapshot, &descendants);
        sockets::find_clients(snapshot, self.ports, &descendants, false)?;
        callers::trace(snapshot, &self.table);
        Ok(())
    }

    /// Finds the names by which systemd and pm2 know what they run.
    fn identify_managed(&self, snapshot: &mut Snapshot) -> Result<()> {
        let is = |process: &Process, manager: Manager| -> bool {
            managers::manager(&process.command) == Some(manager)
        };
        let callers: Vec<Identity> = snapshot.own_line().map(|caller| caller.id).collect();
        let under_systemd = (snapshot.processes.values()).filter(|process| {
            !callers.contains(&process.id)
                && snapshot.parent(process).is_some_and(|parent| is(parent, Manager::Systemd))
        });
        snapshot.units = under_systemd
            .filter_map(|process| Some((process.id.pid, sys::systemd_unit(process.id)?)))
            .collect();

        // In cluster mode pm2 holds the sockets, and only its children have the apps' names.
        let holders = snapshot.listeners.iter().flat_map(|listener| snapshot.holders(listener.id));
        let daemons: Vec<Pid> =
            holders.filter(|holder| is(holder, Manager::Pm2)).map(|holder| holder.id.pid).collect();
        if !daemons.is_empty() {
            let apps = self
                .table
                .lineage(&self.table.all)
                .into_iter()
                .filter(|(parent, _)| daemons.contains(parent));
            add_with_ancestors(snapshot, apps.map(|(_, app)| app).collect())?;
        }
        Ok(())
    }
}

fn add_with_ancestors(snapshot: &mut Snapshot, mut pids: Vec<Pid>) -> Result<()> {
    while !pids.is_empty() {
        let described: Vec<Process> = sys::describe(&pids)?;
        let parents: BTreeSet<Pid> =
            described.iter().filter_map(|process| process.parent).collect();
        snapshot
            .processes
            .extend(described.into_iter().map(|process| (process.id.pid, Arc::new(process))));
        pids =
            parents.into_iter().filter(|parent| !snapshot.processes.contains_key(parent)).collect();
    }
    Ok(())
}
