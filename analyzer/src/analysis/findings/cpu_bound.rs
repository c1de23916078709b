//! Detects a single saturated thread that leaves the NPU mostly idle.

use super::evidence::{BusyThread, Evidence, NpuLoad, TimeSteps, busy_threads};
use super::rule::{Detection, Requirement, Rule};
use super::wording::{duration, task};
use crate::format::units::percent;
use crate::load::{Span, Window, seconds};

pub const RULE: Rule = Rule {
    summary: "One thread was saturated while the NPU was mostly idle",
    description: "
For a sustained time, exactly one thread was 85% busy while every NPU core had under 50% load. Time
before the NPU's first job or after its last counts as setup and cleanup, unless it is over 60% of
the run. A program that never uses the NPU therefore gets this finding, with the advice to check for
a fallback to the CPU.",
    numbers: &["duration_s", "cpu_pct", "npu_pct"],
    requires: &[Requirement::PROCESSES, Requirement::NPU_LOAD],
    min_duration: TimeSteps::MIN_DURATION,
    evaluate: |evidence| detect(evidence).into(),
};

/// A saturated thread is running or runnable for this share of the time.
const BUSY_SHARE: f64 = 0.85;
/// Work before the NPU's first job or after its last is setup and cleanup, unless it takes
/// more than this share of the run.
const MAX_SETUP_SHARE: f64 = 0.6;

fn detect(Evidence { recording, steps, .. }: &Evidence) -> Option<Detection> {
    let npu = NpuLoad::new(recording);
    let npu_idle =
        Some(steps.when(|step| npu.is_mostly_idle(step))).filter(|it| steps.is_sustained(it))?;
    let threads = busy_threads(recording, steps, BUSY_SHARE);
    let npu_idle = npu_idle.without(&several_busy(&threads));
    let npu_active = npu.active_span();
    let bottleneck_time = |thread: &BusyThread| {
        let time = thread.busy.clone().intersect(&npu_idle);
        let between_jobs = npu_active.map(|npu_active| time.within(npu_active)).unwrap_or_default();
        if steps.share(&time.without(&between_jobs)) > MAX_SETUP_SHARE {
            time
        } else {
            between_jobs
        }
    };
    let candidates = threads.iter().map(|thread| (thread, bottleneck_time(thread)));
    let (busy, time) = candidates
        .filter(|(_, time)| steps.is_sustained(time))
        .max_by_key(|(_, time)| time.length())?;

    let (cpu_pct, (_, npu_pct)) = (busy.cpu_pct(&time)?, npu.busiest(&time)?);
    let (meanwhile, advice) = match npu_active {
        Some(_) => (
            format!(
                "the NPU had only {} load (which its driver reports a second late)",
                percent(npu_pct)
            ),
            "Profile that thread. Split up its work, or overlap it with the NPU's.",
        ),
        None => (
            "the NPU was never used".to_owned(),
            "If this should use the NPU, check that it has not fallen back to the CPU.",
        ),
    };
    let length = steps.length(&time);
    let (thread, used) = (task(busy.thread), percent(cpu_pct));
    let text = format!(
        "Thread {thread} used {used} of a core for {} while {meanwhile}.",
        duration(length)
    );
    let detection = Detection::new(time.bounds(), text, advice)
        .subject(busy.thread.name())
        .number("duration_s", seconds(length))
        .number("cpu_pct", cpu_pct)
        .number("npu_pct", npu_pct);
    Some(detection)
}

/// The times at which several threads were busy, so that no single one was the bottleneck.
fn several_busy(threads: &[BusyThread]) -> Window {
    let mut spans: Vec<Span> = threads.iter().flat_map(|it| it.busy.spans()).copied().collect();
    spans.sort_unstable_by_key(|span| span.from);
    let mut busy_until = 0;
    Window::new(spans.into_iter().filter_map(|span| {
        let shared = Span::new(span.from, span.to.min(busy_until));
        busy_until = busy_until.max(span.to);
        (shared.length() > 0).then_some(shared)
    }))
}
