//! Why a port is not stopped. Each message names the process and the next step.

use super::advice::{
    gstop, gstop_for, gstop_for_install, gstop_for_listener, stop_restarter, sudo_for,
};
use super::words::{restarter, span, why_spared};
use crate::cli::Settings;
use crate::model::programs::{self, Manager};
use crate::model::{
    Distrust, Doubt, INIT, KILL_WAIT, Polite, Process, Restarter, Selector, Socket, SocketState,
};
use crate::plan::{Holding, Reason, Spared};
use crate::report::{Failure, Remedy};

/// The wording of the failures of one selector.
pub struct Failures<'a> {
    pub settings: &'a Settings,
    pub selector: Selector,
}

impl Failures<'_> {
    /// One failure as a sentence.
    pub fn describe(&self, failure: &Failure) -> String {
        let again = gstop(self.settings, self.selector);
        match failure {
            Failure::Denied(process) => {
                format!(
                    "no permission to stop {process}, which belongs to user {}; run `sudo {again}`",
                    process.user.name
                )
            }
            Failure::Refused(spared) => self.refused(spared),
            Failure::TimedOut(process) | Failure::StillClosing(process)
                if self.settings.policy.polite == Polite::Nothing =>
            {
                format!(
                    "{process} still runs at the timeout; gstop only waited, as --signal 0 asks"
                )
            }
            Failure::StillClosing(process) => format!(
                "{process} is still shutting down, and gstop may not kill it: it has closed its \
                 ports, so nothing proves that it was this service; if it was, run `{}`",
                gstop_for(self.settings, process)
            ),
            Failure::TimedOut(process) => format!(
                "{process} still runs at the timeout; {}, or end it with `kill -KILL {}`",
                self.how_to_wait(process),
                process.id.pid
            ),
            Failure::SurvivedKill(process) => survived_kill(process),
            Failure::Interrupted(Some(process)) => format!(
                "interrupted while {process} is still running; {}",
                self.how_to_wait(process)
            ),
            Failure::Interrupted(None) => {
                format!(
                    "interrupted before gstop could confirm the stop; see what runs with `{again} --dry-run`"
                )
            }
            Failure::ScanFailed(error) => error.clone(),
            Failure::Supervised(supervisor) => format!(
                "the service has exited, but {}",
                self.supervised(supervisor)
            ),
            Failure::OlderCopy(process) => format!(
                "another copy, {process}, still has connections on the port; {}",
                self.how_to_wait(process)
            ),
            Failure::CameBack {
                process,
                parent,
                restarter,
            } => self.came_back(process, parent.as_deref(), restarter.as_ref()),
            Failure::Held {
                holder,
                socket,
                remedy,
            } => format!("{holder} {}{}", holds(socket), self.remedy(remedy, holder)),
            Failure::HeldByUnknown { holding, is_root } => self.held_by_unknown(holding, *is_root),
        }
    }

    fn refused(&self, spared: &Spared) -> String {
        let process = &spared.process;
        if let (Reason::Supervised, Some(supervisor)) = (spared.reason, &spared.supervisor) {
            return format!("did not stop {process}: {}", self.supervised(supervisor));
        }
        let next = match spared.reason {
            Reason::SeveralInstalls => format!(
                "to stop this one, run `{}`",
                gstop_for_install(self.settings, process)
            ),
            Reason::UntrustedPidFile(Distrust::Stale) => {
                "add --name to say which program it should be, or remove the file".to_owned()
            }
            Reason::Uncertain(Doubt::HiddenFolder) if !process.may_be_signalled => {
                format!("run `sudo {}`", gstop(self.settings, self.selector))
            }
            Reason::UntrustedPidFile(_) | Reason::Uncertain(_) => format!(
                "if it is the right process, run `{}`",
                gstop_for(self.settings, process)
            ),
            _ => "check the PID".to_owned(),
        };
        let why = why_spared(spared.reason, process, self.settings);
        format!("did not stop {process}: {why}; {next}")
    }

    fn how_to_wait(&self, process: &Process) -> String {
        let mut settings = self.settings.clone();
        settings.policy.polite = Polite::Nothing;
        // These say nothing where no signal is sent.
        (settings.policy.may_kill, settings.fail_on_kill) = (true, false);
        format!("wait for it with `{}`", gstop_for(&settings, process))
    }

    fn came_back(
        &self,
        process: &Process,
        parent: Option<&Process>,
        restarter: Option<&Restarter>,
    ) -> String {
        let parent = parent.map_or_else(|| format!("PID {}", process.parent), Process::to_string);
        let stop = |restarter| stop_restarter(restarter, self.settings, self.selector);
        let next = match restarter.and_then(stop) {
            Some(command) => format!("run `{command}`"),
            None => "stop what starts it, then run gstop again".to_owned(),
        };
        format!("{process} has taken the service's place, as a child of {parent}; {next}")
    }

    fn held_by_unknown(&self, holding: &Holding, is_root: bool) -> String {
        let Holding { socket, owner, .. } = holding;
        let owner = owner.as_ref().map_or("another user".to_owned(), |owner| {
            format!("user {}", owner.name)
        });
        let next = if is_root {
            "no process that gstop can read holds it: \
             look in another container or on the host, with `ss -tanp`"
                .to_owned()
        } else {
            format!(
                "its process cannot be read: run `sudo {}`",
                gstop(self.settings, self.selector)
            )
        };
        format!("a socket of {owner} {}, and {next}", holds(socket))
    }

    /// The rest of a sentence that has named the holder and its socket.
    fn remedy(&self, remedy: &Remedy, holder: &Process) -> String {
        let reason = match remedy {
            Remedy::Pick => {
                let command = gstop_for_listener(self.settings, self.selector, holder);
                let port = self.selector.port().unwrap_or_default();
                return format!(
                    ", but was not started with --server.port={port}; stop it with `{command}`"
                );
            }
            Remedy::Supervisor(supervisor) => return format!(": {}", self.supervised(supervisor)),
            Remedy::ByHand(reason) => *reason,
        };
        let command = match reason {
            Reason::OtherName => gstop_for(self.settings, holder),
            _ => format!("{}kill {}", sudo_for(holder), holder.id.pid),
        };
        let next = match reason {
            Reason::Manager => self.how_to_find(programs::manager(&holder.command)),
            _ => format!("if it should stop, run `{command}`"),
        };
        let why = why_spared(reason, holder, self.settings);
        format!(", and gstop leaves it alone because {why}; {next}")
    }

    /// A supervisor signals only its own child, and so may leave a wrapped JVM behind.
    fn supervised(&self, supervisor: &Restarter) -> String {
        let stop = match stop_restarter(supervisor, self.settings, self.selector) {
            Some(command) => format!("run `{command}`"),
            None => "stop it there".to_owned(),
        };
        format!(
            "{}, and may start it again; {stop}, then run gstop again",
            restarter(supervisor)
        )
    }

    /// A command that only looks, for when gstop cannot tell what a manager holds the port for.
    fn how_to_find(&self, manager: Option<Manager>) -> String {
        let port = self.selector.port().unwrap_or_default();
        match manager {
            Some(Manager::Systemd) => {
                "find the socket with `systemctl list-sockets`, and stop that".to_owned()
            }
            Some(Manager::Supervisord) => {
                "find the program with `supervisorctl status`, and stop that".to_owned()
            }
            Some(Manager::Pm2) => "find the app with `pm2 list`, and stop that".to_owned(),
            Some(Manager::Forwarder) => {
                format!(
                    "find the container with `docker ps --filter publish={port}` or your \
                     container tool, and stop that"
                )
            }
            Some(Manager::ServiceFolder(_)) | None => {
                "stop it from outside, with `docker stop` or the host's service manager".to_owned()
            }
        }
    }
}

fn holds(socket: &Socket) -> String {
    match socket.state {
        SocketState::Listening => format!("listens on {}", socket.local),
        SocketState::Bound => format!("is bound to {}", socket.local),
        _ => format!("still has a connection on {}", socket.local),
    }
}

fn survived_kill(process: &Process) -> String {
    if process.id.pid == INIT {
        return format!(
            "{process} is this container's PID 1, which cannot be killed from inside; \
             run `docker stop` on the host"
        );
    }
    format!(
        "{process} is still there {} after SIGKILL; it may be frozen, \
         traced or stuck on a disk or mount: see `ps -o stat,wchan -p {}`",
        span(KILL_WAIT),
        process.id.pid
    )
}
