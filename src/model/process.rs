//! One process, as a scan saw it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use super::{
    Claim, Command, Environment, Kind, Pid, Place, SignalMasks, StopSignals, Uid, Variable,
    location,
};

/// The first process of a host or container.
pub const INIT: Pid = Pid::from_raw(1);

/// One process for good: a PID is reused, but not within the same start tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub pid: Pid,
    pub started: u64,
}

impl Identity {
    /// A key that puts older processes first. Within one tick, the PID decides.
    pub fn start_order(self) -> (u64, Pid) {
        (self.started, self.pid)
    }
}

/// A user, with a name that is safe to print.
#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub id: Uid,
    /// The number, if the user has no name.
    pub name: String,
}

impl User {
    /// A user whose name is still to be looked up.
    pub fn unnamed(id: Uid) -> Self {
        Self {
            id,
            name: String::new(),
        }
    }
}

/// The kernel's account of how a process began and what it is doing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stat {
    pub uptime: Duration,
    /// Whether it has run no program of its own since it was forked.
    pub is_fork: bool,
    /// Whether it waits only for a CPU or a disk.
    pub is_runnable: bool,
    /// The IDs of its process group and its session.
    pub group: i32,
    pub session: i32,
    /// The address of its stack, which is random at each `exec` and the same in every fork.
    pub stack: Option<u64>,
    /// False without ASLR, where a fresh start has the same address too.
    pub has_random_stack: bool,
}

impl Stat {
    /// How long a fork can take to reach its `exec` on a host that is short of CPU.
    pub const YOUTH: Duration = Duration::from_secs(2);

    /// Whether the process has begun another program since `earlier`. One that exits has no stack.
    pub fn has_run_exec_since(&self, earlier: &Self) -> bool {
        self.is_fork != earlier.is_fork || (self.stack.is_some() && self.stack != earlier.stack)
    }
}

/// Why the path on a process's command line does not lead to its file.
#[derive(Debug, PartialEq)]
pub enum Displacement {
    /// The path is relative, and the process has changed its working folder.
    ChangedFolder,
    /// It has a file of its own at that path.
    Container,
}

/// All that gstop knows of a process by itself.
#[derive(Debug)]
pub struct Process {
    pub id: Identity,
    pub parent: Pid,
    pub user: User,
    pub stat: Stat,
    pub command: Command,
    pub environment: Environment,
    pub claim: Option<Claim>,
    pub working_folder: Option<PathBuf>,
    /// Its jar, script or native executable.
    pub file: Option<Place>,
    /// Where it is installed.
    pub folder: Option<Place>,
    /// Why `folder` is not where it is installed, once its file has been traced.
    pub displacement: OnceLock<Displacement>,
    /// Its resident size in bytes, if the run prints it.
    pub memory: Option<u64>,
    /// The ID under which its files can be read: its PID, unless its main thread has exited.
    pub live_thread: Pid,
    pub signals: SignalMasks,
    pub stop_signals: StopSignals,
    pub in_other_network: bool,
    pub may_be_signalled: bool,
    /// Whether reading it blocked. Only its PID, parent, user and kernel name are then known.
    pub is_unresponsive: bool,
}

impl Process {
    /// A process of which only this much is known.
    pub fn new(
        id: Identity,
        parent: Pid,
        user: Uid,
        command: Command,
        environment: Environment,
        working_folder: Option<PathBuf>,
    ) -> Self {
        Self {
            file: location::file(&command, working_folder.as_deref()),
            folder: location::folder(&command, working_folder.as_deref()),
            displacement: OnceLock::new(),
            memory: None,
            id,
            parent,
            user: User::unnamed(user),
            stat: Stat::default(),
            claim: Claim::of(&command, &environment),
            command,
            environment,
            working_folder,
            live_thread: id.pid,
            signals: SignalMasks::default(),
            stop_signals: StopSignals::USUAL,
            in_other_network: false,
            may_be_signalled: true,
            is_unresponsive: false,
        }
    }

    /// The port that its command line declares.
    pub fn declared_port(&self) -> Option<u16> {
        self.claim
            .filter(|claim| claim.source.declares())
            .map(|claim| claim.port)
    }

    /// The port that its environment hints at.
    pub fn hinted_port(&self) -> Option<u16> {
        self.claim
            .filter(|claim| !claim.source.declares())
            .map(|claim| claim.port)
    }

    /// Its `PWD`. That can be inherited, so it never picks a process.
    pub fn starting_folder(&self) -> Option<&Path> {
        self.environment.get(Variable::Pwd).map(Path::new)
    }

    /// The folder of this host in which it is installed, if gstop can tell.
    pub fn known_folder(&self) -> Option<Place> {
        match self.displacement.get() {
            None => self.folder.clone(),
            Some(Displacement::Container) => None,
            Some(_) => Place::new(None, self.file.as_ref()?.resolved.get()?.parent()?),
        }
    }

    /// Whether it runs a file of a container's own, which no path of the host picks.
    pub fn is_contained(&self) -> bool {
        self.displacement.get() == Some(&Displacement::Container)
    }

    /// A JVM's options, from its command line and from the variables that add to it.
    pub fn all_jvm_options(&self) -> impl Iterator<Item = &str> {
        let variables = [
            Variable::JavaOptions,
            Variable::JdkJavaOptions,
            Variable::JavaToolOptions,
        ];
        let values = variables
            .into_iter()
            .filter_map(|variable| self.environment.get(variable));
        self.command
            .jvm_options()
            .into_iter()
            .chain(values.flat_map(str::split_whitespace))
    }

    /// Whether both run the same script. Where it cannot be traced to its file, the name decides.
    pub fn runs_script_of(&self, other: &Self) -> bool {
        let files = self.file.as_ref().zip(other.file.as_ref());
        let traced =
            files.filter(|(own, others)| own.resolved.get().and(others.resolved.get()).is_some());
        self.command.what_runs() == other.command.what_runs()
            && (!self.command.has_script() || traced.is_none_or(|(own, others)| own.is(others)))
    }

    /// Whether it is a shell that runs a script or inline code, and not one that takes commands.
    pub fn is_shell_script(&self) -> bool {
        self.command.kind == Kind::Shell && (self.command.is_given_code() || self.stat.is_fork)
    }

    /// Whether it has given `child` a process group of its own, as a shell with job control does.
    pub fn runs_as_job(&self, child: &Self) -> bool {
        child.stat.group != self.stat.group && child.stat.session == self.stat.session
    }

    /// Whether both come from one `exec`, by forks alone.
    pub fn shares_image_with(&self, other: &Self) -> bool {
        self.stat.stack.is_some()
            && self.stat.stack == other.stat.stack
            && self.command.same_executable(&other.command)
    }
}

impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.command.short_name();
        write!(formatter, "{name} (PID {})", self.id.pid)
    }
}
