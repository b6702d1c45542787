//! When to signal and when to give up. Pure: time is an argument, and signals are return values.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nix::sys::signal::Signal;

use super::hold::hold;
use super::record::{Record, State};
use crate::model::{Identity, KILL_WAIT, Policy, Polite};
use crate::plan::Plan;
use crate::report::{Fate, Hold};

/// How often a target is checked while its next signal depends on what it does.
const CHECK_PERIOD: Duration = Duration::from_millis(100);

/// What to do about one target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Ask(Signal),
    GiveNotice,
    Kill,
    Conclude(Fate),
}

/// The state of every target of one stop. Times count from the first step's signals.
pub struct Schedule {
    pub policy: Policy,
    pub records: BTreeMap<Identity, Record>,
    has_begun: bool,
    has_given_notice: bool,
}

impl Schedule {
    /// A schedule for the targets of these plans.
    pub fn new(plans: &[Plan], policy: Policy) -> Self {
        let mut schedule = Self {
            policy,
            records: BTreeMap::new(),
            has_begun: false,
            has_given_notice: false,
        };
        schedule.follow(plans, Duration::ZERO);
        schedule
    }

    /// Makes the records those of the plans' present targets.
    pub fn follow(&mut self, plans: &[Plan], now: Duration) {
        self.records
            .values_mut()
            .for_each(|record| record.selectors.clear());
        for plan in plans {
            let ports = plan.ports().collect();
            for target in plan.targets() {
                let id = target.process.id;
                let new = || Record::new(target, now);
                let record = self.records.entry(id).or_insert_with(new);
                record.add(plan, &ports, target, self.policy.polite);
            }
        }
        self.records.retain(|_, it| !it.selectors.is_empty());
    }

    /// Ends the wait for the targets that have exited, and those whose signal was refused.
    pub fn conclude(
        &mut self,
        gone: &BTreeSet<Identity>,
        denied: &BTreeSet<Identity>,
        now: Duration,
    ) -> Vec<(Identity, Action)> {
        self.apply(now, |schedule, record| {
            let id = record.target.process.id;
            // Taking the members from a service that goes on running would only break it.
            let root = schedule.above(record).last().unwrap_or(record);
            let is_denied = root.fate() == Some(Fate::Denied)
                || denied.contains(&root.target.process.id)
                || denied.contains(&id);
            Some(Action::Conclude(match record.state {
                State::Killed { .. } if gone.contains(&id) => Fate::Killed { after: now },
                _ if gone.contains(&id) => Fate::Exited { after: now },
                _ => is_denied.then_some(Fate::Denied)?,
            }))
        })
    }

    /// The targets whose signal now depends on their sockets.
    pub fn needing_observation(&mut self, now: Duration) -> Vec<&mut Record> {
        self.note_holds(now);
        let records = self.records.values_mut();
        Vec::from_iter(records.filter(|record| matches!(record.hold, Some(Hold::Sockets))))
    }

    /// Decides whom to signal, and whom to give up on.
    pub fn step(&mut self, now: Duration) -> Vec<(Identity, Action)> {
        self.note_holds(now);
        let mut actions = self.apply(now, |schedule, record| schedule.request(record, now));
        if self.has_begun {
            actions.extend(self.give_notice(now));
            actions.extend(self.apply(now, |schedule, record| schedule.escalation(record, now)));
        }
        self.has_begun = true;
        actions
    }

    /// When the next step is due if no process exits first. `None` once the stop is over.
    pub fn next_step(&self, now: Duration) -> Option<Duration> {
        let limits = self
            .waiting()
            .map(|record| match (record.state, &record.hold) {
                (State::Killed { at }, _) => at + KILL_WAIT,
                (_, Some(Hold::Until(time))) => self.policy.timeout.min(*time),
                (_, hold)
                    if matches!(hold, Some(Hold::Sockets))
                        || record.may_reload(self.policy.polite) =>
                {
                    self.policy.timeout.min(now + CHECK_PERIOD)
                }
                _ => self.policy.timeout,
            });
        let policy = self.policy;
        let marks = [policy.last_call(), policy.notice(), now + policy.interval];
        let ahead = marks.into_iter().filter(|&mark| mark > now);
        Some(ahead.fold(limits.min()?, Duration::min))
    }

    /// The targets whose wait is not over.
    pub fn waiting(&self) -> impl Iterator<Item = &Record> {
        self.records.values().filter(|record| record.is_waiting())
    }

