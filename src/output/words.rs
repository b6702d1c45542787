//! The wording that text and JSON share.

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::cli::Settings;
use crate::model::declare::Source;
use crate::model::snapshot::{INIT, Process, Uid};
use crate::plan::{Match, Reason};
use crate::stop::schedule::KILL_WAIT;
use crate::sys::user_name;
use crate::verify::verdict::{Failure, Remedy};

/// The JSON value, then the explanation.
pub fn matched_by(matched_by: Match) -> (&'static str, &'static str) {
    match matched_by {
        Match::Declared(Source::Argument) => ("argument", "it has --server.port"),
        Match::Declared(Source::Property) => ("property", "it has -Dserver.port"),
        Match::Declared(Source::Environment) => ("environment", "it has SERVER_PORT and listens"),
        Match::Listener => ("listener", "it listens"),
        Match::Inherited => ("inherited", "it inherited the listening socket"),
        Match::Worker => ("worker", "the service started it and runs the same program"),
        Match::Tree => ("tree", "the service started it"),
    }
}

/// The JSON value, then the explanation.
pub fn reason(reason: Reason) -> (&'static str, &'static str) {
    match reason {
        Reason::Caller => ("caller", "it is one of gstop's callers"),
        Reason::OtherNetwork => ("network_namespace", "it is in another network namespace"),
        Reason::Manager => ("manager", "it manages other programs or their ports"),
        Reason::Client => ("client", "it is a client of the port"),
        Reason::Carrier => ("carrier", "it only carries the argument"),
        Reason::Wrapper => ("wrapper", "it is a wrapper that passes the argument on"),
        Reason::Bystander => (
            "bystander",
            "it has the argument, but another program is the service",
        ),
        Reason::Undeclared => ("undeclared", "it listens without declaring the port"),
    }
}

/// Names the process and the next step.
pub fn failure(failure: &Failure, port: u16, settings: &Settings) -> String {
    let again = format!(
        "gstop {}{}{port}",
        if settings.reach.any { "--any " } else { "" },
        signal_flag(settings.policy.signal)
    );
    // What was found by its socket cannot be found again once it has closed it.
    let wait_more = |process: &Process| -> String {
        match process.claim {
            Some(claim) if claim.port == port && claim.source != Source::Environment => {
                format!("wait for it with `gstop --signal 0 --no-kill {port}`")
            }
            _ => format!("watch it with `ps -p {}`", process.id.pid),
        }
    };
    match failure {
        Failure::Denied(process) => {
            format!(
                "no permission to stop {process}, which belongs to user {}; run `sudo {again}`",
                user_name(process.user)
            )
        }
        Failure::TimedOut(process) => {
            format!(
                "{process} still runs at the timeout; {}, or end it with `kill -KILL {}`",
                wait_more(process),
                process.id.pid
            )
        }
        Failure::SurvivedKill(process) if process.id.pid == INIT => {
            format!(
                "{process} is this container's PID 1, which cannot be killed from inside; run `docker stop` on the host"
            )
        }
        Failure::SurvivedKill(process) => format!(
            "{process} is still there {} after SIGKILL; it may be frozen, traced or stuck on a disk or mount: see `ps -o stat,wchan -p {}`",
            span(KILL_WAIT),
            process.id.pid
        ),
        Failure::Interrupted(Some(process)) => {
            format!(
                "interrupted while {process} is still draining; {}",
                wait_more(process)
            )
        }
        Failure::Interrupted(None) => {
            format!("interrupted before the last look; check the port with `{again} --dry-run`")
        }
        Failure::Blind(error) => error.clone(),
        Failure::CameBack {
            process,
            parent,
            restarter,
        } => {
            let parent = match (parent, process.parent) {
                (Some(parent), _) => format!(", started by {parent}"),
                (None, pid) => pid
                    .map(|pid| format!(", started by PID {pid}"))
                    .unwrap_or_default(),
            };
            match restarter {
                Some(restarter) => format!(
                    "the service came back as {process}{parent}; run `{}`",
                    restarter.command
                ),
                None => {
                    format!(
                        "the service came back as {process}{parent}; stop what starts it, then run gstop again"
                    )
                }
            }
        }
        Failure::Held {
            holder,
            address,
            remedy,
        } => {
            format!(
                "{holder} listens on {address}{}",
                advice(remedy, holder, port, settings)
            )
        }
        Failure::HeldByUnknown { address, user } => {
            let owner = user.map_or("another user".to_owned(), |user| {
                format!("user {}", user_name(user))
            });
            let next = if Uid::effective().is_root() {
                "no process that gstop can read holds it: look in another container or on the host, with `ss -ltnp`"
                    .to_owned()
            } else {
                format!("its process cannot be read: run `sudo {again}`")
            };
            format!("a socket of {owner} listens on {address}, and {next}")
        }
    }
}

fn signal_flag(signal: Option<Signal>) -> String {
    match signal {
        Some(Signal::SIGTERM) => String::new(),
        _ => format!("--signal {} ", signal.map_or("0", Signal::as_str)),
    }
}

fn advice(remedy: &Remedy, holder: &Process, port: u16, settings: &Settings) -> String {
    // nginx drops its requests on TERM, and drains on QUIT.
    let signal = signal_flag(if holder.command.program == "nginx" {
        Some(Signal::SIGQUIT)
    } else {
        settings.policy.signal
    });
    let sudo = if holder.may_be_signalled { "" } else { "sudo " };
    match remedy {
        Remedy::Any => {
            format!(" without declaring the port; stop it with `{sudo}gstop --any {signal}{port}`")
        }
        Remedy::Supervisor(supervisor) => format!(
            " without declaring the port, and {} would undo `gstop --any {port}`; run `{}`",
            supervisor.process, supervisor.command
        ),
        Remedy::Advice(advice) => {
            format!(
                ", and gstop leaves it alone because {}; {advice}",
                reason(Reason::Manager).1
            )
        }
        Remedy::ByHand(why) => format!(
            ", and gstop leaves it alone because {}; if it should stop, run `{sudo}kill {}`",
            reason(*why).1,
            holder.id.pid
        ),
    }
}

/// A duration as the user would type it: `90s`, `0.5s`.
pub fn span(duration: Duration) -> String {
    format!("{}s", duration.as_millis() as f64 / 1000.0)
}

/// `port 80`, or `ports 80,8080-8090`, from rising ports.
pub fn ports(ports: &[u16]) -> String {
    let runs = ports
        .chunk_by(|one, next| next - one == 1)
        .map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
    format!(
        "port{} {}",
        if ports.len() == 1 { "" } else { "s" },
        runs.collect::<Vec<String>>().join(",")
    )
}
