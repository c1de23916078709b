//! Detects jobs that queued for one NPU core while another was idle.

use tachograph_schema::catalogue::metric;

use super::evidence::{Evidence, NpuLoad, SubmittingThread, TimeSteps, complete_jobs, mean};
use super::rule::{Detection, Requirement, Rule};
use super::wording::{duration, list};
use crate::format::units::{self, percent};
use crate::load::{Span, ThreadJobTracks, Track, seconds};

pub const RULE: Rule = Rule {
    summary: "Jobs queued for one NPU core while another was idle",
    description: "
For a sustained time, jobs waited for one core behind other jobs of the target for 25% of each step,
while another core was idle. A core is idle if the target's jobs used it for at most 25%, and the
driver did not report over 50% load from any program. Time in a call that no earlier job explains does
not count, nor does the threads' time in the run queue, which can delay a call's return.

`gain_pct` is the most that throughput could rise if no job queued, given the number of idle cores. It
is 0 if the threads also waited for something else, such as a camera. Only latency can improve then.",
    numbers: &["duration_s", "queued_s", "npu_pct", "idle_cores", "gain_pct"],
    requires: &[Requirement::NPU_JOB_TIMES],
    min_duration: TimeSteps::MIN_DURATION,
    evaluate: |evidence| detect(evidence).into(),
};

/// The mean number of jobs in a core's queue, besides the one that is running.
const MIN_WAITING_JOBS: f64 = 0.25;
const MAX_IDLE_SHARE: f64 = 0.25;
const MAX_IDLE_LOAD_PCT: f64 = 50.0;

fn detect(Evidence { recording, steps, .. }: &Evidence) -> Option<Detection> {
    let (jobs, reported) = (complete_jobs(recording)?, NpuLoad::reported(recording));
    let rate = |track: &Track, step: Span| track.during(step).map_or(0.0, |stats| stats.mean());
    let is_idle = |core: usize, step| {
        rate(&jobs.tracks.busy[core], step) <= MAX_IDLE_SHARE
            && reported.loads(step).nth(core).flatten().is_none_or(|load| load <= MAX_IDLE_LOAD_PCT)
    };
    let others = |core: usize| (0..jobs.core_count).filter(move |&other| other != core);
    let threads = Vec::from_iter(SubmittingThread::all(recording, jobs));
    let in_run_queue = |step| -> f64 {
        let queued = threads.iter().filter(|it| rate(&it.tracks.waiting, step) > 0.0);
        queued.filter_map(|it| mean(it.entity, metric::WAIT, step)).sum()
    };
    let queueing = jobs.tracks.waiting.iter().enumerate().map(|(core, waiting)| {
        let has_symptom = |step| {
            rate(waiting, step) - in_run_queue(step) >= MIN_WAITING_JOBS
                && others(core).any(|it| is_idle(it, step))
        };
        (core, steps.when(has_symptom))
    });
    let (core, time) =
        queueing.filter(|(_, time)| steps.is_sustained(time)).max_by_key(|it| it.1.length())?;

    let sum = |track: &Track| track.within(&time).map_or(0.0, |stats| stats.integral);
    let is_mostly_idle =
        |&other: &usize| 2 * steps.during(&time, |it| is_idle(other, it)).length() >= time.length();
    let mut idle = Vec::from_iter(others(core).filter(is_mostly_idle));
    if idle.is_empty() {
        idle.extend(
            others(core)
                .min_by(|&a, &b| sum(&jobs.tracks.busy[a]).total_cmp(&sum(&jobs.tracks.busy[b]))),
        );
    }
    let (length_s, queued_s) = (seconds(time.length()), sum(&jobs.tracks.waiting[core]));
    let busy_s = sum(&jobs.tracks.busy[core]);
    // Without the queue, each thread's cycle is shorter by its wait, until the cores are full.
    let more_jobs = |own: &ThreadJobTracks| {
        let waited_s = sum(&own.waiting);
        sum(&own.jobs) * waited_s / (length_s - waited_s).max(sum(&own.busy)).max(f64::MIN_POSITIVE)
    };
    let paced = threads.iter().filter(|it| it.has_spare_time(&time)).map(|it| more_jobs(it.tracks));
    let more_jobs = jobs.tracks.threads.values().map(more_jobs).sum::<f64>() - paced.sum::<f64>();
    let by_threads = more_jobs / sum(&jobs.tracks.finished).max(1.0);
    let all_busy_s: f64 = jobs.tracks.busy.iter().map(sum).sum();
    let by_cores = jobs.core_count as f64 * length_s / all_busy_s - 1.0;
    let load_pct = 100.0 * (busy_s / length_s).min(1.0);
    let gain_pct = (100.0 * by_threads.min(by_cores).max(0.0)).round();

    let length = steps.length(&time);
    let text = format!(
        "For {}, jobs queued for core {core}, which was {} busy, while {} {} {} mostly idle. They \
         waited for {} in all.",
        duration(length),
        percent(load_pct.round()),
        if idle.len() == 1 { "core" } else { "cores" },
        list(idle.iter().map(usize::to_string)),
        if idle.len() == 1 { "was" } else { "were" },
        units::seconds(queued_s),
    );
    let gain = if gain_pct > 0.0 {
        format!("give up to {} more throughput", percent(gain_pct))
    } else {
        let each = units::seconds(queued_s / sum(&jobs.tracks.finished).max(1.0));
        format!("cut the mean latency by up to {each}")
    };
    let advice = format!(
        "Give each context its own core with rknn_set_core_mask, or let the driver choose. That could {gain}."
    );
    let detection = Detection::new(time.bounds(), text, advice)
        .subject(format!("npu{core}"))
        .number("duration_s", seconds(length))
        .number("queued_s", queued_s)
        .number("npu_pct", load_pct)
        .number("idle_cores", idle.len() as f64)
        .number("gain_pct", gain_pct);
    Some(detection)
}
