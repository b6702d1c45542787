//! Fills a private host with processes, and starts services in the middle of its table.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread::{self, JoinHandle};

use crate::support::*;

const LAST_PID: &str = "/proc/sys/kernel/ns_last_pid";
/// PIDs kept free in the middle of the table.
const GAP: u32 = 500;
/// One sleeper in this many has a JVM's command line, with a class path of 7 KB.
const SLEEPERS_A_JVM: usize = 20;

#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    pub sleepers: usize,
    /// Each has 10,000 connected sockets and 400 threads.
    pub hogs: usize,
}

pub struct Host {
    /// A copy that no other process runs, since start-stop-daemon matches by executable.
    pub service: String,
    gap: u32,
    pub folder: Folder,
    _others: Vec<Started>,
}

pub struct Service {
    pub pid: u32,
    /// Reaps it at once, as a peer that polls with `kill` needs, and gives its log.
    pub log: JoinHandle<String>,
}

impl Host {
    pub fn new(shape: Shape) -> Self {
        // Descriptors inherited from the terminal or the CI runner would differ from run to run.
        for descriptor in 3..1024 {
            unsafe { nix::libc::fcntl(descriptor, nix::libc::F_SETFD, nix::libc::FD_CLOEXEC) };
        }
        // Every real host has a listener that declares nothing, such as sshd.
        let mut others = vec![standin("listen=0.0.0.0:22")];
        let folder = Folder::new();
        let sleeper = compile(&folder, "sleeper", "-nostdlib -lc");
        let class_path = String::from_iter(
            (0..150)
                .map(|number| format!("/srv/worker/lib/spring-boot-module-{number}-3.5.16.jar:")),
        );
        let mut fill_half = || {
            others.extend(
                (0..shape.hogs / 2)
                    .map(|_| standin("listen=127.0.0.1:0 connections=5000 threads=400")),
            );
            for index in 0..shape.sleepers / 2 {
                let mut sleeper = Command::new(&sleeper);
                if index % SLEEPERS_A_JVM == 0 {
                    sleeper
                        .arg0("java")
                        .args(["-Xmx1g", "-cp", &class_path, "com.shop.Worker"]);
                }
                // They end with the PID namespace.
                #[allow(clippy::zombie_processes)]
                sleeper
                    .stdin(Stdio::null())
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap();
            }
        };
        fill_half();
        let gap = last_pid();
        set_last_pid(gap + GAP);
        fill_half();
        Self {
            service: folder.copy(&STANDIN, "service"),
            gap,
            folder,
            _others: others,
        }
    }

    pub fn start(&self, port: u16, behaviour: &str) -> Service {
        let end = last_pid();
        set_last_pid(self.gap);
        let arguments = format!("--server.port={port} listen=0.0.0.0:{port} {behaviour}");
        let mut child = command(&self.service, arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut output, mut log) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        output.read_line(&mut log).unwrap();
        set_last_pid(end);
        let pid = child.id();
        let log = thread::spawn(move || {
            child.wait().unwrap();
            output.read_to_string(&mut log).unwrap();
            log
        });
        Service { pid, log }
    }
}

/// Builds one of the benchmark's C programs into the folder, and returns its path.
pub fn compile(folder: &Folder, name: &str, flags: &str) -> String {
    let program = folder.path(name);
    succeed(&mut command(
        "cc",
        format!("-std=gnu23 -static -o {program} {ROOT}/tests/bench/{name}.c {flags}"),
    ));
    program
}

fn last_pid() -> u32 {
    fs::read_to_string(LAST_PID)
        .unwrap()
        .trim()
        .parse()
        .unwrap()
}

fn set_last_pid(pid: u32) {
    fs::write(LAST_PID, pid.to_string()).unwrap();
}
