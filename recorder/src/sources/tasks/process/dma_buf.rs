//! Records the device memory that a process holds in dma-bufs, which RSS does not include.

use tachograph_schema::catalogue::metric;
use tachograph_schema::{EntityId, GroupId, SeriesId, Writer};

use crate::sources::tasks::context::SampleContext;
use crate::sources::tasks::kernel::{ProcFile, ProcReadError};

/// Each descriptor takes a few microseconds to examine, during which nothing else is sampled.
const MAX_DESCRIPTORS: i64 = 4096;
/// The most descriptors to examine per second, on average. This bounds the cost.
const DESCRIPTORS_PER_SECOND: i64 = 256;
/// The same for a process that has no dma-bufs, and so is unlikely to have any next time.
const DESCRIPTORS_PER_SECOND_WITHOUT_BUFFERS: i64 = 32;

pub struct ProcessDmaBufs {
    series: SeriesId,
    /// The number of descriptors at the last reading, if none of them was a dma-buf.
    descriptors_without_buffers: Option<i64>,
    due_us: i64,
    is_overdue: bool,
}

impl ProcessDmaBufs {
    pub fn new(capture: &mut Writer, group: GroupId, of: EntityId) -> Self {
        ProcessDmaBufs {
            series: capture.declare_series(group, of, metric::DMA_BUF),
            descriptors_without_buffers: None,
            due_us: i64::MIN,
            is_overdue: false,
        }
    }

    /// Whether a reading was put off, and must be made even if the process does not run again.
    pub fn is_overdue(&self) -> bool {
        self.is_overdue
    }

    /// Reads the buffers if that is due. `descriptors` is the count just taken of `fd_folder`.
    pub fn sample(
        &mut self,
        context: &mut SampleContext,
        fd_folder: ProcFile,
        descriptors: Result<i64, ProcReadError>,
    ) {
        let may_have_changed =
            self.descriptors_without_buffers.is_none_or(|it| Ok(it) != descriptors);
        let is_due = context.is_full_refresh || may_have_changed && context.now_us >= self.due_us;
        self.is_overdue = may_have_changed && !is_due;
        if !is_due {
            return;
        }
        let bytes = descriptors.and_then(|descriptors| match descriptors {
            ..=MAX_DESCRIPTORS => context.kernel.dma_buf_bytes(fd_folder),
            _ => Err(ProcReadError::TooManyEntries),
        });
        match bytes {
            Ok(bytes) => context.capture.set(self.series, bytes),
            Err(error) => context.capture.gap(self.series, error.reason()),
        }
        self.descriptors_without_buffers = descriptors.ok().filter(|_| bytes == Ok(0));
        let rate = match bytes {
            Ok(0) => DESCRIPTORS_PER_SECOND_WITHOUT_BUFFERS,
            _ => DESCRIPTORS_PER_SECOND,
        };
        let examined = descriptors.unwrap_or(0).min(MAX_DESCRIPTORS);
        self.due_us = context.now_us + examined * 1_000_000 / rate;
    }
}
