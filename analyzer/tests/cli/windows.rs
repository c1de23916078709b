//! However a capture is split into windows, their totals add up to the whole's, and none of their
//! peaks passes the whole's. Set `TACHO_WINDOW_SEEDS` to try more captures.

mod generate;

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde_json::Value;

use self::generate::{PHASES, Random};
use crate::harness::Scratch;

const SEEDS: u64 = 24;
/// Later seeds that have found a fault: in the sum over memory maps, in counts after the end, and
/// in the CPU time of a thread.
const RARE_SEEDS: [u64; 4] = [141, 171, 506, 575];

/// How a figure of the parts relates to that of the whole.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    /// They add up, to within the six decimals that each is given to.
    Sum,
    /// They add up exactly.
    Count,
    /// They add up, but a counter's rise is shared by time, and each share is rounded.
    RoundedSum,
    /// They add up if power was read throughout. Otherwise each part fills its gaps with its mean.
    Energy,
    /// A run that an edge cuts is in the parts on both sides of it.
    Runs,
    /// None is above the whole's.
    Peak,
    /// None is below the whole's.
    Low,
    /// They all equal the whole's.
    Same,
    /// A mean, a rate, a percentile, a level, a time, a setting, or text that can be null.
    Unrelated,
}
use Rule::*;

/// Every number and null of the summary. A new key must be given its rule here.
const RULES: &[(Rule, &str, &str)] = &[
    (Sum, "capture", "duration_s suspended_s"),
    (Count, "capture", "samples"),
    (RoundedSum, "capture", "missed_samples"),
    (Unrelated, "capture", "from_s to_s interval_s command started_at"),
    (Unrelated, "host", "name board soc kernel arch npu_driver"),
    (Same, "exit", "code signal"),
    (Sum, "cpu", "total_s user_s system_s wait_s unseen_s"),
    (Unrelated, "cpu", "mean_pct lower_bound_reason"),
    (Peak, "memory", "peak_rss_bytes peak_pss_bytes peak_swap_bytes"),
    (RoundedSum, "memory", "minor_faults major_faults"),
    (Unrelated, "memory", "growth_bytes_per_s"),
    (Peak, "memory.classes.*", "peak_rss_bytes"),
    (Unrelated, "memory.classes.*", "first_rss_bytes last_rss_bytes growth_bytes_per_s"),
    (RoundedSum, "io", "read_bytes write_bytes"),
    (Sum, "processes.*", "cpu_s user_s system_s"),
    (RoundedSum, "processes.*", "minor_faults major_faults read_bytes write_bytes"),
    (Peak, "processes.*", "peak_rss_bytes to_s"),
    (Low, "processes.*", "from_s"),
    // The last is the difference of two sums, but never negative.
    (Unrelated, "processes.*", "pid command exited_threads_cpu_s"),
    (Sum, "processes.*.threads.*", "cpu_s wait_s"),
    (Unrelated, "processes.*.threads.*", "tid from_s to_s"),
    (RoundedSum, "system", "oom_kills"),
    (Peak, "system", "total_bytes peak_swap_bytes"),
    (Low, "system", "min_available_bytes"),
    (Unrelated, "system", "mean_pct mean_load_average"),
    (Unrelated, "system.cores.*", "mean_pct"),
    (Unrelated, "system.pressure.*", "mean_pct"),
    (RoundedSum, "system.disks.*", "read_bytes write_bytes"),
    (RoundedSum, "system.networks.*", "received_bytes sent_bytes"),
    (Sum, "cgroup", "cpu_s throttled_s"),
    (RoundedSum, "cgroup", "periods throttled_periods oom_kills"),
    (Peak, "cgroup", "peak_memory_bytes"),
    (Unrelated, "cgroup", "cpu_limit_pct memory_limit_bytes"),
    (Peak, "cooling.*", "peak_state"),
    (Unrelated, "cooling.*", "mean_state max_state"),
    (Peak, "engines.*", "peak_pct"),
    (Unrelated, "engines.*", "mean_pct"),
    (Peak, "sensors.*", "max"),
    (Low, "sensors.*", "min"),
    (Unrelated, "sensors.*", "mean"),
    (Sum, "phases.*", "duration_s wall_s cpu_s tree_cpu_s"),
    (Energy, "phases.*", "energy_j"),
    (Runs, "phases.*", "count left_open"),
    (Peak, "phases.*", "peak_rss_bytes max_s to_s"),
    (Low, "phases.*", "from_s"),
    (Unrelated, "phases.*", "p50_s p95_s p99_s cpu_from energy_sensor"),
    (Count, "phases.*.counts.*", "total"),
    (Unrelated, "phases.*.counts.*", "per_s energy_each_j"),
    (Count, "markers.counts.*", "total"),
    (Unrelated, "markers.counts.*", "per_s earlier"),
    (Count, "markers.instants.*", "count"),
    (Peak, "markers.instants.*", "last_s"),
    (Low, "markers.instants.*", "first_s"),
    (Same, "markers", "malformed mistimed unmatched excess"),
    (Unrelated, "markers", "counts_not_by_phase"),
    (Sum, "recorder", "cpu_s"),
    (Peak, "recorder", "peak_rss_bytes"),
    (Unrelated, "recorder", "version"),
];

