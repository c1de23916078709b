//! Reduces a timeline to one row for each resource, so that the viewer can show them all at once.

use std::cmp::Reverse;

use tachograph_schema::catalogue::{entity, metric};

use super::timeline::{ChartLine, PanelKind, Timeline};
use crate::load::{Markers, Recording, Span, TrackStats, Unit};

/// The minimum range of a temperature's row, so that a degree of noise looks small.
pub const MIN_TEMPERATURE_RANGE_C: f64 = 20.0;
/// The minimum ranges of the I/O and fork rows, so that writing a log or running a script looks small.
const MIN_IO_RANGE_BYTES_PER_S: f64 = (1 << 20) as f64;
const MIN_FORKS_RANGE_PER_S: f64 = 50.0;

pub struct StripChart {
    pub steps: Vec<Span>,
    /// The most important rows come first.
    pub rows: Vec<StripRow>,
    /// The phases that ran in each step. The first is the one that describes the step best.
    pub phases: Vec<Vec<String>>,
}

pub struct StripRow {
    pub topic: PanelKind,
    pub label: String,
    pub unit: Unit,
    pub per_second: bool,
    /// One value for each step.
    pub values: Vec<Option<f64>>,
    /// The values of each NPU core, if `values` is their mean.
    pub parts: Vec<Vec<Option<f64>>>,
    /// The values of an empty bar and of a full one.
    pub low: f64,
    pub high: f64,
}

impl StripChart {
    pub fn new(recording: &Recording, steps: Vec<Span>) -> Self {
        let timeline = Timeline::with_steps(recording, steps);
        let level = |topic, key, label, unit, value: fn(TrackStats) -> f64| {
            Some(StripRow::new(topic, label, unit, values(timeline.line(topic, key)?, value)))
        };
        let cpu = level(PanelKind::Cpu, "running", "CPU", Unit::Percent, TrackStats::mean);
        let rss = level(PanelKind::Memory, "RSS", "Memory", Unit::Bytes, |it| it.max);
        let system =
            level(PanelKind::System, "all cores", "All cores", Unit::Percent, TrackStats::mean);
        let available =
            level(PanelKind::Available, "available", "Available", Unit::Bytes, |it| it.min);
        // The machine's rows stand in for those of the target if there is none.
        let [first, last] = if cpu.is_some() {
            [[cpu, rss], [system, available]]
        } else {
            [[system, available], [None, rss]]
        };

        let mut rows = Vec::from_iter(first.into_iter().flatten());
        rows.extend(io_row(recording, &timeline));
        rows.extend(npu_row(&timeline));
        rows.extend(temperature_row(&timeline));
        let mut clocks = clock_rows(&timeline).into_iter();
        rows.extend(clocks.by_ref().take(2));
        rows.extend(timeline.lines(PanelKind::Throughput).take(1).map(|line| {
            let rates = values(line, TrackStats::mean);
            StripRow::new(PanelKind::Throughput, &line.label, Unit::Count, rates).of_rates()
        }));
        let forks = level(PanelKind::Forks, "whole system", "Forks", Unit::Count, TrackStats::mean);
        let forks = forks.map(|row| row.of_rates().with_min_range(0.0, MIN_FORKS_RANGE_PER_S));
        rows.extend(last.into_iter().chain([forks]).flatten().chain(clocks));
        let phases = timeline.steps.iter().map(|&it| phases_in(&recording.markers, it)).collect();
        StripChart { steps: timeline.steps, rows, phases }
    }
}

impl StripRow {
    /// The bars go from zero to the highest value, and a percentage to at least 100.
    fn new(topic: PanelKind, label: &str, unit: Unit, values: Vec<Option<f64>>) -> Self {
        let min_high = if unit == Unit::Percent { 100.0 } else { 0.0 };
        let high = values.iter().flatten().copied().fold(min_high, f64::max);
        let (label, parts) = (label.to_owned(), Vec::new());
        StripRow { topic, label, unit, per_second: false, values, parts, low: 0.0, high }
    }

    fn of_rates(self) -> Self {
        StripRow { per_second: true, ..self }
    }

    fn with_min_range(self, low: f64, range: f64) -> Self {
        StripRow { low, high: self.high.max(low + range), ..self }
    }
}

fn values(line: &ChartLine, value: impl Fn(TrackStats) -> f64) -> Vec<Option<f64>> {
    line.values.iter().map(|stats| stats.map(&value)).collect()
}

