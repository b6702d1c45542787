//! How a process takes signals, and which ones ask it to stop.

use std::collections::BTreeSet;

use nix::sys::signal::Signal::{self, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGWINCH};

use super::Command;

/// How a process takes each signal.
#[derive(Clone, Copy, Debug, Default)]
pub struct SignalMasks {
    pub pending: u64,
    pub blocked: u64,
    pub ignored: u64,
    /// Absent where the platform does not tell.
    pub caught: Option<u64>,
    /// Whether it is the first process of its PID namespace, which has no default actions.
    pub is_init: bool,
}

impl SignalMasks {
    /// Whether it has a handler for the signal.
    pub fn catches(&self, signal: Signal) -> bool {
        self.caught.is_some_and(|caught| has(caught, signal))
    }

    /// Whether it has a handler for the signal, or the platform does not tell.
    pub fn may_catch(&self, signal: Signal) -> bool {
        self.caught.is_none_or(|caught| has(caught, signal))
    }

    /// Whether it is known to have no handler at all, and no thread that waits for a signal.
    pub fn handles_none(&self) -> bool {
        self.caught == Some(0) && self.blocked == 0
    }

    /// Whether the signal has been sent and not yet taken.
    pub fn has_pending(&self, signal: Signal) -> bool {
        has(self.pending, signal)
    }

    /// Whether the signal would be dropped unseen. A blocked one is kept for `sigwait`.
    pub fn ignores(&self, signal: Signal) -> bool {
        let is_dropped = has(self.ignored, signal) || (self.is_init && !self.catches(signal));
        is_dropped && !has(self.blocked, signal)
    }
}

fn has(mask: u64, signal: Signal) -> bool {
    mask >> (signal as i32 - 1) & 1 == 1
}

/// How a program is asked to stop, unless `--signal` says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StopSignals {
    pub first: Signal,
    /// What it gets when a tenth of the timeout is left, or at once if `first` makes it reload.
    pub last_call: Signal,
}

/// A server to which SIGTERM does not mean "finish your work, then exit".
struct Server {
    /// The file names of its executable, without a version.
    executables: &'static [&'static str],
    /// If other programs have that executable, the names that only this one has.
    names: &'static [&'static str],
    /// If other programs have that file name, the start of a library that only this one loads.
    library: Option<&'static str>,
    signals: StopSignals,
}

#[rustfmt::skip]
const SERVERS: &[Server] = &[
    server(&["nginx", "nginx-debug", "php-fpm"], SIGQUIT, SIGTERM),
    Server { names: &["unicorn", "unicorn_rails"], ..server(&["ruby"], SIGQUIT, SIGTERM) },
    // BusyBox has an httpd too.
    Server { library: Some("libapr-1."), ..server(&["apache", "httpd"], SIGWINCH, SIGTERM) },
    server(&["haproxy"], SIGUSR1, SIGTERM),
    // On SIGTERM it waits for idle clients.
    server(&["postgres"], SIGTERM, SIGINT),
    // On SIGTERM it drains if it is set up to, and else reloads.
    server(&["uwsgi", "uwsgi-core"], SIGTERM, SIGINT),
];

const fn server(executables: &'static [&'static str], first: Signal, last_call: Signal) -> Server {
    Server {
        executables,
        names: &[],
        library: None,
        signals: StopSignals { first, last_call },
    }
}

impl StopSignals {
    /// Those of any other program.
    pub const USUAL: Self = Self {
        first: SIGTERM,
        last_call: SIGTERM,
    };

    /// A server's own signals, if it certainly is that server and is ready for them.
    pub fn of(
        command: &Command,
        masks: SignalMasks,
        mapped_files: impl Fn() -> BTreeSet<String>,
    ) -> Self {
        let has_loaded = |library| mapped_files().iter().any(|file| file.starts_with(library));
        let is_ready_for = |signal| masks.may_catch(signal) || has(masks.blocked, signal);
        Server::of(command)
            .filter(|server| is_ready_for(server.signals.first))
            .filter(|server| server.library.is_none_or(has_loaded))
            .map_or(Self::USUAL, |server| server.signals)
    }
}

impl Server {
    /// The server that a command runs, if its library bears that out.
    fn of(command: &Command) -> Option<&'static Self> {
        let file = command
            .executable_name()?
            .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        SERVERS.iter().find(|server| {
            server.executables.contains(&file)
                && (server.names.is_empty() || command.is_one_of(server.names))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::command_of;

    #[test]
    fn a_server_is_known_by_its_executable_and_not_by_a_name_that_it_takes() {
        for (executable, line, expected) in [
            (
                "/usr/sbin/php-fpm8.2",
                "php-fpm: master process",
                Some(SIGQUIT),
            ),
            (
                "/usr/bin/ruby3.1",
                "unicorn master -c app.rb",
                Some(SIGQUIT),
            ),
            ("/usr/bin/ruby3.1", "puma 6.4.0", None),
            (
                "/usr/bin/uwsgi-core",
                "uwsgi_python3|--master",
                Some(SIGTERM),
            ),
            ("/bin/busybox", "httpd|-f", None),
            ("/usr/bin/node", "haproxy", None),
            ("/bin/bash", "bash|/etc/init.d/haproxy", None),
            ("/usr/bin/haproxy_exporter", "haproxy_exporter", None),
        ] {
            let server = Server::of(&command_of(executable, line));
            assert_eq!(
                server.map(|server| server.signals.first),
                expected,
                "{line}"
            );
        }
    }
}
