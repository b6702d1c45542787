//! Which processes match a port on their own evidence.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Reason;
use super::evidence::Evidence;
use crate::model::{Pid, Process, Query, Selector, Source, programs};

/// Why a process is a target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Match {
    /// It declares the port, or has a hint of it.
    Claim(Source),
    /// It has the name that `--name` gives.
    Name,
    /// It has the PID that was given.
    Pid,
    /// It serves the port, under `--any`.
    Listener,
    /// It serves the port, and descends from a declarer or a root.
    Inherited,
    /// It descends from a root, and runs the same program.
    Worker,
    /// It descends from a root, under `--tree` or below a picked script or launcher.
    Tree,
}

/// For each process that bears on the port, why it matches or why it does not.
pub struct Verdicts<'a>(BTreeMap<Pid, (&'a Arc<Process>, Result<Match, Reason>)>);

impl<'a> Verdicts<'a> {
    /// Judges every process of the snapshot.
    pub fn new(evidence: &Evidence<'a>) -> Self {
        let mut verdicts = BTreeMap::new();
        for process in evidence.snapshot.processes.values() {
            if let Some(verdict) = judge(evidence, process) {
                verdicts.insert(process.id.pid, (process, verdict));
            }
        }
        Self(verdicts)
    }

    /// Why the process matches, if it does.
    pub fn match_of(&self, process: &Process) -> Option<Match> {
        self.0.get(&process.id.pid)?.1.ok()
    }

    /// The matches, but for those below a match that serves the port or runs the same program.
    pub fn roots(&self, evidence: &Evidence<'a>) -> Vec<(&'a Arc<Process>, Match)> {
        let is_root = |process: &Process| {
            let mut above = evidence
                .lineage(process)
                .filter(|above| self.match_of(above).is_some());
            !above.any(|above| {
                evidence.serves(above) || evidence.snapshot.same_program(above, process)
            })
        };
        let matches = self
            .0
            .values()
            .filter_map(|&(process, verdict)| Some((process, verdict.ok()?)));
        matches.filter(|(process, _)| is_root(process)).collect()
    }

    /// The processes that bear on the port and do not match.
    pub fn spared(&self) -> impl Iterator<Item = (&'a Arc<Process>, Reason)> {
        self.0
            .values()
            .filter_map(|&(process, verdict)| Some((process, verdict.err()?)))
    }
}

/// `None` for a process that has nothing to do with the port.
fn judge(evidence: &Evidence<'_>, process: &Process) -> Option<Result<Match, Reason>> {
    let verdict = if evidence.query.picks_by_pid(process) {
        judge_by_pid(evidence.query, process)
    } else if evidence.serves(process) {
        judge_server(evidence, process)
    } else if evidence.declares_or_is_picked(process) {
        judge_declarer(evidence, process)
    } else if evidence.has_hint(process) && has_serving_worker(evidence, process) {
        Ok(own_evidence(evidence, process))
    } else if evidence.is_client(process) {
        Err(Reason::Client)
    } else {
        return None;
    };
    Some(evidence.reason_to_spare(process).map_or(verdict, Err))
}

fn judge_by_pid(query: &Query, process: &Process) -> Result<Match, Reason> {
    let file = query.pid.as_ref().and_then(|choice| choice.file.as_ref());
    match file.and_then(|file| file.distrust(process, query.name.is_some())) {
        Some(distrust) => Err(Reason::UntrustedPidFile(distrust)),
        None => Ok(Match::Pid),
    }
}

fn judge_server(evidence: &Evidence<'_>, process: &Process) -> Result<Match, Reason> {
    if evidence.is_heir(process) {
        Err(Reason::Undeclared)
    } else if evidence.claims(process) {
        Ok(own_evidence(evidence, process))
    } else if evidence
        .snapshot
        .ancestors(process)
        .any(|above| vouches_for_descendants(evidence, above))
    {
        Ok(Match::Inherited)
    } else if evidence.query.any {
        Ok(Match::Listener)
    } else {
        Err(Reason::Undeclared)
    }
}

/// For a process that only declares, as one that is starting or hung does.
fn judge_declarer(evidence: &Evidence<'_>, process: &Process) -> Result<Match, Reason> {
    if evidence.is_wrapper(process) {
        Err(Reason::Wrapper)
    } else if evidence.selector == Selector::Program {
        Ok(Match::Name)
    } else if programs::is_carrier(&process.command) {
        Err(Reason::Carrier)
    } else if is_bystander(evidence, process) {
        Err(Reason::Bystander)
    } else {
        Ok(own_evidence(evidence, process))
    }
}

/// The evidence of a process that declares the port or has a hint of it.
pub fn own_evidence(evidence: &Evidence<'_>, process: &Process) -> Match {
    match process.claim {
        Some(claim) if evidence.selector == Selector::Port(claim.port) => {
            Match::Claim(claim.source)
        }
        _ => Match::Name,
    }
}

fn vouches_for_descendants(evidence: &Evidence<'_>, process: &Process) -> bool {
    evidence.declares_or_is_picked(process)
        && !programs::is_carrier(&process.command)
        && !evidence.is_caller(process)
}

/// A picked start script or launcher need not be the same program as its server.
fn has_serving_worker(evidence: &Evidence<'_>, process: &Process) -> bool {
    evidence.servers().any(|server| {
        evidence.snapshot.descends_from(server, process)
            && (evidence.query.picks(process) || evidence.snapshot.same_program(server, process))
    })
}

/// Whether it stands beside a clearer service, and is neither a copy nor a descendant of it.
fn is_bystander(evidence: &Evidence<'_>, process: &Process) -> bool {
    let is_jvm = process.command.runs_jvm();
    if is_jvm && process.claim.map(|claim| claim.source) == Some(Source::Argument) {
        return false;
    }
    let others = evidence.snapshot.processes.values();
    let jvms = others.filter(|other| !is_jvm && is_declaring_jvm(evidence, other));
    let mut clearer = evidence.servers().chain(jvms).peekable();
    let another_user_serves = evidence
        .holdings
        .iter()
        .any(|holding| holding.holders.is_empty() && holding.socket.user != Some(process.user.id));
    (clearer.peek().is_some() || another_user_serves)
        && !clearer.any(|service| {
            evidence.snapshot.descends_from(process, service)
                || process.command.is_copy_of(&service.command)
        })
}

fn is_declaring_jvm(evidence: &Evidence<'_>, process: &Process) -> bool {
    process.command.runs_jvm()
        && evidence.declares_or_is_picked(process)
        && evidence.exclusion(process).is_none()
}
