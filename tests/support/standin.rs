//! A service for the tests to stop. Each argument adds one behaviour; it ignores those it does not know.
//!
//! It logs `PID ready`, `PID got N` for each signal and `PID done`, and answers SIGUSR2 with `PID pong`.

use std::fs::File;
use std::io::{IoSlice, Read, Write, stdout};
use std::mem::MaybeUninit;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::{SigHandler, SigSet, Signal, kill, signal};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

static IS_ASKED: AtomicBool = AtomicBool::new(false);
static IS_RELEASED: AtomicBool = AtomicBool::new(false);
static PONGS: AtomicI32 = AtomicI32::new(0);

fn log(event: std::fmt::Arguments<'_>) {
    // No allocation and no lock, since signal handlers log too.
    let mut line = [0; 64];
    let mut rest = &mut line[..];
    writeln!(rest, "{} {event}", process::id()).unwrap();
    let length = 64 - rest.len();
    let _ = nix::unistd::write(unsafe { BorrowedFd::borrow_raw(1) }, &line[..length]);
}

extern "C" fn on_signal(number: i32) {
    match Signal::try_from(number).unwrap() {
        Signal::SIGUSR1 => IS_RELEASED.store(true, SeqCst),
        Signal::SIGUSR2 => log(format_args!("pong {}", PONGS.fetch_add(1, SeqCst))),
        received => {
            log(format_args!("got {received}"));
            IS_ASKED.store(true, SeqCst);
        }
    }
}

fn wait_for(is_met: impl Fn() -> bool) {
    while !is_met() {
        SigSet::empty().suspend().unwrap();
    }
}

/// Puts a listener in a message that nobody reads, so that it stays open with no holder.
fn mail(listener: TcpListener) -> (UnixStream, UnixStream) {
    let (sender, receiver) = UnixStream::pair().unwrap();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    let descriptors = [listener.as_fd()];
    rights.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(
        &sender,
        &[IoSlice::new(b".")],
        &mut rights,
        SendFlags::empty(),
    )
    .unwrap();
    (sender, receiver)
}

fn main() {
    let arguments: Vec<String> = std::env::args_os()
        .map(|argument| argument.to_string_lossy().into_owned())
        .collect();
    let values = |key: &'static str| {
        arguments
            .iter()
            .filter_map(move |argument| argument.strip_prefix(key)?.strip_prefix('='))
    };
    let number = |key| {
        values(key)
            .next()
            .map_or(0, |value| value.parse::<usize>().unwrap())
    };
    let has = |word: &str| arguments.iter().any(|argument| argument == word);

    let handled = [
        Signal::SIGTERM,
        Signal::SIGINT,
        Signal::SIGQUIT,
        Signal::SIGUSR1,
        Signal::SIGUSR2,
    ];
    let ignored: Vec<Signal> = values("ignore").map(|name| name.parse().unwrap()).collect();
    let caught: SigSet = handled
        .into_iter()
        .filter(|handled| !ignored.contains(handled) && !has("no-handlers"))
        .collect();
    for each in caught.iter() {
        unsafe { signal(each, SigHandler::Handler(on_signal)) }.unwrap();
    }
    for &each in &ignored {
        unsafe { signal(each, SigHandler::SigIgn) }.unwrap();
    }
    // Blocked but for `wait_for`, so that none slips in between its test and its sleep.
    caught.thread_block().unwrap();

    let _files: Vec<File> = (0..number("files"))
        .map(|_| File::open("/dev/null").unwrap())
        .collect();
    let mut listeners: Vec<TcpListener> = values("listen")
        .map(|address| TcpListener::bind(address).unwrap())
        .collect();
    let _clients: Vec<TcpStream> = values("connect")
        .map(|address| TcpStream::connect(address).unwrap())
        .collect();
    let pair = |_| {
        (
            TcpStream::connect(listeners[0].local_addr().unwrap()).unwrap(),
            listeners[0].accept().unwrap(),
        )
    };
    let _pairs: Vec<_> = (0..number("connections")).map(pair).collect();
    let _heap = std::hint::black_box(vec![1u8; number("heap-mb") << 20]);
    if has("bequeath") {
        fcntl(&listeners[0], FcntlArg::F_SETFD(FdFlag::empty())).unwrap();
    }
    let _mailbox = has("mail-listener").then(|| mail(listeners.remove(0)));
    let shell = |script: &str| {
        let mut command = Command::new("/bin/sh");
        unsafe {
            command
                .args(["-c", script])
                .pre_exec(|| Ok(SigSet::empty().thread_set_mask()?))
        };
        #[allow(clippy::zombie_processes)]
        command.spawn().unwrap();
    };
    values("run").for_each(shell);

    let work = |listeners: &mut Vec<TcpListener>| -> Pid {
        let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
            if has("workers-close") {
                listeners.clear();
            }
            IS_ASKED.store(false, SeqCst);
            log(format_args!("ready"));
            wait_for(|| IS_RELEASED.load(SeqCst) || (IS_ASKED.load(SeqCst) && !has("hang")));
            log(format_args!("done"));
            process::exit(0);
        };
        child
    };
    let workers: Vec<Pid> = (0..number("workers"))
        .map(|_| work(&mut listeners))
        .collect();
    for _ in 0..number("threads") {
        thread::Builder::new()
            .stack_size(64 << 10)
            .spawn(|| {
                loop {
                    thread::park()
                }
            })
            .unwrap();
    }
    if has("read-stdin") {
        let mut text = String::new();
        std::io::stdin().read_to_string(&mut text).unwrap();
        return stdout().write_all(text.as_bytes()).unwrap();
    }
    log(format_args!("ready"));

    wait_for(|| IS_ASKED.load(SeqCst) || IS_RELEASED.load(SeqCst));
    if has("close") {
        listeners.clear();
    }
    values("run-on-stop").for_each(shell);
    for _ in 0..number("workers-on-stop") {
        work(&mut listeners);
    }
    // `hang` drains until the test sends SIGUSR1.
    wait_for(|| IS_RELEASED.load(SeqCst) || !has("hang"));
    thread::sleep(Duration::from_millis(number("drain-ms") as u64));
    for worker in workers.into_iter().filter(|_| has("stop-workers")) {
        kill(worker, Signal::SIGUSR1).unwrap();
        waitpid(worker, None).unwrap();
    }
    log(format_args!("done"));
    // Without running destructors: the kernel closes the listener, as it does a JVM's.
    process::exit(0);
}
