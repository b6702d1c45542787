//! The JDKs that the tests run on.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use super::{command, run};

/// Every JDK in /usr/lib/jvm and in the colon-separated `GSTOP_TEST_JDKS`.
pub fn javas() -> BTreeSet<String> {
    let installed = fs::read_dir("/usr/lib/jvm")
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path());
    let extra = std::env::var("GSTOP_TEST_JDKS").unwrap_or_default();
    let extra = extra.split_terminator(':').map(|home| {
        PathBuf::from(home)
            .join("bin/java")
            .canonicalize()
            .expect(home)
    });
    let javas = installed
        .filter_map(|home| home.join("bin/java").canonicalize().ok())
        .chain(extra);
    let javas = BTreeSet::from_iter(javas.map(|java| java.display().to_string()));
    assert!(!javas.is_empty(), "no JDK found");
    javas
}

/// 8 for 1.8.0, and 21 for 21.0.2.
pub fn major_version(java: &str) -> u32 {
    let text = run(&mut command(java, "-version")).stderr;
    let version = text.split('"').nth(1).unwrap().trim_start_matches("1.");
    version
        .split(|c: char| !c.is_ascii_digit())
        .next()
        .unwrap()
        .parse()
        .unwrap()
}
