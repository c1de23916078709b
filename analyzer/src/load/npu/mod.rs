//! Reads the NPU jobs and runtime calls of a capture that was recorded with `--npu-jobs`.
//!
//! A day has millions of jobs, so they are either summed into [`NpuJobs`], which is part of a
//! [`Recording`](super::Recording), or streamed with [`Capture::npu_calls`].

mod calls;
mod histogram;
mod placement;
mod segment;
mod series;
mod totals;

use std::collections::BTreeMap;

use anyhow::Result;
use tachograph_schema::catalogue::entity;
use tachograph_schema::npu::CallKind;

pub use self::calls::{Call, ETIMEDOUT, MAX_CORES};
pub use self::histogram::DurationHistogram;
use self::segment::SegmentCalls;
use self::series::{JobSeries, StepGrid};
pub use self::series::{JobTracks, ThreadJobTracks};
pub use self::totals::{CoreJobTotals, FailureTotals, JobTotals, ThreadJobTotals};
use super::capture::Capture;
use super::markers::Markers;
use super::measurements::Measurements;
use super::parallel::fold_in_order;
use super::task_index::{TaskIds, TaskIndex};
use super::window::Window;

/// A window with more jobs than this keeps only their sums.
const MAX_KEPT_JOBS: usize = 20_000;

/// The NPU jobs in a window.
#[derive(Clone, Debug)]
pub struct NpuJobs {
    /// The number of cores that the NPU is known to have, from the board's files and from the jobs.
    pub core_count: usize,
    pub totals: JobTotals,
    /// The totals during each phase, in the order of the recording's markers.
    pub by_phase: Vec<JobTotals>,
    pub tracks: JobTracks,
    /// Every job, unless there are too many.
    pub jobs: Option<Vec<Call>>,
}

/// Returns `None` if jobs were not recorded.
pub(super) fn load_npu_jobs(
    capture: &Capture,
    tasks: &Measurements,
    markers: &Markers,
) -> Result<Option<NpuJobs>> {
    if !capture.has_npu_jobs() {
        return Ok(None);
    }
    let (window, task_index) = (&tasks.window, TaskIndex::new(tasks));
    let grid = StepGrid::new(window.bounds());
    let read = |index| {
        let segment = SegmentCalls::read(capture, index, window)?;
        let mut threads = BTreeMap::<(i32, i32), TaskIds>::new();
        for call in &segment.calls {
            let identify = || task_index.identify(call.pid, call.tid, call.time);
            threads.entry((call.pid, call.tid)).or_insert_with(identify);
        }
        let by_phase =
            markers.phases.values().map(|it| JobTotals::new(&segment, &it.window, &threads));
        let (totals, by_phase) =
            (JobTotals::new(&segment, window, &threads), Vec::from_iter(by_phase));
        let series = JobSeries::new(&segment.calls, grid, &threads);
        let jobs = segment.calls.into_iter().filter(|call| call.kind == CallKind::Submit);
        Ok((totals, by_phase, series, Vec::from_iter(jobs.take(MAX_KEPT_JOBS + 1))))
    };
    let (mut totals, mut series) = (JobTotals::default(), JobSeries::default());
    let (mut by_phase, mut jobs) = (vec![JobTotals::default(); markers.phases.len()], Vec::new());
    fold_in_order("Reading NPU jobs", &capture.segments_with_late_data(window), read, |later| {
        totals.merge(later.0);
        by_phase.iter_mut().zip(later.1).for_each(|(phase, later)| phase.merge(later));
        series.merge(later.2);
        if jobs.len() <= MAX_KEPT_JOBS {
            jobs.extend(later.3);
        }
        Ok(())
    })?;
    let used_cores = totals.cores.iter().rposition(|core| core.jobs > 0).map_or(0, |last| last + 1);
    let core_count = used_cores.max(board_core_count(tasks)).min(MAX_CORES);
    Ok(Some(NpuJobs {
        core_count,
        totals,
        by_phase,
        tracks: series.into_tracks(grid, core_count, window, capture.span.to),
        jobs: Some(jobs).filter(|jobs| jobs.len() <= MAX_KEPT_JOBS),
    }))
}

fn board_core_count(board: &Measurements) -> usize {
    let by_soc = match board.metadata.bytes("soc") {
        Some(b"rk3588" | b"rk3588s") => 3,
        Some(b"rk3576") => 2,
        _ => 0,
    };
    let [loads, lines] =
        [entity::NPU_CORE, entity::NPU_INTERRUPT].map(|it| board.entities_of(it).count());
    loads.max(lines).max(by_soc)
}

impl Capture {
    /// Streams the calls in a window, one segment at a time. `map` is called on them in parallel,
    /// and `fold` on its results in order.
    pub fn npu_calls<T: Send>(
        &self,
        window: &Window,
        map: impl Fn(Vec<Call>) -> T + Sync,
        fold: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let indexes =
            if self.has_npu_jobs() { self.segments_with_late_data(window) } else { Vec::new() };
        fold_in_order(
            "Reading NPU calls",
            &indexes,
            |index| Ok(map(SegmentCalls::read(self, index, window)?.calls)),
            fold,
        )
    }
}
