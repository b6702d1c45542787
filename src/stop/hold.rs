//! May this target be signalled now? One pure function of what has been observed.
//!
//! With a timeout of 90 s, `gstop 8080` on a master and three workers:
//!
//! ```text
//! master         the root          SIGTERM at 0 s; exits at 1 s
//! ├─ worker a    no connection     SIGTERM at 1.2 s
//! ├─ worker b    a request to 5 s  SIGTERM at 5.2 s
//! └─ worker c    closed the port   it is stopping already: SIGTERM only at the last call, 81 s
//! ```

use std::sync::Arc;
use std::time::Duration;

use super::record::Record;
use super::schedule::Schedule;
use super::work::{REACTION_TIME, Work};
use crate::plan::Role;
use crate::report::Hold;

/// What holds an unasked target's signal back, if anything. The first row that fits decides.
pub fn hold(record: &Record, schedule: &Schedule, now: Duration) -> Option<Hold> {
    let until = |time: Duration| (now < time).then_some(Hold::Until(time));
    if schedule.is_last_call(now) {
        return None;
    }
    if let Some(above) = schedule.above(record).filter(|it| it.is_waiting()).last() {
        return Some(Hold::Above(Arc::clone(&above.target.process)));
    }
    if schedule.policy.kills_at_once() || record.holders.is_empty() {
        return None;
    }
    let Some(free_since) = schedule.free_since(record) else {
        return Some(Hold::Writer);
    };
    let is_member = record.target.role != Role::Root;
    match record.work {
        Work::Unknown if is_member && now < free_since + REACTION_TIME => {
            until(free_since + REACTION_TIME)
        }
        Work::AlreadyStopping => Some(Hold::AlreadyStopping),
        Work::Unknown | Work::Connections { .. } => Some(Hold::Connections),
        Work::DoneAt(time) => until(time),
    }
}
