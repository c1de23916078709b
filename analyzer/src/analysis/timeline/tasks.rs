//! The chart lines that come from individual threads and processes.

use tachograph_schema::catalogue::{entity, metric};

use super::ChartLine;
use crate::analysis::derived::totals_by_step;
use crate::load::{Entity, Recording, Span, Track, TrackStats, WaitReason, seconds};

/// A reason with a smaller share of all blocked time than this gets no line.
const MIN_REASON_SHARE: f64 = 0.002;
const MAX_PROCESSES: usize = 4;
/// A process gets a line if its number of descriptors varied by this much.
const MIN_OPEN_FILES_RANGE: f64 = 20.0;

/// The mean number of threads that were blocked for each reason. There are no lines if no reason
/// is known.
pub fn blocked_threads(recording: &Recording, steps: &[Span]) -> Vec<ChartLine> {
    let threads = Vec::from_iter(recording.entities_of(entity::THREAD));
    if threads.iter().all(|thread| thread.blocked.samples.unwrap_or(0) == 0) {
        return Vec::new();
    }
    let all_s: f64 = threads.iter().filter_map(|thread| thread.blocked_s()).sum();
    let tree_cpu = recording.entity(entity::TREE).and_then(|tree| tree.track(metric::CPU));
    let line = |reason: WaitReason| {
        let totals =
            totals_by_step(threads.iter().filter_map(|it| it.blocked.track(reason)), steps);
        let mean = |(&step, total_s): (&Span, &f64)| {
            let length = Some(recording.window.overlap(step)).filter(|&length| length > 0)?;
            tree_cpu?.measured_during(step)?;
            Some(TrackStats::constant(total_s / seconds(length), length))
        };
        let (key, values) = (reason.to_string(), steps.iter().zip(&totals).map(mean).collect());
        (totals.iter().sum::<f64>() > MIN_REASON_SHARE * all_s).then(|| ChartLine {
            label: key.clone(),
            key,
            is_limit: false,
            values,
        })
    };
    WaitReason::ALL.into_iter().filter_map(line).collect()
}

/// The processes whose number of descriptors varied most, with their limits if they came near them.
pub fn open_files(
    recording: &Recording,
    line: impl Fn(&str, &Track) -> ChartLine,
) -> Vec<ChartLine> {
    let counts = |process: &Entity| process.stats(metric::OPEN_FILES);
    let ranges = recording.entities_of(entity::PROCESS);
    let mut ranges = Vec::from_iter(ranges.filter_map(|it| Some((it, counts(it)?))));
    ranges.retain(|(_, counts)| counts.max - counts.min >= MIN_OPEN_FILES_RANGE);
    ranges.sort_by(|(_, a), (_, b)| (b.max - b.min).total_cmp(&(a.max - a.min)));
    let mut lines = Vec::new();
    for (process, counts) in ranges.into_iter().take(MAX_PROCESSES) {
        let key = label_and_pid(process);
        lines.extend(process.track(metric::OPEN_FILES).map(|track| line(&key, track)));
        let is_near = |limit: &&Track| limit.last().is_some_and(|limit| counts.max >= limit / 2.0);
        let limit = process.track(metric::OPEN_FILES_LIMIT).filter(is_near);
        lines.extend(
            limit.map(|it| ChartLine { is_limit: true, ..line(&key, it).labelled("limit") }),
        );
    }
    lines
}

/// The processes that held the most device memory.
pub fn dma_bufs(recording: &Recording, line: impl Fn(&str, &Track) -> ChartLine) -> Vec<ChartLine> {
    let held = |process| Some((process, Entity::track(process, metric::DMA_BUF)?));
    let peaks = recording.entities_of(entity::PROCESS).filter_map(held);
    let mut peaks =
        Vec::from_iter(peaks.filter_map(|(it, track)| Some((it, track, track.stats()?.max))));
    peaks.retain(|&(.., peak)| peak > 0.0);
    peaks.sort_by(|a, b| b.2.total_cmp(&a.2));
    peaks
        .into_iter()
        .take(MAX_PROCESSES)
        .map(|(it, track, _)| line(&label_and_pid(it), track))
        .collect()
}

fn label_and_pid(process: &Entity) -> String {
    format!("{} ({})", process.label(), process.attributes.int("pid").unwrap_or(0))
}
