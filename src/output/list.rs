//! The table of `--list`.

use std::collections::BTreeSet;
use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str};

use crate::model::snapshot::{Process, Uid};
use crate::plan::{Match, Plan};
use crate::sys::user_name;
use crate::verify::verdict::Report;

/// The name is last, since it alone has spaces; the completion scripts rely on that.
const HEADER: [&str; 7] = ["PORT", "PID", "USER", "UPTIME", "LISTENS", "REACH", "NAME"];

pub fn table(report: &Report, any: bool) -> String {
    let user = |user: Uid| -> String { user_name(user).replace(' ', "_") };
    let mut rows = vec![HEADER.map(str::to_owned)];
    for plan in report.ports.iter().map(|port| &port.plan) {
        let port = plan.port.to_string();
        for (process, listens, reach) in entries(plan, any) {
            let listens = if listens { "yes" } else { "no" };
            let name = process.command.short_name();
            rows.push([
                port.clone(),
                process.id.pid.to_string(),
                user(process.user),
                uptime(process.uptime),
                listens.into(),
                reach.into(),
                name,
            ]);
        }
        let owners: BTreeSet<String> = (plan.unheld.iter().filter(|_| any))
            .map(|listener| listener.user.map_or("?".to_owned(), user))
            .collect();
        rows.extend(
            owners
                .iter()
                .map(|owner| [&port, "?", owner, "?", "yes", "unreadable", "?"].map(str::to_owned)),
        );
    }
    let widths: [usize; 6] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| measure_text_width(&row[column]))
            .max()
            .unwrap_or(0)
    });
    let line = |row: &[String; 7]| -> String {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| pad_str(cell, width + 2, Alignment::Left, None));
        format!("{}{}\n", cells.collect::<String>(), row[6])
    };
    rows.iter().map(line).collect()
}

/// Each listed process, whether it listens, and what it takes to stop it. Workers go with their master.
pub fn entries(plan: &Plan, any: bool) -> Vec<(&Process, bool, &'static str)> {
    let services = plan.services().map(|target| {
        (
            &*target.process,
            target.listens,
            if target.matched_by == Match::Listener {
                "--any"
            } else {
                "default"
            },
        )
    });
    let spared = plan.spared.values().filter(|spared| any && spared.listens);
    services
        .chain(spared.map(|spared| (&*spared.process, true, "spared")))
        .collect()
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
