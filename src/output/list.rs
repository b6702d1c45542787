//! The table of `--list`.

use std::collections::BTreeSet;
use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str};

use crate::model::{Process, User};
use crate::plan::{Match, Plan};
use crate::report::Report;

/// The name is last, since it alone has spaces; the completion scripts rely on that.
const HEADER: [&str; 7] = ["PORT", "PID", "USER", "UPTIME", "LISTENS", "REACH", "NAME"];
const GAP: usize = 2;

type Row = [String; HEADER.len()];

/// The whole table, with its header.
pub fn table(report: &Report, any: bool) -> String {
    let mut all = vec![HEADER.map(str::to_owned)];
    all.extend(report.ports.iter().flat_map(|port| rows(&port.plan, any)));
    let widths = (0..HEADER.len()).map(|column| {
        all.iter()
            .map(|row| measure_text_width(&row[column]))
            .max()
            .unwrap_or(0)
    });
    let widths = Vec::from_iter(widths);
    let mut table = String::new();
    for [cells @ .., name] in &all {
        for (cell, width) in cells.iter().zip(&widths) {
            table += &pad_str(cell, width + GAP, Alignment::Left, None);
        }
        table += &format!("{name}\n");
    }
    table
}

/// A row for each service and, under `--any`, for each other listener.
pub fn rows(plan: &Plan, any: bool) -> Vec<Row> {
    let port = plan
        .selector
        .port()
        .map_or("-".to_owned(), |port| port.to_string());
    let mut rows = Vec::new();
    for root in plan.roots() {
        let reach = if root.matched_by == Match::Listener {
            "--any"
        } else {
            "default"
        };
        rows.push(row(&port, &root.process, root.listens, reach));
    }
    if any {
        let spared = plan.spared.values().filter(|spared| spared.listens);
        rows.extend(spared.map(|spared| row(&port, &spared.process, true, "spared")));
        let owners = plan
            .unreadable()
            .map(|holding| holding.owner.as_ref().map_or("?".to_owned(), user))
            .collect::<BTreeSet<_>>();
        rows.extend(
            owners
                .iter()
                .map(|owner| [&port, "?", owner, "?", "yes", "unreadable", "?"].map(str::to_owned)),
        );
    }
    rows
}

fn row(port: &str, process: &Process, listens: bool, reach: &str) -> Row {
    [
        port.to_owned(),
        process.id.pid.to_string(),
        user(&process.user),
        uptime(process.stat.uptime),
        if listens { "yes" } else { "no" }.to_owned(),
        reach.to_owned(),
        process.command.short_name(),
    ]
}

fn user(user: &User) -> String {
    user.name.replace(' ', "_")
}

fn uptime(uptime: Duration) -> String {
    let seconds = uptime.as_secs();
    match (
        seconds / 86_400,
        seconds / 3600 % 24,
        seconds / 60 % 60,
        seconds % 60,
    ) {
        (0, 0, 0, seconds) => format!("{seconds}s"),
        (0, 0, minutes, seconds) => format!("{minutes}m{seconds:02}s"),
        (0, hours, minutes, _) => format!("{hours}h{minutes:02}m"),
        (days, hours, _, _) => format!("{days}d{hours:02}h"),
    }
}
