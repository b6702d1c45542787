//! The three jobs, each from the first scan to its report.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::cli::{Job, Settings, Verbosity};
use crate::model::{Policy, Polite, Query, Snapshot};
use crate::plan::{Evidence, Phase, Plan, PossibleService, Target};
use crate::report::{Emit, Event, Failure, PortReport, Report, TickRate};
use crate::scan::{Extras, Scanner};
use crate::stop::Stop;
use crate::sys::interrupts;
use crate::verify::requests::{Counter, Watch};
use crate::verify::{final_check, obstacles, restarters};
use crate::wait::{self, Batch, Search};

/// A service whose orphans keep forking must not keep gstop for ever. The final check then names one.
const MAX_ROUNDS: usize = 10;

struct Run<'a> {
    settings: &'a Settings,
    tick_rate: Option<TickRate>,
    emit: &'a Emit,
    scanner: Scanner<'a>,
    /// Filled as the job goes on, so that an error in the final check does not lose what was stopped.
    reports: Vec<PortReport>,
    any_shows_more: bool,
}

/// Does the job. A wait sends ticks at `tick_rate`.
pub fn execute(settings: &Settings, tick_rate: Option<TickRate>, emit: &Emit) -> Report {
    let extras = Extras {
        memory: settings.json || settings.job == Job::List,
        all_clients: settings.job != Job::List && settings.verbosity == Verbosity::Verbose,
    };
    let scanner = Scanner::new(&settings.query, extras);
    let mut run = Run {
        settings,
        tick_rate,
        emit,
        scanner,
        reports: Vec::new(),
        any_shows_more: false,
    };
    let result = match settings.job {
        Job::List => run.list(),
        Job::DryRun => run.dry_run(),
        Job::Stop => run.stop(),
    };
    run.into_report(result)
}

impl Run<'_> {
    fn list(&mut self) -> Result<()> {
        let query = &self.settings.query;
        let plans = Plan::list(&self.scanner.scan()?, query);
        if plans.is_empty() && !query.any && !query.picks_program() {
            let wider = Query {
                any: true,
                ..query.clone()
            };
            let snapshot = Scanner::new(&wider, Extras::default()).scan()?;
            self.any_shows_more = !Plan::list(&snapshot, &wider).is_empty();
        }
        self.reports.extend(plans.into_iter().map(PortReport::from));
        Ok(())
    }

    fn dry_run(&mut self) -> Result<()> {
        let (snapshot, plans) = wait::first_plans(&mut self.scanner, &self.settings.query)?;
        let stopping = Plan::target_ids(&plans);
        for mut plan in plans {
            (self.emit)(Event::Planned(plan.clone()));
            let evidence = Evidence::new(&snapshot, &self.settings.query, plan.selector);
            let failures = obstacles::predicted_failures(&plan, &evidence, &stopping);
            let is_closing = |service: &mut PossibleService| service.phase == Phase::Closing;
            let closing = Vec::from_iter(plan.possible_services.extract_if(.., is_closing));
            if !closing.is_empty() {
                plan = plan.awaiting(closing.iter());
            }
            self.reports.push(PortReport {
                failures,
                ..plan.into()
            });
        }
        Ok(())
    }

    fn stop(&mut self) -> Result<()> {
        let Settings { query, policy, .. } = self.settings;
        let (mut snapshot, plans) = wait::first_plans(&mut self.scanner, query)?;
        let mut search = Search::new(plans, query, policy.timeout, self.emit);
        while let Some(batch) = search.next_batch(&mut self.scanner, &mut snapshot)? {
            snapshot = match batch {
                Batch::Matches(plans) => self.stop_batch(plans, &snapshot, *policy)?,
                Batch::Closing(plans, timeout) => {
                    let hands_off = Policy {
                        polite: Polite::Nothing,
                        timeout,
                        ..*policy
                    };
                    self.stop_batch(plans, &snapshot, hands_off)?
                }
            };
        }
        self.reports
            .extend(search.into_idle().into_iter().map(PortReport::from));
        for report in &mut self.reports {
            report.failures.extend(obstacles::refusals(&report.plan));
        }
        final_check::confirm(
            &mut self.reports,
            &mut self.scanner,
            snapshot,
            query,
            self.settings.settle,
            policy.interval,
        )
    }

    /// Stops the services of `plans`, which were made from `before`, and returns a later snapshot.
    fn stop_batch(
        &mut self,
        plans: Vec<Plan>,
        before: &Snapshot,
        policy: Policy,
    ) -> Result<Snapshot> {
        let Settings { query, .. } = self.settings;
        let listening = plans
            .iter()
            .filter(|plan| plan.targets().any(Target::listens));
        let listened = BTreeSet::from_iter(listening.filter_map(|plan| plan.selector.port()));
        self.scanner.skip_connections(listened.clone());
        let mut stop = Stop::new(plans, before, query, policy, self.emit);
        let counter = Counter::new(stop.plans());
        let signalled = stop.begin(&mut self.scanner);
        let watch = Watch::start(counter, signalled, self.tick_rate, self.emit);
        stop.wait(&mut self.scanner);
        let mut after = wait_for_forks(&mut stop, &mut self.scanner);

        let requests = watch.finish();
        let mut reports = stop.into_reports();
        for report in &mut reports {
            report.failures = obstacles::survivors(report);
            report.set_requests(requests.get(&report.plan.selector).copied(), policy);
        }
        // An older copy may have nothing left on the port but connections.
        let quiet = requests
            .iter()
            .filter(|(_, count)| !count.is_any_left_open && !count.is_blind);
        let quiet = BTreeSet::from_iter(quiet.filter_map(|(selector, _)| selector.port()));
        let is_stale = !listened.is_subset(&quiet);
        self.scanner.skip_connections(quiet);
        if restarters::check(&mut reports, before, query, self.emit) || is_stale {
            after = self.scanner.scan();
        }
        if let Ok(after) = &after {
            restarters::name_children_left(&reports, after, self.emit);
        }
        self.reports.extend(reports);
        after
    }

    /// After an error or an interrupt, no port has been seen to be clear.
    fn into_report(mut self, result: Result<()>) -> Report {
        let interrupted_by = interrupts::received();
        let mut error = None;
        if let Err(cause) = result {
            error = interrupted_by.is_none().then(|| format!("{cause:#}"));
            let mut missing = self.settings.query.selectors();
            missing.retain(|&selector| {
                self.reports
                    .iter()
                    .all(|port| port.plan.selector != selector)
            });
            let missing = missing.into_iter().map(|port| Plan::empty(port).into());
            self.reports.extend(missing);
            for report in &mut self.reports {
                match &error {
                    Some(error) => report.failures.push(Failure::ScanFailed(error.clone())),
                    None if report.failures.is_empty() => {
                        report.failures.push(Failure::Interrupted(None))
                    }
                    None => {}
                }
            }
        }
        self.reports.sort_by_key(|report| report.plan.selector);
        Report {
            ports: self.reports,
            error,
            interrupted_by,
            any_shows_more: self.any_shows_more,
            unresponsive: self.scanner.unresponsive(),
        }
    }
}

/// Waits for the forks that the targets have left behind. Returns the scan that followed.
fn wait_for_forks(stop: &mut Stop<'_>, scanner: &mut Scanner<'_>) -> Result<Snapshot> {
    for _ in 1..MAX_ROUNDS {
        let snapshot = scanner.stable_scan()?;
        if !stop.adopt(&snapshot) {
            return Ok(snapshot);
        }
        stop.wait(scanner);
    }
    scanner.stable_scan()
}
