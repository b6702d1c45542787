//! What may start a service again, and how to make it let go.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Process, User};

/// A process that may start the service again.
#[derive(Clone, Debug)]
pub struct Restarter {
    pub process: Arc<Process>,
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
    UserSystemd {
        unit: String,
        runtime_folder: PathBuf,
    },
    Supervisord {
        name: String,
        config: Option<PathBuf>,
    },
    /// `home` is absent if it is the one that gstop's caller has too.
    Pm2 {
        app: String,
        home: Option<PathBuf>,
    },
    Runit {
        folder: PathBuf,
    },
}
