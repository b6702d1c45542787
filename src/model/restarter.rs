//! What may start a service again, and how to make it let go.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Pid, Process, User, Variable};

/// The systemd service in which a process lives.
#[derive(Clone, Debug)]
pub struct Unit {
    pub name: String,
    /// Absent if systemd has not answered.
    pub state: Option<UnitState>,
}

/// What `systemctl show` says of a unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UnitState {
    pub main_pid: Pid,
    /// Whether it has a `Restart=` and is not being stopped.
    pub restarts: bool,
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
    /// Only where it certainly stops this service and nothing else.
    pub command: Option<StopCommand>,
    /// Its user, if that is not gstop's.
    pub other_user: Option<User>,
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
    Runit {
        folder: PathBuf,
    },
}
