//! Computes when a thread was blocked: whenever it was neither running nor in the run queue.
//!
//! The kernel reports both of those late. It adds CPU time at each tick, and run queue time only
//! when the thread gets a core. A thread that is starved for 300 ms thus shows nothing in two steps
//! of 100 ms, and 300 ms in the third. Whatever exceeds a step is therefore taken from the blocked
//! time of the steps before it.

use crate::load::stats::Interval;
use crate::load::window::{Micros, Span, seconds};

/// A span between two samples, or a longer one in which the thread did not run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BlockedStep {
    pub span: Span,
    pub blocked_s: f64,
    pub has_run: bool,
}

impl BlockedStep {
    pub fn blocked_share(&self) -> f64 {
        self.blocked_s / seconds(self.span.length())
    }
}

/// The intervals of one of a thread's counters, none of which is empty.
#[derive(Default)]
pub struct CounterSteps(Vec<(Span, f64)>);

impl CounterSteps {
    pub fn reserve(&mut self, count: usize) {
        self.0.reserve(count);
    }

    #[inline(always)]
    pub fn push(&mut self, Interval { span, stats }: Interval) {
        match self.0.last_mut() {
            Some((_, increase)) if span.length() == 0 => *increase += stats.integral,
            _ if span.length() == 0 => {}
            _ => self.0.push((span, stats.integral)),
        }
    }
}

/// Returns the steps in which both counters are known.
pub fn blocked_steps(cpu: &CounterSteps, run_queue: &CounterSteps) -> Vec<BlockedStep> {
    let mut steps = Vec::with_capacity(cpu.0.len());
    let (mut cpu, mut run_queue) = (&cpu.0[..], &run_queue.0[..]);
    while let ([running, later_cpu @ ..], [queued, later_run_queue @ ..]) = (cpu, run_queue) {
        if let Some(span) = running.0.intersect(queued.0).filter(|span| span.length() > 0) {
            let part = |&(of, increase): &(Span, f64)| {
                increase * (span.length() as f64 / of.length() as f64)
            };
            let blocked_s = seconds(span.length()) - part(running) - part(queued);
            steps.push(BlockedStep { span, blocked_s, has_run: running.1 > 0.0 });
        }
        if running.0.to <= queued.0.to {
            cpu = later_cpu;
        } else {
            run_queue = later_run_queue;
        }
    }
    // An excess that no earlier step can take belongs to the previous segment. Taking it from later
    // steps keeps the total right.
    let excess_s = absorb_excess(steps.iter_mut().rev(), 0.0);
    absorb_excess(steps.iter_mut(), excess_s);
    steps
}

/// Carries negative blocked time on to the following steps, and returns what is left of it.
fn absorb_excess<'a>(steps: impl Iterator<Item = &'a mut BlockedStep>, excess_s: f64) -> f64 {
    steps.fold(excess_s, |excess_s, step| {
        // Testing for the usual case first keeps each step from waiting for the one before.
        if excess_s == 0.0 && step.blocked_s > 0.0 {
            return 0.0;
        }
        let left_s = step.blocked_s - excess_s;
        step.blocked_s = left_s.max(0.0);
        (-left_s).max(0.0)
    })
}

/// The time between the last reading of a thread and the sample that found it gone.
#[derive(Clone, Copy)]
pub struct ThreadExit {
    pub unread: Span,
    /// Whether that sample was a regular one, so that the exit may have been at any time before it.
    /// An early sample is usually taken because the target has just exited.
    is_untimed: bool,
}

impl ThreadExit {
    pub fn new(ended: Micros, sample_times: &[Micros], interval: Micros) -> Self {
        let earlier = &sample_times[..sample_times.partition_point(|&time| time < ended)];
        let unread = Span::new(earlier.last().copied().unwrap_or(ended - interval), ended);
        ThreadExit { unread, is_untimed: unread.length() >= interval - interval / 20 }
    }

    /// Corrects the last step. Nothing is known of what the thread did after it was last read, so
    /// it is assumed to have carried on as before, and to have exited halfway to the next sample.
    pub fn correct(self, steps: &mut [BlockedStep]) {
        if let [.., before, last] = steps
            && !last.has_run
            && last.span.from >= self.unread.from
        {
            last.blocked_s *= before.blocked_share();
        }
        if let Some(last) = steps.last_mut().filter(|last| self.is_untimed && !last.has_run) {
            let unread = last.span.intersect(self.unread).map_or(0, Span::length);
            last.blocked_s -= last.blocked_share() * seconds(unread) / 2.0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::stats::TrackStats;

    /// Returns the blocked time in each second, given the counters' increases in it.
    fn blocked(cpu: &[f64], run_queue: &[f64]) -> Vec<f64> {
        let [cpu, run_queue] = [cpu, run_queue].map(|increases| {
            let mut steps = CounterSteps::default();
            for (second, &increase) in (0..).zip(increases) {
                let span = Span::new(second * 1_000_000, (second + 1) * 1_000_000);
                steps.push(Interval { span, stats: TrackStats::increase(increase, span.length()) });
            }
            steps
        });
        blocked_steps(&cpu, &run_queue).iter().map(|step| step.blocked_s).collect()
    }

    #[test]
    fn a_starved_thread_is_not_blocked() {
        let steps = blocked(&[0.25, 0.0, 0.0, 0.5], &[0.0, 0.0, 0.0, 2.75]);
        assert_eq!(steps, [0.5, 0.0, 0.0, 0.0]);
    }

    #[test]
    fn an_excess_in_the_first_step_keeps_the_total() {
        assert_eq!(blocked(&[0.5, 0.0], &[0.75, 0.0]), [0.0, 0.75]);
    }
}
