//! What each phase took and got done, and the markers that belong to none.

use indexmap::IndexMap;
use serde::Serialize;
use tachograph_schema::Stamp;
use tachograph_schema::catalogue::{entity, metric};

use super::board::{ClockSummary, NpuSummary, TemperatureSummary};
use super::phase_counts::{Owner, PhaseCount, PhaseCounts};
use crate::analysis::figures::{Over, largest_rss, tidy, whole};
use crate::analysis::names::{each, named};
use crate::load::{self, MarkerErrors, Micros, PhaseRun, Recording, Track, Window, seconds};

/// Energy is given only if power was read for this share of a phase.
const LEAST_COVERED: f64 = 0.9;

#[derive(Debug, Serialize)]
pub struct PhaseSummary {
    pub count: usize,
    pub left_open: usize,
    pub from_s: f64,
    pub to_s: f64,
    /// Of all runs together. Time in which several overlap is in `wall_s` just once.
    pub duration_s: f64,
    pub wall_s: f64,
    pub p50_s: Option<f64>,
    pub p95_s: Option<f64>,
    pub p99_s: Option<f64>,
    pub max_s: Option<f64>,
    pub timed_by: TimestampSource,
    pub cpu_s: Option<f64>,
    pub cpu_from: Option<CpuTimeSource>,
    pub tree_cpu_s: Option<f64>,
    pub peak_rss_bytes: Option<i64>,
    pub counts: IndexMap<String, PhaseCountSummary>,
    pub npu: Option<NpuSummary>,
    pub thermal: IndexMap<String, TemperatureSummary>,
    pub clocks: IndexMap<String, ClockSummary>,
    pub energy_j: Option<f64>,
    pub energy_sensor: Option<String>,
}

impl PhaseSummary {
    /// The counts whose rates say something about this phase, which are the ones that text shows.
    pub fn own_counts(&self) -> impl Iterator<Item = (&String, &PhaseCountSummary)> {
        self.counts.iter().filter(|(_, done)| done.owner == Owner::ThisPhase)
    }

    /// Whether it cannot be told which stage did some of the work that was counted meanwhile.
    pub fn has_unattributed_count(&self) -> bool {
        self.counts.values().any(|done| done.owner == Owner::Unknown)
    }
}

/// The least exact source of any of a phase's times.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TimestampSource {
    Writer,
    Recorder,
    Polling,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CpuTimeSource {
    Writer,
    Samples,
}

/// A count, within a phase.
#[derive(Debug, Serialize)]
pub struct PhaseCountSummary {
    pub total: u64,
    pub per_s: Option<f64>,
    pub energy_each_j: Option<f64>,
    /// Whether the phase did the counted work, rather than running beside the one that did.
    #[serde(skip)]
    pub owner: Owner,
}

#[derive(Debug, Serialize)]
pub struct MarkerSummary {
    pub counts: IndexMap<String, CountSummary>,
    pub instants: IndexMap<String, InstantSummary>,
    /// How many of `counts`, from the last, are not given by phase.
    pub counts_not_by_phase: usize,
    #[serde(flatten)]
    pub faults: MarkerErrors,
}

#[derive(Debug, Serialize)]
pub struct CountSummary {
    pub total: u64,
    pub per_s: Option<f64>,
    /// What was counted before the window.
    pub earlier: u64,
}

#[derive(Debug, Serialize)]
pub struct InstantSummary {
    pub count: usize,
    pub first_s: Option<f64>,
    pub last_s: Option<f64>,
}

impl MarkerSummary {
    fn new(recording: &Recording, counts_not_by_phase: usize) -> Self {
        let markers = &recording.markers;
        let count = |count: &load::MarkerCount| CountSummary {
            total: count.total(),
            per_s: per_s(count.total(), &recording.window),
            earlier: count.total_before_window,
        };
        let instant = |times: &[Micros]| InstantSummary {
            count: times.len(),
            first_s: times.first().copied().map(seconds),
            last_s: times.last().copied().map(seconds),
        };
        MarkerSummary {
            counts: markers.counts.iter().map(|(name, it)| (name.clone(), count(it))).collect(),
            instants: markers
                .instants
                .iter()
                .map(|(name, it)| (name.clone(), instant(it)))
                .collect(),
            counts_not_by_phase,
            faults: markers.errors,
        }
    }
}

