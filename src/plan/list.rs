//! The plans as `--list` shows them.

use std::sync::Arc;

use super::evidence::Evidence;
use super::services::Services;
use super::{Match, Phase, Plan, refusals};
use crate::model::{Query, Selector, Snapshot};

impl Plan {
    /// The plans that have a row.
    pub fn list(snapshot: &Snapshot, query: &Query) -> Vec<Self> {
        let plans = Self::for_each_selector(snapshot, query).into_iter();
        let mut plans = Vec::from_iter(plans.map(Self::with_starting_services));
        if query.any && query.is_every_port() {
            plans.push(portless_jvms(snapshot, query, &plans));
        }
        plans.retain(|plan| {
            let has_listener = plan.holdings.iter().any(|holding| holding.socket.listens());
            plan.has_targets() || plan.refused().next().is_some() || (query.any && has_listener)
        });
        plans
    }

    /// A JVM that is starting or closing is a service too.
    fn with_starting_services(mut self) -> Self {
        let mut possible = std::mem::take(&mut self.possible_services);
        possible.retain(|service| service.phase != Phase::Forked && !service.left.is_zero());
        if possible.is_empty() {
            self
        } else {
            self.awaiting(possible.iter())
        }
    }
}

/// The JVMs that are seen to listen nowhere, and have no row yet.
fn portless_jvms(snapshot: &Snapshot, query: &Query, plans: &[Plan]) -> Plan {
    let mut shown = Plan::target_ids(plans);
    let refused = plans.iter().flat_map(Plan::refused);
    shown.extend(refused.map(|spared| spared.process.id));
    let has_unclaimed_listener = snapshot.unclaimed_sockets().any(|socket| socket.listens());
    let jvms = snapshot.processes.values().filter(|process| {
        let may_listen = snapshot.sockets_of(process).any(|socket| socket.listens())
            || (has_unclaimed_listener && snapshot.hidden_descriptors.contains(&process.id.pid));
        process.command.is_started_as_java()
            && !may_listen
            && !shown.contains(&process.id)
            && !process.in_other_network
            && !snapshot.is_self_or_ancestor(process)
    });
    let mut services = Services::of_roots(jvms.map(|jvm| (Arc::clone(jvm), Match::Pid)));
    let evidence = Evidence::new(snapshot, query, Selector::Program);
    Plan {
        spared: refusals::withdraw(&evidence, &mut services),
        services,
        ..Plan::empty(Selector::Program)
    }
}
