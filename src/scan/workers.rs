//! Runs reads that may block on threads that gstop can walk away from.
//!
//! The caller only watches. It hires another thread when one stalls, and gives up on that read
//! after a while. A large job is spread over a few threads for speed too.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::sys::interrupts;

/// Each thread holds up to three descriptors out of the reserve.
const MAX_THREADS: usize = 4;
/// A job that is done within this time is done before a second thread would have paid for itself.
const SOLO_TIME: Duration = Duration::from_micros(300);
/// No job of this size is done within that time.
const MANY_KEYS: usize = 64;
/// How often the caller checks on the threads.
const TICK: Duration = Duration::from_millis(10);

// The values of `Pulse::reading` that are no index of a key.
const IDLE: usize = usize::MAX;
const DISMISSED: usize = usize::MAX - 1;

type Task = Box<dyn FnOnce() + Send>;

/// How long to wait for one read, and for all.
#[derive(Clone, Copy)]
pub struct Limits {
    pub patience: Duration,
    pub cutoff: Option<Instant>,
}

/// The results of a job, in no set order.
pub struct Answers<K, T> {
    pub found: Vec<T>,
    pub unanswered: Vec<K>,
}

/// A thread's signs of life.
pub struct Pulse {
    reading: AtomicUsize,
    beats: AtomicUsize,
}

impl Pulse {
    fn new() -> Self {
        Self {
            reading: AtomicUsize::new(IDLE),
            beats: AtomicUsize::new(0),
        }
    }

    /// Tells that a long read is still getting on.
    pub fn beat(&self) {
        self.beats.fetch_add(1, Ordering::Relaxed);
    }
}

/// The threads that wait for a job.
#[derive(Default)]
pub struct Workers {
    idle: Vec<Sender<Task>>,
}

struct Job<K, T, F> {
    keys: Vec<K>,
    read: F,
    next: AtomicUsize,
    found: Mutex<Vec<T>>,
}

/// A thread at work on the present job.
struct Hired {
    tasks: Sender<Task>,
    pulse: Arc<Pulse>,
    last_beat: usize,
    /// Counted in ticks and not by the clock, so that time that gstop spends suspended is left out.
    stalled_for: Duration,
}

impl Workers {
    /// Calls `read` on each key. Fails at an interrupt or at the cutoff.
    pub fn map<K, T, F>(&mut self, keys: Vec<K>, limits: Limits, read: F) -> Result<Answers<K, T>>
    where
        K: Copy + Send + Sync + 'static,
        T: Send + 'static,
        F: Fn(K, &Pulse) -> Option<T> + Send + Sync + 'static,
    {
        let mut is_solo = keys.len() < MANY_KEYS;
        let job = Arc::new(Job {
            keys,
            read,
            next: AtomicUsize::new(0),
            found: Mutex::default(),
        });
        let (done, finished) = mpsc::channel();
        let mut crew: Vec<Hired> = Vec::new();
        let mut unanswered = Vec::new();
        while job.has_keys_left() || !crew.is_empty() {
            ensure!(interrupts::received().is_none(), "interrupted");
            ensure!(
                limits.cutoff.is_none_or(|cutoff| Instant::now() < cutoff),
                "out of time"
            );
            let moving = crew
                .iter()
                .filter(|hired| hired.stalled_for.is_zero())
                .count();
            if job.has_keys_left() {
                let wanted = if is_solo { 1 } else { *THREADS };
                crew.extend((moving..wanted).filter_map(|_| self.hire(&job, &done)));
            }
            if crew.is_empty() {
                // No thread can start, as on a host that has run out of PIDs.
                job.work(&Pulse::new());
            } else if std::mem::take(&mut is_solo) {
                self.take_back(&finished, &mut crew, SOLO_TIME);
            } else if !self.take_back(&finished, &mut crew, TICK) {
                let blocked = dismiss_stalled(&mut crew, limits.patience);
                unanswered.extend(blocked.into_iter().map(|index| job.keys[index]));
            }
        }
        let found = std::mem::take(&mut *job.found.lock().unwrap_or_else(PoisonError::into_inner));
        Ok(Answers { found, unanswered })
    }

