//! Spreads reads of the process table over a few threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// Each thread holds up to three descriptors, and more than this only contend in the kernel.
const MAX_THREADS: usize = 4;

/// Calls `read` on batches of `items`, and joins the results in no set order.
///
/// A batch should outweigh the start of a thread. If none can start, as on a host that has run out
/// of PIDs, the caller's thread does all the work.
pub fn in_batches<T: Sync, R: Send>(
    items: &[T],
    batch: usize,
    read: impl Fn(&[T]) -> Vec<R> + Sync,
) -> Vec<R> {
    if items.len() <= batch {
        return read(items);
    }
    let cores: usize = thread::available_parallelism().map_or(1, usize::from);
    let next = AtomicUsize::new(0);
    let work = || -> Vec<R> {
        let batches =
            std::iter::from_fn(|| items.chunks(batch).nth(next.fetch_add(1, Ordering::Relaxed)));
        batches.flat_map(&read).collect()
    };
    thread::scope(|scope| {
        let helpers: Vec<_> = (1..cores.min(MAX_THREADS))
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok())
            .collect();
        let mut results: Vec<R> = work();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    })
}
