//! Warns about differences between two sets of runs that are not caused by the program.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::noise::RunStatistics;
use super::runs::{ComparedRun, RunSet};
use crate::format::units;
use crate::load::seconds;

/// A run that starts this much warmer is throttled noticeably sooner.
const MIN_TEMPERATURE_DIFFERENCE_C: f64 = 5.0;

pub const SINGLE_RUN_WARNING: &str = "With one run on each side, a change cannot be distinguished \
                                      from noise: record several with --repeat 5.";

/// Returns a sentence for each way in which the comparison is unfair.
pub fn warnings(base: &RunSet, new: &RunSet) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut compare = |what: &str, setting: &dyn Fn(&ComparedRun) -> Option<String>| {
        let [before, after] = [base, new].map(|set| {
            let settings = set.runs.iter().map(|run| setting(run).unwrap_or("unknown".to_owned()));
            settings.collect::<IndexSet<_>>()
        });
        if before.union(&after).count() > 1 {
            let [before, after] = [before, after].map(|all| Vec::from_iter(all).join(" and "));
            warnings.push(format!("The {what} differ: {before} in the baseline, {after} now."));
        }
    };
    compare("boards", &|run| run.host.board.clone());
    compare("architectures", &|run| run.host.arch.clone());
    compare("kernels", &|run| run.host.kernel.clone());
    compare("NPU drivers", &|run| run.host.npu_driver.clone());
    compare("core counts", &|run| Some(run.context.core_count?.to_string()));
    compare("sources", &|run| Some(if run.is_simulated { "simulated" } else { "real" }.to_owned()));
    for clock in on_both_sides(base, new, |run| run.host.governors.keys()) {
        compare(&format!("governors of {clock}"), &|run| run.host.governors.get(clock).cloned());
    }
    let base_runs: HashMap<_, _> = base.runs.iter().map(|run| (&run.recording_id, run)).collect();
    let shared = new.runs.iter().filter_map(|run| Some([*base_runs.get(&run.recording_id)?, run]));
    let shared = Vec::from_iter(shared);
    // A later window of the same recording cannot be made to start as cool as an earlier one.
    if shared.len() < new.runs.len() {
        warnings.extend(starting_temperature_warning(base, new));
    }
    warnings.extend(shared.into_iter().find_map(overlap_warning));
    warnings
}

/// Takes the two sides' parts of one recording.
fn overlap_warning([base, new]: [&ComparedRun; 2]) -> Option<String> {
    if base.window == new.window {
        return Some("The same recording is on both sides.".to_owned());
    }
    let overlap = base.window.clone().intersect(&new.window).length();
    (overlap > 0).then(|| {
        let overlap = units::seconds(seconds(overlap));
        format!("The windows overlap: {overlap} of {} is on both sides.", new.name)
    })
}

/// Returns the names that some run of each side has.
fn on_both_sides<'a, Names: IntoIterator<Item = &'a String>>(
    base: &'a RunSet,
    new: &'a RunSet,
    names: impl Fn(&'a ComparedRun) -> Names,
) -> Vec<&'a String> {
    let [before, after] =
        [base, new].map(|set| set.runs.iter().flat_map(&names).collect::<IndexSet<_>>());
    before.intersection(&after).copied().collect()
}

/// Thermal zones warm up together, so the warning names only the zone that differs most.
fn starting_temperature_warning(base: &RunSet, new: &RunSet) -> Option<String> {
    let start = |set: &RunSet, zone: &str| {
        let starts = set.runs.iter().filter_map(|run| *run.context.start_c.get(zone)?);
        Some(RunStatistics::of(starts)?.mean)
    };
    let zones = on_both_sides(base, new, |run| run.context.start_c.keys()).into_iter();
    let starts = zones.filter_map(|zone| Some((zone, start(base, zone)?, start(new, zone)?)));
    let gap = |&(_, before, after): &(_, f64, f64)| (after - before).abs();
    let widest = starts.max_by(|a, b| gap(a).total_cmp(&gap(b)));
    let (zone, before, after) =
        widest.filter(|widest| gap(widest) >= MIN_TEMPERATURE_DIFFERENCE_C)?;
    Some(format!(
        "The starting temperatures differ: {zone} was at {before:.1} °C in the baseline, \
         {after:.1} °C now. Use tacho-record --cool-to to start at the same temperature."
    ))
}
