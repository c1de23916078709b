//! Guesses which code held a lock that Python threads waited for.
//!
//! Nothing says who owns a lock, but its holder is somewhere whenever another thread waits. So a
//! candidate is a place at which some thread was for most of the wait. A thread that idles at one
//! place throughout the run would qualify too, so one of these must also be true:
//!
//! - The place is further down the function that takes the lock.
//! - Most of the time at the place coincided with the wait, and the place was rarer at other times.
//! - Most of the time at the place coincided with the wait, and there is no other candidate.

use indexmap::IndexMap;
use serde::Serialize;

use super::places::Place;
use crate::analysis::derived::round_decimals;
use crate::load::{Activity, Frame, Micros, StackId, StackTable, Stacks, WaitReason};

/// The holder must have been at its place for this share of the wait.
const MIN_COVERAGE: f64 = 0.7;
/// The wait must take this share of the holder's time at its place.
const MIN_COINCIDENCE: f64 = 0.5;
/// A place was rarer at other times if its share of the whole time is lower by this much.
const MIN_EXCESS: f64 = 0.15;

/// Where another thread was while a lock was waited for.
#[derive(Clone, Debug, Serialize)]
pub struct LockHolder {
    pub name: String,
    pub module: String,
    /// This and `reason` are `None` if the thread was running.
    pub line: Option<u32>,
    pub reason: Option<WaitReason>,
    /// The share of the wait for which a thread was there.
    pub fraction: f64,
}

/// A running thread moves between lines, so only its function counts.
type Candidate = (Frame, Option<WaitReason>);

fn candidate(table: &StackTable, stack: StackId, activity: Activity) -> Candidate {
    let frame = Place::of(table, stack).frame;
    match activity {
        Activity::Blocked(reason) => (frame, Some(reason)),
        _ => (Frame { line: None, ..frame }, None),
    }
}

pub struct LockHolders<'a> {
    stacks: &'a Stacks,
    duration: Micros,
    /// How long threads were at each place.
    totals: IndexMap<Candidate, Micros>,
}

impl<'a> LockHolders<'a> {
    pub fn new(stacks: &'a Stacks, duration: Micros) -> Self {
        let mut totals = IndexMap::new();
        for total in stacks.totals.iter().filter(|total| total.activity != Activity::Native) {
            let candidate = candidate(&stacks.table, total.stack, total.activity);
            *totals.entry(candidate).or_default() += total.time.time;
        }
        LockHolders { stacks, duration, totals }
    }

    /// `is_waiter` picks the stacks that wait at `lock`. If other locks were waited for too, the
    /// holder may be one of their waiters, so a lone candidate proves nothing.
    pub fn find(
        &self,
        lock: Frame,
        is_only_lock: bool,
        is_waiter: impl Fn(StackId) -> bool,
    ) -> Option<LockHolder> {
        let table = &self.stacks.table;
        let is_below = |frame: Frame| frame.function == lock.function && frame.line > lock.line;
        let (mut waited, mut candidates) = (0, IndexMap::<Candidate, (Micros, bool)>::new());
        for (overlap, &time) in self.stacks.lock_overlaps.iter().filter(|it| is_waiter(it.0.waiter))
        {
            let Some((stack, activity)) = overlap.other else {
                waited += time;
                continue;
            };
            let known = candidates.entry(candidate(table, stack, activity)).or_default();
            *known = (known.0 + time, known.1 || table.frames(stack).any(is_below));
        }
        let coverage = |time: Micros| (time as f64 / waited as f64).min(1.0);
        candidates.retain(|_, &mut (time, _)| coverage(time) >= MIN_COVERAGE);
        let is_alone = is_only_lock && candidates.len() == 1;
        let scored = candidates.into_iter().filter_map(|(candidate, (time, is_below))| {
            let total = *self.totals.get(&candidate)? as f64;
            let excess = coverage(time) - total / self.duration as f64;
            let coincides =
                time as f64 >= MIN_COINCIDENCE * total && (excess >= MIN_EXCESS || is_alone);
            (is_below || coincides).then_some((candidate, coverage(time), (is_below, excess)))
        });
        let best = scored.reduce(|best, next| if next.2 > best.2 { next } else { best });
        let ((frame, reason), coverage, _) = best?;
        let function = table.function(frame.function);
        Some(LockHolder {
            name: function.name.to_string(),
            module: function.module.to_string(),
            line: frame.line,
            reason,
            fraction: round_decimals(coverage),
        })
    }
}
