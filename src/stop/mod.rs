//! Carries out plans: the loop that observes, steps the schedule, and sends its signals.

mod hold;
mod observe;
mod record;
mod schedule;
mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::Signal;
use record::{Record, State};
use schedule::{Action, Schedule};
use work::Work;

use crate::model::{Identity, Policy, Process, Query, Snapshot, Stat};
use crate::plan::Plan;
use crate::report::{Emit, Event, PortReport, Step, Wait};
use crate::scan::Scanner;
use crate::sys::{self, Handle, ProcStat, interrupts};

/// How long a scan at the deadline may hold SIGKILL back.
const MAX_KILL_DELAY: Duration = Duration::from_millis(40);
/// How often a server that has reloaded gets its second signal. Python drops one while it starts.
const REPEAT_TIME: Duration = Duration::from_millis(500);

/// The stop of some ports, on one deadline.
pub struct Stop<'a> {
    query: &'a Query,
    emit: &'a Emit,
    plans: Vec<Plan>,
    schedule: Schedule,
    handles: BTreeMap<Identity, Handle>,
    began: Instant,
    last_step: Duration,
    /// Whether the targets have changed since the last step, so that the next is due at once.
    has_changed: bool,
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
        let ids = Plan::target_ids(&plans).into_iter();
        Self {
            query,
            emit,
            schedule: Schedule::new(&plans, policy),
            handles: ids.map(|id| (id, Handle::open(id))).collect(),
            plans,
            began: Instant::now(),
            last_step: Duration::ZERO,
            has_changed: false,
            denied: BTreeSet::new(),
            seen: stats_of(before),
        }
    }

    /// The plans, with the members that have been taken in so far.
    pub fn plans(&self) -> &[Plan] {
        &self.plans
    }

    /// Asks the roots, and returns the time from which the timeout counts.
    pub fn begin(&mut self, scanner: &mut Scanner<'_>) -> Instant {
        if interrupts::received().is_none() {
            self.conclude(&self.exits(Duration::ZERO), Duration::ZERO);
            self.step(scanner, Duration::ZERO);
        }
        // After the signals, so that the last of many targets has the whole timeout.
        self.began = Instant::now();
        for record in self.schedule.waiting() {
            if matches!(record.work, Work::Connections { .. }) {
                self.emit_step(record, Step::AlreadyDraining);
            }
        }
        self.emit_waiting();
        self.began
    }

    /// Returns once the wait for every target is over, or at an interrupt.
    pub fn wait(&mut self, scanner: &mut Scanner<'_>) {
        while let Some(next) = self.schedule.next_step(self.last_step) {
            let is_due = std::mem::take(&mut self.has_changed);
            let next = if is_due { Duration::ZERO } else { next };
            let gone = self.exits(next.saturating_sub(self.began.elapsed()));
            if interrupts::received().is_some() {
                return;
            }
            let now = self.began.elapsed();
            self.conclude(&gone, now);
            // A failed scan must not hold up the signals. The final check reports it if it lasts.
            if (self.is_scan_due(now) || (self.query.tree && gone.is_empty()))
                && self.schedule.waiting().next().is_some()
                && let Ok(snapshot) = scanner.scan_before(Some(self.cutoff(now)))
            {
                self.adopt(&snapshot);
                self.conclude(&self.exits(Duration::ZERO), now);
            }
            self.step(scanner, now);
            self.emit_waiting();
        }
    }

    /// Takes in the members that a later snapshot shows, and returns whether there were any.
    pub fn adopt(&mut self, later: &Snapshot) -> bool {
        let is_new = |process: &Arc<Process>| {
            let earlier = self.seen.get(&process.id);
            earlier.is_none_or(|earlier| process.stat.has_run_exec_since(earlier))
        };
        // Going through many plans takes a while, and SIGKILL may be waiting.
        if !later.processes.values().any(is_new) {
            return false;
        }
        self.seen = stats_of(later);
        for plan in &mut self.plans {
            plan.adopt(later, self.query);
        }
        let known = self.schedule.records.keys().copied().collect();
        let new = &Plan::target_ids(&self.plans) - &known;
        self.handles
            .extend(new.iter().map(|&id| (id, Handle::open(id))));
        self.follow_plans();
        !new.is_empty()
    }

    /// What was sent to each target, and how the wait for it ended.
    pub fn into_reports(self) -> Vec<PortReport> {
        let mut reports = Vec::from_iter(self.plans.into_iter().map(PortReport::from));
        for report in &mut reports {
            for id in report.plan.targets().map(|target| target.process.id) {
                let record = &self.schedule.records[&id];
                report.fates.extend(record.fate().map(|fate| (id, fate)));
                report.had_time_to_drain |= record.had_time_to_drain(self.schedule.policy);
                report.signals.insert(id, record.sent.clone());
            }
        }
        reports
    }

    fn follow_plans(&mut self) {
        self.schedule.follow(&self.plans, self.began.elapsed());
        self.has_changed = true;
    }

    fn conclude(&mut self, gone: &BTreeSet<Identity>, now: Duration) {
        let actions = self.schedule.conclude(gone, &self.denied, now);
        self.perform(actions);
    }

    fn step(&mut self, scanner: &mut Scanner<'_>, now: Duration) {
        let (policy, cutoff) = (self.schedule.policy, self.cutoff(now));
        let records = self.schedule.needing_observation(now);
        // After a failed read the work stays unknown, which holds the signal until the next one.
        let _ = observe::update_work(records, scanner, policy, now, cutoff);
        for record in self.schedule.records.values_mut() {
            let is_due = record
                .work
                .reloaded()
                .is_none_or(|at| now >= at + REPEAT_TIME);
            if is_due && record.may_reload(policy.polite) && has_run_exec(&record.target.process) {
                record.work = Work::Reloaded(now);
            }
        }
        let actions = self.schedule.step(now);
        self.last_step = now;
        self.perform(actions);
    }

    fn perform(&mut self, actions: Vec<(Identity, Action)>) {
        for (id, action) in actions {
            let Some(record) = self.schedule.records.get_mut(&id) else {
                continue;
            };
            let step = match action {
                Action::Ask(_) | Action::Kill if is_another_program(record) => {
                    self.plans.iter_mut().for_each(|plan| plan.release(id));
                    self.follow_plans();
                    continue;
                }
                Action::Ask(signal) => ask(record, &self.handles[&id], signal),
                Action::Kill => {
                    send(record, &self.handles[&id], Signal::SIGKILL).map(|()| Step::Killed)
                }
                Action::GiveNotice => Ok(Step::TimeoutIsNear),
                Action::Conclude(fate) => Ok(Step::Concluded(fate)),
            };
            match step {
                Ok(step) => self.emit_step(&self.schedule.records[&id], step),
                Err(Errno::EPERM) => self.has_changed |= self.denied.insert(id),
                Err(_) => {}
            }
        }
    }

    /// New members are looked for before they would be killed. One that has run `exec` is judged
    /// again before it is asked.
    fn is_scan_due(&self, now: Duration) -> bool {
        let has_passed =
            |mark: Duration| now >= mark && (self.last_step < mark || self.last_step.is_zero());
        let is_next = |record: &&Record| {
            record.state == State::Unasked && self.schedule.free_since(record).is_some()
        };
        has_passed(self.schedule.policy.last_call())
            || has_passed(self.schedule.policy.timeout)
            || self
                .schedule
                .waiting()
                .filter(is_next)
                .any(is_another_program)
    }

    /// When a read of other processes is given up, so that it delays no signal by much.
    fn cutoff(&self, now: Duration) -> Instant {
        Instant::now() + self.schedule.policy.timeout.saturating_sub(now) / 4 + MAX_KILL_DELAY
    }

    /// The targets that have exited, after waiting for one to for `pause` at most.
    fn exits(&self, pause: Duration) -> BTreeSet<Identity> {
        let ids = self
            .schedule
            .waiting()
            .map(|record| record.target.process.id);
        sys::wait(&Vec::from_iter(ids.map(|id| &self.handles[&id])), pause)
    }

    fn emit_step(&self, record: &Record, step: Step) {
        (self.emit)(Event::Stopping {
            process: Arc::clone(&record.target.process),
            selectors: record.selectors.clone(),
            step,
        });
    }

    fn emit_waiting(&self) {
        let mut waits = BTreeMap::<_, Wait>::new();
        for record in self.schedule.waiting() {
            let process = &record.target.process;
            let is_server = record.target.listens()
                || (process.command.has_script() && !self.schedule.is_logger(record));
            let is_named = record.target.is_launched && is_server && !process.is_launcher();
            for &selector in &record.selectors {
                let wait = waits.entry(selector).or_default();
                wait.processes.push(Arc::clone(process));
                let hold = record.hold.clone().filter(|_| is_named);
                wait.unasked
                    .extend(hold.map(|hold| (Arc::clone(process), hold)));
            }
        }
        (self.emit)(Event::Waiting {
            since: self.began,
            policy: self.schedule.policy,
            waits,
        });
    }
}

