//! Sums what the other threads of a process were doing while a Python thread waited for a lock.
//! All threads of a process are sampled at the same times, which makes that exact.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use super::Activity;
use super::segment::LocalSample;
use crate::load::blocked::WaitReason;
use crate::load::window::Micros;

/// A moment at which threads were in more different stacks than this is skipped, because its number
/// of pairs grows with the square.
const MAX_STACKS: usize = 32;

/// A stack in which threads waited for a lock, and another stack that was sampled at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LockOverlap<Stack> {
    pub waiter: Stack,
    /// This is `None` for the entry that holds all of the waiter's time. A runnable thread counts
    /// as running.
    pub other: Option<(Stack, Activity)>,
}

pub type LockOverlaps<Stack> = IndexMap<LockOverlap<Stack>, Micros, FxBuildHasher>;

/// The samples that a process has at one time must be next to each other, as they are when stored.
pub(super) fn lock_overlaps(samples: &[LocalSample]) -> LockOverlaps<u32> {
    const LOCK: Activity = Activity::Blocked(WaitReason::Lock);
    let mut overlaps = LockOverlaps::default();
    for moment in samples.chunk_by(|a, b| (a.pid, a.time) == (b.pid, b.time)) {
        let (mut waiters, mut others) = (IndexMap::<u32, Micros>::new(), IndexSet::new());
        for sample in moment {
            match sample.activity {
                Activity::Native => {}
                LOCK => *waiters.entry(sample.stack).or_default() += sample.weight,
                Activity::Runnable => _ = others.insert((sample.stack, Activity::Python)),
                activity => _ = others.insert((sample.stack, activity)),
            }
        }
        if waiters.len().max(others.len()) > MAX_STACKS {
            continue;
        }
        for (waiter, time) in waiters {
            for other in others.iter().copied().map(Some).chain([None]) {
                *overlaps.entry(LockOverlap { waiter, other }).or_default() += time;
            }
        }
    }
    overlaps
}
