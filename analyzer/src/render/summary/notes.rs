//! The summary's lines of words: cautions at the top, and lesser figures at the bottom.

use super::curves::has_row;
use super::{abridged_to, phases};
use crate::analysis::summary::Summary;
use crate::analysis::summary::system::CgroupSummary;
use crate::analysis::timeline::{PanelKind, Timeline};
use crate::format::units::{self, bytes, count, counted, percent, seconds};
use crate::render::page::SIMULATED;

pub fn cautions(summary: &Summary) -> Vec<String> {
    let capture = &summary.capture;
    let incomplete = || match capture.losses.last() {
        Some(loss) => format!("INCOMPLETE: {loss}."),
        None => "PART OF A RECORDING: the rest is in other files, or is yet to come.".to_owned(),
    };
    let cautions = [
        capture.simulated.then(|| SIMULATED.to_owned()),
        (!capture.complete).then(incomplete),
        (capture.suspended_s > 0.0).then(|| {
            format!(
                "The machine slept for {}, which no figure counts.",
                seconds(capture.suspended_s)
            )
        }),
        summary.cpu.lower_bound_reason.as_ref().map(|why| format!("CPU is a lower bound: {why}.")),
        phases::cautions(summary),
    ];
    cautions.into_iter().flatten().collect()
}

pub fn details(
    summary: &Summary,
    timeline: &Timeline,
    phases_shown: usize,
    listed: usize,
) -> Vec<(String, String)> {
    let abridged = |items| abridged_to(listed, items);
    let mut notes = vec![
        ("Tasks", tasks(summary)),
        ("Memory", memory(summary)),
        ("Cgroup", summary.cgroup.as_ref().map(cgroup).unwrap_or_default()),
        ("System", system(summary)),
        ("Traffic", traffic(summary)),
        ("NPU", npu(summary)),
        ("Heat", without_row(timeline, PanelKind::Temperature)),
        ("Cooling", cooling(summary)),
        ("Clocks", without_row(timeline, PanelKind::Clocks)),
        ("Engines", without_row(timeline, PanelKind::Engines)),
        ("Sensors", without_row(timeline, PanelKind::Sensors)),
        ("Running", survivors(summary)),
    ];
    notes.splice(..0, phases::notes(summary, phases_shown));
    let missing = summary.missing.iter().map(|it| format!("{}: {}", it.source, it.reason));
    notes.extend(abridged(missing.collect()).into_iter().map(|note| ("Missing", vec![note])));
    notes.push(("Recorder", recorder(summary)));
    let joined = |(label, parts): (&str, _)| (label.to_owned(), abridged(parts).join(" · "));
    notes.into_iter().filter(|(_, parts)| !parts.is_empty()).map(joined).collect()
}

fn present(parts: impl IntoIterator<Item = Option<String>>) -> Vec<String> {
    parts.into_iter().flatten().collect()
}

fn size(size: Option<i64>, what: &str) -> Option<String> {
    size.filter(|&size| size > 0).map(|size| format!("{} {what}", bytes(size as f64)))
}

fn number(number: Option<i64>, one: &str, many: &str) -> Option<String> {
    number.filter(|&number| number > 0).map(|number| counted(number as usize, one, many))
}

fn tasks(summary: &Summary) -> Vec<String> {
    let threads: usize = summary.processes.iter().map(|process| process.threads.len()).sum();
    present([
        number(Some(summary.processes.len() as i64), "process", "processes"),
        number(Some(threads as i64), "thread", "threads"),
        summary.cpu.wait_s.map(|wait| format!("{} waiting for a core", seconds(wait))),
        number(summary.memory.major_faults, "major fault", "major faults"),
        size(summary.io.read_bytes, "read"),
        size(summary.io.write_bytes, "written"),
    ])
}

/// The classes that matter, largest first.
fn memory(summary: &Summary) -> Vec<String> {
    let memory = &summary.memory;
    let Some(pss) = memory.peak_pss_bytes else { return Vec::new() };
    let mut peaks: Vec<_> =
        memory.classes.iter().map(|(class, it)| (it.peak_rss_bytes, class)).collect();
    peaks.sort_by_key(|&(peak, _)| std::cmp::Reverse(peak));
    let largest = peaks.into_iter().take(3).filter(|&(peak, _)| peak > pss / 100);
    let classes = largest.map(|(peak, class)| format!("{class} {}", bytes(peak as f64)));
    [format!("peaks: PSS {}", bytes(pss as f64))].into_iter().chain(classes).collect()
}

