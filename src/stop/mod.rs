//! Carries out plans: the loop that observes, steps the schedule, and sends its signals.

mod connections;
mod guard;
mod hold;
mod pipes;
mod recipient;
mod schedule;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use connections::Connections;
use guard::Guard;
use nix::errno::Errno;
use nix::sys::signal::Signal;
use recipient::Recipient;
use schedule::{Action, Observation, Schedule};

use crate::model::{Identity, Policy, Process, Query, Snapshot, Stat};
use crate::plan::Plan;
use crate::report::{Emit, Event, PortReport, Step};
use crate::scan::Scanner;
use crate::sys::{self, interrupts};

/// How long a look at the deadline may hold SIGKILL back.
const MAX_KILL_DELAY: Duration = Duration::from_millis(40);

/// The stop of some ports, on one deadline.
pub struct Stop<'a> {
    query: &'a Query,
    policy: Policy,
    emit: &'a Emit,
    plans: Vec<Plan>,
    schedule: Schedule,
    recipients: BTreeMap<Identity, Recipient>,
    connections: Connections,
    began: Instant,
    last_step: Duration,
    /// The longest that the next pause may be, whatever the schedule says.
    max_pause: Duration,
    denied: BTreeSet<Identity>,
    /// The processes of the last snapshot that the plans have taken in.
    seen: BTreeMap<Identity, Stat>,
}

impl<'a> Stop<'a> {
    /// Takes a handle on each target, and sends nothing yet.
    pub fn new(
        plans: Vec<Plan>,
        before: &Snapshot,
        query: &'a Query,
        policy: Policy,
        emit: &'a Emit,
    ) -> Self {
        let mut stop = Self {
            query,
            policy,
            emit,
            plans,
            schedule: Schedule::new(policy),
            recipients: BTreeMap::new(),
            connections: Connections::new(policy.tenth()),
            began: Instant::now(),
            last_step: Duration::ZERO,
            max_pause: Duration::MAX,
            denied: BTreeSet::new(),
            seen: stats_of(before),
        };
        stop.add_targets();
        stop
    }

    /// The plans, with the members that have been taken in so far.
    pub fn plans(&self) -> &[Plan] {
        &self.plans
    }

    /// Asks the roots, and returns the time from which the timeout counts.
    pub fn begin(&mut self, scanner: &mut Scanner<'_>) -> Instant {
        if interrupts::received().is_none() {
            self.step(scanner, self.exits(Duration::ZERO), Duration::ZERO);
        }
        // After the signals, so that the last of many targets has the whole timeout.
        self.began = Instant::now();
        self.tell_waiting();
        self.began
    }

    /// Returns once the wait for every target is over, or at an interrupt.
    pub fn wait(&mut self, scanner: &mut Scanner<'_>) {
        while let Some(next) = self.schedule.next_step(self.last_step) {
            let pause = next.saturating_sub(self.began.elapsed());
            let mut gone = self.exits(pause.min(self.max_pause));
            if interrupts::received().is_some() {
                return;
            }
            let now = self.began.elapsed();
            // A failed look must not hold up the signals. The last look reports it if it lasts.
            if self.is_look_due(&gone, now)
                && let Ok(snapshot) = scanner.look_before(Some(self.cutoff(now)))
            {
                self.adopt(&snapshot);
                gone = self.exits(Duration::ZERO);
            }
            if self.step(scanner, gone, now) {
                self.tell_waiting();
            }
        }
    }

    /// Takes in the members that a later snapshot shows, and returns whether there were any.
    pub fn adopt(&mut self, later: &Snapshot) -> bool {
        // Going through many plans takes a while, and SIGKILL may be waiting.
        if !later.processes.values().any(|process| self.is_new(process)) {
            return false;
        }
        self.seen = stats_of(later);
        for plan in &mut self.plans {
            plan.adopt(later, self.query);
        }
        let targets = Plan::target_ids(&self.plans);
        for id in &BTreeSet::from_iter(self.recipients.keys().copied()) - &targets {
            self.release(id);
        }
        let has_grown = targets.len() > self.recipients.len();
        self.add_targets();
        if has_grown {
            self.max_pause = Duration::ZERO;
        }
        has_grown
    }

