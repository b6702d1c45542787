//! Gathers the facts on which `hold` decides: the sockets and handlers of the next targets.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::record::Record;
use super::work::{Open, Work};
use crate::model::SocketState::{Established, Listening};
use crate::model::{OPEN_STATES, Policy, Process, SocketId, socket_ids};
use crate::plan::Role;
use crate::scan::Scanner;
use crate::sys::{self, End};

/// Brings the work of these targets up to date.
pub fn update_work(
    mut records: Vec<&mut Record>,
    scanner: &mut Scanner<'_>,
    policy: Policy,
    now: Duration,
    cutoff: Instant,
) -> Result<()> {
    let open = open_connections(
        &records
            .iter()
            .flat_map(|record| &record.ports)
            .copied()
            .collect(),
    )?;
    records.retain_mut(|record| {
        record.work.update(&open, now);
        matches!(record.work, Work::Unknown)
    });
    let mut wanted = BTreeSet::from_iter(open.keys().copied());
    if records.iter().any(|record| record.target.listens()) {
        let listeners = sys::sockets(&[Listening], End::Local, &BTreeSet::new())?;
        let earlier = records.iter().flat_map(|record| &record.target.listeners);
        wanted.extend(&socket_ids(&listeners) & &earlier.copied().collect());
    }
    let holders = records.iter().flat_map(|record| &record.holders).copied();
    let held = scanner.held_by(holders.collect(), wanted, cutoff)?;
    for record in records {
        let own = record.holders.iter().filter_map(|holder| held.get(holder));
        record.work = work_of(
            record,
            &own.flatten().copied().collect(),
            &open,
            policy,
            now,
        );
    }
    Ok(())
}

/// The work of a target whose holders have the sockets in `held`.
fn work_of(
    record: &Record,
    held: &BTreeSet<SocketId>,
    open: &Open,
    policy: Policy,
    now: Duration,
) -> Work {
    let target = &record.target;
    let connections = held.iter().filter_map(|id| Some((*id, *open.get(id)?)));
    let is_stopping = if target.is_launched {
        !target.listeners.is_subset(held) || has_dropped_handler(&target.process, policy)
    } else {
        target.listens() && target.listeners.is_disjoint(held)
    };
    match target.role {
        // To many servers a second signal means "quit now", so a draining root is never hurried.
        Role::Root => Work::of_connections(connections.collect(), Duration::MAX),
        _ if is_stopping => Work::AlreadyStopping,
        _ => Work::of_connections(connections.collect(), now + policy.tenth()),
    }
}

/// Whether it has stopped catching its signal, as Node does once `process.once` has run.
fn has_dropped_handler(process: &Process, policy: Policy) -> bool {
    let signal = policy
        .first_signal(process)
        .filter(|&signal| process.signals.catches(signal));
    let now = signal.zip(sys::status(process.id.pid));
    now.is_some_and(|(signal, status)| !status.signals.catches(signal))
}

fn open_connections(ports: &BTreeSet<u16>) -> Result<Open> {
    if ports.is_empty() {
        return Ok(Open::new());
    }
    let all = sys::sockets(OPEN_STATES, End::Local, ports)?.into_iter();
    let held = all.filter(|socket| socket.state == Established && socket.has_id());
    Ok(BTreeMap::from_iter(
        held.map(|socket| (socket.id, socket.exchange)),
    ))
}
