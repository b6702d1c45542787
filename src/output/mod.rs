//! Writes events on a thread of its own, so that no signal ever waits on a slow or blocked reader.

mod json;
mod list;
mod progress;
mod text;
mod words;

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use console::style;
use progress::Progress;

use crate::cli::{Job, Settings, Verbosity};
use crate::report::Event;
use crate::sys::Interrupts;
use crate::verify::verdict::Report;

/// How long an interrupted gstop waits for a blocked reader to take its last words.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub enum Line {
    /// On stdout; the rest go to stderr.
    Result(String),
    Detail(String),
    Progress(String),
    Warning(String),
    Error(String),
}

pub struct Output {
    events: Sender<Event>,
    writer: Arc<Mutex<Writer>>,
    /// Disconnected from the start if no thread could be had.
    written: Receiver<io::Result<()>>,
}

impl Output {
    pub fn start(settings: &Settings) -> Self {
        let (events, inbox) = mpsc::channel();
        let (done, written) = mpsc::channel();
        let writer = Arc::new(Mutex::new(Writer {
            settings: settings.clone(),
            inbox,
            progress: Progress::new(settings),
            failure: None,
        }));
        // Without a stop there is nothing to hold up.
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

    pub fn send(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// Waits until all is written, and returns the first failure to write to stdout.
    pub fn finish(self, report: Report, interrupts: &Interrupts) -> io::Result<()> {
        self.send(Event::Finished(report));
        loop {
            let was_interrupted = interrupts.received().is_some();
            match self.written.recv_timeout(LAST_WORDS) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) if was_interrupted => return Ok(()),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    Interrupts::release();
                    return write_all(&self.writer);
                }
            }
        }
    }
}

/// Reports what ended gstop before it could look at the host.
pub fn fatal(message: &str, as_json: bool) {
    if as_json {
        let _ = writeln!(io::stdout(), "{}", json::refusal(message));
    }
    let _ = write_line(&Line::Error(message.to_owned()));
}

struct Writer {
    settings: Settings,
    inbox: Receiver<Event>,
    progress: Progress,
    failure: Option<io::Error>,
}

fn write_all(writer: &Mutex<Writer>) -> io::Result<()> {
    let writer = &mut *writer
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner());
    loop {
        let pause = writer.progress.due().map_or(Duration::MAX, |due| {
            due.saturating_duration_since(Instant::now())
        });
        match writer.inbox.recv_timeout(pause) {
            Err(_) => {
                let lines = writer.progress.tick();
                writer.write(lines);
            }
            Ok(Event::Waiting { since, subjects }) => writer.progress.update(since, subjects),
            Ok(Event::Finished(report)) => return writer.conclude(&report),
            Ok(event) => writer.write(text::event(&event, &writer.settings)),
        }
    }
}

impl Writer {
    fn write(&mut self, lines: Vec<Line>) {
        for line in lines {
            let least = match line {
                Line::Result(_) if self.settings.json => continue,
                Line::Error(_) => Verbosity::Quiet,
                Line::Detail(_) => Verbosity::Verbose,
                _ => Verbosity::Normal,
            };
            if self.settings.verbosity >= least {
                self.progress.erase();
                if let (Err(error), Line::Result(_)) = (write_line(&line), &line) {
                    self.failure.get_or_insert(error);
                }
            }
        }
    }

    fn conclude(&mut self, report: &Report) -> io::Result<()> {
        self.progress.erase();
        let document = match self.settings.job {
            _ if self.settings.json => format!("{}\n", json::document(report, &self.settings)),
            Job::List if report.error.is_none() => list::table(report, self.settings.reach.any),
            _ => String::new(),
        };
        let written = io::stdout().write_all(document.as_bytes());
        self.write(text::report(report, &self.settings));
        self.failure.take().map_or(written, Err)
    }
}

fn write_line(line: &Line) -> io::Result<()> {
    // One write a line, so that the lines of two programs that share a log do not mix.
    let labelled = |label: console::StyledObject<&str>, text: &str| {
        format!("gstop: {} {text}\n", label.bold().for_stderr())
    };
    let text = match line {
        Line::Result(text) => return io::stdout().write_all(format!("{text}\n").as_bytes()),
        Line::Detail(text) | Line::Progress(text) => format!("gstop: {text}\n"),
        Line::Warning(text) => labelled(style("warning:").yellow(), text),
        Line::Error(text) => labelled(style("error:").red(), text),
    };
    io::stderr().write_all(text.as_bytes())
}