pub fn phases_and_markers(
    recording: &Recording,
) -> (IndexMap<String, PhaseSummary>, MarkerSummary) {
    let PhaseCounts { by_phase, left_out } = PhaseCounts::new(&recording.markers);
    (phases(recording, by_phase), MarkerSummary::new(recording, left_out))
}

fn phases(recording: &Recording, counts: Vec<Vec<PhaseCount>>) -> IndexMap<String, PhaseSummary> {
    if recording.markers.phases.is_empty() {
        return IndexMap::new();
    }
    let shared = Shared::new(recording);
    let phases = recording.markers.phases.iter().zip(counts);
    let phase = |(at, ((name, phase), counts)): (usize, ((&String, _), _))| {
        (name.clone(), shared.phase(phase, counts, |it: &Track| it.in_phase(at)))
    };
    phases.enumerate().map(phase).collect()
}

/// What every phase is measured against.
struct Shared<'a> {
    recording: &'a Recording,
    /// Each time that the RSS high-water mark of a process rose, and to what, in order.
    rss_peaks: Vec<(Micros, f64)>,
    power: Option<(String, &'a Track)>,
}

impl<'a> Shared<'a> {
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
        Shared { recording, rss_peaks, power }
    }

    fn phase(&self, phase: &load::Phase, counts: Vec<PhaseCount>, over: impl Over) -> PhaseSummary {
        let (recording, load::Phase { runs, window, .. }) = (self.recording, phase);
        let is_whole = |run: &&PhaseRun| !run.is_open && !run.is_clipped;
        let mut lengths: Vec<_> = runs.iter().filter(is_whole).map(|it| it.span.length()).collect();
        lengths.sort_unstable();
        let inside = runs.iter().map(|run| i128::from(recording.window.overlap(run.span)));
        let tree = |metric| over(recording.entity(entity::TREE)?.track(metric)?);
        let tree_cpu_s = tree(metric::CPU).map(|cpu| tidy(cpu.integral));
        let (cpu_s, cpu_from) = if phase.has_writer_cpu {
            (phase.writer_cpu_us.map(|cpu_us| tidy(cpu_us / 1e6)), Some(CpuTimeSource::Writer))
        } else {
            (tree_cpu_s, tree_cpu_s.and(Some(CpuTimeSource::Samples)))
        };
        let rss = self.rss_peaks_in(window).chain(tree(metric::RSS).map(|rss| rss.max));
        let energy = self.energy_j(window, over);
        let counts = counts.into_iter().map(|PhaseCount { name, total, owner }| {
            let energy_each_j = energy.map(|joules| joules / total as f64);
            (
                name.to_owned(),
                PhaseCountSummary { total, per_s: per_s(total, window), energy_each_j, owner },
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
            peak_rss_bytes: largest_rss(rss).map(whole),
            counts: counts.collect(),
            npu: NpuSummary::new(recording, over),
            thermal: each(recording, entity::THERMAL, |zone| {
                let start =
                    zone.track(metric::TEMPERATURE).and_then(|it| it.at(window.bounds().from));
                TemperatureSummary {
                    start_c: start.map(tidy),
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

    fn energy_j(&self, window: &Window, over: impl Over) -> Option<f64> {
        let power = over(self.power.as_ref()?.1)?;
        let was_read = power.covered as f64 >= LEAST_COVERED * window.length() as f64;
        was_read.then(|| tidy(power.mean() * seconds(window.length())))
    }
}

fn per_s(total: u64, window: &Window) -> Option<f64> {
    (window.length() > 0).then(|| tidy(total as f64 / seconds(window.length())))
}

/// By nearest rank, so that it is the length of a real run.
fn percentile(sorted: &[Micros], percent: usize) -> Option<f64> {
    let rank = (sorted.len() * percent).div_ceil(100);
    rank.checked_sub(1).map(|at| seconds(sorted[at]))
}
