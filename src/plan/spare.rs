//! Who is spared, whatever the flags.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::command::Kind;
use crate::model::managers;
use crate::model::snapshot::{INIT, Pid, Process, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Caller,
    OtherNetwork,
    Manager,
    Client,
    Carrier,
    Wrapper,
    Bystander,
    /// Listens without declaring. The one reason that `--any` lifts.
    Undeclared,
}

/// What the exclusions need to know about one port, worked out once.
pub struct Rules<'a> {
    snapshot: &'a Snapshot,
    port: u16,
    listening: BTreeSet<Pid>,
    own_line: Vec<&'a Arc<Process>>,
    wrappers: BTreeSet<Pid>,
    /// Declarers that are beyond doubt the service: they listen, or they are JVMs.
    services: Vec<&'a Arc<Process>>,
}

impl<'a> Rules<'a> {
    pub fn new(snapshot: &'a Snapshot, port: u16) -> Self {
        let holders = snapshot
            .listeners_on(port)
            .flat_map(|listener| snapshot.holders(listener.id));
        let mut rules = Self {
            snapshot,
            port,
            listening: holders.map(|holder| holder.id.pid).collect(),
            own_line: snapshot.own_line().collect(),
            wrappers: BTreeSet::new(),
            services: Vec::new(),
        };
        for declarer in snapshot
            .processes
            .values()
            .filter(|process| snapshot.declaration(process, port).is_some())
        {
            let wrappers = snapshot
                .ancestors(declarer)
                .filter(|ancestor| !ancestor.command.same_program(&declarer.command));
            rules
                .wrappers
                .extend(wrappers.map(|wrapper| wrapper.id.pid));
            if (rules.listens(declarer) || declarer.command.kind == Kind::Jvm)
                && rules.exclusion(declarer).is_none()
            {
                rules.services.push(declarer);
            }
        }
        rules
    }

    pub fn exclusion(&self, process: &Process) -> Option<Reason> {
        let pid = process.id.pid;
        let declares = self.snapshot.declaration(process, self.port).is_some();
        // Before callers, as PID 1 is one too, and what helps is the manager's own stop command.
        if managers::manager(&process.command).is_some() || (pid == INIT && !declares) {
            Some(Reason::Manager)
        } else if self.is_caller(process) {
            Some(Reason::Caller)
        } else if process.in_other_network {
            Some(Reason::OtherNetwork)
        } else if self.listens(process) {
            None
        } else if self.snapshot.clients.contains(&(self.port, pid))
            && !self.is_forked_from_listener(process)
        {
            Some(Reason::Client)
        } else if !declares || process.command.kind == Kind::Jvm {
            None
        } else if self.wrappers.contains(&pid) {
            Some(Reason::Wrapper)
        } else if managers::is_carrier(&process.command) {
            Some(Reason::Carrier)
        } else {
            self.is_bystander(process).then_some(Reason::Bystander)
        }
    }

    pub fn listens(&self, process: &Process) -> bool {
        self.listening.contains(&process.id.pid)
    }

    pub fn is_caller(&self, process: &Process) -> bool {
        // A service may restart itself, so one that calls gstop is neither spared nor spares its like.
        let is_service = |process: &Process| -> bool {
            self.listens(process) && self.snapshot.declaration(process, self.port).is_some()
        };
        let is_like = |caller: &&Arc<Process>| -> bool {
            caller.id == process.id
                || (!is_service(caller) && self.run_same_script(caller, process))
        };
        process.id.pid == self.snapshot.own_pid
            || (!is_service(process)
                && (self.snapshot.pipeline.contains(&process.id.pid)
                    || self.own_line.iter().any(is_like)))
    }

    fn run_same_script(&self, one: &Process, other: &Process) -> bool {
        let file = |process: &Process| self.snapshot.script_files.get(&process.id.pid);
        match (one.command.kind, one.command.script_name()) {
            (Kind::Jvm | Kind::Other, _) => false,
            // The subshells of `sh -c '...'`.
            (_, None) => {
                !one.command.arguments().is_empty() && one.command.words == other.command.words
            }
            // A script that has changed folder cannot be traced to its file; the name then decides.
            (_, name) => {
                name == other.command.script_name()
                    && file(one)
                        .zip(file(other))
                        .is_none_or(|(one, other)| one == other)
            }
        }
    }

    /// A worker that calls its own service is no client.
    fn is_forked_from_listener(&self, process: &Process) -> bool {
        self.snapshot.parent(process).is_some_and(|parent| {
            self.listens(parent) && parent.command.same_program(&process.command)
        })
    }

    fn is_bystander(&self, process: &Process) -> bool {
        let is_related = |service: &&Arc<Process>| -> bool {
            service.command.same_program(&process.command)
                || self
                    .snapshot
                    .ancestors(process)
                    .any(|ancestor| ancestor.id == service.id)
        };
        !self.services.is_empty() && !self.services.iter().any(is_related)
    }
}
