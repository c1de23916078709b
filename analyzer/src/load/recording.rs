//! Loads a window of a capture into one [`Recording`] of bounded size.
//!
//! Each segment becomes a slice at full resolution. The figures that need that resolution are
//! computed from the slice, and the slice is then downsampled and appended to the recording.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use anyhow::{Result, anyhow};
use tachograph_schema::EntityId;
use tachograph_schema::catalogue::{Metric, entity, metric};

use super::anchors::is_anchor;
use super::capture::Capture;
use super::cpu_time::{self, CpuTime};
use super::decoder::SegmentDecoder;
use super::markers::{Markers, WorkCounter};
use super::measurements::{AttributeText, Measurements};
use super::npu::{NpuJobs, load_npu_jobs};
use super::parallel::read_ahead;
use super::process_filter::{self, ProcessFilter};
use super::slice::ThreadDetail;
use super::stacks::{StackOptions, Stacks, load_stacks};
use super::usage_steps::UsageSteps;
use super::window::{Micros, Span, Window};
use super::{phase_stats, slice};
use crate::progress::{Progress, Total};

/// A recording with more intervals than this, which take about 100 MB, is downsampled.
const MAX_INTERVALS: usize = 2_000_000;
/// Downsampling starts with this many steps, and halves their number as needed down to `MIN_STEPS`.
const MAX_STEPS: i64 = 32_768;
const MIN_STEPS: i64 = 2_048;
/// A resolution that is chosen before the end leaves room for this many times the expected
/// intervals, since the rest of the window may be busier.
const GROWTH_MARGIN: f64 = 1.5;
/// The intervals are counted each time that this many segments have been appended.
const SEGMENTS_PER_COUNT: usize = 16;

/// Everything that is known about a window of a capture. A long window is downsampled.
#[derive(Clone, Debug, Default)]
pub struct Recording {
    measurements: Measurements,
    pub markers: Markers,
    pub cpu_time: CpuTime,
    pub usage_steps: UsageSteps,
    /// The largest amount of swap that the system had in use, in bytes.
    pub peak_system_swap: Option<f64>,
    /// Each zone's temperature when a phase first began, by the phase's index in the markers.
    pub phase_start_temperatures: BTreeMap<(usize, EntityId), f64>,
    /// The sensor that the energy of phases is measured with.
    pub power_sensor: Option<EntityId>,
    /// This is `None` unless the capture has sampled stacks.
    pub stacks: Option<Stacks>,
    /// This is `None` unless the recorder was set to record NPU jobs.
    pub npu_jobs: Option<NpuJobs>,
}

impl Deref for Recording {
    type Target = Measurements;

    fn deref(&self) -> &Measurements {
        &self.measurements
    }
}

impl DerefMut for Recording {
    fn deref_mut(&mut self) -> &mut Measurements {
        &mut self.measurements
    }
}

impl Recording {
    /// The counts of work done, by name. NPU jobs stand in for them if the program has none.
    pub fn work_counts(&self) -> impl Iterator<Item = (&str, &WorkCounter)> {
        let counts = &self.markers.counts;
        let jobs = self.npu_jobs.as_ref().filter(|jobs| counts.is_empty() && jobs.totals.lost == 0);
        let counts = counts.iter().map(|(name, count)| (name.as_str(), count));
        counts.chain(jobs.map(|jobs| ("NPU jobs", &jobs.tracks.count)))
    }

    /// The resolution to downsample to next, if the recording would have too many intervals after
    /// growing by a factor.
    fn coarser_resolution(&self, growth: f64) -> Option<Micros> {
        let length = self.window.bounds().length();
        let is_too_large = || growth * self.interval_count() as f64 > MAX_INTERVALS as f64;
        (2 * self.resolution < length / MIN_STEPS && is_too_large())
            .then(|| (2 * self.resolution).max(length / MAX_STEPS).max(1))
    }

    /// Prepares the tracks for growing at their rate so far, until all `total` segments have been
    /// appended or the next downsampling is due.
    fn expect_segments(&mut self, appended: usize, total: usize) {
        const MARGIN: f64 = 1.1;
        let until_end = total as f64 / appended as f64;
        let until_full = MAX_INTERVALS as f64 / self.interval_count().max(1) as f64
            + SEGMENTS_PER_COUNT as f64 / appended as f64;
        if appended < total {
            self.expect_growth(MARGIN * until_end.min(until_full).max(1.0));
        }
    }

