//! Major faults or swapping, beyond reading something for the first time.

use tachograph_schema::catalogue::{entity, metric};

use super::evidence::{Steps, mean, total};
use super::wording::{duration, task};
use super::{Finding, Kind};
use crate::format::units::{bytes, count};
use crate::load::{Entity, Recording, Span, Window, seconds};

const FAULTS_PER_S: f64 = 20.0;
const SWAP_BYTES_PER_S: f64 = 1_048_576.0;
/// Half of the smallest page. Faults that each lift RSS this far past its peak are first reads.
const NEW_BYTES_PER_FAULT: f64 = 2048.0;

pub fn find(recording: &Recording, steps: &Steps) -> Option<Finding> {
    let (tree, system) = (recording.entity(entity::TREE), recording.entity(entity::SYSTEM));
    let faulting = tree.map(|tree| faulting(tree, steps)).unwrap_or_default();
    let swapping = steps.when(|step| {
        let spares_target = tree.and_then(|tree| mean(tree, metric::SWAP, step)) == Some(0.0);
        !spares_target && system.is_some_and(|system| swap_rate(system, step) >= SWAP_BYTES_PER_S)
    });
    let time = Some(Window::union([faulting, swapping.clone()])).filter(|it| steps.lasted(it))?;

    let of = |entity: Option<&Entity>, metric| total(entity?, metric, &time).map(f64::round);
    let (faults, read) = (of(tree, metric::MAJOR_FAULTS), of(tree, metric::READ));
    let (swap_in, swap_out) = (of(system, metric::SWAP_IN), of(system, metric::SWAP_OUT));
    let faulted = recording
        .entities_of(entity::PROCESS)
        .filter_map(|it| Some((it, of(Some(it), metric::MAJOR_FAULTS)?)));
    let worst = faulted.filter(|&(_, faults)| faults > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));

    let mut signs = Vec::new();
    if let Some(faults) = faults.filter(|&faults| faults > 0.0) {
        let most = worst.map(|(process, _)| format!(", most in {}", task(process)));
        signs.push(format!(
            "there were {} major faults{}",
            count(faults as u64),
            most.unwrap_or_default()
        ));
    }
    let advice = if swapping.length() > 0 {
        let [back, out] = [swap_in, swap_out].map(|it| bytes(it.unwrap_or(0.0)));
        signs.push(format!("the system swapped {out} out and {back} in"));
        "Memory is short. Free some, or use a smaller model."
    } else {
        let read = read.filter(|&read| read > 0.0);
        signs.extend(read.map(|read| format!("{} came from storage", bytes(read))));
        "A mapped file may be read again and again. Free memory, or lock the file in with mlock."
    };
    let length = steps.length(&time);
    let text = format!("In {} {}.", duration(length), signs.join(", and "));
    let finding = Finding::new(Kind::Paging, time.bounds(), text, advice)
        .about(worst.map(|(process, _)| process.name()))
        .with("duration_s", seconds(length))
        .with("major_faults", faults)
        .with("read_bytes", read)
        .with("swap_in_bytes", swap_in)
        .with("swap_out_bytes", swap_out);
    Some(finding)
}

fn faulting(tree: &Entity, steps: &Steps) -> Window {
    let mut peak: Option<f64> = None;
    steps.when(|step| {
        let new_bytes =
            tree.track(metric::RSS).and_then(|rss| rss.during(step)).map_or(0.0, |rss| {
                let before = peak.unwrap_or(rss.min);
                *peak.insert(before.max(rss.max)) - before
            });
        mean(tree, metric::MAJOR_FAULTS, step).is_some_and(|rate| {
            rate >= FAULTS_PER_S && new_bytes < NEW_BYTES_PER_FAULT * rate * seconds(step.length())
        })
    })
}

fn swap_rate(system: &Entity, step: Span) -> f64 {
    [metric::SWAP_IN, metric::SWAP_OUT]
        .into_iter()
        .filter_map(|metric| mean(system, metric, step))
        .sum()
}
