//! Describes chosen processes, through `sysinfo`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::User;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::{Table, os, parallel};
use crate::model::command::{Command, printable};
use crate::model::declare;
use crate::model::managers;
use crate::model::snapshot::{Identity, Pid, Process, Uid};

/// Leaves out the processes that have gone or are hidden.
pub fn describe(table: &Table, pids: &[Pid]) -> Result<Vec<Process>> {
    let batches = parallel::in_batches(pids, 24, |batch| vec![describe_batch(table, batch)]);
    Ok(batches
        .into_iter()
        .collect::<Result<Vec<Vec<Process>>>>()?
        .into_iter()
        .flatten()
        .collect())
}

pub fn user_name(user: Uid) -> String {
    // A lookup may ask a directory server, and a list repeats the same few users.
    thread_local!(static NAMES: RefCell<HashMap<Uid, String>> = RefCell::default());
    let look_up = || {
        User::from_uid(user)
            .ok()
            .flatten()
            .map_or_else(|| user.to_string(), |user| printable(&user.name))
    };
    NAMES.with_borrow_mut(|names| names.entry(user).or_insert_with(look_up).clone())
}

fn describe_batch(table: &Table, pids: &[Pid]) -> Result<Vec<Process>> {
    // The tick is read first: if it still holds when a handle is taken, so does all that was read after it.
    let mut identities: Vec<Identity> = Vec::new();
    for &pid in pids {
        match os::start_tick(pid) {
            Ok(started) => identities.extend(started.map(|started| Identity { pid, started })),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
            Err(error) => return Err(error).with_context(|| format!("cannot read process {pid}")),
        }
    }
    if identities.is_empty() {
        return Ok(Vec::new());
    }
    let keys: Vec<sysinfo::Pid> = identities
        .iter()
        .map(|id| sysinfo::Pid::from(id.pid.as_raw() as usize))
        .collect();
    let always = UpdateKind::Always;
    let details = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_exe(always)
        .with_environ(always)
        .with_user(always)
        .with_cwd(always);
    let mut system = System::new().context("cannot read the process table")?;
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&keys), false, details);
    Ok(identities
        .into_iter()
        .zip(keys)
        .filter_map(|(id, key)| convert(id, system.process(key)?, table.arguments(id.pid)))
        .collect())
}

fn convert(id: Identity, process: &sysinfo::Process, words: Vec<String>) -> Option<Process> {
    let variable = |name: &str| -> Option<&str> {
        let mut values = process.environ().iter().filter_map(|entry| {
            entry
                .as_encoded_bytes()
                .strip_prefix(name.as_bytes())?
                .strip_prefix(b"=")
        });
        str::from_utf8(values.next()?).ok()
    };

    let command = Command::new(
        process.exe().map(Path::to_owned),
        &process.name().to_string_lossy(),
        words,
    );
    let user = Uid::from_raw(**process.effective_user_id()?);
    Some(Process {
        id,
        parent: process
            .parent()
            .map(|parent| Pid::from_raw(parent.as_u32() as i32)),
        user,
        uptime: Duration::from_secs(process.run_time()),
        claim: declare::claim(&command, variable(declare::PORT_VARIABLE)),
        command,
        folder: process.cwd().map(Path::to_owned),
        managed_as: managers::managed_name(variable),
        in_other_network: os::in_other_network(id.pid),
        may_be_signalled: user == Uid::effective() || kill(id.pid, None) != Err(Errno::EPERM),
    })
}
