//! What may start a service again, and how to make it let go.

use std::path::PathBuf;
use std::sync::Arc;

use super::programs::{self, Manager};
use super::{Pid, Process, User, Variable};

/// The systemd service in which a process lives.
#[derive(Clone, Debug)]
pub struct Unit {
    pub name: String,
    /// Absent if systemd has not been asked, or has not answered.
    pub state: Option<UnitState>,
}

/// What `systemctl show` says of a unit.
#[derive(Clone, Debug, Default)]
pub struct UnitState {
    /// Absent if systemd knows of no main process.
    pub main_pid: Option<Pid>,
    /// The values of `Restart=`, `ActiveState` and `SubState`.
    pub restart: String,
    pub active_state: String,
    pub sub_state: String,
}

impl UnitState {
    /// Whether systemd may answer a polite stop of this process with a restart.
    pub fn supervises(&self, pid: Pid) -> bool {
        matches!(
            self.restart.as_str(),
            "always" | "on-success" | "on-failure"
        ) && !self.is_stopping()
            && self
                .main_pid
                .map_or(self.sub_state == "running", |main| main == pid)
    }

    /// Whether only an unclean end, as by SIGKILL, makes systemd restart it.
    pub fn restarts_only_if_killed(&self) -> bool {
        matches!(self.restart.as_str(), "on-abnormal" | "on-abort")
    }

    /// Whether systemd is ending its processes.
    pub fn is_stopping(&self) -> bool {
        self.active_state == "deactivating"
    }

    /// Whether it is stopped, or will not be started again once it is.
    pub fn stays_down(&self) -> bool {
        self.restart == "no" || matches!(self.active_state.as_str(), "inactive" | "failed")
    }
}

/// The folder by which a user's systemd is reached. `None` for the system's.
pub fn user_runtime_folder(systemd: &Process) -> Option<PathBuf> {
    let usual = format!("/run/user/{}", systemd.user.id);
    let folder = systemd
        .environment
        .get(Variable::RuntimeFolder)
        .unwrap_or(&usual);
    systemd
        .command
        .arguments()
        .contains(&"--user")
        .then(|| folder.into())
}

/// A process that may start the service again.
#[derive(Clone, Debug)]
pub struct Restarter {
    pub process: Arc<Process>,
    /// Its own name for the service, such as that of a systemd unit.
    pub program: Option<String>,
    /// That unit's `Restart=`.
    pub setting: Option<String>,
    /// Only where it certainly stops this service and nothing else.
    pub command: Option<StopCommand>,
    /// Its user, if that is not gstop's.
    pub other_user: Option<User>,
}

impl Restarter {
    /// Whether it is a systemd that has not said whether it restarts the unit.
    pub fn is_silent_systemd(&self) -> bool {
        self.setting.is_none() && programs::manager(&self.process.command) == Some(Manager::Systemd)
    }
}

/// The command that makes a restarter let go of a service.
#[derive(Clone, Debug, PartialEq)]
pub enum StopCommand {
    /// Ending a script leaves the instance that it last started, which gstop then stops.
    EndScript {
        needs_any: bool,
    },
    Systemd {
        unit: String,
    },
    /// `runtime_folder` is absent if it is the one that gstop's caller has too.
    UserSystemd {
        unit: String,
        runtime_folder: Option<PathBuf>,
    },
    Supervisord {
        name: String,
        config: PathBuf,
    },
    /// `home` is absent if it is the one that gstop's caller has too.
    Pm2 {
        id: u64,
        home: Option<PathBuf>,
    },
    /// For runit, s6 and daemontools, which each keep a service in a folder.
    ServiceFolder {
        command: &'static str,
        folder: PathBuf,
    },
}
