//! Carries out the plans: the loop that observes, steps the shutdown, and sends its signals.

pub mod schedule;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::Signal;

use crate::cli::Settings;
use crate::model::snapshot::{Identity, Pid, Snapshot, socket_ids};
use crate::plan::Plan;
use crate::report::{Event, Subject};
use crate::scan::Survey;
use crate::stop::schedule::{Action, Fate, Observation, Shutdown};
use crate::sys::{self, Handle, Interrupts};
use crate::verify::restarters::Restarters;
use crate::verify::verdict::{self, PortReport};

pub struct Stop<'a, 'b> {
    settings: &'a Settings,
    survey: &'a mut Survey<'b>,
    emit: &'a mut dyn FnMut(Event),
    snapshot: Snapshot,
    plans: Vec<Plan>,
    shutdown: Shutdown,
    targets: BTreeMap<Identity, (Subject, Handle)>,
    sent: BTreeMap<Identity, Vec<Signal>>,
}

impl<'a, 'b> Stop<'a, 'b> {
    pub fn new(
        settings: &'a Settings,
        survey: &'a mut Survey<'b>,
        snapshot: Snapshot,
        plans: Vec<Plan>,
        emit: &'a mut dyn FnMut(Event),
    ) -> Self {
        Self {
            settings,
            survey,
            emit,
            snapshot,
            plans,
            shutdown: Shutdown::new(settings.policy),
            targets: BTreeMap::new(),
            sent: BTreeMap::new(),
        }
    }

    pub fn carry_out(mut self, interrupts: &Interrupts) -> Vec<PortReport> {
        self.enrol();
        let restarters = Restarters::of(&self.plans, &self.snapshot);
        self.drive(interrupts);

        let fate =
            |id: &Identity| -> Option<(Identity, Fate)> { Some((*id, self.shutdown.fate(*id)?)) };
        let report = |plan: Plan| -> PortReport {
            let fates: BTreeMap<Identity, Fate> = plan.targets.keys().filter_map(fate).collect();
            let signals = plan
                .targets
                .keys()
                .filter_map(|id| Some((*id, self.sent.get(id)?.clone())))
                .collect();
            PortReport {
                failures: verdict::survivors(&plan, &fates),
                plan,
                fates,
                signals,
            }
        };
        let reports: Vec<PortReport> = self.plans.into_iter().map(report).collect();
        for (port, restarter) in restarters.remaining(&reports, interrupts) {
            (self.emit)(Event::MayRestart { port, restarter });
        }
        reports
    }

    fn drive(&mut self, interrupts: &Interrupts) {
        let mut began: Option<Instant> = None;
        let mut pause = Duration::ZERO;
        let mut denied: BTreeSet<Identity> = BTreeSet::new();
        let mut has_reached_timeout = false;
        loop {
            let mut gone = self.wait(interrupts, pause);
            if interrupts.received().is_some() {
                return;
            }
            let now = began.map_or(Duration::ZERO, |began| began.elapsed());
            let is_kill_due =
                began.is_some() && !has_reached_timeout && now >= self.settings.policy.timeout;
            has_reached_timeout |= is_kill_due;
            if is_kill_due || (began.is_some() && self.settings.reach.tree) {
                self.adopt_newcomers(&gone);
                gone = self.wait(interrupts, Duration::ZERO);
            }

            let seen = Observation {
                holding: self.orphans_holding_a_listener(&gone),
                gone,
                denied: std::mem::take(&mut denied),
            };
            let actions = self.shutdown.step(&seen, now);
            for &(id, action) in &actions {
                if self.perform(id, action, now) == Err(Errno::EPERM) {
                    denied.insert(id);
                }
            }
            // The clock starts after the first signals, so that the last of many targets has the whole timeout.
            let is_first = began.is_none();
            let since = *began.get_or_insert_with(Instant::now);
            if is_first || !actions.is_empty() {
                let subjects: Vec<Subject> = self
                    .shutdown
                    .waiting()
                    .map(|id| self.targets[&id].0.clone())
                    .collect();
                (self.emit)(Event::Waiting { since, subjects });
            }
            let Some(next) = self.shutdown.next_step(now) else {
                return;
            };
            pause = if denied.is_empty() {
                next.saturating_sub(since.elapsed())
            } else {
                Duration::ZERO
            };
        }
    }

