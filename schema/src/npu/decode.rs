//! Decodes the records of NPU calls. Every index, time and number is checked.

use super::{CallKind, JobDetails, LostCalls, MAX_SEGMENT_CALLS, NpuCall, NpuCalls};
use crate::Error;
use crate::wire::columns::{ColumnReader, index, narrow, time};
use crate::wire::npu_flags;
use crate::wire::record::{self, RawRecord};

impl NpuCalls {
    pub(crate) fn add_record(&mut self, raw: &RawRecord) -> Result<(), Error> {
        let record::NpuCalls { columns } = raw.decode()?;
        let mut columns = columns.map(|column| ColumnReader::new(column));
        let [tasks, flags, threads, starts, durations, errors, contexts, cores, queued, losses] =
            &mut columns;
        if self.calls.len() + flags.bytes.len() > MAX_SEGMENT_CALLS {
            return Err(Error::SegmentTooLarge);
        }
        self.calls.reserve(flags.bytes.len());
        let mut known_threads = Vec::new();
        while let Some(&flags) = flags.bytes.split_off_first() {
            let thread = index(threads.number()?, known_threads.len() + 1)? as usize;
            if thread == known_threads.len() {
                known_threads.push((narrow(tasks.signed()?)?, narrow(tasks.signed()?)?));
            }
            let (pid, tid) = known_threads[thread];
            let (start_us, duration_us) = (time(starts.delta()?)?, narrow(durations.number()?)?);
            let error = if flags & npu_flags::FAILED != 0 { narrow(errors.signed()?)? } else { 0 };
            // A later release may record other calls.
            let Some(&kind) = CallKind::ALL.get(usize::from(flags & npu_flags::KIND)) else {
                continue;
            };
            let mut job = JobDetails::default();
            if kind == CallKind::Submit {
                job.context = narrow(contexts.number()?)?;
                (job.requested_cores, job.cores) = (cores.byte()?, cores.byte()?);
                job.is_nonblocking = flags & npu_flags::NONBLOCKING != 0;
                if flags & npu_flags::TIMED != 0 {
                    let hardware_us = i64::from(duration_us).saturating_sub(queued.signed()?);
                    job.hardware_us = Some(narrow(hardware_us)?);
                }
            }
            self.calls.push(NpuCall { start_us, duration_us, pid, tid, kind, error, job });
        }
        while losses.has_more() {
            if self.losses.len() == MAX_SEGMENT_CALLS {
                return Err(Error::SegmentTooLarge);
            }
            let time_us = time(losses.signed()?)?;
            self.losses.push(LostCalls { time_us, count: narrow(losses.number()?)? });
        }
        if columns.iter().any(ColumnReader::has_more) {
            return Err(Error::Malformed("a column of NPU calls has values left over"));
        }
        Ok(())
    }
}
