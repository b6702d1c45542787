//! Why a JVM was slow to stop.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::model::Process;

/// What gstop learned of one JVM.
pub struct Diagnosis {
    pub jvm: Arc<Process>,
    pub finding: Finding,
}

/// A thread dump, or the reason why there is none.
pub enum Finding {
    /// `saved` is absent without `--dump`.
    Dumped {
        hang: Hang,
        saved: Option<io::Result<PathBuf>>,
    },
    /// gstop could not attach, and the JVM took a SIGQUIT that can only have printed the dump.
    InOwnLog,
    /// It took SIGQUIT and did not answer, and gstop cannot tell whether attaching is turned off.
    PerhapsInOwnLog,
    NoAnswer,
    /// There was no way to attach, and the JVM does not handle SIGQUIT, as under `-Xrs`.
    Unsafe,
    NotHotSpot,
    /// The timeout was too short to try.
    NoTime,
}

/// What a dump shows.
#[derive(Debug)]
pub enum Hang {
    /// Requests were in flight this long after the signal, and were dropped later.
    Requests {
        after: Duration,
        culprits: Vec<Culprit>,
    },
    NotShuttingDown(Vec<Culprit>),
    /// Empty if the dump does not show which threads the hooks are.
    Hooks(Vec<Hook>),
}

/// A shutdown hook that had not finished.
#[derive(Debug)]
pub struct Hook {
    pub stack: Stack,
    pub activity: Activity,
    /// The threads that it may have been waiting for, the likeliest first.
    pub culprits: Vec<Culprit>,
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

/// A thread that holds a hook up.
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
