//! From flags as typed to settings that are known to be valid.

mod flags;
mod generate;
mod values;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;

pub use flags::Flags;
pub use generate::generate;

use crate::model::command::printable;
use crate::plan::Reach;
use crate::stop::schedule::Policy;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    Stop,
    DryRun,
    List,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

#[derive(Clone)]
pub struct Settings {
    pub job: Job,
    /// Empty only for a list of all ports.
    pub ports: BTreeSet<u16>,
    pub reach: Reach,
    pub policy: Policy,
    pub settle: Duration,
    pub dump_folder: Option<PathBuf>,
    pub fail_on_kill: bool,
    pub if_running: bool,
    pub json: bool,
    pub verbosity: Verbosity,
}

impl Settings {
    pub fn resolve(flags: Flags, timeout_variable: &str) -> Result<Self> {
        let ports = values::ports(&flags.ports)?;
        ensure!(
            flags.list || !ports.is_empty(),
            "no port was given; gstop --list shows what runs"
        );
        let policy = Policy {
            signal: values::signal(&flags.signal).context("--signal")?,
            timeout: match &flags.timeout {
                Some(text) => values::duration(text).context("--timeout")?,
                // CI systems export a variable that has no value as an empty one.
                None if timeout_variable.trim().is_empty() => DEFAULT_TIMEOUT,
                None => values::duration(timeout_variable).context("GSTOP_TIMEOUT")?,
            },
            interval: values::interval(&flags.interval).context("--interval")?,
            kill: !flags.no_kill,
        };
        ensure!(
            policy.kill || policy.signal != Some(Signal::SIGKILL),
            "--signal KILL contradicts --no-kill; leave one out"
        );
        Ok(Self {
            job: match (flags.list, flags.dry_run) {
                (true, _) => Job::List,
                (_, true) => Job::DryRun,
                _ => Job::Stop,
            },
            ports,
            reach: Reach {
                any: flags.any,
                tree: flags.tree && !flags.list,
            },
            policy,
            settle: values::duration(flags.settle.as_deref().unwrap_or("0")).context("--settle")?,
            dump_folder: flags.dump,
            fail_on_kill: flags.fail_on_kill,
            if_running: flags.if_running,
            json: flags.json,
            verbosity: match (flags.quiet, flags.verbose) {
                (true, _) => Verbosity::Quiet,
                (_, true) => Verbosity::Verbose,
                _ => Verbosity::Normal,
            },
        })
    }
}

/// clap's cause and tips on one line, without its usage block.
pub fn cause_of(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text
        .lines()
        .map(str::trim)
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    // Its tip to pass an unknown flag as a value would only make a bad port of it.
    let lines: Vec<&str> = lines
        .filter(|line| !line.is_empty() && !line.starts_with("tip: to pass"))
        .collect();
    console::truncate_str(
        &printable(lines.join("; ").trim_start_matches("error: ")),
        200,
        "...",
    )
    .into_owned()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn the_flag_beats_the_variable_which_beats_90_seconds() {
        let timeout = |arguments: &[&str], variable| {
            Settings::resolve(Flags::parse_from(arguments), variable)
                .unwrap()
                .policy
                .timeout
                .as_secs()
        };
        assert_eq!(timeout(&["gstop", "1"], ""), 90);
        assert_eq!(timeout(&["gstop", "1"], "2m\r"), 120);
        assert_eq!(timeout(&["gstop", "1", "-t", "5"], "nonsense"), 5);
    }
}