fn cgroup(cgroup: &CgroupSummary) -> Vec<String> {
    let throttled = cgroup.throttled_s.filter(|&throttled| throttled > 0.0);
    present([
        cgroup.cpu_limit_pct.map(|limit| format!("CPU limit {}", percent(limit))),
        throttled.map(|throttled| format!("throttled for {}", seconds(throttled))),
        size(cgroup.peak_memory_bytes, "peak memory"),
        size(cgroup.memory_limit_bytes, "limit"),
        number(cgroup.oom_kills, "OOM kill", "OOM kills"),
    ])
}

fn system(summary: &Summary) -> Vec<String> {
    let system = &summary.system;
    let stalled = |share: Option<f64>, on| {
        share.filter(|&share| share >= 1.0).map(|share| format!("{} {on} pressure", percent(share)))
    };
    let memory = system.min_available_bytes.zip(system.total_bytes);
    present([
        memory.map(|(least, total)| {
            format!("at least {} of {} available", bytes(least as f64), bytes(total as f64))
        }),
        size(system.peak_swap_bytes, "in swap"),
        number(system.oom_kills, "OOM kill", "OOM kills"),
        stalled(system.pressure.cpu.mean_pct, "CPU"),
        stalled(system.pressure.memory.mean_pct, "memory"),
        stalled(system.pressure.io.mean_pct, "I/O"),
    ])
}

fn traffic(summary: &Summary) -> Vec<String> {
    let device = |name: &str, flows: [Option<String>; 2]| {
        let flows = present(flows);
        (!flows.is_empty()).then(|| format!("{name} {}", flows.join(", ")))
    };
    let disks = summary.system.disks.iter().map(|(name, disk)| {
        device(name, [size(disk.read_bytes, "read"), size(disk.write_bytes, "written")])
    });
    let networks = summary.system.networks.iter().map(|(name, network)| {
        device(name, [size(network.received_bytes, "in"), size(network.sent_bytes, "out")])
    });
    present(disks.chain(networks))
}

fn npu(summary: &Summary) -> Vec<String> {
    let Some(npu) = &summary.board.npu else { return Vec::new() };
    present([
        npu.idle_fraction.map(|idle| format!("idle {} of the time", percent(100.0 * idle))),
        number(
            Some(npu.invalid_samples),
            "impossible reading left out",
            "impossible readings left out",
        ),
        Some("its driver reports load 0.5 to 1.5 s late".to_owned()),
    ])
}

fn cooling(summary: &Summary) -> Vec<String> {
    present(summary.board.cooling.iter().map(|(name, device)| {
        let peak = device.peak_state.filter(|&peak| peak > 0)?;
        let of = device.max_state.map(|max| format!(" of {max}")).unwrap_or_default();
        Some(format!("{name} reached state {peak}{of}"))
    }))
}

/// The peak of each line that has no row of its own.
fn without_row(timeline: &Timeline, topic: PanelKind) -> Vec<String> {
    let panels = timeline.panels.iter().filter(|panel| panel.topic == topic);
    let lines = panels.flat_map(|panel| panel.lines.iter().map(move |line| (line, &panel.unit)));
    let left = lines.filter(|(line, _)| !line.is_limit && !has_row(topic, line, timeline));
    present(left.map(|(line, unit)| {
        Some(format!("{} {}", line.label, units::quantity(line.stats()?.max, unit)))
    }))
}

/// What the command left behind when it exited.
fn survivors(summary: &Summary) -> Vec<String> {
    let roots = || summary.processes.iter().filter(|process| process.root);
    if roots().next().is_none() || roots().any(|root| root.running) {
        return Vec::new();
    }
    let running = summary.processes.iter().filter(|process| process.running);
    running
        .map(|it| format!("{} ({})", it.name, units::known(it.pid, |pid| pid.to_string())))
        .collect()
}

fn recorder(summary: &Summary) -> Vec<String> {
    let (capture, recorder) = (&summary.capture, &summary.recorder);
    present([
        Some(counted(capture.samples as usize, "sample", "samples")),
        capture.missed_samples.filter(|&n| n > 0).map(|n| format!("{} missed", count(n as u64))),
        recorder.cpu_s.map(|cpu| format!("{} of CPU", seconds(cpu))),
        size(recorder.peak_rss_bytes, "of memory"),
    ])
}
