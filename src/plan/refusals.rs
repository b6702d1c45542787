//! The services that gstop has found and will not stop, and the near misses where it has found none.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::evidence::Evidence;
use super::possible_services::listens_elsewhere;
use super::services::Services;
use super::{Reason, Spared, Target, supervisors};
use crate::model::{Doubt, Identity, Process, Query, Selector};

/// Takes out of `services` those that may not be stopped, and returns their processes.
pub fn withdraw(evidence: &Evidence<'_>, services: &mut Services) -> BTreeMap<Identity, Spared> {
    let is_ambiguous = has_several_installs(evidence, services);
    let mut refused = BTreeMap::new();
    for root in services.root_processes() {
        let supervisor = supervisors::supervisor(evidence.snapshot, &root)
            .filter(|_| !evidence.query.ignores_supervisor);
        let reason = match (other_port(evidence, services, &root), &supervisor) {
            _ if is_ambiguous => Reason::SeveralInstalls,
            (Some(port), _) => Reason::Uncertain(Doubt::OtherPort(port)),
            (None, Some(_)) => Reason::Supervised,
            (None, None) => continue,
        };
        for Target { process, .. } in services.remove(root.id) {
            let mut spared = Spared::new(evidence, &process, reason);
            spared.is_refused = process.id == root.id;
            spared.supervisor.clone_from(&supervisor);
            refused.insert(process.id, spared);
        }
    }
    if services.all().next().is_none() {
        for process in near_misses(evidence) {
            let Some(doubt) = doubt(evidence, &process) else {
                continue;
            };
            let mut spared = Spared::new(evidence, &process, Reason::Uncertain(doubt));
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
        (None, None) => false,
        (None, Some(name)) => name.resembles(&process.command) || query.doubt(process).is_some(),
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
    let mut folders = services.roots().map(|root| root.process.known_folder());
    let first = folders.next().flatten();
    evidence.selector == Selector::Program
        && query.name.is_some()
        && !query.has_folder()
        && !folders.all(|folder| {
            folder
                .zip(first.as_ref())
                .is_some_and(|(one, first)| one.is(first))
        })
}

/// Why it may be the wanted program, unless its ports show that it is another.
///
/// Another user's ports are hidden, so the check of the given port has to do.
fn doubt(evidence: &Evidence<'_>, process: &Process) -> Option<Doubt> {
    let has_other_ports = process.declared_port().is_some()
        || listens_elsewhere(evidence, process)
        || !process.may_be_signalled;
    let may_have_port = evidence.selector == Selector::Program
        || evidence.serves(process)
        || evidence.declares_or_is_picked(process)
        || !has_other_ports;
    evidence.query.doubt(process).filter(|_| may_have_port)
}

/// The port that the service of a given PID declares, if it has none of the given ports.
fn other_port(evidence: &Evidence<'_>, services: &Services, root: &Process) -> Option<u16> {
    let Query { ports, pid, .. } = evidence.query;
    pid.as_ref().zip(evidence.selector.port())?;
    let own = services.all().filter(|target| target.root() == root.id);
    let declared = own
        .clone()
        .filter_map(|target| target.process.declared_port());
    let sockets = own.flat_map(|target| evidence.snapshot.sockets_of(&target.process));
    let mut all = declared
        .clone()
        .chain(sockets.map(|socket| socket.local.port()));
    declared
        .min()
        .filter(|_| !all.any(|port| ports.contains(&port)))
}
