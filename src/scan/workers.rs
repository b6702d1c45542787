//! Runs reads that may block on threads that gstop can leave behind.
//!
//! The caller only watches. It starts another thread when one stalls, and gives up on that read
//! after a while. A large job is spread over a few threads for speed too.
//!
//! If PID 7 is stuck on a mount, the thread that reads it stalls. After 10 ms another takes over the
//! PIDs that are left, and after 1 s the caller returns with their answers, and with 7 as given up.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::sys::interrupts;

/// Each thread holds up to three descriptors out of the reserve.
const MAX_THREADS: usize = 4;
/// A job with fewer keys is usually done before a second thread would have paid for itself.
const MANY_KEYS: usize = 32;
/// How often the caller checks on the threads.
const TICK: Duration = Duration::from_millis(10);
// The values of `Progress::index` that stand for no key.
const IDLE: usize = usize::MAX;
const GIVEN_UP: usize = usize::MAX - 1;

static THREADS: LazyLock<usize> = LazyLock::new(|| {
    thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_THREADS)
});

type Task = Box<dyn FnOnce() + Send>;

/// How long to wait for one read, and for all.
#[derive(Clone, Copy)]
pub struct Limits {
    pub patience: Duration,
    pub cutoff: Option<Instant>,
}

/// The threads that wait for a job.
#[derive(Default)]
pub struct Workers {
    idle: Vec<Sender<Task>>,
}

/// How far a thread has got.
#[derive(Default)]
pub struct Progress {
    index: AtomicUsize,
    steps: AtomicUsize,
}

/// A thread that is at work on a job.
struct Worker {
    tasks: Sender<Task>,
    progress: Arc<Progress>,
    last_seen: (usize, usize),
    /// Counted in ticks and not by the clock, so that time that gstop spends suspended is left out.
    stalled_for: Duration,
}

struct Job<K, T, F> {
    keys: Vec<K>,
    next: AtomicUsize,
    read: F,
    found: Mutex<Vec<T>>,
}

impl Workers {
    /// Calls `read` on each key. Returns the answers, in no set order, and the keys given up.
    ///
    /// Fails at an interrupt or the cutoff.
    pub fn map<K: Copy + Send + Sync + 'static, T: Send + 'static>(
        &mut self,
        keys: Vec<K>,
        limits: Limits,
        read: impl Fn(K, &Progress) -> Option<T> + Send + Sync + 'static,
    ) -> Result<(Vec<T>, Vec<K>)> {
        let mut wanted = if keys.len() < MANY_KEYS { 1 } else { *THREADS };
        let job = Arc::new(Job {
            keys,
            next: AtomicUsize::new(0),
            read,
            found: Mutex::default(),
        });
        let (done, finished) = mpsc::channel();
        let (mut active, mut given_up) = (Vec::<Worker>::new(), Vec::new());
        while job.has_keys_left() || !active.is_empty() {
            ensure!(interrupts::received().is_none(), "interrupted");
            ensure!(
                limits.cutoff.is_none_or(|cutoff| Instant::now() < cutoff),
                "out of time"
            );
            let moving = active.iter().filter(|worker| worker.stalled_for.is_zero());
            for _ in (moving.count()..wanted).filter(|_| job.has_keys_left()) {
                let (job, done) = (Arc::clone(&job), done.clone());
                active.extend(self.start_worker(move |progress| {
                    job.work(&progress);
                    let _ = done.send(progress);
                }));
            }
            if active.is_empty() {
                // No thread can start, as on a host that has run out of PIDs.
                job.work(&Progress::default());
            } else if let Ok(progress) = finished.recv_timeout(TICK) {
                let free = active.extract_if(.., |worker| Arc::ptr_eq(&worker.progress, &progress));
                self.idle.extend(free.map(|worker| worker.tasks));
            } else {
                wanted = *THREADS;
                active.retain_mut(|worker| {
                    let blocked = worker.tick(limits.patience);
                    given_up.extend(blocked.map(|index| job.keys[index]));
                    blocked.is_none()
                });
            }
        }
        let found = std::mem::take(&mut *job.found.lock().unwrap());
        Ok((found, given_up))
    }

