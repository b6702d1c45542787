//! What systemd says of the units whose main process may be the service.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Look, sys};
use crate::model::Unit;
use crate::model::programs::{self, Manager};

/// How long systemd may take to answer.
const PATIENCE: Duration = Duration::from_secs(1);

impl Look<'_> {
    /// Asks once about each child of systemd that is a possible service, or launches one.
    pub(super) fn add_units(&mut self) {
        let holders = self.snapshot.holder_pids();
        let services = self.select(|process| {
            self.query.concerns(&process.command, process.claim)
                || self.query.picks(process)
                || holders.contains(&process.id.pid)
        });
        let mut questions = BTreeMap::<_, BTreeMap<_, _>>::new();
        for top in services
            .iter()
            .map(|service| self.snapshot.top_launcher(service))
        {
            if let Some(parent) = self.snapshot.parent(top)
                && programs::manager(&parent.command) == Some(Manager::Systemd)
                && !self.memory.units.contains_key(&top.id)
                && let Some(unit) = sys::unit_of(top.id.pid)
                // gstop may be the unit's own ExecStop, or a step of the job that it runs.
                && sys::unit_of(self.snapshot.own_pid).as_ref() != Some(&unit)
            {
                questions
                    .entry(parent.id.pid)
                    .or_default()
                    .insert(top.id, unit);
            }
        }
        let deadline = Instant::now() + PATIENCE;
        for (systemd, units) in questions {
            let names = Vec::from_iter(units.values().map(String::as_str));
            let states = sys::ask_systemd(&self.snapshot.processes[&systemd], &names, deadline);
            for (id, name) in units {
                self.memory.units.insert(
                    id,
                    Unit {
                        state: states.get(&name).copied(),
                        name,
                    },
                );
            }
        }
        let known = self
            .memory
            .units
            .iter()
            .filter(|(id, _)| self.snapshot.get(**id).is_some());
        self.snapshot.units = known.map(|(id, unit)| (id.pid, unit.clone())).collect();
    }
}
