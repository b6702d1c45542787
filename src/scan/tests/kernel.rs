//! A made-up host that answers the calls of `sys` which a scan makes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::RangeInclusive;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;

use crate::model::{
    Command, Environment, Identity, Pid, Process, SignalMasks, Socket, SocketId, SocketState, Stat,
    Uid, UnitState,
};
use crate::sys::{End, Entry, ProcStat, Status};
use crate::testing::command;

pub const OWN_PID: i32 = 500;

/// A process as the kernel has it.
#[derive(Clone, Debug, Default)]
pub struct Task {
    pub parent: i32,
    pub started: u64,
    /// Variables and ` ; `, then arguments, with `|` between them.
    pub line: String,
    /// Another executable than the first word suggests. `libjvm` is one that embeds a JVM.
    pub executable: Option<&'static str>,
    pub working_folder: &'static str,
    pub stat: Stat,
    pub sockets: Vec<SocketId>,
    pub is_hidden: bool,
    pub is_foreign: bool,
}

type Hook = Box<dyn FnMut(&mut Kernel, Pid) + Send>;

#[derive(Default)]
pub struct Kernel {
    pub tasks: BTreeMap<i32, Task>,
    pub sockets: Vec<Socket>,
    pub last_pid: i32,
    pub forks: u64,
    pub has_child_lists: bool,
    /// Runs after each read of a process's descriptors.
    pub after_descriptors: Option<Hook>,
}

static KERNEL: Mutex<Option<Kernel>> = Mutex::new(None);

/// Makes `kernel` the host until the guard is dropped. The scan's threads need it to be global.
pub fn boot(kernel: Kernel) -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    KERNEL.clear_poison();
    *KERNEL.lock().unwrap() = Some(kernel);
    turn
}

pub fn with<T>(call: impl FnOnce(&mut Kernel) -> T) -> T {
    call(KERNEL.lock().unwrap().as_mut().unwrap())
}

fn task(pid: Pid) -> Option<Task> {
    with(|kernel| kernel.tasks.get(&pid.as_raw()).cloned())
}

impl Task {
    fn parts(&self) -> (&str, &str) {
        self.line.split_once(" ; ").unwrap_or(("", &self.line))
    }
}

impl Kernel {
    /// PID 1, a shell, and gstop below it.
    pub fn new() -> Self {
        let mut kernel = Self {
            has_child_lists: true,
            ..Self::default()
        };
        kernel.start(1, 0, "systemd");
        kernel.start(2, 1, "bash|deploy.sh");
        kernel.start(OWN_PID, 2, "gstop");
        kernel
    }

    pub fn start(&mut self, pid: i32, parent: i32, line: &str) -> &mut Task {
        self.forks += 1;
        self.last_pid = self.last_pid.max(pid);
        let stat = Stat {
            uptime: Duration::from_secs(10),
            stack: Some(pid as u64),
            has_random_stack: true,
            ..Stat::default()
        };
        let task = Task {
            working_folder: "/",
            parent,
            started: pid as u64,
            line: line.to_owned(),
            stat,
            ..Task::default()
        };
        self.tasks.entry(pid).insert_entry(task).into_mut()
    }

    pub fn exit(&mut self, pid: i32) {
        self.tasks.remove(&pid);
        for orphan in self.tasks.values_mut().filter(|task| task.parent == pid) {
            orphan.parent = 1;
        }
    }

    pub fn open(&mut self, pid: i32, state: SocketState, local: u16, remote: u16) -> SocketId {
        let id = self.sockets.len() as u64 + 1;
        let (local, remote) = (
            ([127, 0, 0, 1], local).into(),
            ([127, 0, 0, 1], remote).into(),
        );
        self.sockets.push(Socket {
            id,
            state,
            local,
            remote,
            user: Some(Uid::from_raw(0)),
            cookie: id,
            exchange: None,
        });
        self.tasks.get_mut(&pid).unwrap().sockets.push(id);
        id
    }

    /// The sockets that some process still holds.
    pub fn open_sockets(&self) -> Vec<Socket> {
        let is_held = |id| self.tasks.values().any(|task| task.sockets.contains(id));
        self.sockets
            .iter()
            .filter(|socket| is_held(&socket.id))
            .cloned()
            .collect()
    }
}

pub fn prepare() -> Result<()> {
    Ok(())
}

pub fn own_pid() -> Pid {
    Pid::from_raw(OWN_PID)
}

pub fn list() -> io::Result<Vec<Entry>> {
    let entry = |(&pid, task): (&i32, &Task)| Entry {
        pid: Pid::from_raw(pid),
        stamp: Some(task.started),
    };
    Ok(with(|kernel| kernel.tasks.iter().map(entry).collect()))
}

pub fn last_pid() -> Option<Pid> {
    Some(Pid::from_raw(with(|kernel| kernel.last_pid)))
}

pub fn forks_so_far() -> Option<u64> {
    Some(with(|kernel| kernel.forks))
}

pub fn has_child_lists() -> bool {
    with(|kernel| kernel.has_child_lists)
}

pub fn children(pid: Pid) -> Vec<Pid> {
    with(|kernel| {
        let children = kernel
            .tasks
            .iter()
            .filter(|(_, task)| task.parent == pid.as_raw());
        children.map(|(&child, _)| Pid::from_raw(child)).collect()
    })
}

