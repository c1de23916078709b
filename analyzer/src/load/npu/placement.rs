//! Works out when each job was on its cores. The driver reports how long a job ran, but not when.
//!
//! A call returns when its job ends, unless a busy CPU delays it. So a job is taken to end as late as
//! it can: when its call returns, or when the next job on its cores starts. For example, calls from
//! 0 to 8 ms and from 1 to 10 ms each get 5 ms on core 0. The second job then ran from 5 to 10 ms, and
//! the first from 0 to 5 ms.

use super::calls::{Call, MAX_CORES};
use crate::load::window::{Micros, Span};

/// Sets each job's `on_cores` and `waited_until`.
pub fn place_jobs(calls: &mut [Call]) {
    let is_placeable = |call: &&mut Call| call.job.cores != 0 && !call.job.is_nonblocking;
    let mut jobs = Vec::from_iter(calls.iter_mut().filter(is_placeable));
    jobs.sort_by_key(|job| job.span.to);

    // A job with no hardware time gets the part of its call after the earlier calls on its cores.
    let mut returned_at = [0; MAX_CORES];
    for job in &mut jobs {
        let earlier = occupy(&mut returned_at, job, job.span.to);
        let length = job.hardware().unwrap_or(job.span.to - earlier).clamp(0, job.span.length());
        job.on_cores = Some(Span::new(job.span.to - length, job.span.to));
    }
    remove_overlaps(&mut jobs);

    jobs.sort_by_key(|job| placed(job).from);
    let mut free_at = [0; MAX_CORES];
    for job in jobs {
        let free = occupy(&mut free_at, job, placed(job).to);
        job.waited_until = free.clamp(job.span.from, placed(job).from);
    }
}

/// Moves jobs earlier within their calls. They must be in the order of their returns.
fn remove_overlaps(jobs: &mut [&mut Call]) {
    // The index of the earliest job so far on each core.
    let mut next_on = [None::<usize>; MAX_CORES];
    for index in (0..jobs.len()).rev() {
        let next = jobs[index].cores().filter_map(|core| next_on[core]);
        let mut earliest = index;
        if let Some(next) = next.min_by_key(|&next| placed(jobs[next]).from) {
            let slot = placed(jobs[next]);
            // If this job cannot have run first, the other did, and its return was delayed.
            if !end_by(jobs[index], slot.from) && end_by(jobs[index], slot.to) {
                let start = placed(jobs[index]).from;
                earliest = if end_by(jobs[next], start) { next } else { index };
            }
        }
        jobs[index].cores().for_each(|core| next_on[core] = Some(earliest));
    }
}

/// Moves a job so that it ends by a time. Returns false if it would then start before its call.
fn end_by(job: &mut Call, time: Micros) -> bool {
    let (end, length) = (placed(job).to.min(time), placed(job).length());
    let fits = end - length >= job.span.from;
    if fits {
        job.on_cores = Some(Span::new(end - length, end));
    }
    fits
}

fn placed(job: &Call) -> Span {
    job.on_cores.unwrap_or(job.span)
}

/// Marks a job's cores as taken until a time, and returns when they had all been free.
fn occupy(free_at: &mut [Micros; MAX_CORES], job: &Call, until: Micros) -> Micros {
    let free = job.cores().map(|core| free_at[core]).max().unwrap_or(0);
    job.cores().for_each(|core| free_at[core] = free_at[core].max(until));
    free
}

#[cfg(test)]
mod tests {
    use tachograph_schema::npu::{CallKind, JobDetails};

    use super::*;

    /// Places jobs of 10 µs on one core. Returns the time to which each waited, and its start.
    fn starts<const N: usize>(calls: [(Micros, Micros); N]) -> [(Micros, Micros); N] {
        let mut calls = calls.map(|(from, to)| Call {
            kind: CallKind::Submit,
            span: Span::new(from, to),
            time: from,
            pid: 1,
            tid: 1,
            error: 0,
            job: JobDetails { cores: 1, hardware_us: Some(10), ..JobDetails::default() },
            on_cores: None,
            waited_until: from,
        });
        place_jobs(&mut calls);
        calls.map(|call| (call.waited_until, placed(&call).from))
    }

    #[test]
    fn gaps_between_jobs_and_jobs_that_overtake_do_not_shorten_the_queue() {
        assert_eq!(starts([(0, 11), (1, 22), (2, 33)]), [(0, 1), (11, 12), (22, 23)]);
        assert_eq!(starts([(0, 10), (1, 30), (2, 20)]), [(0, 0), (20, 20), (10, 10)]);
    }

    #[test]
    fn a_call_that_returned_late_does_not_overlap_the_next_job() {
        assert_eq!(starts([(0, 16), (1, 20)]), [(0, 0), (10, 10)]);
        assert_eq!(starts([(0, 25), (9, 20)]), [(0, 0), (10, 10)]);
    }
}
