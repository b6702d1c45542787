//! The evidence that a process is one of gstop's callers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::model::command::Kind;
use crate::model::snapshot::{Pid, Process, Snapshot};
use crate::sys::{self, Table};

/// A shell forks a pipeline's members one after another, so they lie this close in the table.
const NEIGHBOURS: usize = 32;

pub fn trace(snapshot: &mut Snapshot, table: &Table) {
    snapshot.script_files = script_files(snapshot);
    snapshot.pipeline = pipeline(snapshot, table);
}

/// Only names that clash are resolved: a path may be on a mount that hangs.
fn script_files(snapshot: &Snapshot) -> BTreeMap<Pid, PathBuf> {
    let scripts = || {
        snapshot
            .processes
            .values()
            .filter(|process| process.command.kind != Kind::Jvm)
    };
    let resolve = |process: &Process| -> Option<(Pid, PathBuf)> {
        Some((
            process.id.pid,
            process
                .folder
                .as_ref()?
                .join(process.command.script.as_ref()?)
                .canonicalize()
                .ok()?,
        ))
    };
    let mut files: BTreeMap<Pid, PathBuf> = BTreeMap::new();
    for caller in snapshot
        .own_line()
        .filter(|caller| caller.command.script.is_some())
    {
        for other in scripts().filter(|other| {
            other.id != caller.id && other.command.script_name() == caller.command.script_name()
        }) {
            files.extend(resolve(caller).into_iter().chain(resolve(other)));
        }
    }
    files
}

/// Follows pipes, not the process group: a script shares its group with the services that it starts.
fn pipeline(snapshot: &Snapshot, table: &Table) -> BTreeSet<Pid> {
    let own = sys::standard_pipes(snapshot.own_pid);
    let callers: BTreeSet<Pid> = snapshot.own_line().map(|caller| caller.id.pid).collect();
    let is_service = |process: &Process| {
        process
            .claim
            .is_some_and(|claim| snapshot.listens(process, claim.port))
    };
    let in_doubt = snapshot
        .processes
        .values()
        .filter(|process| !callers.contains(&process.id.pid) && !is_service(process));
    let with_pipes = |pid: Pid| {
        Some((pid, sys::standard_pipes(pid))).filter(|(_, pipes)| pipes.iter().any(Option::is_some))
    };
    let mut others: BTreeMap<Pid, [Option<u64>; 3]> = match own {
        [None, None, None] => BTreeMap::new(),
        _ => in_doubt
            .filter_map(|process| with_pipes(process.id.pid))
            .collect(),
    };
    if others.is_empty() {
        return BTreeSet::new();
    }
    let position = table.all.partition_point(|&pid| pid < snapshot.own_pid);
    let neighbours = table
        .all
        .iter()
        .skip(position.saturating_sub(NEIGHBOURS))
        .take(2 * NEIGHBOURS);
    others.extend(
        neighbours
            .filter(|pid| !callers.contains(pid))
            .filter_map(|&pid| with_pipes(pid)),
    );

    // Each direction on its own: two programs that write to one log are no pipeline.
    let mut members: BTreeSet<Pid> = BTreeSet::new();
    for (from, to) in [(1..3, 0..1), (0..1, 1..2)] {
        let mut open: Vec<u64> = own[from.clone()].iter().flatten().copied().collect();
        while let Some(pipe) = open.pop() {
            for (&pid, pipes) in &others {
                if pipes[to.clone()].contains(&Some(pipe)) && members.insert(pid) {
                    open.extend(pipes[from.clone()].iter().flatten());
                }
            }
        }
    }
    members
}
