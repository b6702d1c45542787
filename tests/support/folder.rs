//! Scratch folders.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::succeed;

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

    /// By `cp`: a file that this process had open for writing during another test's fork could not be run.
    pub fn copy(&self, program: &str, name: &str) -> String {
        succeed(Command::new("cp").args([program, &self.path(name)]));
        self.path(name)
    }
}
