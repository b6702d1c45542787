//! Whose sockets a target's signal depends on. Pure.

use std::collections::BTreeSet;

use crate::model::{Identity, Pid, Polite};
use crate::plan::{Plan, Role};

/// The processes and ports whose connections may hold one target's signal back.
#[derive(Default)]
pub struct Guard {
    /// The processes, each by its live thread.
    pub holders: BTreeSet<Pid>,
    pub ports: BTreeSet<u16>,
    /// False for a root, which has a guard only if it was already draining.
    pub is_member: bool,
    pub had_listener: bool,
}

impl Guard {
    /// A member's signal depends on its own sockets, and a draining root's on its service's.
    pub fn of(id: Identity, plans: &[Plan], polite: Polite) -> Option<Self> {
        let mut guard = Self::default();
        for plan in plans {
            let Some(target) = plan.target(id) else {
                continue;
            };
            if target.role != Role::Root {
                guard.is_member = true;
                guard.had_listener |= target.listens;
                guard.holders.insert(target.process.live_thread);
            } else if polite == Polite::Usual && !plan.service_of(id).any(|own| own.listens) {
                let service = plan.service_of(id).map(|own| own.process.live_thread);
                guard.holders.extend(service);
            } else {
                continue;
            }
            guard.ports.extend(plan.ports());
        }
        (!guard.holders.is_empty()).then_some(guard)
    }
}
