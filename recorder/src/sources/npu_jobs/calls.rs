//! Turns the library's raw calls into those that a capture stores.

use std::ops::RangeInclusive;

use tachograph_schema::npu::{CallKind, JobDetails, NpuCall};

use super::ring::RawCall;

/// Beyond this many processes, the one that has gone longest without a job is forgotten.
const MAX_PROCESSES: usize = 256;
/// Any further contexts of a process share one more number.
const MAX_CONTEXTS: usize = 1024;

/// Numbers the contexts of each process from 1, in the order of their first jobs.
#[derive(Default)]
pub struct ContextNumbers {
    /// Each pid with the hashes of its contexts. The most recent process is last.
    processes: Vec<(i32, Vec<u32>)>,
}

impl ContextNumbers {
    fn number(&mut self, pid: i32, hash: u32) -> u32 {
        let mut hashes = match self.processes.iter().rposition(|known| known.0 == pid) {
            Some(index) => self.processes.remove(index).1,
            None => Vec::new(),
        };
        let index = hashes.iter().position(|&known| known == hash).unwrap_or(hashes.len());
        if index == hashes.len() && index < MAX_CONTEXTS {
            hashes.push(hash);
        }
        if self.processes.len() == MAX_PROCESSES {
            self.processes.remove(0);
        }
        self.processes.push((pid, hashes));
        index as u32 + 1
    }
}

/// Returns `None` for a call that cannot be real, or that did not happen within `period_us`. That
/// is so if the process has a clock of its own, as in a time namespace.
pub fn convert(
    raw: RawCall,
    period_us: &RangeInclusive<i64>,
    contexts: &mut ContextNumbers,
) -> Option<NpuCall> {
    let kind = *CallKind::ALL.get(usize::from(raw.kind))?;
    // Both ends are rounded, rather than the duration, so that nested calls stay nested.
    let start_us = nearest_us(raw.start_ns);
    let end_us = nearest_us(raw.start_ns.checked_add(raw.duration_ns)?);
    if !period_us.contains(&start_us) || !period_us.contains(&end_us) || raw.pid.min(raw.tid) < 1 {
        return None;
    }
    let duration_us = u32::try_from(end_us - start_us).unwrap_or(u32::MAX);
    let mut job = JobDetails::default();
    if kind == CallKind::Submit {
        // Only a job that was waited for and succeeded is timed. Otherwise the field still holds
        // whatever the program put there.
        let is_timed = !raw.is_nonblocking && raw.error == 0 && raw.hardware_ns > 0;
        let hardware_us = u32::try_from(nearest_us(raw.hardware_ns.cast_unsigned())).ok();
        job = JobDetails {
            context: contexts.number(raw.pid, raw.context_hash),
            hardware_us: hardware_us.filter(|_| is_timed),
            requested_cores: raw.requested_cores,
            cores: if raw.is_nonblocking { 0 } else { raw.cores },
            is_nonblocking: raw.is_nonblocking,
        };
    }
    Some(NpuCall { start_us, duration_us, pid: raw.pid, tid: raw.tid, kind, error: raw.error, job })
}

fn nearest_us(ns: u64) -> i64 {
    (ns.saturating_add(500) / 1000).cast_signed()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job() -> RawCall {
        let (start_ns, duration_ns, hardware_ns) = (10_500, 7_999, 4_500);
        RawCall { start_ns, duration_ns, hardware_ns, pid: 7, tid: 8, ..RawCall::default() }
    }

    fn converted(raw: RawCall) -> Option<NpuCall> {
        convert(raw, &(10..=20), &mut ContextNumbers::default())
    }

    #[test]
    fn times_are_rounded_to_the_nearest_microsecond() {
        let call = converted(job()).unwrap();
        assert_eq!((call.start_us, call.duration_us, call.job.hardware_us), (11, 7, Some(5)));
    }

    #[test]
    fn a_hardware_time_that_the_driver_did_not_write_is_unknown() {
        for raw in [
            RawCall { hardware_ns: 0, ..job() },
            RawCall { hardware_ns: -1, ..job() },
            RawCall { error: libc::ETIMEDOUT, ..job() },
            RawCall { is_nonblocking: true, ..job() },
        ] {
            assert_eq!(converted(raw).unwrap().job.hardware_us, None, "{raw:?}");
        }
    }

    #[test]
    fn impossible_calls_are_rejected() {
        for raw in [
            RawCall { kind: 6, ..job() },
            RawCall { tid: 0, ..job() },
            RawCall { start_ns: 9_000, ..job() },
            RawCall { duration_ns: 11_000, ..job() },
            RawCall { duration_ns: u64::MAX, ..job() },
        ] {
            assert_eq!(converted(raw), None, "{raw:?}");
        }
    }

    #[test]
    fn each_process_numbers_its_own_contexts_within_bounds() {
        let mut contexts = ContextNumbers::default();
        let jobs = [(1, 90), (1, 80), (2, 80), (1, 90), (1, 80)];
        assert_eq!(jobs.map(|(pid, hash)| contexts.number(pid, hash)), [1, 2, 1, 1, 2]);
        for other in 3..2000 {
            contexts.number(other, 0);
            contexts.number(1, other as u32 + 100);
        }
        assert_eq!([contexts.number(1, 80), contexts.number(1, 5)], [2, 1025]);
        assert_eq!(contexts.processes.len(), 256);
    }
}
