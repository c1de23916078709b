//! One call to the NPU's driver or runtime.

use tachograph_schema::npu::{CallKind, JobDetails, NpuCall};

use crate::load::capture::Capture;
use crate::load::window::{Micros, Span};

/// A mask of cores has this many bits.
pub const MAX_CORES: usize = 8;
/// Linux has this number on all the recorder's architectures. The analyzer may run elsewhere.
pub const ETIMEDOUT: i32 = 110;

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
    /// When a job was on its cores. Without a hardware time, its length is an upper bound. It is
    /// `None` if the call did not wait, or its cores are not known.
    pub on_cores: Option<Span>,
    /// From the start of its call until this time, a job waited behind other jobs of the target.
    pub waited_until: Micros,
}

impl Call {
    pub(super) fn new(stored: NpuCall, capture: &Capture) -> Self {
        let NpuCall { start_us, duration_us, pid, tid, kind, error, mut job } = stored;
        let from = (start_us - capture.start_us).max(0);
        let span = Span::new(from, from + Micros::from(duration_us));
        let time = span.from.midpoint(span.to).min(capture.span.to);
        // A request that the driver rejects keeps its mask, which may name cores that do not exist.
        if error != 0 && error != ETIMEDOUT {
            job.cores = 0;
        }
        Call { kind, span, time, pid, tid, error, job, on_cores: None, waited_until: from }
    }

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
