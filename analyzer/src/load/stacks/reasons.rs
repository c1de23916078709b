//! Finds what Python threads were blocked on in each of their stacks.
//!
//! Stacks and wait channels are sampled at different times, so the nearest wait sample may belong to
//! the wait before or after. But one line of code nearly always waits for one kind of thing. So each
//! stack sample votes for the reason of the wait sample next to it, with a weight that falls with
//! the time between the two, and the stack gets the reason with the most votes in the segment.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use tachograph_schema::stacks::{StackSample, ThreadState};

use crate::load::blocked::{WaitReason, WaitsByThread};
use crate::load::window::Micros;

/// Samples that are closer together than about this count as simultaneous.
const SIMULTANEOUS: Micros = 1000;

/// Returns the reason for each stack that has one. The samples' times are since the start.
pub fn reasons_by_stack(
    samples: &[StackSample],
    waits: &WaitsByThread,
) -> FxHashMap<u32, WaitReason> {
    let mut votes = FxHashMap::<u32, BTreeMap<WaitReason, f64>>::default();
    for sample in samples.iter().filter(|sample| sample.state == ThreadState::Blocked) {
        for (reason, distance) in waits.around(sample.tid, sample.time_us) {
            let vote = ((distance + SIMULTANEOUS) as f64).powi(-2);
            *votes.entry(sample.stack).or_default().entry(reason).or_default() += vote;
        }
    }
    let winner = |(stack, votes): (u32, BTreeMap<WaitReason, f64>)| {
        Some((stack, votes.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?.0))
    };
    votes.into_iter().filter_map(winner).collect()
}
