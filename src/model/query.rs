//! What the user asked gstop to find.

use std::collections::BTreeSet;

use super::{Name, PidChoice, Place, Process};

/// What to look for, and how far to reach. The name, the folder and the PID narrow one another.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Empty for a program alone, or for a list of every port.
    pub ports: BTreeSet<u16>,
    pub name: Option<Name>,
    pub folder: Option<Place>,
    pub pid: Option<PidChoice>,
    /// Whether a process that serves a port matches with no further evidence.
    pub any: bool,
    /// Whether every descendant of a service is a member of it.
    pub tree: bool,
    /// Whether a supervised service is a target all the same.
    pub ignores_supervisor: bool,
}

/// What one plan and one report are about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selector {
    Port(u16),
    /// What the name or the PID picks, given without a port.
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
        if self.is_portless() {
            return vec![Selector::Program];
        }
        self.ports.iter().copied().map(Selector::Port).collect()
    }

    /// Whether there is a name or a PID.
    pub fn picks_program(&self) -> bool {
        self.name.is_some() || self.pid.is_some()
    }

    /// Whether there is a name or a PID, and no port.
    pub fn is_portless(&self) -> bool {
        self.ports.is_empty() && self.picks_program()
    }

    /// Whether there is neither, as for a list of all that runs.
    pub fn is_every_port(&self) -> bool {
        self.ports.is_empty() && !self.picks_program()
    }

    /// Whether a folder was given, by `--dir` or in the name.
    pub fn has_folder(&self) -> bool {
        self.folder.is_some() || self.name.as_ref().and_then(Name::path).is_some()
    }

    /// Whether the port is among those asked for.
    pub fn covers(&self, port: u16) -> bool {
        self.ports.contains(&port) || self.is_every_port()
    }

    /// Whether there is a name or a PID, and the process fits all that was given.
    pub fn picks(&self, process: &Process) -> bool {
        // Its file counts too, since that may be a link into the folder.
        let mut places = process.folder.iter().chain(&process.file);
        let has_pid = |choice: &PidChoice| choice.id == Some(process.id);
        let is_in = |folder: &Place| places.any(|place| folder.contains(place));
        self.picks_program()
            && !(self.has_folder() && process.is_contained())
            && self.pid.as_ref().is_none_or(has_pid)
            && self.name.as_ref().is_none_or(|name| name.picks(process))
            && self.folder.as_ref().is_none_or(is_in)
    }

    /// Whether the process is picked, and by its PID.
    pub fn picks_by_pid(&self, process: &Process) -> bool {
        self.pid.is_some() && self.picks(process)
    }
}
