//! The tables of phases, and notes on the accuracy of their metrics.

use super::layout::MAX_LIST_ITEMS;
use super::truncate_list;
use crate::analysis::summary::Summary;
use crate::analysis::summary::phases::{CpuTimeSource, PhaseSummary, TimestampSource};
use crate::format::text::fit;
use crate::format::units::{self, UNKNOWN, bytes, count, counted, percent, seconds, three_digits};
use crate::render::table::Align::{self, Left, Right};
use crate::render::table::Table;

const MAX_NAME_COLUMNS: usize = 20;
const MAX_COUNTS_PER_ROW: usize = 2;
/// Timestamps from polling are too coarse for a phase that is shorter than this.
const MIN_POLLED_DURATION_S: f64 = 1.0;

/// A heading, an alignment, and a function that formats a phase's cell.
type Column<'a> = (&'a str, Align, &'a dyn Fn(&PhaseSummary) -> Option<String>);

/// Shows the time, CPU and memory that each phase used.
pub fn cost_table(summary: &Summary, max_rows: usize) -> Table {
    let repeated =
        |phase: &PhaseSummary, time_s: Option<f64>| time_s.filter(|_| phase.count > 1).map(seconds);
    let rates =
        |phase: &PhaseSummary| {
            let rates = phase.own_counts();
            list(rates.filter_map(|(what, it)| {
                Some(format!("{} {}/s", three_digits(it.per_s?), name(what)))
            }))
        };
    table(
        summary,
        max_rows,
        &[
            ("Runs", Right, &|it| Some(count(it.count as u64))),
            ("Time", Right, &|it| Some(seconds(it.duration_s))),
            ("p50", Right, &|it| repeated(it, it.p50_s)),
            ("p95", Right, &|it| repeated(it, it.p95_s)),
            ("CPU", Right, &|it| it.cpu_s.map(seconds)),
            ("NPU", Right, &|it| it.npu_jobs.as_ref()?.busy_s.map(seconds)),
            ("Peak RSS", Right, &|it| it.peak_rss_bytes.map(|rss| bytes(rss as f64))),
            ("Rate", Left, &rates),
        ],
    )
}

/// Shows the board's load, clocks, temperature and energy during each phase.
pub fn board_table(summary: &Summary, max_rows: usize) -> Table {
    let npu = |phase: &PhaseSummary| {
        let loads = Vec::from_iter(phase.npu_loads().map(|load| units::known(load, percent)));
        phase.npu_loads().any(|load| load.is_some()).then(|| loads.join(" "))
    };
    let mean_hz = |phase: &PhaseSummary, is_wanted: fn(&str) -> bool| {
        let clocks = phase.clocks.iter().filter(|(name, _)| is_wanted(name));
        clocks.filter_map(|(_, clock)| clock.mean_hz).max().map(|hz| units::hertz(hz as f64))
    };
    let peak_temperature = |phase: &PhaseSummary| {
        phase.thermal.values().filter_map(|zone| zone.peak_c).reduce(f64::max).map(units::celsius)
    };
    let energy_per_item = |phase: &PhaseSummary| {
        let counts = phase.own_counts();
        list(counts.filter_map(|(what, it)| {
            Some(format!("{} ({})", joules(it.energy_each_j?), name(what)))
        }))
    };
    table(
        summary,
        max_rows,
        &[
            ("NPU load", Right, &npu),
            ("NPU clock", Right, &|it| mean_hz(it, |name| name.ends_with("npu"))),
            ("CPU clock", Right, &|it| mean_hz(it, |name| name.starts_with("policy"))),
            ("Peak temp", Right, &peak_temperature),
            ("Energy", Right, &|it| it.energy_j.map(joules)),
            ("Per item", Left, &energy_per_item),
        ],
    )
}

pub fn open_phases_warning(summary: &Summary) -> Option<String> {
    let open = names(summary, |phase| phase.left_open > 0)?;
    Some(format!("These phases never ended, so they last until the end of the capture: {open}."))
}

