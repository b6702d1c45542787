//! The document of `--json`. docs/reference.md lists its keys.

use serde_json::{Value, json};

use super::{list, words};
use crate::cli::{Job, Settings};
use crate::model::snapshot::Process;
use crate::plan::{Role, Target};
use crate::stop::schedule::Fate;
use crate::sys::user_name;
use crate::verify::verdict::{Outcome, PortReport, Report};

pub fn refusal(message: &str) -> Value {
    json!({ "ports": [], "error": message })
}

pub fn document(report: &Report, settings: &Settings) -> Value {
    let any = settings.reach.any;
    let is_listed = |port: &&PortReport| {
        !list::entries(&port.plan, any).is_empty() || (any && !port.plan.unheld.is_empty())
    };
    let ports = report
        .ports
        .iter()
        .filter(|port| settings.job != Job::List || report.error.is_some() || is_listed(port));
    let mut document =
        json!({ "ports": ports.map(|entry| port(entry, settings)).collect::<Vec<Value>>() });
    if let Some(error) = &report.error {
        document["error"] = json!(error);
    }
    if let Some(signal) = report.interrupted_by {
        document["interrupted"] = json!(signal.as_str());
    }
    document
}

fn port(report: &PortReport, settings: &Settings) -> Value {
    let plan = &report.plan;
    let outcome = match report.outcome() {
        Outcome::NotRunning if settings.job != Job::List => "not_running",
        Outcome::NotRunning | Outcome::Running => "running",
        Outcome::Stopped => "stopped",
        Outcome::Killed => "killed",
        Outcome::Failed => "failed",
    };
    let processes: Vec<Value> = plan
        .targets
        .values()
        .map(|entry| target(entry, report))
        .collect();
    let spared = plan.spared.values().map(|spared| {
        json!({ "pid": pid(&spared.process), "name": spared.process.command.short_name(), "reason": words::reason(spared.reason).0 })
    });
    let mut entry = json!({ "port": plan.port, "outcome": outcome, "processes": processes, "spared": spared.collect::<Vec<Value>>() });
    if !plan.unheld.is_empty() {
        let unreadable = plan
            .unheld
            .iter()
            .map(|listener| json!({ "address": listener.local.to_string(), "user": listener.user.map(user_name) }));
        entry["unreadable"] = unreadable.collect();
    }
    if !report.failures.is_empty() {
        let errors: Vec<String> = report
            .failures
            .iter()
            .map(|failure| words::failure(failure, plan.port, settings))
            .collect();
        entry["error"] = json!(errors.join("\n"));
    }
    entry
}

fn target(target: &Target, report: &PortReport) -> Value {
    let process = &target.process;
    let (outcome, after) = match report.fates.get(&process.id) {
        Some(Fate::Exited { after }) => ("exited", Some(after)),
        Some(Fate::Killed { after }) => ("killed", Some(after)),
        Some(Fate::Denied) => ("denied", None),
        Some(Fate::TimedOut | Fate::SurvivedKill) | None => ("running", None),
    };
    json!({
        "pid": pid(process),
        "name": process.command.short_name(),
        "matched_by": words::matched_by(target.matched_by).0,
        "outcome": outcome,
        "seconds": after.map(|after| after.as_millis() as f64 / 1000.0),
        "role": match target.role {
            Role::Service => "service",
            Role::Worker { .. } => "worker",
            Role::Offspring => "descendant",
        },
        "signals": report.signals.get(&process.id).into_iter().flatten().map(|signal| signal.as_str()).collect::<Vec<&str>>(),
        "user": user_name(process.user),
        "uptime_seconds": process.uptime.as_secs(),
        "listens": target.listens,
    })
}

fn pid(process: &Process) -> i32 {
    process.id.pid.as_raw()
}