    /// The targets above one, nearest first.
    pub fn above<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = &'a Record> {
        let parent = |record: &&Record| self.records.get(&record.target.parent()?);
        let line = std::iter::successors(Some(record), parent);
        line.skip(1).take(self.records.len())
    }

    /// When the last of the targets above it, and of those that write to it, exited.
    pub fn free_since(&self, record: &Record) -> Option<Duration> {
        let writers = record.target.writers.iter();
        let mut awaited = self
            .above(record)
            .chain(writers.filter_map(|id| self.records.get(id)));
        awaited.try_fold(record.since, |latest, other| match other.state {
            State::Over { at, .. } => Some(latest.max(at)),
            _ => None,
        })
    }

    /// Whether it reads the output of another target.
    pub fn is_logger(&self, record: &Record) -> bool {
        let mut writers = record.target.writers.iter();
        writers.any(|id| self.records.contains_key(id))
    }

    /// Whether whatever has not been asked is asked now, so that nothing is killed unasked.
    pub fn is_last_call(&self, now: Duration) -> bool {
        self.has_begun && self.policy.kills() && now >= self.policy.last_call()
    }

    /// The launched program whose turn it is: the youngest that is free, or whose workers are.
    fn turn(&self) -> Option<&Record> {
        let free = self
            .waiting()
            .filter(|next| self.free_since(next).is_some());
        let programs = free.filter_map(|next| {
            let mut line = std::iter::once(next).chain(self.above(next));
            line.find(|record| record.target.is_launched)
        });
        programs
            .filter(|program| !self.is_logger(program))
            .max_by_key(|program| program.target.process.id.start_order())
    }

    fn note_holds(&mut self, now: Duration) {
        let turn = self.turn();
        let will_ask = self.policy.polite != Polite::Nothing;
        let holds = Vec::from_iter(self.records.values().map(|record| {
            (will_ask && record.state == State::Unasked).then(|| hold(record, self, turn, now))?
        }));
        for (record, hold) in self.records.values_mut().zip(holds) {
            record.hold = hold;
        }
    }

    /// The polite signal if nothing holds it back, and a server's second one at the last call.
    fn request(&self, record: &Record, now: Duration) -> Option<Action> {
        let process = &record.target.process;
        let reloaded = record.work.reloaded();
        let signal = match self.policy.polite {
            Polite::Usual if self.is_last_call(now) || reloaded.is_some() => {
                process.stop_signals.last_call
            }
            _ => self.policy.first_signal(process)?,
        };
        match record.state {
            _ if record.hold.is_some() => None,
            State::Unasked if signal == Signal::SIGKILL => Some(Action::Kill),
            State::Unasked => Some(Action::Ask(signal)),
            State::Asked(earlier) => {
                (earlier != signal || reloaded == Some(now)).then_some(Action::Ask(signal))
            }
            State::Killed { .. } | State::Over { .. } => None,
        }
    }

    fn give_notice(&mut self, now: Duration) -> Vec<(Identity, Action)> {
        let is_wanted = self.policy.kills() || self.policy.dump_requested;
        let is_due = (self.policy.notice()..self.policy.timeout).contains(&now);
        if !is_wanted || !is_due || std::mem::replace(&mut self.has_given_notice, true) {
            return Vec::new();
        }
        self.apply(now, |_, _| Some(Action::GiveNotice))
    }

    fn escalation(&self, record: &Record, now: Duration) -> Option<Action> {
        match record.state {
            State::Killed { at } => {
                (now >= at + KILL_WAIT).then_some(Action::Conclude(Fate::SurvivedKill))
            }
            _ if now < self.policy.timeout => None,
            _ if self.policy.kills() => Some(Action::Kill),
            _ => Some(Action::Conclude(Fate::TimedOut)),
        }
    }

    /// Decides on every target that is not over, then records what was decided.
    fn apply(
        &mut self,
        now: Duration,
        decide: impl Fn(&Self, &Record) -> Option<Action>,
    ) -> Vec<(Identity, Action)> {
        let decided = |record: &Record| Some((record.target.process.id, decide(self, record)?));
        let mut actions = Vec::from_iter(self.waiting().filter_map(decided));
        // Masters first, or they would replace the workers just killed.
        actions.sort_by_cached_key(|(id, _)| self.above(&self.records[id]).count());
        for &(id, action) in &actions {
            let state = match action {
                Action::Ask(signal) => State::Asked(signal),
                Action::Kill => State::Killed { at: now },
                Action::Conclude(fate) => State::Over { fate, at: now },
                Action::GiveNotice => continue,
            };
            let is_late = self.is_last_call(now);
            if let Some(record) = self.records.get_mut(&id) {
                record.was_asked_late |= is_late && record.state == State::Unasked;
                record.state = state;
            }
        }
        actions
    }
}