pub fn with_command_line<T>(pid: Pid, parse: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
    let task = task(pid).unwrap_or_default();
    Ok(parse(task.parts().1.replace('|', "\0").as_bytes()))
}

pub fn with_environment<T>(pid: Pid, parse: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
    let task = task(pid).filter(|task| !task.is_hidden).unwrap_or_default();
    Ok(parse(task.parts().0.replace('|', "\0").as_bytes()))
}

pub fn stat(pid: Pid) -> io::Result<Option<ProcStat>> {
    Ok(task(pid).map(|task| ProcStat {
        id: Identity {
            pid,
            started: task.started,
        },
        parent: Pid::from_raw(task.parent),
        stat: task.stat,
        threads: 1,
        is_kernel_thread: false,
        has_lost_main_thread: false,
    }))
}

pub fn status(pid: Pid) -> Option<Status> {
    Some(Status {
        name: String::new(),
        process: pid,
        parent: Pid::from_raw(task(pid)?.parent),
        inner_pid: pid,
        user: Uid::from_raw(0),
        group: 0,
        signals: SignalMasks::default(),
    })
}

pub fn describe(pid: Pid) -> io::Result<Option<Process>> {
    let (Some(task), Some(proc_stat)) = (task(pid), stat(pid)?) else {
        return Ok(None);
    };
    let executable = task
        .executable
        .map(Into::into)
        .or(command(task.parts().1).executable);
    let mut command = with_command_line(pid, |line| Command::parse(executable, "", line))?;
    command.embeds_jvm = task.executable == Some("libjvm");
    let environment = with_environment(pid, Environment::parse)?;
    Ok(Some(Process {
        stat: task.stat,
        in_other_network: task.is_foreign,
        ..Process::new(
            proc_stat.id,
            proc_stat.parent,
            Uid::from_raw(0),
            command,
            environment,
            Some(task.working_folder.into()),
        )
    }))
}

pub fn sockets(states: &[SocketState], end: End, ports: &BTreeSet<u16>) -> Result<Vec<Socket>> {
    let mut sockets = with(|kernel| kernel.open_sockets());
    sockets.retain(|socket| {
        let address = if end == End::Local {
            socket.local
        } else {
            socket.remote
        };
        states.contains(&socket.state) && (ports.is_empty() || ports.contains(&address.port()))
    });
    Ok(sockets)
}

pub fn ephemeral_ports() -> RangeInclusive<u16> {
    32768..=60999
}

/// A socket's descriptor is its place among those of its process.
pub fn held_sockets(
    pid: Pid,
    wanted: &BTreeSet<SocketId>,
    _: impl Fn(),
) -> Option<BTreeMap<SocketId, RawFd>> {
    let task = task(pid).unwrap_or_default();
    with(|kernel| {
        if let Some(mut hook) = kernel.after_descriptors.take() {
            hook(kernel, pid);
            kernel.after_descriptors = Some(hook);
        }
    });
    let held = task
        .sockets
        .into_iter()
        .zip(0..)
        .filter(|(id, _)| wanted.contains(id));
    (!task.is_hidden).then(|| held.collect())
}

pub fn shares_none(
    pid: Pid,
    other: Pid,
    theirs: impl Iterator<Item = RawFd>,
    _: impl Fn(),
) -> bool {
    let (own, other) = (
        task(pid).unwrap_or_default(),
        task(other).unwrap_or_default(),
    );
    let mut theirs = theirs.map(|descriptor| other.sockets.get(descriptor as usize));
    theirs.all(|socket| socket.is_some_and(|socket| !own.sockets.contains(socket)))
}

pub fn standard_pipes(_: Pid) -> [Option<u64>; 3] {
    [None; 3]
}

pub fn pipe_ends(_: Pid) -> Vec<(crate::model::PipeId, bool)> {
    Vec::new()
}

pub fn thread_names(pid: Pid) -> Vec<String> {
    let is_closing = task(pid).is_some_and(|task| task.line.ends_with("closing"));
    Vec::from_iter(is_closing.then(|| "SIGTERM handler".to_owned()))
}

/// One process in four has a unit of its own.
pub fn unit_of(pid: Pid) -> Option<String> {
    (pid.as_raw() % 4 == 1).then(|| pid.to_string())
}

pub fn ask_systemd(_: &Process, units: &[&str]) -> BTreeMap<String, UnitState> {
    let state = |unit: &str| UnitState {
        main_pid: Some(Pid::from_raw(unit.parse().unwrap())),
        restart: "always".to_owned(),
        ..UnitState::default()
    };
    units
        .iter()
        .map(|&unit| (unit.to_owned(), state(unit)))
        .collect()
}

pub fn user_name(_: Uid) -> Option<String> {
    None
}

pub fn executable_and_folder(pid: Pid) -> (Option<PathBuf>, Option<PathBuf>) {
    let process = describe(pid).unwrap();
    process.map_or((None, None), |process| {
        (process.command.executable, process.working_folder)
    })
}

pub fn open_files(_: Pid) -> Vec<PathBuf> {
    Vec::new()
}

pub fn measure_memory(_: &mut [Process]) {}
