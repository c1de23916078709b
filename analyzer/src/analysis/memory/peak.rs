//! Finds the reading that `--at peak` shows.
//!
//! That is normally the one with the highest PSS. But on a busy machine, or with many processes,
//! maps are read rarely. The tree's RSS may then peak between readings, and the highest PSS may be
//! from other processes at another time, or a sum of readings that were out of date. The samples of
//! RSS show this, and say how much each process held at the true peak. The reading nearest the peak
//! is then the one that accounts for the most of that memory.

use std::collections::BTreeMap;

use anyhow::Result;
use tachograph_schema::EntityId;
use tachograph_schema::catalogue::{entity, metric};

use crate::load::{
    CaptureReader, Entity, Measurements, Micros, Recording, RecordingSlice, Track, Window,
};

/// The reading with the highest PSS is used if it is at least this share of the estimated peak.
const CLOSE_SHARE: f64 = 7.0 / 8.0;
/// Readings that differ by less than this share of the peak are equally good.
const EQUAL_SHARE: f64 = 0.01;

pub struct PeakTimes {
    /// When the PSS of the readings was highest.
    pub highest_pss: Micros,
    /// When the reading nearest the peak was taken.
    pub nearest_reading: Micros,
}

/// The process tree's memory at one instant, in bytes.
struct TreeMemoryEstimate {
    sampled_rss: f64,
    estimated_pss_by_process: BTreeMap<EntityId, f64>,
    read_pss: f64,
}

impl PeakTimes {
    /// `recording` is `window` of `capture`. `None` if no maps were read.
    pub fn find(
        capture: &CaptureReader,
        window: &Window,
        recording: &Recording,
    ) -> Result<Option<Self>> {
        let highest = |track| time_of_highest(capture, window, recording, track);
        let Some(highest_pss) = highest(Measurements::tree_pss)? else { return Ok(None) };
        let mut nearest_reading = highest_pss;
        if let Some(highest_rss) = highest(sampled_rss)? {
            let (read, peak) = (
                TreeMemoryEstimate::load(capture, highest_pss)?,
                TreeMemoryEstimate::load(capture, highest_rss)?,
            );
            if read.read_pss.min(read.sampled_rss) < CLOSE_SHARE * peak.estimated_pss() {
                nearest_reading =
                    best_reading(capture, window, &peak, highest_rss)?.unwrap_or(highest_pss);
            }
        }
        Ok(Some(PeakTimes { highest_pss, nearest_reading }))
    }
}

impl TreeMemoryEstimate {
    fn load(capture: &CaptureReader, time: Micros) -> Result<Self> {
        let recording = capture.at(time)?;
        let at = |track: Option<&Track>| track?.at(time);
        let is_live = |it: &&Entity| !it.ended || it.lifetime.to > time;
        let processes = || recording.entities_of(entity::PROCESS).filter(is_live);
        let rss_by_process: BTreeMap<EntityId, f64> =
            processes().filter_map(|it| Some((it.id, at(it.track(metric::RSS))?))).collect();
        let classes = recording.children(entity::MAP_CLASS);
        let estimate = |process: &Entity| {
            let rss = at(process.track(metric::RSS))?;
            let read = |metric| -> f64 {
                let classes = classes.get(&process.id).into_iter().flatten().copied();
                classes.filter(is_live).filter_map(|class| at(class.track(metric))).sum()
            };
            let (read_rss, read_pss) = (read(metric::RSS), read(metric::PSS));
            let pss = if read_rss > 0.0 {
                // What it has gained since its reading is taken to be unshared.
                read_pss * (rss / read_rss).min(1.0) + (rss - read_rss).max(0.0)
            } else {
                // A forked child starts with its parent's pages, which are counted already.
                let parent = process.parent.and_then(|parent| rss_by_process.get(&parent));
                (rss - parent.unwrap_or(&0.0)).max(0.0)
            };
            Some((process.id, pss))
        };
        let read_rss = recording.rss_by_class().filter_map(|(_, rss)| rss.at(time)).sum();
        Ok(TreeMemoryEstimate {
            // The last reading can come after the last sample.
            sampled_rss: at(sampled_rss(&recording)).unwrap_or(read_rss),
            estimated_pss_by_process: processes().filter_map(estimate).collect(),
            read_pss: at(recording.tree_pss()).unwrap_or(0.0),
        })
    }

    fn estimated_pss(&self) -> f64 {
        self.estimated_pss_by_process.values().sum()
    }
}

fn sampled_rss(recording: &Measurements) -> Option<&Track> {
    recording.entity(entity::TREE)?.track(metric::RSS)
}

/// A downsampled recording has the highest value but only a rough time, so that part is reloaded.
fn time_of_highest(
    capture: &CaptureReader,
    window: &Window,
    recording: &Recording,
    track: fn(&Measurements) -> Option<&Track>,
) -> Result<Option<Micros>> {
    let mut highest = track(recording).and_then(super::highest_interval);
    if let Some(rough) = highest.filter(|interval| interval.stats.min < interval.stats.max) {
        let detail = capture.range(&window.within(rough.span), CaptureReader::FULL_RESOLUTION)?;
        highest = track(&detail).and_then(super::highest_interval);
    }
    Ok(highest.map(|interval| interval.span.from))
}

/// Of the readings that account for the most of the peak, the one closest to it in time.
fn best_reading(
    capture: &CaptureReader,
    window: &Window,
    peak: &TreeMemoryEstimate,
    peak_time: Micros,
) -> Result<Option<Micros>> {
    // An earlier reading still holds as the window starts.
    let mut times = capture.map_reading_times(window.bounds())?;
    times.extend(window.spans().iter().map(|span| span.from));
    let mut candidates = Vec::new();
    let score_slice = |slice: RecordingSlice| -> Vec<(Micros, f64)> {
        let Some(pss) = slice.tree_pss() else { return Vec::new() };
        let bounds = slice.window.bounds();
        let classes = slice.children(entity::MAP_CLASS);
        let accounted_for = |time: Micros| -> f64 {
            let of_process = |(process, pss_at_peak): (&EntityId, &f64)| {
                let classes = classes.get(process)?.iter();
                let live = classes.filter(|class| !class.ended || class.lifetime.to > time);
                let read: f64 = live.filter_map(|class| class.track(metric::RSS)?.at(time)).sum();
                Some(read.min(*pss_at_peak))
            };
            peak.estimated_pss_by_process.iter().filter_map(of_process).sum()
        };
        // A reading can be stored in the segment after its own, so it can precede the slice.
        let first = classes.values().flatten().filter_map(|class| class.track(metric::RSS)?.span());
        let from = first.map(|span| span.from).fold(bounds.from, Micros::min);
        (times.range(from..=bounds.to).copied())
            .filter(|&time| window.contains(time) && pss.at(time.max(bounds.from)).is_some())
            .map(|time| (time, accounted_for(time)))
            .collect()
    };
    capture.slices(window, score_slice, |scores| {
        candidates.extend(scores);
        Ok(())
    })?;
    let most = candidates.iter().map(|&(_, bytes)| bytes).fold(0.0, f64::max);
    let enough = most - EQUAL_SHARE * peak.estimated_pss();
    let best = candidates.into_iter().filter(|&(_, bytes)| bytes >= enough);
    Ok(best.map(|(time, _)| time).min_by_key(|time| time.abs_diff(peak_time)))
}
