//! Where the memory is. These structs are `memory --format json`: their fields are a contract.

pub mod audit;
pub mod peak;
pub mod reading;
pub mod residence;

use indexmap::IndexMap;
use serde::Serialize;
use tachograph_schema::catalogue::{entity, metric};

use self::peak::PeakTimes;
use self::reading::Reading;
use self::residence::Residence;
use super::figures::{tidy, tree_peak_rss, whole};
use super::growth;
use super::missing_sources;
use crate::load::{AttributeText, Capture, Entity, Interval, Recording, Track, seconds};

#[derive(Serialize)]
pub struct Memory {
    pub simulated: bool,
    #[serde(flatten)]
    pub reading: Reading,
    /// The reading's RSS as a share of `run.peak_rss_bytes`.
    pub peak_share_pct: Option<f64>,
    pub run: Run,
    pub model: Option<Residence>,
}

/// What the readings say of the whole window.
#[derive(Serialize)]
pub struct Run {
    pub peak_pss_bytes: Option<i64>,
    pub peak_s: f64,
    /// The time of the reading that `--at peak` shows.
    pub peak_reading_s: f64,
    /// Between readings too, as in the summary.
    pub peak_rss_bytes: Option<i64>,
    pub classes: IndexMap<&'static str, Course>,
    pub readings: Option<i64>,
    pub readings_cpu_s: Option<f64>,
}

/// How the RSS of one class went.
#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Course {
    pub first_rss_bytes: i64,
    pub last_rss_bytes: i64,
    pub peak_rss_bytes: i64,
    pub growth_bytes_per_s: Option<i64>,
}

impl Memory {
    pub fn new(
        recording: &Recording,
        reading: Reading,
        run: Run,
        model: Option<Residence>,
    ) -> Self {
        // A reading can be a little above the samples on either side of it.
        let share = |peak: i64| (100.0 * reading.total.rss_bytes as f64 / peak as f64).min(100.0);
        let peak_share_pct = run.peak_rss_bytes.filter(|&peak| peak > 0).map(share).map(tidy);
        Memory { simulated: recording.is_simulated(), reading, peak_share_pct, run, model }
    }
}

impl Run {
    pub fn new(recording: &Recording, times: &PeakTimes) -> Self {
        let cost = |metric| recording.entity(entity::MAPS_READER)?.total(metric);
        Run {
            peak_pss_bytes: peak(recording).map(|peak| whole(peak.stats.max)),
            peak_s: seconds(times.highest_pss),
            peak_reading_s: seconds(times.nearest_reading),
            peak_rss_bytes: tree_peak_rss(recording).map(whole),
            classes: courses(recording),
            readings: cost(metric::READINGS).map(whole),
            readings_cpu_s: cost(metric::CPU).map(tidy),
        }
    }
}

/// Every class, or none if no maps were read.
pub fn courses(recording: &Recording) -> IndexMap<&'static str, Course> {
    let classes: Vec<_> = recording.rss_by_class().map(|(_, rss)| rss).collect();
    let trends =
        trends(&classes, recording.entity(entity::TREE).and_then(|tree| tree.track(metric::RSS)));
    let course = |(index, (class, rss)): (usize, (_, &Track))| {
        let course = Course {
            first_rss_bytes: whole(rss.intervals().first()?.stats.mean()),
            last_rss_bytes: whole(rss.last()?),
            peak_rss_bytes: whole(rss.stats()?.max),
            growth_bytes_per_s: trends.as_ref().map(|trends| whole(trends[index])),
        };
        Some((class, course))
    };
    recording.rss_by_class().enumerate().filter_map(course).collect()
}

/// A large process is read seldom, so its leak looks like a staircase, which is mostly level. The
/// tree's `sampled` RSS has no such steps, and trends that don't add up to its own are not given.
fn trends(classes: &[&Track], sampled: Option<&Track>) -> Option<Vec<f64>> {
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

/// Where the tree's PSS was first at its highest.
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
        "none was read in the time asked for"
    } else if processes.is_empty() {
        "no process was found"
    } else if processes.iter().any(is_lasting) {
        "the recording ended before any was read"
    } else {
        "no process lived long enough to be read"
    };
    reason.to_owned()
}