    fn perform(&mut self, id: Identity, action: Action, now: Duration) -> nix::Result<()> {
        let (subject, handle) = &self.targets[&id];
        let subject = subject.clone();
        let mut send = |signal: Signal| {
            handle
                .signal(signal)
                .map(|()| self.sent.entry(id).or_default().push(signal))
        };
        let event = match action {
            Action::Ask(signal) => {
                let is_ignored = sys::ignores(id.pid, signal);
                let fallback =
                    Some(Signal::SIGTERM).filter(|&term| is_ignored && !sys::ignores(id.pid, term));
                send(fallback.unwrap_or(signal))?;
                // A suspended process runs no handler until it is continued.
                let _ = handle.signal(Signal::SIGCONT);
                if is_ignored {
                    Event::Ignored {
                        subject,
                        signal,
                        fallback,
                    }
                } else {
                    Event::Asked { subject, signal }
                }
            }
            Action::GiveNotice => Event::KillIsNear {
                subject,
                left: self.settings.policy.timeout.saturating_sub(now),
            },
            Action::Kill => {
                send(Signal::SIGKILL)?;
                Event::Killed(subject)
            }
            Action::Conclude(fate) => Event::Concluded { subject, fate },
        };
        (self.emit)(event);
        Ok(())
    }

    /// Takes a handle on each target that has none yet.
    fn enrol(&mut self) {
        for plan in &self.plans {
            for (&id, target) in &plan.targets {
                let new = || {
                    (
                        Subject {
                            process: Arc::clone(&target.process),
                            ports: Vec::new(),
                        },
                        Handle::open(id),
                    )
                };
                let (subject, _) = self.targets.entry(id).or_insert_with(new);
                if !subject.ports.contains(&plan.port) {
                    subject.ports.push(plan.port);
                    self.shutdown.enrol(id, plan.port, target.role);
                }
            }
        }
    }

    fn wait(&self, interrupts: &Interrupts, pause: Duration) -> BTreeSet<Identity> {
        let handles: Vec<&Handle> = self
            .shutdown
            .waiting()
            .map(|id| &self.targets[&id].1)
            .collect();
        sys::wait(&handles, interrupts.wake(), pause)
    }

    fn adopt_newcomers(&mut self, gone: &BTreeSet<Identity>) {
        let alive: Vec<Identity> = self
            .shutdown
            .waiting()
            .filter(|id| !gone.contains(id))
            .collect();
        // A failed look must not hold up the signals. The last look reports it if it lasts.
        if !alive.is_empty()
            && self
                .survey
                .refresh()
                .and_then(|()| self.survey.add_descendants(&mut self.snapshot, &alive))
                .is_ok()
        {
            self.plans
                .iter_mut()
                .for_each(|plan| plan.extend(&self.snapshot, self.settings.reach));
            self.enrol();
        }
    }

    fn orphans_holding_a_listener(&self, gone: &BTreeSet<Identity>) -> BTreeSet<Identity> {
        let has_gone = |master: &Identity| -> bool {
            gone.contains(master) || self.shutdown.fate(*master).is_some()
        };
        let orphans: Vec<Identity> = self
            .shutdown
            .unasked_workers()
            .filter(|(_, master)| has_gone(master))
            .map(|(worker, _)| worker)
            .collect();
        if orphans.is_empty() {
            return BTreeSet::new();
        }
        let pids: Vec<Pid> = orphans.iter().map(|orphan| orphan.pid).collect();
        let listeners = socket_ids(self.snapshot.listeners.iter());
        let holders = sys::find_holders(&pids, &listeners);
        orphans
            .into_iter()
            .filter(|orphan| holders.contains(&orphan.pid))
            .collect()
    }
}
