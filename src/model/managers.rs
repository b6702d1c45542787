//! Programs that run or front other programs, and the commands that really stop what they run.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crate::model::command::{Command, Kind, printable};
use crate::model::snapshot::{INIT, Process, Snapshot};

/// Programs whose arguments are meant for another program, or are only text.
#[rustfmt::skip]
const CARRIERS: &[&str] = &[
    "grep", "egrep", "fgrep", "ugrep", "rg", "ag", "pgrep", "pkill", "awk", "gawk", "mawk", "sed", "xargs", "watch",
    "less", "tail", "tee", "echo", "vi", "vim", "nano", "git", "curl", "wget", "ssh", "sshpass", "autossh", "mosh",
    "tmux", "screen", "SCREEN", "script", "ansible", "docker", "docker-compose", "podman", "nerdctl", "ctr",
    "crictl", "kubectl", "oc", "helm", "sudo", "doas", "su", "runuser", "timeout", "time", "flock", "strace", "gdb",
    "unshare", "nsenter", "systemd-run", "start-stop-daemon", "pm2", "gstop",
];

#[rustfmt::skip]
const FORWARDERS: &[&str] = &[
    "docker-proxy", "dockerd", "rootlesskit", "com.docker.backend", "com.docker.vpnkit", "vpnkit", "rootlessport",
    "conmon", "slirp4netns", "pasta", "pasta.avx2", "gvproxy", "kube-proxy", "limactl", "OrbStack",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Systemd,
    Supervisord,
    Runit,
    Pm2,
    Forwarder,
}

/// A process that may start the service again, with the command that keeps it from doing so.
#[derive(Clone, Debug)]
pub struct Restarter {
    pub process: Arc<Process>,
    pub command: String,
}

impl Restarter {
    /// Ending a script leaves the instance that it last started running.
    pub fn script(script: &Arc<Process>, port: u16, any: bool) -> Self {
        let any = if any { " --any" } else { "" };
        Self {
            process: Arc::clone(script),
            command: format!("kill {} && gstop --if-running{any} {port}", script.id.pid),
        }
    }
}

pub fn is_carrier(command: &Command) -> bool {
    command.is_one_of(CARRIERS)
}

pub fn manager(command: &Command) -> Option<Manager> {
    let known: [(&[&str], Manager); 5] = [
        (&["systemd"], Manager::Systemd),
        (
            &["supervisord", "supervisor.supervisord"],
            Manager::Supervisord,
        ),
        (&["runsv"], Manager::Runit),
        (&["PM2", "pm2-runtime"], Manager::Pm2),
        (FORWARDERS, Manager::Forwarder),
    ];
    // As PID 1 systemd calls itself /sbin/init, and rootless helpers call themselves /proc/self/exe.
    let file = command
        .executable
        .as_deref()
        .and_then(Path::file_name)
        .and_then(|name| name.to_str())
        .unwrap_or("");
    known
        .into_iter()
        .find(|(names, _)| command.is_one_of(names) || names.contains(&file))
        .map(|(_, manager)| manager)
}

/// Picks the name that supervisord or pm2 gave a process out of its environment.
pub fn managed_name<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    if let Some(json) = variable("pm2_env") {
        let settings: serde_json::Value = serde_json::from_str(json).ok()?;
        return settings["name"].as_str().map(str::to_owned);
    }
    if variable("pm_id").is_some() {
        return variable("name").map(str::to_owned);
    }
    let (group, name) = (
        variable("SUPERVISOR_GROUP_NAME")?,
        variable("SUPERVISOR_PROCESS_NAME")?,
    );
    Some(if group == name {
        name.to_owned()
    } else {
        format!("{group}:{name}")
    })
}

/// The scripts and wrappers between a service and whatever started them, nearest first.
pub fn launchers<'a>(
    snapshot: &'a Snapshot,
    service: &'a Process,
) -> impl Iterator<Item = &'a Arc<Process>> {
    snapshot.ancestors(service).take_while(move |ancestor| {
        let command = &ancestor.command;
        let is_subshell = || {
            snapshot
                .parent(ancestor)
                .is_some_and(|parent| parent.command.words == command.words)
        };
        let is_script = command.kind == Kind::Shell
            && (command
                .arguments()
                .iter()
                .any(|argument| !argument.starts_with('-'))
                || is_subshell());
        let passes_port = service
            .claim
            .is_some_and(|claim| snapshot.declaration(ancestor, claim.port).is_some());
        // tmux and screen keep the arguments of their first session, and outlive it.
        (is_script || passes_port || command.is_one_of(&["npm", "yarn", "pnpm"]))
            && !command.is_one_of(&["tmux", "screen", "SCREEN"])
            && manager(command).is_none()
            && snapshot.own_line().all(|caller| caller.id != ancestor.id)
    })
}

