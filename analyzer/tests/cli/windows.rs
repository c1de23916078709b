//! However a capture is split into windows, the windows' totals add up to the whole capture's, and
//! no window has a higher peak. Set `TACHO_WINDOW_SEEDS` to try more captures.

pub mod generate;

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde_json::Value;
use tachograph_analyzer::analysis::compare::totals::is_total;

use self::generate::{PHASES, SeededRandom};
use crate::harness::Scratch;

const DEFAULT_SEED_COUNT: u64 = 24;
/// These further seeds have each found a bug: in the sum over memory maps, in counts after the end,
/// and in the CPU time of a thread.
const REGRESSION_SEEDS: [u64; 4] = [141, 171, 506, 575];

/// How a metric's values in the parts relate to its value in the whole capture.
#[derive(Clone, Copy, Debug, PartialEq)]
enum SplitRule {
    /// The parts add up, to within their precision of six decimals.
    Sum,
    /// The parts add up exactly.
    ExactSum,
    /// The parts add up, but a counter's delta is divided by time, and each share is rounded.
    RoundedSum,
    /// The parts add up if power was always read. Otherwise each fills its gaps with its own mean.
    Energy,
    /// A run of a phase that crosses an edge counts in the parts on both sides.
    RunCount,
    /// No part is above the whole.
    Maximum,
    /// No part is below the whole.
    Minimum,
    /// Every part equals the whole.
    Constant,
    /// No rule applies to a mean, rate, percentile, level, timestamp, setting or nullable text.
    Unrelated,
}
use SplitRule::*;

/// The rule for every number and null of the summary. A new key must be added here.
const RULES: &[(SplitRule, &str, &str)] = &[
    (Sum, "capture", "duration_s suspended_s"),
    (ExactSum, "capture", "samples"),
    (RoundedSum, "capture", "missed_samples"),
    (Unrelated, "capture", "from_s to_s interval_s command process started_at"),
    (Unrelated, "host", "name board soc kernel arch npu_driver"),
    (Constant, "exit", "code signal"),
    (Sum, "cpu", "total_s user_s system_s wait_s unseen_s"),
    (Unrelated, "cpu", "mean_pct lower_bound_reason"),
    (Maximum, "memory", "peak_rss_bytes peak_pss_bytes peak_swap_bytes"),
    (RoundedSum, "memory", "minor_faults major_faults"),
    (Unrelated, "memory", "growth_bytes_per_s"),
    (Maximum, "memory.classes.*", "peak_rss_bytes"),
    (Unrelated, "memory.classes.*", "first_rss_bytes last_rss_bytes growth_bytes_per_s"),
    (RoundedSum, "io", "read_bytes write_bytes"),
    (Sum, "processes.*", "cpu_s user_s system_s"),
    (RoundedSum, "processes.*", "minor_faults major_faults read_bytes write_bytes"),
    (Maximum, "processes.*", "peak_rss_bytes peak_open_files peak_dma_buf_bytes to_s"),
    (Minimum, "processes.*", "from_s"),
    // `exited_threads_cpu_s` is the difference of two sums, clamped to zero.
    (Unrelated, "processes.*", "pid ppid command open_files_limit exited_threads_cpu_s"),
    (Sum, "processes.*.threads.*", "cpu_s wait_s blocked_s"),
    (Sum, "processes.*.threads.*.blocked_on", "*"),
    (RoundedSum, "processes.*.threads.*", "switches"),
    (ExactSum, "processes.*.threads.*", "blocked_samples"),
    (Unrelated, "processes.*.threads.*", "tid from_s to_s blocked_on"),
    (Sum, "functions.*", "self_s total_s"),
    (ExactSum, "functions.*", "samples total_samples"),
    (Unrelated, "functions.*", "line"),
    (Sum, "stacks", "sampled_s"),
    (ExactSum, "stacks", "samples lost_samples"),
    // This is the difference of two sums, clamped to zero.
    (Unrelated, "stacks", "unsampled_s"),
    (RoundedSum, "system", "oom_kills"),
    (Maximum, "system", "total_bytes peak_swap_bytes"),
    (Minimum, "system", "min_available_bytes"),
    (Unrelated, "system", "mean_pct mean_load_average"),
    (Unrelated, "system.cores.*", "mean_pct"),
    (Unrelated, "system.pressure.*", "mean_pct"),
    (RoundedSum, "system.disks.*", "read_bytes write_bytes"),
    (RoundedSum, "system.networks.*", "received_bytes sent_bytes"),
    (Sum, "cgroup", "cpu_s throttled_s"),
    (RoundedSum, "cgroup", "periods throttled_periods oom_kills"),
    (Maximum, "cgroup", "peak_memory_bytes"),
    (Unrelated, "cgroup", "cpu_limit_pct memory_limit_bytes"),
    (Maximum, "cooling.*", "peak_state"),
    (Unrelated, "cooling.*", "mean_state max_state"),
    (Maximum, "engines.*", "peak_pct"),
    (Unrelated, "engines.*", "mean_pct"),
    (Maximum, "sensors.*", "max"),
    (Minimum, "sensors.*", "min"),
    (Unrelated, "sensors.*", "mean"),
    (Sum, "phases.*", "duration_s wall_s cpu_s tree_cpu_s"),
    (Energy, "phases.*", "energy_j"),
    (RunCount, "phases.*", "count left_open"),
    (Maximum, "phases.*", "peak_rss_bytes max_s to_s"),
    (Minimum, "phases.*", "from_s"),
    (Unrelated, "phases.*", "p50_s p95_s p99_s cpu_from energy_sensor"),
    (ExactSum, "phases.*.counts.*", "total"),
    (Unrelated, "phases.*.counts.*", "per_s energy_each_j"),
    (ExactSum, "markers.counts.*", "total"),
    (Unrelated, "markers.counts.*", "per_s earlier"),
    (ExactSum, "markers.instants.*", "count"),
    (Maximum, "markers.instants.*", "last_s"),
    (Minimum, "markers.instants.*", "first_s"),
    (Constant, "markers", "malformed mistimed unmatched excess"),
    (Unrelated, "markers", "counts_not_by_phase"),
    (Sum, "recorder", "cpu_s"),
    (Maximum, "recorder", "peak_rss_bytes"),
    (Unrelated, "recorder", "version"),
];

