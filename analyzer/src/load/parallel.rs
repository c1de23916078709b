//! Reads segments on all cores, and hands the results to one thread in order.
//!
//! The pool works ahead of that thread, so no core waits while results are joined or written.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};

use anyhow::Result;
use rayon::Yield;

use crate::progress::{Progress, Total};

/// How many results may be in memory or under way, besides the one that is being used.
const READ_AHEAD: usize = 16;

/// Runs `read` on segment indexes in parallel, and passes the results to `fold` in order. `label`
/// describes the pass, for its [`Progress`].
pub fn fold_in_order<T: Send>(
    label: &'static str,
    indexes: &[usize],
    read: impl Fn(usize) -> Result<T> + Sync,
    mut fold: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let progress = Progress::start(label, Total::Units(indexes.len() as u64));
    read_ahead(indexes, read, |results| {
        for result in results {
            fold(result?)?;
            progress.advance(1);
        }
        Ok(())
    })
}

/// Gives `consume` an iterator over what `read` returns for each index. If `consume` returns early,
/// the reads that have not started are skipped.
pub fn read_ahead<T: Send, R>(
    indexes: &[usize],
    read: impl Fn(usize) -> T + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = T>) -> R,
) -> R {
    let (read, is_cancelled) = (&read, &AtomicBool::new(false));
    rayon::in_place_scope_fifo(|scope| {
        let mut unstarted = indexes.iter().map(|&index| {
            let (sender, receiver) = mpsc::sync_channel(1);
            scope.spawn_fifo(move |_| {
                if !is_cancelled.load(Ordering::Relaxed) {
                    // Sending fails only if the result is no longer wanted.
                    let _ = sender.send(read(index));
                }
            });
            receiver
        });
        let mut started = VecDeque::from_iter(unstarted.by_ref().take(READ_AHEAD));
        let consumed = consume(&mut std::iter::from_fn(|| {
            let result = wait_for(&started.pop_front()?)?;
            started.extend(unstarted.next());
            Some(result)
        }));
        is_cancelled.store(true, Ordering::Relaxed);
        consumed
    })
}

/// A thread of the pool runs queued jobs before it blocks, since it may be the only one. This
/// returns `None` if the job panicked, and the scope then passes the panic on.
fn wait_for<T>(result: &Receiver<T>) -> Option<T> {
    loop {
        if let Ok(result) = result.try_recv() {
            return Some(result);
        }
        if rayon::yield_now() != Some(Yield::Executed) {
            return result.recv().ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use rayon::ThreadPoolBuilder;
    use rayon::prelude::*;

    use super::*;

    #[test]
    fn results_come_in_order_inside_and_outside_a_pool_of_any_size() {
        let indexes = Vec::from_iter(0..100);
        let read_all = || read_ahead(&indexes, |index| index, |results| Vec::from_iter(results));
        assert_eq!(read_all(), indexes);
        for threads in [1, 2, 5] {
            let pool = ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| (0..20).into_par_iter().for_each(|_| assert_eq!(read_all(), indexes)));
        }
    }

    #[test]
    fn reading_stops_soon_after_the_consumer_does() {
        let reads = AtomicUsize::new(0);
        let read = |_| reads.fetch_add(1, Ordering::Relaxed);
        read_ahead(&Vec::from_iter(0..1000), read, |results| results.take(3).count());
        assert!(reads.into_inner() <= 3 + READ_AHEAD);
    }
}
