//! What a long wait shows: live lines on a terminal, and a plain line now and then in a log.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use console::{Term, measure_text_width, truncate_str};

use super::advice::gstop_for;
use super::line::Line;
use super::words::{self, count};
use crate::cli::{Job, Settings, Verbosity};
use crate::model::{Process, Selector};
use crate::report::{Hold, TickRate, Traffic, Wait};

/// A stop that is over at once shows nothing.
const LIVE: TickRate = TickRate {
    first: Duration::from_millis(300),
    every: Duration::from_secs(1),
};
const LOG: TickRate = TickRate {
    first: Duration::from_secs(5),
    every: Duration::from_secs(10),
};
const ERASE_BELOW: &str = "\r\x1b[J";
const CURSOR_UP: &str = "\x1b[A";
/// A name that is cut to less than this says nothing.
const MIN_NAME_WIDTH: usize = 4;
const MAX_NOTES: usize = 3;

/// When a wait should show itself, if at all.
pub fn tick_rate(settings: &Settings) -> Option<TickRate> {
    let is_wanted = settings.job == Job::Stop && settings.verbosity > Verbosity::Quiet;
    is_wanted.then(|| if terminal().is_some() { LIVE } else { LOG })
}

fn terminal() -> Option<Term> {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    (!is_dumb && Term::stderr().is_term()).then(Term::stderr)
}

/// The state of the wait, as of the last event.
#[derive(Default)]
pub struct Progress {
    since: Option<Instant>,
    timeout: Duration,
    waiting: BTreeMap<Selector, Names>,
    /// Absent until the first tick.
    traffic: Option<BTreeMap<Selector, Traffic>>,
    is_drawn: bool,
}

/// What stays the same in one selector's line from tick to tick.
struct Names {
    label: String,
    /// The oldest target, which is the master of the rest, and their number.
    name: String,
    /// For each server that has had no signal, why not, and the command that picks it.
    notes: Vec<[String; 2]>,
}

impl Progress {
    /// Takes in who is still alive. On a terminal a change shows at once; a log keeps its pace.
    pub fn update(
        &mut self,
        since: Instant,
        timeout: Duration,
        waits: BTreeMap<Selector, Wait>,
        settings: &Settings,
    ) {
        if self.since.replace(since) != Some(since) {
            self.traffic = None;
        }
        self.timeout = timeout;
        let names = |(selector, wait)| Some((selector, Names::of(selector, &wait, settings)?));
        self.waiting = waits.into_iter().filter_map(names).collect();
        if self.traffic.is_some()
            && let Some(terminal) = terminal()
        {
            self.draw(&terminal);
        }
    }

    /// Draws the live lines, or returns the lines for a log.
    pub fn tick(&mut self, traffic: BTreeMap<Selector, Traffic>) -> Vec<Line> {
        self.traffic = Some(traffic);
        // Once the time is up, the lines about the kill or the timeout say what happens.
        if self
            .since
            .is_some_and(|since| since.elapsed() >= self.timeout)
        {
            self.erase();
            return Vec::new();
        }
        let Some(terminal) = terminal() else {
            let lines = self.lines(usize::MAX).map(|parts| parts.join("; "));
            return lines.map(Line::Progress).collect();
        };
        self.draw(&terminal);
        Vec::new()
    }

    /// Makes room for another line.
    pub fn erase(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            let _ = io::stderr().write_all(ERASE_BELOW.as_bytes());
        }
    }

    fn draw(&mut self, terminal: &Term) {
        let (rows, columns) = terminal.size();
        // A line that wraps, or a block that scrolls out of sight, could not be erased.
        let lines = self.lines(usize::from(columns).saturating_sub(1));
        let lines = lines
            .flatten()
            .take(usize::from(rows).saturating_sub(1).max(1))
            .collect::<Vec<_>>();
        // The cursor rests at the top, so a service that logs to this terminal loses no line.
        let back_up = CURSOR_UP.repeat(lines.len().saturating_sub(1));
        let _ = io::stderr()
            .write_all(format!("{ERASE_BELOW}{}{back_up}\r", lines.join("\n")).as_bytes());
        self.is_drawn = !lines.is_empty();
    }

    /// For each selector, its line and then its notes.
    fn lines(&self, width: usize) -> impl Iterator<Item = Vec<String>> {
        let used = self.since.map_or(Duration::ZERO, |since| since.elapsed());
        let left = self.timeout.saturating_sub(used).as_secs_f64().ceil() as u64;
        self.waiting.iter().map(move |(selector, names)| {
            let traffic = self.traffic.as_ref().and_then(|all| all.get(selector));
            let line = fit(names, used.as_secs(), left, traffic.copied(), width);
            let notes = names.notes.iter().flatten();
            let notes = notes.map(|note| truncate_str(note, width, "~").into_owned());
            std::iter::once(line).chain(notes).collect()
        })
    }
}

