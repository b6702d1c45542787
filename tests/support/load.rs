//! A stop under load from wrk.

use super::{Port, Started, command, gstop, hold_on};

/// How many requests a stop has lost.
#[derive(Debug)]
pub struct Lost {
    pub counted: Option<u64>,
    /// Whether gstop said "perhaps more".
    pub is_partial: bool,
    /// The connections that ended while wrk waited for an answer.
    pub by_wrk: u64,
}

impl Lost {
    /// gstop never counts more than wrk lost, and never 0 if that lost any. Without `least`, it may
    /// also say that it cannot tell.
    #[track_caller]
    pub fn assert_counts_at_least(&self, least: Option<u64>) {
        let Some(counted) = self.counted else {
            return assert!(least.is_none(), "no count: {self:?}");
        };
        let least = least.unwrap_or(self.by_wrk.min(1));
        assert!((least..=self.by_wrk).contains(&counted), "{self:?}");
    }
}

/// Stops the service while wrk keeps 50 connections busy with `path`.
pub fn stop_under_load(port: &Port, path: &str, flags: &str) -> Lost {
    let wrk = Started::new(&mut command(
        "wrk",
        format!(
            "-t 1 -c 50 -d 4s --timeout 10s http://{}{path}",
            port.address()
        ),
    ));
    hold_on(2000);
    let run = gstop(format!("--json {flags} {port}")).exits(0);
    let report = wrk.finish().exits(0).stdout;
    let read_errors = report
        .split_once(", read ")
        .and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
    let lost = Lost {
        counted: run.entry()["unanswered_requests"].as_u64(),
        is_partial: run.stderr.contains("perhaps more"),
        by_wrk: read_errors.unwrap_or(0),
    };
    println!("seen: {path} under load: {lost:?}");
    lost
}