/// The sum of the known values in each step.
fn sums(parts: &[Vec<Option<f64>>]) -> Option<Vec<Option<f64>>> {
    let sum = |step: usize| parts.iter().filter_map(|part| part[step]).reduce(|a, b| a + b);
    Some((0..parts.first()?.len()).map(sum).collect())
}

/// The reads and writes of the target, or of the disks if there is no target.
fn io_row(recording: &Recording, timeline: &Timeline) -> Option<StripRow> {
    let tracks = match recording.entity(entity::TREE) {
        Some(tree) => vec![tree.track(metric::READ), tree.track(metric::WRITE)],
        None => (recording.entities_of(entity::DISK))
            .flat_map(|disk| [disk.track(metric::DISK_READ), disk.track(metric::DISK_WRITE)])
            .collect(),
    };
    let rates = tracks.into_iter().flatten().map(|track| {
        let rate = |&step: &Span| {
            Some(track.measured_during(step).filter(|_| recording.window.touches(step))?.mean())
        };
        timeline.steps.iter().map(rate).collect()
    });
    let row = StripRow::new(PanelKind::Disks, "I/O", Unit::Bytes, sums(&Vec::from_iter(rates))?);
    Some(row.of_rates().with_min_range(0.0, MIN_IO_RANGE_BYTES_PER_S))
}

/// The target's jobs are the most exact source, and the interrupts the least.
fn npu_row(timeline: &Timeline) -> Option<StripRow> {
    let topics = [PanelKind::NpuJobs, PanelKind::Npu, PanelKind::NpuInterrupts];
    let topic = topics.into_iter().find(|&topic| timeline.lines(topic).next().is_some())?;
    let cores = Vec::from_iter(timeline.lines(topic).map(|core| values(core, TrackStats::mean)));
    let mut totals = sums(&cores)?;
    if topic == PanelKind::NpuInterrupts {
        return Some(StripRow::new(topic, "NPU jobs", Unit::Count, totals).of_rates());
    }
    for (step, total) in totals.iter_mut().enumerate() {
        let known = cores.iter().filter_map(|core| core[step]).count();
        *total = total.map(|total| total / known as f64);
    }
    Some(StripRow { parts: cores, ..StripRow::new(topic, "NPU", Unit::Percent, totals) })
}

/// The highest temperature of any zone in each step.
fn temperature_row(timeline: &Timeline) -> Option<StripRow> {
    let hottest = |step: usize| {
        let zones = timeline.lines(PanelKind::Temperature);
        zones.filter_map(|zone| Some(zone.values[step]?.max)).reduce(f64::max)
    };
    let values = Vec::from_iter((0..timeline.steps.len()).map(hottest));
    let low = values.iter().flatten().copied().reduce(f64::min)?;
    let row = StripRow::new(PanelKind::Temperature, "Temperature", Unit::Celsius, values);
    Some(row.with_min_range(low, MIN_TEMPERATURE_RANGE_C))
}

/// The last CPU clock comes first, since that is a board's big cores, and then the NPU's.
fn clock_rows(timeline: &Timeline) -> Vec<StripRow> {
    let mut clocks = Vec::from_iter(timeline.lines(PanelKind::Clocks).filter(|it| !it.is_limit));
    let big_cores = clocks.iter().copied().rfind(|clock| clock.key.starts_with("policy"));
    let is_big_cores = |clock: &ChartLine| big_cores.is_some_and(|it| it.key == clock.key);
    clocks.sort_by_key(|clock| Reverse((is_big_cores(clock), clock.label == "npu")));
    let row = |clock: &ChartLine| {
        StripRow::new(PanelKind::Clocks, &clock.label, Unit::Hertz, values(clock, TrackStats::mean))
    };
    clocks.into_iter().map(row).collect()
}

/// Of the phases that ran for most of a step, the one that ran least overall says the most about it.
fn phases_in(markers: &Markers, step: Span) -> Vec<String> {
    let mut phases = Vec::from_iter(markers.phases.iter());
    phases.retain(|(_, phase)| phase.window.overlap(step) > 0);
    phases.sort_by_key(|(_, phase)| {
        let overlap = phase.window.overlap(step);
        (Reverse(overlap.min(step.length() / 2 + 1)), phase.window.length())
    });
    phases.into_iter().map(|(name, _)| name.clone()).collect()
}
