//! Which supervisor runs a service, and the command that stops it there.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::model::programs::{self, Manager};
use crate::model::{
    INIT, Process, Restarter, Snapshot, StopCommand, Variable, user_runtime_folder,
};

const CONFIG_PREFIXES: [&str; 3] = ["--configuration=", "--config=", "-c"];

/// A supervisor's name for a service, and the command that stops it and no other.
type Control = (Option<String>, Option<StopCommand>);

/// The supervisor that is known, before any signal, to have the service in its care.
///
/// A process that only lives in a unit, as a job of cron does, is not in systemd's.
pub fn supervisor(snapshot: &Snapshot, service: &Process) -> Option<Restarter> {
    let (_, child) = snapshot.manager_above(service)?;
    let mut line = snapshot
        .launchers(service)
        .map(Arc::as_ref)
        .chain([service]);
    let is_supervised = snapshot.units.get(&child.id.pid).is_none_or(|unit| {
        let state = unit.state.as_ref();
        state.is_some_and(|state| line.any(|process| state.supervises(process.id.pid)))
    });
    (is_supervised && snapshot.is_top_launcher(child, service))
        .then(|| nearest(snapshot, service))?
}

/// The nearest supervisor above the service, whatever is in between.
pub fn nearest(snapshot: &Snapshot, service: &Process) -> Option<Restarter> {
    let (parent, child) = snapshot.manager_above(service)?;
    let unit = snapshot.units.get(&child.id.pid);
    let (program, command) = match programs::manager(&parent.command)? {
        Manager::Systemd => systemd(snapshot, parent, &unit?.name),
        Manager::Supervisord => supervisord(parent, child)?,
        Manager::Pm2 => pm2(snapshot, parent, child)?,
        Manager::ServiceFolder(command) => {
            // Someone's own script may be called `supervise` too.
            let folder = parent
                .working_folder
                .clone()
                .filter(|_| !parent.command.has_script());
            (
                None,
                folder.map(|folder| StopCommand::ServiceFolder { command, folder }),
            )
        }
        Manager::Forwarder => return None,
    };
    Some(Restarter {
        program,
        setting: unit.and_then(|unit| Some(unit.state.as_ref()?.restart.clone())),
        ..restarter(snapshot, parent, command)
    })
}

/// A process as a restarter, with or without a command.
pub fn restarter(
    snapshot: &Snapshot,
    process: &Arc<Process>,
    command: Option<StopCommand>,
) -> Restarter {
    let is_own = snapshot
        .own()
        .is_some_and(|own| own.user.id == process.user.id);
    Restarter {
        process: Arc::clone(process),
        program: None,
        setting: None,
        command,
        other_user: (!is_own).then(|| process.user.clone()),
    }
}

fn systemd(snapshot: &Snapshot, systemd: &Process, unit: &str) -> Control {
    let name = unit.to_owned();
    let command = match user_runtime_folder(systemd) {
        None => StopCommand::Systemd { unit: name },
        folder => StopCommand::UserSystemd {
            unit: name,
            runtime_folder: unless_usual(snapshot, systemd, folder, |own| {
                Some(own.environment.get(Variable::RuntimeFolder)?.into())
            }),
        },
    };
    (Some(unit.to_owned()), Some(command))
}

fn supervisord(supervisord: &Process, child: &Process) -> Option<Control> {
    // As PID 1 it adopts orphans too, but gives a process group only to its own programs.
    let leads_job = child.stat.group == child.id.pid.as_raw() && supervisord.runs_as_job(child);
    if supervisord.id.pid == INIT && !leads_job {
        return None;
    }
    let group = child.environment.get(Variable::SupervisordGroup);
    let program = child.environment.get(Variable::SupervisordProcess);
    // With its group, no name is taken for `all` or for an option.
    let name = group.zip(program).map(|(group, program)| {
        let is_plain =
            group == program && program != "all" && program.starts_with(char::is_alphabetic);
        if is_plain {
            program.to_owned()
        } else {
            format!("{group}:{program}")
        }
    });
    let known = name.clone().zip(supervisord_config(supervisord));
    let command = known.map(|(name, config)| StopCommand::Supervisord { name, config });
    Some((name, command))
}

/// supervisorctl needs the same file. Only an absolute path says for certain which that is.
fn supervisord_config(supervisord: &Process) -> Option<PathBuf> {
    let arguments = supervisord.command.arguments();
    let value = |index: usize| match arguments[index] {
        "-c" | "-nc" | "--config" | "--configuration" => arguments.get(index + 1).copied(),
        argument => CONFIG_PREFIXES
            .iter()
            .find_map(|prefix| argument.strip_prefix(prefix)),
    };
    let path = (0..arguments.len()).rev().find_map(value)?;
    Path::new(path).is_absolute().then(|| path.into())
}

/// Several apps can have one name, so the command has the app's number.
fn pm2(snapshot: &Snapshot, daemon: &Process, app: &Process) -> Option<Control> {
    let settings = app.environment.get(Variable::Pm2Settings);
    let id = match settings.map(serde_json::from_str::<Value>) {
        Some(settings) => settings.ok().and_then(|json| json["pm_id"].as_u64()),
        None => app
            .environment
            .get(Variable::Pm2Id)
            .and_then(|id| id.parse().ok()),
    };
    let home = unless_usual(snapshot, daemon, pm2_home(daemon), pm2_home);
    let command = id
        .filter(|_| pm2_home(daemon).is_some())
        .map(|id| StopCommand::Pm2 { id, home });
    // As PID 1 it adopts orphans too.
    (command.is_some() || daemon.id.pid != INIT).then_some((None, command))
}

fn pm2_home(process: &Process) -> Option<PathBuf> {
    let path = |variable| process.environment.get(variable).map(PathBuf::from);
    path(Variable::Pm2Home).or_else(|| Some(path(Variable::Home)?.join(".pm2")))
}

/// The folder of a user's manager, unless gstop's caller would reach that manager without it.
fn unless_usual(
    snapshot: &Snapshot,
    manager: &Process,
    folder: Option<PathBuf>,
    folder_of: fn(&Process) -> Option<PathBuf>,
) -> Option<PathBuf> {
    let own = snapshot.own().filter(|own| own.user.id == manager.user.id);
    folder.filter(|folder| own.and_then(|own| folder_of(own)).as_ref() != Some(folder))
}
