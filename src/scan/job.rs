//! One read on many keys, shared by the threads that work on it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

// The values of `Progress::reading` that are no index of a key.
const IDLE: usize = usize::MAX;
const DISMISSED: usize = usize::MAX - 1;

type Read<K, T> = Box<dyn Fn(K, &Progress) -> Option<T> + Send + Sync>;

/// The keys that are to be read, and the answers so far.
pub struct Job<K, T> {
    read: Read<K, T>,
    queue: Mutex<Queue<K>>,
    found: Mutex<Vec<T>>,
}

struct Queue<K> {
    keys: Vec<K>,
    taken: usize,
}

impl<K: Copy, T> Job<K, T> {
    /// A job with no keys yet.
    pub fn new(read: impl Fn(K, &Progress) -> Option<T> + Send + Sync + 'static) -> Self {
        Self {
            read: Box::new(read),
            queue: Mutex::new(Queue {
                keys: Vec::new(),
                taken: 0,
            }),
            found: Mutex::default(),
        }
    }

    /// Adds keys, even while threads are at work.
    pub fn add(&self, keys: &[K]) {
        self.queue.lock().unwrap().keys.extend(keys);
    }

    /// The key that was added at this index.
    pub fn key(&self, index: usize) -> K {
        self.queue.lock().unwrap().keys[index]
    }

    /// Whether there is a key that no thread has taken.
    pub fn has_keys_left(&self) -> bool {
        let queue = self.queue.lock().unwrap();
        queue.taken < queue.keys.len()
    }

    /// Reads keys until none is left, or the thread is dismissed.
    pub fn work(&self, progress: &Progress) {
        while let Some((index, key)) = self.take_key() {
            progress.reading.store(index, Ordering::SeqCst);
            let answer = (self.read)(key, progress);
            if progress.reading.swap(IDLE, Ordering::SeqCst) == DISMISSED {
                return;
            }
            progress.beat();
            if let Some(answer) = answer {
                self.found.lock().unwrap().push(answer);
            }
        }
    }

    /// Takes the answers, which are in no set order.
    pub fn take_found(&self) -> Vec<T> {
        std::mem::take(&mut self.found.lock().unwrap())
    }

    fn take_key(&self) -> Option<(usize, K)> {
        let mut queue = self.queue.lock().unwrap();
        let index = queue.taken;
        let key = *queue.keys.get(index)?;
        queue.taken += 1;
        Some((index, key))
    }
}

/// A thread's signs of life.
pub struct Progress {
    reading: AtomicUsize,
    beats: AtomicUsize,
}

impl Progress {
    /// The progress of a thread that has yet to begin.
    pub fn new() -> Self {
        Self {
            reading: AtomicUsize::new(IDLE),
            beats: AtomicUsize::new(0),
        }
    }

    /// Tells that a long read is still getting on.
    pub fn beat(&self) {
        self.beats.fetch_add(1, Ordering::Relaxed);
    }

    /// How often the thread has got on so far.
    pub fn beats(&self) -> usize {
        self.beats.load(Ordering::SeqCst)
    }

    /// The index of the key that the thread is reading, if it is.
    pub fn reading(&self) -> Option<usize> {
        let index = self.reading.load(Ordering::SeqCst);
        (index != IDLE).then_some(index)
    }

    /// Gives up on the read of this key, and returns false if it has ended after all.
    pub fn dismiss(&self, index: usize) -> bool {
        self.reading
            .compare_exchange(index, DISMISSED, Ordering::SeqCst, Ordering::SeqCst)
            .is_ok()
    }
}
