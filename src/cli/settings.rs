//! What one run does, once the flags have been checked against each other.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;

use super::flags::Flags;
use super::{places, values};
use crate::model::{PidChoice, PidFile, Policy, Polite, Query};

/// The timeout without `--timeout` and `GSTOP_TIMEOUT`.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(90);
/// The interval without `--interval`.
pub const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);

/// The three things that gstop can do with a query.
#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    Stop,
    DryRun,
    List,
}

/// How much is printed, from least to most.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

/// Everything that the user has chosen.
#[derive(Clone)]
pub struct Settings {
    pub job: Job,
    pub query: Query,
    pub policy: Policy,
    pub settle: Duration,
    pub dump_folder: Option<PathBuf>,
    pub fail_on_kill: bool,
    pub if_running: bool,
    pub json: bool,
    pub verbosity: Verbosity,
}

impl Settings {
    /// Checks what clap cannot: the rules that depend on a flag's value or span several arguments.
    pub(super) fn resolve(flags: Flags, timeout_variable: &str) -> Result<Self> {
        Ok(Self {
            job: match (flags.list, flags.dry_run) {
                (true, _) => Job::List,
                (_, true) => Job::DryRun,
                _ => Job::Stop,
            },
            query: query(&flags)?,
            policy: policy(&flags, timeout_variable)?,
            settle: flags.settle.unwrap_or_default(),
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

fn query(flags: &Flags) -> Result<Query> {
    let file = only(&flags.pidfile, "--pidfile")?.map(|path| PidChoice {
        file: Some(PidFile {
            path,
            ..PidFile::default()
        }),
        ..PidChoice::default()
    });
    let folder = only(&flags.dir, "--dir")?.map(|path| places::of(&path));
    let query = Query {
        ports: values::all_ports(&flags.ports)?,
        name: only(&flags.name, "--name")?
            .map(places::locate)
            .transpose()?,
        folder: folder.transpose()?,
        pid: only(&flags.pid, "--pid")?.map(PidChoice::of).or(file),
        any: flags.any,
        tree: flags.tree,
        ignores_supervisor: flags.ignore_supervisor || flags.signal == Some(Polite::Nothing),
    };
    ensure!(
        flags.list || !query.selectors().is_empty(),
        "no port was given; gstop --list shows what runs"
    );
    ensure!(
        !(query.any && query.is_portless()),
        "--any is about a port's listeners; add the port, or leave --any out"
    );
    Ok(query)
}

/// Elsewhere the last of two flags wins, but here that would leave a program running unsaid.
fn only<T: Clone>(values: &[T], flag: &str) -> Result<Option<T>> {
    ensure!(
        values.len() <= 1,
        "{flag} was given twice; run gstop once for each program"
    );
    Ok(values.first().cloned())
}

fn policy(flags: &Flags, timeout_variable: &str) -> Result<Policy> {
    let polite = flags.signal.unwrap_or(Polite::Usual);
    ensure!(
        !(flags.no_kill && polite == Polite::Given(Signal::SIGKILL)),
        "--signal KILL contradicts --no-kill; leave one out"
    );
    ensure!(
        !(flags.fail_on_kill && polite == Polite::Nothing),
        "--signal 0 never kills, so --fail-on-kill means nothing; leave one out"
    );
    Ok(Policy {
        polite,
        timeout: match flags.timeout {
            Some(timeout) => timeout,
            // CI systems export a variable that has no value as an empty one.
            None if timeout_variable.trim().is_empty() => DEFAULT_TIMEOUT,
            None => values::duration(timeout_variable).context("GSTOP_TIMEOUT")?,
        },
        interval: flags.interval.unwrap_or(DEFAULT_INTERVAL),
        may_kill: !flags.no_kill,
        dump_requested: flags.dump.is_some(),
    })
}

#[cfg(test)]
impl Settings {
    /// The settings for a command line.
    pub fn of(line: &str) -> Self {
        Self::resolve(clap::Parser::parse_from(shlex::split(line).unwrap()), "").unwrap()
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn a_tilde_in_the_dump_folder_is_the_home_folder() {
        let home = std::env::home_dir().unwrap();
        assert_eq!(
            Settings::of("gstop --dump=~/d 1").dump_folder,
            Some(home.join("d"))
        );
    }

    #[test]
    fn the_flag_beats_the_variable_which_beats_90_seconds() {
        let timeout = |arguments: &[&str], variable| {
            policy(&Flags::parse_from(arguments), variable)
                .unwrap()
                .timeout
                .as_secs()
        };
        assert_eq!(timeout(&["gstop", "1"], ""), 90);
        assert_eq!(timeout(&["gstop", "1"], "2m\r"), 120);
        assert_eq!(timeout(&["gstop", "1", "-t", "5"], "nonsense"), 5);
    }
}