/// These are at the top of the summary, and again in each phase.
const BOARD_RULES: &[(Rule, &str, &str)] = &[
    (Count, "npu", "invalid_samples"),
    (Unrelated, "npu", "idle_fraction"),
    (Peak, "npu.cores.*", "peak_pct"),
    (Unrelated, "npu.cores.*", "mean_pct"),
    (Peak, "thermal.*", "peak_c"),
    (Unrelated, "thermal.*", "start_c mean_c"),
    (Peak, "clocks.*", "max_hz"),
    (Low, "clocks.*", "min_hz min_cap_hz"),
    (Unrelated, "clocks.*", "mean_hz top_hz"),
];

/// Each key, with `*` for any name, and its rule.
fn rules() -> Vec<(String, Rule)> {
    let tables = [("", RULES), ("", BOARD_RULES), ("phases.*.", BOARD_RULES)];
    let mut rules = Vec::new();
    for (prefix, table) in tables {
        for &(rule, object, fields) in table {
            rules.extend(fields.split(' ').map(|it| (format!("{prefix}{object}.{it}"), rule)));
        }
    }
    rules
}

fn matches(pattern: &str, key: &str) -> bool {
    let (pattern, key) = (pattern.split('.'), key.split('.'));
    pattern.clone().count() == key.clone().count()
        && pattern.zip(key).all(|(pattern, name)| pattern == "*" || pattern == name)
}

/// The numbers and nulls of a summary by key. Tasks go by their ids, since their order varies.
type Figures = BTreeMap<String, Option<f64>>;

fn flatten(key: &str, value: &Value, figures: &mut Figures) {
    let child = |name: &dyn ToString| format!("{key}.{}", name.to_string());
    match value {
        // A finding is a judgement of its window, and an absent object has no figures.
        _ if key == ".findings" => {}
        Value::Null if key == ".cgroup" || key.ends_with(".npu") => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(name, it)| flatten(&child(name), it, figures))
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                let id = item["pid"].as_u64().or(item["tid"].as_u64()).unwrap_or(index as u64);
                flatten(&child(&id), item, figures);
            }
        }
        Value::Number(_) | Value::Null => drop(figures.insert(key[1..].to_owned(), value.as_f64())),
        Value::Bool(_) | Value::String(_) => {}
    }
}

/// Empty for a window in which the phase that was asked for did not run.
fn figures(scratch: &Scratch, options: &[String]) -> Figures {
    let options = options.iter().map(String::as_str);
    let args: Vec<_> =
        ["summary", "run.tacho", "--format=json"].into_iter().chain(options).collect();
    let (run, mut figures) = (scratch.tacho(&args), Figures::new());
    if !run.stderr.contains("has no phase") {
        flatten("", &run.json(), &mut figures);
    }
    figures
}

fn holds(rule: Rule, whole: Option<f64>, parts: &[f64]) -> bool {
    let sum: f64 = parts.iter().sum();
    let adds_up = |each: f64| (sum - whole.unwrap_or(0.0)).abs() <= each * (parts.len() + 1) as f64;
    let all = |holds: fn(f64, f64) -> bool| {
        parts.iter().all(|&it| whole.is_some_and(|whole| holds(it, whole)))
    };
    match rule {
        Sum | Energy => adds_up(1.01e-6) && parts.iter().all(|&part| part >= 0.0),
        Count => adds_up(0.0),
        RoundedSum => adds_up(0.5),
        Runs => Some(sum) >= whole && all(|part, whole| part <= whole),
        Peak => all(|part, whole| part <= whole),
        Low => all(|part, whole| part >= whole),
        Same => all(|part, whole| part == whole),
        Unrelated => true,
    }
}

