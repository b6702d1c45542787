//! Finds the process that `--pid` or `--pidfile` means.

use std::env;
use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use anyhow::{Context, Result, ensure};
use nix::libc::{O_NOCTTY, O_NONBLOCK};

use super::sys;
use crate::model::text::printable_path;
use crate::model::{Pid, PidChoice, PidFile, Uid};

/// PostgreSQL's has eight short lines.
const MAX_SIZE: u64 = 64 << 10;
const WRITABLE_BY_OTHERS: u32 = 0o002;

/// Reads the PID file, if there is one, and notes which process has the PID now.
pub fn identify(choice: &mut PidChoice) -> Result<()> {
    if let Some(file) = &mut choice.file {
        let path = printable_path(&file.path);
        choice.pid = read(file).with_context(|| format!("cannot use the PID file {path}"))?;
    }
    if let Some(pid) = choice.pid {
        sys::prepare()?;
        let found = sys::stat(pid).with_context(|| format!("cannot read PID {pid}"))?;
        choice.id = found.map(|found| found.id);
        // htop shows a JVM's threads as PIDs. In a PID file, a thread only has a reused number.
        if choice.file.is_none()
            && let Some(status) = sys::status(pid)
        {
            let process = status.process;
            ensure!(
                process == pid,
                "{pid} is a thread of PID {process}; to stop that process, give --pid {process}"
            );
        }
    }
    Ok(())
}

/// No error quotes the file, which root may have been led to by a link.
fn read(file: &mut PidFile) -> Result<Option<Pid>> {
    // Opening a device can have effects, so the kind is checked first too.
    match fs::metadata(&file.path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        metadata => ensure!(metadata?.is_file(), "it is not a plain file"),
    }
    let entry = fs::symlink_metadata(&file.path)?;
    let opened = OpenOptions::new()
        .read(true)
        .custom_flags(O_NONBLOCK | O_NOCTTY)
        .open(&file.path)?;
    let metadata = opened.metadata()?;
    ensure!(metadata.len() <= MAX_SIZE, "it is too large for one");
    let owners = [entry.uid(), metadata.uid()].map(Uid::from_raw).into_iter();
    file.owners = owners.filter(|&owner| !is_own_user(owner)).collect();
    file.is_world_writable = metadata.mode() & WRITABLE_BY_OTHERS != 0;
    file.age = metadata.modified()?.elapsed().unwrap_or_default();

    let mut bytes = Vec::new();
    opened.take(MAX_SIZE).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}').trim();
    let pids = Option::<Vec<_>>::from_iter(text.split_whitespace().map(PidChoice::parse));
    ensure!(
        pids.is_none_or(|pids| pids.len() <= 1),
        "it holds several PIDs; give the right one to --pid, and write the file with > in place of >>"
    );
    let first = text.lines().next();
    first
        .map(|line| PidChoice::parse(line).context("its first line is not a PID"))
        .transpose()
}

/// Whoever runs gstop, directly or through sudo, could as well give it the PID.
fn is_own_user(user: Uid) -> bool {
    let own = Uid::effective();
    user == own || (own.is_root() && env::var("SUDO_UID") == Ok(user.to_string()))
}
