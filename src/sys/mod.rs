//! Raw facts and calls: the only code that depends on the platform or is `unsafe`.

#![allow(unsafe_code)]

mod handle;
pub mod interrupts;
mod memory;
mod process;

#[cfg(target_os = "linux")]
#[path = "linux/mod.rs"]
mod os;
#[cfg(target_os = "macos")]
#[path = "macos/mod.rs"]
mod os;
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("gstop runs on Linux and macOS only");

// The parsers of macOS's answers are plain code, so their tests run everywhere.
#[cfg(any(target_os = "macos", test))]
#[path = "macos/formats.rs"]
mod macos_formats;

#[cfg(any(target_os = "macos", feature = "portable"))]
#[path = "portable.rs"]
mod table;
#[cfg(not(any(target_os = "macos", feature = "portable")))]
#[path = "linux/table.rs"]
mod table;

use anyhow::{Result, ensure};
pub use handle::{Handle, wait, wait_readable};
pub use memory::measure_memory;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::User;
pub use os::{
    CloseEvents, act_as, ask_systemd, can_start_threads, connect_to, connections_so_far,
    ephemeral_ports, held_sockets, is_active, mapped_files, open_files, pipe_ends, shares_none,
    sockets, standard_pipes, stat, status, thread_names, unit_of, with_command_line,
    with_environment,
};
pub use process::{ProcStat, Status, describe};
pub use table::{children, executable_and_folder, forks_so_far, has_child_lists, last_pid, list};

use crate::model::{Pid, Uid};

/// musl's own allocator maps and unmaps memory so often that it slows a scan by a third and more.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

/// The descriptors that handles may not take, so that a scan always has enough.
const RESERVED_DESCRIPTORS: u64 = 32;

/// Which end of a socket a set of ports is meant for.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Local,
    Remote,
}

/// One row of the process table.
pub struct Entry {
    pub pid: Pid,
    /// Differs for the next process on this PID. Absent where the platform has no such mark.
    pub stamp: Option<u64>,
}

/// Makes sure that gstop can see processes, since a blind scan would look like an empty host.
pub fn prepare() -> Result<()> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    // Handles are optional, so a refusal is no failure.
    let limit = setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard);
    ensure!(
        limit >= RESERVED_DESCRIPTORS,
        "only {limit} files may be open, and gstop needs {RESERVED_DESCRIPTORS}; raise `ulimit -n`"
    );
    os::prepare()
}

/// A user's name. This may ask a directory server, and so may block.
pub fn user_name(user: Uid) -> Option<String> {
    Some(User::from_uid(user).ok()??.name)
}

/// gstop's own PID.
pub fn own_pid() -> Pid {
    Pid::this()
}
