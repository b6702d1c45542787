//! A process that is asked for by its PID, and how far a PID file can be believed.

use std::path::PathBuf;
use std::time::Duration;

use super::{Identity, Pid, Process, Uid};

/// How much later than its PID file a process may seem to have started, as clocks are coarse.
const CLOCK_SLACK: Duration = Duration::from_secs(5);

/// What `--pid` or `--pidfile` asks for.
#[derive(Clone, Debug, Default)]
pub struct PidChoice {
    /// Absent if the file is missing or empty.
    pub pid: Option<Pid>,
    /// The process that had the PID when gstop began. A later one on it is a stranger.
    pub id: Option<Identity>,
    pub file: Option<PidFile>,
}

/// A PID file, with what was known of it when it was read.
#[derive(Clone, Debug, Default)]
pub struct PidFile {
    pub path: PathBuf,
    /// Those of the file and, if the path is a link, of that too, but for gstop's own user.
    pub owners: Vec<Uid>,
    pub is_world_writable: bool,
    /// The time since it was last written.
    pub age: Duration,
}

/// Why a PID file may not be the process's own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distrust {
    /// It belongs to none of root, gstop's user and the process's user.
    Owner,
    WorldWritable,
    /// The process started well after the file was written.
    Stale,
}

impl PidChoice {
    /// Reads a PID. To `kill`, 0 and negative numbers mean whole groups, so they are none.
    pub fn parse(text: &str) -> Option<Pid> {
        text.trim()
            .parse()
            .ok()
            .filter(|&number| number > 0)
            .map(Pid::from_raw)
    }

    /// The choice of a process by its number.
    pub fn of(pid: Pid) -> Self {
        Self {
            pid: Some(pid),
            ..Self::default()
        }
    }
}

impl PidFile {
    /// Why the file cannot be believed. A process that has the wanted name is no reused PID.
    pub fn distrust(&self, process: &Process, has_wanted_name: bool) -> Option<Distrust> {
        let is_stranger = |owner: &Uid| !owner.is_root() && *owner != process.user.id;
        if self.owners.iter().any(is_stranger) {
            Some(Distrust::Owner)
        } else if self.is_world_writable {
            Some(Distrust::WorldWritable)
        } else {
            let is_stale = process.stat.uptime + CLOCK_SLACK < self.age;
            (is_stale && !has_wanted_name).then_some(Distrust::Stale)
        }
    }
}
