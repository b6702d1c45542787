//! When to signal and when to give up. Pure: time is an argument, and signals are return values.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::model::snapshot::Identity;
use crate::plan::Role;

/// How long SIGKILL may take. Freeing a large heap is slow, and a process stuck in the kernel never goes.
pub const KILL_WAIT: Duration = Duration::from_secs(5);
const MAX_NOTICE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Policy {
    /// `None` only waits.
    pub signal: Option<Signal>,
    pub timeout: Duration,
    pub interval: Duration,
    pub kill: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Exited {
        after: Duration,
    },
    Killed {
        after: Duration,
    },
    /// Alive at the timeout, under `--no-kill`.
    TimedOut,
    SurvivedKill,
    /// gstop may not signal it, or the service that it belongs to.
    Denied,
}

#[derive(Default)]
pub struct Observation {
    pub gone: BTreeSet<Identity>,
    /// Those that the last signal was refused for.
    pub denied: BTreeSet<Identity>,
    /// The orphaned workers that still hold a listener.
    pub holding: BTreeSet<Identity>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Ask(Signal),
    /// SIGKILL is near: the last chance to learn why the process is stuck.
    GiveNotice,
    Kill,
    Conclude(Fate),
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unasked,
    Asked,
    Killed { at: Duration },
    Over(Fate),
}

struct Member {
    role: Role,
    ports: Vec<u16>,
    state: State,
}

pub struct Shutdown {
    policy: Policy,
    members: BTreeMap<Identity, Member>,
    has_begun: bool,
    has_given_notice: bool,
}

impl Shutdown {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            members: BTreeMap::new(),
            has_begun: false,
            has_given_notice: false,
        }
    }

    /// A process that matches several ports is still one member, and is signalled once.
    pub fn enrol(&mut self, id: Identity, port: u16, role: Role) {
        let member: &mut Member = self.members.entry(id).or_insert(Member {
            role,
            ports: Vec::new(),
            state: State::Unasked,
        });
        member.role = member.role.min(role);
        if !member.ports.contains(&port) {
            member.ports.push(port);
        }
    }

    /// `now` counts from the first step's signals.
    pub fn step(&mut self, seen: &Observation, now: Duration) -> Vec<(Identity, Action)> {
        let mut actions: Vec<(Identity, Action)> = Vec::new();
        self.apply(&mut actions, now, |_, id, member| {
            observed_fate(id, member, seen, now).map(Action::Conclude)
        });
        let service_ports = |is_counted: fn(State) -> bool| -> BTreeSet<u16> {
            let counted = self
                .members
                .values()
                .filter(|member| member.role != Role::Offspring && is_counted(member.state));
            counted
                .flat_map(|member| member.ports.iter().copied())
                .collect()
        };
        let draining = service_ports(|state| !matches!(state, State::Over(_)));
        let denied = service_ports(|state| state == State::Over(Fate::Denied));

        self.apply(&mut actions, now, |shutdown, id, member| {
            let is_on = |ports: &BTreeSet<u16>| -> bool {
                member.ports.iter().any(|port| ports.contains(port))
            };
            // Taking the children from a service that goes on running would only break it.
            let (is_abandoned, is_due) = match member.role {
                Role::Service => (false, true),
                Role::Worker { master } => (
                    shutdown.fate(master) == Some(Fate::Denied),
                    (shutdown.fate(master).is_some() && seen.holding.contains(&id))
                        || (shutdown.has_begun && now >= shutdown.policy.timeout / 2),
                ),
                Role::Offspring => (is_on(&denied), !is_on(&draining)),
            };
            if is_abandoned {
                Some(Action::Conclude(Fate::Denied))
            } else {
                shutdown.escalation(member.state, is_due, now)
            }
        });
        if self.has_begun
            && !self.has_given_notice
            && self.policy.kill
            && (self.notice_time()..self.policy.timeout).contains(&now)
        {
            self.has_given_notice = true;
            actions.extend(self.waiting().map(|id| (id, Action::GiveNotice)));
        }
        self.has_begun = true;
        actions
    }

    /// When the next step is due if no process exits first. `None` once the shutdown is over.
    pub fn next_step(&self, now: Duration) -> Option<Duration> {
        let timeout = self.policy.timeout;
        let limits = self
            .members
            .values()
            .filter_map(|member| match member.state {
                State::Over(_) => None,
                State::Killed { at } => Some(at + KILL_WAIT),
                State::Unasked | State::Asked => Some(timeout),
            });
        let marks = [timeout / 2, self.notice_time(), now + self.policy.interval];
        Some(
            marks
                .into_iter()
                .filter(|&mark| mark > now)
                .fold(limits.min()?, Duration::min),
        )
    }

    pub fn waiting(&self) -> impl Iterator<Item = Identity> {
        self.members
            .iter()
            .filter(|(_, member)| !matches!(member.state, State::Over(_)))
            .map(|(&id, _)| id)
    }

    /// Unasked workers with their masters: the ones whose hold on a listener may matter.
    pub fn unasked_workers(&self) -> impl Iterator<Item = (Identity, Identity)> {
        self.members
            .iter()
            .filter_map(|(&id, member)| match (member.role, member.state) {
                (Role::Worker { master }, State::Unasked) => Some((id, master)),
                _ => None,
            })
    }

    pub fn fate(&self, id: Identity) -> Option<Fate> {
        match self.members.get(&id)?.state {
            State::Over(fate) => Some(fate),
            _ => None,
        }
    }

    fn escalation(&self, state: State, is_due: bool, now: Duration) -> Option<Action> {
        match state {
            State::Killed { at } => {
                (now >= at + KILL_WAIT).then_some(Action::Conclude(Fate::SurvivedKill))
            }
            _ if self.has_begun && now >= self.policy.timeout => Some(if self.policy.kill {
                Action::Kill
            } else {
                Action::Conclude(Fate::TimedOut)
            }),
            State::Unasked if is_due => match self.policy.signal? {
                Signal::SIGKILL => Some(Action::Kill),
                signal => Some(Action::Ask(signal)),
            },
            _ => None,
        }
    }

    /// Decides on every member that is not over, then records what was decided.
    fn apply(
        &mut self,
        actions: &mut Vec<(Identity, Action)>,
        now: Duration,
        decide: impl Fn(&Self, Identity, &Member) -> Option<Action>,
    ) {
        let mut decided: Vec<(Identity, Action)> = self
            .waiting()
            .filter_map(|id| Some((id, decide(self, id, &self.members[&id])?)))
            .collect();
        // Masters first, or they would replace the workers just killed.
        decided.sort_by_key(|(id, _)| self.members[id].role != Role::Service);
        for &(id, action) in &decided {
            self.members.entry(id).and_modify(|member| match action {
                Action::Ask(_) => member.state = State::Asked,
                Action::Kill => member.state = State::Killed { at: now },
                Action::Conclude(fate) => member.state = State::Over(fate),
                Action::GiveNotice => {}
            });
        }
        actions.append(&mut decided);
    }

    fn notice_time(&self) -> Duration {
        self.policy.timeout - MAX_NOTICE.min(self.policy.timeout / 2)
    }
}

fn observed_fate(id: Identity, member: &Member, seen: &Observation, now: Duration) -> Option<Fate> {
    match member.state {
        State::Killed { .. } if seen.gone.contains(&id) => Some(Fate::Killed { after: now }),
        _ if seen.gone.contains(&id) => Some(Fate::Exited { after: now }),
        _ => seen.denied.contains(&id).then_some(Fate::Denied),
    }
}
