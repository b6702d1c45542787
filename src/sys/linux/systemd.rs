//! Which unit a process is in, and what systemd says of a unit.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use crate::model::{Pid, Process, Uid, UnitState, user_runtime_folder};
use crate::sys::wait_readable;

/// The systemd service that the process is in.
pub fn unit_of(pid: Pid) -> Option<String> {
    service_in(&fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?).map(str::to_owned)
}

fn service_in(groups: &str) -> Option<&str> {
    let units = [":name=systemd:", "0::"]
        .into_iter()
        .filter_map(|hierarchy| {
            let (_, path) = groups.lines().find_map(|line| line.split_once(hierarchy))?;
            // A service may have groups of its own below it.
            path.rsplit('/')
                .find(|group| group.ends_with(".service") || group.ends_with(".scope"))
        });
    let service = units.take(1).find(|unit| unit.ends_with(".service"))?;
    // systemd puts `_` before a name that could clash with a controller's file.
    Some(service.strip_prefix('_').unwrap_or(service))
}

/// Asks one systemd about some of its units. Those that have no answer at `deadline` are left out.
pub fn ask_systemd(
    systemd: &Process,
    units: &[&str],
    deadline: Instant,
) -> BTreeMap<String, UnitState> {
    let answer = systemctl(systemd).and_then(|mut systemctl| {
        systemctl
            .args(["show", "--property=Id,MainPID,Restart,ActiveState", "--"])
            .args(units);
        let mut child = systemctl
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        let answer = read_before(child.stdout.take()?, deadline);
        // Not waited for, since one that hangs may not die either.
        let _ = child.kill();
        answer
    });
    answer
        .unwrap_or_default()
        .split("\n\n")
        .filter_map(parse_unit)
        .collect()
}

/// A user's systemd answers only that user, who must not get root's environment.
fn systemctl(systemd: &Process) -> Option<Command> {
    let mut command = Command::new("systemctl");
    if let Some(folder) = user_runtime_folder(systemd) {
        command
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("XDG_RUNTIME_DIR", folder).arg("--user");
        if systemd.user.id != Uid::effective() {
            command
                .uid(systemd.user.id.as_raw())
                .gid(super::status(systemd.id.pid)?.group);
        }
    }
    Some(command)
}

fn read_before(mut output: ChildStdout, deadline: Instant) -> Option<String> {
    let (mut text, mut buffer) = (Vec::new(), [0; 4096]);
    while wait_readable(
        &[output.as_fd()],
        deadline.checked_duration_since(Instant::now())?,
    )[0]
    {
        match output.read(&mut buffer).ok()? {
            0 => return String::from_utf8(text).ok(),
            length => text.extend(&buffer[..length]),
        }
    }
    None
}

fn parse_unit(block: &str) -> Option<(String, UnitState)> {
    let properties = BTreeMap::from_iter(block.lines().filter_map(|line| line.split_once('=')));
    let state = UnitState {
        main_pid: Pid::from_raw(properties.get("MainPID")?.parse().ok()?),
        restarts: *properties.get("Restart")? != "no"
            && *properties.get("ActiveState")? != "deactivating",
    };
    Some(((*properties.get("Id")?).to_owned(), state))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unit_is_the_innermost_service_and_a_scope_is_none() {
        for (groups, expected) in [
            ("0::/system.slice/a.service\n", Some("a.service")),
            (
                "0::/system.slice/_memory.service/payload\n",
                Some("memory.service"),
            ),
            (
                "1:name=systemd:/system.slice/a.service\n0::/\n",
                Some("a.service"),
            ),
            (
                "1:name=systemd:/\n0::/user@1.service/app.slice/a.service\n",
                Some("a.service"),
            ),
            (
                "0::/user.slice/user@1.service/app.slice/terminal.scope\n",
                None,
            ),
            ("0::/\n", None),
        ] {
            assert_eq!(service_in(groups), expected, "{groups}");
        }
    }

    #[test]
    fn a_unit_restarts_unless_it_says_no_or_is_being_stopped() {
        for (restart, state, restarts) in [
            ("on-failure", "active", true),
            ("no", "active", false),
            ("always", "deactivating", false),
        ] {
            let block = format!("Restart={restart}\nMainPID=7\nId=a.service\nActiveState={state}");
            assert_eq!(parse_unit(&block).unwrap().1.restarts, restarts);
        }
    }
}
