//! Whether a supervisor had the stopped service in its care, going by what the stop has ended.
//!
//! Under `ExecStart=uv run app.py`, systemd's child is `uv`, which gstop does not know. When the app
//! has exited `uv` does too, and systemd then says that the unit is restarting. A job of cron has cron
//! above it in the same way, but cron sleeps on.

use std::time::{Duration, Instant};

use super::restarters::{SCRIPT_GRACE, WRAPPER_GRACE};
use crate::model::{Process, Restarter, Snapshot, UnitState, programs};
use crate::plan::supervisors;
use crate::sys::{self, Handle, interrupts};

const PERIOD: Duration = Duration::from_millis(1);

/// The supervisor that may start a stopped service again. `before` is from before the signal.
///
/// A systemd that gave no answer is returned too, with no setting.
pub fn restarting_supervisor(before: &Snapshot, service: &Process) -> Option<Restarter> {
    if let Some(known) = supervisors::supervisor(before, service) {
        return Some(known);
    }
    let (manager, child) = before.manager_above(service)?;
    let mut restarter = supervisors::nearest(before, service)?;
    let Some(unit) = before.units.get(&child.id.pid) else {
        return has_ended(before, child, service).then_some(restarter);
    };
    let state = match &unit.state {
        Some(state) if !state.restarts_only_if_killed() => return None,
        None if before.is_top_launcher(child, service) => None,
        _ => {
            has_ended(before, child, service).then(|| settled_state(manager, &unit.name, child))?
        }
    };
    restarter.setting = state.as_ref().map(|state| state.restart.clone());
    state
        .is_none_or(|state| is_restarting(&state, before))
        .then_some(restarter)
}

/// Whether a supervisor's child ends along with the service.
///
/// A launcher reaps the service and runs until its own exit. One in the service's process group may
/// also pause, and a JVM does for 0.3 s. A runner gives its jobs groups of their own.
fn has_ended(before: &Snapshot, child: &Process, service: &Process) -> bool {
    let pause = match child.stat.group == service.stat.group {
        true if child.command.runs_jvm() => WRAPPER_GRACE,
        false if !programs::is_multiplexer(&child.command) => Duration::ZERO,
        _ => SCRIPT_GRACE,
    };
    // Read from the service up, so that an exit cannot pass from child to parent unseen.
    let above = before.ancestors(service).map(|above| above.id.pid);
    let mut line = vec![service.id.pid];
    line.extend(above.take_while(|&pid| pid != child.parent));
    let (handle, began) = (Handle::open(child.id), Instant::now());
    let mut last_active = began;
    while began.elapsed() < WRAPPER_GRACE && interrupts::received().is_none() {
        let activity = Vec::from_iter(line.iter().map(|&pid| sys::is_active(pid)));
        if activity.contains(&Some(true)) {
            last_active = Instant::now();
        }
        let is_at_rest = activity.iter().all(|&is_active| is_active == Some(false));
        let has_settled = is_at_rest || last_active.elapsed() >= SCRIPT_GRACE;
        let may_end = !has_settled || began.elapsed() < pause;
        let has_ended = !sys::wait(&[&handle], PERIOD * u32::from(may_end)).is_empty();
        if has_ended || !may_end {
            return has_ended;
        }
    }
    false
}

/// The state of a unit once systemd has dealt with the end of its child, or after a second.
fn settled_state(systemd: &Process, unit: &str, child: &Process) -> Option<UnitState> {
    let began = Instant::now();
    loop {
        let state = sys::ask_systemd(systemd, &[unit]).remove(unit)?;
        let is_changing = state.is_stopping() || state.main_pid == Some(child.id.pid);
        if state.stays_down() || !is_changing || began.elapsed() >= WRAPPER_GRACE {
            return Some(state);
        }
    }
}

/// A main process that is older than gstop shows that the service only lived in the unit.
fn is_restarting(state: &UnitState, before: &Snapshot) -> bool {
    let main = state.main_pid.and_then(|pid| sys::stat(pid).ok()?);
    let is_older = main
        .zip(before.own())
        .is_some_and(|(main, own)| main.id.start_order() < own.id.start_order());
    !state.stays_down() && !is_older && state.sub_state != "exited"
}
