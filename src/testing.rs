//! Made-up inputs for the unit tests.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::model::command::Command;
use crate::model::declare;
use crate::model::snapshot::{Identity, Pid, Process, Snapshot, Socket, Uid};
use crate::plan::{Plan, Reach};

pub const PORT: u16 = 8080;

/// A host where PID 1 started a shell, PID 2, which runs gstop.
pub struct Host {
    pub snapshot: Snapshot,
}

impl Host {
    pub fn new() -> Self {
        let mut host = Self {
            snapshot: Snapshot::new(Pid::from_raw(999)),
        };
        host.add(1, 0, "init")
            .add(2, 1, "bash")
            .add(999, 2, "gstop|8080");
        host
    }

    pub fn add(&mut self, pid: i32, parent: i32, line: &str) -> &mut Self {
        self.add_with(pid, parent, line, |_| {})
    }

    pub fn add_with(
        &mut self,
        pid: i32,
        parent: i32,
        line: &str,
        change: impl FnOnce(&mut Process),
    ) -> &mut Self {
        let command = command(line);
        let mut process = Process {
            id: identity(pid),
            parent: Some(Pid::from_raw(parent)),
            user: Uid::from_raw(0),
            uptime: Duration::ZERO,
            claim: declare::claim(&command, None),
            command,
            folder: None,
            managed_as: None,
            in_other_network: false,
            may_be_signalled: true,
        };
        change(&mut process);
        self.snapshot
            .processes
            .insert(process.id.pid, Arc::new(process));
        self
    }

    pub fn listen(&mut self, pid: i32, address: &str) -> &mut Self {
        let local = SocketAddr::new(address.parse().unwrap(), PORT);
        self.snapshot.listeners.push(Socket {
            id: pid as u64,
            local,
            remote: local,
            user: None,
        });
        self.snapshot
            .holdings
            .insert((pid as u64, Pid::from_raw(pid)));
        self
    }

    pub fn plan(&self, reach: Reach) -> Plan {
        Plan::new(&self.snapshot, PORT, reach)
    }
}

pub fn identity(pid: i32) -> Identity {
    Identity {
        pid: Pid::from_raw(pid),
        started: pid as u64,
    }
}

/// A command from its arguments, with `|` between them.
pub fn command(line: &str) -> Command {
    let words: Vec<String> = line.split('|').map(str::to_owned).collect();
    let first = words[0].split(" -").next().unwrap();
    let executable = format!("/usr/bin/{}", first.rsplit('/').next().unwrap());
    Command::new(Some(executable.into()), "unused", words)
}

/// Random bytes mixed with `pieces`, which lead a parser deeper than chance would.
pub fn noise(seed: u64, pieces: &[&str]) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = Vec::new();
    for _ in 0..random.usize(0..10) {
        match random.u8(0..8) {
            0 => bytes.push(random.u8(..)),
            _ => bytes.extend(random.choice(pieces).unwrap().as_bytes()),
        }
    }
    bytes
}
