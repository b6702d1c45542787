//! The binary, on real processes. A test that needs more than Rust is ignored, and says what.

#[path = "../support/mod.rs"]
mod support;

mod absence;

mod doubt;
mod family;
#[cfg(target_os = "linux")]
mod faults;
mod listeners;
mod matching;
mod messages;
mod names;
#[cfg(target_os = "linux")]
mod namespaces;
mod output;
mod picking;
#[cfg(target_os = "linux")]
mod snapshots;
mod sparing;
mod stopping;
#[cfg(target_os = "linux")]
mod terminal;
mod usage;
