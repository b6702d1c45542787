//! What ships: `cargo test --test release -- --ignored`.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod fleet;
mod packages;
mod recipes;

use std::sync::LazyLock;

use support::*;

/// The folder of the release files, freshly built. Use it before moving to a private host, which
/// has no network.
static DIST: LazyLock<String> = LazyLock::new(|| {
    if !is_on_private_host() {
        succeed(&mut command(&format!("{ROOT}/dist/build"), ""));
    }
    format!("{}/../dist", env!("CARGO_TARGET_TMPDIR"))
});
