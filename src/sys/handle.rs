//! A process and its kernel handle as one type, with the fallback to polling hidden inside.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{Signal, kill};

use super::{RESERVED_DESCRIPTORS, interrupts, os};
use crate::model::Identity;

const POLL_PERIOD: Duration = Duration::from_millis(20);
/// The kernel lets `poll` overrun by a thousandth of its timeout, which must not delay the kill.
const MAX_SLEEP: Duration = Duration::from_secs(10);

/// The way to signal one process and to learn of its exit. It never reaches a reused PID.
pub struct Handle {
    id: Identity,
    /// Readable once the process has exited. Absent if the kernel or the descriptor limit says no.
    watch: Option<OwnedFd>,
}

impl Handle {
    /// Takes a handle, even on a process that has gone.
    pub fn open(id: Identity) -> Self {
        let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft);
        let watch = confirmed_watch(id)
            .filter(|watch| watch.as_raw_fd() as u64 + RESERVED_DESCRIPTORS < limit);
        Self { id, watch }
    }

    /// Sends a signal. Gives `ESRCH` if the process has gone, even if another now has its PID.
    pub fn signal(&self, signal: Signal) -> nix::Result<()> {
        let was_sent = match &self.watch {
            Some(watch) => os::signal_through(watch, signal),
            None => {
                confirmed_watch(self.id).is_some_and(|watch| os::signal_through(&watch, signal))
            }
        };
        if was_sent {
            return Ok(());
        }
        // A seccomp filter refuses with the same EPERM as a lack of permission; `kill` tells which.
        if is_confirmed(self.id) {
            kill(self.id.pid, signal)
        } else {
            Err(Errno::ESRCH)
        }
    }

    fn has_left_the_table(&self) -> bool {
        // A failed read must not pass for an exit.
        os::stat(self.id.pid)
            .is_ok_and(|proc_stat| proc_stat.is_none_or(|proc_stat| proc_stat.id != self.id))
    }
}

fn confirmed_watch(id: Identity) -> Option<OwnedFd> {
    if cfg!(feature = "portable") {
        return None;
    }
    // In this order: once the handle is taken, it cannot come to mean another process.
    let watch = os::watch(id.pid)?;
    is_confirmed(id).then_some(watch)
}

fn is_confirmed(id: Identity) -> bool {
    matches!(os::stat(id.pid), Ok(Some(proc_stat)) if proc_stat.id == id)
}

/// Waits for one of the processes to exit, or for an interrupt, and returns those that have exited.
///
/// It waits for `timeout` at most, and may return early with none.
pub fn wait(handles: &[&Handle], timeout: Duration) -> BTreeSet<Identity> {
    let (watched, polled) = handles
        .iter()
        .partition::<Vec<&Handle>, _>(|handle| handle.watch.is_some());
    let watches = watched
        .iter()
        .filter_map(|handle| handle.watch.as_ref().map(AsFd::as_fd));
    let longest = if polled.is_empty() {
        MAX_SLEEP
    } else {
        POLL_PERIOD
    };
    let readable = wait_readable(&Vec::from_iter(watches), timeout.min(longest));
    let notified = watched
        .into_iter()
        .zip(readable)
        .filter_map(|(handle, has_exited)| has_exited.then_some(handle));
    let missing = polled
        .into_iter()
        .filter(|handle| handle.has_left_the_table());
    notified.chain(missing).map(|handle| handle.id).collect()
}

/// Waits for input on a descriptor, an interrupt or the timeout, and tells which have input.
pub fn wait_readable(descriptors: &[BorrowedFd<'_>], timeout: Duration) -> Vec<bool> {
    let all = descriptors.iter().copied().chain(interrupts::wake());
    let mut all = Vec::from_iter(all.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)));
    let milliseconds = timeout.min(MAX_SLEEP).as_nanos().div_ceil(1_000_000);
    // An error, such as EINTR, is an early return like any other.
    let _ = poll(&mut all, PollTimeout::from(milliseconds as u16));
    all[..descriptors.len()]
        .iter()
        .map(|descriptor| descriptor.any() == Some(true))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Child, Command};

    use super::*;
    use crate::model::Pid;

    fn sleeper() -> (Child, Identity) {
        let child = Command::new("sleep").arg("60").spawn().unwrap();
        let proc_stat = os::stat(Pid::from_raw(child.id() as i32)).unwrap().unwrap();
        (child, proc_stat.id)
    }

    #[test]
    fn a_handle_on_the_earlier_owner_of_a_pid_does_not_reach_the_present_one() {
        let (mut child, id) = sleeper();
        let earlier = Identity {
            started: id.started - 1,
            ..id
        };
        let handle = Handle::open(earlier);
        let (sent, exited) = (
            handle.signal(Signal::SIGKILL),
            wait(&[&handle], Duration::ZERO),
        );
        Handle::open(id).signal(Signal::SIGTERM).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::SIGTERM as i32));
        assert_eq!((sent, exited), (Err(Errno::ESRCH), [earlier].into()));
    }

    #[test]
    fn an_exit_is_seen_once_it_has_happened_with_and_without_a_watch() {
        for has_watch in [true, false] {
            let (mut child, id) = sleeper();
            let mut handle = Handle::open(id);
            assert_eq!(handle.watch.is_some(), !cfg!(feature = "portable"));
            handle.watch.take_if(|_| !has_watch);
            let before = wait(&[&handle], Duration::ZERO);
            handle.signal(Signal::SIGTERM).unwrap();
            child.wait().unwrap();
            assert_eq!(
                (before, wait(&[&handle], MAX_SLEEP)),
                ([].into(), [id].into())
            );
        }
    }
}
