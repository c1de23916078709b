//! Totals by the names of threads, programs and functions. Ids and ranks differ from run to run, so
//! these are what `diff` compares and what `check` can limit.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use crate::analysis::derived::round_decimals;
use crate::analysis::summary::Summary;
use crate::analysis::summary::tasks::ProcessTotals;
use crate::analysis::summary::threads::ThreadTotals;

/// Everything that a metric's key can address.
#[derive(Serialize, JsonSchema)]
pub struct SummaryWithNamedTotals<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    threads: IndexMap<&'a str, ThreadTotals>,
    programs: IndexMap<&'a str, ProcessTotals>,
    /// This is `None` if stacks were not sampled.
    profile: Option<IndexMap<&'a str, FunctionTotals>>,
}

/// The sampled time of the functions that share a name, in any module.
#[derive(Default, Serialize, JsonSchema)]
pub struct FunctionTotals {
    self_s: f64,
    total_s: f64,
    samples: u64,
}

impl<'a> SummaryWithNamedTotals<'a> {
    pub fn new(summary: &'a Summary) -> Self {
        let threads = summary.processes.iter().flat_map(|process| &process.threads);
        let threads = by_label_and_name(threads, |it| [&it.label, &it.name]).into_iter();
        let programs = by_label_and_name(summary.processes.iter(), |it| [&it.label, &it.name]);
        let profile = summary.profile.as_ref().map(|profile| {
            let mut by_name = IndexMap::<&str, FunctionTotals>::new();
            for function in &profile.functions {
                let totals = by_name.entry(&function.name).or_default();
                totals.self_s = round_decimals(totals.self_s + function.self_s);
                totals.total_s = round_decimals(totals.total_s + function.total_s);
                totals.samples += function.samples;
            }
            by_name
        });
        SummaryWithNamedTotals {
            summary,
            threads: threads
                .map(|(it, all)| (it, ThreadTotals::of(all).with_every_reason()))
                .collect(),
            programs: programs.into_iter().map(|(it, all)| (it, ProcessTotals::of(all))).collect(),
            profile,
        }
    }
}

/// Groups tasks by label, and again by name where that differs. The labels come first.
fn by_label_and_name<'a, T>(
    tasks: impl Iterator<Item = &'a T> + Clone,
    label_and_name: fn(&'a T) -> [&'a String; 2],
) -> IndexMap<&'a str, Vec<&'a T>> {
    let mut groups = IndexMap::<&str, Vec<&T>>::new();
    for task in tasks.clone() {
        let [label, name] = label_and_name(task);
        if label != name {
            groups.entry(label).or_default().push(task);
        }
    }
    tasks.for_each(|task| groups.entry(label_and_name(task)[1]).or_default().push(task));
    groups
}
