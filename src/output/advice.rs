//! The commands that gstop suggests.

use std::path::Path;

use super::words::span;
use crate::cli::{DEFAULT_INTERVAL, DEFAULT_TIMEOUT, Settings};
use crate::model::text::printable;
use crate::model::{Name, PidChoice, Polite, Process, Query, Restarter, Selector, StopCommand};

/// A gstop command for one selector, with every flag of `settings` that bears on the stop.
pub fn gstop(settings: &Settings, selector: Selector) -> String {
    let Settings { query, policy, .. } = settings;
    let signal = match policy.polite {
        Polite::Usual => None,
        Polite::Given(signal) => Some(signal.as_str()),
        Polite::Nothing => Some("0"),
    };
    let (name, folder) = (query.name.as_ref(), query.folder.as_ref());
    let dumps = settings.dump_folder.as_deref();
    let words = [
        Some("gstop".to_owned()),
        name.map(|name| format!("--name {}", quoted(&name.to_string()))),
        folder.map(|folder| format!("--dir {}", quoted_path(&folder.written))),
        query.pid.as_ref().and_then(|choice| match &choice.file {
            Some(file) => Some(format!("--pidfile {}", quoted_path(&file.path))),
            None => Some(format!("--pid {}", choice.pid?)),
        }),
        query.any.then(|| "--any".to_owned()),
        query.tree.then(|| "--tree".to_owned()),
        (query.ignores_supervisor && policy.polite != Polite::Nothing)
            .then(|| "--ignore-supervisor".to_owned()),
        signal.map(|signal| format!("--signal {signal}")),
        // Spelled out even if it came from GSTOP_TIMEOUT, which sudo would drop.
        (policy.timeout != DEFAULT_TIMEOUT).then(|| format!("--timeout {}", span(policy.timeout))),
        (policy.interval != DEFAULT_INTERVAL)
            .then(|| format!("--interval {}", policy.interval.as_secs_f64())),
        (!policy.may_kill).then(|| "--no-kill".to_owned()),
        settings.fail_on_kill.then(|| "--fail-on-kill".to_owned()),
        settings.if_running.then(|| "--if-running".to_owned()),
        (!settings.settle.is_zero()).then(|| format!("--settle {}", span(settings.settle))),
        dumps.map(|folder| format!("--dump {}", quoted_path(folder))),
        selector.port().map(|port| port.to_string()),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// The same command after a change to its query, with `sudo` if that needs it to signal `process`.
pub fn gstop_with(
    settings: &Settings,
    selector: Selector,
    process: &Process,
    change: impl FnOnce(&mut Query),
) -> String {
    let mut changed = settings.clone();
    change(&mut changed.query);
    let only_waits = settings.policy.polite == Polite::Nothing;
    let sudo = if only_waits { "" } else { sudo_for(process) };
    format!("{sudo}{}", gstop(&changed, selector))
}

/// The same command for one process, and no other.
pub fn gstop_for(settings: &Settings, process: &Process) -> String {
    gstop_with(settings, Selector::Program, process, |query| {
        (query.name, query.folder, query.any) = (None, None, false);
        query.pid = Some(PidChoice::of(process.id.pid));
    })
}

/// The narrowest command for a listener that does not declare the port. `--any` stops whoever is there.
pub fn gstop_for_listener(settings: &Settings, selector: Selector, process: &Process) -> String {
    let name = Name::of_undeclared(process);
    gstop_with(settings, selector, process, |query| {
        query.any = name.is_none();
        query.name = name.or(query.name.take());
    })
}

/// The same command for the install that a process runs from.
pub fn gstop_for_install(settings: &Settings, process: &Process) -> String {
    let path = || {
        let path = process
            .known_folder()?
            .written
            .join(process.command.own_name());
        let path = path.to_str()?;
        path.parse::<Name>()
            .ok()
            .filter(|_| printable(path) == path && !path.contains('*'))
    };
    match path() {
        Some(path) => gstop_with(settings, Selector::Program, process, |query| {
            query.name = Some(path)
        }),
        None => gstop_for(settings, process),
    }
}

/// The command that makes a restarter let go of the service, if gstop knows one.
pub fn stop_restarter(
    restarter: &Restarter,
    settings: &Settings,
    selector: Selector,
) -> Option<String> {
    let sudo = sudo_for(&restarter.process);
    // A user's own manager answers only that user, at the address that this variable gives.
    let as_owner = |variable: &str, folder: Option<&Path>| {
        let user = restarter
            .other_user
            .as_ref()
            .map(|user| format!("sudo -u {} ", user_word(&user.name)));
        let setting = folder.map(|folder| format!("env {variable}={} ", quoted_path(folder)));
        user.unwrap_or_default() + &setting.unwrap_or_default()
    };
    Some(match restarter.command.as_ref()? {
        StopCommand::EndScript { needs_any } => {
            let settings = Settings {
                if_running: true,
                ..settings.clone()
            };
            let again = gstop_with(&settings, selector, &restarter.process, |query| {
                query.any |= needs_any
            });
            format!("{sudo}kill {} && {again}", restarter.process.id.pid)
        }
        StopCommand::Systemd { unit } => format!("{sudo}systemctl stop {}", quoted(unit)),
        StopCommand::UserSystemd {
            unit,
            runtime_folder,
        } => format!(
            "{}systemctl --user stop {}",
            as_owner("XDG_RUNTIME_DIR", runtime_folder.as_deref()),
            quoted(unit)
        ),
        StopCommand::Supervisord { name, config } => format!(
            "{sudo}supervisorctl -c {} stop {}",
            quoted_path(config),
            quoted(name)
        ),
        StopCommand::Pm2 { id, home } => {
            format!("{}pm2 stop {id}", as_owner("PM2_HOME", home.as_deref()))
        }
        StopCommand::ServiceFolder { command, folder } => {
            format!("{sudo}{command} {}", quoted_path(folder))
        }
    })
}

/// What a command that signals the process has to start with.
pub fn sudo_for(process: &Process) -> &'static str {
    if process.may_be_signalled {
        ""
    } else {
        "sudo "
    }
}

/// sudo takes a user with no name as `#1000`.
fn user_word(name: &str) -> String {
    let prefix = if name.parse::<u32>().is_ok() { "#" } else { "" };
    quoted(&format!("{prefix}{name}"))
}

/// People paste these commands into a root shell, so another process's text must stay one word.
fn quoted(text: &str) -> String {
    shlex::try_quote(&printable(text))
        .unwrap_or_default()
        .into_owned()
}

fn quoted_path(path: &Path) -> String {
    quoted(&path.to_string_lossy())
}
