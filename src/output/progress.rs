//! What a long wait shows: live lines on a terminal, and a plain line now and then in a log.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use console::{Term, truncate_str};

use super::Line;
use crate::cli::{Settings, Verbosity};
use crate::report::Subject;
use crate::sys::{self, Side};

/// The first tick, and the time between ticks. A stop that is over at once shows nothing.
const LIVE: (Duration, Duration) = (Duration::from_millis(300), Duration::from_secs(1));
const LOG: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(10));
/// The kernel walks all its sockets to count, so a count that has long stood still is taken less often.
const MAX_COUNT_REST: Duration = Duration::from_secs(5);
const ERASE_BELOW: &str = "\r\x1b[J";

pub struct Progress {
    terminal: Option<Term>,
    is_wanted: bool,
    timeout: Duration,
    since: Instant,
    due: Option<Instant>,
    /// The names of the targets still alive on each port.
    waiting: BTreeMap<u16, Vec<String>>,
    connections: Option<BTreeMap<u16, usize>>,
    last_change: Instant,
    next_count: Instant,
    is_drawn: bool,
}

impl Progress {
    pub fn new(settings: &Settings) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        Self {
            terminal: Some(Term::stderr()).filter(|terminal| terminal.is_term() && !is_dumb),
            is_wanted: settings.verbosity > Verbosity::Quiet,
            timeout: settings.policy.timeout,
            since: Instant::now(),
            due: None,
            waiting: BTreeMap::new(),
            connections: None,
            last_change: Instant::now(),
            next_count: Instant::now(),
            is_drawn: false,
        }
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn update(&mut self, since: Instant, mut subjects: Vec<Subject>) {
        self.since = since;
        self.waiting.clear();
        // The oldest is the master, whose name stands for the rest.
        subjects.sort_by_key(|subject| subject.process.id.started);
        for subject in subjects {
            for port in subject.ports {
                self.waiting
                    .entry(port)
                    .or_default()
                    .push(subject.process.command.short_name());
            }
        }
        let first = since + self.rhythm().0;
        // On a terminal a change shows at once; a log keeps its pace.
        let due = if self.terminal.is_some() {
            first
        } else {
            self.due.unwrap_or(first)
        };
        self.due = (self.is_wanted && !self.waiting.is_empty()).then_some(due);
        if self.due.is_none() {
            self.erase();
        }
    }

    /// Draws the live lines, or returns the lines for a log.
    pub fn tick(&mut self) -> Vec<Line> {
        self.count_connections();
        let used = self.since.elapsed();
        let period = self.rhythm().1.as_secs();
        self.due = Some(self.since + Duration::from_secs((used.as_secs() / period + 1) * period));
        let Some(terminal) = &self.terminal else {
            return self
                .waiting
                .iter()
                .map(|(&port, names)| Line::Progress(self.line(port, names, used, usize::MAX)))
                .collect();
        };
        let (rows, columns) = terminal.size();
        // A line that wraps, or a block that scrolls out of sight, could not be erased.
        let shown = self
            .waiting
            .iter()
            .take(usize::from(rows).saturating_sub(1).max(1));
        let lines: Vec<String> = shown
            .map(|(&port, names)| {
                self.line(port, names, used, usize::from(columns).saturating_sub(1))
            })
            .collect();
        // The cursor rests at the top, so a service that logs to this terminal loses none of its lines.
        let back_up: String = "\x1b[A".repeat(lines.len().saturating_sub(1));
        let _ = io::stderr()
            .write_all(format!("{ERASE_BELOW}{}{back_up}\r", lines.join("\n")).as_bytes());
        self.is_drawn = true;
        Vec::new()
    }

    pub fn erase(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            let _ = io::stderr().write_all(ERASE_BELOW.as_bytes());
        }
    }

    fn rhythm(&self) -> (Duration, Duration) {
        if self.terminal.is_some() { LIVE } else { LOG }
    }

    fn count_connections(&mut self) {
        let now = Instant::now();
        if now < self.next_count {
            return;
        }
        let ports: BTreeSet<u16> = self.waiting.keys().copied().collect();
        let connections = sys::sockets(Side::Serving, &ports).ok().map(|sockets| {
            let mut counts: BTreeMap<u16, usize> = ports.iter().map(|&port| (port, 0)).collect();
            sockets
                .iter()
                .for_each(|socket| *counts.entry(socket.local.port()).or_default() += 1);
            counts
        });
        if connections != self.connections {
            (self.connections, self.last_change) = (connections, now);
        }
        self.next_count = now + ((now - self.last_change) / 8).min(MAX_COUNT_REST);
    }

    fn line(&self, port: u16, names: &[String], used: Duration, width: usize) -> String {
        let name = match names {
            [name] => name.clone(),
            _ => format!("{} +{}", names[0], names.len() - 1),
        };
        let left = self.timeout.saturating_sub(used).as_secs_f64().ceil() as u64;
        let open = self
            .connections
            .as_ref()
            .and_then(|counts| counts.get(&port).copied());
        fit(port, &name, used.as_secs(), left, open, width)
    }
}

/// In a narrow window the words go first, then the name; the figures go last.
fn fit(port: u16, name: &str, used: u64, left: u64, open: Option<usize>, width: usize) -> String {
    let noun = if open == Some(1) {
        "connection"
    } else {
        "connections"
    };
    let open = open.map_or("?".to_owned(), |count| count.to_string());
    let full =
        format!("port {port}: waiting for {name}: {used}s used, {left}s left, {open} {noun} open");
    if console::measure_text_width(&full) <= width {
        return full;
    }
    let figures = format!("{used}s, {left}s left, {open} conn");
    let brief = match width.checked_sub(format!("{port}  {figures}").len()) {
        Some(room @ 4..) => format!("{port} {} {figures}", truncate_str(name, room, "~")),
        _ => format!("{port} {figures}"),
    };
    truncate_str(&brief, width, "").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_fits_any_width_and_keeps_its_figures_longest() {
        let line = |width| fit(8080, "java 注文サービス.jar", 12, 78, Some(3), width);
        for width in 0..100 {
            assert!(
                console::measure_text_width(&line(width)) <= width,
                "{width}: {}",
                line(width)
            );
        }
        assert_eq!(
            line(99),
            "port 8080: waiting for java 注文サービス.jar: 12s used, 78s left, 3 connections open"
        );
        assert_eq!(line(39), "8080 java 注文サ~ 12s, 78s left, 3 conn");
        assert_eq!(line(26), "8080 12s, 78s left, 3 conn");
    }
}
