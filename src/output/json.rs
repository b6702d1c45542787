//! The document of `--json`. docs/reference.md lists its keys.

use serde::Serialize;

use super::failures::Failures;
use super::words;
use super::words::seconds;
use crate::cli::{Job, Settings};
use crate::model::{Doubt, Pid, Selector, Source};
use crate::plan::{Holding, Match, Reason, Role, Spared, Target};
use crate::report::{Fate, Outcome, PortReport, Report};

#[derive(Serialize)]
struct Document<'a> {
    ports: Vec<Port<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    interrupted: Option<&'static str>,
}

#[derive(Serialize)]
struct Port<'a> {
    port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// `null` for a PID file that is missing or empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<Option<i32>>,
    outcome: &'static str,
    processes: Vec<Process<'a>>,
    spared: Vec<SparedProcess>,
    unanswered_requests: Option<usize>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    may_restart: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unreadable: Vec<Unreadable<'a>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    error: String,
}

#[derive(Serialize)]
struct Process<'a> {
    pid: i32,
    name: String,
    matched_by: &'static str,
    outcome: &'static str,
    seconds: Option<f64>,
    role: &'static str,
    signals: Vec<&'static str>,
    user: &'a str,
    uptime_seconds: u64,
    listens: bool,
    folder: Option<String>,
    memory_bytes: Option<u64>,
}

#[derive(Serialize)]
struct SparedProcess {
    pid: i32,
    name: String,
    reason: &'static str,
}

#[derive(Serialize)]
struct Unreadable<'a> {
    address: String,
    user: Option<&'a str>,
}

/// The document for a run that never began.
pub fn refusal(message: &str) -> String {
    encode(&Document {
        ports: Vec::new(),
        error: Some(message),
        interrupted: None,
    })
}

/// The document for a run.
pub fn document(report: &Report, settings: &Settings) -> String {
    let ports = report.ports.iter();
    encode(&Document {
        ports: ports.map(|report| port(report, settings)).collect(),
        error: report.error.as_deref(),
        interrupted: report.interrupted_by.map(|signal| signal.as_str()),
    })
}

fn encode(document: &Document<'_>) -> String {
    serde_json::to_string(document).expect("every key is a string")
}

fn port<'a>(report: &'a PortReport, settings: &Settings) -> Port<'a> {
    let (plan, selector) = (&report.plan, report.plan.selector);
    let errors = report
        .failures
        .iter()
        .map(|failure| Failures { settings, selector }.describe(failure));
    let program = (selector == Selector::Program).then_some(&settings.query);
    Port {
        port: selector.port(),
        name: program
            .and_then(|query| query.name.as_ref())
            .map(ToString::to_string),
        pid: program.and_then(|query| Some(query.pid.as_ref()?.pid.map(Pid::as_raw))),
        outcome: match report.outcome() {
            Outcome::NotRunning if settings.job != Job::List => "not_running",
            Outcome::NotRunning | Outcome::Running => "running",
            Outcome::Stopped => "stopped",
            Outcome::Killed => "killed",
            Outcome::Failed => "failed",
        },
        processes: plan
            .targets()
            .map(|target| process(target, report))
            .collect(),
        spared: plan.spared.values().map(spared).collect(),
        unanswered_requests: report.requests.and_then(|requests| requests.dropped()),
        may_restart: report.may_restart,
        unreadable: plan.unreadable().map(unreadable).collect(),
        error: Vec::from_iter(errors).join("\n"),
    }
}

fn process<'a>(target: &'a Target, report: &PortReport) -> Process<'a> {
    let id = target.process.id;
    let (outcome, after) = match report.fates.get(&id) {
        Some(&Fate::Exited { after }) => ("exited", Some(after)),
        Some(&Fate::Killed { after }) => ("killed", Some(after)),
        Some(Fate::Denied) => ("denied", None),
        Some(Fate::TimedOut | Fate::SurvivedKill) | None => ("running", None),
    };
    let signals = report.signals.get(&id).into_iter().flatten();
    Process {
        pid: id.pid.as_raw(),
        name: target.process.command.short_name(),
        matched_by: match_key(target.matched_by),
        outcome,
        seconds: after.map(seconds),
        role: match target.role {
            Role::Root => "service",
            _ if target.is_launched || target.matched_by == Match::Tree => "descendant",
            _ => "worker",
        },
        signals: signals.map(|signal| signal.as_str()).collect(),
        user: &target.process.user.name,
        uptime_seconds: target.process.stat.uptime.as_secs(),
        listens: target.listens(),
        folder: words::folder(&target.process),
        memory_bytes: target.process.memory,
    }
}

fn spared(spared: &Spared) -> SparedProcess {
    SparedProcess {
        pid: spared.process.id.pid.as_raw(),
        name: spared.process.command.short_name(),
        reason: reason_key(spared.reason),
    }
}

fn unreadable(holding: &Holding) -> Unreadable<'_> {
    Unreadable {
        address: holding.socket.local.to_string(),
        user: holding.owner.as_ref().map(|owner| owner.name.as_str()),
    }
}

fn match_key(matched_by: Match) -> &'static str {
    match matched_by {
        Match::Claim(Source::Argument) => "argument",
        Match::Claim(Source::Property) => "property",
        Match::Claim(Source::Environment) => "environment",
        Match::Name => "name",
        Match::Pid => "pid",
        Match::Listener => "listener",
        Match::Inherited => "inherited",
        Match::Worker => "worker",
        Match::Tree => "tree",
    }
}

fn reason_key(reason: Reason) -> &'static str {
    match reason {
        Reason::Caller => "caller",
        Reason::OtherNetwork => "network_namespace",
        Reason::Manager => "manager",
        Reason::Client => "client",
        Reason::Unresponsive => "unresponsive",
        Reason::OtherName => "other_name",
        Reason::Supervised => "supervised",
        Reason::SeveralInstalls => "several_installs",
        Reason::Uncertain(Doubt::HiddenFolder) => "hidden_folder",
        Reason::Uncertain(_) => "uncertain",
        Reason::UntrustedPidFile(_) => "untrusted_pidfile",
        Reason::Carrier => "carrier",
        Reason::Wrapper => "wrapper",
        Reason::Bystander => "bystander",
        Reason::Undeclared => "undeclared",
    }
}
