//! The look after the stop, on which exit 0 rests.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::cli::Settings;
use crate::model::snapshot::{Snapshot, Socket, Uid};
use crate::scan::{Depth, Survey};
use crate::sys::{self, Interrupts, Side};
use crate::verify::verdict::{self, Failure, PortReport};

/// A process that is exiting loses its descriptor list before its sockets close; a large heap takes this long.
const CLOSING_TIME: Duration = Duration::from_millis(500);
const CLOSING_PERIOD: Duration = Duration::from_millis(10);
const SETTLE_PERIOD: Duration = Duration::from_millis(100);

/// Starts from `snapshot`, and looks again for as long as `--settle` asks.
pub fn confirm(
    reports: &mut [PortReport],
    survey: &mut Survey<'_>,
    mut snapshot: Snapshot,
    settings: &Settings,
    interrupts: &Interrupts,
) -> Result<()> {
    let mut open: Vec<&mut PortReport> = reports
        .iter_mut()
        .filter(|report| report.failures.is_empty())
        .collect();
    let began = Instant::now();
    loop {
        if outwait_closing_listeners(&snapshot, &settings.ports)? {
            snapshot = survey.look(Depth::default())?;
        }
        for report in &mut open {
            report.failures = verdict::obstacles(&report.plan, &snapshot);
        }
        let left = settings.settle.saturating_sub(began.elapsed());
        if left.is_zero()
            || open.is_empty()
            || open.iter().any(|report| !report.failures.is_empty())
        {
            return Ok(());
        }
        sys::wait(
            &[],
            interrupts.wake(),
            left.min(SETTLE_PERIOD).min(settings.policy.interval),
        );
        if interrupts.received().is_some() {
            open.iter_mut()
                .for_each(|report| report.failures.push(Failure::Interrupted(None)));
            return Ok(());
        }
        snapshot = survey.look(Depth::default())?;
    }
}

/// Waits for listeners whose holder gstop should have been able to see. Returns whether there were any.
fn outwait_closing_listeners(snapshot: &Snapshot, ports: &BTreeSet<u16>) -> Result<bool> {
    let is_closing = |listener: &&Socket| -> bool {
        snapshot.is_unheld(listener)
            && (Uid::effective().is_root() || listener.user == Some(Uid::effective()))
    };
    let closing: Vec<&Socket> = snapshot.listeners.iter().filter(is_closing).collect();
    let began = Instant::now();
    while !closing.is_empty()
        && began.elapsed() < CLOSING_TIME
        && sys::sockets(Side::Listening, ports)?
            .iter()
            .any(|open| closing.iter().any(|listener| listener.id == open.id))
    {
        std::thread::sleep(CLOSING_PERIOD);
    }
    Ok(!closing.is_empty())
}
