//! Who holds the listeners, and who is connected to them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;

use super::add_missing;
use crate::model::managers;
use crate::model::snapshot::{Pid, Process, Snapshot, Socket, SocketId, socket_ids};
use crate::sys::{self, Side, Table};

/// Finds the listeners that the declarers hold, then those of `suspects` that hold the rest.
pub fn check_declarers(snapshot: &mut Snapshot, table: &Table, suspects: &[Pid]) -> Result<()> {
    let mut by_port: BTreeMap<u16, Vec<SocketId>> = BTreeMap::new();
    for listener in &snapshot.listeners {
        by_port
            .entry(listener.local.port())
            .or_insert_with_key(|&port| socket_ids(snapshot.listeners_on(port)));
    }
    let claimants = snapshot.processes.values().filter_map(|process| {
        Some((
            process.id.pid,
            by_port.get(&process.claim?.port)?.as_slice(),
        ))
    });
    let claimants: Vec<(Pid, &[SocketId])> = claimants.collect();
    let unreadable = record(snapshot, &claimants);

    search(snapshot, table, suspects)?;

    let unheld = snapshot
        .listeners
        .iter()
        .filter(|listener| snapshot.is_unheld(listener));
    let presumed: Vec<(SocketId, Pid)> = unheld
        .filter_map(|listener| {
            Some((
                listener.id,
                presumed_holder(snapshot, listener, &unreadable)?,
            ))
        })
        .collect();
    snapshot.holdings.extend(presumed);
    Ok(())
}

/// Adds those of `pids` that hold a listener with no holder so far.
pub fn search(snapshot: &mut Snapshot, table: &Table, pids: &[Pid]) -> Result<()> {
    let wanted = socket_ids(
        snapshot
            .listeners
            .iter()
            .filter(|listener| snapshot.is_unheld(listener)),
    );
    if wanted.is_empty() {
        return Ok(());
    }
    let holders = sys::find_holders(pids, &wanted);
    add_missing(snapshot, table, holders.iter().copied())?;
    // Read again now that each has its start tick, in case a PID has changed hands.
    note_holdings(snapshot, &holders);
    Ok(())
}

pub fn note_holdings(snapshot: &mut Snapshot, pids: &[Pid]) {
    let listeners = socket_ids(snapshot.listeners.iter());
    snapshot.holdings.retain(|(_, pid)| !pids.contains(pid));
    record(
        snapshot,
        &pids
            .iter()
            .map(|&pid| (pid, listeners.as_slice()))
            .collect::<Vec<_>>(),
    );
}

/// Notes which of `suspects` are clients.
pub fn find_clients(
    snapshot: &mut Snapshot,
    ports: &BTreeSet<u16>,
    suspects: &[Pid],
) -> Result<()> {
    let cleared: BTreeSet<Pid> = (snapshot.holdings.iter().map(|&(_, pid)| pid))
        .chain(snapshot.own_line().map(|caller| caller.id.pid))
        .collect();
    let suspects: Vec<Pid> = suspects
        .iter()
        .copied()
        .filter(|pid| !cleared.contains(pid))
        .collect();
    let served: Vec<Socket> = if suspects.is_empty() {
        Vec::new()
    } else {
        sys::sockets(Side::Serving, ports)?
    };
    if served.is_empty() {
        return Ok(());
    }
    // A connection to the same port of another host does not count, so both ends must be here.
    let ends: BTreeSet<(SocketAddr, SocketAddr)> = served
        .iter()
        .map(|socket| (socket.remote, socket.local))
        .collect();
    let mut calls = sys::sockets(Side::Calling, ports)?;
    calls.retain(|call| ends.contains(&(call.local, call.remote)));

    for port in calls
        .iter()
        .map(|call| call.remote.port())
        .collect::<BTreeSet<u16>>()
    {
        let callers = sys::find_holders(
            &suspects,
            &socket_ids(calls.iter().filter(|call| call.remote.port() == port)),
        );
        // A draining service has no listener, and may be calling itself.
        let servers = sys::find_holders(
            &callers,
            &socket_ids(served.iter().filter(|socket| socket.local.port() == port)),
        );
        snapshot.clients.extend(
            callers
                .into_iter()
                .filter(|pid| !servers.contains(pid))
                .map(|pid| (port, pid)),
        );
    }
    Ok(())
}

/// Returns the processes whose descriptors could not be read.
fn record(snapshot: &mut Snapshot, queries: &[(Pid, &[SocketId])]) -> Vec<Pid> {
    let mut unreadable: Vec<Pid> = Vec::new();
    for (pid, held) in sys::held_sockets(queries) {
        match held {
            Some(held) => snapshot
                .holdings
                .extend(held.into_iter().map(|socket| (socket, pid))),
            None => unreadable.push(pid),
        }
    }
    unreadable
}

/// Another user's declarer hides its descriptors, as does a JVM with a file capability for port 80.
/// If the socket is that user's, it is taken to be theirs; the last look catches a wrong guess.
fn presumed_holder(snapshot: &Snapshot, listener: &Socket, unreadable: &[Pid]) -> Option<Pid> {
    let declarers: Vec<&Arc<Process>> = (unreadable
        .iter()
        .filter_map(|pid| snapshot.processes.get(pid)))
    .filter(|process| {
        snapshot
            .declaration(process, listener.local.port())
            .is_some()
    })
    .filter(|process| {
        Some(process.user) == listener.user
            && !process.in_other_network
            && !managers::is_carrier(&process.command)
    })
    .collect();
    let is_wrapper = |process: &Process| -> bool {
        declarers.iter().any(|child| {
            child.parent == Some(process.id.pid) && !child.command.same_program(&process.command)
        })
    };
    declarers
        .iter()
        .filter(|process| !is_wrapper(process))
        .min_by_key(|process| process.id.started)
        .map(|process| process.id.pid)
}
