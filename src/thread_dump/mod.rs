//! Thread dumps of a JVM that is slow to stop: while it has requests in flight, and at the timeout.
//!
//! It only listens to events and works on its own threads, so it cannot delay or change a stop.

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

use crate::model::{Identity, Policy, Process};
use crate::report::{Diagnosis, Event, Fate, Finding, Hang, Report, Step};
use crate::sys::interrupts;

/// How long the threads get to tidy up after the stop. One may hang on the target's file system.
const TIDYING_TIME: Duration = Duration::from_millis(500);

/// A dump, or why there is none.
type Attempt = Result<String, Finding>;

/// The dumps of one run.
pub struct Dumps {
    folder: Option<PathBuf>,
    examiners: Mutex<BTreeMap<Identity, Examiner>>,
}

/// The thread that attaches to one JVM.
struct Examiner {
    jvm: Arc<Process>,
    occasions: Sender<Occasion>,
    results: Receiver<Results>,
    has_reached_timeout: bool,
}

enum Occasion {
    /// This long after the signal.
    InFlight(Duration),
    Timeout,
}

#[derive(Default)]
struct Results {
    /// The latest dump with requests in flight, and its time.
    early: Option<(Duration, String)>,
    last: Option<Attempt>,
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

    /// Starts the dumps that an event calls for, and notes which JVMs reach the timeout.
    pub fn observe(&self, event: &Event) {
        let (jvm, occasion) = match event {
            Event::StillServing { jvm, after } => (jvm, Some(Occasion::InFlight(*after))),
            Event::Stopping { process, step, .. } if process.command.runs_jvm() => match step {
                Step::TimeoutIsNear => (process, Some(Occasion::Timeout)),
                Step::Killed | Step::Concluded(Fate::TimedOut) => (process, None),
                _ => return,
            },
            _ => return,
        };
        let mut examiners = self.examiners.lock().unwrap();
        let examiner = examiners
            .entry(jvm.id)
            .or_insert_with(|| Examiner::start(jvm));
        match occasion {
            Some(occasion) => _ = examiner.occasions.send(occasion),
            None => examiner.has_reached_timeout = true,
        }
    }

    /// Adds to the report each SIGQUIT that was sent, and the dumps that explain a loss.
    pub fn finish(&self, report: &mut Report, policy: Policy) {
        let examiners = std::mem::take(&mut *self.examiners.lock().unwrap());
        // Dropping the senders lets all the threads tidy up at once.
        let ending = Vec::from_iter(
            examiners
                .into_values()
                .map(|examiner| (examiner.jvm, examiner.results, examiner.has_reached_timeout)),
        );
        let began = Instant::now();
        for (jvm, results, has_reached_timeout) in ending {
            let results = receive(&results, began);
            record_quits(report, &jvm, results.quits_sent);
            let has_last_dump = matches!(results.last, Some(Ok(_)));
            let explained_from = has_last_dump.then_some(policy.timeout);
            let mut findings = Vec::new();
            if let Some((after, dump)) = results.early
                && has_unexplained_loss(report, &jvm, explained_from)
            {
                let culprits = hooks::working(&dump);
                findings.push(self.dumped(&jvm, &dump, Hang::Requests { after, culprits }));
            }
            if has_reached_timeout {
                findings.extend(self.at_timeout(&jvm, results.last));
            }
            for finding in findings {
                let jvm = Arc::clone(&jvm);
                report.diagnoses.push(Diagnosis { jvm, finding });
            }
        }
    }

    fn at_timeout(&self, jvm: &Process, attempt: Option<Attempt>) -> Option<Finding> {
        match attempt.unwrap_or(Err(Finding::NoTime)) {
            Ok(dump) => Some(self.dumped(jvm, &dump, hooks::explain(&dump))),
            // These are news only to someone who asked for a file.
            Err(Finding::NotHotSpot | Finding::NoTime) if self.folder.is_none() => None,
            Err(finding) => Some(finding),
        }
    }

    fn dumped(&self, jvm: &Process, dump: &str, hang: Hang) -> Finding {
        let suffix = if matches!(hang, Hang::Requests { .. }) {
            "-requests"
        } else {
            ""
        };
        let saved = self
            .folder
            .as_deref()
            .map(|folder| save(dump, jvm, folder, suffix));
        Finding::Dumped { hang, saved }
    }
}

impl Examiner {
    fn start(jvm: &Arc<Process>) -> Self {
        let ((occasions, inbox), (sender, results)) = (mpsc::channel(), mpsc::channel());
        let process = Arc::clone(jvm);
        let _ = thread::Builder::new().spawn(move || sender.send(examine(&process, inbox)));
        Self {
            jvm: Arc::clone(jvm),
            occasions,
            results,
            has_reached_timeout: false,
        }
    }
}

/// Adds the SIGQUITs to the JVM's signals, before any SIGKILL.
fn record_quits(report: &mut Report, jvm: &Process, count: usize) {
    for port in &mut report.ports {
        if let Some(signals) = port.signals.get_mut(&jvm.id) {
            let kill = signals.pop_if(|signal| *signal == Signal::SIGKILL);
            signals.extend(std::iter::repeat_n(Signal::SIGQUIT, count).chain(kill));
        }
    }
}

/// Whether the JVM dropped requests in flight. From `explained_from` on, the last dump covers that.
fn has_unexplained_loss(report: &Report, jvm: &Process, explained_from: Option<Duration>) -> bool {
    let own = report
        .ports
        .iter()
        .filter(|port| port.signals.contains_key(&jvm.id));
    own.filter_map(|port| port.requests).any(|requests| {
        requests.cut > 0 && explained_from.is_none_or(|time| requests.cut_after < time)
    })
}

/// Takes a dump on each occasion, until there are no more.
fn examine(process: &Process, occasions: Receiver<Occasion>) -> Results {
    let (mut results, mut jvm) = (Results::default(), None);
    for occasion in occasions {
        match (occasion, jvm.get_or_insert_with(|| Jvm::open(process))) {
            (Occasion::InFlight(after), Ok(jvm)) if results.last.is_none() => {
                results.early = jvm.quiet_dump().map(|dump| (after, dump)).or(results.early);
            }
            (Occasion::InFlight(_), _) => {}
            (Occasion::Timeout, Ok(jvm)) => results.last = Some(jvm.last_dump()),
            (Occasion::Timeout, Err(finding)) => {
                results.last = Some(Err(std::mem::replace(finding, Finding::NoAnswer)))
            }
        }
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
        let patience = if interrupts::received().is_some() {
            Duration::ZERO
        } else {
            attach::PATIENCE
        };
        match results.recv_timeout(TIDYING_TIME / 10) {
            Ok(results) => return results,
            Err(RecvTimeoutError::Timeout) if began.elapsed() < patience + TIDYING_TIME => {}
            Err(_) => {
                return Results {
                    last: Some(Err(Finding::NoAnswer)),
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
