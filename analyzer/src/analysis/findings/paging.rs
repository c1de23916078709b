//! Detects swapping, and major faults other than those of reading a file for the first time.

use tachograph_schema::catalogue::{entity, metric};

use super::evidence::{Evidence, TimeSteps, mean, total};
use super::rule::{Detection, Requirement, Rule};
use super::wording::{duration, task};
use crate::format::units::{bytes, count};
use crate::load::{Entity, Span, Window, seconds};

pub const RULE: Rule = Rule {
    summary: "The program waited for memory to be read from disk or swap",
    description: "
One of these was sustained:

- The tree had 20 major faults a second. A step is ignored if the RSS exceeded its earlier peak by
  2 KiB a fault, because a file was then being read for the first time.
- The system swapped 1 MiB a second, in and out together. This is ignored if the tree is known to
  have had nothing in swap.",
    numbers: &["duration_s", "major_faults", "read_bytes", "swap_in_bytes", "swap_out_bytes"],
    requires: &[Requirement::AnyMetric(
        "counts of major faults or swapping",
        &[(entity::TREE, metric::MAJOR_FAULTS), (entity::SYSTEM, metric::SWAP_IN)],
    )],
    min_duration: TimeSteps::MIN_DURATION,
    evaluate: |evidence| detect(evidence).into(),
};

const MIN_FAULTS_PER_S: f64 = 20.0;
const MIN_SWAP_BYTES_PER_S: f64 = 1_048_576.0;
/// Faults that each raise the peak RSS by this much, half of the smallest page, are first reads.
const NEW_BYTES_PER_FAULT: f64 = 2048.0;

fn detect(Evidence { recording, steps, .. }: &Evidence) -> Option<Detection> {
    let (tree, system) = (recording.entity(entity::TREE), recording.entity(entity::SYSTEM));
    let faulting = tree.map(|tree| faulting(tree, steps)).unwrap_or_default();
    let swapping = steps.when(|step| {
        let target_has_no_swap = tree.and_then(|tree| mean(tree, metric::SWAP, step)) == Some(0.0);
        !target_has_no_swap
            && system.is_some_and(|system| swap_rate(system, step) >= MIN_SWAP_BYTES_PER_S)
    });
    let time =
        Some(Window::union([faulting, swapping.clone()])).filter(|it| steps.is_sustained(it))?;

    let increase = |entity: Option<&Entity>, metric| total(entity?, metric, &time).map(f64::round);
    let (faults, read) = (increase(tree, metric::MAJOR_FAULTS), increase(tree, metric::READ));
    let (swap_in, swap_out) =
        (increase(system, metric::SWAP_IN), increase(system, metric::SWAP_OUT));
    let faulted = recording
        .entities_of(entity::PROCESS)
        .filter_map(|it| Some((it, increase(Some(it), metric::MAJOR_FAULTS)?)));
    let worst = faulted.filter(|&(_, faults)| faults > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));

    let mut symptoms = Vec::new();
    if let Some(faults) = faults.filter(|&faults| faults > 0.0) {
        let most = worst.map(|(process, _)| format!(", most in {}", task(process)));
        symptoms.push(format!(
            "there were {} major faults{}",
            count(faults as u64),
            most.unwrap_or_default()
        ));
    }
    let advice = if swapping.length() > 0 {
        let [swapped_in, swapped_out] = [swap_in, swap_out].map(|it| bytes(it.unwrap_or(0.0)));
        symptoms.push(format!("the system swapped {swapped_out} out and {swapped_in} in"));
        "Memory is short. Free some, or use a smaller model."
    } else {
        let read = read.filter(|&read| read > 0.0);
        symptoms.extend(read.map(|read| format!("{} was read from storage", bytes(read))));
        "A mapped file may be read repeatedly. Free some memory, or lock the file with mlock."
    };
    let length = steps.length(&time);
    let text = format!("In {} {}.", duration(length), symptoms.join(", and "));
    let detection = Detection::new(time.bounds(), text, advice)
        .subject(worst.map(|(process, _)| process.name()))
        .number("duration_s", seconds(length))
        .number("major_faults", faults)
        .number("read_bytes", read)
        .number("swap_in_bytes", swap_in)
        .number("swap_out_bytes", swap_out);
    Some(detection)
}

/// The steps with many major faults that did not add to the peak RSS.
fn faulting(tree: &Entity, steps: &TimeSteps) -> Window {
    let mut peak: Option<f64> = None;
    steps.when(|step| {
        let new_bytes =
            tree.track(metric::RSS).and_then(|rss| rss.during(step)).map_or(0.0, |rss| {
                let before = peak.unwrap_or(rss.min);
                *peak.insert(before.max(rss.max)) - before
            });
        mean(tree, metric::MAJOR_FAULTS, step).is_some_and(|rate| {
            rate >= MIN_FAULTS_PER_S
                && new_bytes < NEW_BYTES_PER_FAULT * rate * seconds(step.length())
        })
    })
}

fn swap_rate(system: &Entity, step: Span) -> f64 {
    [metric::SWAP_IN, metric::SWAP_OUT]
        .into_iter()
        .filter_map(|metric| mean(system, metric, step))
        .sum()
}
