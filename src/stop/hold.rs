//! May this target be signalled now? One pure function of what has been observed.
//!
//! With a timeout of 90 s, `gstop --pidfile` on a start script with no trap:
//!
//! ```text
//! start.sh            the root                SIGTERM at 0 s; dies at once
//! ├─ postgres         launched first          SIGTERM when the app and its workers have exited
//! ├─ node app.js      launched second         SIGTERM at 0.2 s; exits at 5 s
//! │  ├─ worker a      has a request to 7 s    SIGTERM at 7.2 s
//! │  └─ worker b      has closed the port     stopping already: SIGTERM at the last call, 81 s
//! └─ logger           reads the app's output  SIGTERM 9 s after that
//! ```

use std::sync::Arc;
use std::time::Duration;

use super::record::Record;
use super::schedule::Schedule;
use super::work::{REACTION_TIME, Work};
use crate::model::{Kind, Policy, Process};
use crate::plan::Role;
use crate::report::Hold;

/// What holds an unasked target's signal back, if anything. The first row that fits decides.
///
/// `turn` is the launched program whose turn it is.
pub fn hold(
    record: &Record,
    schedule: &Schedule,
    turn: Option<&Record>,
    now: Duration,
) -> Option<Hold> {
    let (target, policy) = (&record.target, schedule.policy);
    if schedule.is_last_call(now) {
        return None;
    }
    if let Some(above) = schedule
        .above(record)
        .filter(|above| above.is_waiting())
        .last()
    {
        return Some(Hold::Above(Arc::clone(&above.target.process)));
    }
    if policy.kills_at_once() || record.holders.is_empty() {
        return None;
    }
    let Some(free_since) = schedule.free_since(record) else {
        return Some(Hold::Writer);
    };
    if let Some(first) = turn.map(|turn| &turn.target.process)
        && target.is_launched
        && !schedule.is_logger(record)
        && !first.command.is_copy_of(&target.process.command)
    {
        return Some(Hold::Turn(Arc::clone(first)));
    }
    let due = free_since + delay(record, schedule);
    let time = match record.work {
        Work::AlreadyStopping => return Some(Hold::AlreadyStopping),
        Work::Unknown if now < due => due,
        Work::Unknown | Work::Connections { .. } => return Some(Hold::Sockets),
        Work::DoneAt(time) | Work::Reloaded(time) => time,
    };
    (now < time).then_some(Hold::Until(time))
}

/// How long after the last exit above it a target is examined, and asked unless it has work.
fn delay(record: &Record, schedule: &Schedule) -> Duration {
    let (target, policy) = (&record.target, schedule.policy);
    let tenth = policy.tenth().max(REACTION_TIME);
    let mut above = schedule.above(record).map(|above| &*above.target.process);
    match target.role {
        Role::Root => Duration::ZERO,
        _ if !target.is_launched => REACTION_TIME,
        _ if schedule.is_logger(record) => tenth,
        _ if !above.any(|shell| is_trap(shell, policy)) => REACTION_TIME,
        _ if is_safe_to_ask_twice(&target.process, policy) => REACTION_TIME,
        _ => tenth,
    }
}

/// Whether it is a shell that may catch the signal, and so may have passed it on.
fn is_trap(process: &Process, policy: Policy) -> bool {
    let signal = policy.first_signal(process);
    process.command.kind == Kind::Shell
        && signal.is_some_and(|signal| process.signals.may_catch(signal))
}

fn is_safe_to_ask_twice(process: &Process, policy: Policy) -> bool {
    match process.command.kind {
        Kind::Jvm => true,
        Kind::Shell => !is_trap(process, policy),
        Kind::Interpreter | Kind::Native => process.signals.handles_none(),
    }
}
