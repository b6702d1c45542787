//! Watches the connections during a stop: to count dropped requests, and to feed the live line.
//!
//! It only observes, on a thread of its own that nothing waits long for.

mod counter;
mod ledger;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use counter::Counter;

use crate::model::{Policy, Process, Selector};
use crate::plan::Plan;
use crate::report::{Emit, Event, Requests, TickRate};
use crate::sys::{self, interrupts};

/// The kernel tells of a closing from a queue of its own, so the word may come after the exit.
const CLOSING_DELAY: Duration = Duration::from_millis(200);
/// The kernel walks all its sockets for a list, and this many take it well under a millisecond.
const FEW_SOCKETS: usize = 2000;
/// When a JVM with requests in flight is examined.
const DUMP_RATE: TickRate = TickRate {
    first: Duration::from_secs(5),
    every: Duration::from_secs(10),
};

/// The watch over the ports of one stop, before the signal.
pub struct Watch {
    counter: Counter,
    jvms: Vec<(Selector, Arc<Process>)>,
    quiet_ports: Arc<OnceLock<BTreeSet<u16>>>,
}

/// The same, once it runs.
pub struct RunningWatch {
    quiet_ports: Arc<OnceLock<BTreeSet<u16>>>,
    /// Closing it ends the thread.
    end: Option<PipeWriter>,
    totals: Receiver<BTreeMap<Selector, Requests>>,
}

impl Watch {
    /// Call this just before the first signal: a connection may close at once.
    pub fn new(plans: &[Plan], policy: Policy) -> Self {
        let targets = plans.iter().flat_map(|plan| {
            plan.targets()
                .map(|target| (plan.selector, Arc::clone(&target.process)))
        });
        let mut watch = Self {
            counter: Counter::new(plans),
            jvms: targets
                .filter(|(_, process)| policy.may_attach() && process.command.runs_jvm())
                .collect(),
            quiet_ports: Arc::default(),
        };
        // Where the list would delay the signal, it is made just after.
        if sys::socket_count().is_some_and(|count| count <= FEW_SOCKETS) {
            watch
                .quiet_ports
                .get_or_init(|| watch.counter.begin(Duration::ZERO));
        }
        watch
    }

    /// Starts to follow the connections, and to send ticks at `tick_rate`.
    pub fn start(
        mut self,
        signalled: Instant,
        tick_rate: Option<TickRate>,
        emit: &Emit,
    ) -> RunningWatch {
        self.counter.signalled = signalled;
        let (quiet_ports, emit) = (Arc::clone(&self.quiet_ports), Arc::clone(emit));
        let (sender, totals) = mpsc::channel();
        // Without a pipe or a thread, gstop cannot tell what became of the requests.
        let end = io::pipe().and_then(|(ended, end)| {
            thread::Builder::new()
                .spawn(move || sender.send(self.follow(&ended, tick_rate, &emit)))?;
            Ok(end)
        });
        RunningWatch {
            quiet_ports,
            end: end.ok(),
            totals,
        }
    }

    fn follow(
        mut self,
        ended: &PipeReader,
        tick_rate: Option<TickRate>,
        emit: &Emit,
    ) -> BTreeMap<Selector, Requests> {
        let signalled = self.counter.signalled;
        self.quiet_ports
            .get_or_init(|| self.counter.begin(signalled.elapsed()));
        let mut next_tick = tick_rate.map_or(Duration::MAX, |rate| rate.first);
        let mut next_dump = DUMP_RATE.first;
        loop {
            self.counter.take_closings();
            let now = signalled.elapsed();
            if let Some(rate) = tick_rate.filter(|_| now >= next_tick) {
                emit(Event::Tick(self.counter.traffic()));
                next_tick = rate.every * (now.div_duration_f64(rate.every) as u32 + 1);
            }
            if now >= next_dump {
                self.tell_of_busy_jvms(now, emit);
                next_dump = now + DUMP_RATE.every;
            }
            let sources =
                Vec::from_iter([ended.as_fd()].into_iter().chain(self.counter.descriptor()));
            let pause = next_tick.min(next_dump).saturating_sub(signalled.elapsed());
            if sys::wait_readable(&sources, pause)[0] || interrupts::received().is_some() {
                return self.counter.finish(Instant::now() + CLOSING_DELAY);
            }
        }
    }

    fn tell_of_busy_jvms(&mut self, after: Duration, emit: &Emit) {
        if self.jvms.is_empty() {
            return;
        }
        let traffic = self.counter.traffic();
        for (selector, jvm) in &self.jvms {
            if traffic
                .get(selector)
                .is_some_and(|traffic| traffic.in_flight > Some(0))
            {
                emit(Event::StillServing {
                    jvm: Arc::clone(jvm),
                    after,
                });
            }
        }
    }
}

impl RunningWatch {
    /// The ports that are known to have had no connection at the signal.
    pub fn quiet_ports(&self) -> BTreeSet<u16> {
        self.quiet_ports.get().cloned().unwrap_or_default()
    }

    /// What became of the requests. Nothing, if the thread is too far behind.
    pub fn finish(self) -> BTreeMap<Selector, Requests> {
        drop(self.end);
        self.totals
            .recv_timeout(2 * CLOSING_DELAY)
            .unwrap_or_default()
    }
}
