//! Where a program is installed, as far as its command line shows.

use std::path::Path;

use super::interpreters::Language;
use super::{Command, Kind, Place, claim, java};

/// The jar, script or native executable.
pub fn file(command: &Command, working_folder: Option<&Path>) -> Option<Place> {
    Place::new(working_folder, file_path(command)?)
}

/// `catalina.base`, or else the folder of the file or of the first class-path entry.
///
/// The working folder counts only where the command line shows no file.
pub fn folder(command: &Command, working_folder: Option<&Path>) -> Option<Place> {
    let options = command.jvm_options();
    let path = if let Some(base) = claim::property(&options, "catalina.base") {
        Path::new(base)
    } else if command.kind == Kind::Native && has_own_title(command) {
        Path::new("")
    } else if command.kind == Kind::Native || command.script_file().is_some() {
        file_path(command)?.parent()?
    } else {
        java::class_folder(&options).unwrap_or(Path::new(""))
    };
    Place::new(working_folder, path)
}

/// The path of the file, as the command line has it.
pub fn file_path(command: &Command) -> Option<&Path> {
    let started_as = command.words().next().filter(|first| first.contains('/'));
    match started_as {
        _ if command.kind != Kind::Native => command.script_file().map(Path::new),
        Some(path) if !has_own_title(command) => Some(Path::new(path)),
        _ => command
            .executable
            .as_deref()
            .filter(|_| !is_interpreter(command)),
    }
}

fn has_own_title(command: &Command) -> bool {
    command.has_title || is_interpreter(command)
}

/// True of an interpreter that has taken a name of its own, as by Node's `process.title`.
fn is_interpreter(command: &Command) -> bool {
    command.executable_name().and_then(Language::of).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::command_of;

    #[test]
    fn the_folder_is_that_of_what_runs_and_the_working_folder_only_for_want_of_a_file() {
        for (executable, line, expected) in [
            ("/jdk/java", "java|-jar|/srv/a/app.jar", "/srv/a"),
            ("/jdk/java", "java|-jar|bin/../lib/app.jar", "/cwd/lib"),
            (
                "/jdk/java",
                "java|-cp|/tc/bootstrap.jar|-Dcatalina.base=/srv/a/|Bootstrap",
                "/srv/a",
            ),
            (
                "/bin/jsvc",
                "jsvc.exec|-user|tc|-Dcatalina.base=/srv/a|Bootstrap",
                "/srv/a",
            ),
            (
                "/jdk/java",
                "java|-cp|/srv/a/lib/*:/other|Main",
                "/srv/a/lib",
            ),
            (
                "/jdk/java",
                "java|--class-path=classes:/b/c.jar|Main",
                "/cwd/classes",
            ),
            ("/jdk/java", "java|Main", "/cwd"),
            ("/bin/python3", "python3|-m|shop.app", "/cwd"),
            ("/bin/node", "node|.", "/cwd"),
            ("/bin/node", "orders", "/cwd"),
            ("/bin/bash", "/bin/sh|-|/srv/a/run.sh", "/srv/a"),
            ("/sbin/nginx", "nginx: master process", "/cwd"),
            ("/srv/r1/app", "/srv/current/app", "/srv/current"),
            ("/srv/a/app", "app", "/srv/a"),
        ] {
            let found = folder(&command_of(executable, line), Some(Path::new("/cwd")));
            assert_eq!(found.unwrap().written, Path::new(expected), "{line}");
        }
        assert!(folder(&command_of("", "java|-jar|app.jar"), None).is_none());
    }
}
