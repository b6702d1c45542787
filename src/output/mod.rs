//! Every sentence that gstop prints. It reads nothing of the host.
//!
//! A stop's events are written on a thread of their own, so that no signal waits on a slow reader.

mod advice;
mod diagnosis;
mod events;
mod failures;
mod json;
mod line;
mod list;
mod plan;
mod progress;
mod requests;
mod summary;
#[cfg(test)]
mod tests;
mod words;

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use line::Line;
use progress::Progress;
pub use progress::tick_rate;

use crate::cli::{Job, Settings};
use crate::report::{Event, Report};
use crate::sys::interrupts;

/// How long an interrupted gstop waits for a blocked reader to take its last words.
const LAST_WORDS: Duration = Duration::from_millis(500);

/// The channel to whatever writes the events.
pub struct Output {
    events: Sender<Event>,
    writer: Arc<Mutex<Writer>>,
    /// Disconnected from the start if there is no thread.
    written: Receiver<io::Result<()>>,
}

struct Writer {
    settings: Settings,
    inbox: Receiver<Event>,
    progress: Progress,
    failure: Option<io::Error>,
}

impl Output {
    /// Starts the thread that a stop needs. The other jobs have nothing to hold up.
    pub fn start(settings: &Settings) -> Self {
        let (events, inbox) = mpsc::channel();
        let (done, written) = mpsc::channel();
        let writer = Writer {
            settings: settings.clone(),
            inbox,
            progress: Progress::default(),
            failure: None,
        };
        let writer = Arc::new(Mutex::new(writer));
        if settings.job == Job::Stop {
            let writer = Arc::clone(&writer);
            let _ = thread::Builder::new().spawn(move || done.send(write_all(&writer)));
        }
        Self {
            events,
            writer,
            written,
        }
    }

    /// Where to send the events.
    pub fn events(&self) -> Sender<Event> {
        self.events.clone()
    }

    /// Waits until all is written, and returns the first failure to write to stdout.
    pub fn finish(self, report: Report) -> io::Result<()> {
        let _ = self.events.send(Event::Finished(report));
        loop {
            let was_interrupted = interrupts::received().is_some();
            match self.written.recv_timeout(LAST_WORDS) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) if was_interrupted => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    interrupts::release();
                    return write_all(&self.writer);
                }
            }
        }
    }
}

/// Reports a command line that gstop refuses.
pub fn bad_usage(cause: &str, as_json: bool) {
    fatal(cause, as_json);
    let _ = writeln!(
        io::stderr(),
        "Example: gstop --timeout 30s 8080 (more in gstop --help)"
    );
}

/// Reports that the result is lost.
pub fn cannot_write(error: &io::Error) {
    fatal(&format!("cannot write to stdout: {error}"), false);
}

/// Reports an error that ends gstop before its job.
pub fn fatal(message: &str, as_json: bool) {
    if as_json {
        let _ = writeln!(io::stdout(), "{}", json::refusal(message));
    }
    let _ = Line::Error(message.to_owned()).write();
}

fn write_all(writer: &Mutex<Writer>) -> io::Result<()> {
    let mut writer = writer.lock().unwrap();
    while let Ok(event) = writer.inbox.recv() {
        if let Event::Finished(report) = event {
            return writer.conclude(&report);
        }
        writer.show(event);
    }
    Ok(())
}

impl Writer {
    fn show(&mut self, event: Event) {
        match event {
            Event::Waiting {
                since,
                policy,
                waits,
            } => self
                .progress
                .update(since, policy.timeout, waits, &self.settings),
            Event::Tick(traffic) => {
                let lines = self.progress.tick(traffic);
                self.write(lines);
            }
            event => self.write(events::lines(&event, &self.settings)),
        }
    }

    fn write(&mut self, lines: Vec<Line>) {
        for line in lines {
            let is_result = matches!(line, Line::Result(_));
            if self.settings.verbosity < line.least_verbosity() || (is_result && self.settings.json)
            {
                continue;
            }
            self.progress.erase();
            if let Err(error) = line.write()
                && is_result
            {
                self.failure.get_or_insert(error);
            }
        }
    }

    fn conclude(&mut self, report: &Report) -> io::Result<()> {
        self.progress.erase();
        let document = match self.settings.job {
            _ if self.settings.json => format!("{}\n", json::document(report, &self.settings)),
            Job::List if report.error.is_none() => list::table(report, &self.settings),
            _ => String::new(),
        };
        let written = io::stdout().write_all(document.as_bytes());
        self.write(summary::lines(report, &self.settings));
        self.failure.take().map_or(written, Err)
    }
}