    fn hire<K, T, F>(&mut self, job: &Arc<Job<K, T, F>>, done: &Sender<Arc<Pulse>>) -> Option<Hired>
    where
        K: Copy + Send + Sync + 'static,
        T: Send + 'static,
        F: Fn(K, &Pulse) -> Option<T> + Send + Sync + 'static,
    {
        let tasks = self.idle.pop().or_else(start_thread)?;
        let pulse = Arc::new(Pulse::new());
        let (job, done, own) = (Arc::clone(job), done.clone(), Arc::clone(&pulse));
        let task = move || {
            job.work(&own);
            let _ = done.send(own);
        };
        tasks.send(Box::new(task)).ok()?;
        Some(Hired {
            tasks,
            pulse,
            last_beat: 0,
            stalled_for: Duration::ZERO,
        })
    }

    /// Waits for a thread to finish, and returns whether one did.
    fn take_back(
        &mut self,
        finished: &Receiver<Arc<Pulse>>,
        crew: &mut Vec<Hired>,
        timeout: Duration,
    ) -> bool {
        let Ok(pulse) = finished.recv_timeout(timeout) else {
            return false;
        };
        let done = crew.extract_if(.., |hired| Arc::ptr_eq(&hired.pulse, &pulse));
        self.idle.extend(done.map(|hired| hired.tasks));
        true
    }
}

impl<K: Copy, T, F: Fn(K, &Pulse) -> Option<T>> Job<K, T, F> {
    fn has_keys_left(&self) -> bool {
        self.next.load(Ordering::SeqCst) < self.keys.len()
    }

    fn work(&self, pulse: &Pulse) {
        loop {
            let index = self.next.fetch_add(1, Ordering::SeqCst);
            let Some(&key) = self.keys.get(index) else {
                return;
            };
            pulse.reading.store(index, Ordering::SeqCst);
            let answer = (self.read)(key, pulse);
            if pulse.reading.swap(IDLE, Ordering::SeqCst) == DISMISSED {
                return;
            }
            pulse.beat();
            if let Some(answer) = answer {
                self.found
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(answer);
            }
        }
    }
}

static THREADS: LazyLock<usize> = LazyLock::new(|| {
    thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_THREADS)
});

fn start_thread() -> Option<Sender<Task>> {
    let (tasks, inbox) = mpsc::channel::<Task>();
    let serve = move || {
        for task in inbox {
            task();
        }
    };
    thread::Builder::new().spawn(serve).ok()?;
    Some(tasks)
}

/// Counts a tick. Drops the threads that have been stalled for `patience`, and returns their keys.
fn dismiss_stalled(crew: &mut Vec<Hired>, patience: Duration) -> Vec<usize> {
    let mut blocked = Vec::new();
    crew.retain_mut(|hired| {
        let reading = hired.pulse.reading.load(Ordering::SeqCst);
        let beat = hired.pulse.beats.load(Ordering::SeqCst);
        let is_stalled = reading != IDLE && beat == hired.last_beat;
        hired.last_beat = beat;
        hired.stalled_for = if is_stalled {
            hired.stalled_for + TICK
        } else {
            Duration::ZERO
        };
        let is_dismissed = is_stalled
            && hired.stalled_for >= patience
            && hired
                .pulse
                .reading
                .compare_exchange(reading, DISMISSED, Ordering::SeqCst, Ordering::SeqCst)
                .is_ok();
        blocked.extend(is_dismissed.then_some(reading));
        !is_dismissed
    });
    blocked
}

#[cfg(test)]
mod tests {
    use std::sync::RwLock;

    use super::*;

    #[test]
    fn reads_that_block_are_given_up_and_all_others_are_made() {
        let gate = Arc::new(RwLock::new(()));
        let _shut = gate.write().unwrap();
        let (inner, limits) = (
            Arc::clone(&gate),
            Limits {
                patience: Duration::from_secs(1),
                cutoff: None,
            },
        );
        let read = move |key: usize, _: &Pulse| {
            if key.is_multiple_of(100) {
                drop(inner.read());
            }
            Some(key)
        };
        let mut answers = Workers::default()
            .map((0..1000).collect(), limits, read)
            .unwrap();
        answers.unanswered.sort_unstable();
        assert_eq!(answers.unanswered, Vec::from_iter((0..1000).step_by(100)));
        assert_eq!(answers.found.len(), 990);
    }

    #[test]
    fn a_job_fails_at_its_cutoff() {
        let limits = Limits {
            patience: Duration::MAX,
            cutoff: Some(Instant::now() + TICK),
        };
        let never = |(), _: &Pulse| -> Option<()> {
            loop {
                thread::park();
            }
        };
        assert!(Workers::default().map(vec![()], limits, never).is_err());
    }
}
