//! Watches the connections during a stop: to count dropped requests, and to feed the progress line.
//!
//! It only observes, on a thread of its own that nothing waits long for.

mod counter;
mod ledger;

use std::collections::BTreeMap;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

pub use counter::Counter;

use crate::model::Selector;
use crate::report::{Emit, Event, Requests, TickRate};
use crate::sys::{self, interrupts};

/// The kernel sends close events from a queue of its own, so one may come this long after the exit.
const EVENT_DELAY: Duration = Duration::from_millis(200);

/// The thread that watches the ports of one stop.
pub struct Watch {
    /// Closing it ends the thread.
    end: Option<PipeWriter>,
    totals: Receiver<Option<BTreeMap<Selector, Requests>>>,
}

impl Watch {
    /// Starts to follow the connections, and to send ticks at `tick_rate`.
    pub fn start(
        mut counter: Counter,
        signalled: Instant,
        tick_rate: Option<TickRate>,
        emit: &Emit,
    ) -> Self {
        let ((sender, totals), emit) = (mpsc::channel(), Arc::clone(emit));
        // Without a pipe or a thread, gstop cannot tell what became of the requests.
        let end = io::pipe().and_then(|(ended, end)| {
            thread::Builder::new().spawn(move || {
                follow(&mut counter, signalled, &ended, tick_rate, &emit);
                sender.send(counter.finish(signalled, EVENT_DELAY))
            })?;
            Ok(end)
        });
        Self {
            end: end.ok(),
            totals,
        }
    }

    /// What became of the requests. Nothing, if gstop cannot count or the thread is too far behind.
    pub fn finish(self) -> BTreeMap<Selector, Requests> {
        drop(self.end);
        let totals = self.totals.recv_timeout(2 * EVENT_DELAY);
        totals.ok().flatten().unwrap_or_default()
    }
}

fn follow(
    counter: &mut Counter,
    signalled: Instant,
    ended: &PipeReader,
    tick_rate: Option<TickRate>,
    emit: &Emit,
) {
    let mut next_tick = tick_rate.map_or(Duration::MAX, |rate| rate.first);
    loop {
        let sources = Vec::from_iter([ended.as_fd()].into_iter().chain(counter.descriptor()));
        let has_ended =
            sys::wait_readable(&sources, next_tick.saturating_sub(signalled.elapsed()))[0];
        counter.take_events(signalled.elapsed());
        if has_ended || interrupts::received().is_some() {
            return;
        }
        let now = signalled.elapsed();
        if let Some(rate) = tick_rate.filter(|_| now >= next_tick) {
            emit(Event::Tick(counter.traffic()));
            next_tick = rate.every * (now.div_duration_f64(rate.every) as u32 + 1);
        }
    }
}