/// These keys are at the top of the summary, and again in each phase.
const BOARD_RULES: &[(SplitRule, &str, &str)] = &[
    (ExactSum, "npu", "invalid_samples"),
    (Unrelated, "npu", "idle_fraction"),
    (Maximum, "npu.cores.*", "peak_pct"),
    (Unrelated, "npu.cores.*", "mean_pct jobs_per_s"),
    (ExactSum, "npu_jobs", "count failed lost untimed"),
    (Sum, "npu_jobs", "busy_s queued_s sync_s"),
    (Maximum, "npu_jobs", "max_s"),
    (Unrelated, "npu_jobs", "per_s p50_s p95_s p99_s"),
    (Sum, "npu_jobs.cores.*", "jobs busy_s"),
    (Unrelated, "npu_jobs.cores.*", "busy_pct"),
    (Sum, "npu_jobs.threads.*", "jobs failed busy_s queued_s call_s"),
    // A thread's cycles end with its first and its last job in the window.
    (Unrelated, "npu_jobs.threads.*", "pid tid name label cpu_s other_s"),
    (Sum, "npu_jobs.calls.*", "count total_s"),
    (Maximum, "npu_jobs.calls.*", "max_s"),
    (Unrelated, "npu_jobs.calls.*", "p50_s p95_s"),
    (Maximum, "thermal.*", "peak_c"),
    (Unrelated, "thermal.*", "start_c mean_c"),
    (Maximum, "clocks.*", "max_hz"),
    (Minimum, "clocks.*", "min_hz min_cap_hz"),
    (Unrelated, "clocks.*", "mean_hz top_hz"),
];

/// Lists each key, with `*` for any name, and its rule.
fn rules() -> Vec<(String, SplitRule)> {
    let tables = [("", RULES), ("", BOARD_RULES), ("phases.*.", BOARD_RULES)];
    let mut rules = Vec::new();
    for (prefix, table) in tables {
        for &(rule, object, fields) in table {
            rules
                .extend(fields.split(' ').map(|value| (format!("{prefix}{object}.{value}"), rule)));
        }
    }
    rules
}

fn matches(pattern: &str, key: &str) -> bool {
    let (pattern, key) = (pattern.split('.'), key.split('.'));
    pattern.clone().count() == key.clone().count()
        && pattern.zip(key).all(|(pattern, name)| pattern == "*" || pattern == name)
}

/// The numbers and nulls of a summary by key. Tasks and functions are keyed by id or name, because
/// their order varies.
type MetricValues = BTreeMap<String, Option<f64>>;

fn flatten(key: &str, value: &Value, metrics: &mut MetricValues) {
    let child = |name: &dyn ToString| format!("{key}.{}", name.to_string());
    match value {
        // Findings and spikes depend on the window, and an absent object has no metrics.
        _ if key == ".findings" || key == ".spikes" => {}
        Value::Null if key == ".cgroup" || key == ".stacks" || key.ends_with(".npu") => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| flatten(&child(name), value, metrics))
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                let id = ["tid", "pid", "name"].into_iter().find_map(|key| item.get(key));
                let id = id.map_or_else(|| index.to_string(), Value::to_string);
                flatten(&child(&id), item, metrics);
            }
        }
        Value::Number(_) | Value::Null => drop(metrics.insert(key[1..].to_owned(), value.as_f64())),
        Value::Bool(_) | Value::String(_) => {}
    }
}

/// Summarizes one window. The result is empty if the selected phase did not run in the window.
fn metrics(scratch: &Scratch, options: &[String]) -> MetricValues {
    let options = options.iter().map(String::as_str);
    let args: Vec<_> =
        ["summary", "run.tacho", "--format=json"].into_iter().chain(options).collect();
    let (run, mut metrics) = (scratch.tacho(&args), MetricValues::new());
    if !run.stderr.contains("has no phase") {
        flatten("", &run.json(), &mut metrics);
    }
    metrics
}

