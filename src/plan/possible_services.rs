//! What may be the service although it does not match: worth a wait, and never a signal.

use std::sync::Arc;
use std::time::Duration;

use super::Match;
use super::evidence::Evidence;
use super::matches::own_evidence;
use crate::model::{Process, Selector, Stat, programs};

/// How long a fork takes to become the program that it was forked for.
const FORK_TIME: Duration = Duration::from_millis(100);
/// How long a service may take to listen.
const START_TIME: Duration = Duration::from_secs(60);
/// The options that make a JVM listen before its application has begun.
const AGENT_OPTIONS: &[&str] = &["-agentlib:jdwp", "-Xrunjdwp", "-javaagent:", JMX_OPTION];
/// JMX also opens a port that the kernel chooses.
const JMX_OPTION: &str = "-Dcom.sun.management.jmxremote";

/// The part of its life in which a possible service is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// The calling script has just started it.
    Forked,
    /// It listens nowhere yet.
    Starting,
    /// It is a JVM that runs its shutdown hooks.
    Closing,
}

/// A process that may be the service.
#[derive(Clone, Debug)]
pub struct PossibleService {
    pub process: Arc<Process>,
    pub phase: Phase,
    /// The evidence that falls short of a match.
    pub matched_by: Match,
    /// How much longer it is worth waiting for. Zero for one that has had its time.
    pub left: Duration,
}

/// What may be the service of a port on which nothing matches.
pub fn find(evidence: &Evidence<'_>) -> Vec<PossibleService> {
    let possible_services = evidence.snapshot.processes.values().filter_map(|process| {
        let (phase, age) = phase_of(evidence, process)?;
        let matched_by = own_evidence(evidence, process);
        Some(PossibleService {
            process: Arc::clone(process),
            phase,
            matched_by,
            left: age.saturating_sub(process.stat.uptime),
        })
    });
    possible_services.collect()
}

/// The phase, and the age at which it is over.
fn phase_of(evidence: &Evidence<'_>, process: &Process) -> Option<(Phase, Duration)> {
    let is_on_port = |port| evidence.selector == Selector::Port(port);
    if evidence.selector != Selector::Program
        && evidence.query.may_be_starting(process, is_on_port)
        && evidence.exclusion(process).is_none()
    {
        if evidence.has_hint(process) && evidence.snapshot.shutting_down.contains(&process.id.pid) {
            return Some((Phase::Closing, Duration::MAX));
        }
        return (!listens_elsewhere(evidence, process)).then_some((Phase::Starting, START_TIME));
    }
    let age = if is_held_back(process) {
        Stat::YOUTH
    } else {
        FORK_TIME
    };
    (process.stat.uptime < age && is_from_calling_script(evidence, process))
        .then_some((Phase::Forked, age))
}

/// Whether the app has opened a port. Call it for a process that does not serve the selector's.
pub fn listens_elsewhere(evidence: &Evidence<'_>, process: &Process) -> bool {
    let mut listeners = evidence
        .snapshot
        .sockets_of(process)
        .filter(|socket| socket.listens());
    listeners.any(|listener| !is_agents_port(evidence, process, listener.local.port()))
}

/// Whether a debugger, JMX or a metrics agent has opened the port, which says nothing of the app.
fn is_agents_port(evidence: &Evidence<'_>, process: &Process, port: u16) -> bool {
    let mut agents = process
        .all_jvm_options()
        .filter(|option| AGENT_OPTIONS.iter().any(|start| option.starts_with(start)));
    agents.any(|option| {
        let names_port = option
            .split(|c: char| !c.is_ascii_digit())
            .any(|number| number.parse() == Ok(port));
        names_port
            || (option.starts_with(JMX_OPTION) && evidence.snapshot.ephemeral_ports.contains(&port))
    })
}

/// Whether only a lack of CPU keeps it from becoming the program that it was started for.
fn is_held_back(process: &Process) -> bool {
    let command = &process.command;
    process.stat.is_runnable
        && (process.stat.is_fork
            || command.words().next().is_none()
            || programs::is_prefix(command))
}

/// Whether a calling shell has just started it, directly or through processes as young as itself.
fn is_from_calling_script(evidence: &Evidence<'_>, process: &Process) -> bool {
    let snapshot = evidence.snapshot;
    if snapshot.is_self_or_ancestor(process) || snapshot.pipeline.contains(&process.id.pid) {
        return false;
    }
    let young_ancestors = snapshot.ancestors(process).take_while(|above| {
        above.stat.uptime < Stat::YOUTH && !snapshot.is_self_or_ancestor(above)
    });
    let eldest = young_ancestors.last().map_or(process, Arc::as_ref);
    // As when one deploy follows another at once.
    let is_from_earlier_run = eldest.stat.is_fork && evidence.is_caller(eldest);
    is_from_earlier_run
        || snapshot
            .calling_shells()
            .any(|shell| eldest.parent == shell.id.pid || eldest.shares_image_with(shell))
}
