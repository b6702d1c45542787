//! A process and its kernel handle as one type, with the fallback to polling hidden inside.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{Signal, kill};

use super::{RESERVED_DESCRIPTORS, os};
use crate::model::snapshot::Identity;

const POLL_PERIOD: Duration = Duration::from_millis(20);
/// The kernel lets `poll` overrun by a thousandth of its timeout, which must not delay the kill.
const MAX_SLEEP: Duration = Duration::from_secs(10);

pub struct Handle {
    id: Identity,
    /// Readable once the process has exited. Absent where the kernel or the descriptor limit allows none.
    watch: Option<OwnedFd>,
}

impl Handle {
    pub fn open(id: Identity) -> Self {
        let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft);
        let watch = confirmed_watch(id)
            .filter(|watch| watch.as_raw_fd() as u64 + RESERVED_DESCRIPTORS < limit);
        Self { id, watch }
    }

    /// Gives `ESRCH` if the process has gone, even if another now has its PID.
    pub fn signal(&self, signal: Signal) -> nix::Result<()> {
        let brief = if self.watch.is_none() {
            confirmed_watch(self.id)
        } else {
            None
        };
        if self
            .watch
            .as_ref()
            .or(brief.as_ref())
            .is_some_and(|watch| os::signal_through(watch, signal))
        {
            return Ok(());
        }
        // A seccomp filter refuses with the same EPERM as a lack of permission; `kill` tells them apart.
        if is_confirmed(self.id) {
            kill(self.id.pid, signal)
        } else {
            Err(Errno::ESRCH)
        }
    }

    fn has_left_the_table(&self) -> bool {
        match os::start_tick(self.id.pid) {
            Ok(Some(started)) => started != self.id.started,
            Ok(None) => true,
            // A failed read must not pass for an exit.
            Err(_) => false,
        }
    }
}

fn confirmed_watch(id: Identity) -> Option<OwnedFd> {
    // In this order: once the handle is taken, it cannot come to mean another process.
    os::watch(id.pid).filter(|_| !cfg!(feature = "portable") && is_confirmed(id))
}

fn is_confirmed(id: Identity) -> bool {
    os::start_tick(id.pid).is_ok_and(|started| started == Some(id.started))
}

/// Returns those of the processes that have exited, after waiting for one to, or for `wake` to be
/// readable. It waits at most `timeout`, and may return early with none.
pub fn wait(handles: &[&Handle], wake: BorrowedFd<'_>, timeout: Duration) -> BTreeSet<Identity> {
    let (watched, polled): (Vec<&Handle>, Vec<&Handle>) =
        handles.iter().partition(|handle| handle.watch.is_some());
    let watches = watched
        .iter()
        .filter_map(|handle| handle.watch.as_ref().map(AsFd::as_fd));
    let mut descriptors: Vec<PollFd<'_>> = watches
        .chain([wake])
        .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
        .collect();
    let sleep = timeout.min(if polled.is_empty() {
        MAX_SLEEP
    } else {
        POLL_PERIOD
    });
    // An error, such as EINTR, is an early return like any other.
    let _ = poll(
        &mut descriptors,
        PollTimeout::from(sleep.as_nanos().div_ceil(1_000_000) as u16),
    );

    let exited = watched
        .into_iter()
        .zip(&descriptors)
        .filter(|(_, descriptor)| descriptor.any() == Some(true))
        .map(|(handle, _)| handle);
    exited
        .chain(
            polled
                .into_iter()
                .filter(|handle| handle.has_left_the_table()),
        )
        .map(|handle| handle.id)
        .collect()
}
