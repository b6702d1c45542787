//! Feeds the ledgers of one stop with the kernel's lists of connections and its word of each close.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use super::ledger::Ledger;
use crate::model::{Connection, Selector};
use crate::plan::Plan;
use crate::report::{Requests, Traffic};
use crate::sys::{self, Closings, TimeWait, interrupts};

/// How many closings are taken between two looks at the clock.
const BATCH: usize = 256;
/// After this long without a closing, the kernel is taken to have told of them all.
const SILENCE: Duration = Duration::from_millis(30);

/// The ledgers, and their source.
pub struct Counter {
    ledgers: BTreeMap<Selector, Ledger>,
    ports: BTreeSet<u16>,
    /// Absent where sock_diag is refused.
    closings: Option<Closings>,
    /// How long after the signal the first list was made. It lacks what had closed by then.
    began: Option<Duration>,
    /// How many connections had come in on the host before that list.
    connections_before: Option<u64>,
    /// When word first came of a listener's end.
    listener_closed: Option<Duration>,
    pub signalled: Instant,
}

impl Counter {
    /// From here on the kernel keeps word of each close.
    pub fn new(plans: &[Plan]) -> Self {
        let ports = plans.iter().flat_map(Plan::ports).collect();
        Self {
            ledgers: plans
                .iter()
                .map(|plan| (plan.selector, Ledger::new(plan.addresses())))
                .collect(),
            closings: Closings::subscribe(&ports).ok(),
            ports,
            began: None,
            connections_before: None,
            listener_closed: None,
            signalled: Instant::now(),
        }
    }

    /// Makes the first list, `at` this long after the signal. Returns the ports with no connection.
    pub fn begin(&mut self, at: Duration) -> BTreeSet<u16> {
        if self.closings.is_none() {
            return BTreeSet::new();
        }
        self.connections_before = sys::connections_so_far();
        let Some(connections) = self.list(TimeWait::Include) else {
            return BTreeSet::new();
        };
        self.began = Some(at);
        self.record(&connections, |ledger, connection| {
            ledger.begin(connection, at)
        });
        let open = connections
            .iter()
            .filter(|connection| !connection.is_closed);
        &self.ports - &open.map(|connection| connection.local.port()).collect()
    }

    /// What is readable once there is a closing to take.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.closings.as_ref().map(AsFd::as_fd)
    }

    /// Takes some of the closings that have come, and returns whether there may be more.
    pub fn take_closings(&mut self) -> bool {
        let closed = Vec::from_iter(self.closings.iter_mut().flatten().take(BATCH));
        let at = self.signalled.elapsed();
        if self
            .closings
            .as_ref()
            .is_some_and(Closings::has_told_of_listener)
        {
            self.listener_closed.get_or_insert(at);
        }
        self.record(&closed, |ledger, connection| ledger.close(connection, at));
        closed.len() == BATCH
    }

    /// What is open now, for each service for which that is known.
    pub fn traffic(&mut self) -> BTreeMap<Selector, Traffic> {
        let Some(connections) = self.list_again(TimeWait::Skip) else {
            return BTreeMap::new();
        };
        let ledgers = self.ledgers.iter();
        ledgers
            .filter_map(|(&selector, ledger)| Some((selector, ledger.traffic(&connections)?)))
            .collect()
    }

    /// Waits until `deadline` at most for word of the connections that have gone.
    pub fn finish(mut self, deadline: Instant) -> BTreeMap<Selector, Requests> {
        let has_more = self.take_closings();
        self.end();
        let has_missed = !self.await_closings(has_more, deadline) || self.began.is_none();
        let totals = self.ledgers.iter().map(|(&selector, ledger)| {
            let mut requests = ledger.requests;
            requests.is_blind |= has_missed || self.is_word_due(ledger);
            (selector, requests)
        });
        totals.collect()
    }

    /// Makes the last list, unless all in the first are accounted for and none has come in since.
    fn end(&mut self) {
        if self.began.is_some() && (self.is_any_word_due() || self.may_have_new_connections()) {
            let connections = self.list_again(TimeWait::Include).unwrap_or_default();
            for ledger in self.ledgers.values_mut() {
                ledger.end(&connections);
            }
        }
    }

    fn may_have_new_connections(&self) -> bool {
        self.connections_before.is_none() || self.connections_before != sys::connections_so_far()
    }

    fn is_any_word_due(&self) -> bool {
        self.ledgers.values().any(|ledger| self.is_word_due(ledger))
    }

    /// Until the kernel has told of the listener, its silence about the connections means nothing.
    fn is_word_due(&self, ledger: &Ledger) -> bool {
        ledger.awaits_closing() || (ledger.may_have_missed && self.listener_closed.is_none())
    }

    /// Takes closings until none is owed, and returns whether the kernel has passed them all on.
    fn await_closings(&mut self, mut has_more: bool, deadline: Instant) -> bool {
        while let Some(closings) = &self.closings
            && let Some(left) = deadline.checked_duration_since(Instant::now())
            && interrupts::received().is_none()
        {
            if !has_more && !self.wait_for_closing(closings, left) {
                break;
            }
            has_more = self.take_closings();
        }
        !has_more
            && self
                .closings
                .as_ref()
                .is_some_and(|closings| !closings.has_overflowed())
    }

    /// Waits for `left` at most, and returns whether there is another closing to take.
    fn wait_for_closing(&self, closings: &Closings, left: Duration) -> bool {
        let patience = if self.is_any_word_due() {
            left
        } else {
            self.time_to_silence().min(left)
        };
        !closings.has_overflowed() && sys::wait_readable(&[closings.as_fd()], patience)[0]
    }

    /// How long word may yet come of connections that closed before a late first list.
    fn time_to_silence(&self) -> Duration {
        if self.began.is_none_or(|began| began.is_zero()) {
            return Duration::ZERO;
        }
        let list_or_listener = self.began.max(self.listener_closed);
        let last_signs = self.ledgers.values().filter_map(|ledger| {
            let missed = list_or_listener.filter(|_| ledger.may_have_missed);
            missed.max(ledger.requests.last_closed)
        });
        match last_signs.max() {
            Some(at) => (at + SILENCE).saturating_sub(self.signalled.elapsed()),
            None if self.listener_closed.is_some() => Duration::ZERO,
            None => SILENCE,
        }
    }

    fn list(&self, time_wait: TimeWait) -> Option<Vec<Connection>> {
        (!self.ports.is_empty()).then(|| sys::connections(&self.ports, time_wait).ok())?
    }

    fn list_again(&mut self, time_wait: TimeWait) -> Option<Vec<Connection>> {
        let (connections, at) = (self.list(time_wait)?, self.signalled.elapsed());
        self.record(&connections, |ledger, connection| {
            ledger.listed(connection, at)
        });
        Some(connections)
    }

    fn record(&mut self, connections: &[Connection], note: impl Fn(&mut Ledger, &Connection)) {
        for ledger in self.ledgers.values_mut() {
            connections
                .iter()
                .for_each(|connection| note(ledger, connection));
        }
    }
}