    /// Whether it has started, or run `exec`, since the plans last took in a snapshot.
    fn is_new(&self, process: &Process) -> bool {
        let earlier = self.seen.get(&process.id);
        earlier.is_none_or(|earlier| process.stat.has_run_exec_since(earlier))
    }

    /// Leaves alone a member that has become another program.
    fn release(&mut self, id: Identity) {
        self.plans.iter_mut().for_each(|plan| plan.release(id));
        self.recipients.remove(&id);
        self.schedule.release(id);
    }

    /// What was sent to each target, and how the wait for it ended.
    pub fn into_reports(self) -> Vec<PortReport> {
        let mut reports = Vec::from_iter(self.plans.into_iter().map(PortReport::from));
        for report in &mut reports {
            for id in report.plan.targets().map(|target| target.process.id) {
                let fate = self.schedule.fate(id);
                report.fates.extend(fate.map(|fate| (id, fate)));
                report.signals.insert(id, self.recipients[&id].sent.clone());
            }
        }
        reports
    }

    /// Returns whether anything was done.
    fn step(&mut self, scanner: &mut Scanner<'_>, gone: BTreeSet<Identity>, now: Duration) -> bool {
        let busy = self.busy(scanner, &gone, now);
        self.max_pause = if busy.is_empty() {
            Duration::MAX
        } else {
            connections::PERIOD
        };
        let seen = Observation {
            gone,
            busy,
            denied: std::mem::take(&mut self.denied),
        };
        let actions = self.schedule.step(&seen, now);
        self.last_step = now;
        for &(id, action) in &actions {
            if self.perform(id, action) == Err(Errno::EPERM) {
                self.denied.insert(id);
                self.max_pause = Duration::ZERO;
            }
        }
        !actions.is_empty()
    }

    fn perform(&mut self, id: Identity, action: Action) -> nix::Result<()> {
        let recipient = self.recipients.get_mut(&id).ok_or(Errno::ESRCH)?;
        if matches!(action, Action::Ask(_) | Action::Kill) && recipient.has_changed() {
            self.release(id);
            return Ok(());
        }
        let step = match action {
            Action::Ask(signal) => recipient.ask(signal)?,
            Action::GiveNotice => Step::TimeoutIsNear,
            Action::Kill => recipient.send(Signal::SIGKILL).map(|()| Step::Killed)?,
            Action::Conclude(fate) => Step::Concluded(fate),
        };
        self.tell(id, step);
        Ok(())
    }

    /// The targets whose turn has come, and whose signal waits for their connections or their input.
    fn busy(
        &mut self,
        scanner: &mut Scanner<'_>,
        gone: &BTreeSet<Identity>,
        now: Duration,
    ) -> BTreeSet<Identity> {
        if !self.policy.spares_requests(now) {
            return BTreeSet::new();
        }
        let due = self.schedule.due(gone).into_iter();
        let guard_of = |id| Some((id, Guard::of(id, &self.plans, self.policy.polite)?));
        let mut due = BTreeMap::from_iter(due.filter_map(guard_of));
        let readers = self.take_readers(&mut due, gone);
        let mut new = BTreeSet::from_iter(due.keys().copied());
        new.retain(|&id| !self.connections.knows(id));
        let busy = self.connections.busy(&due, scanner, now, self.cutoff(now));
        for id in busy.intersection(&new).filter(|id| !due[id].is_member) {
            self.tell(*id, Step::AlreadyDraining);
        }
        &busy | &readers
    }

