//! Scratch folders.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{STANDIN, Started, command, succeed};

/// A folder that any user may use, removed on drop.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("gstop-test")
            .tempdir_in("/tmp")
            .unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        Self(folder)
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, text: &str) -> String {
        fs::create_dir_all(Path::new(&self.path(name)).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    /// A command that runs the stand-in under another name.
    pub fn program(&self, name: &str, arguments: impl std::fmt::Display) -> Command {
        if !Path::new(&self.path(name)).exists() {
            self.copy(&STANDIN, name);
        }
        command(&self.path(name), arguments)
    }

    /// Starts the stand-in under another name.
    pub fn start(&self, name: &str, arguments: impl std::fmt::Display) -> Started {
        Started::new(&mut self.program(name, arguments)).ready(1)
    }

    /// By `cp`: a file that this process had open for writing during another test's fork could not
    /// be run.
    pub fn copy(&self, program: &str, name: &str) -> String {
        fs::create_dir_all(Path::new(&self.path(name)).parent().unwrap()).unwrap();
        succeed(Command::new("cp").args([program, &self.path(name)]));
        self.path(name)
    }
}
