//! What the test binaries share: owned ports, owned processes, and runs of gstop.

// Each binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod commands;
mod folder;
mod jdks;
mod load;
mod port;
mod private_host;
mod recipes;
mod run;
mod spring;
mod started;

use std::fmt;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};

pub use commands::*;
pub use folder::*;
pub use jdks::*;
pub use load::*;
pub use nix::sys::signal::Signal;
pub use port::*;
pub use private_host::*;
pub use recipes::*;
pub use run::*;
pub use spring::*;
pub use started::*;

pub const GSTOP: &str = env!("CARGO_BIN_EXE_gstop");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const NOBODY: u32 = 65534;
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits on a condition.
#[track_caller]
pub fn until(what: impl fmt::Display, mut is_met: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_met() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(20)),
        );
    }
}

/// Lets time pass, where a test is about what does not happen meanwhile.
pub fn hold_on(milliseconds: u64) {
    thread::sleep(Duration::from_millis(milliseconds));
}

/// Raises the limit on open files as far as it goes, for this process and those that it starts.
pub fn allow_many_files() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
}