    /// Takes out the members that read another target's output. Their turn comes after its exit.
    ///
    /// A writer below the reader does not count, since that one's signal waits for the reader.
    fn take_readers(
        &self,
        due: &mut BTreeMap<Identity, Guard>,
        gone: &BTreeSet<Identity>,
    ) -> BTreeSet<Identity> {
        if !due.values().any(|guard| guard.is_member) {
            return BTreeSet::new();
        }
        let topmost = self.schedule.topmost(gone);
        let readers = pipes::readers(topmost.map(|id| &*self.recipients[&id].subject.process));
        let taken = due.extract_if(.., |id, guard| guard.is_member && readers.contains(id));
        taken.map(|(id, _)| id).collect()
    }

    /// New members are looked for before they would be killed and, under `--tree`, at each check.
    /// One that has run `exec` is judged again when its turn comes.
    fn is_look_due(&self, gone: &BTreeSet<Identity>, now: Duration) -> bool {
        let has_passed =
            |mark: Duration| now >= mark && (self.last_step < mark || self.last_step.is_zero());
        let is_due = has_passed(self.policy.last_call())
            || has_passed(self.policy.timeout)
            || (self.query.tree && gone.is_empty())
            || self
                .schedule
                .due(gone)
                .iter()
                .any(|id| self.recipients[id].has_changed());
        is_due && self.schedule.waiting().any(|id| !gone.contains(&id))
    }

    /// When a read of other processes is given up, so that it delays no signal by much.
    fn cutoff(&self, now: Duration) -> Instant {
        Instant::now() + self.policy.timeout.saturating_sub(now) / 4 + MAX_KILL_DELAY
    }

    fn add_targets(&mut self) {
        for plan in &self.plans {
            for target in plan.targets() {
                let id = target.process.id;
                let recipient = self
                    .recipients
                    .entry(id)
                    .or_insert_with(|| Recipient::to(target));
                recipient.update(target);
                if !recipient.subject.selectors.contains(&plan.selector) {
                    recipient.subject.selectors.push(plan.selector);
                    self.schedule
                        .add_target(id, target.parent(), target.process.stop_signals);
                }
            }
        }
    }

    /// The targets that have exited, after waiting for one to for `pause` at most.
    fn exits(&self, pause: Duration) -> BTreeSet<Identity> {
        let handles = self.waiting().map(|recipient| &recipient.handle);
        sys::wait(&Vec::from_iter(handles), pause)
    }

    fn waiting(&self) -> impl Iterator<Item = &Recipient> {
        self.schedule.waiting().map(|id| &self.recipients[&id])
    }

    fn tell(&self, id: Identity, step: Step) {
        let subject = self.recipients[&id].subject.clone();
        (self.emit)(Event::Stopping { subject, step });
    }

    fn tell_waiting(&self) {
        let subjects = self.waiting().map(|recipient| recipient.subject.clone());
        (self.emit)(Event::Waiting {
            since: self.began,
            timeout: self.policy.timeout,
            subjects: subjects.collect(),
        });
    }
}

fn stats_of(snapshot: &Snapshot) -> BTreeMap<Identity, Stat> {
    snapshot
        .processes
        .values()
        .map(|process| (process.id, process.stat))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::sync::Arc;

    use super::*;
    use crate::model::Pid;
    use crate::testing::{Host, settings};

    #[test]
    fn a_member_that_has_run_exec_since_the_last_look_gets_no_signal() {
        let mut job = Command::new("sleep").arg("60").spawn().unwrap();
        let id = sys::stat(Pid::from_raw(job.id() as i32))
            .unwrap()
            .unwrap()
            .id;
        let mut host = Host::new();
        host.add(3, 1, "app|--server.port=8080");
        host.add_with(id.pid.as_raw(), 3, "app", |fork| {
            (fork.id, fork.stat.is_fork) = (id, true)
        });
        let (settings, emit) = (settings("8080"), Arc::new(|_| {}) as Emit);
        let mut stop = Stop::new(
            vec![host.plan("8080")],
            &host.snapshot,
            &settings.query,
            settings.policy,
            &emit,
        );
        stop.perform(id, Action::Kill).unwrap();
        job.kill().unwrap();
        job.wait().unwrap();
        assert!(stop.plans()[0].target(id).is_none());
    }
}
