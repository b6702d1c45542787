//! Which unit a process is in, and what systemd says of a unit.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use crate::model::{Pid, PidChoice, Process, Uid, UnitState, user_runtime_folder};
use crate::sys::wait_readable;

/// How long systemd may take to answer.
const PATIENCE: Duration = Duration::from_secs(1);

/// The systemd service that the process is in.
pub fn unit_of(pid: Pid) -> Option<String> {
    service_in(&fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?).map(str::to_owned)
}

fn service_in(groups: &str) -> Option<&str> {
    let in_hierarchy = |name| groups.lines().find_map(|line| line.split_once(name));
    let mut paths = [":name=systemd:", "0::"]
        .into_iter()
        .filter_map(in_hierarchy);
    // A service may have groups of its own below it.
    let is_unit = |group: &&str| group.ends_with(".service") || group.ends_with(".scope");
    let unit = paths.find_map(|(_, path)| path.rsplit('/').find(is_unit));
    let service = unit.filter(|unit| unit.ends_with(".service"))?;
    // systemd puts `_` before a name that could clash with a controller's file.
    Some(service.trim_prefix('_'))
}

/// Asks one systemd about some of its units. Those that have no answer in time are left out.
pub fn ask_systemd(systemd: &Process, units: &[&str]) -> BTreeMap<String, UnitState> {
    let answer = systemctl(systemd).and_then(|mut systemctl| {
        systemctl
            .args([
                "show",
                "--property=Id,MainPID,Restart,ActiveState,SubState",
                "--",
            ])
            .args(units);
        let mut child = systemctl
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        let answer = read_before(child.stdout.take()?, Instant::now() + PATIENCE);
        // Not waited for, since one that hangs may not die either.
        let _ = child.kill();
        answer
    });
    let answer = answer.unwrap_or_default();
    answer.split("\n\n").filter_map(parse_unit).collect()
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
    while let Some(left) = deadline.checked_duration_since(Instant::now())
        && wait_readable(&[output.as_fd()], left)[0]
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
    let text = |name: &str| properties.get(name).map(|&value| value.to_owned());
    let state = UnitState {
        main_pid: PidChoice::parse(&text("MainPID")?),
        restart: text("Restart")?,
        active_state: text("ActiveState")?,
        sub_state: text("SubState")?,
    };
    Some((text("Id")?, state))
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
    fn a_unit_supervises_its_main_process_or_all_unless_a_polite_stop_is_final() {
        for (restart, main, active, sub, supervises) in [
            ("on-failure", 7, "active", "running", true),
            ("always", 8, "active", "running", false),
            ("always", 0, "active", "running", true),
            ("on-failure", 0, "active", "exited", false),
            ("on-abnormal", 7, "active", "running", false),
            ("no", 7, "active", "running", false),
            ("always", 7, "deactivating", "stop", false),
        ] {
            let block = format!(
                "Restart={restart}\nMainPID={main}\nId=a.service\nActiveState={active}\nSubState={sub}"
            );
            assert_eq!(
                parse_unit(&block).unwrap().1.supervises(Pid::from_raw(7)),
                supervises,
                "{block}"
            );
        }
    }
}