    fn start_worker(
        &mut self,
        work: impl FnOnce(Arc<Progress>) + Send + 'static,
    ) -> Option<Worker> {
        let tasks = self.idle.pop().or_else(start_thread)?;
        let progress = Arc::new(Progress {
            index: IDLE.into(),
            ..Progress::default()
        });
        let own = Arc::clone(&progress);
        tasks.send(Box::new(|| work(own))).ok()?;
        Some(Worker {
            tasks,
            progress,
            last_seen: (IDLE, 0),
            stalled_for: Duration::ZERO,
        })
    }
}

impl<K: Copy, T, F: Fn(K, &Progress) -> Option<T>> Job<K, T, F> {
    fn has_keys_left(&self) -> bool {
        self.next.load(SeqCst) < self.keys.len()
    }

    /// Reads keys until none is left, or the caller has given up on this thread.
    fn work(&self, progress: &Progress) {
        while let index = self.next.fetch_add(1, SeqCst)
            && let Some(&key) = self.keys.get(index)
        {
            progress.index.store(index, SeqCst);
            let answer = (self.read)(key, progress);
            if progress.index.swap(IDLE, SeqCst) == GIVEN_UP {
                return;
            }
            if let Some(answer) = answer {
                self.found.lock().unwrap().push(answer);
            }
        }
    }
}

impl Progress {
    /// Records that a long read is making progress.
    pub fn step(&self) {
        self.steps.fetch_add(1, Relaxed);
    }
}

impl Worker {
    /// Counts a tick. Once a read has stalled for `patience`, gives it up and returns its index.
    fn tick(&mut self, patience: Duration) -> Option<usize> {
        let Progress { index, steps } = &*self.progress;
        let now = (index.load(SeqCst), steps.load(SeqCst));
        if std::mem::replace(&mut self.last_seen, now) != now || now.0 == IDLE {
            self.stalled_for = Duration::ZERO;
            return None;
        }
        self.stalled_for += TICK;
        let is_overdue = self.stalled_for >= patience;
        is_overdue.then(|| index.compare_exchange(now.0, GIVEN_UP, SeqCst, SeqCst).ok())?
    }
}

fn start_thread() -> Option<Sender<Task>> {
    let (tasks, inbox) = mpsc::channel::<Task>();
    let serve = move || inbox.into_iter().for_each(|task| task());
    thread::Builder::new().spawn(serve).ok()?;
    Some(tasks)
}

#[cfg(test)]
mod tests {
    use std::sync::RwLock;

    use super::*;

    #[test]
    fn reads_that_block_are_given_up_and_all_others_are_made() {
        let gate = Arc::new(RwLock::new(()));
        let _shut = gate.write().unwrap();
        let inner = Arc::clone(&gate);
        let limits = Limits {
            patience: Duration::from_secs(1),
            cutoff: None,
        };
        let read = move |key: usize, _: &Progress| {
            if key.is_multiple_of(100) {
                drop(inner.read());
            }
            Some(key)
        };
        let (found, mut given_up) = Workers::default()
            .map(Vec::from_iter(0..1000), limits, read)
            .unwrap();
        given_up.sort_unstable();
        assert_eq!(given_up, Vec::from_iter((0..1000).step_by(100)));
        assert_eq!(found.len(), 990);
    }

    #[test]
    fn a_job_fails_at_its_cutoff() {
        let limits = Limits {
            patience: Duration::MAX,
            cutoff: Some(Instant::now() + TICK),
        };
        let never = |(), _: &Progress| -> Option<()> {
            loop {
                thread::park();
            }
        };
        assert!(Workers::default().map(vec![()], limits, never).is_err());
    }
}
