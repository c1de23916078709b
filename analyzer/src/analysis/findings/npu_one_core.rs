//! Detects a program that uses only one of several NPU cores.

use super::evidence::{Evidence, NpuLoad, SubmittingThread, TimeSteps};
use super::rule::{Detection, Requirement, Rule};
use super::wording::{duration, name};
use crate::format::units::percent;
use crate::load::seconds;

pub const RULE: Rule = Rule {
    summary: "Only one of several NPU cores was used",
    description: "
For a sustained time, one of several NPU cores had at least 50% load while each of the others had at
most 5%. With `--npu-jobs`, those are the loads of the target's own jobs, and there is no finding if
the core had spare time and every thread also waited for something else, such as a camera. `gain_pct` is
the most that throughput could rise if every core were as busy.",
    numbers: &["duration_s", "npu_pct", "idle_cores", "gain_pct"],
    requires: &[Requirement::NPU_LOAD],
    min_duration: TimeSteps::MIN_DURATION,
    evaluate: |evidence| detect(evidence).into(),
};

const MAX_IDLE_LOAD_PCT: f64 = 5.0;
const SATURATED_LOAD_PCT: f64 = 90.0;

fn detect(Evidence { recording, steps, .. }: &Evidence) -> Option<Detection> {
    let npu = NpuLoad::of_target(recording);
    let others = npu.cores.len().checked_sub(1).filter(|&others| others > 0)?;
    let idle_cores =
        |step| npu.loads(step).flatten().filter(|&load| load <= MAX_IDLE_LOAD_PCT).count();
    let time = steps.when(|step| npu.is_busy(step) && idle_cores(step) == others);
    let (core, load_pct) = npu.busiest(&time).filter(|_| steps.is_sustained(&time))?;

    let jobs = recording.npu_jobs.as_ref().filter(|_| npu.is_from_jobs);
    let threads =
        Vec::from_iter(jobs.into_iter().flat_map(|it| SubmittingThread::all(recording, it)));
    let keeps_up = !threads.is_empty() && threads.iter().all(|it| it.has_spare_time(&time));
    if keeps_up && load_pct < SATURATED_LOAD_PCT {
        return None;
    }

    let length = steps.length(&time);
    let mut text = format!(
        "Only one of the NPU's {} cores was busy for {}: {} was at {} load.",
        npu.cores.len(),
        duration(length),
        name(&core.name),
        percent(load_pct),
    );
    if jobs.is_some_and(|jobs| jobs.totals.threads.len() == 1) {
        text += " One thread made all the jobs, one at a time, so they never needed a second core.";
    }
    let advice = "Run a context on each core, or spread the model with rknn_set_core_mask.";
    let detection = Detection::new(time.bounds(), text, advice)
        .subject(core.name.clone())
        .number("duration_s", seconds(length))
        .number("npu_pct", load_pct)
        .number("idle_cores", others as f64)
        .number("gain_pct", 100.0 * others as f64);
    Some(detection)
}
