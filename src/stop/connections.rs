//! Looks at the sockets of the targets whose signal could cut their work.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::guard::Guard;
use super::hold::{Hold, Open};
use crate::model::SocketState::Listening;
use crate::model::{Identity, SocketId, socket_ids};
use crate::scan::Scanner;
use crate::sys::{self, End, TimeWait};

/// How often the connections are checked.
pub const PERIOD: Duration = Duration::from_millis(100);

/// What holds back the signal of each target whose turn has come.
pub struct Connections {
    holds: BTreeMap<Identity, Hold>,
    /// How long an idle connection of a member does.
    idle_time: Duration,
}

impl Connections {
    /// Holds nothing back yet.
    pub fn new(idle_time: Duration) -> Self {
        Self {
            holds: BTreeMap::new(),
            idle_time,
        }
    }

    /// Whether the target's turn has come before.
    pub fn knows(&self, id: Identity) -> bool {
        self.holds.contains_key(&id)
    }

    /// Those of the targets whose signal must still wait.
    pub fn busy(
        &mut self,
        due: &BTreeMap<Identity, Guard>,
        scanner: &mut Scanner<'_>,
        now: Duration,
        cutoff: Instant,
    ) -> BTreeSet<Identity> {
        for (&id, guard) in due {
            let first = if guard.is_member {
                Hold::of_member(now)
            } else {
                Hold::Unseen(now)
            };
            self.holds.entry(id).or_insert(first);
        }
        // After a failed read nothing is known, so the target stays busy until the next one.
        let _ = self.update(due, scanner, now, cutoff);
        due.keys()
            .copied()
            .filter(|id| !self.holds[id].is_over(now))
            .collect()
    }

    fn update(
        &mut self,
        due: &BTreeMap<Identity, Guard>,
        scanner: &mut Scanner<'_>,
        now: Duration,
        cutoff: Instant,
    ) -> Result<()> {
        let watched = due.iter().filter(|(id, _)| self.holds[id].is_watching(now));
        let ports = BTreeSet::from_iter(watched.flat_map(|(_, guard)| guard.ports.iter().copied()));
        let open = open_connections(&ports)?;
        for hold in self.holds.values_mut() {
            hold.update(&open, now);
        }

        let unseen = Vec::from_iter(due.iter().filter(|(id, _)| self.holds[id].is_look_due(now)));
        let mut listeners = BTreeSet::new();
        if unseen.iter().any(|(_, guard)| guard.had_listener) {
            listeners = socket_ids(&sys::sockets(&[Listening], End::Local, &ports)?);
        }
        let holders = unseen.iter().flat_map(|(_, guard)| &guard.holders).copied();
        let wanted = open.keys().chain(&listeners).copied();
        let held = scanner.held_by(holders.collect(), wanted.collect(), cutoff)?;
        for (&id, guard) in unseen {
            let own = guard.holders.iter().filter_map(|holder| held.get(holder));
            let own = BTreeSet::from_iter(own.flatten().copied());
            let is_told = guard.had_listener && own.is_disjoint(&listeners);
            let hold = if is_told {
                Hold::TOLD
            } else {
                Hold::of_connections(among(&open, &own), self.idle_until(guard, now))
            };
            self.holds.insert(id, hold);
        }
        Ok(())
    }

    /// A draining root is never hurried, since to many servers a second signal means "quit now".
    fn idle_until(&self, guard: &Guard, now: Duration) -> Duration {
        if guard.is_member {
            now + self.idle_time
        } else {
            Duration::MAX
        }
    }
}

fn among(open: &Open, sockets: &BTreeSet<SocketId>) -> Open {
    let found = sockets.iter().filter_map(|id| Some((*id, *open.get(id)?)));
    found.collect()
}

fn open_connections(ports: &BTreeSet<u16>) -> Result<Open> {
    if ports.is_empty() {
        return Ok(Open::new());
    }
    let all = sys::connections(ports, TimeWait::Skip)?.into_iter();
    let held = all.filter(|connection| connection.is_established && connection.id != 0);
    Ok(held
        .map(|connection| (connection.id, connection.exchange))
        .collect())
}
