//! The system layer: the only code that depends on the platform or is `unsafe`.

#![allow(unsafe_code)]

mod describe;
mod handle;
mod interrupts;
mod parallel;

#[cfg(target_os = "linux")]
#[path = "linux/mod.rs"]
mod os;
#[cfg(target_os = "macos")]
#[path = "macos.rs"]
mod os;
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("gstop runs on Linux and macOS only");

#[cfg(all(target_os = "linux", not(feature = "portable")))]
#[path = "linux/table.rs"]
mod table;
#[cfg(any(target_os = "macos", feature = "portable"))]
#[path = "portable_table.rs"]
mod table;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::model::snapshot::Pid;

pub use describe::{describe, user_name};
pub use handle::{Handle, wait};
pub use interrupts::Interrupts;
pub use os::{
    act_as, connect_to, find_holders, held_sockets, ignores, sockets, standard_pipes, systemd_unit,
};
pub use table::Table;

/// Descriptors that handles may not take, so that a scan always has enough.
const RESERVED_DESCRIPTORS: u64 = 32;

/// Which TCP sockets of a set of ports to list.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Listening,
    /// The server's end of a connection, accepted or queued.
    Serving,
    /// The client's end of a connection to one of the ports, on any host.
    Calling,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Text {
    CommandLine,
    Environment,
}

impl Table {
    /// Pairs of a parent and its child, sorted.
    pub fn lineage(&self, pids: &[Pid]) -> Vec<(Pid, Pid)> {
        let pair = |&pid: &Pid| -> Option<(Pid, Pid)> { Some((self.parent(pid)?, pid)) };
        let mut pairs =
            parallel::in_batches(pids, 32, |batch| batch.iter().filter_map(pair).collect());
        pairs.sort_unstable();
        pairs
    }
}

/// Makes sure that gstop can see processes, since a blind scan would look like an empty host.
pub fn prepare() -> anyhow::Result<()> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    // Handles are optional, so a refusal is no failure.
    let limit = setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard);
    anyhow::ensure!(
        limit >= RESERVED_DESCRIPTORS,
        "only {limit} files may be open, and gstop needs {RESERVED_DESCRIPTORS}; raise `ulimit -n`"
    );
    os::prepare()
}