pub fn notes(summary: &Summary, max_rows: usize) -> [(&'static str, Vec<String>); 4] {
    let (phases, markers) = (&summary.phases, &summary.markers);
    let is_short =
        |phase: &PhaseSummary| phase.duration_s < MIN_POLLED_DURATION_S * phase.count as f64;
    let caveats = [
        (phases.len() > max_rows)
            .then(|| format!("{} shorter phases are in the JSON", phases.len() - max_rows)),
        names(summary, |phase| phase.timed_by == TimestampSource::Polling && is_short(phase)).map(
            |names| {
                format!(
                    "timestamps are accurate only to 50 ms, so add t= to the markers of {names}"
                )
            },
        ),
        names(summary, PhaseSummary::has_unattributed_count)
            .map(|names| format!("no rate for {names}: cannot tell which stage did the work")),
        names(summary, |phase| {
            phase.own_counts().count() == 0
                && !phase.counts.is_empty()
                && !phase.has_unattributed_count()
        })
        .map(|names| format!("no rate for {names}: other work was counted at the same time")),
        names(summary, |phase| {
            phase.left_open > 0 && phase.cpu_from == Some(CpuTimeSource::Writer)
        })
        .map(|names| format!("CPU excludes the open runs of {names}")),
        (markers.counts_not_by_phase > 0).then(|| {
            let omitted = counted(markers.counts_not_by_phase, "count", "counts");
            format!("no rates for {omitted}: too many to list by phase, so use --phase")
        }),
        (phases.values().any(|phase| phase.npu.is_some() && !phase.has_exact_npu_time())).then(
            || "NPU load lags, so part of a phase's load appears in the next phase".to_owned(),
        ),
        (phases.values().find_map(|phase| phase.energy_sensor.as_ref()))
            .map(|sensor| format!("energy is measured by {sensor}")),
    ];
    let counts = markers.counts.iter().map(|(what, it)| {
        let rate = it.per_s.map(|rate| format!(" ({}/s overall)", three_digits(rate)));
        format!("{} {}{}", count(it.total), name(what), rate.unwrap_or_default())
    });
    let instants = markers.instants.iter().map(|(what, it)| match (it.count, it.first_s) {
        (1, Some(time_s)) => format!("{} at {}", name(what), seconds(time_s)),
        (times, _) => format!("{} ×{}", name(what), count(times as u64)),
    });
    let errors = markers.faults;
    let errors = [
        (errors.malformed, "malformed line skipped", "malformed lines skipped"),
        (errors.unmatched, "end without a begin", "ends without a begin"),
        (
            errors.mistimed,
            "timestamp ignored: t= is not CLOCK_MONOTONIC in ns",
            "timestamps ignored: t= is not CLOCK_MONOTONIC in ns",
        ),
        (errors.excess, "ignored: over 1,000 names", "ignored: over 1,000 names"),
    ];
    let errors = errors.into_iter().filter(|&(number, ..)| number > 0);
    [
        ("Phases", caveats.into_iter().flatten().collect()),
        ("Counts", counts.collect()),
        ("Instants", instants.collect()),
        (
            "Markers",
            errors.map(|(number, one, many)| counted(number as usize, one, many)).collect(),
        ),
    ]
}

/// Lists the longest phases in their original order, and omits the columns that are empty.
fn table(summary: &Summary, max_rows: usize, columns: &[Column]) -> Table {
    let mut phases: Vec<_> = summary.phases.iter().enumerate().collect();
    phases.sort_by(|(_, (_, a)), (_, (_, b))| b.wall_s.total_cmp(&a.wall_s));
    phases.truncate(max_rows);
    phases.sort_by_key(|&(index, _)| index);
    let is_used = |(.., cell): &&Column| phases.iter().any(|(_, (_, phase))| cell(phase).is_some());
    let columns: Vec<_> = columns.iter().filter(is_used).collect();
    let headings = columns.iter().map(|&&(heading, align, _)| (heading, align));
    let mut table = Table::new([("Phase", Left)].into_iter().chain(headings));
    for (_, (what, phase)) in phases.iter().filter(|_| !columns.is_empty()) {
        let cells = columns.iter().map(|(_, align, cell)| {
            cell(phase).unwrap_or_else(|| if *align == Left { "" } else { UNKNOWN }.to_owned())
        });
        table.row([name(what)].into_iter().chain(cells));
    }
    table
}

fn names(summary: &Summary, predicate: impl Fn(&PhaseSummary) -> bool) -> Option<String> {
    let matching = summary.phases.iter().filter(|(_, phase)| predicate(phase));
    let names = truncate_list(matching.map(|(what, _)| name(what)).collect(), MAX_LIST_ITEMS);
    (!names.is_empty()).then(|| names.join(", "))
}

fn list(items: impl Iterator<Item = String>) -> Option<String> {
    items.take(MAX_COUNTS_PER_ROW).reduce(|list, item| format!("{list}, {item}"))
}

fn name(name: &str) -> String {
    fit(name, MAX_NAME_COLUMNS)
}

fn joules(joules: f64) -> String {
    match joules.abs() {
        size if size > 0.0 && size < 0.0009995 => format!("{} µJ", three_digits(joules * 1e6)),
        size if size > 0.0 && size < 0.9995 => format!("{} mJ", three_digits(joules * 1e3)),
        _ => format!("{} J", three_digits(joules)),
    }
}
