//! Watches the connections during a stop, to count lost requests and to feed the live line.
//!
//! It only observes. The count needs a list of the connections at the signal. On most hosts that
//! takes a tenth of a millisecond, and is made just before it. Where it would delay the signal it
//! is made just after, and the kernel's coarse times tell which requests had come before.

mod ledger;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use ledger::Ledger;

use crate::model::{Connection, Selector};
use crate::plan::Plan;
use crate::report::{Emit, Event, Requests, TickRate, Traffic};
use crate::sys::{self, Closings};

/// The kernel tells of a closing from a queue of its own, so the word may come after the exit.
const CLOSING_DELAY: Duration = Duration::from_millis(100);

/// The kernel walks all its sockets for a list, and this many take it well under a millisecond.
const FEW_SOCKETS: usize = 2000;

/// The watch over the ports of one stop.
pub struct Watch(Arc<Mutex<Counter>>);

struct Counter {
    ledgers: BTreeMap<Selector, Ledger>,
    ports: BTreeSet<u16>,
    /// Dropped once it can tell nothing more, since it tells of every socket on the host.
    closings: Option<Arc<Closings>>,
    can_count: bool,
    signalled: Instant,
    has_listed: bool,
    /// The ports that had no connection at the first list.
    quiet_ports: BTreeSet<u16>,
    /// Whether the first list was made before the signal, and so has every request that counts.
    is_list_exact: bool,
    is_over: bool,
}

impl Watch {
    /// Call this just before the first signal: a connection may close at once.
    pub fn new(plans: &[Plan]) -> Self {
        let closings = Closings::subscribe().ok().map(Arc::new);
        let mut counter = Counter {
            ledgers: plans
                .iter()
                .map(|plan| (plan.selector, Ledger::new(plan.addresses())))
                .collect(),
            ports: plans
                .iter()
                .flat_map(Plan::addresses)
                .map(|address| address.port())
                .collect(),
            can_count: closings.is_some(),
            closings,
            signalled: Instant::now(),
            has_listed: false,
            quiet_ports: BTreeSet::new(),
            is_list_exact: false,
            is_over: false,
        };
        if sys::socket_count().is_some_and(|count| count <= FEW_SOCKETS) {
            counter.list_first(Duration::ZERO);
            counter.is_list_exact = true;
        }
        Self(Arc::new(Mutex::new(counter)))
    }

    /// Starts to follow the connections, and to send ticks at `tick_rate`.
    pub fn start(&self, signalled: Instant, tick_rate: Option<TickRate>, emit: &Emit) {
        self.0.lock().unwrap().signalled = signalled;
        let (counter, emit) = (Arc::clone(&self.0), Arc::clone(emit));
        // Without the thread, `finish` counts what the kernel has kept.
        let _ = thread::Builder::new().spawn(move || follow(&counter, tick_rate, &emit));
    }

    /// The ports that are known to have had no connection at the signal.
    pub fn quiet_ports(&self) -> BTreeSet<u16> {
        self.0.lock().unwrap().quiet_ports.clone()
    }

    /// What became of the requests, for each port for which gstop can tell.
    pub fn finish(self) -> BTreeMap<Selector, Requests> {
        let mut counter = self.0.lock().unwrap();
        counter.is_over = true;
        if !counter.can_count {
            return BTreeMap::new();
        }
        counter.catch_up();
        let open = if counter.pending().next().is_some() {
            counter.await_closings()
        } else {
            BTreeSet::new()
        };
        let totals = counter
            .ledgers
            .iter()
            .filter_map(|(&selector, ledger)| Some((selector, ledger.total(&open)?)));
        totals.filter(|_| counter.can_count).collect()
    }
}

fn follow(shared: &Mutex<Counter>, tick_rate: Option<TickRate>, emit: &Emit) {
    let mut next_tick = tick_rate.map_or(Duration::MAX, |tick_rate| tick_rate.first);
    loop {
        let mut counter = shared.lock().unwrap();
        if counter.is_over {
            return;
        }
        counter.catch_up();
        let now = counter.signalled.elapsed();
        if let Some(tick_rate) = tick_rate
            && now >= next_tick
        {
            emit(Event::Tick(counter.traffic()));
            next_tick = tick_rate.every * (now.div_duration_f64(tick_rate.every) as u32 + 1);
        }
        if (counter.is_list_exact || now > CLOSING_DELAY) && counter.pending().next().is_none() {
            counter.closings = None;
        }
        let pause = next_tick.saturating_sub(counter.signalled.elapsed());
        let closings = counter.closings.clone();
        drop(counter);
        match closings {
            Some(closings) => closings.wait(pause),
            None => thread::sleep(pause),
        }
    }
}

impl Counter {
    /// Lists the connections if that has not been done, and takes the closings that have come.
    fn catch_up(&mut self) {
        self.list_first(self.signalled.elapsed());
        while let Some(closing) = self.closings.as_ref().and_then(|closings| closings.next()) {
            self.record(&closing, self.signalled.elapsed());
        }
    }

    fn list_first(&mut self, at: Duration) {
        if self.can_count && !std::mem::replace(&mut self.has_listed, true) {
            let connections = self.list(at);
            self.can_count = connections.is_some();
            if let Some(connections) = connections {
                let open = connections
                    .iter()
                    .filter(|connection| !connection.is_closed);
                self.quiet_ports =
                    &self.ports - &open.map(|connection| connection.local.port()).collect();
            }
        }
    }

    fn list(&mut self, at: Duration) -> Option<Vec<Connection>> {
        if self.ports.is_empty() {
            return None;
        }
        let connections = sys::connections(&self.ports).ok()?;
        for connection in &connections {
            self.record(connection, at);
        }
        Some(connections)
    }

    fn record(&mut self, connection: &Connection, at: Duration) {
        for ledger in self.ledgers.values_mut() {
            if !self.is_list_exact {
                ledger.open(connection, at);
            }
            ledger.settle(connection, at);
        }
    }

    fn traffic(&mut self) -> BTreeMap<Selector, Traffic> {
        let Some(connections) = self.list(self.signalled.elapsed()) else {
            return BTreeMap::new();
        };
        self.ledgers
            .iter()
            .filter_map(|(&selector, ledger)| Some((selector, ledger.traffic(&connections)?)))
            .collect()
    }

    /// Waits for word of the pending connections that have gone, and returns those that are open.
    fn await_closings(&mut self) -> BTreeSet<u64> {
        let connections = self.list(self.signalled.elapsed()).unwrap_or_default();
        let open = connections
            .iter()
            .filter(|connection| !connection.is_closed)
            .map(|connection| connection.cookie)
            .collect::<BTreeSet<_>>();
        let began = Instant::now();
        while self.pending().any(|cookie| !open.contains(&cookie))
            && let Some(left) = CLOSING_DELAY.checked_sub(began.elapsed())
            && let Some(closings) = &self.closings
        {
            closings.wait(left);
            self.catch_up();
        }
        open
    }

    fn pending(&self) -> impl Iterator<Item = u64> {
        self.ledgers.values().flat_map(Ledger::pending)
    }
}
