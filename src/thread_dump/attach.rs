//! HotSpot's attach protocol: a trigger file and SIGQUIT make the JVM open a socket for commands.
//!
//! For PID 7 gstop makes `/tmp/.attach_pid7`, sends SIGQUIT, waits for `/tmp/.java_pid7`, and writes
//! `threaddump` to that. Without the trigger file, the JVM would print the dump to its own log.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat};
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::{Attempt, threads};
use crate::model::{Pid, Process};
use crate::report::NoDump;
use crate::sys::{self, Handle, Status, interrupts};

const MAX_DUMP_SIZE: u64 = 64 << 20;
const PERIOD: Duration = Duration::from_millis(10);
/// The least time that a JVM gets for one dump, if it lives that long.
pub const PATIENCE: Duration = Duration::from_secs(2);
/// With less room than this a JVM is near its limit of threads, since its pools may grow meanwhile.
const SPARE_THREADS: u64 = 16;
/// Makes a dump list the owners of `ReentrantLock`s, for which the JVM pauses and walks its heap.
const WITH_LOCKS: &str = "-l";
/// The counter whose first character says whether attaching is on.
const CAPABILITIES: &[u8] = b"sun.rt.jvmCapabilities\0";
const NO_ATTACH_OPTION: &str = "-XX:+DisableAttachMechanism";
/// The options that name a file with more options.
const INDIRECT_OPTIONS: &[&str] = &["@", "-XX:Flags=", "-XX:VMOptionsFile="];

/// A JVM that can be asked for its threads.
pub struct Jvm {
    pid: Pid,
    status: Status,
    handle: Handle,
    /// Its own `/tmp`, which a container or `PrivateTmp` makes differ from gstop's.
    tmp: Option<OwnedFd>,
    /// Absent if neither its counters nor its options show it.
    allows_attach: Option<bool>,
    has_stray_trigger: bool,
    /// Whether it is inside another program, whose handler for SIGQUIT may be the one in place.
    is_embedded: bool,
    will_be_killed: bool,
    deadline: Instant,
    pub quits_sent: usize,
}

impl Jvm {
    /// The calling thread takes on the JVM's user for good, so this needs one of its own.
    pub fn open(process: &Process) -> Result<Self, NoDump> {
        let (pid, handle) = (process.id.pid, Handle::open(process.id));
        let files = sys::mapped_files(pid);
        // OpenJ9 has a libjvm.so too, but answers SIGQUIT with a file in its working folder.
        if !files.contains("libjvm.so") || files.iter().any(|file| file.starts_with("libj9vm")) {
            return Err(NoDump::NotHotSpot);
        }
        let status = sys::status(pid).ok_or(NoDump::NoAnswer)?;
        let inner_pid = status.inner_pid.to_string();
        let triggers =
            ["cwd", "root/tmp"].map(|place| format!("/proc/{pid}/{place}/.attach_pid{inner_pid}"));
        let mut jvm = Self {
            has_stray_trigger: triggers
                .iter()
                .any(|path| fs::symlink_metadata(path).is_ok()),
            tmp: enter_tmp(pid, &status).ok(),
            pid,
            status,
            handle,
            allows_attach: None,
            is_embedded: process.command.embeds_jvm,
            will_be_killed: false,
            deadline: Instant::now(),
            quits_sent: 0,
        };
        let counters = files.contains(&inner_pid).then(|| {
            jvm.read(&format!("hsperfdata_{}/{inner_pid}", process.user.name))
                .ok()
        });
        jvm.allows_attach = counters
            .flatten()
            .as_deref()
            .and_then(allows_attach_by_counters)
            .or_else(|| allows_attach_by_options(process));
        Ok(jvm)
    }

    /// A dump that cannot show in the JVM's log, and that pauses it as little as may be.
    pub fn quiet_dump(&mut self) -> Attempt {
        self.deadline = Instant::now() + PATIENCE;
        if self.connect().is_none() && (self.allows_attach != Some(true) || self.has_stray_trigger)
        {
            return Err(NoDump::Unsafe);
        }
        self.open_socket().map_err(|_| NoDump::Unsafe)??;
        let dump = self
            .request("threaddump", "")
            .map_err(|_| NoDump::NoAnswer)?;
        Ok(self.with_virtual_threads(dump))
    }

    /// The best that can be had of a JVM that is still there at the timeout.
    pub fn last_dump(&mut self, will_be_killed: bool) -> Attempt {
        (self.deadline, self.will_be_killed) = (Instant::now() + PATIENCE, will_be_killed);
        if self.allows_attach == Some(false) {
            return Err(self.print_dump(true));
        }
        match self.open_socket() {
            Ok(opened) => opened?,
            Err(_) => return Err(self.print_dump(!self.has_stray_trigger)),
        }
        let mut dump = self
            .request("threaddump", "")
            .map_err(|_| NoDump::NoAnswer)?;
        if threads::parse(&dump)
            .iter()
            .any(threads::Thread::is_parked_on_lock)
        {
            dump = self.request("threaddump", WITH_LOCKS).unwrap_or(dump);
        }
        Ok(self.with_virtual_threads(dump))
    }

    /// A killed JVM leaves its socket behind. One that lives on needs it, and removes it itself.
    pub fn tidy(&self) {
        if self.connect().is_none() {
            self.remove(&self.socket_name(), UnlinkatFlags::NoRemoveDir);
        }
    }

