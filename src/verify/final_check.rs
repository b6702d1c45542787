//! The scan after the stop, on which exit 0 rests.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::obstacles;
use crate::model::{Query, Snapshot, SocketId};
use crate::report::PortReport;
use crate::scan::{self, Scanner};
use crate::sys;

/// How long the sockets of an exiting process with a large heap outlast its descriptor list.
const CLOSING_TIME: Duration = Duration::from_millis(500);
const CLOSING_PERIOD: Duration = Duration::from_millis(10);
const SETTLE_PERIOD: Duration = Duration::from_millis(100);

/// Adds what is in the way to each report. It starts from `snapshot`, and goes on for `--settle`.
pub fn confirm(
    reports: &mut [PortReport],
    scanner: &mut Scanner<'_>,
    mut snapshot: Snapshot,
    query: &Query,
    settle: Duration,
    interval: Duration,
) -> Result<()> {
    let mut clear = reports
        .iter_mut()
        .filter(|report| report.failures.is_empty())
        .collect::<Vec<_>>();
    let began = Instant::now();
    while !clear.is_empty() {
        if outwait_closing_sockets(&snapshot, || scan::still_open(&snapshot, query))? {
            snapshot = scanner.scan()?;
        }
        for report in &mut clear {
            report.failures = obstacles::after_stop(&report.plan, &snapshot, query);
        }
        clear.retain(|report| report.failures.is_empty());
        let left = settle.saturating_sub(began.elapsed());
        if left.is_zero() || clear.is_empty() {
            break;
        }
        sys::wait(&[], left.min(SETTLE_PERIOD).min(interval));
        snapshot = scanner.full_scan()?;
    }
    Ok(())
}

/// Waits for the sockets whose holder gstop should have seen, and returns whether there were any.
pub(super) fn outwait_closing_sockets(
    snapshot: &Snapshot,
    mut open_now: impl FnMut() -> Result<BTreeSet<SocketId>>,
) -> Result<bool> {
    let Some(own) = snapshot.own().map(|own| own.user.id) else {
        return Ok(false);
    };
    let readable = snapshot
        .unclaimed_sockets()
        .filter(|socket| own.is_root() || socket.user == Some(own));
    let closing = readable.map(|socket| socket.id).collect::<BTreeSet<_>>();
    if closing.is_empty() {
        return Ok(false);
    }
    let began = Instant::now();
    while !open_now()?.is_disjoint(&closing) && began.elapsed() < CLOSING_TIME {
        std::thread::sleep(CLOSING_PERIOD);
    }
    Ok(true)
}
