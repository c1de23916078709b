//! The summary of each phase, and of the markers as a whole.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use tachograph_schema::Stamp;
use tachograph_schema::catalogue::{entity, metric};

use super::board::{ClockSummary, NpuSummary, TemperatureSummary};
use super::npu_jobs::NpuJobSummary;
use super::phase_counts::{AttributedCount, CountAttribution, CountsByPhase};
use crate::analysis::derived::{StatsFn, largest_rss, round_decimals, round_to_int};
use crate::analysis::missing_sources::recorded_npu_jobs;
use crate::analysis::names::{each, named};
use crate::load::{
    self, MarkerErrors, Micros, NpuJobs, PhaseRun, Recording, Track, Window, seconds,
};

/// Energy is reported only if power was read for at least this share of a phase.
const MIN_POWER_COVERAGE: f64 = 0.9;

/// One phase, over all its runs in the window.
#[derive(Debug, Serialize, JsonSchema)]
pub struct PhaseSummary {
    /// The number of runs in the window.
    pub count: usize,
    /// The number of those runs that never ended.
    pub left_open: usize,
    /// The start of the first run.
    pub from_s: f64,
    /// The end of the last run.
    pub to_s: f64,
    /// The sum of the runs' lengths.
    pub duration_s: f64,
    /// The time in which at least one run was in progress.
    pub wall_s: f64,
    /// The median length of a complete run. Null if every run is open or cut by the window.
    pub p50_s: Option<f64>,
    /// The 95th percentile of those lengths.
    pub p95_s: Option<f64>,
    /// The 99th percentile.
    pub p99_s: Option<f64>,
    /// The maximum.
    pub max_s: Option<f64>,
    /// The least exact source of its timestamps: `writer`, `recorder` or `polling`.
    pub timed_by: TimestampSource,
    /// The phase's CPU time. If it comes from markers, it excludes open runs, and is null if all
    /// runs are open.
    pub cpu_s: Option<f64>,
    /// `writer` if `cpu_s` comes from the markers' `cpu=`, or `samples` if it equals `tree_cpu_s`.
    /// The source is the same in every window.
    pub cpu_from: Option<CpuTimeSource>,
    /// The whole tree's CPU time during the phase.
    pub tree_cpu_s: Option<f64>,
    /// The whole tree's peak RSS during the phase.
    pub peak_rss_bytes: Option<i64>,
    pub counts: IndexMap<String, PhaseCountSummary>,
    /// As for [the board](#the-board), during the phase.
    pub npu: Option<NpuSummary>,
    /// As for [all jobs](#npu-jobs), during the phase. Unlike the load, this does not lag.
    pub npu_jobs: Option<NpuJobSummary>,
    /// As for the board.
    pub thermal: IndexMap<String, TemperatureSummary>,
    /// As for the board.
    pub clocks: IndexMap<String, ClockSummary>,
    /// The energy used during the phase. Null without a power sensor.
    pub energy_j: Option<f64>,
    /// The name of that sensor.
    pub energy_sensor: Option<String>,
}

impl PhaseSummary {
    /// Returns the counts of this phase's own work. Text output shows rates only for these.
    pub fn own_counts(&self) -> impl Iterator<Item = (&String, &PhaseCountSummary)> {
        self.counts.iter().filter(|(_, count)| count.attribution == CountAttribution::ThisPhase)
    }

    pub fn has_exact_npu_time(&self) -> bool {
        self.npu_jobs.as_ref().is_some_and(|jobs| jobs.busy_s.is_some())
    }

    /// The load of each NPU core: that of the target's jobs if it is known, or else the driver's.
    pub fn npu_loads(&self) -> impl Iterator<Item = Option<f64>> {
        let is_exact = self.has_exact_npu_time();
        let exact = self.npu_jobs.iter().filter(move |_| is_exact).flat_map(|jobs| &jobs.cores);
        let reported = self.npu.iter().filter(move |_| !is_exact).flat_map(|npu| &npu.cores);
        exact.map(|core| core.busy_pct).chain(reported.map(|core| core.load.mean_pct))
    }

    /// Whether some count during this phase could not be attributed to any pipeline stage.
    pub fn has_unattributed_count(&self) -> bool {
        self.counts.values().any(|count| count.attribution == CountAttribution::Unknown)
    }
}

/// Where the timestamp of a marker came from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TimestampSource {
    // The program supplied it.
    Writer,
    // The recorder took it when the write woke it.
    Recorder,
    // The recorder took it when it next polled for markers.
    Polling,
}

