//! One thread was saturated while the NPU waited.

use super::evidence::{BusyThread, Npu, Steps, busy_threads};
use super::wording::{duration, task};
use super::{Finding, Kind};
use crate::format::units::percent;
use crate::load::{Recording, Span, Window, seconds};

/// Of the time, running or ready to.
const SATURATED: f64 = 0.85;
/// Work before the NPU's first job or after its last is loading and clearing up, unless it
/// takes more than this share of the run.
const SETTING_UP: f64 = 0.6;

pub fn find(recording: &Recording, steps: &Steps) -> Option<Finding> {
    let npu = Npu::new(recording);
    let waiting = Some(steps.when(|step| npu.is_waiting(step))).filter(|it| steps.lasted(it))?;
    let threads = busy_threads(recording, steps, SATURATED);
    let waiting = waiting.without(&several_at_once(&threads));
    let in_use = npu.in_use();
    let held_up = |thread: &BusyThread| {
        let time = thread.busy.clone().intersect(&waiting);
        let amid_jobs = in_use.map(|in_use| time.within(in_use)).unwrap_or_default();
        if steps.share(&time.without(&amid_jobs)) > SETTING_UP { time } else { amid_jobs }
    };
    let spells = threads.iter().map(|thread| (thread, held_up(thread)));
    let (busy, time) =
        spells.filter(|(_, time)| steps.lasted(time)).max_by_key(|(_, time)| time.length())?;

    let (cpu_pct, (_, npu_pct)) = (busy.load(&time)?, npu.busiest(&time)?);
    let (meanwhile, advice) = match in_use {
        Some(_) => (
            format!(
                "the NPU waited, at {} load (which its driver tells a second late)",
                percent(npu_pct)
            ),
            "Profile that thread. Split its work up, or let it overlap the NPU's.",
        ),
        None => (
            "the NPU did nothing at all".to_owned(),
            "If this should use the NPU, check that it has not fallen back to the CPU.",
        ),
    };
    let length = steps.length(&time);
    let (thread, used) = (task(busy.thread), percent(cpu_pct));
    let text = format!(
        "Thread {thread} used {used} of a core for {} while {meanwhile}.",
        duration(length)
    );
    let finding = Finding::new(Kind::CpuBound, time.bounds(), text, advice)
        .about(busy.thread.name())
        .with("duration_s", seconds(length))
        .with("cpu_pct", cpu_pct)
        .with("npu_pct", npu_pct);
    Some(finding)
}

/// When no one thread is to blame.
fn several_at_once(threads: &[BusyThread]) -> Window {
    let mut spans: Vec<Span> = threads.iter().flat_map(|it| it.busy.spans()).copied().collect();
    spans.sort_unstable_by_key(|span| span.from);
    let mut busy_until = 0;
    Window::new(spans.into_iter().filter_map(|span| {
        let shared = Span::new(span.from, span.to.min(busy_until));
        busy_until = busy_until.max(span.to);
        (shared.length() > 0).then_some(shared)
    }))
}
