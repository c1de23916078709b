//! Breaks memory use down by mapping. These structs are the output of `memory --format json`, so
//! their fields must not be renamed.

pub mod audit;
pub mod breakdown;
pub mod peak;
pub mod residency;

use indexmap::IndexMap;
use serde::Serialize;
use tachograph_schema::catalogue::{entity, metric};

use self::breakdown::MemoryBreakdown;
use self::peak::PeakTimes;
use self::residency::ModelResidency;
use super::derived::{round_decimals, round_to_int, tree_peak_rss};
use super::growth;
use super::missing_sources;
use crate::load::{AttributeText, Capture, Entity, Interval, Recording, Track, seconds};

#[derive(Serialize)]
pub struct MemoryReport {
    pub simulated: bool,
    #[serde(flatten)]
    pub reading: MemoryBreakdown,
    /// The reading's RSS as a share of `run.peak_rss_bytes`.
    pub peak_share_pct: Option<f64>,
    pub run: MemoryOverTime,
    pub model: Option<ModelResidency>,
}

/// Peaks and trends over the whole window.
#[derive(Serialize)]
pub struct MemoryOverTime {
    pub peak_pss_bytes: Option<i64>,
    pub peak_s: f64,
    /// The time of the reading that `--at peak` shows.
    pub peak_reading_s: f64,
    /// The peak RSS as in the summary, which includes the time between readings.
    pub peak_rss_bytes: Option<i64>,
    pub classes: IndexMap<&'static str, ClassTrend>,
    pub readings: Option<i64>,
    pub readings_cpu_s: Option<f64>,
}

/// How the RSS of one class of mapping changed over time.
#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct ClassTrend {
    pub first_rss_bytes: i64,
    pub last_rss_bytes: i64,
    pub peak_rss_bytes: i64,
    pub growth_bytes_per_s: Option<i64>,
}

impl MemoryReport {
    pub fn new(
        recording: &Recording,
        reading: MemoryBreakdown,
        run: MemoryOverTime,
        model: Option<ModelResidency>,
    ) -> Self {
        // A reading can be a little above the samples on either side of it.
        let share = |peak: i64| (100.0 * reading.total.rss_bytes as f64 / peak as f64).min(100.0);
        let peak_share_pct =
            run.peak_rss_bytes.filter(|&peak| peak > 0).map(share).map(round_decimals);
        MemoryReport { simulated: recording.is_simulated(), reading, peak_share_pct, run, model }
    }
}

impl MemoryOverTime {
    pub fn new(recording: &Recording, times: &PeakTimes) -> Self {
        let cost = |metric| recording.entity(entity::MAPS_READER)?.total(metric);
        MemoryOverTime {
            peak_pss_bytes: peak(recording).map(|peak| round_to_int(peak.stats.max)),
            peak_s: seconds(times.highest_pss),
            peak_reading_s: seconds(times.nearest_reading),
            peak_rss_bytes: tree_peak_rss(recording).map(round_to_int),
            classes: class_trends(recording),
            readings: cost(metric::READINGS).map(round_to_int),
            readings_cpu_s: cost(metric::CPU).map(round_decimals),
        }
    }
}

/// Returns the trend of every class, or nothing if no maps were read.
pub fn class_trends(recording: &Recording) -> IndexMap<&'static str, ClassTrend> {
    let classes: Vec<_> = recording.rss_by_class().map(|(_, rss)| rss).collect();
    let rates = growth_rates(
        &classes,
        recording.entity(entity::TREE).and_then(|tree| tree.track(metric::RSS)),
    );
    let trend = |(index, (class, rss)): (usize, (_, &Track))| {
        let trend = ClassTrend {
            first_rss_bytes: round_to_int(rss.first()?),
            last_rss_bytes: round_to_int(rss.last()?),
            peak_rss_bytes: round_to_int(rss.stats()?.max),
            growth_bytes_per_s: rates.as_ref().map(|rates| round_to_int(rates[index])),
        };
        Some((class, trend))
    };
    recording.rss_by_class().enumerate().filter_map(trend).collect()
}

/// The growth rate of each class. A large process is read rarely, so a leak looks like a staircase
/// that is flat most of the time. The tree's `sampled` RSS has no such steps, so the rates are
/// returned only if they add up to its growth rate.
fn growth_rates(classes: &[&Track], sampled: Option<&Track>) -> Option<Vec<f64>> {
    const NEGLIGIBLE_BYTES: f64 = (1 << 20) as f64;
    let as_held: Option<Vec<_>> = classes.iter().map(|rss| growth::per_s(rss)).collect();
    let Some(sampled) = sampled else { return as_held };
    let expected = growth::per_s(sampled)?;
    let tolerance = expected.abs() / 3.0 + NEGLIGIBLE_BYTES / seconds(sampled.stats()?.covered);
    let adds_up = |trends: &Vec<f64>| (trends.iter().sum::<f64>() - expected).abs() <= tolerance;
    let as_read = || {
        let intervals = classes.iter().flat_map(|rss| rss.intervals());
        let mut changes: Vec<_> = intervals.map(|interval| interval.span.from).collect();
        changes.sort_unstable();
        changes.dedup();
        classes.iter().map(|rss| growth::per_s_between(rss, &changes)).collect::<Option<_>>()
    };
    as_held.filter(adds_up).or_else(|| as_read().filter(adds_up))
}

/// The first interval in which the tree's PSS was at its peak.
pub fn peak(recording: &Recording) -> Option<Interval> {
    highest_interval(recording.tree_pss()?)
}

fn highest_interval(track: &Track) -> Option<Interval> {
    let intervals = track.intervals().iter().copied();
    intervals.reduce(|peak, later| if later.stats.max > peak.stats.max { later } else { peak })
}

/// Why a recording has no reading of any process's maps.
pub fn why_no_readings(capture: &Capture, recording: &Recording) -> String {
    let refusal =
        missing_sources::unreadable(recording).into_iter().find(|it| it.source == "smaps");
    if let Some(refusal) = refusal {
        return refusal.reason;
    }
    let options = recording.metadata.list("options").unwrap_or_default();
    let processes: Vec<_> = recording.entities_of(entity::PROCESS).collect();
    let tree_rss = recording.entity(entity::TREE).and_then(|tree| tree.stats(metric::RSS));
    let is_lasting = |process: &&Entity| {
        !process.ended || process.lifetime.length() > 2 * recording.sample_interval
    };
    let reason = if options.iter().any(|option| option == "--no-maps") {
        "it was recorded with --no-maps"
    } else if recording.entity(entity::TREE).is_none() {
        "it records no process"
    } else if processes.iter().any(is_lasting) && tree_rss.is_some_and(|rss| rss.max == 0.0) {
        "its processes have no address space, so they are kernel threads or zombies"
    } else if recording.window != capture.full_window() {
        "none was read in the selected time"
    } else if processes.is_empty() {
        "no process was found"
    } else if processes.iter().any(is_lasting) {
        "the recording ended before any was read"
    } else {
        "no process lived long enough to be read"
    };
    reason.to_owned()
}
