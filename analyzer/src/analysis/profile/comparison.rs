//! Compares a profile with a baseline, and tells changes from sampling noise.
//!
//! A function's sample count varies by chance by about its square root, or less. So a time of `t`
//! from `n` samples has a variance of `t² / n`, and the variances of the two profiles add. For
//! example, 1 s from 100 samples against 2 s from 200 has a standard deviation of √(0.01 + 0.02) =
//! 0.17 s, and the noise is 2.58 times that, or 0.45 s. The margin is 99% rather than 95% because
//! many functions are compared at once. It does not cover what varies from one run to the next.

use std::collections::{HashMap, VecDeque};

use indexmap::IndexMap;
use serde::Serialize;

use super::Profile;
use super::call_tree::CallTree;
use super::functions::FunctionTime;
use crate::analysis::derived::round_decimals;
use crate::load::{FunctionKind, SampledTime, seconds};

/// The two-sided 99% point of the normal distribution.
const NOISE_DEVIATIONS: f64 = 2.576;
/// Time that was not sampled is derived from the kernel's ticks, which are at most this long.
const TICK_S: f64 = 0.01;

/// How a sampled time differs from the baseline's.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct TimeChange {
    pub change_s: f64,
    /// Sampling alone gives a larger change than this one time in a hundred.
    pub noise_s: f64,
    /// Whether the change is larger than the noise.
    pub significant: bool,
}

impl TimeChange {
    /// Each side is a time in seconds and the number of samples that it is estimated from.
    pub fn new(base: (f64, u64), new: (f64, u64)) -> Self {
        let variance = |(time, samples): (f64, u64)| match samples {
            0 => time * TICK_S,
            _ => time * time / samples as f64,
        };
        let change_s = round_decimals(new.0 - base.0);
        let noise_s = round_decimals(NOISE_DEVIATIONS * (variance(base) + variance(new)).sqrt());
        TimeChange { change_s, noise_s, significant: change_s.abs() > noise_s }
    }

    pub fn between(base: SampledTime, new: SampledTime) -> Self {
        TimeChange::new((seconds(base.time), base.samples), (seconds(new.time), new.samples))
    }
}

/// One function in both profiles. It has a time of zero in a profile that never sampled it.
#[derive(Clone, Debug, Serialize)]
pub struct FunctionChange {
    pub name: String,
    pub module: String,
    pub line: Option<u32>,
    pub base_self_s: f64,
    pub self_s: f64,
    pub base_total_s: f64,
    pub total_s: f64,
    pub base_samples: u64,
    pub samples: u64,
    /// The change in self time.
    #[serde(flatten)]
    pub change: TimeChange,
    #[serde(skip)]
    pub kind: FunctionKind,
}

impl FunctionChange {
    fn new(named: &FunctionTime, base: Option<&FunctionTime>, new: Option<&FunctionTime>) -> Self {
        let own = |side: Option<&FunctionTime>| side.map_or((0.0, 0), |it| (it.self_s, it.samples));
        let total = |side: Option<&FunctionTime>| side.map_or(0.0, |it| it.total_s);
        FunctionChange {
            name: named.name.clone(),
            module: named.module.clone(),
            line: named.line,
            base_self_s: own(base).0,
            self_s: own(new).0,
            base_total_s: total(base),
            total_s: total(new),
            base_samples: own(base).1,
            samples: own(new).1,
            change: TimeChange::new(own(base), own(new)),
            kind: named.kind,
        }
    }
}

/// Lists the functions that have self time in either profile, with the largest increase first.
///
/// Two builds are often in different folders or files. So functions of one name are paired by their
/// module's path, those that remain by its file name, and the rest by their name alone.
///
/// It is not significant that a function has less time in a profile that is incomplete.
pub fn compare_functions(base: &Profile, new: &Profile, by_line: bool) -> Vec<FunctionChange> {
    let [may_rise, may_fall] = [base, new].map(|it| it.incomplete_reason().is_none());
    let module_keys: [fn(&FunctionTime) -> &str; 3] =
        [|it| &it.module, FunctionTime::file_name, |_| ""];
    let (mut base, mut new) = (Vec::from_iter(&base.functions), Vec::from_iter(&new.functions));
    let mut changes = Vec::new();
    for module_key in module_keys {
        let key = |it| (module_key(it), it.name.as_str(), it.line.filter(|_| by_line));
        let mut unpaired = IndexMap::<_, VecDeque<&FunctionTime>>::new();
        base.iter().for_each(|&it| unpaired.entry(key(it)).or_default().push_back(it));
        new.retain(|&function| {
            let partner = unpaired.get_mut(&key(function)).and_then(VecDeque::pop_front);
            changes
                .extend(partner.map(|it| FunctionChange::new(function, Some(it), Some(function))));
            partner.is_none()
        });
        base = unpaired.into_values().flatten().collect();
    }
    changes.extend(new.into_iter().map(|it| FunctionChange::new(it, None, Some(it))));
    changes.extend(base.into_iter().map(|it| FunctionChange::new(it, Some(it), None)));
    changes.retain(|it| it.base_self_s > 0.0 || it.self_s > 0.0);
    for FunctionChange { change, .. } in &mut changes {
        change.significant &= if change.change_s > 0.0 { may_rise } else { may_fall };
    }
    changes.sort_by(|a, b| b.change.change_s.total_cmp(&a.change.change_s));
    changes
}

/// For each node of `new`, how the total time of its chain of calls changed. Chains are matched by
/// names and lines.
pub fn compare_trees(base: &CallTree, new: &CallTree) -> Vec<TimeChange> {
    let mut paths = HashMap::new();
    let mut totals: Vec<[SampledTime; 2]> = Vec::new();
    let mut paths_of_new = Vec::new();
    for (side, tree) in [base, new].into_iter().enumerate() {
        let mut callers: Vec<usize> = Vec::new();
        paths_of_new.clear();
        for node in &tree.nodes {
            callers.truncate(node.depth);
            let key = (callers.last().copied(), &*node.function.name, node.line);
            let path = *paths.entry(key).or_insert(totals.len());
            totals.resize(paths.len(), Default::default());
            totals[path][side] += node.total;
            callers.push(path);
            paths_of_new.push(path);
        }
    }
    paths_of_new.iter().map(|&path| TimeChange::between(totals[path][0], totals[path][1])).collect()
}