    fn append(&mut self, later: Recording) {
        self.peak_system_swap =
            self.peak_system_swap.into_iter().chain(later.peak_system_swap).reduce(f64::max);
        self.cpu_time.add(later.cpu_time);
        self.usage_steps.append(&later.usage_steps);
        self.phase_start_temperatures.extend(later.phase_start_temperatures);
        self.measurements.append(later.measurements);
    }

    fn append_tracks_only(&mut self, later: Recording) {
        self.cpu_time.add(later.cpu_time);
        self.phase_start_temperatures.extend(later.phase_start_temperatures);
        self.measurements.append_tracks_only(later.measurements);
    }
}

impl Capture {
    /// Loads every entity and event of the whole capture, but only the tracks of these metrics.
    /// This costs little more than decoding.
    pub fn outline(&self, metrics: &[Metric]) -> Result<Measurements> {
        let is_wanted = |name: &str| metrics.iter().any(|metric| name == metric);
        load_measurements(SegmentDecoder::uncached(self), &self.full_window(), is_wanted)
    }

    /// The value of `--process`, if the capture was restricted with it.
    pub fn selected_process(&self) -> Option<String> {
        self.metadata.text(process_filter::METADATA_KEY)
    }

    pub(super) fn restrict_to_process(&mut self, wanted: &str, window: &Window) -> Result<()> {
        self.process_filter = None;
        let tasks_in =
            |window| load_measurements(SegmentDecoder::uncached(self), window, |_| false);
        let mut tasks = tasks_in(window)?;
        tasks.assign_labels(Vec::new());
        let mut selected =
            tasks.select_processes(wanted).map_err(|error| anyhow!("{} {error}", self.name))?;
        // A process can descend from a selected one through a parent that is not in the window.
        let may_link = |parent: EntityId| {
            !tasks.entities.contains_key(&parent) && selected.first() < Some(&parent)
        };
        let from_start = Span::new(self.span.from, window.bounds().to).into();
        if tasks.entities_of(entity::PROCESS).filter_map(|it| it.parent).any(may_link) {
            selected = tasks_in(&from_start)?.with_descendants(selected);
        }
        // Everything in a launched tree descends from the command, even orphans of unknown parents.
        let is_everything =
            self.is_launched() && tasks.root().is_some_and(|root| selected.contains(&root.id));
        self.process_filter = (!is_everything).then(|| ProcessFilter::new(selected, &tasks));
        self.metadata.set(process_filter::METADATA_KEY, wanted);
        Ok(())
    }
}

/// Loads the entities and events of a window, with the tracks whose metric `is_wanted`.
pub(super) fn load_measurements(
    decoder: SegmentDecoder,
    window: &Window,
    is_wanted: impl Fn(&str) -> bool + Sync,
) -> Result<Measurements> {
    let read = |index, detail| {
        let mut segment = decoder.decode(index)?;
        segment.series.retain(|series| is_wanted(&series.metric));
        let measurements = decoder.slice(index, segment, window, detail)?.measurements;
        Ok(Recording { measurements, ..Recording::default() })
    };
    Ok(concatenate(decoder, window, 0, read)?.measurements)
}

/// Loads a window with its `markers`. The tracks are downsampled to `min_resolution`, or further if
/// they would not fit in memory.
pub(super) fn load_recording(
    decoder: SegmentDecoder,
    window: &Window,
    markers: Markers,
    min_resolution: Micros,
    stack_options: StackOptions,
) -> Result<Recording> {
    let capture = decoder.capture;
    let read = |index, detail| load_segment(decoder, index, window, &markers, detail);
    let mut recording = concatenate(decoder, window, min_resolution, read)?;
    recording.remove_unmeasured_sums();
    // Detecting a suspend takes two anchors, and the first may be in the segment before the window.
    if let Some(previous) = capture.first_segment_in(window.bounds()).checked_sub(1) {
        let mut anchors = capture.segments[previous].events().unwrap_or_default();
        anchors.retain(is_anchor);
        anchors.iter_mut().for_each(|anchor| anchor.time_us -= capture.start_us);
        recording.events.splice(..0, anchors);
    }
    if !markers.phases.is_empty() {
        recording.power_sensor = main_power_sensor(capture, &recording)?;
    }
    let stacks = load_stacks(capture, &recording, stack_options)?;
    recording.assign_labels(stacks.iter().flat_map(Stacks::python_names).collect());
    let npu_jobs = load_npu_jobs(capture, &recording, &markers)?;
    Ok(Recording { markers, stacks, npu_jobs, ..recording })
}

