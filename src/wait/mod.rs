//! Before gstop says that nothing runs, it scans again, and waits for whatever may be the service.

mod port_wait;

use std::time::{Duration, Instant};

use anyhow::Result;
use port_wait::PortWait;

use crate::model::{Query, Snapshot};
use crate::plan::Plan;
use crate::report::{Emit, Event};
use crate::scan::Scanner;
use crate::sys;

/// The plans of the first scan or, if a port seems idle, of a second one: the service may have
/// forked or run `exec` just as the first went by.
pub fn first_plans(scanner: &mut Scanner<'_>, query: &Query) -> Result<(Snapshot, Vec<Plan>)> {
    let mut snapshot = scanner.scan()?;
    let mut plans = Plan::for_each_selector(&snapshot, query);
    if plans.iter().any(Plan::is_idle) {
        snapshot = scanner.stable_scan()?;
        plans = Plan::for_each_selector(&snapshot, query);
    }
    Ok((snapshot, plans))
}

/// Ports that are ready for their stop.
pub enum Batch {
    Matches(Vec<Plan>),
    /// The targets are already shutting down. They are only waited for, and for this long.
    Closing(Vec<Plan>, Duration),
}

/// Hands out the ports as matches appear on them, until none is still waited on.
pub struct Search<'a> {
    query: &'a Query,
    emit: &'a Emit,
    timeout: Duration,
    began: Instant,
    open: Vec<PortWait>,
    closing: Vec<Plan>,
    idle: Vec<Plan>,
}

impl<'a> Search<'a> {
    /// Starts from the first plans, and waits for `timeout` at most.
    pub fn new(plans: Vec<Plan>, query: &'a Query, timeout: Duration, emit: &'a Emit) -> Self {
        let open = plans.into_iter().map(PortWait::new).collect();
        Self {
            query,
            emit,
            timeout,
            began: Instant::now(),
            open,
            closing: Vec::new(),
            idle: Vec::new(),
        }
    }

    /// The next ports to stop. `snapshot` is the latest, and is replaced by those that this takes.
    pub fn next_batch(
        &mut self,
        scanner: &mut Scanner<'_>,
        snapshot: &mut Snapshot,
    ) -> Result<Option<Batch>> {
        loop {
            let ready = self.review(snapshot);
            if !ready.is_empty() {
                return Ok(Some(Batch::Matches(ready)));
            }
            let Some(period) = self.open.iter().map(PortWait::period).min() else {
                let closing = std::mem::take(&mut self.closing);
                return Ok((!closing.is_empty()).then(|| Batch::Closing(closing, self.left())));
            };
            sys::wait(&[], period.min(self.left()));
            *snapshot = scanner.scan()?;
        }
    }

    /// The plans of the ports on which nothing runs.
    pub fn into_idle(self) -> Vec<Plan> {
        self.idle
    }

    /// Closes the waits that are over, and returns the plans that have a match.
    fn review(&mut self, snapshot: &Snapshot) -> Vec<Plan> {
        let mut ready = Vec::new();
        for mut port_wait in std::mem::take(&mut self.open) {
            let plan = port_wait
                .first_plan
                .take()
                .unwrap_or_else(|| Plan::new(snapshot, self.query, port_wait.selector));
            for notice in port_wait.update(&plan, snapshot, self.began.elapsed(), self.left()) {
                (self.emit)(Event::Noticed {
                    selector: port_wait.selector,
                    notice,
                });
            }
            if !port_wait.awaited.is_empty() {
                self.open.push(port_wait);
                continue;
            }
            (self.emit)(Event::Planned(plan.clone()));
            if plan.has_targets() {
                ready.push(plan);
            } else if port_wait.closing.is_empty() {
                self.idle.push(plan);
            } else {
                self.closing.push(plan.awaiting(port_wait.closing.values()));
            }
        }
        ready
    }

    fn left(&self) -> Duration {
        self.timeout.saturating_sub(self.began.elapsed())
    }
}
