//! Differences between two sides that are not the program's doing.

use indexmap::IndexSet;
use serde_json::Value;

use super::noise::Spread;
use super::runs::Side;

/// A start this much warmer brings throttling noticeably sooner.
const WARMER_C: f64 = 5.0;

pub const ONE_RUN: &str = "With one run a side, noise cannot be told from change: \
                           record several with tacho-record --repeat 5.";

/// What should be the same in every run, and where the summary has it.
const SETTINGS: [(&str, &str); 4] = [
    ("boards", "/host/board"),
    ("architectures", "/host/arch"),
    ("kernels", "/host/kernel"),
    ("NPU drivers", "/host/npu_driver"),
];

/// A sentence for each way in which the comparison is unfair.
pub fn warnings(base: &Side, new: &Side) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut compare = |what: &str, setting: &dyn Fn(&Value) -> Option<String>| {
        let [before, after] = [base, new].map(|side| {
            let settings = side.runs.iter().map(|run| setting(&run.summary));
            settings.map(|it| it.unwrap_or("unknown".to_owned())).collect::<IndexSet<_>>()
        });
        if before.union(&after).count() > 1 {
            let [before, after] = [before, after].map(|all| Vec::from_iter(all).join(" and "));
            warnings.push(format!("The {what} differ: {before} in the baseline, {after} now."));
        }
    };
    let text = |value: &Value| value.as_str().map(str::to_owned);
    for (what, pointer) in SETTINGS {
        compare(what, &|summary| text(summary.pointer(pointer)?));
    }
    compare("core counts", &|summary| {
        Some(summary["system"]["cores"].as_array()?.len().to_string())
    });
    compare("sources", &|summary| {
        Some(if summary["capture"]["simulated"] == true { "simulated" } else { "real" }.to_owned())
    });
    for clock in names_on_both(base, new, "/host/governors") {
        compare(&format!("governors of {clock}"), &|it| text(&it["host"]["governors"][clock]));
    }
    warnings.extend(starting_heat(base, new));
    if !ids(base).is_disjoint(&ids(new)) {
        warnings.push("The same recording is on both sides.".to_owned());
    }
    warnings
}

fn ids(side: &Side) -> IndexSet<Option<&str>> {
    side.runs.iter().map(|run| run.summary["capture"]["recording_id"].as_str()).collect()
}

fn names_on_both<'a>(base: &'a Side, new: &'a Side, pointer: &str) -> Vec<&'a String> {
    let [before, after] = [base, new].map(|side| {
        let objects = side.runs.iter().filter_map(|run| run.summary.pointer(pointer)?.as_object());
        objects.flat_map(|object| object.keys()).collect::<IndexSet<_>>()
    });
    before.intersection(&after).copied().collect()
}

/// Zones warm up together, so only the one that differs most is named.
fn starting_heat(base: &Side, new: &Side) -> Option<String> {
    let start = |side: &Side, zone: &str| {
        let runs = side.runs.iter().map(|run| &run.summary["thermal"][zone]["start_c"]);
        Some(Spread::of(runs.filter_map(Value::as_f64))?.mean)
    };
    let zones = names_on_both(base, new, "/thermal").into_iter();
    let starts = zones.filter_map(|zone| Some((zone, start(base, zone)?, start(new, zone)?)));
    let gap = |&(_, before, after): &(_, f64, f64)| (after - before).abs();
    let widest = starts.max_by(|a, b| gap(a).total_cmp(&gap(b)));
    let (zone, before, after) = widest.filter(|widest| gap(widest) >= WARMER_C)?;
    Some(format!(
        "The starting temperatures differ: {zone} was at {before:.1} °C in the baseline, \
         {after:.1} °C now. tacho-record --cool-to evens that out."
    ))
}
