//! The summary of each thread: how long it ran, waited for a core and was blocked, and on what.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use tachograph_schema::EntityId;
use tachograph_schema::catalogue::metric;

use crate::analysis::derived::{round_decimals, round_to_int};
use crate::load::{Entity, WaitReason, seconds};

/// The seconds for which threads were blocked on each reason.
pub type BlockedSeconds = IndexMap<WaitReason, f64>;

/// One thread of a process. `cpu_s`, `wait_s` and `blocked_s` add up to its life in the window.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ThreadSummary {
    #[serde(skip)]
    pub id: EntityId,
    pub tid: Option<i64>,
    pub name: String,
    /// The name that a Python program gave the thread, if stacks were recorded. Otherwise `name`.
    pub label: String,
    pub from_s: f64,
    pub to_s: f64,
    pub cpu_s: Option<f64>,
    /// The time in the run queue.
    pub wait_s: Option<f64>,
    /// The time in which it was neither running nor in the run queue. Null if `wait_s` is.
    pub blocked_s: Option<f64>,
    /// How many times it was switched onto a core.
    pub switches: Option<i64>,
    /// The seconds of `blocked_s` for each [reason](blocked-time.md#reasons) that occurs, longest
    /// first. This is an estimate from samples, and is null if there was no sampling.
    #[schemars(extend("propertyNames" = {"enum": WaitReason::ALL}))]
    pub blocked_on: Option<BlockedSeconds>,
    /// How many samples `blocked_on` is estimated from.
    pub blocked_samples: Option<u64>,
}

impl ThreadSummary {
    pub fn new(thread: &Entity) -> Self {
        let blocked_s = thread.blocked_s().map(round_decimals);
        let blocked_samples = thread.blocked.samples;
        let by_reason =
            thread.blocked.tracks().filter_map(|(it, track)| Some((it, track.total()?)));
        ThreadSummary {
            id: thread.id,
            tid: thread.attributes.int("tid"),
            name: thread.name(),
            label: thread.label(),
            from_s: seconds(thread.lifetime.from),
            to_s: seconds(thread.lifetime.to),
            cpu_s: thread.total(metric::CPU).map(round_decimals),
            wait_s: thread.total(metric::WAIT).map(round_decimals),
            blocked_s,
            switches: thread.total(metric::SWITCHES).map(round_to_int),
            blocked_on: blocked_s.and(blocked_samples).map(|_| longest_first(by_reason)),
            blocked_samples,
        }
    }
}

/// The totals of several threads, such as those that share a name.
#[derive(Default, Serialize, JsonSchema)]
pub struct ThreadTotals {
    pub count: usize,
    pub cpu_s: Option<f64>,
    #[schemars(extend("propertyNames" = {"enum": WaitReason::ALL}))]
    pub blocked_on: Option<BlockedSeconds>,
    pub blocked_s: Option<f64>,
    pub switches: Option<i64>,
    #[serde(skip)]
    pub blocked_samples: u64,
}

impl ThreadTotals {
    pub fn of<'a>(threads: impl IntoIterator<Item = &'a ThreadSummary>) -> Self {
        let mut totals = ThreadTotals::default();
        threads.into_iter().for_each(|thread| totals.add(thread));
        totals.blocked_on = totals.blocked_on.map(longest_first);
        totals
    }

    /// Adds a zero for each reason that no sample found, so that a limit on it can be checked.
    /// Nothing is added if the samples found no reason at all.
    pub fn with_every_reason(mut self) -> Self {
        let has_samples = self.blocked_samples > 0;
        let is_known = |times: &&mut BlockedSeconds| has_samples || times.is_empty();
        if let Some(times) = self.blocked_on.as_mut().filter(is_known) {
            WaitReason::ALL.into_iter().for_each(|reason| _ = times.entry(reason).or_default());
        }
        self
    }

    fn add(&mut self, thread: &ThreadSummary) {
        self.count += 1;
        self.cpu_s = add_known(self.cpu_s, thread.cpu_s);
        self.blocked_s = add_known(self.blocked_s, thread.blocked_s);
        self.switches =
            self.switches.into_iter().chain(thread.switches).reduce(i64::saturating_add);
        self.blocked_samples += thread.blocked_samples.unwrap_or(0);
        if let Some(times) = &thread.blocked_on {
            let sums = self.blocked_on.get_or_insert_default();
            times.iter().for_each(|(&reason, time_s)| *sums.entry(reason).or_default() += time_s);
        }
    }
}

fn longest_first(times: impl IntoIterator<Item = (WaitReason, f64)>) -> BlockedSeconds {
    let rounded = times.into_iter().map(|(reason, time_s)| (reason, round_decimals(time_s)));
    let mut times: BlockedSeconds = rounded.filter(|&(_, time_s)| time_s > 0.0).collect();
    times.sort_by(|_, a, _, b| b.total_cmp(a));
    times
}

/// Adds the values that are known. The sum is unknown only if both are.
pub fn add_known(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(|a, b| round_decimals(a + b))
}