/// Loads the segment at `index`, and computes the figures that need its full resolution.
fn load_segment(
    decoder: SegmentDecoder,
    index: usize,
    window: &Window,
    markers: &Markers,
    detail: ThreadDetail,
) -> Result<Recording> {
    let (segment, full_window) = (decoder.decode(index)?, decoder.capture.full_window());
    let sample_times = phase_stats::sample_times(&segment);
    let earlier_shares = cpu_time::earlier_system_shares(&segment);
    let cpu_series = (*window != full_window).then(|| cpu_time::cpu_series(&segment));
    let unclipped =
        cpu_series.map(|it| decoder.slice(index, it, &full_window, detail)).transpose()?;
    let slice = decoder.slice(index, segment, window, detail)?;
    let peak_system_swap = slice::peak_swap(&slice, window);
    let (cpu_time, tree_cpu) =
        cpu_time::in_window(unclipped.as_ref().unwrap_or(&slice), &earlier_shares, window);
    let (mut measurements, end) = (slice.measurements, decoder.capture.span.to);
    phase_stats::add_to_tracks(&mut measurements, markers, tree_cpu.as_ref(), &sample_times, end);
    Ok(Recording {
        usage_steps: UsageSteps::new(&measurements, window.bounds()),
        phase_start_temperatures: phase_stats::start_temperatures(&measurements, markers),
        measurements,
        cpu_time,
        peak_system_swap,
        ..Recording::default()
    })
}

/// One sensor may measure the supply and others its rails, so sensors cannot be added up. This
/// picks the one that measured the most energy in the whole capture, so that all windows agree.
fn main_power_sensor(capture: &Capture, loaded: &Measurements) -> Result<Option<EntityId>> {
    let is_clipped = loaded.window != capture.full_window();
    let has_choice = loaded.power_sensors().count() > 1;
    let outline = (is_clipped && has_choice).then(|| capture.outline(&[metric::VALUE]));
    let outline = outline.transpose()?;
    let sensors = outline.as_ref().unwrap_or(loaded).power_sensors();
    let microjoules = |joules: f64| (joules * 1e6).round() as i64;
    Ok(sensors.max_by_key(|(_, power)| power.total().map(microjoules)).map(|(id, _)| id))
}

/// Joins what `read` returns for each segment of a window, and downsamples the result whenever it
/// has too many intervals.
fn concatenate(
    decoder: SegmentDecoder,
    window: &Window,
    resolution: Micros,
    read: impl Fn(usize, ThreadDetail) -> Result<Recording> + Sync,
) -> Result<Recording> {
    let measurements =
        Measurements { window: window.clone(), resolution, ..Measurements::default() };
    let mut recording = Recording { measurements, ..Recording::default() };
    let last_adjacent = decoder.capture.next_segment_after(window.bounds());
    let indexes = decoder.segments_for(window.bounds());
    let progress = Progress::start("Loading the recording", Total::Units(indexes.len() as u64));
    let mut appended = 0;
    while appended < indexes.len() {
        let resolution = recording.resolution;
        let read_downsampled = |index| {
            let mut part = read(index, ThreadDetail::Downsampled(resolution))?;
            part.downsample(resolution);
            anyhow::Ok((index, part))
        };
        // When the resolution changes, the segments that were read ahead must be read again.
        read_ahead(&indexes[appended..], read_downsampled, |parts| {
            for part in parts {
                match part? {
                    (index, part) if index <= last_adjacent => recording.append(part),
                    (_, part) => recording.append_tracks_only(part),
                }
                appended += 1;
                progress.advance(1);
                if appended % SEGMENTS_PER_COUNT == 0 && recording.coarser_resolution(1.0).is_some()
                {
                    break;
                }
                if appended == SEGMENTS_PER_COUNT {
                    recording.expect_segments(appended, indexes.len());
                }
            }
            anyhow::Ok(())
        })?;
        // Going straight to the resolution that the whole window needs saves merging the same
        // intervals again each time that memory fills up.
        let margin = if appended < indexes.len() { GROWTH_MARGIN } else { 1.0 };
        let growth = margin * decoder.capture.expected_growth(&indexes, appended);
        while let Some(coarser) = recording.coarser_resolution(growth) {
            recording.downsample_in_parallel(coarser);
        }
        if recording.resolution > resolution {
            recording.expect_segments(appended, indexes.len());
        }
    }
    Ok(recording)
}
