//! gstop: gracefully stop the service on a port. docs/architecture.md maps the modules.

#![deny(unsafe_code)]

mod cli;
mod commands;
mod model;
mod output;
mod plan;
mod report;
mod scan;
mod stop;
mod sys;
#[cfg(test)]
mod testing;
mod thread_dump;
mod verify;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use cli::{Flags, Job, Settings};
use output::Output;
use report::Event;
use sys::Interrupts;
use thread_dump::Dumps;
use verify::verdict::{Outcome, Report};

#[derive(Clone, Copy)]
enum Status {
    Success = 0,
    NothingRuns = 1,
    Usage = 2,
    NotStopped = 3,
    Killed = 4,
}

fn main() -> ExitCode {
    let status: Status = match Flags::try_parse() {
        Err(error) if error.use_stderr() => refuse(&cli::cause_of(&error)),
        Err(help) => printed(help.print()),
        Ok(Flags {
            generate: Some(artifact),
            ..
        }) => {
            printed(cli::generate(artifact, &mut io::stdout()).and_then(|()| io::stdout().flush()))
        }
        Ok(flags) => {
            match Settings::resolve(
                flags,
                &std::env::var_os("GSTOP_TIMEOUT")
                    .unwrap_or_default()
                    .to_string_lossy(),
            ) {
                Ok(settings) => execute(&settings),
                Err(error) => refuse(&format!("{error:#}")),
            }
        }
    };
    ExitCode::from(status as u8)
}

fn execute(settings: &Settings) -> Status {
    let interrupts = match Interrupts::install() {
        Ok(interrupts) => interrupts,
        Err(error) => {
            output::fatal(&format!("cannot start: {error}"), settings.json);
            return Status::NotStopped;
        }
    };
    let output = Output::start(settings);
    let mut dumps = Dumps::new(settings.dump_folder.clone());
    let report = commands::run(settings, &interrupts, &mut |event| {
        dumps.observe(&event);
        output.send(event);
    });
    dumps
        .finish()
        .into_iter()
        .for_each(|lines| output.send(Event::Diagnosis(lines)));

    let status = status(&report, settings);
    let written = output.finish(report, &interrupts);
    if let Some(signal) = interrupts.received() {
        Interrupts::die_by(signal);
    }
    // A stop is done even if its log is lost, but a list is nothing without its output.
    match (printed(written), settings.job) {
        (Status::NotStopped, Job::List | Job::DryRun) => Status::NotStopped,
        _ => status,
    }
}

fn status(report: &Report, settings: &Settings) -> Status {
    match report.outcome() {
        Outcome::Failed => Status::NotStopped,
        Outcome::Killed if settings.fail_on_kill => Status::Killed,
        Outcome::NotRunning if settings.job != Job::List && !settings.if_running => {
            Status::NothingRuns
        }
        _ => Status::Success,
    }
}

fn refuse(cause: &str) -> Status {
    // The flags did not parse, so this one is looked for by hand.
    let wants_json = std::env::args_os().any(|argument| argument == "--json");
    output::fatal(cause, wants_json);
    let _ = writeln!(
        io::stderr(),
        "Example: gstop --timeout 30s 8080 (more in gstop --help)"
    );
    Status::Usage
}

fn printed(written: io::Result<()>) -> Status {
    match written {
        // A reader such as `head` has all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            output::fatal(&format!("cannot write to stdout: {error}"), false);
            Status::NotStopped
        }
        _ => Status::Success,
    }
}
