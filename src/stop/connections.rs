//! Holds a signal back while it could cut a request.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::model::{Identity, Pid, SocketId, SocketState, socket_ids};
use crate::scan::Scanner;
use crate::sys::{self, End};

/// How often the connections are checked.
pub const PERIOD: Duration = Duration::from_millis(100);
/// A process that has closed its last connection is often about to exit by itself.
const AFTERMATH: Duration = Duration::from_millis(200);

/// Whose connections a target's signal waits for.
pub struct Guard {
    /// The processes, each by its live thread.
    pub holders: Vec<Pid>,
    pub ports: BTreeSet<u16>,
}

enum Wait {
    For(BTreeSet<SocketId>),
    Until(Instant),
}

/// The connections that each target had when its turn came.
#[derive(Default)]
pub struct Connections {
    waits: BTreeMap<Identity, Wait>,
}

impl Connections {
    /// Whether the target's connections have been looked at before.
    pub fn knows(&self, id: Identity) -> bool {
        self.waits.contains_key(&id)
    }

    /// Those of the targets whose signal must still wait.
    pub fn busy(
        &mut self,
        due: &BTreeMap<Identity, Guard>,
        scanner: &mut Scanner<'_>,
        cutoff: Instant,
    ) -> BTreeSet<Identity> {
        // After a failed read nothing is known, so the target stays busy until the next one.
        let _ = self.update(due, scanner, cutoff);
        let now = Instant::now();
        let is_free =
            |id: &Identity| matches!(self.waits.get(id), Some(&Wait::Until(time)) if time <= now);
        due.keys().copied().filter(|id| !is_free(id)).collect()
    }

    fn update(
        &mut self,
        due: &BTreeMap<Identity, Guard>,
        scanner: &mut Scanner<'_>,
        cutoff: Instant,
    ) -> Result<()> {
        let unsettled = due
            .iter()
            .filter(|(id, _)| !matches!(self.waits.get(id), Some(Wait::Until(_))));
        let ports = unsettled
            .flat_map(|(_, guard)| &guard.ports)
            .copied()
            .collect::<BTreeSet<_>>();
        if ports.is_empty() {
            return Ok(());
        }
        let open = socket_ids(&sys::sockets(
            &[SocketState::Established],
            End::Local,
            &ports,
        )?);
        for wait in self.waits.values_mut() {
            if matches!(wait, Wait::For(sockets) if sockets.is_disjoint(&open)) {
                *wait = Wait::Until(Instant::now() + AFTERMATH);
            }
        }

        let new = due
            .iter()
            .filter(|&(&id, _)| !self.knows(id))
            .collect::<Vec<_>>();
        let holders = new
            .iter()
            .flat_map(|(_, guard)| &guard.holders)
            .copied()
            .collect();
        let holdings = scanner.held_by(holders, open, cutoff)?;
        for (&id, guard) in new {
            let held = holdings
                .iter()
                .filter(|(_, holder)| guard.holders.contains(holder));
            let held = held.map(|&(socket, _)| socket).collect::<BTreeSet<_>>();
            self.waits.insert(
                id,
                if held.is_empty() {
                    Wait::Until(Instant::now())
                } else {
                    Wait::For(held)
                },
            );
        }
        Ok(())
    }
}
