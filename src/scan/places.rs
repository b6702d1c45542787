//! Traces the files and folders of programs through their links.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::reader::Part;
use super::{Scan, sys};
use crate::model::{Displacement, Kind, Process, location};

/// Start times are rounded down, so a link can seem this much younger than its process.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

impl Scan<'_> {
    /// Resolves the places of these processes. A file system may block, so few are traced.
    pub(super) fn trace(&mut self, processes: Vec<Arc<Process>>) -> Result<()> {
        let by_pid = BTreeMap::from_iter(processes.into_iter().map(|each| (each.id.pid, each)));
        let pids = Vec::from_iter(by_pid.keys().copied());
        self.reader.read_each(Part::Files, pids, move |pid, _| {
            resolve_places(&by_pid[&pid])
        })?;
        Ok(())
    }

    /// Traces the scripts that have the file name of one at another path.
    pub(super) fn trace_namesakes(&mut self) -> Result<()> {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for script in self.select(|process| process.command.has_script()) {
            if let Some(path) = script.file.as_ref().map(|file| file.written.clone()) {
                let name = path.file_name().map(ToOwned::to_owned);
                by_name.entry(name).or_default().push((path, script));
            }
        }
        by_name.retain(|_, scripts| scripts.iter().any(|(path, _)| *path != scripts[0].0));
        let namesakes = by_name.into_values().flatten();
        self.trace(namesakes.map(|(_, script)| script).collect())
    }
}

/// Sets the resolved paths of its file and its folder, as far as they are certain.
pub(super) fn resolve_places(process: &Process) -> Option<()> {
    let file = process.file.as_ref().and_then(|file| {
        let real = if process.command.kind == Kind::Native {
            process.command.executable.clone()
        } else {
            resolve(&file.written, process).or_else(|| open_file(&file.written, process))
        }?;
        Some((&file.written, file.resolved.get_or_init(|| real)))
    });
    if let Some(displacement) = displacement(process) {
        process.displacement.get_or_init(|| displacement);
    }
    let folder = process.folder.as_ref()?;
    let real = resolve(&folder.written, process).or_else(|| {
        let (_, real) = file.filter(|(written, _)| written.parent() == Some(&folder.written))?;
        real.parent().map(Path::to_owned)
    })?;
    folder.resolved.set(real).ok()
}

fn displacement(process: &Process) -> Option<Displacement> {
    let folder = &process.folder.as_ref()?.written;
    let file = process.file.as_ref().map_or(folder, |file| &file.written);
    let inode = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let has_its_own = |path: &Path| {
        let inside = format!("/proc/{}/root{}", process.live_thread, path.display());
        inode(Path::new(&inside)).is_some_and(|own| Some(own) != inode(path))
    };
    // The folder too, since a deploy may replace the file between the two reads.
    if has_its_own(file) && has_its_own(folder) {
        return Some(Displacement::Container);
    }
    // A JVM cannot change its folder. For any other, `PWD` shows that a missing file was only removed.
    let has_stayed = process.command.kind == Kind::Jvm
        || process
            .starting_folder()
            .and_then(|pwd| pwd.canonicalize().ok())
            == process.working_folder;
    let is_lost = location::file_path(&process.command)?.is_relative() && !file.exists();
    (is_lost && !has_stayed).then_some(Displacement::ChangedFolder)
}

/// `None` if a link on the way is younger than the process: a deploy has switched it.
fn resolve(path: &Path, process: &Process) -> Option<PathBuf> {
    let is_switched = path
        .ancestors()
        .flat_map(Path::symlink_metadata)
        .any(|entry| {
            let age = entry.modified().ok().and_then(|time| time.elapsed().ok());
            entry.is_symlink() && age.is_some_and(|age| age + CLOCK_SLACK < process.stat.uptime)
        });
    path.canonicalize().ok().filter(|_| !is_switched)
}

/// A JVM keeps its jar open, and a shell its script, which shows where a path once led.
fn open_file(path: &Path, process: &Process) -> Option<PathBuf> {
    let mut files = sys::open_files(process.live_thread).into_iter();
    files.find(|file| file.file_name() == path.file_name())
}
