//! The thread dump of a JVM that is still there at the timeout.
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
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crate::model::{Identity, Process};
use crate::report::{Diagnosis, Event, Fate, Finding, Step};

/// How long the threads get to tidy up after the stop. One may hang on the target's file system.
const TIDYING_TIME: Duration = Duration::from_millis(500);

/// A dump, or why there is none.
type Attempt = Result<String, Finding>;

/// The dumps of one run.
pub struct Dumps {
    folder: Option<PathBuf>,
    state: Mutex<State>,
    is_over: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    attempts: BTreeMap<Identity, Receiver<Attempt>>,
    stuck: Vec<Arc<Process>>,
}

impl Dumps {
    /// With a folder, each dump is saved there too.
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self {
            folder,
            state: Mutex::default(),
            is_over: Arc::default(),
        }
    }

    /// Starts a dump when the timeout is near, and notes which JVMs reach it.
    pub fn observe(&self, event: &Event) {
        let Event::Stopping { subject, step } = event else {
            return;
        };
        let process = &subject.process;
        if !process.command.runs_jvm() {
            return;
        }
        let mut state = self.state.lock().unwrap();
        match *step {
            Step::TimeoutIsNear { left } => {
                _ = state.attempts.insert(process.id, self.start(process, left))
            }
            Step::Killed | Step::Concluded(Fate::TimedOut) => state.stuck.push(Arc::clone(process)),
            _ => {}
        }
    }

    /// A diagnosis for each JVM that reached the timeout. The dump of one that did not is dropped.
    pub fn finish(&self) -> Vec<Diagnosis> {
        self.is_over.store(true, Ordering::SeqCst);
        let state = std::mem::take(&mut *self.state.lock().unwrap());
        let limit = Instant::now() + TIDYING_TIME;
        let mut attempts = BTreeMap::new();
        for (id, receiver) in state.attempts {
            let attempt = receiver.recv_timeout(limit.saturating_duration_since(Instant::now()));
            attempts.insert(id, attempt.unwrap_or(Err(Finding::NoAnswer)));
        }
        let diagnoses = state.stuck.into_iter().filter_map(|jvm| {
            let attempt = attempts.remove(&jvm.id).unwrap_or(Err(Finding::NoTime));
            Some(Diagnosis {
                finding: self.finding(&jvm, attempt)?,
                jvm,
            })
        });
        diagnoses.collect()
    }

    fn start(&self, jvm: &Arc<Process>, left: Duration) -> Receiver<Attempt> {
        let (jvm, is_over) = (Arc::clone(jvm), Arc::clone(&self.is_over));
        let (sender, receiver) = mpsc::channel();
        let _ = thread::Builder::new()
            .spawn(move || sender.send(attach::thread_dump(&jvm, left, &is_over)));
        receiver
    }

    fn finding(&self, jvm: &Process, attempt: Attempt) -> Option<Finding> {
        match attempt {
            Ok(dump) => {
                let saved = self
                    .folder
                    .as_deref()
                    .map(|folder| save(&dump, jvm, folder));
                Some(Finding::Dumped {
                    hang: hooks::explain(&dump),
                    saved,
                })
            }
            // These are news only to someone who asked for a file.
            Err(Finding::NotHotSpot | Finding::NoTime) if self.folder.is_none() => None,
            Err(finding) => Some(finding),
        }
    }
}

fn save(dump: &str, jvm: &Process, folder: &Path) -> io::Result<PathBuf> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let time = humantime::format_rfc3339_seconds(SystemTime::now())
        .to_string()
        .replace(['-', ':'], "");
    let path = folder.join(format!("gstop-{}-{time}.txt", jvm.id.pid));
    // `create_new` also refuses a link planted under that name.
    let mut file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&path)?;
    file.write_all(dump.as_bytes())?;
    Ok(path)
}
