//! When to signal and when to give up. Pure: time is an argument, and signals are return values.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::model::{Identity, KILL_WAIT, Policy, Polite, StopSignals};
use crate::report::Fate;

/// What the loop has seen since the last step.
#[derive(Default)]
pub struct Observation {
    pub gone: BTreeSet<Identity>,
    /// Those for which the last signal was refused.
    pub denied: BTreeSet<Identity>,
    /// Those whose turn has come, and whose signal could cut a request.
    pub busy: BTreeSet<Identity>,
}

/// What to do about one target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Ask(Signal),
    GiveNotice,
    Kill,
    Conclude(Fate),
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unasked,
    Asked(Signal),
    Killed { at: Duration },
    Over(Fate),
}

struct Target {
    /// The nearest target above it. A root has none.
    parent: Option<Identity>,
    signals: StopSignals,
    state: State,
}

/// The state of every target of one stop.
pub struct Schedule {
    policy: Policy,
    targets: BTreeMap<Identity, Target>,
    has_begun: bool,
    has_given_notice: bool,
}

impl Schedule {
    /// A schedule with no targets.
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            targets: BTreeMap::new(),
            has_begun: false,
            has_given_notice: false,
        }
    }

    /// Adds a target, once for all its ports. It is a member if it is one on any of them.
    pub fn add_target(&mut self, id: Identity, parent: Option<Identity>, signals: StopSignals) {
        let target = self.targets.entry(id).or_insert(Target {
            parent,
            signals,
            state: State::Unasked,
        });
        target.parent = target.parent.or(parent);
    }

    /// Forgets a member. Those below it take its place.
    pub fn release(&mut self, id: Identity) {
        let parent = self
            .targets
            .remove(&id)
            .and_then(|released| released.parent);
        for child in self
            .targets
            .values_mut()
            .filter(|child| child.parent == Some(id))
        {
            child.parent = parent;
        }
    }

    /// The living targets that have none above them, once those in `gone` have exited.
    pub fn topmost(&self, gone: &BTreeSet<Identity>) -> impl Iterator<Item = Identity> {
        let is_over = |id: Identity| gone.contains(&id) || self.fate(id).is_some();
        self.waiting()
            .filter(move |&id| !is_over(id) && self.above(id).all(is_over))
    }

    /// Those of them that have not been asked.
    pub fn due(&self, gone: &BTreeSet<Identity>) -> Vec<Identity> {
        let is_unasked = |id: &Identity| self.targets[id].state == State::Unasked;
        self.topmost(gone).filter(is_unasked).collect()
    }

    /// Decides what to do at `now`, which counts from the first step's signals.
    pub fn step(&mut self, seen: &Observation, now: Duration) -> Vec<(Identity, Action)> {
        let mut actions = self.apply(now, |schedule, id| {
            schedule.observed_fate(id, seen, now).map(Action::Conclude)
        });
        // Taking the members from a service that goes on running would only break it.
        actions.extend(self.apply(now, |schedule, id| {
            schedule
                .has_denied_root(id)
                .then_some(Action::Conclude(Fate::Denied))
        }));

        let due = BTreeSet::from_iter(self.due(&seen.gone));
        actions.extend(self.apply(now, |schedule, id| {
            schedule.request(id, due.contains(&id) && !seen.busy.contains(&id), now)
        }));
        if self.has_begun {
            actions.extend(self.give_notice(now));
            actions.extend(self.apply(now, |schedule, id| schedule.escalation(id, now)));
        }
        self.has_begun = true;
        actions
    }

    /// When the next step is due if no process exits first. `None` once the stop is over.
    pub fn next_step(&self, now: Duration) -> Option<Duration> {
        let limits = self
            .targets
            .values()
            .filter_map(|target| match target.state {
                State::Over(_) => None,
                State::Killed { at } => Some(at + KILL_WAIT),
                State::Unasked | State::Asked(_) => Some(self.policy.timeout),
            });
        let marks = [
            self.policy.last_call(),
            self.policy.notice(),
            now + self.policy.interval,
        ];
        Some(
            marks
                .into_iter()
                .filter(|&mark| mark > now)
                .fold(limits.min()?, Duration::min),
        )
    }

    /// The targets whose wait is not over.
    pub fn waiting(&self) -> impl Iterator<Item = Identity> {
        self.targets
            .keys()
            .copied()
            .filter(|&id| self.fate(id).is_none())
    }

    /// How the wait for a target ended, if it has.
    pub fn fate(&self, id: Identity) -> Option<Fate> {
        match self.targets.get(&id)?.state {
            State::Over(fate) => Some(fate),
            _ => None,
        }
    }

    fn observed_fate(&self, id: Identity, seen: &Observation, now: Duration) -> Option<Fate> {
        match self.targets[&id].state {
            State::Killed { .. } if seen.gone.contains(&id) => Some(Fate::Killed { after: now }),
            _ if seen.gone.contains(&id) => Some(Fate::Exited { after: now }),
            _ => seen.denied.contains(&id).then_some(Fate::Denied),
        }
    }

    fn has_denied_root(&self, id: Identity) -> bool {
        self.above(id)
            .last()
            .is_some_and(|root| self.fate(root) == Some(Fate::Denied))
    }

    /// The polite signal, if it is this target's turn or the last call.
    fn request(&self, id: Identity, is_its_turn: bool, now: Duration) -> Option<Action> {
        let target = &self.targets[&id];
        let is_last_call = self.has_begun && self.policy.kills() && now >= self.policy.last_call();
        let signal = match self.policy.polite {
            Polite::Nothing => return None,
            Polite::Given(Signal::SIGKILL) => return is_its_turn.then_some(Action::Kill),
            Polite::Given(signal) => signal,
            Polite::Usual if is_last_call => target.signals.last_call,
            Polite::Usual => target.signals.first,
        };
        let is_due = match target.state {
            State::Unasked => is_its_turn || is_last_call,
            State::Asked(earlier) => earlier != signal,
            State::Killed { .. } | State::Over(_) => false,
        };
        is_due.then_some(Action::Ask(signal))
    }

    fn give_notice(&mut self, now: Duration) -> Vec<(Identity, Action)> {
        let is_wanted = self.policy.kills() || self.policy.dump_requested;
        if !is_wanted
            || self.has_given_notice
            || !(self.policy.notice()..self.policy.timeout).contains(&now)
        {
            return Vec::new();
        }
        self.has_given_notice = true;
        self.apply(now, |_, _| Some(Action::GiveNotice))
    }

    fn escalation(&self, id: Identity, now: Duration) -> Option<Action> {
        match self.targets[&id].state {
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
        decide: impl Fn(&Self, Identity) -> Option<Action>,
    ) -> Vec<(Identity, Action)> {
        let mut actions = self
            .waiting()
            .filter_map(|id| Some((id, decide(self, id)?)))
            .collect::<Vec<_>>();
        // Masters first, or they would replace the workers just killed.
        actions.sort_by_cached_key(|&(id, _)| self.above(id).count());
        for (id, action) in &actions {
            let Some(target) = self.targets.get_mut(id) else {
                continue;
            };
            match *action {
                Action::Ask(signal) => target.state = State::Asked(signal),
                Action::Kill => target.state = State::Killed { at: now },
                Action::Conclude(fate) => target.state = State::Over(fate),
                Action::GiveNotice => {}
            }
        }
        actions
    }

    /// The targets above one, nearest first.
    fn above(&self, id: Identity) -> impl Iterator<Item = Identity> {
        let line = std::iter::successors(Some(id), |id| self.targets.get(id)?.parent);
        line.skip(1).take(self.targets.len())
    }
}
