//! Detects NPU jobs that failed or timed out.

use super::evidence::Evidence;
use super::rule::{Detection, Requirement, Rule};
use super::wording::list;
use crate::analysis::missing_sources::recorded_npu_jobs;
use crate::format::units::{self, count, counted};
use crate::load::{ETIMEDOUT, FailureTotals, MAX_CORES, seconds};

pub const RULE: Rule = Rule {
    summary: "NPU jobs failed or timed out",
    description: "
The driver returned an error for at least one job. Other requests can fail in a healthy run, and are
ignored. The text gives the most frequent errors, with the cores of a timeout and the core mask of any
other. `lost_s` is the time that threads spent in the failed calls.",
    numbers: &["failed", "timed_out", "jobs", "lost_s"],
    requires: &[Requirement::Condition("NPU jobs", |it| recorded_npu_jobs(it).is_some())],
    min_duration: 0,
    evaluate: |evidence| detect(evidence).into(),
};

fn detect(Evidence { recording, .. }: &Evidence) -> Option<Detection> {
    let totals = &recording.npu_jobs.as_ref()?.totals;
    let mut failures = Vec::from_iter(&totals.failures);
    failures.sort_by_key(|(_, failure)| std::cmp::Reverse(failure.jobs));
    let mut all = FailureTotals::default();
    failures.iter().for_each(|&(_, &failure)| all.merge(failure));
    let (span, &(&(main_error, main_cores), _)) = (all.span?, failures.first()?);
    let timeouts = failures.iter().filter(|((errno, _), _)| *errno == ETIMEDOUT);
    let timed_out: u64 = timeouts.map(|(_, failure)| failure.jobs).sum();

    let describe = |&(&(errno, mask), failure): &(&(i32, u8), &FailureTotals)| {
        let cores = Vec::from_iter(cores(mask).map(|core| core.to_string()));
        let place = match cores.len() {
            0 => String::new(),
            _ if errno != ETIMEDOUT => format!(" with core mask {mask}"),
            1 => format!(" on core {}", cores[0]),
            _ => format!(" on cores {}", cores.join("+")),
        };
        format!("{} {}{place}", count(failure.jobs), error_phrase(errno))
    };
    let text = format!(
        "{} of {} failed: {}.",
        count(all.jobs),
        counted(totals.all.jobs as usize, "NPU job", "NPU jobs"),
        list(failures.iter().map(describe)),
    );
    let remedy = if timed_out > 0 {
        "A timeout resets the whole NPU. Look for RKNPU in dmesg, and check that the runtime, the driver \
         and the model match."
    } else {
        "Look for RKNPU in dmesg, and check the core mask and the results of the rknn calls."
    };
    let lost_s = seconds(all.in_calls);
    let advice = format!("{remedy} The failed calls took {} in all.", units::seconds(lost_s));
    let detection =
        Detection::new(span.intersect(recording.window.bounds()).unwrap_or(span), text, advice)
            .subject(
                cores(main_cores)
                    .next()
                    .filter(|_| main_error == ETIMEDOUT)
                    .map(|core| format!("npu{core}")),
            )
            .number("failed", all.jobs as f64)
            .number("timed_out", timed_out as f64)
            .number("jobs", totals.all.jobs as f64)
            .number("lost_s", lost_s);
    Some(detection)
}

fn cores(mask: u8) -> impl Iterator<Item = usize> {
    (0..MAX_CORES).filter(move |core| mask >> core & 1 == 1)
}

fn error_phrase(errno: i32) -> String {
    let name = match errno {
        ETIMEDOUT => return "timed out".to_owned(),
        4 => "EINTR",
        5 => "EIO",
        12 => "ENOMEM",
        14 => "EFAULT",
        16 => "EBUSY",
        22 => "EINVAL",
        other => return format!("gave errno {other}"),
    };
    format!("gave {name}")
}
