//! What the test binaries share: owned ports, owned processes, and runs of gstop.

// Each binary uses its own part of this.
#![allow(dead_code)]

use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

pub use nix::sys::signal::Signal;
use nix::sys::signal::{SigHandler, kill, killpg, signal};
use nix::unistd::Pid;
use rustix::net::{AddressFamily, SocketType};
use tempfile::{NamedTempFile, TempDir};

pub const GSTOP: &str = env!("CARGO_BIN_EXE_gstop");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const NOBODY: u32 = 65534;
const PATIENCE: Duration = Duration::from_secs(120);

/// Built here, since `cargo test --test NAME` builds no examples.
pub static STANDIN: LazyLock<String> = LazyLock::new(|| {
    std::env::var("GSTOP_TEST_STANDIN").unwrap_or_else(|_| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(ROOT).args(["build", "--example", "standin", "--message-format=json"]);
        let built = succeed(cargo.args((!cfg!(debug_assertions)).then_some("--release")));
        let mut messages = built.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        messages.find_map(|message| Some(message["executable"].as_str()?.to_owned())).unwrap()
    })
});

/// Runs a helper program that must succeed, and returns its stdout.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout.into_owned()
}

#[track_caller]
pub fn until(what: impl fmt::Display, mut is_met: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_met() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(20)));
    }
}

/// A TCP port that this test owns. A UDP socket on the same number is the lock, across processes too.
pub struct Port {
    pub number: u16,
    _lock: UdpSocket,
}

impl Port {
    pub fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        // Below the ephemeral range, so that no client's socket takes the port meanwhile.
        let mut numbers = (0..12_000)
            .map(|_| 20_000 + (std::process::id() % 20 * 600 + NEXT.fetch_add(1, Ordering::SeqCst)) % 12_000);
        numbers.find_map(|number| Self::claim(number as u16)).unwrap()
    }

    pub fn claim(number: u16) -> Option<Self> {
        let port = Self { number, _lock: UdpSocket::bind(("127.0.0.1", number)).ok()? };
        port.is_free().then_some(port)
    }

    /// Binds without listening: a test forking beside this one would keep a listener alive for a moment.
    pub fn is_free(&self) -> bool {
        let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        rustix::net::sockopt::set_socket_reuseaddr(&socket, true).unwrap();
        rustix::net::bind(&socket, &self.address()).is_ok()
    }

    pub fn address(&self) -> SocketAddr {
        SocketAddr::from(([127, 0, 0, 1], self.number))
    }

    /// The stand-in's arguments to declare this port and listen on it.
    pub fn served(&self) -> String {
        format!("--server.port={self} listen={}", self.address())
    }

    /// Sends a request. The answer is read later, so it is in flight meanwhile.
    pub fn request(&self, path: &str) -> std::io::Result<Request> {
        let mut stream = TcpStream::connect_timeout(&self.address(), Duration::from_secs(2))?;
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").as_bytes())?;
        Ok(Request(stream))
    }

    pub fn until_answering(&self) {
        until(format!("an answer on port {self}"), || {
            self.request("/").is_ok_and(|request| request.status().is_some())
        });
    }
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(formatter)
    }
}

pub struct Request(pub TcpStream);

impl Request {
    pub fn answer(mut self, patience: Duration) -> std::io::Result<String> {
        let mut answer = Vec::new();
        let _ = self.0.set_read_timeout(Some(patience));
        self.0.read_to_end(&mut answer)?;
        Ok(String::from_utf8_lossy(&answer).into_owned())
    }

    pub fn status(self) -> Option<u16> {
        self.answer(PATIENCE).ok()?.split(' ').nth(1)?.parse().ok()
    }
}

