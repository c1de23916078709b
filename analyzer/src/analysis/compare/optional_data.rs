//! The data that only some recordings have, because it needs an option or a newer recorder. Its absence
//! from one side of a comparison is not a change in the program.

use indexmap::IndexMap;

use super::key::{KeySegment, MetricKey};
use super::runs::RunSet;

pub struct OptionalData {
    pub name: &'static str,
    pub keys: &'static [&'static str],
}

const ALL: &[OptionalData] = &[
    OptionalData { name: "wait reasons", keys: &["threads.*.blocked_on"] },
    OptionalData { name: "context switches", keys: &["threads.*.switches"] },
    OptionalData { name: "open descriptors", keys: &["programs.*.peak_open_files"] },
    OptionalData { name: "NPU jobs", keys: &["npu_jobs", "phases.*.npu_jobs"] },
];

impl OptionalData {
    /// Lists the data that only one side has, each with a name for the other side.
    pub fn recorded_on_one_side(base: &RunSet, new: &RunSet) -> Vec<(&'static Self, &'static str)> {
        let lacking = |data: &'static Self| match (data.is_in(base), data.is_in(new)) {
            (false, true) => Some((data, "the baseline")),
            (true, false) => Some((data, "the new runs")),
            _ => None,
        };
        ALL.iter().filter_map(lacking).collect()
    }

    /// One sentence for each side that lacks anything.
    pub fn warnings(unrecorded: &[(&Self, &str)]) -> Vec<String> {
        let mut by_side = IndexMap::<&str, Vec<&str>>::new();
        unrecorded.iter().for_each(|(data, side)| by_side.entry(side).or_default().push(data.name));
        let warning = |(side, names): (&str, Vec<&str>)| {
            format!("Not compared, because {side} did not record them: {}.", names.join(", "))
        };
        by_side.into_iter().map(warning).collect()
    }

    fn is_in(&self, set: &RunSet) -> bool {
        let mut is_found = false;
        for (name, part) in set.runs.iter().filter_map(|run| run.json.as_object()).flatten() {
            MetricKey(vec![KeySegment::Name(name.clone())])
                .for_each_number(part, &mut |key, _| is_found |= key.is_under_any(self.keys));
        }
        is_found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::compare::known_keys::assert_known;

    #[test]
    fn the_table_names_only_keys_that_exist() {
        ALL.iter().for_each(|data| assert_known(data.keys, &[]));
    }
}
