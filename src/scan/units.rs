//! What systemd says of the units whose main process may be the service.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Look, sys};
use crate::model::programs::{self, Manager};
use crate::model::{Identity, Pid, Unit};

/// How long systemd may take to answer.
const PATIENCE: Duration = Duration::from_secs(1);

impl Look<'_> {
    /// Asks once about each child of systemd that is a possible service, or launches one.
    pub(super) fn add_units(&mut self) {
        let questions = self.unasked_units();
        let deadline = Instant::now() + PATIENCE;
        for (systemd, units) in questions {
            let names = Vec::from_iter(units.values().map(String::as_str));
            let states = sys::ask_systemd(&self.snapshot.processes[&systemd], &names, deadline);
            for (id, name) in units {
                let state = states.get(&name).copied();
                self.memory.units.insert(id, Unit { name, state });
            }
        }
        for (&id, unit) in &self.memory.units {
            if self.snapshot.get(id).is_some() {
                self.snapshot.units.insert(id.pid, unit.clone());
            }
        }
    }

    /// For each systemd, those children of it with the names of their units.
    fn unasked_units(&self) -> BTreeMap<Pid, BTreeMap<Identity, String>> {
        let holders = self.snapshot.holder_pids();
        let services = self.select(|process| {
            self.query.concerns(&process.command, process.claim)
                || self.query.picks(process)
                || holders.contains(&process.id.pid)
        });
        let mut questions = BTreeMap::<_, BTreeMap<_, _>>::new();
        for service in &services {
            let top = self.snapshot.top_launcher(service);
            if let Some(parent) = self.snapshot.parent(top)
                && programs::manager(&parent.command) == Some(Manager::Systemd)
                && !self.memory.units.contains_key(&top.id)
                && let Some(unit) = sys::unit_of(top.id.pid)
                // gstop may be the unit's own ExecStop, or a step of the job that it runs.
                && sys::unit_of(self.snapshot.own_pid).as_ref() != Some(&unit)
            {
                let units = questions.entry(parent.id.pid).or_default();
                units.insert(top.id, unit);
            }
        }
        questions
    }
}
