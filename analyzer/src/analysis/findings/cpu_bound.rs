//! Detects a single saturated thread that leaves the NPU mostly idle.

use tachograph_schema::catalogue::metric;

use super::evidence::{BusyThread, Evidence, NpuLoad, TimeSteps, busy_threads, total};
use super::rule::{Detection, Requirement, Rule};
use super::wording::{duration, function, task};
use crate::analysis::profile::top_functions;
use crate::format::units::{count, percent};
use crate::load::{Entity, Recording, Span, Window, seconds};

pub const RULE: Rule = Rule {
    summary: "One thread was saturated while the NPU was mostly idle",
    description: "
For a sustained time, exactly one thread was 85% busy while every NPU core had under 50% load. Time
before the NPU's first job or after its last counts as setup and cleanup, unless it is over 60% of
the run. A program that never uses the NPU therefore gets this finding, with the advice to check for
a fallback to the CPU. With `--npu-jobs`, the loads are those of the target's own jobs.
With `--stacks`, the text names the function with the most self time.",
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
    let npu = NpuLoad::of_target(recording);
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
            if npu.is_from_jobs {
                format!("the program's jobs kept the NPU only {} busy", percent(npu_pct))
            } else {
                format!(
                    "the NPU had only {} load (which its driver reports a second late)",
                    percent(npu_pct)
                )
            },
            match recording.stacks {
                Some(_) => {
                    "Profile that thread with tacho profile --thread. Speed up its work, or overlap it with the NPU's."
                }
                None => {
                    "Profile that thread with --stacks. Split up its work, or overlap it with the NPU's."
                }
            },
        ),
        None => (
            "the NPU was never used".to_owned(),
            "If this should use the NPU, check that it has not fallen back to the CPU.",
        ),
    };
    let length = steps.length(&time);
    let (thread, used) = (task(busy.thread), percent(cpu_pct));
    let mut text = format!(
        "Thread {thread} used {used} of a core for {} while {meanwhile}.",
        duration(length)
    );
    text.extend(hottest_function(recording, busy.thread, &time));
    let detection = Detection::new(time.bounds(), text, advice)
        .subject(busy.thread.name())
        .number("duration_s", seconds(length))
        .number("cpu_pct", cpu_pct)
        .number("npu_pct", npu_pct);
    Some(detection)
}

/// A sentence on the function that a thread spent the most time in, if stacks were sampled.
fn hottest_function(recording: &Recording, thread: &Entity, time: &Window) -> Option<String> {
    let functions = top_functions(recording.stacks.as_ref()?, time, Some(thread.id));
    let hottest = functions.first()?;
    let samples: u64 = functions.iter().map(|function| function.samples).sum();
    let share = hottest.self_s / total(thread, metric::CPU, time)?.max(hottest.self_s);
    Some(format!(
        " Its hottest function was {}, with {} of its CPU time ({} of {} samples).",
        function(hottest),
        percent((100.0 * share).round()),
        count(hottest.samples),
        count(samples),
    ))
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
