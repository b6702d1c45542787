//! Looks at the host, and reads no more of it than the plan needs.

mod callers;
mod sockets;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use crate::model::command::Kind;
use crate::model::declare;
use crate::model::managers::{self, Manager};
use crate::model::snapshot::{Identity, Pid, Process, Snapshot};
use crate::sys::{self, Side, Table, Text};

/// Which holders of the listeners a look must find.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Holders {
    Declarers,
    /// Those too of a listener that no declarer accounts for.
    #[default]
    Unexplained,
    /// All, and whatever runs the same program as one of them, since it may be a worker.
    All,
}

#[derive(Clone, Copy, Default)]
pub struct Depth {
    pub holders: Holders,
    /// Every local client, even one that could never be a target.
    pub all_clients: bool,
}

pub struct Survey<'a> {
    /// Empty for every port.
    ports: &'a BTreeSet<u16>,
    table: Table,
    /// A script that only mentioned the port at one look may have become the service by the next.
    candidates: Vec<Pid>,
}

impl<'a> Survey<'a> {
    pub fn new(ports: &'a BTreeSet<u16>) -> Result<Self> {
        sys::prepare()?;
        Ok(Self {
            ports,
            table: Table::default(),
            candidates: Vec::new(),
        })
    }

    pub fn look(&mut self, depth: Depth) -> Result<Snapshot> {
        self.refresh()?;
        let mut snapshot = Snapshot::new(Pid::this());
        snapshot.listeners = sys::sockets(Side::Listening, self.ports)?;
        if depth.holders == Holders::All {
            sockets::search(&mut snapshot, &self.table, &self.table.all)?;
        }
        let with_variable = self.add_candidates(&mut snapshot, depth.holders)?;
        // Reading every process's descriptors is the costliest step, and a declarer usually makes it needless.
        let suspects: &[Pid] = if depth.holders == Holders::Unexplained {
            &self.table.all
        } else {
            &with_variable
        };
        sockets::check_declarers(&mut snapshot, &self.table, suspects)?;

        let known: Vec<Pid> = snapshot.processes.keys().copied().collect();
        let suspects: &[Pid] = if depth.all_clients {
            &self.table.all
        } else {
            &known
        };
        sockets::find_clients(&mut snapshot, self.ports, suspects)?;
        let clients: Vec<Pid> = snapshot.clients.iter().map(|&(_, pid)| pid).collect();
        add_missing(&mut snapshot, &self.table, clients)?;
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
        let lineage = self.table.lineage(&self.table.fresh);
        let mut descendants: BTreeSet<Pid> = BTreeSet::new();
        let mut unexplored: Vec<Pid> = roots.iter().map(|root| root.pid).collect();
        while let Some(parent) = unexplored.pop() {
            let first = lineage.partition_point(|&(other, _)| other < parent);
            let children = lineage[first..]
                .iter()
                .take_while(|&&(other, _)| other == parent);
            unexplored.extend(
                children
                    .map(|&(_, child)| child)
                    .filter(|&child| descendants.insert(child)),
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
        add(snapshot, &self.table, family)?;
        let descendants: Vec<Pid> = descendants.into_iter().collect();
        sockets::note_holdings(snapshot, &descendants);
        sockets::find_clients(snapshot, self.ports, &descendants)?;
        callers::trace(snapshot, &self.table);
        Ok(())
    }

    /// Adds gstop itself, the processes that mention a port, and those that resemble a holder found so far.
    /// Where only declarers count, returns those that may declare by their environment.
    fn add_candidates(&mut self, snapshot: &mut Snapshot, wanted: Holders) -> Result<Vec<Pid>> {
        let masters = snapshot
            .all_holders()
            .map(|holder| &holder.command)
            .filter(|command| command.kind != Kind::Jvm && managers::manager(command).is_none());
        let names: BTreeSet<&str> = masters
            .map(|command| command.script_name().unwrap_or(&command.program))
            .collect();
        let is_asked_for =
            |port: u16| -> bool { self.ports.is_empty() || self.ports.contains(&port) };
        let is_candidate = |text: Text, bytes: &[u8]| -> bool {
            let contains =
                |part: &str| -> bool { memchr::memmem::find(bytes, part.as_bytes()).is_some() };
            match text {
                Text::CommandLine => {
                    declare::mentions(bytes).any(is_asked_for)
                        || names.iter().copied().any(contains)
                }
                Text::Environment => contains(declare::PORT_VARIABLE),
            }
        };
        let texts: &[Text] = match wanted {
            Holders::Declarers => &[Text::CommandLine, Text::Environment],
            Holders::Unexplained | Holders::All => &[Text::CommandLine],
        };
        let mut unread = [self.table.fresh.as_slice(), &self.candidates].concat();
        unread.sort_unstable();
        unread.dedup();
        let found = self.table.search(&unread, texts, is_candidate)?;
        let by = |wanted: Text| -> Vec<Pid> {
            found
                .iter()
                .filter(|(_, text)| *text == wanted)
                .map(|&(pid, _)| pid)
                .collect()
        };
        self.candidates = by(Text::CommandLine);
        add_missing(
            snapshot,
            &self.table,
            self.candidates.iter().copied().chain([snapshot.own_pid]),
        )?;
        Ok(by(Text::Environment))
    }

    /// Finds the names by which systemd and pm2 know what they run.
    fn identify_managed(&self, snapshot: &mut Snapshot) -> Result<()> {
        let is = |process: &Process, manager: Manager| -> bool {
            managers::manager(&process.command) == Some(manager)
        };
        let callers: Vec<Identity> = snapshot.own_line().map(|caller| caller.id).collect();
        let under_systemd = (snapshot.processes.values()).filter(|process| {
            !callers.contains(&process.id)
                && snapshot
                    .parent(process)
                    .is_some_and(|parent| is(parent, Manager::Systemd))
        });
        snapshot.units = under_systemd
            .filter_map(|process| Some((process.id.pid, sys::systemd_unit(process.id)?)))
            .collect();

        // In cluster mode pm2 holds the sockets, and only its children have the apps' names.
        let daemons: Vec<Pid> = snapshot
            .all_holders()
            .filter(|holder| is(holder, Manager::Pm2))
            .map(|holder| holder.id.pid)
            .collect();
        if !daemons.is_empty() {
            let apps = self
                .table
                .lineage(&self.table.all)
                .into_iter()
                .filter(|(parent, _)| daemons.contains(parent));
            add_missing(snapshot, &self.table, apps.map(|(_, app)| app))?;
        }
        Ok(())
    }
}

fn add_missing(
    snapshot: &mut Snapshot,
    table: &Table,
    pids: impl IntoIterator<Item = Pid>,
) -> Result<()> {
    let missing: BTreeSet<Pid> = pids
        .into_iter()
        .filter(|pid| !snapshot.processes.contains_key(pid))
        .collect();
    add(snapshot, table, missing)
}

/// Describes the processes afresh, with those of their ancestors that the snapshot lacks.
fn add(snapshot: &mut Snapshot, table: &Table, mut pids: BTreeSet<Pid>) -> Result<()> {
    let mut unexplored: Vec<Pid> = pids.iter().copied().collect();
    while let Some(pid) = unexplored.pop() {
        let parent = table
            .parent(pid)
            .filter(|parent| parent.as_raw() > 0 && !snapshot.processes.contains_key(parent));
        unexplored.extend(parent.filter(|&parent| pids.insert(parent)));
    }
    let described = sys::describe(table, &Vec::from_iter(pids))?;
    snapshot.processes.extend(
        described
            .into_iter()
            .map(|process| (process.id.pid, Arc::new(process))),
    );
    Ok(())
}
