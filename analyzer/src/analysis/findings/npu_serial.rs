//! Detects a thread that alternates CPU work and NPU jobs, so that each idles while the other works.

use tachograph_schema::catalogue::{entity, metric};

use super::evidence::{Evidence, SubmittingThread, TimeSteps, complete_jobs, mean, total};
use super::rule::{Detection, Requirement, Rule};
use super::wording::{duration, function, list, task};
use crate::analysis::profile::top_functions;
use crate::format::units::{self, percent};
use crate::load::{Entity, NpuJobs, Recording, Span, Track, Window, seconds};

pub const RULE: Rule = Rule {
    summary: "A thread alternated CPU work and NPU jobs, so each idled while the other worked",
    description: "
For a sustained time, all of these were true:

- A thread ran for 15% of the time, and its jobs were on the NPU for 15%. It made at least 10 jobs.
- It was running, runnable or in a job's call for 90%. A thread that also waits for its input, such as
  a camera, would gain nothing.
- No job of the target was on any core for 20% of the time, or for 50% if several threads made jobs.

`gain_pct` is the most that throughput could rise if the CPU work and the jobs overlapped fully. The
times are means for one job. With `--stacks`, the text names the functions that ran between the jobs.",
    numbers: &["duration_s", "jobs", "cpu_s", "npu_s", "npu_idle_pct", "gain_pct"],
    requires: &[Requirement::NPU_JOB_TIMES, Requirement::AnyMetric("threads", &[(entity::THREAD, metric::CPU)])],
    min_duration: TimeSteps::MIN_DURATION,
    evaluate: |evidence| detect(evidence).into(),
};

const MIN_SHARE_EACH: f64 = 0.15;
const MIN_IDLE_SHARE: f64 = 0.2;
/// Several threads already overlap their work, unless they happen to keep in step.
const MIN_IDLE_SHARE_OF_SEVERAL: f64 = 0.5;
const MIN_JOBS: u64 = 10;
const MAX_FUNCTIONS: usize = 3;
const MIN_FUNCTION_SHARE: f64 = 0.1;

fn detect(Evidence { recording, steps, .. }: &Evidence) -> Option<Detection> {
    let jobs = complete_jobs(recording)?;
    let threads = SubmittingThread::all(recording, jobs).filter(|it| it.totals.jobs >= MIN_JOBS);
    let serial = threads.filter_map(|thread| {
        let active = thread.totals.span?.into();
        let time = steps.during(&active, |step| is_serial(jobs, &thread, step) == Some(true));
        (steps.is_sustained(&time) && !thread.has_spare_time(&time)).then_some((thread, time))
    });
    let (SubmittingThread { entity: thread, tracks, .. }, time) =
        serial.max_by_key(|(_, time)| time.length())?;

    let sum = |track: &Track| track.within(&time).map_or(0.0, |stats| stats.integral);
    let (length_s, count) = (seconds(time.length()), sum(&tracks.jobs));
    let (cpu_s, npu_s) = (total(thread, metric::CPU, &time)?, sum(&tracks.busy));
    let idle_pct = (100.0 * (1.0 - sum(&jobs.tracks.any_busy) / length_s)).round();
    // With full overlap, the longer of the two stages sets the pace.
    let in_calls_s = sum(&tracks.in_calls);
    let gain_pct = (100.0 * (length_s / in_calls_s.max(length_s - in_calls_s) - 1.0)).round();
    let [cpu_each, npu_each] = [cpu_s, npu_s].map(|time_s| units::seconds(time_s / count));
    let mut text = format!(
        "For {}, thread {} alternated {cpu_each} of CPU work with jobs of {npu_each}, and the NPU was \
         idle {} of the time.",
        duration(steps.length(&time)),
        task(thread),
        percent(idle_pct),
    );
    text.extend(functions_between_jobs(recording, thread, &time));
    let advice = format!(
        "Prepare the next frame on another thread while the NPU works. That could give up to {} more \
         throughput.",
        percent(gain_pct)
    );
    let detection = Detection::new(time.bounds(), text, advice)
        .subject(thread.label())
        .number("duration_s", seconds(steps.length(&time)))
        .number("jobs", count.round())
        .number("cpu_s", cpu_s / count)
        .number("npu_s", npu_s / count)
        .number("npu_idle_pct", idle_pct)
        .number("gain_pct", gain_pct);
    Some(detection)
}

fn is_serial(jobs: &NpuJobs, thread: &SubmittingThread, step: Span) -> Option<bool> {
    let rate = |track: &Track| track.during(step).map(|stats| stats.mean());
    let (cpu, npu) = (mean(thread.entity, metric::CPU, step)?, rate(&thread.tracks.busy)?);
    let is_alone = rate(&thread.tracks.jobs)? >= 0.9 * rate(&jobs.tracks.finished)?;
    let min_idle = if is_alone { MIN_IDLE_SHARE } else { MIN_IDLE_SHARE_OF_SEVERAL };
    let idle = 1.0 - rate(&jobs.tracks.any_busy)?;
    Some(cpu.min(npu) >= MIN_SHARE_EACH && idle >= min_idle)
}

fn functions_between_jobs(recording: &Recording, thread: &Entity, time: &Window) -> Option<String> {
    let functions = top_functions(recording.stacks.as_ref()?, time, Some(thread.id));
    let sampled_s: f64 = functions.iter().map(|function| function.self_s).sum();
    let main = functions.iter().take(MAX_FUNCTIONS).map(|it| (it, it.self_s / sampled_s));
    let main =
        main.enumerate().filter(|&(rank, (_, share))| rank == 0 || share >= MIN_FUNCTION_SHARE);
    let names = Vec::from_iter(main.map(|(_, (it, share))| {
        format!("{} for {}", function(it), percent((100.0 * share).round()))
    }));
    (!names.is_empty()).then(|| format!(" Between jobs it ran {}.", list(names)))
}