/// A folder that any user may use, removed on drop.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("gstop-test").tempdir_in("/tmp").unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        Self(folder)
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, text: &str) -> String {
        fs::create_dir_all(Path::new(&self.path(name)).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    /// By `cp`: a file that this process had open for writing during another test's fork could not be run.
    pub fn copy(&self, program: &str, name: &str) -> String {
        succeed(Command::new("cp").args([program, &self.path(name)]));
        self.path(name)
    }
}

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
        command.stdin(Stdio::null()).stdout(append(&stdout)).stderr(append(&stderr)).process_group(0);
        // The suite itself may run as a background job, with these ignored.
        let restore = || {
            [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP]
                .iter()
                .try_for_each(|&each| unsafe { signal(each, SigHandler::SigDfl) }.map(drop))
        };
        redirect(unsafe { command.pre_exec(move || Ok(restore()?)) });
        let began = Instant::now();
        Self { child: command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")), stdout, stderr, began }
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
        until(fmt::from_fn(|out| write!(out, "{times} of {text:?} in:\n{}", self.output())), || {
            self.output().matches(text).count() >= times
        });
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
        self.stdout().lines().filter_map(|line| line.strip_suffix(event)?.trim().parse().ok()).collect()
    }

    /// The stand-ins in this group but for its leader.
    pub fn children(&self) -> Vec<i32> {
        self.logged("ready").into_iter().filter(|&pid| pid != self.pid()).collect()
    }

    pub fn signals_to(&self, pid: i32) -> Vec<String> {
        self.stdout().lines().filter_map(|line| Some(line.strip_prefix(&format!("{pid} got "))?.to_owned())).collect()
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
        assert!(self.logged("done").contains(&self.pid()) && !is_alive(self.pid()), "{}", self.output());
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
        until("a pong", || self.stdout().matches(&pong).count() > pongs || !is_alive(pid));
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
        until(fmt::from_fn(|out| write!(out, "an exit after:\n{}", self.output())), || {
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            status = waitid(WaitId::Pid(rustix::process::Pid::from_child(&self.child)), options).unwrap();
            status.is_some()
        });
        let status = status.unwrap();
        let status =
            ExitStatus::from_raw(status.terminating_signal().or(status.exit_status().map(|code| code << 8)).unwrap());
        Run { status, stdout: self.stdout(), stderr: self.stderr(), elapsed: self.began.elapsed() }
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
    let (mut system, pid) = (sysinfo::System::new().unwrap(), sysinfo::Pid::from(pid as usize));
    system.refresh_processes_specifics(
        sysinfo::ProcessesToUpdate::Some(&[pid]),
        true,
        sysinfo::ProcessRefreshKind::nothing().without_tasks(),
    );
    system.process(pid).is_some_and(|process| {
        !matches!(process.status(), sysinfo::ProcessStatus::Zombie | sysinfo::ProcessStatus::Dead)
    })
}

/// A command from a line in shell syntax, without a shell in between.
pub fn command(program: &str, arguments: impl fmt::Display) -> Command {
    let mut command = Command::new(program);
    command.args(shlex::split(&arguments.to_string()).unwrap()).env_remove("GSTOP_TIMEOUT").env_remove("SERVER_PORT");
    command
}

pub fn standin(arguments: impl fmt::Display) -> Started {
    Started::new(&mut command(&STANDIN, arguments)).ready(1)
}

/// A bash script with gstop on its PATH, and the stand-in in `$STANDIN`.
pub fn bash(script: impl fmt::Display) -> Command {
    let mut bash = command("bash", "-c");
    let folder = PathBuf::from(GSTOP).with_file_name("");
    bash.arg(script.to_string()).env("STANDIN", &*STANDIN);
    bash.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    bash
}

pub fn start_gstop(arguments: impl fmt::Display) -> Started {
    Started::new(&mut command(GSTOP, arguments))
}

#[track_caller]
pub fn gstop(arguments: impl fmt::Display) -> Run {
    start_gstop(arguments).finish()
}

#[track_caller]
pub fn run(command: &mut Command) -> Run {
    Started::new(command).finish()
}

pub struct Run {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\n--- stdout\n{}--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "expected exit {code}, got {self}");
        self
    }

    #[track_caller]
    pub fn prints(self, text: impl fmt::Display) -> Self {
        assert!(self.stdout.contains(&text.to_string()), "expected \"{text}\" on stdout: {self}");
        self
    }

    #[track_caller]
    pub fn says(self, text: impl fmt::Display) -> Self {
        assert!(self.stderr.contains(&text.to_string()), "expected \"{text}\" on stderr: {self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "did not expect {text:?}: {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }

    /// The reason for which the first port's plan spares `pid`.
    #[track_caller]
    pub fn spares(self, pid: i32, reason: &str) -> Self {
        let spared = self.json()["ports"][0]["spared"].as_array().unwrap().clone();
        assert!(
            spared.iter().any(|entry| entry["pid"] == pid && entry["reason"] == reason),
            "expected {pid} spared as {reason}: {self}"
        );
        self
    }

    /// The last command that gstop suggested.
    pub fn advice(&self) -> String {
        self.stderr.rsplit('`').nth(1).unwrap_or_else(|| panic!("no advice: {self}")).to_owned()
    }
}

/// The arguments of `unshare` that give a program its own PIDs and network, under a shell that reaps orphans.
pub fn private_host() -> Command {
    assert!(nix::unistd::geteuid().is_root(), "this needs root");
    let mut unshare =
        command("unshare", "-pfn --kill-child --mount-proc sh -c 'ip link set lo up && \"$@\"; exit $?' sh");
    unshare.env("GSTOP_TEST_STANDIN", &*STANDIN).env("GSTOP_TEST_IS_PRIVATE", "1");
    unshare
}

pub fn is_on_private_host() -> bool {
    std::env::var_os("GSTOP_TEST_IS_PRIVATE").is_some()
}

/// Runs the calling test again on a private host, where `body` can reach no stranger's process.
pub fn on_private_host(body: impl FnOnce()) {
    if is_on_private_host() {
        return body();
    }
    let name = thread::current().name().unwrap().to_owned();
    let report = succeed(private_host().arg(std::env::current_exe().unwrap()).args([
        &name,
        "--exact",
        "--include-ignored",
        "--nocapture",
    ]));
    assert!(report.contains("1 passed"), "{report}");
    print!(
        "{}",
        report.lines().filter(|line| line.starts_with("seen:")).map(|line| format!("{line}\n")).collect::<String>()
    );
}
