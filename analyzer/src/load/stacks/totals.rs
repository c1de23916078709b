//! Sums the samples of a window by step of time, thread and stack.
//!
//! Segments are summed in parallel under their own stack indexes, and then merged in order. So ids
//! are given out in the same order on any number of cores.

use std::hash::Hash;

use anyhow::Result;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::names::NameResolver;
use super::overlaps::{LockOverlap, lock_overlaps};
use super::segment::SegmentSamples;
use super::threads::ThreadList;
use super::{Activity, SampledTime, StackId, StackOptions, StackTotal, Stacks};
use crate::load::capture::Capture;
use crate::load::measurements::Measurements;
use crate::load::parallel::fold_in_order;
use crate::load::task_index::TaskIndex;
use crate::load::window::{Micros, Span};

/// This is a power of two, so that neighbouring steps can always be merged.
const MAX_STEPS: usize = 256;
/// Above this many totals, which take about 30 MB, the number of steps is halved.
const MAX_TOTALS: usize = 250_000;

/// The times for each step, thread, stack and activity.
type Totals<Thread, Stack> = IndexMap<(usize, Thread, Stack, Activity), SampledTime, FxBuildHasher>;

/// Loads the stacks in the window of `tasks`. Returns `None` if the capture has no stacks.
pub fn load_stacks(
    capture: &Capture,
    tasks: &Measurements,
    options: StackOptions,
) -> Result<Option<Stacks>> {
    if !capture.has_stacks {
        return Ok(None);
    }
    let (window, task_index) = (&tasks.window, TaskIndex::new(tasks));
    let read = |index| {
        let Some(mut segment) = SegmentSamples::read(capture, index, window, options)? else {
            return Ok(None);
        };
        let overlaps = lock_overlaps(if options.wall { &segment.samples } else { &[] });
        let samples = std::mem::take(&mut segment.samples).into_iter().map(|it| {
            let thread = task_index.identify(it.pid, it.tid, it.time);
            let key = (step_of(it.time, window.bounds()), thread, it.stack, it.activity);
            (key, SampledTime { time: it.weight, samples: 1 })
        });
        Ok(Some((sum(samples), overlaps, segment, capture.segments[index].span)))
    };

    let mut stacks = Stacks { has_wall_time: options.wall, ..Stacks::default() };
    let (mut names, mut threads) = (NameResolver::new(options.symbols), ThreadList::default());
    let (mut totals, mut step_count) = (Totals::<usize, StackId>::default(), MAX_STEPS);
    fold_in_order("Reading stacks", &capture.segments_with_late_data(window), read, |segment| {
        let Some((segment_totals, overlaps, segment, span)) = segment else { return Ok(()) };
        stacks.settings = segment.settings;
        stacks.lost_samples += segment.lost_samples;
        for named in &segment.tables.thread_names {
            let thread = task_index.identify(named.pid, named.tid, span.from.midpoint(span.to));
            threads.set_python_name(thread, &named.name);
        }
        let mut resolver = names.for_block(&segment.tables);
        for ((step, thread, stack, activity), time) in segment_totals {
            let step = step / (MAX_STEPS / step_count);
            let key = (step, threads.index_of(thread), resolver.resolve(stack)?, activity);
            *totals.entry(key).or_default() += time;
        }
        for (LockOverlap { waiter, other }, time) in overlaps {
            let other =
                other.map(|(stack, activity)| resolver.resolve(stack).map(|it| (it, activity)));
            let overlap =
                LockOverlap { waiter: resolver.resolve(waiter)?, other: other.transpose()? };
            *stacks.lock_overlaps.entry(overlap).or_default() += time;
        }
        while totals.len() > MAX_TOTALS && step_count > 1 {
            step_count /= 2;
            let merged = std::mem::take(&mut totals).into_iter();
            totals = sum(merged.map(|((step, t, s, a), time)| ((step / 2, t, s, a), time)));
        }
        Ok(())
    })?;

    let total = |((step, thread, stack, activity), time)| StackTotal {
        step,
        thread,
        stack,
        activity,
        time,
    };
    Ok(Some(Stacks {
        matched_binaries: names.matched_binaries(),
        table: names.table,
        threads: threads.finish(),
        steps: window.bounds().split(step_count),
        totals: totals.into_iter().map(total).collect(),
        ..stacks
    }))
}

fn sum<K: Hash + Eq>(
    times: impl Iterator<Item = (K, SampledTime)>,
) -> IndexMap<K, SampledTime, FxBuildHasher> {
    let mut sums = IndexMap::default();
    times.for_each(|(key, time)| *sums.entry(key).or_default() += time);
    sums
}

fn step_of(time: Micros, bounds: Span) -> usize {
    let offset = i128::from((time - bounds.from).max(0));
    let step = offset * MAX_STEPS as i128 / i128::from(bounds.length().max(1));
    step.min(MAX_STEPS as i128 - 1) as usize
}
