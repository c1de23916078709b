//! Builds the report's lanes of NPU jobs, and its histogram of their latency.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use tachograph_schema::npu::CallKind;

use crate::format::units;
use crate::load::{Call, NpuJobs, Span, seconds};
use crate::render::chart::{PALETTE, round_step, rounded};

/// A lane of a run with too many jobs to draw has this many steps.
const SUMMED_STEPS: usize = 2_000;
const FAILED_COLOUR: &str = "#d1242f";
const MAX_BARS: usize = 20;

/// The jobs on one core.
#[derive(Serialize)]
pub struct JobLane {
    label: String,
    /// Spans by their colour. Each is a start, an end, and the share of it that was busy.
    spans: IndexMap<&'static str, Vec<[f64; 3]>>,
}

/// `prefix` names the run, if there are several. Then `max_jobs` is this run's share of the room.
pub fn lanes(jobs: &NpuJobs, prefix: &str, max_jobs: usize) -> Vec<JobLane> {
    let lane = |core| JobLane { label: format!("{prefix}core {core}"), spans: IndexMap::new() };
    let mut lanes = Vec::from_iter((0..jobs.core_count).map(lane));
    let mut add = |core: usize, colour, span: Span, share: f64| {
        let entry = [seconds(span.from), seconds(span.to), rounded(share.min(1.0))];
        lanes[core].spans.entry(colour).or_default().push(entry);
    };
    match jobs.jobs.as_ref().filter(|each| each.len() <= max_jobs) {
        Some(each) => {
            let mut threads = IndexSet::new();
            for job @ &Call { pid, tid, error, on_cores, .. } in each {
                let own = PALETTE[threads.insert_full((pid, tid)).0 % PALETTE.len()];
                let colour = if error == 0 { own } else { FAILED_COLOUR };
                job.cores()
                    .zip(on_cores.iter().cycle())
                    .for_each(|(core, &span)| add(core, colour, span, 1.0));
            }
        }
        None => {
            for (core, busy) in jobs.tracks.busy.iter().enumerate() {
                for step in
                    busy.span().unwrap_or_default().split(SUMMED_STEPS.min(max_jobs / 2).max(1))
                {
                    let share =
                        busy.during(step).map(|busy| busy.mean()).filter(|&share| share > 0.0);
                    share.into_iter().for_each(|share| add(core, PALETTE[0], step, share));
                }
            }
        }
    }
    lanes
}

#[derive(Serialize)]
pub struct LatencyBar {
    range: String,
    count: String,
    /// The bar's length, in percent of the longest.
    length: f64,
}

/// Equal ranges up to the 99th percentile, and then one bar for all slower jobs.
pub fn latency_bars(jobs: &NpuJobs) -> Vec<LatencyBar> {
    let Some(lengths) = jobs.totals.calls.get(&CallKind::Submit) else { return Vec::new() };
    let (sorted, [Some(p99)]) = (lengths.sorted(), lengths.percentiles([99])) else {
        return Vec::new();
    };
    // A narrower range would print the same number at both its ends.
    let min_width = (p99 as f64 / 100.0).max(1.0);
    let width =
        round_step(((p99 - sorted[0].0) as f64 / MAX_BARS as f64).max(min_width)).round() as i64;
    let (first, last) = (sorted[0].0 / width, p99 / width);
    let mut counts = vec![0; (last - first + 2) as usize];
    for (length, count) in sorted {
        counts[((length / width).min(last + 1) - first) as usize] += count;
    }
    counts.pop_if(|slower| *slower == 0);
    let largest = counts.iter().copied().max().unwrap_or(1) as f64;
    let bar = |(index, count): (i64, u64)| {
        let to = if index > last { lengths.max.unwrap_or(p99) } else { (index + 1) * width };
        let [from, to] = [index * width, to].map(|time| units::seconds(seconds(time)));
        let length = rounded(100.0 * count as f64 / largest);
        LatencyBar { range: format!("{from} to {to}"), count: units::count(count), length }
    };
    (first..).zip(counts).map(bar).collect()
}
