//! Detects threads that spent much of the run blocked on the disk.

use tachograph_schema::catalogue::{entity, metric};

use super::evidence::{Evidence, TimeSteps, total};
use super::rule::{Detection, Requirement, Rule};
use super::wording::{duration, task};
use crate::format::units::{bytes, counted, percent, seconds as format_seconds};
use crate::load::{Entity, Recording, Track, WaitReason, seconds};

pub const RULE: Rule = Rule {
    summary: "Threads spent a large share of the run blocked on the disk",
    description: "
For a sustained time, the target's threads were together blocked on the disk for 30% of each step.
The reason comes from the [kernel function](blocked-time.md#reasons) that a thread sleeps in, and not
from its state, so a wait for the NPU does not count. It is estimated from about one sample a second,
so record a short run with `--waits`.",
    numbers: &["duration_s", "blocked_s", "blocked_pct", "read_bytes", "write_bytes"],
    requires: &[Requirement::Condition("samples of what threads were blocked on", has_reasons)],
    min_duration: TimeSteps::MIN_DURATION,
    evaluate: |evidence| detect(evidence).into(),
};

/// The number of threads that are blocked on the disk, on average, in a step with the symptom.
const MIN_BLOCKED_THREADS: f64 = 0.3;
/// Less blocked time than this cannot give the finding, whatever its reason.
const MIN_BLOCKED_S: f64 = MIN_BLOCKED_THREADS * TimeSteps::MIN_DURATION as f64 / 1e6;

/// A thread that was hardly ever blocked has no samples, and needs none. But some kernels name no
/// function for any thread.
fn has_reasons(recording: &Recording) -> bool {
    let threads = recording.entities_of(entity::THREAD);
    let sampled = threads.filter_map(|thread| thread.blocked_s().zip(thread.blocked.samples));
    let totals = sampled.reduce(|a, b| (a.0 + b.0, a.1 + b.1));
    totals.is_some_and(|(blocked_s, samples)| samples > 0 || blocked_s < MIN_BLOCKED_S)
}

fn detect(Evidence { recording, steps, .. }: &Evidence) -> Option<Detection> {
    let threads = recording.entities_of(entity::THREAD);
    let waits: Vec<(&Entity, &Track)> =
        threads.filter_map(|it| Some((it, it.blocked.track(WaitReason::Disk)?))).collect();
    let time = steps.when_total(waits.iter().map(|&(_, disk)| disk), MIN_BLOCKED_THREADS);
    let time = Some(time).filter(|time| steps.is_sustained(time))?;

    let blocked_s = |disk: &Track| disk.within(&time).map_or(0.0, |stats| stats.integral);
    let blocked = Vec::from_iter(
        waits.iter().map(|&(thread, disk)| (thread, blocked_s(disk))).filter(|it| it.1 > 0.0),
    );
    let &(worst, worst_s) = blocked.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let (length, total_s) = (steps.length(&time), blocked.iter().map(|it| it.1).sum::<f64>());
    let blocked_pct = 100.0 * worst_s / seconds(length);
    let mut text = format!(
        "Thread {} was blocked on the disk for {} of {} ({})",
        task(worst),
        format_seconds(worst_s),
        duration(length),
        percent(blocked_pct),
    );
    if blocked.len() > 1 {
        let others = counted(blocked.len() - 1, "other thread", "other threads");
        text += &format!(", and {others} for {}", format_seconds(total_s - worst_s));
    }
    let moved = |metric| total(recording.entity(entity::TREE)?, metric, &time).map(f64::round);
    let (read, written) = (moved(metric::READ), moved(metric::WRITE));
    text += &match read.zip(written) {
        Some((read, written)) => {
            format!(". The target read {} and wrote {}.", bytes(read), bytes(written))
        }
        None => ".".to_owned(),
    };
    let advice = if read > written {
        "Read ahead on another thread, keep the data in memory, or use faster storage."
    } else {
        "Write in larger batches, sync less often, or write on another thread."
    };
    let detection = Detection::new(time.bounds(), text, advice)
        .subject(worst.label())
        .number("duration_s", seconds(length))
        .number("blocked_s", total_s)
        .number("blocked_pct", blocked_pct)
        .number("read_bytes", read)
        .number("write_bytes", written);
    Some(detection)
}
