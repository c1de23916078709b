//! Encodes NPU calls by column. Each record can be decoded by itself.

use serde_bytes::Bytes;

use super::{CallKind, LostCalls, NpuCall};
use crate::wire::columns::ColumnWriter;
use crate::wire::{clamp_time, npu_flags, record};

/// A record lists this many of its threads for later calls to refer to. Any others are repeated.
const MAX_LISTED_THREADS: usize = 64;

/// The calls that have not been written yet. A steady stream of them allocates nothing.
#[derive(Default)]
pub struct NpuCallEncoder {
    columns: [ColumnWriter; record::NPU_CALL_COLUMNS],
    threads: Vec<(i32, i32)>,
    thread_count: usize,
}

impl NpuCallEncoder {
    pub fn add(&mut self, call: &NpuCall) {
        let [tasks, flags, threads, starts, durations, errors, contexts, cores, queued, _] =
            &mut self.columns;
        let listed = self.threads.iter().position(|&thread| thread == (call.pid, call.tid));
        threads.put(listed.unwrap_or(self.thread_count) as u64);
        if listed.is_none() {
            tasks.put_signed(call.pid.into());
            tasks.put_signed(call.tid.into());
            self.thread_count += 1;
            if self.threads.len() < MAX_LISTED_THREADS {
                self.threads.push((call.pid, call.tid));
            }
        }
        let job = Some(call.job).filter(|_| call.kind == CallKind::Submit);
        let bit = |is_set, bit| if is_set { bit } else { 0 };
        flags.bytes.push(
            call.kind as u8
                | bit(call.error != 0, npu_flags::FAILED)
                | bit(job.is_some_and(|job| job.is_nonblocking), npu_flags::NONBLOCKING)
                | bit(job.is_some_and(|job| job.hardware_us.is_some()), npu_flags::TIMED),
        );
        starts.put_delta(clamp_time(call.start_us));
        durations.put(call.duration_us.into());
        if call.error != 0 {
            errors.put_signed(call.error.into());
        }
        let Some(job) = job else { return };
        contexts.put(job.context.into());
        cores.bytes.extend([job.requested_cores, job.cores]);
        if let Some(hardware_us) = job.hardware_us {
            queued.put_signed(i64::from(call.duration_us) - i64::from(hardware_us));
        }
    }

    pub fn add_lost(&mut self, lost: LostCalls) {
        let [.., losses] = &mut self.columns;
        losses.put_signed(clamp_time(lost.time_us));
        losses.put(lost.count.into());
    }

    pub fn pending_bytes(&self) -> usize {
        self.columns.iter().map(|column| column.bytes.len()).sum()
    }

    /// Writes what was added since the last call.
    pub fn drain(&mut self, out: &mut Vec<u8>) {
        if self.pending_bytes() > 0 {
            let columns = self.columns.each_ref().map(|column| Bytes::new(&column.bytes));
            record::put_optional(out, &record::NpuCalls { columns });
            self.columns.iter_mut().for_each(ColumnWriter::clear);
            self.threads.clear();
            self.thread_count = 0;
        }
    }
}
