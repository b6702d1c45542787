//! What started a service, and the command that keeps it from doing so again. Pure.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::model::programs::{self, Manager};
use crate::model::{INIT, Process, Restarter, Selector, Snapshot, StopCommand, Variable};
use crate::report::Remedy;

/// The scripts and wrappers between a service and whatever started them, nearest first.
pub fn launchers<'a>(
    snapshot: &'a Snapshot,
    service: &Process,
    selector: Selector,
) -> impl Iterator<Item = &'a Arc<Process>> + use<'a> {
    snapshot.ancestors(service).take_while(move |ancestor| {
        let command = &ancestor.command;
        let passes_port = ancestor
            .declared_port()
            .is_some_and(|port| selector == Selector::Port(port));
        (ancestor.is_shell_script() || passes_port || programs::is_launcher(command))
            && !programs::is_multiplexer(command)
            && programs::manager(command).is_none()
            && !snapshot.is_self_or_ancestor(ancestor)
    })
}

/// A launcher as a restarter.
pub fn script(snapshot: &Snapshot, launcher: &Arc<Process>, needs_any: bool) -> Restarter {
    restarter(
        snapshot,
        launcher,
        Some(StopCommand::EndScript { needs_any }),
    )
}

/// The known supervisor that runs a service, directly or through launchers.
pub fn supervisor(snapshot: &Snapshot, service: &Process, selector: Selector) -> Option<Restarter> {
    let child = launchers(snapshot, service, selector)
        .last()
        .map_or(service, Arc::as_ref);
    let parent = snapshot.parent(child)?;
    let manager = programs::manager(&parent.command)?;
    let command = match manager {
        Manager::Systemd => systemd_command(snapshot, parent, child),
        Manager::Supervisord => supervisord_command(parent, child),
        Manager::Pm2 => pm2_name(child).map(|app| pm2_command(snapshot, parent, app)),
        Manager::Runit => parent
            .working_folder
            .clone()
            .map(|folder| StopCommand::Runit { folder }),
        Manager::Forwarder => return None,
    };
    // These two are also the parents of orphans, which they do not restart.
    let adopts_orphans = manager == Manager::Systemd || parent.id.pid == INIT;
    (command.is_some() || !adopts_orphans).then(|| restarter(snapshot, parent, command))
}

/// How to free a port that a manager or PID 1 holds for someone else.
pub fn release(snapshot: &Snapshot, holder: &Arc<Process>) -> Remedy {
    let kind = programs::manager(&holder.command);
    let children = snapshot
        .processes
        .values()
        .filter(|child| child.parent == holder.id.pid);
    let mut apps = children
        .map(|child| pm2_name(child))
        .collect::<BTreeSet<_>>();
    // With several apps, nothing shows which of them has the port.
    let only_app = if kind == Some(Manager::Pm2) && apps.len() == 1 {
        apps.pop_first().flatten()
    } else {
        None
    };
    let command = only_app.map(|app| pm2_command(snapshot, holder, app));
    Remedy::Manager {
        kind,
        restarter: restarter(snapshot, holder, command),
    }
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
        command,
        other_user: (!is_own).then(|| process.user.clone()),
    }
}

fn systemd_command(snapshot: &Snapshot, systemd: &Process, child: &Process) -> Option<StopCommand> {
    let unit = snapshot.units.get(&child.id.pid)?.clone();
    if !systemd.command.arguments().contains(&"--user") {
        return Some(StopCommand::Systemd { unit });
    }
    let usual = format!("/run/user/{}", systemd.user.id);
    let runtime_folder = systemd
        .environment
        .get(Variable::RuntimeFolder)
        .unwrap_or(&usual)
        .into();
    Some(StopCommand::UserSystemd {
        unit,
        runtime_folder,
    })
}

fn supervisord_command(supervisord: &Process, child: &Process) -> Option<StopCommand> {
    // supervisord gives each program a process group. An orphan has only inherited the names.
    if supervisord.id.pid == INIT && !child.stat.leads_job {
        return None;
    }
    let group = child.environment.get(Variable::SupervisordGroup)?;
    let program = child.environment.get(Variable::SupervisordProcess)?;
    let name = if group == program && is_plain_name(program) {
        program.to_owned()
    } else {
        format!("{group}:{program}")
    };
    Some(StopCommand::Supervisord {
        name,
        config: supervisord_config(supervisord),
    })
}

/// supervisorctl reaches a supervisord that has its own configuration only through the same file.
fn supervisord_config(supervisord: &Process) -> Option<PathBuf> {
    let arguments = supervisord.command.arguments();
    let path = arguments
        .iter()
        .enumerate()
        .find_map(|(index, argument)| match *argument {
            "-c" | "-nc" | "--configuration" => arguments.get(index + 1).copied(),
            other => other
                .strip_prefix("--configuration=")
                .or_else(|| other.strip_prefix("-c")),
        })?;
    Some(
        supervisord
            .working_folder
            .as_deref()
            .unwrap_or(Path::new(""))
            .join(path),
    )
}

/// The app's name or, if pm2 would read that as something else, its number.
fn pm2_name(app: &Process) -> Option<String> {
    let (name, id) = match app.environment.get(Variable::Pm2Settings) {
        Some(json) => {
            let settings = serde_json::from_str::<Value>(json).ok()?;
            (
                settings["name"].as_str()?.to_owned(),
                settings["pm_id"].as_u64()?.to_string(),
            )
        }
        None => (
            app.environment.get(Variable::Pm2Name)?.to_owned(),
            app.environment.get(Variable::Pm2Id)?.to_owned(),
        ),
    };
    Some(if is_plain_name(&name) { name } else { id })
}

fn pm2_command(snapshot: &Snapshot, daemon: &Process, app: String) -> StopCommand {
    let home = pm2_home(daemon);
    let is_usual = snapshot
        .own()
        .is_some_and(|own| own.user.id == daemon.user.id && pm2_home(own) == home);
    StopCommand::Pm2 {
        app,
        home: if is_usual { None } else { home },
    }
}

fn pm2_home(process: &Process) -> Option<PathBuf> {
    let set = process
        .environment
        .get(Variable::Pm2Home)
        .map(PathBuf::from);
    set.or_else(|| Some(Path::new(process.environment.get(Variable::Home)?).join(".pm2")))
}

/// False for what a supervisor's command takes for every program, a number, an option or a pattern.
fn is_plain_name(name: &str) -> bool {
    name != "all" && name.starts_with(char::is_alphabetic)
}