impl Names {
    fn of(selector: Selector, wait: &Wait, settings: &Settings) -> Option<Self> {
        let oldest = wait
            .processes
            .iter()
            .min_by_key(|process| process.id.started)?;
        let name = match wait.processes.len() - 1 {
            0 => oldest.command.short_name(),
            others => format!("{} +{others}", oldest.command.short_name()),
        };
        let label = words::selectors(&[selector], settings);
        let unasked = wait.unasked.iter().take(MAX_NOTES);
        let notes = unasked
            .map(|(server, hold)| note(server, hold, settings))
            .collect();
        Some(Self { label, name, notes })
    }
}

fn note(server: &Process, hold: &Hold, settings: &Settings) -> [String; 2] {
    let why = match hold {
        Hold::Above(launcher) => format!("{launcher} is in charge while it runs"),
        Hold::Writer => "it reads the output of a program that still runs".to_owned(),
        Hold::Turn(younger) => format!("{younger} started later, and stops first"),
        Hold::AlreadyStopping => "it is already stopping".to_owned(),
        Hold::Sockets | Hold::Until(_) => "it gets time to stop by itself".to_owned(),
    };
    [
        format!("not yet signalling {server}: {why}"),
        format!("to pick it directly, run `{}`", gstop_for(settings, server)),
    ]
}

/// In a narrow window the words go first, then the name; the figures go last.
fn fit(names: &Names, used: u64, left: u64, traffic: Option<Traffic>, width: usize) -> String {
    let Names { label, name, .. } = names;
    let (in_words, in_brief) = traffic.map_or_default(describe);
    let full = format!("{label}: waiting for {name}: {used}s used, {left}s left{in_words}");
    if measure_text_width(&full) <= width {
        return full;
    }
    let label = label.trim_start_matches("port ");
    let figures = format!("{used}s, {left}s left{in_brief}");
    let brief = match width.checked_sub(measure_text_width(&format!("{label}  {figures}"))) {
        Some(room @ MIN_NAME_WIDTH..) => {
            format!("{label} {} {figures}", truncate_str(name, room, "~"))
        }
        _ => format!("{label} {figures}"),
    };
    truncate_str(&brief, width, "").into_owned()
}

/// The traffic in words, and in brief.
fn describe(traffic: Traffic) -> (String, String) {
    let Some(in_flight) = traffic.in_flight else {
        return (
            format!(", {} open", count(traffic.open, "connection")),
            format!(", {} conn", traffic.open),
        );
    };
    let idle = traffic.open - in_flight;
    let in_words = format!(
        ", {} in flight, {}",
        count(in_flight, "request"),
        count(idle, "idle connection")
    );
    (in_words, format!(", {in_flight} req, {idle} idle"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_fits_any_width_and_keeps_its_figures_longest() {
        let wait = Names {
            label: "port 8080".into(),
            name: "java 注文サービス.jar".into(),
            notes: Vec::new(),
        };
        let traffic = Traffic {
            open: 4,
            in_flight: Some(3),
        };
        let line = |width| fit(&wait, 12, 78, Some(traffic), width);
        for width in 0..120 {
            assert!(
                measure_text_width(&line(width)) <= width,
                "{width}: {}",
                line(width)
            );
        }
        assert_eq!(
            line(120),
            "port 8080: waiting for java 注文サービス.jar: 12s used, 78s left, 3 requests in flight, 1 idle connection"
        );
        assert_eq!(line(46), "8080 java 注文サ~ 12s, 78s left, 3 req, 1 idle");
        assert_eq!(line(33), "8080 12s, 78s left, 3 req, 1 idle");
    }
}
