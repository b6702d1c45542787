//! The services that gstop has found and will not stop, and the near misses where it has found none.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::evidence::Evidence;
use super::services::Services;
use super::{Reason, Spared, Target, supervisors};
use crate::model::{Identity, Process, Selector};

/// Takes out of `services` those that may not be stopped, and returns their processes.
pub fn withdraw(evidence: &Evidence<'_>, services: &mut Services) -> BTreeMap<Identity, Spared> {
    let is_ambiguous = has_several_installs(evidence, services);
    let mut refused = BTreeMap::new();
    for root in services.root_processes() {
        let supervisor = supervisors::supervisor(evidence.snapshot, &root)
            .filter(|_| !evidence.query.ignores_supervisor);
        let reason = match supervisor {
            _ if is_ambiguous => Reason::SeveralInstalls,
            Some(_) => Reason::Supervised,
            None => continue,
        };
        for Target { process, .. } in services.remove(root.id) {
            let mut spared = Spared::new(evidence, &process, reason);
            spared.is_refused = process.id == root.id;
            spared.supervisor.clone_from(&supervisor);
            refused.insert(process.id, spared);
        }
    }
    if services.all().next().is_none() {
        let near = near_misses(evidence).into_iter();
        for process in near.filter(|process| has_hidden_folder(evidence, process)) {
            let mut spared = Spared::new(evidence, &process, Reason::HiddenFolder);
            spared.is_refused = true;
            refused.insert(process.id, spared);
        }
    }
    refused
}

/// The programs with a name like the given one or in another folder, and a PID with another name.
pub fn near_misses(evidence: &Evidence<'_>) -> Vec<Arc<Process>> {
    let Evidence {
        query, snapshot, ..
    } = evidence;
    let is_near = |process: &Process| match (&query.pid, &query.name) {
        _ if query.picks(process) || evidence.is_caller(process) => false,
        (Some(choice), _) => choice.id == Some(process.id),
        (None, name) => name
            .as_ref()
            .is_some_and(|name| name.resembles(&process.command)),
    };
    let near = snapshot.processes.values().filter(|process| {
        let is_worker =
            |parent: &Arc<Process>| is_near(parent) && snapshot.same_program(parent, process);
        is_near(process)
            && !process.in_other_network
            && !snapshot.parent(process).is_some_and(is_worker)
    });
    near.cloned().collect()
}

fn has_several_installs(evidence: &Evidence<'_>, services: &Services) -> bool {
    let query = evidence.query;
    let mut folders = services.roots().map(|root| root.process.folder.as_ref());
    let first = folders.next().flatten();
    evidence.selector == Selector::Program
        && query.name.is_some()
        && !query.has_folder()
        && !folders.all(|folder| {
            first
                .zip(folder)
                .is_some_and(|(first, folder)| first.is(folder))
        })
}

/// Whether it may be the wanted program, for all that gstop can read.
///
/// With a port, another user's program that does not declare it is left to the check of that port.
fn has_hidden_folder(evidence: &Evidence<'_>, process: &Process) -> bool {
    let query = evidence.query;
    let has_name = query
        .name
        .as_ref()
        .is_some_and(|name| name.fits(&process.command));
    let is_ruled_out_by_port = evidence.selector != Selector::Program
        && !process.may_be_signalled
        && !evidence.declares(process);
    has_name && query.has_folder() && process.folder.is_none() && !is_ruled_out_by_port
}
