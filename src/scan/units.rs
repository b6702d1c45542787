//! The systemd units in which a service may be, and what systemd says of them.

use std::collections::BTreeMap;

use super::{Scan, sys};
use crate::model::programs::{self, Manager};
use crate::model::{Identity, Pid, Unit};

impl Scan<'_> {
    /// Adds the unit of each child of systemd that may be a service, or is above one.
    ///
    /// A question takes 10 ms, so it is asked once, and only where no unknown program is in between.
    pub(super) fn add_units(&mut self) {
        let holders = self.snapshot.holder_pids();
        let services = self.select(|process| {
            self.query.concerns(&process.command, process.claim)
                || self.query.picks(process)
                || holders.contains(&process.id.pid)
        });
        let mut questions = BTreeMap::<Pid, BTreeMap<Identity, String>>::new();
        for service in &services {
            if let Some((manager, child)) = self.snapshot.manager_above(service)
                && programs::manager(&manager.command) == Some(Manager::Systemd)
                && let Some(name) = sys::unit_of(child.id.pid)
                // gstop may be the unit's own ExecStop, or a step of the job that it runs.
                && sys::unit_of(self.snapshot.own_pid).as_ref() != Some(&name)
            {
                let state = self.cache.unit_states.get(&child.id).cloned();
                if state.is_none() && self.snapshot.is_top_launcher(child, service) {
                    let units = questions.entry(manager.id.pid).or_default();
                    units.insert(child.id, name.clone());
                }
                let (pid, state) = (child.id.pid, state.flatten());
                self.snapshot.units.insert(pid, Unit { name, state });
            }
        }
        for (systemd, units) in questions {
            let names = Vec::from_iter(units.values().map(String::as_str));
            let states = sys::ask_systemd(&self.snapshot.processes[&systemd], &names);
            for (id, name) in units {
                let state = states.get(&name).cloned();
                self.cache.unit_states.insert(id, state.clone());
                self.snapshot.units.insert(id.pid, Unit { name, state });
            }
        }
    }
}