/// Whether it is a member only for what it runs or holds, and has run `exec` since the plan saw it.
fn is_another_program(record: &Record) -> bool {
    record.target.is_provisional() && has_run_exec(&record.target.process)
}

fn has_run_exec(process: &Process) -> bool {
    let has = |now: ProcStat| now.id == process.id && now.stat.has_run_exec_since(&process.stat);
    sys::stat(process.id.pid).is_ok_and(|now| now.is_some_and(has))
}

/// Sends the polite signal, or SIGTERM if the process ignores that one.
fn ask(record: &mut Record, handle: &Handle, signal: Signal) -> nix::Result<Step> {
    let status = sys::status(record.target.process.id.pid);
    let masks = status.map_or_default(|status| status.signals);
    let is_ignored = masks.ignores(signal);
    let fallback = (is_ignored && !masks.ignores(Signal::SIGTERM)).then_some(Signal::SIGTERM);
    send(record, handle, fallback.unwrap_or(signal))?;
    // A suspended process runs no handler until it is continued.
    let _ = handle.signal(Signal::SIGCONT);
    Ok(if is_ignored {
        Step::Ignored { signal, fallback }
    } else {
        Step::Asked(signal)
    })
}

fn send(record: &mut Record, handle: &Handle, signal: Signal) -> nix::Result<()> {
    handle.signal(signal).map(|()| record.sent.push(signal))
}

fn stats_of(snapshot: &Snapshot) -> BTreeMap<Identity, Stat> {
    let processes = snapshot.processes.values();
    BTreeMap::from_iter(processes.map(|process| (process.id, process.stat)))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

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
        stop.perform(vec![(id, Action::Kill)]);
        job.kill().unwrap();
        job.wait().unwrap();
        assert!(stop.plans()[0].target(id).is_none());
    }
}
