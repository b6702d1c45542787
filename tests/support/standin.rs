//! A service for the tests to stop. Each argument that it knows adds one behaviour.
//!
//! It logs `PID ready`, `PID got N` for each signal and `PID done`. SIGUSR1 releases it from a
//! wait, and it answers SIGUSR2 with `PID pong`. More arguments can be hidden in
//! `STANDIN_ARGUMENTS`.

use std::fs::File;
use std::io::{IoSlice, Read, Write, stdin, stdout};
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::time::Duration;
use std::{env, thread};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::{SigHandler, SigSet, Signal, kill, signal};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};
use rustix::net::{
    self, AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketType,
};

static IS_ASKED: AtomicBool = AtomicBool::new(false);
static IS_RELEASED: AtomicBool = AtomicBool::new(false);
static PONGS: AtomicI32 = AtomicI32::new(0);
static ARGUMENTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let hidden = env::var("STANDIN_ARGUMENTS").unwrap_or_default();
    let given = env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    given.chain(hidden.split(' ').map(str::to_owned)).collect()
});

fn values(key: &'static str) -> impl Iterator<Item = &'static str> {
    ARGUMENTS
        .iter()
        .filter_map(move |argument| argument.strip_prefix(key)?.strip_prefix('='))
}

fn number(key: &'static str) -> usize {
    values(key).next().map_or(0, |value| value.parse().unwrap())
}

fn has(word: &str) -> bool {
    ARGUMENTS.iter().any(|argument| argument == word)
}

fn main() {
    values("chdir").for_each(|folder| env::set_current_dir(folder).unwrap());
    handle_signals();
    #[cfg(target_os = "linux")]
    if has("lose-main-thread") {
        thread::spawn(serve);
        unsafe { nix::libc::syscall(nix::libc::SYS_exit, 0) };
    }
    serve();
}

fn serve() {
    if has("start-slowly") {
        log(format_args!("starting"));
        wait_for(|| IS_RELEASED.swap(false, SeqCst));
    }
    let _files = Vec::from_iter((0..number("files")).map(|_| File::open("/dev/null").unwrap()));
    let mut listeners =
        Vec::from_iter(values("listen").map(|address| TcpListener::bind(address).unwrap()));
    let _sockets = open_other_sockets(&mut listeners);
    let _heap = std::hint::black_box(vec![1u8; number("heap-mb") << 20]);
    #[cfg(target_os = "linux")]
    if has("leave-network") {
        assert_eq!(unsafe { nix::libc::unshare(nix::libc::CLONE_NEWNET) }, 0);
    }
    values("run").for_each(start_shell);
    let workers = Vec::from_iter((0..number("workers")).map(|_| fork_worker(&mut listeners)));
    let jobs = Vec::from_iter(values("job").map(fork_job));
    start_threads();
    if has("read-stdin") {
        let mut text = String::new();
        stdin().read_to_string(&mut text).unwrap();
        return stdout().write_all(text.as_bytes()).unwrap();
    }
    log(format_args!("ready"));
    if let Some(delay) = values("daemonize-after-us").next() {
        daemonize(Duration::from_micros(delay.parse().unwrap()));
    }
    wait_for(|| IS_ASKED.load(SeqCst) || IS_RELEASED.load(SeqCst));
    drain(&mut listeners, &workers, &jobs);
}

fn drain(listeners: &mut Vec<TcpListener>, workers: &[Pid], jobs: &[Pid]) -> ! {
    if has("close") {
        listeners.clear();
        log(format_args!("closed"));
    }
    for &job in jobs {
        kill(job, Signal::SIGUSR1).unwrap();
    }
    values("run-on-stop").for_each(start_shell);
    for _ in 0..number("workers-on-stop") {
        fork_worker(listeners);
    }
    wait_for(|| IS_RELEASED.load(SeqCst) || !has("hang"));
    thread::sleep(Duration::from_millis(number("drain-ms") as u64));
    for &worker in workers.iter().filter(|_| has("stop-workers")) {
        kill(worker, Signal::SIGUSR1).unwrap();
        waitpid(worker, None).unwrap();
    }
    log(format_args!("done"));
    // Without running destructors: the kernel closes the listener, as it does a JVM's.
    process::exit(0);
}

fn open_other_sockets(listeners: &mut Vec<TcpListener>) -> Vec<OwnedFd> {
    let mut sockets = Vec::from_iter(
        values("connect").map(|address| OwnedFd::from(TcpStream::connect(address).unwrap())),
    );
    for address in values("bind") {
        let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        net::sockopt::set_socket_reuseaddr(&socket, true).unwrap();
        net::bind(&socket, &address.parse::<SocketAddr>().unwrap()).unwrap();
        if let Some(remote) = values("call").next() {
            net::connect(&socket, &remote.parse::<SocketAddr>().unwrap()).unwrap();
        }
        sockets.push(socket);
    }
    // Both ends of each of these are its own.
    for _ in 0..number("connections") {
        sockets.push(
            TcpStream::connect(listeners[0].local_addr().unwrap())
                .unwrap()
                .into(),
        );
        sockets.push(listeners[0].accept().unwrap().0.into());
    }
    for _ in 0..number("accept") {
        log(format_args!("accepting"));
        sockets.push(listeners[0].accept().unwrap().0.into());
    }
    if has("bequeath") {
        fcntl(&listeners[0], FcntlArg::F_SETFD(FdFlag::empty())).unwrap();
    }
    if has("mail-listener") {
        sockets.extend(mail(listeners.remove(0)));
    }
    sockets
}

/// Puts a listener in a message that nobody reads, so that it stays open with no holder.
fn mail(listener: TcpListener) -> [OwnedFd; 2] {
    let (sender, receiver) = UnixStream::pair().unwrap();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    let descriptors = [listener.as_fd()];
    rights.push(SendAncillaryMessage::ScmRights(&descriptors));
    net::sendmsg(
        &sender,
        &[IoSlice::new(b".")],
        &mut rights,
        SendFlags::empty(),
    )
    .unwrap();
    [sender.into(), receiver.into()]
}

fn start_shell(script: &str) {
    let mut command = Command::new("/bin/sh");
    unsafe {
        command
            .args(["-c", script])
            .pre_exec(|| Ok(SigSet::empty().thread_set_mask()?))
    };
    #[allow(clippy::zombie_processes)]
    command.spawn().unwrap();
}

fn fork_worker(listeners: &mut Vec<TcpListener>) -> Pid {
    if let ForkResult::Parent { child } = unsafe { fork() }.unwrap() {
        return child;
    }
    if has("workers-close") {
        listeners.clear();
    }
    IS_ASKED.store(false, SeqCst);
    log(format_args!("ready"));
    wait_for(|| IS_RELEASED.load(SeqCst) || (IS_ASKED.load(SeqCst) && !has("hang")));
    log(format_args!("done"));
    process::exit(0);
}

/// A job that stays between its fork and its `exec` until the stop begins.
fn fork_job(program: &str) -> Pid {
    if let ForkResult::Parent { child } = unsafe { fork() }.unwrap() {
        return child;
    }
    wait_for(|| IS_RELEASED.load(SeqCst));
    panic!("{}", Command::new(program).exec());
}

fn daemonize(delay: Duration) {
    thread::sleep(delay);
    for _ in 0..2 {
        if unsafe { fork() }.unwrap().is_parent() {
            process::exit(0);
        }
    }
}

fn start_threads() {
    let names = values("thread").chain(std::iter::repeat_n("idle", number("threads")));
    for name in names {
        let (started, wait) = std::sync::mpsc::channel::<()>();
        let idle = move || {
            drop(started);
            loop {
                thread::park();
            }
        };
        thread::Builder::new()
            .name(name.to_owned())
            .stack_size(64 << 10)
            .spawn(idle)
            .unwrap();
        let _ = wait.recv();
    }
}

fn handle_signals() {
    let ignored = Vec::from_iter(values("ignore").map(|name| name.parse::<Signal>().unwrap()));
    let handled = [
        Signal::SIGTERM,
        Signal::SIGINT,
        Signal::SIGQUIT,
        Signal::SIGUSR1,
        Signal::SIGUSR2,
    ];
    let caught = SigSet::from_iter(
        handled
            .into_iter()
            .filter(|each| !ignored.contains(each) && !has("no-handlers")),
    );
    for each in caught.iter() {
        unsafe { signal(each, SigHandler::Handler(on_signal)) }.unwrap();
    }
    for &each in &ignored {
        unsafe { signal(each, SigHandler::SigIgn) }.unwrap();
    }
    // Blocked but for `wait_for`, so that none slips in between its test and its sleep.
    caught.thread_block().unwrap();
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

fn log(event: std::fmt::Arguments<'_>) {
    // No allocation and no lock, since signal handlers log too.
    let mut line = [0; 64];
    let mut rest = &mut line[..];
    writeln!(rest, "{} {event}", process::id()).unwrap();
    let length = 64 - rest.len();
    let _ = nix::unistd::write(unsafe { BorrowedFd::borrow_raw(1) }, &line[..length]);
}