/// Where the CPU time of a phase came from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CpuTimeSource {
    Writer,
    Samples,
}

/// The amount that was counted during the phase.
#[derive(Debug, Serialize, JsonSchema)]
pub struct PhaseCountSummary {
    pub total: u64,
    /// The total divided by `wall_s`.
    pub per_s: Option<f64>,
    /// The phase's energy divided by the total.
    pub energy_each_j: Option<f64>,
    /// Whether this phase did the counted work, or only ran in parallel with the phase that did.
    #[serde(skip)]
    pub attribution: CountAttribution,
}

/// All markers, inside a phase or not. The numbers of faulty markers cover the whole capture,
/// whatever the window.
#[derive(Debug, Serialize, JsonSchema)]
pub struct MarkerSummary {
    pub counts: IndexMap<String, CountSummary>,
    pub instants: IndexMap<String, InstantMarkerSummary>,
    /// How many of the last `counts` are listed under no phase, because of [the limit on
    /// pairs](phases.md#statistics).
    pub counts_not_by_phase: usize,
    #[serde(flatten)]
    pub faults: MarkerErrors,
}

/// The amount that was counted in the window, and its rate.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CountSummary {
    pub total: u64,
    pub per_s: Option<f64>,
    /// The amount that was counted before the window, even in files that have been deleted.
    pub earlier: u64,
}

/// The `mark` markers of each name.
#[derive(Debug, Serialize, JsonSchema)]
pub struct InstantMarkerSummary {
    pub count: usize,
    pub first_s: Option<f64>,
    pub last_s: Option<f64>,
}

impl MarkerSummary {
    fn new(recording: &Recording, counts_not_by_phase: usize) -> Self {
        let markers = &recording.markers;
        let count = |count: &load::WorkCounter| CountSummary {
            total: count.total(),
            per_s: per_s(count.total(), &recording.window),
            earlier: count.total_before_window,
        };
        let instant = |times: &[Micros]| InstantMarkerSummary {
            count: times.len(),
            first_s: times.first().copied().map(seconds),
            last_s: times.last().copied().map(seconds),
        };
        MarkerSummary {
            counts: markers
                .counts
                .iter()
                .map(|(name, value)| (name.clone(), count(value)))
                .collect(),
            instants: markers
                .instants
                .iter()
                .map(|(name, times)| (name.clone(), instant(times)))
                .collect(),
            counts_not_by_phase,
            faults: markers.errors,
        }
    }
}

pub fn phases_and_markers(
    recording: &Recording,
) -> (IndexMap<String, PhaseSummary>, MarkerSummary) {
    let CountsByPhase { by_phase, omitted_counts } = CountsByPhase::new(&recording.markers);
    (phases(recording, by_phase), MarkerSummary::new(recording, omitted_counts))
}

fn phases(
    recording: &Recording,
    counts: Vec<Vec<AttributedCount>>,
) -> IndexMap<String, PhaseSummary> {
    if recording.markers.phases.is_empty() {
        return IndexMap::new();
    }
    let summarizer = PhaseSummarizer::new(recording);
    let phases = recording.markers.phases.iter().zip(counts);
    let phase = |(index, ((name, phase), counts)): (usize, ((&String, _), _))| {
        (name.clone(), summarizer.phase(index, phase, counts))
    };
    phases.enumerate().map(phase).collect()
}

/// Summarizes phases, using data that is prepared once for all of them.
struct PhaseSummarizer<'a> {
    recording: &'a Recording,
    /// The time and new value of each rise in a process's RSS high-water mark, in time order.
    rss_peaks: Vec<(Micros, f64)>,
    power: Option<(String, &'a Track)>,
    npu_jobs: Option<&'a NpuJobs>,
}

impl<'a> PhaseSummarizer<'a> {
    fn new(recording: &'a Recording) -> Self {
        let mut rss_peaks: Vec<_> = recording
            .entities_of(entity::PROCESS)
            .flat_map(|process| &process.rss_peaks)
            .copied()
            .collect();
        rss_peaks.sort_unstable_by_key(|&(time, _)| time);
        let mut sensors = named(recording, entity::SENSOR).into_iter();
        let power = sensors
            .find(|(_, sensor)| Some(sensor.id) == recording.power_sensor)
            .and_then(|(name, sensor)| Some((name, sensor.track(metric::VALUE)?)));
        PhaseSummarizer { recording, rss_peaks, power, npu_jobs: recorded_npu_jobs(recording) }
    }

