//! What the user asked gstop to find.

use std::collections::BTreeSet;

use super::{Name, Process};

/// The ports and the name to look for, and how far to reach.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Empty for a name alone, or for a list of every port.
    pub ports: BTreeSet<u16>,
    pub name: Option<Name>,
    /// Whether a process that serves a port matches with no further evidence.
    pub any: bool,
    /// Whether every descendant of a service is a member of it.
    pub tree: bool,
}

/// What one plan and one report are about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selector {
    Port(u16),
    /// The query's name, given without a port.
    Program,
}

impl Selector {
    /// The port, if the selector has one.
    pub fn port(self) -> Option<u16> {
        match self {
            Self::Port(port) => Some(port),
            Self::Program => None,
        }
    }
}

impl Query {
    /// The selectors that the user spelled out: none for a list of every port.
    pub fn selectors(&self) -> Vec<Selector> {
        if self.is_name_alone() {
            return vec![Selector::Program];
        }
        self.ports.iter().copied().map(Selector::Port).collect()
    }

    /// Whether there is a name and no port.
    pub fn is_name_alone(&self) -> bool {
        self.ports.is_empty() && self.name.is_some()
    }

    /// Whether there is neither, as for a list of all that runs.
    pub fn is_every_port(&self) -> bool {
        self.ports.is_empty() && self.name.is_none()
    }

    /// Whether the port is among those asked for.
    pub fn covers(&self, port: u16) -> bool {
        self.ports.contains(&port) || self.is_every_port()
    }

    /// Whether there is a name, and the process has it.
    pub fn names(&self, process: &Process) -> bool {
        self.name
            .as_ref()
            .is_some_and(|name| name.fits(&process.command))
    }
}
