//! The NPU jobs and runtime calls of a program, as a capture stores them.

pub(crate) mod decode;
#[cfg(feature = "internal-writer")]
pub(crate) mod encode;

/// The key of the metadata that is 1 if jobs were recorded.
pub const METADATA_KEY: &str = "npu_jobs";
/// The `source` of a `missing` entity that says why some jobs, or all, were not recorded.
pub const SOURCE_NPU_JOBS: &str = "npu_jobs";
/// The most calls, and the most losses, that one segment may hold.
pub const MAX_SEGMENT_CALLS: usize = 1 << 21;

/// The calls of one segment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NpuCalls {
    /// The calls in the order they were stored, which is about the order in which they returned.
    pub calls: Vec<NpuCall>,
    /// Calls that were made but not stored.
    pub losses: Vec<LostCalls>,
}

/// One call into the NPU's driver or its runtime library.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NpuCall {
    /// When the call was made, on the monotonic clock.
    pub start_us: i64,
    /// How long it took to return.
    pub duration_us: u32,
    /// The process that made it.
    pub pid: i32,
    /// The thread that made it.
    pub tid: i32,
    /// What was called.
    pub kind: CallKind,
    /// 0 for success. Otherwise `errno` for a request to the driver, or what the runtime returned.
    pub error: i32,
    /// The details of a job. For other kinds of call, this is the default.
    pub job: JobDetails,
}

/// What a SUBMIT request asked for, and what the driver answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobDetails {
    /// A number from 1 that identifies the context within its process.
    pub context: u32,
    /// How long the hardware worked, if the driver said so.
    pub hardware_us: Option<u32>,
    /// The mask of the cores that were asked for, or 0 to let the driver choose.
    pub requested_cores: u8,
    /// The mask of the cores that the job ran on, or 0 if that is not known.
    pub cores: u8,
    /// Whether the call returned without waiting for the job.
    pub is_nonblocking: bool,
}

/// The calls that are recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CallKind {
    /// The driver's SUBMIT request, which is one job.
    #[default]
    Submit,
    /// The driver's MEM_SYNC request, which flushes a buffer's cache.
    MemSync,
    /// `rknn_init`
    Init,
    /// `rknn_inputs_set`
    InputsSet,
    /// `rknn_run`
    Run,
    /// `rknn_outputs_get`
    OutputsGet,
}

impl CallKind {
    /// Every kind, at the index that is its stored number.
    pub const ALL: [CallKind; 6] = {
        use CallKind::*;
        [Submit, MemSync, Init, InputsSet, Run, OutputsGet]
    };

    /// The name of the request or the function.
    pub fn name(self) -> &'static str {
        match self {
            CallKind::Submit => "submit",
            CallKind::MemSync => "mem_sync",
            CallKind::Init => "rknn_init",
            CallKind::InputsSet => "rknn_inputs_set",
            CallKind::Run => "rknn_run",
            CallKind::OutputsGet => "rknn_outputs_get",
        }
    }
}

/// A number of calls, of any kind, that were lost at about one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LostCalls {
    /// The time on the monotonic clock.
    pub time_us: i64,
    /// How many were lost.
    pub count: u32,
}
