//! Thread dumps of a JVM that is slow to stop.
//!
//! With a timeout of 90 s they are taken at 5 s, 15 s and so on, and a last one at 88 s. If Spring
//! gives up on a job at 30 s and exits, the report shows the one from 25 s.
//!
//! This only listens to events and works on its own threads, so it cannot delay or change a stop.

mod attach;
mod hooks;
mod threads;

use std::collections::BTreeMap;
use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use attach::Jvm;
use nix::sys::signal::Signal;

use crate::model::{FIRST_DUMP, Identity, Policy, Process};
use crate::report::{Activity, Diagnosis, Event, Fate, NoDump, PortReport, Report, Step, Threads};
use crate::sys::interrupts;

const DUMP_PERIOD: Duration = Duration::from_secs(10);
const MAX_KEPT: usize = 20;
/// From this time on a stop is slow enough to explain, even if it drops no request.
const SLOW: Duration = Duration::from_secs(15);
/// How long the threads get to tidy up after the stop. One may hang on the target's file system.
const TIDYING_TIME: Duration = Duration::from_millis(500);

/// A dump, or why there is none.
type Attempt = Result<String, NoDump>;

/// The dumps of one run.
pub struct Dumps {
    folder: Option<PathBuf>,
    examiners: Mutex<BTreeMap<Identity, Examiner>>,
}

/// The thread that attaches to one JVM.
struct Examiner {
    jvm: Arc<Process>,
    /// A message asks for the last dump. Dropping it ends the thread.
    notice: Option<Sender<()>>,
    results: Receiver<Results>,
    has_reached_timeout: bool,
}

/// The attempts on one JVM, each with its time.
#[derive(Default)]
struct Results {
    /// The first few of the timer's, and its latest.
    early: Vec<(Duration, Attempt)>,
    last: Option<(Duration, Attempt)>,
    quits_sent: usize,
}

impl Dumps {
    /// With a folder, each dump that is shown is saved there too.
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self {
            folder,
            examiners: Mutex::default(),
        }
    }

    /// Starts the timer of each JVM that is waited for, and notes which reach the timeout.
    pub fn observe(&self, event: &Event) {
        let mut examiners = self.examiners.lock().unwrap();
        if let Event::Waiting {
            since,
            policy,
            waits,
        } = event
        {
            let processes = waits.values().flat_map(|wait| &wait.processes);
            for jvm in processes.filter(|jvm| jvm.command.runs_jvm() && policy.may_attach()) {
                let start = || Examiner::start(jvm, *since, *policy);
                examiners.entry(jvm.id).or_insert_with(start);
            }
        } else if let Event::Stopping { process, step, .. } = event
            && let Some(examiner) = examiners.get_mut(&process.id)
        {
            match step {
                Step::TimeoutIsNear => _ = examiner.notice.as_ref().map(|notice| notice.send(())),
                Step::Killed | Step::Concluded(Fate::TimedOut) => {
                    examiner.has_reached_timeout = true
                }
                Step::Concluded(_) => examiner.notice = None,
                _ => {}
            }
        }
    }

    /// Adds to the report each SIGQUIT that was sent, and the dumps that explain a loss or a delay.
    pub fn finish(&self, report: &mut Report, policy: Policy) {
        let mut examiners = std::mem::take(&mut *self.examiners.lock().unwrap());
        examiners.values_mut().for_each(|each| each.notice = None);
        let began = Instant::now();
        for (id, examiner) in examiners {
            let results = receive(&examiner.results, began);
            for signals in report
                .ports
                .iter_mut()
                .filter_map(|port| port.signals.get_mut(&id))
            {
                let kill = signals.pop_if(|signal| *signal == Signal::SIGKILL);
                signals
                    .extend(std::iter::repeat_n(Signal::SIGQUIT, results.quits_sent).chain(kill));
            }
            // Of a JVM with several ports, the one that dropped the most has the report.
            let own = report
                .ports
                .iter_mut()
                .filter(|port| port.signals.contains_key(&id));
            if let Some(port) = own.max_by_key(|port| port.dropped()) {
                port.diagnoses
                    .extend(self.diagnose(&examiner, results, port, policy));
            }
        }
    }

    fn diagnose(
        &self,
        examiner: &Examiner,
        results: Results,
        port: &PortReport,
        policy: Policy,
    ) -> Vec<Diagnosis> {
        let last = examiner.has_reached_timeout.then(|| {
            results
                .last
                .unwrap_or((policy.timeout, Err(NoDump::NoTime)))
        });
        let has_last = matches!(last, Some((_, Ok(_))));
        // The last dump explains all but requests that had been dropped before it.
        let is_loss_unexplained = port.requests.is_some_and(|requests| match has_last {
            true => requests.cut > 0 && requests.cut_after < policy.notice(),
            false => port.dropped() > 0,
        });
        // Once Spring has given up on the requests it interrupts their threads, so a later dump shows less.
        let lost_at = port
            .requests
            .map_or(Duration::ZERO, |count| count.cut_after);
        let early = results.early.into_iter();
        let early = early.max_by_key(|(after, attempt)| (attempt.is_ok(), *after <= lost_at));
        let early = early.filter(|(after, attempt)| match attempt {
            Ok(dump) => {
                is_loss_unexplained
                    || (!has_last && *after >= SLOW && is_busy(&hooks::explain(dump, true)))
            }
            Err(_) => is_loss_unexplained && last.is_none(),
        });
        let early = early.map(|early| self.describe(&examiner.jvm, early, true));
        let last = last.map(|last| self.describe(&examiner.jvm, last, false));
        early.into_iter().chain(last).flatten().collect()
    }

    fn describe(
        &self,
        jvm: &Arc<Process>,
        (after, attempt): (Duration, Attempt),
        is_early: bool,
    ) -> Option<Diagnosis> {
        let suffix = if is_early { "-requests" } else { "" };
        let saved = self.folder.as_ref().zip(attempt.as_ref().ok());
        // These are news only to someone who asked for a file.
        let is_news = match attempt {
            Err(NoDump::NotHotSpot | NoDump::NoTime) => self.folder.is_some(),
            Err(NoDump::Unsafe) => self.folder.is_some() || !is_early,
            _ => true,
        };
        is_news.then_some(Diagnosis {
            jvm: Arc::clone(jvm),
            after,
            saved: saved.map(|(folder, dump)| save(dump, jvm, folder, suffix)),
            finding: attempt.map(|dump| hooks::explain(&dump, is_early)),
        })
    }
}