    fn phase(
        &self,
        index: usize,
        phase: &load::Phase,
        counts: Vec<AttributedCount>,
    ) -> PhaseSummary {
        let over = |track: &Track| track.in_phase(index);
        let (recording, load::Phase { runs, window, .. }) = (self.recording, phase);
        let is_complete = |run: &&PhaseRun| !run.is_open && !run.is_clipped;
        let mut lengths: Vec<_> =
            runs.iter().filter(is_complete).map(|run| run.span.length()).collect();
        lengths.sort_unstable();
        let inside = runs.iter().map(|run| i128::from(recording.window.overlap(run.span)));
        let tree = |metric| over(recording.entity(entity::TREE)?.track(metric)?);
        let tree_cpu_s = tree(metric::CPU).map(|cpu| round_decimals(cpu.integral));
        // The program that wrote the markers may be one that `--process` leaves out.
        let (cpu_s, cpu_from) = if phase.has_writer_cpu && !recording.is_filtered() {
            (
                phase.writer_cpu_us.map(|cpu_us| round_decimals(cpu_us / 1e6)),
                Some(CpuTimeSource::Writer),
            )
        } else {
            (tree_cpu_s, tree_cpu_s.and(Some(CpuTimeSource::Samples)))
        };
        let rss = self.rss_peaks_in(window).chain(tree(metric::RSS).map(|rss| rss.max));
        let energy = self.energy_j(window, over);
        let counts = counts.into_iter().map(|AttributedCount { name, total, attribution }| {
            let energy_each_j = energy.map(|joules| joules / total as f64);
            (
                name.to_owned(),
                PhaseCountSummary {
                    total,
                    per_s: per_s(total, window),
                    energy_each_j,
                    attribution,
                },
            )
        });
        PhaseSummary {
            count: runs.len(),
            left_open: runs.iter().filter(|run| run.is_open).count(),
            from_s: seconds(window.bounds().from),
            to_s: seconds(window.bounds().to),
            duration_s: inside.sum::<i128>() as f64 / 1e6,
            wall_s: seconds(window.length()),
            p50_s: percentile(&lengths, 50),
            p95_s: percentile(&lengths, 95),
            p99_s: percentile(&lengths, 99),
            max_s: percentile(&lengths, 100),
            timed_by: match runs.iter().map(|run| run.stamp).max() {
                Some(Stamp::Polled) => TimestampSource::Polling,
                Some(Stamp::Woken) => TimestampSource::Recorder,
                _ => TimestampSource::Writer,
            },
            cpu_s,
            cpu_from,
            tree_cpu_s,
            peak_rss_bytes: largest_rss(rss).map(round_to_int),
            counts: counts.collect(),
            npu: NpuSummary::new(recording, over),
            npu_jobs: self.npu_jobs.map(|jobs| {
                NpuJobSummary::new(recording, &jobs.by_phase[index], jobs.core_count, window)
            }),
            thermal: each(recording, entity::THERMAL, |zone| {
                let start = recording.phase_start_temperatures.get(&(index, zone.id)).copied();
                TemperatureSummary {
                    start_c: start.map(round_decimals),
                    ..TemperatureSummary::new(zone, over)
                }
            }),
            clocks: each(recording, entity::CLOCK, |clock| ClockSummary::new(clock, over)),
            energy_j: energy,
            energy_sensor: energy.and(self.power.as_ref()).map(|(name, _)| name.clone()),
        }
    }

    fn rss_peaks_in(&self, window: &Window) -> impl Iterator<Item = f64> {
        window.spans().iter().flat_map(|span| {
            let first = self.rss_peaks.partition_point(|&(time, _)| time < span.from);
            let inside = self.rss_peaks[first..].iter().take_while(|&&(time, _)| time < span.to);
            inside.map(|&(_, bytes)| bytes)
        })
    }

    fn energy_j(&self, window: &Window, over: impl StatsFn) -> Option<f64> {
        let power = over(self.power.as_ref()?.1)?;
        let was_read = power.covered as f64 >= MIN_POWER_COVERAGE * window.length() as f64;
        was_read.then(|| round_decimals(power.mean() * seconds(window.length())))
    }
}

fn per_s(total: u64, window: &Window) -> Option<f64> {
    (window.length() > 0).then(|| round_decimals(total as f64 / seconds(window.length())))
}

/// Uses the nearest-rank method, so that the result is the length of a real run.
fn percentile(sorted: &[Micros], percent: usize) -> Option<f64> {
    let rank = (sorted.len() * percent).div_ceil(100);
    rank.checked_sub(1).map(|index| seconds(sorted[index]))
}
