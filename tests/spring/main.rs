//! gstop on real JVMs: `cargo test --test spring -- --ignored`.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod app;
mod boot;
mod copies;
mod dumps;
mod hangs;
mod launchers;
mod losses;
mod protocols;
mod states;
