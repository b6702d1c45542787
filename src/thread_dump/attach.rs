//! HotSpot's attach protocol: a trigger file and SIGQUIT make the JVM open a socket for commands.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat};
use nix::sys::signal::Signal;
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::{Attempt, threads};
use crate::model::{Pid, Process};
use crate::report::Finding;
use crate::sys::{self, Handle, Status};

const MAX_DUMP_SIZE: u64 = 64 << 20;
const PERIOD: Duration = Duration::from_millis(10);
/// Makes a dump list the owners of `ReentrantLock`s, for which the JVM pauses and walks its heap.
const WITH_LOCKS: &str = "-l";

struct Jvm<'a> {
    pid: Pid,
    status: Status,
    handle: Handle,
    deadline: Instant,
    is_over: &'a AtomicBool,
}

/// Asks a JVM for its threads, and returns once `is_over` is set.
///
/// It takes on the JVM's user for good, so it needs a thread of its own.
pub fn thread_dump(process: &Process, left: Duration, is_over: &AtomicBool) -> Attempt {
    let (pid, deadline) = (process.id.pid, Instant::now() + left);
    let handle = Handle::open(process.id);
    if !is_hotspot(pid) {
        return Err(Finding::NotHotSpot);
    }
    let jvm = Jvm {
        pid,
        status: sys::status(pid).ok_or(Finding::NoAnswer)?,
        handle,
        deadline,
        is_over,
    };
    if process
        .all_jvm_options()
        .any(|option| option == "-XX:+DisableAttachMechanism")
    {
        return Err(jvm.print_dump(true));
    }
    let is_triggered = jvm.has_trigger();
    match jvm.enter_tmp() {
        Ok(folder) => jvm.attach(&folder, is_triggered),
        Err(_) => Err(jvm.print_dump(!is_triggered)),
    }
}

/// OpenJ9 has a libjvm.so too, but answers SIGQUIT with a file in its working folder.
fn is_hotspot(pid: Pid) -> bool {
    let files = sys::mapped_files(pid);
    files.contains("libjvm.so") && !files.iter().any(|file| file.starts_with("libj9vm"))
}

impl Jvm<'_> {
    /// Opens the JVM's own `/tmp`, which a container or `PrivateTmp` makes differ from gstop's.
    fn enter_tmp(&self) -> io::Result<OwnedFd> {
        let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let folder = open(
            format!("/proc/{}/root/tmp", self.pid).as_str(),
            flags,
            Mode::empty(),
        )?;
        // JDK 8 trusts only its own user. As that user, gstop can do no more here than the JVM.
        sys::act_as(self.status.user.as_raw(), self.status.group)?;
        Ok(folder)
    }

    fn attach(&self, folder: &OwnedFd, is_triggered: bool) -> Attempt {
        let stream = match self.connect(folder) {
            Some(stream) => stream,
            None => self.open_socket(folder, is_triggered)?,
        };
        let attempt = self
            .request(stream, "")
            .map(|dump| self.add_locks(folder, dump));
        // A killed JVM leaves its socket behind. One that lives on needs it, and removes it itself.
        while !self.is_over.load(Ordering::SeqCst) {
            thread::sleep(PERIOD);
        }
        if self.connect(folder).is_none() {
            let _ = unlinkat(
                folder,
                self.socket_name().as_str(),
                UnlinkatFlags::NoRemoveDir,
            );
        }
        attempt.map_err(|_| Finding::NoAnswer)
    }

    fn open_socket(&self, folder: &OwnedFd, is_triggered: bool) -> Result<UnixStream, Finding> {
        let flags = OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let is_own_trigger =
            match openat(folder, self.trigger_name().as_str(), flags, Mode::S_IRUSR) {
                Ok(_) => true,
                // One that an earlier tool has left behind serves as well.
                Err(Errno::EEXIST) => false,
                Err(_) => return Err(self.print_dump(!is_triggered)),
            };
        let stream = self
            .quit()
            .and_then(|()| self.poll(|| self.connect(folder)).ok_or(Finding::NoAnswer));
        if is_own_trigger {
            let _ = unlinkat(
                folder,
                self.trigger_name().as_str(),
                UnlinkatFlags::NoRemoveDir,
            );
        }
        stream
    }

    /// Replaces the dump by one with the owners of locks, if it needs them and there is time.
    fn add_locks(&self, folder: &OwnedFd, dump: String) -> String {
        if !threads::parse(&dump)
            .iter()
            .any(threads::Thread::is_parked_on_lock)
        {
            return dump;
        }
        self.connect(folder)
            .and_then(|stream| self.request(stream, WITH_LOCKS).ok())
            .unwrap_or(dump)
    }

    /// Sends SIGQUIT alone. With a trigger file about, the JVM would take it for an attach instead.
    fn print_dump(&self, will_print: bool) -> Finding {
        if let Err(finding) = self.quit() {
            return finding;
        }
        let taken = self
            .poll(|| (!sys::status(self.pid)?.signals.has_pending(Signal::SIGQUIT)).then_some(()));
        if will_print && taken.is_some() {
            Finding::InOwnLog
        } else {
            Finding::NoAnswer
        }
    }

    fn quit(&self) -> Result<(), Finding> {
        if !self.status.signals.catches(Signal::SIGQUIT) {
            return Err(Finding::Unsafe);
        }
        self.handle
            .signal(Signal::SIGQUIT)
            .map_err(|_| Finding::NoAnswer)
    }

    /// Tries until there is a result, or no more time.
    fn poll<T>(&self, attempt: impl Fn() -> Option<T>) -> Option<T> {
        while Instant::now() < self.deadline && !self.is_over.load(Ordering::SeqCst) {
            thread::sleep(PERIOD);
            if let Some(result) = attempt() {
                return Some(result);
            }
        }
        None
    }

    fn request(&self, mut stream: UnixStream, option: &str) -> io::Result<String> {
        stream.set_read_timeout(Some(
            self.deadline.saturating_duration_since(Instant::now()),
        ))?;
        // The protocol's version, the command, and its three arguments.
        stream.write_all(
            ["1", "threaddump", option, "", "", ""]
                .join("\0")
                .as_bytes(),
        )?;
        let mut answer = Vec::new();
        stream.take(MAX_DUMP_SIZE).read_to_end(&mut answer)?;
        let dump = answer
            .strip_prefix(b"0\n")
            .ok_or(io::ErrorKind::InvalidData)?;
        Ok(String::from_utf8_lossy(dump).into_owned())
    }

    fn connect(&self, folder: &OwnedFd) -> Option<UnixStream> {
        sys::connect_to(folder, &self.socket_name(), self.pid).ok()
    }

    /// Whether a trigger file lies in either place where the JVM looks for one.
    fn has_trigger(&self) -> bool {
        let paths = ["cwd", "root/tmp"]
            .map(|place| format!("/proc/{}/{place}/{}", self.pid, self.trigger_name()));
        paths.iter().any(|path| fs::symlink_metadata(path).is_ok())
    }

    fn trigger_name(&self) -> String {
        format!(".attach_pid{}", self.status.inner_pid)
    }

    fn socket_name(&self) -> String {
        format!(".java_pid{}", self.status.inner_pid)
    }
}
