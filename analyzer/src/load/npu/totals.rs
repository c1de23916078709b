//! Sums the calls in a window by core, by thread and by kind.

use std::collections::BTreeMap;

use tachograph_schema::npu::CallKind;

use super::calls::{Call, ETIMEDOUT, MAX_CORES};
use super::histogram::DurationHistogram;
use super::segment::SegmentCalls;
use crate::load::task_index::TaskIds;
use crate::load::window::{Micros, Span, Window};

#[derive(Clone, Debug, Default)]
pub struct JobTotals {
    /// The jobs of all threads.
    pub all: ThreadJobTotals,
    /// How many calls of any kind were not recorded.
    pub lost: u64,
    pub nonblocking: u64,
    pub cores: [CoreJobTotals; MAX_CORES],
    pub threads: BTreeMap<TaskIds, ThreadJobTotals>,
    /// The lengths of the calls of each kind. Jobs that were not waited for are left out.
    pub calls: BTreeMap<CallKind, DurationHistogram>,
    /// The failed jobs, by their `errno` and the mask of their cores, or else the requested mask.
    pub failures: BTreeMap<(i32, u8), FailureTotals>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CoreJobTotals {
    pub jobs: u64,
    /// This is `None` unless some job has a hardware time.
    pub busy: Option<Micros>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadJobTotals {
    pub jobs: u64,
    pub failed: u64,
    /// How many jobs have a hardware time. `busy` and `queued` are the sums of those.
    pub timed_jobs: u64,
    pub busy: Micros,
    pub queued: Micros,
    /// The whole length of the calls.
    pub in_calls: Micros,
    /// From the start of the first call to the end of the last.
    pub span: Option<Span>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FailureTotals {
    pub jobs: u64,
    pub in_calls: Micros,
    pub span: Option<Span>,
}

impl JobTotals {
    pub(super) fn new(
        segment: &SegmentCalls,
        window: &Window,
        threads: &BTreeMap<(i32, i32), TaskIds>,
    ) -> Self {
        let mut totals = JobTotals::default();
        let losses = segment.losses.iter().filter(|&&(time, _)| window.contains(time));
        totals.lost = losses.map(|&(_, count)| u64::from(count)).sum();
        let calls = &segment.calls;
        let Some((first, last)) = calls.first().zip(calls.last()) else { return totals };
        for span in window.touching(Span::new(first.time, last.time)) {
            let later = &calls[calls.partition_point(|call| call.time < span.from)..];
            let inside = later.iter().take_while(|call| call.time <= span.to);
            for call in inside.filter(|call| call.time < span.to || window.contains(call.time)) {
                totals.add(call, threads[&(call.pid, call.tid)]);
            }
        }
        totals
    }

    fn add(&mut self, call: &Call, thread: TaskIds) {
        if !call.job.is_nonblocking {
            self.calls.entry(call.kind).or_default().add(call.span.length());
        }
        if call.kind != CallKind::Submit {
            return;
        }
        let job = ThreadJobTotals {
            jobs: 1,
            failed: (call.error != 0).into(),
            timed_jobs: call.hardware().is_some().into(),
            busy: call.hardware().unwrap_or(0),
            queued: call.queued().unwrap_or(0),
            in_calls: call.span.length(),
            span: Some(call.span),
        };
        self.all.merge(job);
        self.threads.entry(thread).or_default().merge(job);
        self.nonblocking += u64::from(call.job.is_nonblocking);
        call.cores().for_each(|core| {
            self.cores[core].merge(CoreJobTotals { jobs: 1, busy: call.hardware() })
        });
        if call.error != 0 {
            let failure = FailureTotals { jobs: 1, in_calls: job.in_calls, span: job.span };
            let mask =
                if call.error == ETIMEDOUT { call.job.cores } else { call.job.requested_cores };
            self.failures.entry((call.error, mask)).or_default().merge(failure);
        }
    }

    pub(super) fn merge(&mut self, other: JobTotals) {
        self.all.merge(other.all);
        self.lost += other.lost;
        self.nonblocking += other.nonblocking;
        self.cores.iter_mut().zip(other.cores).for_each(|(core, other)| core.merge(other));
        other
            .threads
            .into_iter()
            .for_each(|(key, it)| self.threads.entry(key).or_default().merge(it));
        other.calls.into_iter().for_each(|(key, it)| self.calls.entry(key).or_default().merge(it));
        other
            .failures
            .into_iter()
            .for_each(|(key, it)| self.failures.entry(key).or_default().merge(it));
    }
}

impl CoreJobTotals {
    fn merge(&mut self, other: CoreJobTotals) {
        self.jobs += other.jobs;
        self.busy = self.busy.into_iter().chain(other.busy).reduce(Micros::saturating_add);
    }
}

impl ThreadJobTotals {
    fn merge(&mut self, other: ThreadJobTotals) {
        self.jobs += other.jobs;
        self.failed += other.failed;
        self.timed_jobs += other.timed_jobs;
        self.busy = self.busy.saturating_add(other.busy);
        self.queued = self.queued.saturating_add(other.queued);
        self.in_calls = self.in_calls.saturating_add(other.in_calls);
        self.span = hull(self.span, other.span);
    }
}

impl FailureTotals {
    pub fn merge(&mut self, other: FailureTotals) {
        self.jobs += other.jobs;
        self.in_calls = self.in_calls.saturating_add(other.in_calls);
        self.span = hull(self.span, other.span);
    }
}

/// The shortest span that contains both.
fn hull(a: Option<Span>, b: Option<Span>) -> Option<Span> {
    a.into_iter().chain(b).reduce(|a, b| Span::new(a.from.min(b.from), a.to.max(b.to)))
}