/// The processes and the unseen time make up the tree's total in any window.
fn cpu_adds_up(figures: &Figures) -> bool {
    let Some(&Some(total)) = figures.get("cpu.total_s") else { return true };
    let is_part = |key: &str| key == "cpu.unseen_s" || matches("processes.*.cpu_s", key);
    let parts: Vec<f64> =
        figures.iter().filter_map(|(key, &it)| it.filter(|_| is_part(key))).collect();
    holds(Sum, Some(total), &parts)
}

/// Splits one capture. Returns the patterns that had something to compare, and what went wrong.
fn split(seed: u64, rules: &[(String, Rule)]) -> (Vec<String>, Vec<String>) {
    let (scratch, capture) = (Scratch::new(), generate::capture(seed));
    scratch.write("run.tacho", &capture.bytes);
    let mut random = Random::new(!seed);
    let phase = random.one_in(4).then(|| format!("--phase={}", random.pick(&PHASES)));
    let whole = figures(&scratch, phase.as_slice());
    let time_us = |key| whole.get(key).copied().flatten().map_or(0, |it| (it * 1e6).round() as i64);
    let (first_us, last_us) = (time_us("capture.from_s"), time_us("capture.to_s"));

    // Edges come in pairs, on or near a sample or a marker, so that some windows are very brief.
    let offsets_us: &[i64] = &[0, 0, 0, 1, -1, 33_333];
    let mut edges_us = BTreeSet::new();
    for _ in 0..3 {
        let near_us = random.pick(&capture.times_us);
        edges_us.extend([(); 2].map(|()| near_us + random.pick(offsets_us)));
    }
    edges_us.retain(|&edge_us| first_us < edge_us && edge_us < last_us);
    let edges: Vec<_> = [None].into_iter().chain(edges_us.iter().map(Some)).chain([None]).collect();
    let part = |&[from, to]: &[Option<&i64>; 2]| {
        let times = [from.map(|us| format!("--from={us}us")), to.map(|us| format!("--to={us}us"))];
        figures(&scratch, &times.into_iter().flatten().chain(phase.clone()).collect::<Vec<_>>())
    };
    let parts: Vec<Figures> = edges.array_windows().map(part).collect();

    let (mut compared, mut failures) = (Vec::new(), Vec::new());
    let case = format!("seed {seed} {phase:?} split at {edges_us:?}");
    let keys: BTreeSet<&String> = parts.iter().chain([&whole]).flat_map(Figures::keys).collect();
    for key in keys {
        let Some((pattern, rule)) = rules.iter().find(|(pattern, _)| matches(pattern, key)) else {
            panic!("{key} needs a rule");
        };
        let value = |figures: &Figures| figures.get(key).copied().flatten();
        let (whole, parts) = (value(&whole), parts.iter().filter_map(value).collect::<Vec<_>>());
        if *rule == Energy && !capture.has_all_power_readings {
            continue;
        }
        if !holds(*rule, whole, &parts) {
            failures.push(format!("{case}: {key} ({rule:?}) is {whole:?}, but {parts:?} in parts"));
        }
        compared
            .extend((parts.iter().filter(|&&it| it > 0.0).count() > 1).then(|| pattern.clone()));
    }
    let unbalanced = parts.iter().chain([&whole]).position(|figures| !cpu_adds_up(figures));
    failures
        .extend(unbalanced.map(|at| format!("{case}: the processes of part {at} miss the total")));
    (compared, failures)
}

#[test]
fn the_parts_of_any_capture_add_up_to_the_whole() {
    let seeds = std::env::var("TACHO_WINDOW_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    let rules = rules();
    let (compared, failures): (Vec<_>, Vec<_>) =
        (0..seeds).into_par_iter().chain(RARE_SEEDS).map(|seed| split(seed, &rules)).unzip();
    assert!(failures.iter().all(Vec::is_empty), "{}", failures.concat().join("\n"));
    let compared = compared.concat();
    for (pattern, _) in rules.iter().filter(|(_, rule)| !matches!(rule, Unrelated | Same)) {
        assert!(compared.contains(pattern), "no capture had {pattern} in two of its parts");
    }
}
