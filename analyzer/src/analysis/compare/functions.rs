//! Lines up the self time of each function in two sets of runs.

use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::key::{KeySegment, MetricKey};
use super::runs::RunSet;
use crate::analysis::profile::TimeChange;

/// A function is compared if it has this share of the sampled time in any run.
const MIN_SHARE: f64 = 0.005;

pub struct FunctionTimes {
    pub key: MetricKey,
    /// The self time in each baseline run and in each new run, which is zero if it has no sample.
    pub self_s: [Vec<f64>; 2],
    /// Whether the means differ by more than sampling alone would make them.
    pub exceeds_sampling_noise: bool,
}

/// Runs without a complete profile are left out, and the result is empty unless both sets have one.
pub fn function_times(base: &RunSet, new: &RunSet) -> Vec<FunctionTimes> {
    let sides: [Vec<&Map<String, Value>>; 2] = [base, new].map(|set| {
        let complete = set.runs.iter().filter(|run| run.incomplete_profile_reason.is_none());
        complete.filter_map(|run| run.json["profile"].as_object()).collect()
    });
    if sides.iter().any(Vec::is_empty) {
        return Vec::new();
    }
    let self_s = |function: &Value| function["self_s"].as_f64().unwrap_or(0.0);
    let mut names = IndexSet::new();
    for profile in sides.iter().flatten() {
        let min_s = MIN_SHARE * profile.values().map(self_s).sum::<f64>();
        names.extend(profile.iter().filter(|(_, it)| self_s(it) > min_s).map(|(name, _)| name));
    }
    let times = |name: &String| {
        let [(base_s, base_samples), (new_s, new_samples)] = sides.each_ref().map(|profiles| {
            let functions = || profiles.iter().map(|it| it.get(name).unwrap_or(&Value::Null));
            let samples: u64 = functions().filter_map(|it| it["samples"].as_u64()).sum();
            (Vec::from_iter(functions().map(self_s)), samples)
        });
        let mean = |times: &[f64]| times.iter().sum::<f64>() / times.len() as f64;
        let change = TimeChange::new((mean(&base_s), base_samples), (mean(&new_s), new_samples));
        FunctionTimes {
            key: MetricKey(
                ["profile", name, "self_s"].map(|it| KeySegment::Name(it.into())).into(),
            ),
            self_s: [base_s, new_s],
            exceeds_sampling_noise: change.significant,
        }
    };
    names.into_iter().map(times).collect()
}