/// The known supervisor that runs a service, directly or through launchers.
pub fn supervisor(snapshot: &Snapshot, service: &Process) -> Option<Restarter> {
    let child = launchers(snapshot, service)
        .last()
        .map_or(service, Arc::as_ref);
    let parent = snapshot.parent(child)?;
    let manager = manager(&parent.command)?;
    let name = child.managed_as.as_deref().map(quoted);
    // PID 1 is also the parent of every orphan, and those have no name from it.
    let name = || name.or_else(|| (parent.id.pid != INIT).then(|| "NAME".to_owned()));
    let command = match manager {
        Manager::Systemd => {
            let is_users = parent
                .command
                .arguments()
                .iter()
                .any(|argument| argument == "--user");
            let unit = quoted(snapshot.units.get(&child.id.pid)?);
            format!(
                "systemctl{} stop {unit}",
                if is_users { " --user" } else { "" }
            )
        }
        Manager::Supervisord => {
            format!(
                "supervisorctl{} stop {}",
                supervisord_config(parent).unwrap_or_default(),
                name()?
            )
        }
        Manager::Pm2 => format!("pm2 stop {}", name()?),
        Manager::Runit => {
            format!(
                "sv stop {}",
                parent
                    .folder
                    .as_deref()
                    .and_then(Path::to_str)
                    .map_or("NAME".to_owned(), quoted)
            )
        }
        Manager::Forwarder => return None,
    };
    Some(Restarter {
        process: Arc::clone(parent),
        command,
    })
}

/// How to free a port that a manager or PID 1 holds for someone else.
pub fn release_advice(snapshot: &Snapshot, holder: &Process, port: u16) -> String {
    match manager(&holder.command) {
        Some(Manager::Systemd) => {
            format!(
                "find the socket on port {port} with `systemctl list-sockets`, then run `systemctl stop` on it"
            )
        }
        Some(Manager::Supervisord) => format!(
            "run `supervisorctl{} stop NAME`, or `shutdown` if the port is its own",
            supervisord_config(holder).unwrap_or_default()
        ),
        Some(Manager::Pm2) => {
            let apps = snapshot
                .processes
                .values()
                .filter(|app| app.parent == Some(holder.id.pid));
            let names: BTreeSet<String> = apps
                .filter_map(|app| app.managed_as.as_deref().map(quoted))
                .collect();
            match Vec::from_iter(names).as_slice() {
                [name] => format!("run `pm2 stop {name}`"),
                _ => "find the app with `pm2 list`, then run `pm2 stop NAME`".to_owned(),
            }
        }
        Some(Manager::Forwarder) => {
            format!(
                "run `docker stop $(docker ps -q --filter publish={port})`, or the same with your container tool"
            )
        }
        Some(Manager::Runit) | None => {
            "stop it from outside, with `docker stop` or the host's service manager".to_owned()
        }
    }
}

/// supervisorctl reaches a supervisord that has its own configuration only through the same file.
fn supervisord_config(supervisord: &Process) -> Option<String> {
    let arguments: &[String] = supervisord.command.arguments();
    let path =
        arguments
            .iter()
            .enumerate()
            .find_map(|(index, argument)| match argument.as_str() {
                "-c" | "-nc" | "--configuration" => arguments.get(index + 1).map(String::as_str),
                other => other.strip_prefix("--configuration="),
            })?;
    let folder = supervisord.folder.as_deref().unwrap_or(Path::new(""));
    Some(format!(
        " -c {}",
        quoted(&folder.join(path).to_string_lossy())
    ))
}

/// People paste these commands into a root shell, so another process's text must stay one word.
fn quoted(text: &str) -> String {
    shlex::try_quote(&printable(text))
        .unwrap_or_default()
        .into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::snapshot::Pid;
    use crate::testing::Host;

    fn advice(supervisor_pid: i32, supervisor_line: &str, name: Option<&str>) -> Option<String> {
        let mut host = Host::new();
        host.add(supervisor_pid, 0, supervisor_line);
        host.add_with(20, supervisor_pid, "bash|start.sh", |script| {
            script.managed_as = name.map(str::to_owned)
        });
        host.add(21, 20, "java|-jar|app.jar");
        host.snapshot
            .units
            .extend(name.map(|name| (Pid::from_raw(20), name.to_owned())));
        supervisor(&host.snapshot, &host.snapshot.processes[&Pid::from_raw(21)])
            .map(|found| found.command)
    }

    #[test]
    fn advice_is_the_supervisors_own_command_with_the_name_as_one_word() {
        assert_eq!(
            advice(1, "systemd", Some("a.service")).unwrap(),
            "systemctl stop a.service"
        );
        assert_eq!(
            advice(10, "systemd|--user", Some("a.service")).unwrap(),
            "systemctl --user stop a.service"
        );
        assert_eq!(
            advice(10, "PM2 v6: God Daemon", Some("a; reboot")).unwrap(),
            "pm2 stop 'a; reboot'"
        );
    }

    #[test]
    fn an_orphan_of_pid_1_is_not_supervised() {
        assert_eq!(advice(1, "systemd", None), None);
        assert_eq!(advice(1, "python3|supervisord", None), None);
    }
}
