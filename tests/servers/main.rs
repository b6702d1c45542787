//! gstop on real servers and supervisors: `cargo test --test servers -- --ignored`.
//!
//! Each test runs on a private host, where port 8080 is its own.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod kill;
mod launchers;
mod requests;
mod shapes;
mod signals;
mod supervisors;
mod systemd;
mod systemd_host;

use std::fmt::Display;
use std::process::Command;

use support::*;

const AS_NOBODY: &str = "setpriv --reuid nobody --regid nogroup --clear-groups";

/// A server that answers on port 8080, in a folder that has a copy of the fixtures.
struct Server {
    process: Started,
    folder: Folder,
    port: Port,
}

impl Server {
    fn start(script: impl Display) -> Self {
        Self::start_in(fixtures(), script)
    }

    fn start_in(folder: Folder, script: impl Display) -> Self {
        let port = Port::claim(8080).unwrap();
        let process = Started::new(&mut shell_in(&folder, script));
        until(
            std::fmt::from_fn(|out| write!(out, "an answer from:\n{}", process.output())),
            || {
                port.request("/")
                    .is_ok_and(|request| request.status() == Some(200))
            },
        );
        Self {
            process,
            folder,
            port,
        }
    }

    /// Requests that the server has begun on, and answers after `release`.
    fn slow_requests(&self, count: usize) -> Vec<Request> {
        self.port.requests_in_flight(&self.process, "/slow", count)
    }

    fn release(&self) {
        self.folder.write("release", "");
    }

    /// Runs a command with the server's folder as its home.
    fn run(&self, script: impl Display) -> Run {
        run(&mut shell_in(&self.folder, script))
    }
}

fn fixtures() -> Folder {
    let folder = Folder::new();
    succeed(&mut bash(format!("cp $FIXTURES/*.* {}", folder.path(""))));
    folder
}

fn shell_in(folder: &Folder, script: impl Display) -> Command {
    let mut shell = bash(script);
    shell
        .current_dir(folder.path(""))
        .env("HOME", folder.path(""))
        .env("PORT", "8080");
    shell
}
