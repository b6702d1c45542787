//! Runs reads that may block on threads that gstop can walk away from.
//!
//! The caller only lists the keys and watches. It hires another thread when one stalls, and gives
//! up on that read after a while. A large job is spread over a few threads for speed too.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::job::{Job, Progress};
use crate::sys::interrupts;

/// Each thread holds up to three descriptors out of the reserve.
const MAX_THREADS: usize = 4;
/// A job that is done within this time is done before a second thread would have paid for itself.
const SOLO_TIME: Duration = Duration::from_micros(300);
/// No job of this size is done within that time.
const MANY_KEYS: usize = 64;
/// How often the caller checks on the threads.
const TICK: Duration = Duration::from_millis(10);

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

/// The results of a job, in no set order.
pub struct Answers<K, T> {
    pub found: Vec<T>,
    pub unanswered: Vec<K>,
}

/// The threads that wait for a job.
#[derive(Default)]
pub struct Workers {
    idle: Vec<Sender<Task>>,
}

/// The threads that are at work on one job.
struct ActiveJob<'a, K, T> {
    workers: &'a mut Workers,
    job: Arc<Job<K, T>>,
    hired: Vec<Hired>,
    done: Sender<Arc<Progress>>,
    finished: Receiver<Arc<Progress>>,
}

struct Hired {
    tasks: Sender<Task>,
    progress: Arc<Progress>,
    last_beat: usize,
    /// Counted in ticks and not by the clock, so that time that gstop spends suspended is left out.
    stalled_for: Duration,
}

impl Workers {
    /// Calls `read` on each key. Fails at a key that is an error, an interrupt or the cutoff.
    pub fn map<K: Copy + Send + 'static, T: Send + 'static>(
        &mut self,
        keys: impl Iterator<Item = Result<K>>,
        limits: Limits,
        read: impl Fn(K, &Progress) -> Option<T> + Send + Sync + 'static,
    ) -> Result<Answers<K, T>> {
        let (done, finished) = mpsc::channel();
        let mut active = ActiveJob {
            workers: self,
            job: Arc::new(Job::new(read)),
            hired: Vec::new(),
            done,
            finished,
        };
        active.feed(keys)?;
        let unanswered = active.watch(limits)?;
        Ok(Answers {
            found: active.job.take_found(),
            unanswered,
        })
    }
}

impl<K: Copy + Send + 'static, T: Send + 'static> ActiveJob<'_, K, T> {
    /// Gives the job its keys. Work on a long list begins while the caller still makes it.
    fn feed(&mut self, keys: impl Iterator<Item = Result<K>>) -> Result<()> {
        let mut batch = Vec::new();
        for key in keys {
            batch.push(key?);
            if batch.len() == MANY_KEYS {
                self.job.add(&batch);
                batch.clear();
                while self.reap(Duration::ZERO) {}
                self.hire_up_to((*THREADS - 1).max(1));
            }
        }
        self.job.add(&batch);
        Ok(())
    }

    /// Sees the job to its end, and returns the keys whose reads were given up.
    fn watch(&mut self, limits: Limits) -> Result<Vec<K>> {
        let mut is_solo = self.hired.is_empty();
        let mut unanswered = Vec::new();
        while self.job.has_keys_left() || !self.hired.is_empty() {
            ensure!(interrupts::received().is_none(), "interrupted");
            ensure!(
                limits.cutoff.is_none_or(|cutoff| Instant::now() < cutoff),
                "out of time"
            );
            if self.job.has_keys_left() {
                self.hire_up_to(if is_solo { 1 } else { *THREADS });
            }
            if self.hired.is_empty() {
                // No thread can start, as on a host that has run out of PIDs.
                self.job.work(&Progress::new());
            } else if std::mem::take(&mut is_solo) {
                self.reap(SOLO_TIME);
            } else if !self.reap(TICK) {
                self.hired.retain_mut(|hired| {
                    let blocked = hired.tick(limits.patience);
                    unanswered.extend(blocked.map(|index| self.job.key(index)));
                    blocked.is_none()
                });
            }
        }
        Ok(unanswered)
    }

    /// Hires threads until this many are not stalled, as far as the host lets it.
    fn hire_up_to(&mut self, wanted: usize) {
        let moving = self
            .hired
            .iter()
            .filter(|hired| hired.stalled_for.is_zero());
        for _ in moving.count()..wanted {
            let hired = self.hire();
            self.hired.extend(hired);
        }
    }

    fn hire(&mut self) -> Option<Hired> {
        let tasks = self.workers.idle.pop().or_else(start_thread)?;
        let progress = Arc::new(Progress::new());
        let (job, done, own) = (
            Arc::clone(&self.job),
            self.done.clone(),
            Arc::clone(&progress),
        );
        let task = move || {
            job.work(&own);
            let _ = done.send(own);
        };
        tasks.send(Box::new(task)).ok()?;
        Some(Hired {
            tasks,
            progress,
            last_beat: 0,
            stalled_for: Duration::ZERO,
        })
    }

    /// Waits for a thread to finish, and returns whether one did.
    fn reap(&mut self, timeout: Duration) -> bool {
        let Ok(progress) = self.finished.recv_timeout(timeout) else {
            return false;
        };
        let done = self
            .hired
            .extract_if(.., |hired| Arc::ptr_eq(&hired.progress, &progress));
        self.workers.idle.extend(done.map(|hired| hired.tasks));
        true
    }
}

