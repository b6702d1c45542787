//! The signal on which each server finishes its work, and the one that hurries it.

use nix::sys::signal::Signal::{self, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGWINCH};

use super::Command;

/// How a program is asked to stop, unless `--signal` says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StopSignals {
    pub first: Signal,
    /// What it gets when a tenth of the timeout is left.
    pub last_call: Signal,
}

/// A server to which SIGTERM does not mean "finish your work, then exit".
pub struct Server {
    /// The file names of its executable, without a version.
    executables: &'static [&'static str],
    /// If other programs have that executable, the names that only this one has.
    names: &'static [&'static str],
    /// If other programs have that file name, the start of a library that only this one loads.
    pub library: Option<&'static str>,
    pub signals: StopSignals,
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
    // On SIGTERM it reloads.
    server(&["uwsgi", "uwsgi-core"], SIGINT, SIGINT),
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
}

impl Server {
    /// The server that a command runs, if its library bears that out.
    pub fn of(command: &Command) -> Option<&'static Self> {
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
                Some(SIGINT),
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
