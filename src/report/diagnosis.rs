//! Why a JVM was slow to stop.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::model::Process;

/// What gstop learned of one JVM at one time.
pub struct Diagnosis {
    pub jvm: Arc<Process>,
    /// The time since the stop began.
    pub after: Duration,
    pub finding: Result<Threads, NoDump>,
    /// Absent without `--dump`.
    pub saved: Option<io::Result<PathBuf>>,
}

/// Why there is no thread dump.
#[derive(Clone, Copy, PartialEq)]
pub enum NoDump {
    /// gstop could not attach, and the JVM took a SIGQUIT that can only have printed the dump.
    InOwnLog,
    /// It took SIGQUIT and did not answer, and gstop cannot tell whether attaching is turned off.
    PerhapsInOwnLog,
    NoAnswer,
    /// It takes a SIGQUIT, which could end the JVM, or show in its log.
    Unsafe,
    NotHotSpot,
    /// The timeout was too short to try.
    NoTime,
}

/// The threads that matter in a dump. Each is in one of the three at most.
#[derive(Debug)]
pub struct Threads {
    /// Those that the JVM itself finds in a deadlock.
    pub deadlock: Vec<Stack>,
    /// Absent if the JVM is not shutting down. Empty if the dump does not show which threads they are.
    pub hooks: Option<Vec<Hook>>,
    /// Those in the application's code, those with a request first.
    pub working: Vec<Culprit>,
}

/// A shutdown hook that had not finished.
#[derive(Debug)]
pub struct Hook {
    pub stack: Stack,
    pub activity: Activity,
    /// The owner of the lock that it waits for, then whoever holds that owner up.
    pub owners: Vec<Culprit>,
}

/// What a hook was doing.
#[derive(Debug, PartialEq)]
pub enum Activity {
    /// Spring had called this destroy method of a bean.
    Destroying(String),
    /// Spring was waiting for requests or lifecycle beans.
    Draining,
    Running,
}

/// A thread that may hold the shutdown up.
#[derive(Debug)]
pub enum Culprit {
    /// It was in the application's code, at the same place as `others` more.
    Working { stack: Stack, others: usize },
    /// It holds a lock of this class, for which the thread before it waits.
    Owning { stack: Stack, lock: String },
}

/// A thread, with the few frames that matter.
#[derive(Debug)]
pub struct Stack {
    pub thread: String,
    pub frames: Vec<String>,
}
