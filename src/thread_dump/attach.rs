//! HotSpot's attach protocol: a trigger file and SIGQUIT make the JVM open a socket that takes commands.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rustix::fs::{AtFlags, Mode, OFlags, open, openat, unlinkat};

use crate::model::snapshot::{Identity, Pid};
use crate::sys::{self, Handle};

/// Protocol version 1, the command, and its three empty arguments.
const REQUEST: &[u8] = b"1\0threaddump\0\0\0\0";
const MAX_DUMP_SIZE: u64 = 64 << 20;
const PERIOD: Duration = Duration::from_millis(10);

pub enum Attempt {
    Dumped(String),
    /// SIGQUIT was sent but opened no socket, so the JVM printed the dump itself.
    InOwnLog,
    NoAnswer,
    /// There was no socket, and the JVM does not handle SIGQUIT, as under `-Xrs`.
    Unsafe,
    NotHotSpot,
}

struct Jvm {
    pid: Pid,
    /// Its PID as it sees it, which names the files.
    inner_pid: String,
    user: u32,
    group: u32,
    handles_quit: bool,
}

/// Takes on the JVM's user for good, so it needs a thread of its own. Returns once `is_over` is set.
pub fn thread_dump(id: Identity, left: Duration, is_over: &AtomicBool) -> Attempt {
    let deadline = Instant::now() + left;
    let handle = Handle::open(id);
    let Some(jvm) = Jvm::inspect(id.pid) else {
        return Attempt::NotHotSpot;
    };
    let quit = || -> bool { jvm.handles_quit && handle.signal(Signal::SIGQUIT).is_ok() };
    let fall_back = || {
        if quit() {
            Attempt::InOwnLog
        } else {
            Attempt::Unsafe
        }
    };

    // The JVM's own /tmp, which a container or PrivateTmp makes differ from gstop's.
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let Ok(folder) = open(format!("/proc/{}/root/tmp", jvm.pid), flags, Mode::empty()) else {
        return fall_back();
    };
    // JDK 8 trusts only its own user; and as that user, gstop can touch nothing that the JVM could not.
    if sys::act_as(jvm.user, jvm.group).is_err() {
        return fall_back();
    }
    let socket = format!(".java_pid{}", jvm.inner_pid);
    let connect = || -> Option<UnixStream> { sys::connect_to(&folder, &socket, jvm.pid).ok() };
    let ask = |stream: UnixStream| -> Attempt {
        request(stream, deadline).map_or(Attempt::NoAnswer, Attempt::Dumped)
    };
    let trigger = format!(".attach_pid{}", jvm.inner_pid);
    let create = OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let attempt = if let Some(stream) = connect() {
        ask(stream)
    } else if jvm.handles_quit && openat(&folder, &trigger, create, Mode::RUSR).is_ok() {
        let was_sent = quit();
        let mut stream = None;
        while was_sent
            && stream.is_none()
            && Instant::now() < deadline
            && !is_over.load(Ordering::SeqCst)
        {
            thread::sleep(PERIOD);
            stream = connect();
        }
        remove(&folder, &trigger);
        stream.map_or(Attempt::InOwnLog, ask)
    } else {
        return fall_back();
    };
    // A killed JVM leaves its socket behind. One that lives on after Ctrl-C needs it, and removes it itself.
    while !is_over.load(Ordering::SeqCst) {
        thread::sleep(PERIOD);
    }
    if connect().is_none() {
        remove(&folder, &socket);
    }
    attempt
}

impl Jvm {
    fn inspect(pid: Pid) -> Option<Self> {
        let maps = BufReader::new(File::open(format!("/proc/{pid}/maps")).ok()?)
            .split(b'\n')
            .map_while(Result::ok);
        let libraries: Vec<String> = maps
            .map(|line| String::from_utf8_lossy(&line).into_owned())
            .filter(|line| line.contains("/libj"))
            .collect();
        let has = |name: &str| -> bool { libraries.iter().any(|library| library.contains(name)) };
        // OpenJ9 has a libjvm.so too, but answers SIGQUIT with a file in its working folder.
        if !has("/libjvm.so") || has("/libj9vm") {
            return None;
        }
        let status =
            String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/status")).ok()?).into_owned();
        let field = |name: &str| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(name))
                .map(str::split_whitespace)
        };
        let caught = u64::from_str_radix(field("SigCgt:")?.next()?, 16).ok()?;
        Some(Self {
            pid,
            inner_pid: field("NSpid:")
                .and_then(Iterator::last)
                .map_or(pid.to_string(), str::to_owned),
            user: field("Uid:")?.nth(1)?.parse().ok()?,
            group: field("Gid:")?.nth(1)?.parse().ok()?,
            handles_quit: caught >> (Signal::SIGQUIT as i32 - 1) & 1 == 1,
        })
    }
}

fn request(mut stream: UnixStream, deadline: Instant) -> io::Result<String> {
    stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
    stream.write_all(REQUEST)?;
    let mut answer: Vec<u8> = Vec::new();
    stream.take(MAX_DUMP_SIZE).read_to_end(&mut answer)?;
    let dump: &[u8] = answer
        .strip_prefix(b"0\n")
        .ok_or(io::ErrorKind::InvalidData)?;
    Ok(String::from_utf8_lossy(dump).into_owned())
}

fn remove(folder: &OwnedFd, name: &str) {
    let _ = unlinkat(folder, name, AtFlags::empty());
}
