//! gstop: gracefully stop the service on a port.
//!
//! Data flows one way: `cli`, `scan`, `plan`, `wait`, `stop`, `verify`, `report`, `output`.
//! docs/architecture.md has the map.

#![deny(unsafe_code)]

mod cli;
mod commands;
mod model;
mod output;
mod plan;
mod report;
mod scan;
mod stop;
// The unit tests give `scan` a made-up host in its place.
#[cfg_attr(test, allow(dead_code, unused_imports))]
mod sys;
#[cfg(test)]
mod testing;
mod thread_dump;
mod verify;
mod wait;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use cli::{Job, Request, Settings};
use output::Output;
use report::{Emit, Outcome, Report};
use sys::interrupts;
use thread_dump::Dumps;

/// The exit statuses. `gstop --help` explains them.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Success = 0,
    NothingRuns = 1,
    Usage = 2,
    NotStopped = 3,
    Killed = 4,
}

fn main() -> ExitCode {
    let status = match cli::parse() {
        Ok(Request::Help(help)) => status_of_writing(help.print()),
        Ok(Request::Generate(artifact)) => {
            let written = cli::generate(artifact, &mut io::stdout());
            status_of_writing(written.and_then(|()| io::stdout().flush()))
        }
        Ok(Request::Run(settings)) => run(*settings),
        Err(error) => {
            output::bad_usage(&format!("{error:#}"), cli::mentions_json());
            Status::Usage
        }
    };
    ExitCode::from(status as u8)
}

fn run(mut settings: Settings) -> Status {
    // In this order, so that Ctrl-C still ends a read of the PID file that hangs.
    let identified = settings.query.pid.as_mut().map_or(Ok(()), scan::identify);
    if let Err(error) = identified.and_then(|()| interrupts::install().context("cannot start")) {
        output::fatal(&format!("{error:#}"), settings.json);
        return Status::NotStopped;
    }
    let settings = &settings;
    let output = Output::start(settings);
    let dumps = Arc::new(Dumps::new(settings.dump_folder.clone()));
    let (events, listener) = (output.events(), Arc::clone(&dumps));
    let emit: Emit = Arc::new(move |event| {
        listener.observe(&event);
        let _ = events.send(event);
    });

    let mut report = commands::execute(settings, output::tick_rate(settings), &emit);
    dumps.finish(&mut report, settings.policy);
    let status = status_of(&report, settings);
    let written = output.finish(report);
    if let Some(signal) = interrupts::received() {
        interrupts::die_by(signal);
    }
    // A stop is done even if its log is lost, but a list is nothing without its output.
    if status_of_writing(written) != Status::Success && settings.job != Job::Stop {
        return Status::NotStopped;
    }
    status
}

fn status_of(report: &Report, settings: &Settings) -> Status {
    match report.outcome() {
        Outcome::Failed => Status::NotStopped,
        Outcome::Killed if settings.fail_on_kill => Status::Killed,
        Outcome::NotRunning if settings.job != Job::List && !settings.if_running => {
            Status::NothingRuns
        }
        _ => Status::Success,
    }
}

fn status_of_writing(written: io::Result<()>) -> Status {
    match written {
        // A reader such as `head` has all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            output::cannot_write(&error);
            Status::NotStopped
        }
        _ => Status::Success,
    }
}
