//! Which processes are systemd services.

use super::{Look, sys};
use crate::model::programs::{self, Manager};
use crate::model::{Pid, Process, Variable};
use crate::sys::Unit;

/// The table is not read at one instant, so a walk up it needs a bound.
const MAX_DEPTH: usize = 100;

impl Look<'_> {
    /// Notes the unit of each child of systemd for which stopping the unit stops just that process.
    pub(super) fn add_units(&mut self) {
        let children = self.select(|process| {
            let parent = self.snapshot.parent(process);
            parent
                .is_some_and(|parent| programs::manager(&parent.command) == Some(Manager::Systemd))
                && !self.snapshot.is_self_or_ancestor(process)
        });
        for process in children {
            if let Some(unit) = sys::systemd_unit(process.id.pid)
                && is_whole_of(&process, &unit)
            {
                self.snapshot.units.insert(process.id.pid, unit.name);
            }
        }
    }
}

/// An orphan of a cron or Jenkins job is a child of systemd too, in a unit that is not its own.
fn is_whole_of(process: &Process, unit: &Unit) -> bool {
    // Then gstop is the unit's own ExecStop.
    if unit.members.contains(&sys::own_pid()) {
        return false;
    }
    let pid = process.id.pid;
    if process.environment.get(Variable::SystemdMainPid) == Some(&pid.to_string()) {
        return true;
    }
    // A service that forks, or one under systemd before 248.
    process
        .environment
        .get(Variable::SystemdInvocation)
        .is_some()
        && unit
            .members
            .iter()
            .all(|&member| descends_from(member, pid))
}

fn descends_from(pid: Pid, ancestor: Pid) -> bool {
    let line = std::iter::successors(Some(pid), |&pid| Some(sys::status(pid)?.parent));
    line.take(MAX_DEPTH).any(|pid| pid == ancestor)
}
