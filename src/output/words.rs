//! The small pieces of wording that several messages share.

use std::time::Duration;

use crate::cli::Settings;
use crate::model::programs::{self, Manager};
use crate::model::text::{excerpt, printable, printable_path};
use crate::model::{Distrust, Doubt, Name, PidChoice, Process, Query, Restarter, Selector, Source};
use crate::plan::{Match, Reason};

const MAX_PROGRAM_WIDTH: usize = 256;

/// Why a process is a target.
pub fn matched_by(matched_by: Match) -> &'static str {
    match matched_by {
        Match::Claim(Source::Argument) => "it has --server.port",
        Match::Claim(Source::Property) => "it has -Dserver.port",
        Match::Claim(Source::Environment) => "it has the port in a variable or in JSON",
        Match::Name => "it has the name",
        Match::Pid => "it has the PID",
        Match::Listener => "it serves the port",
        Match::Inherited => "it serves the port for the process that started it",
        Match::Worker => "it runs the same program as the service",
        Match::Tree => "it was started with the service",
    }
}

/// How the process differs from the one that was picked.
fn difference(process: &Process, settings: &Settings) -> String {
    let Query { name, pid, .. } = &settings.query;
    match (name, pid, folder(process)) {
        (Some(name), ..) if !name.fits(&process.command) => {
            let own = excerpt(process.command.own_name(), MAX_PROGRAM_WIDTH);
            format!("it is {own}, not {}", printable(&name.to_string()))
        }
        (_, Some(PidChoice { pid: None, .. }), _) => {
            format!("{} is missing or empty", program(&settings.query))
        }
        (_, Some(PidChoice { pid: Some(pid), .. }), _) if *pid != process.id.pid => {
            format!("you picked PID {pid}")
        }
        (.., Some(folder)) => format!("it runs from another folder, {folder}"),
        _ if process.is_contained() => "it runs a container's own file".to_owned(),
        _ => "it is not known to be the program that you picked".to_owned(),
    }
}

/// Why a process is left alone.
pub fn why_spared(reason: Reason, process: &Process, settings: &Settings) -> String {
    let text = match reason {
        Reason::Caller => "it is gstop, in its pipeline, one of its callers, or runs their script",
        Reason::OtherNetwork => "it is in another network namespace, such as a container's",
        Reason::Manager if programs::manager(&process.command).is_none() => {
            "it is PID 1, whose exit would end gstop too"
        }
        Reason::Manager => "it manages other programs or their ports",
        Reason::Client => "it is a client of the port",
        Reason::Unresponsive => "it could not be read within 1s",
        Reason::OtherName => &difference(process, settings),
        Reason::Supervised => "its supervisor may start it again",
        Reason::SeveralInstalls => {
            "several programs have this name, and are not known to be one install"
        }
        Reason::Uncertain(doubt) => &why_uncertain(doubt, process),
        Reason::UntrustedPidFile(Distrust::Stale) => {
            "it started after the PID file was written, so it may have only the same PID"
        }
        Reason::UntrustedPidFile(Distrust::Owner) => {
            "the PID file belongs to neither root, you, nor the user of that process"
        }
        Reason::UntrustedPidFile(Distrust::WorldWritable) => "anyone may write to the PID file",
        Reason::Carrier => "it is a tool whose arguments say nothing of its own port",
        Reason::Wrapper => "it only started the service",
        Reason::Bystander => "it has the same server.port, but another program is the service",
        Reason::Undeclared => "it has the port, but no --server.port that names it",
    };
    text.to_owned()
}

fn why_uncertain(doubt: Doubt, process: &Process) -> String {
    let pwd = process
        .starting_folder()
        .map_or("unset".to_owned(), printable_path);
    let folder = folder(process).unwrap_or_default();
    let but = match doubt {
        Doubt::HiddenFolder => "gstop may not read which folder it runs from",
        Doubt::UnknownFolder => {
            &format!("its file is not in its working folder (its PWD is {pwd})")
        }
        Doubt::MovedFolder => &format!("it runs from {folder}, although its PWD is {pwd}"),
        Doubt::OptionValue => "that may be the value of an option that gstop does not know",
        Doubt::OtherPort(port) => {
            return format!("it was started for port {port}, and does not hold this one");
        }
    };
    format!("it has the name, but {but}")
}

/// A duration as the user would type it: `90s`, `0.5s`.
pub fn span(duration: Duration) -> String {
    format!("{}s", seconds(duration))
}

/// A duration in seconds, to the millisecond.
pub fn seconds(duration: Duration) -> f64 {
    duration.as_millis() as f64 / 1000.0
}

/// `1 request`, or `2 requests`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `port 80`, `ports 80,8080-8090`, or the program where there is no port.
pub fn selectors(selectors: &[Selector], settings: &Settings) -> String {
    let ports = Vec::from_iter(selectors.iter().filter_map(|selector| selector.port()));
    let runs = ports
        .chunk_by(|one, next| next.wrapping_sub(*one) == 1)
        .map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
    match ports[..] {
        [] => program(&settings.query),
        [port] => format!("port {port}"),
        _ => format!("ports {}", Vec::from_iter(runs).join(",")),
    }
}

/// The PID file, the PID or the name, whichever was given.
fn program(query: &Query) -> String {
    let choice = query.pid.as_ref();
    match (
        choice.and_then(|choice| choice.file.as_ref()),
        choice.and_then(|choice| choice.pid),
    ) {
        (Some(file), _) => printable_path(&file.path),
        (_, Some(pid)) => format!("PID {pid}"),
        _ => printable(&query.name.as_ref().map_or_default(Name::to_string)),
    }
}

/// The folder that a process runs from, if gstop can tell.
pub fn folder(process: &Process) -> Option<String> {
    Some(printable_path(&process.known_folder()?.written))
}

/// A restarter, with its name for the service.
pub fn restarter(restarter: &Restarter) -> String {
    let process = &restarter.process;
    // As PID 1 systemd calls itself init.
    let who = match programs::manager(&process.command) {
        Some(Manager::Systemd) => "systemd".to_owned(),
        _ => process.to_string(),
    };
    let shown = |text: &Option<String>| text.as_ref().map(|text| excerpt(text, MAX_PROGRAM_WIDTH));
    match (shown(&restarter.program), shown(&restarter.setting)) {
        (Some(unit), Some(value)) => format!("{who} runs it in {unit}, which has Restart={value}"),
        (Some(program), None) => format!("{who} runs it as {program}"),
        _ => format!("{who} started it"),
    }
}