impl Examiner {
    fn start(jvm: &Arc<Process>, since: Instant, policy: Policy) -> Self {
        let ((notice, inbox), (sender, results)) = (mpsc::channel(), mpsc::channel());
        let process = Arc::clone(jvm);
        let _ = thread::Builder::new()
            .spawn(move || sender.send(examine(&process, since, policy, &inbox)));
        Self {
            jvm: Arc::clone(jvm),
            notice: Some(notice),
            results,
            has_reached_timeout: false,
        }
    }
}

/// Whether the JVM is shutting down, and a thread is still in the application's code.
fn is_busy(threads: &Threads) -> bool {
    threads.hooks.as_ref().is_some_and(|hooks| {
        !threads.working.is_empty()
            || !threads.deadlock.is_empty()
            || hooks.iter().any(|hook| hook.activity != Activity::Draining)
    })
}

/// Takes a dump whenever the timer or the notice calls for one, until the stop is over.
fn examine(process: &Process, since: Instant, policy: Policy, notice: &Receiver<()>) -> Results {
    let (mut results, mut jvm, mut due) = (Results::default(), None, FIRST_DUMP);
    loop {
        let woken = notice.recv_timeout(due.saturating_sub(since.elapsed()));
        if woken == Err(RecvTimeoutError::Disconnected) {
            break;
        }
        let after = since.elapsed();
        let jvm = jvm
            .get_or_insert_with(|| Jvm::open(process))
            .as_mut()
            .map_err(|cause| *cause);
        if woken.is_ok() {
            results.last = Some((after, jvm.and_then(|jvm| jvm.last_dump(policy.kills()))));
            due = Duration::MAX;
            continue;
        }
        results.early.truncate(MAX_KEPT - 1);
        results.early.push((after, jvm.and_then(Jvm::quiet_dump)));
        due += DUMP_PERIOD;
    }
    if let Some(Ok(jvm)) = jvm {
        jvm.tidy();
        results.quits_sent = jvm.quits_sent;
    }
    results
}

/// A JVM that lives on may still be answering. After an interrupt that is not waited for.
fn receive(results: &Receiver<Results>, began: Instant) -> Results {
    loop {
        let patience = attach::PATIENCE * u32::from(interrupts::received().is_none());
        match results.recv_timeout(TIDYING_TIME / 10) {
            Ok(results) => return results,
            Err(RecvTimeoutError::Timeout) if began.elapsed() < patience + TIDYING_TIME => {}
            Err(_) => {
                let last = Some((Duration::ZERO, Err(NoDump::NoAnswer)));
                return Results {
                    last,
                    ..Results::default()
                };
            }
        }
    }
}

fn save(dump: &str, jvm: &Process, folder: &Path, suffix: &str) -> io::Result<PathBuf> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let time = humantime::format_rfc3339_seconds(SystemTime::now())
        .to_string()
        .replace(['-', ':'], "");
    let path = folder.join(format!("gstop-{}-{time}{suffix}.txt", jvm.id.pid));
    // `create_new` also refuses a link planted under that name.
    let mut file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&path)?;
    file.write_all(dump.as_bytes())?;
    Ok(path)
}
