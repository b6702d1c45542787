//! The table of `--list`.

use std::collections::BTreeSet;
use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str};

use super::advice::{gstop_for, gstop_for_install, gstop_for_listener, gstop_with, stop_restarter};
use super::words;
use crate::cli::Settings;
use crate::model::{Process, Selector, User};
use crate::plan::{Match, Plan, Reason, Spared, Target};
use crate::report::Report;

/// The first six cells are one word each, and two spaces end any cell. Completion relies on that.
#[rustfmt::skip]
const HEADER: [&str; 9] =
    ["PORT", "PID", "USER", "UPTIME", "MEMORY", "LISTENS", "NAME", "FOLDER", "STOP WITH"];
const GAP: usize = 2;
const UNKNOWN: &str = "?";

type Row = [String; HEADER.len()];

/// The whole table, with its header.
pub fn table(report: &Report, settings: &Settings) -> String {
    let mut all = vec![HEADER.map(str::to_owned)];
    all.extend(
        report
            .ports
            .iter()
            .flat_map(|port| rows(&port.plan, settings)),
    );
    let width = |column: usize| all.iter().map(|row| measure_text_width(&row[column])).max();
    let widths = Vec::from_iter((0..HEADER.len()).filter_map(width));
    let mut table = String::new();
    for [cells @ .., last] in &all {
        for (cell, width) in cells.iter().zip(&widths) {
            table += &pad_str(cell, width + GAP, Alignment::Left, None);
        }
        table += &format!("{last}\n");
    }
    table
}

/// A row for each service and, under `--any`, for each other listener.
fn rows(plan: &Plan, settings: &Settings) -> Vec<Row> {
    let port = plan
        .selector
        .port()
        .map_or("-".to_owned(), |port| port.to_string());
    let mut rows = Vec::new();
    for root in plan.roots() {
        let command = command_for_root(root, plan.selector, settings);
        rows.push(row(&port, &root.process, root.listens(), command));
    }
    for spared in plan.spared.values() {
        if let Some(command) = command_for_spared(spared, plan.selector, settings) {
            rows.push(row(&port, &spared.process, spared.listens, command));
        }
    }
    let unreadable = plan.unreadable().filter(|_| settings.query.any);
    let owners = unreadable.map(|holding| holding.owner.as_ref().map_or(UNKNOWN.to_owned(), user));
    for owner in BTreeSet::from_iter(owners) {
        let mut row = HEADER.map(|_| UNKNOWN.to_owned());
        let [port_cell, _, user, _, _, listens, .., command] = &mut row;
        (*port_cell, *user, *listens, *command) =
            (port.clone(), owner, "yes".into(), "unreadable".into());
        rows.push(row);
    }
    rows
}

/// The narrowest command that stops it.
fn command_for_root(root: &Target, selector: Selector, settings: &Settings) -> String {
    match (selector, root.matched_by) {
        (Selector::Program, _) => gstop_for(settings, &root.process),
        (_, Match::Listener) => gstop_for_listener(settings, selector, &root.process),
        _ => gstop_with(settings, selector, &root.process, |query| query.any = false),
    }
}

/// `None` if it has no row.
fn command_for_spared(spared: &Spared, selector: Selector, settings: &Settings) -> Option<String> {
    match spared.reason {
        Reason::SeveralInstalls | Reason::Supervised if !spared.is_refused => None,
        Reason::SeveralInstalls => Some(gstop_for_install(settings, &spared.process)),
        Reason::Supervised => {
            let stop = stop_restarter(spared.supervisor.as_ref()?, settings, selector);
            Some(stop.map_or("supervised".into(), |stop| format!("supervised: {stop}")))
        }
        _ => (spared.is_refused || (settings.query.any && spared.listens))
            .then(|| "spared".to_owned()),
    }
}

fn row(port: &str, process: &Process, listens: bool, command: String) -> Row {
    let megabytes = |bytes: u64| format!("{}M", bytes.div_ceil(1 << 20));
    [
        port.to_owned(),
        process.id.pid.to_string(),
        user(&process.user),
        uptime(process.stat.uptime),
        process.memory.map_or(UNKNOWN.to_owned(), megabytes),
        if listens { "yes" } else { "no" }.to_owned(),
        process.command.short_name(),
        words::folder(process).unwrap_or(UNKNOWN.to_owned()),
        command,
    ]
}

fn user(user: &User) -> String {
    user.name.replace(' ', "_")
}

fn uptime(uptime: Duration) -> String {
    let seconds = uptime.as_secs();
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    match (hours / 24, hours % 24, minutes % 60, seconds % 60) {
        (0, 0, 0, seconds) => format!("{seconds}s"),
        (0, 0, minutes, seconds) => format!("{minutes}m{seconds:02}s"),
        (0, hours, minutes, _) => format!("{hours}h{minutes:02}m"),
        (days, hours, _, _) => format!("{days}d{hours:02}h"),
    }
}
