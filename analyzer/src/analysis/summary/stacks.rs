//! The summary of the sampled stacks.

use schemars::JsonSchema;
use serde::Serialize;

use crate::analysis::profile::{FunctionTime, Profile};

const MAX_FUNCTIONS: usize = 10;

/// How much of the CPU time [stack samples](profile.md) cover. `stacks` is null if none were taken.
#[derive(Debug, Serialize, JsonSchema)]
pub struct StackSummary {
    /// How many samples found a thread running.
    pub samples: u64,
    /// How many samples were due but were not stored.
    pub lost_samples: u64,
    /// The CPU time that the samples stand for.
    pub sampled_s: f64,
    /// The rest of the CPU time.
    pub unsampled_s: Option<f64>,
}

impl StackSummary {
    pub fn new(profile: &Profile) -> Self {
        let &Profile { samples, lost_samples, sampled_s, unsampled_s, .. } = profile;
        StackSummary { samples, lost_samples, sampled_s, unsampled_s }
    }
}

pub fn hottest_functions(profile: Option<&Profile>) -> Vec<FunctionTime> {
    profile.iter().flat_map(|it| &it.functions).take(MAX_FUNCTIONS).cloned().collect()
}
