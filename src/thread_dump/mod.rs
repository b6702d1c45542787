//! The thread dump of a JVM that is about to be killed.
//!
//! It only listens to events and works on its own threads, so it cannot delay or change a stop.

mod attach;
mod hooks;

use std::collections::BTreeMap;
use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use attach::Attempt;

use crate::model::command::{Kind, printable};
use crate::model::snapshot::{Identity, Process};
use crate::report::Event;

/// How long the threads get to tidy up once the stop is over. One may hang on the target's file system.
const TIDYING_TIME: Duration = Duration::from_millis(500);

pub struct Dumps {
    folder: Option<PathBuf>,
    attempts: BTreeMap<Identity, Receiver<Attempt>>,
    killed: Vec<Arc<Process>>,
    is_over: Arc<AtomicBool>,
}

impl Dumps {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self {
            folder,
            attempts: BTreeMap::new(),
            killed: Vec::new(),
            is_over: Arc::default(),
        }
    }

    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::KillIsNear { subject, left } if subject.process.command.kind == Kind::Jvm => {
                let (id, left, is_over) = (subject.process.id, *left, Arc::clone(&self.is_over));
                let (sender, receiver) = mpsc::channel();
                let _ = thread::Builder::new()
                    .spawn(move || sender.send(attach::thread_dump(id, left, &is_over)));
                self.attempts.insert(id, receiver);
            }
            Event::Killed(subject) if subject.process.command.kind == Kind::Jvm => {
                self.killed.push(Arc::clone(&subject.process))
            }
            _ => {}
        }
    }

    /// A diagnosis for each JVM that was killed. The dump of one that finished in time is dropped.
    pub fn finish(self) -> Vec<Vec<String>> {
        self.is_over.store(true, Ordering::SeqCst);
        let limit = Instant::now() + TIDYING_TIME;
        let collect = |(id, receiver): (Identity, Receiver<Attempt>)| {
            (
                id,
                receiver
                    .recv_timeout(limit.saturating_duration_since(Instant::now()))
                    .unwrap_or(Attempt::NoAnswer),
            )
        };
        let attempts: BTreeMap<Identity, Attempt> =
            self.attempts.into_iter().map(collect).collect();
        self.killed
            .iter()
            .filter_map(|jvm| diagnose(jvm, attempts.get(&jvm.id), self.folder.as_deref()))
            .collect()
    }
}

fn diagnose(
    jvm: &Process,
    attempt: Option<&Attempt>,
    folder: Option<&Path>,
) -> Option<Vec<String>> {
    let lacking = |why: &str| Some(vec![format!("no thread dump of {jvm}: {why}")]);
    let dump = match attempt {
        Some(Attempt::Dumped(dump)) => dump,
        Some(Attempt::InOwnLog) => {
            return Some(vec![format!(
                "cannot attach to {jvm}; sent SIGQUIT, so look for the thread dump in its own log"
            )]);
        }
        Some(Attempt::NoAnswer) => return lacking("it did not answer in time"),
        Some(Attempt::Unsafe) => {
            return lacking("attaching failed, and SIGQUIT would have killed it");
        }
        // These are news only to someone who asked for a file.
        Some(Attempt::NotHotSpot) => {
            return folder.and(lacking("gstop cannot tell that it is a HotSpot JVM"));
        }
        None => return folder.and(lacking("the timeout left no time for one")),
    };
    let mut lines = vec![format!("{jvm} was stuck:")];
    lines.extend(hooks::explain(dump));
    lines.push(
        match folder.map(|folder| (save(dump, jvm, folder), folder)) {
            Some((Ok(path), _)) => format!("the whole dump is in {}", path.display()),
            Some((Err(error), folder)) => {
                format!("cannot save the dump in {}: {error}", folder.display())
            }
            None => "to keep the whole dump, add --dump DIR".to_owned(),
        },
    );
    Some(
        lines
            .iter()
            .map(|line| console::truncate_str(&printable(line), 300, "...").into_owned())
            .collect(),
    )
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
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&path)?
        .write_all(dump.as_bytes())?;
    Ok(path)
}
