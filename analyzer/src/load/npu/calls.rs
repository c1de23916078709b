//! Reads the calls of one segment, and works out when each job was on its cores.
//!
//! The driver reports how long a job ran, but not when. Each core has a first-come queue, so a job
//! is taken to start as soon as its call has been made and the jobs before it on its cores are done.
//! For example, if calls at 0 ms and 1 ms each get 5 ms on core 0, the second job runs from 5 ms to
//! 10 ms, even if a busy CPU delays its return until 12 ms. Another program's jobs cannot be seen, so
//! with those a job may really have run later within its call.

use anyhow::Result;
use tachograph_schema::npu::{CallKind, JobDetails, NpuCall};

use crate::load::capture::Capture;
use crate::load::window::{Micros, Span, Window};

/// A mask of cores has this many bits.
pub const MAX_CORES: usize = 8;

/// A call to the driver or the runtime, with times since the start.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub kind: CallKind,
    pub span: Span,
    /// The middle of the call. The whole call counts in the window or phase that contains this.
    pub time: Micros,
    pub pid: i32,
    pub tid: i32,
    pub error: i32,
    pub job: JobDetails,
    /// When a job was on its cores. Without a hardware time this is an upper bound, which lasts until
    /// the call returned. It is `None` if the call did not wait, or its cores are not known.
    pub on_cores: Option<Span>,
}

impl Call {
    /// The numbers of the cores that a job ran on.
    pub fn cores(&self) -> impl Iterator<Item = usize> + use<> {
        let mask = self.job.cores;
        (0..MAX_CORES).filter(move |core| mask >> core & 1 == 1)
    }

    pub fn hardware(&self) -> Option<Micros> {
        self.job.hardware_us.map(Micros::from)
    }

    /// The part of the call that was not hardware time: queueing, power-up and wake-up.
    pub fn queued(&self) -> Option<Micros> {
        Some((self.span.length() - self.hardware()?).max(0))
    }
}

pub(super) struct SegmentCalls {
    /// The calls in the window, in order of their `time`.
    pub calls: Vec<Call>,
    /// When calls were lost, and how many, in order.
    pub losses: Vec<(Micros, u32)>,
}

impl SegmentCalls {
    pub fn read(capture: &Capture, index: usize, window: &Window) -> Result<Self> {
        let mut stored = capture.segments[index].npu_calls()?;
        stored.calls.sort_by_key(|call| call.start_us);
        let since_start = |time_us: i64| (time_us - capture.start_us).max(0);
        let mut free_at = [0; MAX_CORES];
        let place = |NpuCall { start_us, duration_us, pid, tid, kind, error, job }| {
            let from = since_start(start_us);
            let span = Span::new(from, from + Micros::from(duration_us));
            let time = span.from.midpoint(span.to).min(capture.span.to);
            let mut call = Call { kind, span, time, pid, tid, error, job, on_cores: None };
            call.on_cores = take_cores(&call, &mut free_at);
            call
        };
        let calls = stored.calls.into_iter().map(place).filter(|call| window.contains(call.time));
        let mut calls = Vec::from_iter(calls);
        calls.sort_by_key(|call| call.time);
        let losses = stored.losses.iter();
        let mut losses = Vec::from_iter(
            losses.map(|it| (since_start(it.time_us).min(capture.span.to), it.count)),
        );
        losses.sort_unstable();
        Ok(SegmentCalls { calls, losses })
    }
}

fn take_cores(call: &Call, free_at: &mut [Micros; MAX_CORES]) -> Option<Span> {
    let free = call.cores().map(|core| free_at[core]).max().filter(|_| !call.job.is_nonblocking)?;
    let hardware = call.hardware().map(|hardware| hardware.min(call.span.length()));
    let from = free.clamp(call.span.from, call.span.to - hardware.unwrap_or(0));
    let span = Span::new(from, hardware.map_or(call.span.to, |hardware| from + hardware));
    call.cores().for_each(|core| free_at[core] = free_at[core].max(span.to));
    Some(span)
}