impl Hired {
    /// Counts a tick. Once a read has stalled for `patience`, gives it up and returns its index.
    fn tick(&mut self, patience: Duration) -> Option<usize> {
        let (reading, beat) = (self.progress.reading(), self.progress.beats());
        let has_beaten = std::mem::replace(&mut self.last_beat, beat) != beat;
        let (Some(index), false) = (reading, has_beaten) else {
            self.stalled_for = Duration::ZERO;
            return None;
        };
        self.stalled_for += TICK;
        (self.stalled_for >= patience && self.progress.dismiss(index)).then_some(index)
    }
}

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

#[cfg(test)]
mod tests {
    use std::sync::RwLock;

    use anyhow::anyhow;

    use super::*;

    const NO_LIMITS: Limits = Limits {
        patience: Duration::MAX,
        cutoff: None,
    };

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
        let read = move |key: usize, _: &Progress| {
            if key.is_multiple_of(100) {
                drop(inner.read());
            }
            Some(key)
        };
        let mut answers = Workers::default()
            .map((0..1000).map(Ok), limits, read)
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
        let never = |(), _: &Progress| -> Option<()> {
            loop {
                thread::park();
            }
        };
        assert!(
            Workers::default()
                .map(std::iter::once(Ok(())), limits, never)
                .is_err()
        );
    }

    #[test]
    fn keys_are_read_while_they_are_listed_and_a_failed_listing_fails_the_job() {
        let (has_read, reads) = mpsc::channel();
        let keys = (0..1000).map(|key| match key {
            500 => Err(anyhow!(
                "listed after {:?}",
                reads
                    .recv_timeout(Duration::from_secs(20))
                    .map(|_| "a read")
            )),
            key => Ok(key),
        });
        let answers =
            Workers::default().map(keys, NO_LIMITS, move |key, _| has_read.send(key).ok());
        assert_eq!(
            answers.err().unwrap().to_string(),
            r#"listed after Ok("a read")"#
        );
    }

    #[test]
    fn keys_that_come_after_the_threads_have_run_dry_are_read_too() {
        let (has_read, reads) = mpsc::channel();
        let keys = (0..1000).map(|key| {
            if key == MANY_KEYS {
                assert_eq!(reads.iter().take(MANY_KEYS).count(), MANY_KEYS);
            }
            Ok(key)
        });
        let read = move |key, _: &Progress| has_read.send(key).ok().map(|()| key);
        let mut found = Workers::default().map(keys, NO_LIMITS, read).unwrap().found;
        found.sort_unstable();
        assert_eq!(found, Vec::from_iter(0..1000));
    }
}
