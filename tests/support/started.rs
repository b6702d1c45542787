//! Processes that a test started, and what the stand-ins among them have logged.

use std::fmt;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Instant;

use nix::sys::signal::{SigHandler, Signal, kill, killpg, signal};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::{Run, spawn, until};

/// A process group that the test started, killed on drop.
pub struct Started {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    began: Instant,
}

impl Started {
    pub fn new(command: &mut Command) -> Self {
        Self::with(command, |_| {})
    }

    /// `redirect` has the last word on the standard streams.
    pub fn with(command: &mut Command, redirect: impl FnOnce(&mut Command)) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let append = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        command
            .stdin(Stdio::null())
            .stdout(append(&stdout))
            .stderr(append(&stderr))
            .process_group(0);
        // The suite itself may run as a background job, with these ignored.
        let restore = || {
            [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP]
                .iter()
                .try_for_each(|&each| unsafe { signal(each, SigHandler::SigDfl) }.map(drop))
        };
        redirect(unsafe { command.pre_exec(move || Ok(restore()?)) });
        let began = Instant::now();
        Self {
            child: spawn(command),
            stdout,
            stderr,
            began,
        }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    pub fn output(&self) -> String {
        self.stdout() + &self.stderr()
    }

    #[track_caller]
    pub fn until_says(&self, text: &str, times: usize) -> &Self {
        until(
            fmt::from_fn(|out| write!(out, "{times} of {text:?} in:\n{}", self.output())),
            || self.output().matches(text).count() >= times,
        );
        self
    }

    /// Waits for `count` stand-ins in this group.
    #[track_caller]
    pub fn ready(self, count: usize) -> Self {
        self.until_says(" ready\n", count);
        self
    }

    /// The stand-ins that have logged `event`, in that order.
    pub fn logged(&self, event: &str) -> Vec<i32> {
        self.stdout()
            .lines()
            .filter_map(|line| line.strip_suffix(event)?.trim().parse().ok())
            .collect()
    }

    /// The stand-ins in this group but for its leader.
    pub fn children(&self) -> Vec<i32> {
        self.logged("ready")
            .into_iter()
            .filter(|&pid| pid != self.pid())
            .collect()
    }

    pub fn signals_to(&self, pid: i32) -> Vec<String> {
        self.stdout()
            .lines()
            .filter_map(|line| Some(line.strip_prefix(&format!("{pid} got "))?.to_owned()))
            .collect()
    }

    pub fn signal(&self, signal: Signal) {
        send(self.pid(), signal);
    }

    /// Lets a stand-in that was told to `hang` finish.
    pub fn release(&self) {
        self.signal(Signal::SIGUSR1);
    }

    #[track_caller]
    pub fn assert_stopped_gracefully(&self) {
        assert_eq!(self.signals_to(self.pid()), ["SIGTERM"]);
        assert!(
            self.logged("done").contains(&self.pid()) && !is_alive(self.pid()),
            "{}",
            self.output()
        );
    }

    #[track_caller]
    pub fn assert_untouched(&self) {
        self.assert_spared(self.pid());
    }

    /// The pong proves that the stand-in lives, and has handled every signal sent before.
    #[track_caller]
    pub fn assert_spared(&self, pid: i32) {
        assert!(is_alive(pid), "PID {pid} is gone:\n{}", self.output());
        let pong = format!("{pid} pong");
        let pongs = self.stdout().matches(&pong).count();
        send(pid, Signal::SIGUSR2);
        until("a pong", || {
            self.stdout().matches(&pong).count() > pongs || !is_alive(pid)
        });
        assert!(is_alive(pid), "PID {pid} has died:\n{}", self.output());
        assert_eq!(self.signals_to(pid), [""; 0]);
    }

    pub fn is_running(&self) -> bool {
        is_alive(self.pid())
    }

    /// Waits for the leader's exit. It is reaped only on drop, so its ID goes on naming the group.
    #[track_caller]
    pub fn finish(&self) -> Run {
        use rustix::process::{WaitId, WaitIdOptions, waitid};
        use std::os::unix::process::ExitStatusExt;
        let mut status = None;
        until(
            fmt::from_fn(|out| write!(out, "an exit after:\n{}", self.output())),
            || {
                let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
                status = waitid(
                    WaitId::Pid(rustix::process::Pid::from_child(&self.child)),
                    options,
                )
                .unwrap();
                status.is_some()
            },
        );
        let status = status.unwrap();
        let status = ExitStatus::from_raw(
            status
                .terminating_signal()
                .or(status.exit_status().map(|code| code << 8))
                .unwrap(),
        );
        Run {
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
            elapsed: self.began.elapsed(),
        }
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.pid()), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}

pub fn send(pid: i32, signal: Signal) {
    kill(Pid::from_raw(pid), signal).unwrap();
}

pub fn is_alive(pid: i32) -> bool {
    let (mut system, pid) = (
        sysinfo::System::new().unwrap(),
        sysinfo::Pid::from(pid as usize),
    );
    system.refresh_processes_specifics(
        sysinfo::ProcessesToUpdate::Some(&[pid]),
        true,
        sysinfo::ProcessRefreshKind::nothing().without_tasks(),
    );
    system.process(pid).is_some_and(|process| {
        !matches!(
            process.status(),
            sysinfo::ProcessStatus::Zombie | sysinfo::ProcessStatus::Dead
        )
    })
}