fn rule_holds(rule: SplitRule, whole: Option<f64>, parts: &[f64]) -> bool {
    let sum: f64 = parts.iter().sum();
    let adds_up = |each: f64| (sum - whole.unwrap_or(0.0)).abs() <= each * (parts.len() + 1) as f64;
    let all = |rule_holds: fn(f64, f64) -> bool| {
        parts.iter().all(|&value| whole.is_some_and(|whole| rule_holds(value, whole)))
    };
    match rule {
        Sum | Energy => adds_up(1.01e-6) && parts.iter().all(|&part| part >= 0.0),
        ExactSum => adds_up(0.0),
        RoundedSum => adds_up(0.5),
        RunCount => Some(sum) >= whole && all(|part, whole| part <= whole),
        Maximum => all(|part, whole| part <= whole),
        Minimum => all(|part, whole| part >= whole),
        Constant => all(|part, whole| part == whole),
        Unrelated => true,
    }
}

/// The processes and the unseen time make up the tree's total in any window.
fn cpu_adds_up(metrics: &MetricValues) -> bool {
    let Some(&Some(total)) = metrics.get("cpu.total_s") else { return true };
    let is_part = |key: &str| key == "cpu.unseen_s" || matches("processes.*.cpu_s", key);
    let parts: Vec<f64> =
        metrics.iter().filter_map(|(key, &value)| value.filter(|_| is_part(key))).collect();
    rule_holds(Sum, Some(total), &parts)
}

/// Splits one capture. Returns the patterns that had something to compare, and the failures.
fn check_split(seed: u64, rules: &[(String, SplitRule)]) -> (Vec<String>, Vec<String>) {
    let (scratch, capture) = (Scratch::new(), generate::capture(seed));
    scratch.write("run.tacho", &capture.bytes);
    let mut random = SeededRandom::new(!seed);
    let phase = random.one_in(4).then(|| format!("--phase={}", random.pick(&PHASES)));
    let whole = metrics(&scratch, phase.as_slice());
    let time_us =
        |key| whole.get(key).copied().flatten().map_or(0, |value| (value * 1e6).round() as i64);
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
        metrics(&scratch, &times.into_iter().flatten().chain(phase.clone()).collect::<Vec<_>>())
    };
    let parts: Vec<MetricValues> = edges.array_windows().map(part).collect();

    let (mut compared, mut failures) = (Vec::new(), Vec::new());
    let case = format!("seed {seed} {phase:?} split at {edges_us:?}");
    let keys: BTreeSet<&String> =
        parts.iter().chain([&whole]).flat_map(MetricValues::keys).collect();
    for key in keys {
        let Some((pattern, rule)) = rules.iter().find(|(pattern, _)| matches(pattern, key)) else {
            panic!("{key} needs a rule");
        };
        let value = |metrics: &MetricValues| metrics.get(key).copied().flatten();
        let (whole, parts) = (value(&whole), parts.iter().filter_map(value).collect::<Vec<_>>());
        if *rule == Energy && !capture.has_all_power_readings {
            continue;
        }
        if !rule_holds(*rule, whole, &parts) {
            failures.push(format!("{case}: {key} ({rule:?}) is {whole:?}, but {parts:?} in parts"));
        }
        compared.extend(
            (parts.iter().filter(|&&value| value > 0.0).count() > 1).then(|| pattern.clone()),
        );
    }
    let unbalanced = parts.iter().chain([&whole]).position(|metrics| !cpu_adds_up(metrics));
    failures.extend(
        unbalanced.map(|index| format!("{case}: the processes of part {index} do not add up")),
    );
    (compared, failures)
}

#[test]
fn the_parts_of_any_capture_add_up_to_the_whole() {
    let seeds = std::env::var("TACHO_WINDOW_SEEDS")
        .map_or(DEFAULT_SEED_COUNT, |seeds| seeds.parse().unwrap());
    let rules = rules();
    let (compared, failures): (Vec<_>, Vec<_>) = (0..seeds)
        .into_par_iter()
        .chain(REGRESSION_SEEDS)
        .map(|seed| check_split(seed, &rules))
        .unzip();
    assert!(failures.iter().all(Vec::is_empty), "{}", failures.concat().join("\n"));
    let compared = compared.concat();
    for (pattern, _) in rules.iter().filter(|(_, rule)| !matches!(rule, Unrelated | Constant)) {
        assert!(compared.contains(pattern), "no capture had {pattern} in two of its parts");
    }
}

/// `diff` scales the totals of windows, so it must know each metric that adds up.
#[test]
fn diff_treats_the_metrics_that_add_up_as_totals() {
    // These two accumulate too, although the edges of a window cut them.
    let inexact = ["npu_jobs.threads.*.cpu_s", "phases.*.npu_jobs.threads.*.cpu_s"];
    for (pattern, rule) in rules().into_iter().filter(|(it, _)| !inexact.contains(&it.as_str())) {
        let adds_up = matches!(rule, Sum | ExactSum | RoundedSum | Energy | RunCount);
        assert_eq!(is_total(&pattern.replace('*', "name").parse().unwrap()), adds_up, "{pattern}");
    }
}