    /// The outer error means that there is no trigger, and that nothing was sent.
    fn open_socket(&mut self) -> nix::Result<Result<(), NoDump>> {
        if self.connect().is_some() {
            return Ok(Ok(()));
        }
        let tmp = self.tmp.as_ref().ok_or(Errno::ENOENT)?;
        let trigger = format!(".attach_pid{}", self.status.inner_pid);
        let flags = OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let is_own_trigger = match openat(tmp, trigger.as_str(), flags, Mode::S_IRUSR) {
            // One that an earlier tool has left behind serves as well.
            Err(Errno::EEXIST) => false,
            made => made.map(|_| true)?,
        };
        let opened = self
            .quit()
            .and_then(|()| match self.poll(|| self.connect().is_some()) {
                true => Ok(()),
                false if self.allows_attach.is_none() => Err(NoDump::PerhapsInOwnLog),
                false => Err(NoDump::NoAnswer),
            });
        if is_own_trigger {
            self.remove(&trigger, UnlinkatFlags::NoRemoveDir);
        }
        Ok(opened)
    }

    /// Adds the dump that has the stacks of virtual threads, which the JVM only writes to a file.
    fn with_virtual_threads(&self, dump: String) -> String {
        let folder = format!(".gstop_pid{}_{}", self.status.inner_pid, Pid::this());
        let make_folder = |tmp| mkdirat(tmp, folder.as_str(), Mode::S_IRWXU).is_ok();
        if !self.tmp.as_ref().is_some_and(make_folder) {
            return dump;
        }
        let file = format!("{folder}/threads");
        let written = self.request("jcmd", &format!("Thread.dump_to_file /tmp/{file}"));
        let more = written.and_then(|_| self.read(&file)).unwrap_or_default();
        self.remove(&file, UnlinkatFlags::NoRemoveDir);
        self.remove(&folder, UnlinkatFlags::RemoveDir);
        let more = String::from_utf8_lossy(&more);
        // Before JDK 21 the command is unknown, and there is no file.
        if threads::parse_virtual(&more).is_empty() {
            dump
        } else {
            dump + &more
        }
    }

    /// Sends SIGQUIT alone. With a trigger file about, the JVM would take it for an attach instead.
    fn print_dump(&mut self, will_print: bool) -> NoDump {
        if let Err(finding) = self.quit() {
            return finding;
        }
        let is_taken = self.poll(|| {
            sys::status(self.pid).is_some_and(|status| !status.signals.has_pending(Signal::SIGQUIT))
        });
        if will_print && is_taken {
            NoDump::InOwnLog
        } else {
            NoDump::NoAnswer
        }
    }

    fn quit(&mut self) -> Result<(), NoDump> {
        // Attaching starts a thread, and a JVM that cannot start one exits.
        let may_end_it = || self.is_embedded || !sys::can_start_threads(self.pid, SPARE_THREADS);
        if !self.status.signals.catches(Signal::SIGQUIT) || (!self.will_be_killed && may_end_it()) {
            return Err(NoDump::Unsafe);
        }
        self.handle
            .signal(Signal::SIGQUIT)
            .map_err(|_| NoDump::NoAnswer)?;
        self.quits_sent += 1;
        Ok(())
    }

    /// Tries until it succeeds, the JVM exits, or there is no more time.
    fn poll(&self, attempt: impl Fn() -> bool) -> bool {
        while Instant::now() < self.deadline
            && interrupts::received().is_none()
            && sys::wait(&[&self.handle], PERIOD).is_empty()
        {
            if attempt() {
                return true;
            }
        }
        false
    }

    fn request(&self, command: &str, argument: &str) -> io::Result<String> {
        let mut stream = self.connect().ok_or(io::ErrorKind::NotConnected)?;
        stream.set_read_timeout(Some(
            self.deadline.saturating_duration_since(Instant::now()),
        ))?;
        // The protocol's version, the command, and its three arguments.
        stream.write_all(["1", command, argument, "", "", ""].join("\0").as_bytes())?;
        let answer = read_bounded(stream)?;
        let text = answer
            .strip_prefix(b"0\n")
            .ok_or(io::ErrorKind::InvalidData)?;
        Ok(String::from_utf8_lossy(text).into_owned())
    }

    fn connect(&self) -> Option<UnixStream> {
        sys::connect_to(self.tmp.as_ref()?, &self.socket_name(), self.pid).ok()
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let tmp = self.tmp.as_ref().ok_or(Errno::ENOENT)?;
        read_bounded(File::from(openat(tmp, name, flags, Mode::empty())?))
    }

    fn remove(&self, name: &str, kind: UnlinkatFlags) {
        let _ = self.tmp.as_ref().map(|tmp| unlinkat(tmp, name, kind));
    }

    fn socket_name(&self) -> String {
        format!(".java_pid{}", self.status.inner_pid)
    }
}

fn enter_tmp(pid: Pid, status: &Status) -> io::Result<OwnedFd> {
    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let path = format!("/proc/{pid}/root/tmp");
    let folder = open(path.as_str(), flags, Mode::empty())?;
    // JDK 8 trusts only its own user. As that user, gstop can do no more here than the JVM.
    sys::act_as(status.user.as_raw(), status.group)?;
    Ok(folder)
}

fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_DUMP_SIZE).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// What the JVM itself says, in the file that `jstat` reads. Padding follows a counter's name.
fn allows_attach_by_counters(counters: &[u8]) -> Option<bool> {
    let value = &counters[memchr::memmem::find(counters, CAPABILITIES)? + CAPABILITIES.len()..];
    Some(*value.iter().find(|&&byte| byte != 0)? == b'1')
}

fn allows_attach_by_options(process: &Process) -> Option<bool> {
    let is_indirect = |option: &str| {
        INDIRECT_OPTIONS
            .iter()
            .any(|start| option.starts_with(start))
    };
    if process
        .all_jvm_options()
        .any(|option| option == NO_ATTACH_OPTION)
    {
        return Some(false);
    }
    // A launcher with a JVM inside has its options in a file of its own.
    (!process.command.embeds_jvm && !process.all_jvm_options().any(is_indirect)).then_some(true)
}
