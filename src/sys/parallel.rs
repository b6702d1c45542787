//! Spreads reads of the process table over a few threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::os;

/// Each thread holds up to three descriptors out of the reserve.
const MAX_THREADS: usize = 4;
/// A small host is read in less time than a thread takes to pay for itself.
const SOLO_TIME: Duration = Duration::from_micros(600);

/// Calls `read` on batches of `items`, and joins the results in no set order.
///
/// If no thread can start, as on a host that has run out of PIDs, the caller's does all the work.
pub fn in_batches<T: Sync, R: Send>(
    items: &[T],
    size: usize,
    read: impl Fn(&[T]) -> Vec<R> + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take = || -> Option<&[T]> { items.chunks(size).nth(next.fetch_add(1, Ordering::Relaxed)) };
    let mut results: Vec<R> = Vec::new();
    let began = Instant::now();
    while began.elapsed() < SOLO_TIME {
        let Some(batch) = take() else { return results };
        results.extend(read(batch));
    }
    let work = || -> Vec<R> { std::iter::from_fn(take).flat_map(&read).collect() };
    let threads = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_THREADS);
    let core = os::current_core();
    let help = || -> Vec<R> {
        os::leave_core(core);
        work()
    };
    thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads)
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, help).ok())
            .collect();
        // Linux may queue a new thread behind its busy parent for milliseconds, beside an idle core.
        thread::yield_now();
        results.extend(work());
        for helper in helpers {
            results.extend(
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
    });
    results
}
