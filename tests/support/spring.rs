//! Builds the Spring Boot app in tests/spring/app.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::{ROOT, command, is_on_private_host, succeed};

pub const BOOT_3: &str = "3.5.16";
pub const BOOT_4: &str = "4.2.1";

/// The folder of the built project. Call it before moving to a private host, which has no network.
pub fn project(server: &str, boot: &str) -> String {
    static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let folder = format!("{}/app-{server}-{boot}", env!("CARGO_TARGET_TMPDIR"));
    // One build at a time, since Maven's local repository has no locks.
    let mut built = BUILT
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner());
    if !is_on_private_host() && built.insert(folder.clone()) {
        succeed(&mut command(
            "cp",
            format!("-RTu {ROOT}/tests/spring/app {folder}"),
        ));
        succeed(
            command(
                "mvn",
                format!("-B -q package -P{server} -Dboot.version={boot}"),
            )
            .current_dir(&folder),
        );
    }
    folder
}

pub fn jar(server: &str, boot: &str) -> String {
    format!("{}/target/app.jar", project(server, boot))
}
