//! Finds what Python threads were blocked on in each of their stacks.
//!
//! Stacks and wait channels are sampled at different times, so the nearest wait sample may belong to
//! the wait before or after. But one line of code nearly always waits for one kind of thing. So a wait
//! sample votes for a stack if it lies between two samples of that stack, or very close to one. The
//! stack gets the reason with the most votes in the segment, and none if it has no vote.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tachograph_schema::stacks::{SampleKind, StackSample, ThreadState};

use crate::load::blocked::{WaitReason, WaitsByThread};
use crate::load::window::Micros;

/// Samples that are closer together than about this count as simultaneous.
const SIMULTANEOUS: Micros = 1000;
/// A vote's weight falls with the time between the two samples, and is zero beyond this.
const MAX_DISTANCE: Micros = 5000;

/// Returns the reason for each stack that has one. The samples' times are since the start.
pub fn reasons_by_stack(
    samples: &[StackSample],
    waits: &WaitsByThread,
) -> FxHashMap<u32, WaitReason> {
    let mut votes = FxHashMap::<u32, BTreeMap<WaitReason, f64>>::default();
    let mut latest_by_tid = FxHashMap::default();
    for sample in samples.iter().filter(|sample| sample.kind == SampleKind::Python) {
        let previous = latest_by_tid.insert(sample.tid, sample);
        if sample.state != ThreadState::Blocked {
            continue;
        }
        let same = previous.filter(|it| (it.stack, it.state) == (sample.stack, sample.state));
        let since = same.map_or(sample.time_us, |previous| previous.time_us);
        for (reason, time) in waits.around(sample.tid, sample.time_us) {
            let distance = (time - time.clamp(since.min(sample.time_us), sample.time_us)).abs();
            if distance <= MAX_DISTANCE {
                let vote = ((distance + SIMULTANEOUS) as f64).powi(-2);
                *votes.entry(sample.stack).or_default().entry(reason).or_default() += vote;
            }
        }
    }
    let winner = |(stack, votes): (u32, BTreeMap<WaitReason, f64>)| {
        Some((stack, votes.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?.0))
    };
    votes.into_iter().filter_map(winner).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_that_no_wait_sample_saw_gets_no_reason() {
        let (kind, state) = (SampleKind::Python, ThreadState::Blocked);
        let sample = |(ms, stack): (i64, u32)| StackSample {
            time_us: 1000 * ms,
            pid: 1,
            tid: 1,
            stack,
            weight_us: 1,
            kind,
            state,
            holds_gil: false,
        };
        let samples = [(0, 1), (40, 1), (80, 2), (120, 2), (160, 3)].map(sample);
        let waits = WaitsByThread::of_one_thread(&[
            (20_000, WaitReason::Lock),
            (158_000, WaitReason::Sleep),
        ]);
        let reasons = reasons_by_stack(&samples, &waits);
        assert_eq!(
            [1, 2, 3].map(|it| reasons.get(&it).copied()),
            [Some(WaitReason::Lock), None, Some(WaitReason::Sleep)]
        );
    }
}
