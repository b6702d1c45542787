//! Feeds the ledgers of one stop with the kernel's lists of connections and its close events.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use super::ledger::Ledger;
use crate::model::SocketState::{Closed, Established, HalfClosed, TimeWait};
use crate::model::{OPEN_STATES, Selector, Socket, SocketState};
use crate::plan::Plan;
use crate::report::{Requests, Traffic};
use crate::sys::{self, CloseEvents, End};

/// How many events are taken between two readings of the clock.
const BATCH: usize = 256;
const ALL_STATES: &[SocketState] = &[Established, HalfClosed, Closed, TimeWait];

/// The ledgers, and their source.
pub struct Counter {
    ledgers: BTreeMap<Selector, Ledger>,
    ports: BTreeSet<u16>,
    /// Absent where gstop cannot count, as where sock_diag is refused.
    events: Option<CloseEvents>,
    /// How many connections had come in on the host before the first list.
    connections_before: Option<u64>,
}

impl Counter {
    /// Makes the first list. Call it just before the first signal.
    pub fn new(plans: &[Plan]) -> Self {
        let ports = BTreeSet::from_iter(plans.iter().flat_map(Plan::ports));
        let range = ports.first().zip(ports.last());
        let mut events =
            range.and_then(|(&first, &last)| CloseEvents::subscribe(first..=last).ok());
        let connections_before = events.as_ref().and_then(|_| sys::connections_so_far());
        let first_list = events.as_ref().and_then(|_| list(ALL_STATES, &ports));
        events.take_if(|_| first_list.is_none());
        let first_list = first_list.unwrap_or_default();
        let ledger = |plan: &Plan| (plan.selector, Ledger::new(plan.addresses(), &first_list));
        let mut counter = Self {
            ledgers: plans.iter().map(ledger).collect(),
            ports,
            events,
            connections_before,
        };
        counter.take_events(Duration::ZERO);
        counter
    }

    /// What is readable once there is an event to take.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.events.as_ref().map(CloseEvents::descriptor)
    }

    /// Takes some of the events that have come by this time after the signal. Zero is before it.
    pub fn take_events(&mut self, at: Duration) {
        let closed = self.events.as_mut().map(|events| events.take(BATCH));
        for socket in closed.iter().flatten() {
            self.ledgers
                .values_mut()
                .for_each(|ledger| ledger.close(socket, at));
        }
    }

    /// What is open now, for each service for which that is known.
    pub fn traffic(&self) -> BTreeMap<Selector, Traffic> {
        let open = list(OPEN_STATES, &self.ports);
        let ledgers = self.ledgers.iter();
        BTreeMap::from_iter(
            ledgers.filter_map(|(&selector, ledger)| {
                Some((selector, ledger.traffic(open.as_ref()?)?))
            }),
        )
    }

    /// Makes the last list, and waits for `patience` at most for the events that it shows are pending.
    pub fn finish(
        mut self,
        signalled: Instant,
        patience: Duration,
    ) -> Option<BTreeMap<Selector, Requests>> {
        self.events.as_ref()?;
        let ended = signalled.elapsed();
        // A list walks every socket of the host, which is not needed if none can have changed.
        let has_new = self.connections_before.is_none()
            || self.connections_before != sys::connections_so_far();
        if has_new || self.ledgers.values().any(Ledger::needs_last_list) {
            let last_list = list(ALL_STATES, &self.ports)?;
            self.ledgers
                .values_mut()
                .for_each(|ledger| ledger.end(&last_list, ended));
        }
        let is_complete = self.await_events(signalled, Instant::now() + patience);
        let totals = self.ledgers.iter().map(|(&selector, ledger)| {
            let mut requests = ledger.total(ended);
            requests.is_blind |= !is_complete;
            (selector, requests)
        });
        Some(totals.collect())
    }

    /// Takes events until none is queued or pending. Returns false if some may have been missed.
    fn await_events(&mut self, signalled: Instant, deadline: Instant) -> bool {
        while let Some(events) = &self.events
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            let waits =
                !events.has_overflowed && self.ledgers.values().any(Ledger::is_event_pending);
            if !sys::wait_readable(&[events.descriptor()], left * u32::from(waits))[0] {
                return !events.has_overflowed;
            }
            self.take_events(signalled.elapsed());
        }
        false
    }
}

fn list(states: &[SocketState], ports: &BTreeSet<u16>) -> Option<Vec<Socket>> {
    (!ports.is_empty()).then(|| sys::sockets(states, End::Local, ports).ok())?
}
