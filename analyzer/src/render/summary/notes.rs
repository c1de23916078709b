//! The summary's lines of text: warnings and findings at the top, and other metrics at the bottom.

use tachograph_schema::catalogue::{NO_NPU_DRIVER, NONE_FOUND};

use super::layout::Layout;
use super::layout::NotePriority::{High, Low, Medium};
use super::sparklines::has_sparkline;
use super::{npu_jobs, phases, truncate_list};
use crate::analysis::findings::Finding;
use crate::analysis::missing_sources::MissingSource;
use crate::analysis::summary::Summary;
use crate::analysis::summary::system::CgroupSummary;
use crate::analysis::summary::tasks::ProcessSummary;
use crate::analysis::summary::threads::ThreadTotals;
use crate::analysis::timeline::{PanelKind, Timeline};
use crate::format::units::{self, bytes, count, counted, percent, seconds};
use crate::render::page::SIMULATED;

/// Lists what a reader must know before trusting the results.
pub fn warnings(summary: &Summary) -> Vec<String> {
    list_warnings(summary, summary.capture.suspended_s > 0.0)
}

/// Lists the warnings that no finding repeats.
pub fn warnings_beside_findings(summary: &Summary) -> Vec<String> {
    let is_reported = summary.findings.iter().any(|it| it.numbers.contains_key("suspended_s"));
    list_warnings(summary, summary.capture.suspended_s > 0.0 && !is_reported)
}

fn list_warnings(summary: &Summary, mentions_suspend: bool) -> Vec<String> {
    let capture = &summary.capture;
    let incomplete = || match capture.losses.last() {
        Some(loss) => format!("INCOMPLETE: {loss}."),
        None => "PARTIAL RECORDING: the rest is in other files, or is not written yet.".to_owned(),
    };
    present([
        capture.simulated.then(|| SIMULATED.to_owned()),
        (!capture.complete).then(incomplete),
        capture.process.as_ref().map(|wanted| {
            let processes = counted(summary.processes.len(), "process", "processes");
            format!(
                "FILTERED: --process {wanted} selects {processes}. The figures of the system and the \
                 board still cover the whole machine."
            )
        }),
        mentions_suspend.then(|| {
            let duration = seconds(capture.suspended_s);
            format!("The machine was suspended for {duration}, which no metric includes.")
        }),
        summary.cpu.lower_bound_reason.as_ref().map(|why| format!("CPU is a lower bound: {why}.")),
        phases::open_phases_warning(summary),
    ])
}

/// Labels each finding with its kind, and gives its time, its text and its advice.
pub fn findings(findings: &[Finding], layout: Layout) -> Vec<(String, String)> {
    let note = |(index, finding): (usize, &Finding)| {
        let mut note = match [finding.from_s, finding.to_s].map(seconds) {
            [from, to] if from == to => format!("At {from}: {}", finding.text),
            [from, to] => format!("{from} to {to}: {}", finding.text),
        };
        if index == 0 || layout.shows_all_advice {
            note += &format!(" → {}", finding.advice);
        }
        (finding.kind.name().to_owned(), note)
    };
    findings.iter().enumerate().map(note).collect()
}

/// Returns the label and the text of each note below the tables.
pub fn details(summary: &Summary, timeline: &Timeline, layout: Layout) -> Vec<(String, String)> {
    let truncated = |items| truncate_list(items, layout.max_list_items);
    let phase_notes = phases::notes(summary, layout.max_phases);
    let mut notes = Vec::from(phase_notes.map(|(label, items)| (High, label, items)));
    notes.extend([
        (Medium, "Tasks", tasks(summary)),
        (High, "Blocked", blocked(summary)),
        (Medium, "Files", open_files(summary)),
        (Medium, "Memory", memory(summary)),
        (Medium, "dma-bufs", dma_bufs(summary)),
        (High, "Cgroup", summary.cgroup.as_ref().map(cgroup).unwrap_or_default()),
        (Medium, "System", system(summary)),
        (
            Low,
            if summary.capture.process.is_some() { "System I/O" } else { "I/O" },
            device_io(summary),
        ),
        (High, "NPU jobs", npu_jobs::totals(summary)),
        (High, "NPU calls", npu_jobs::calls(summary)),
        (High, "NPU", npu(summary)),
        (Low, "Thermal", peaks_without_sparkline(timeline, PanelKind::Temperature)),
        (Low, "Cooling", cooling(summary)),
        (Low, "Clocks", peaks_without_sparkline(timeline, PanelKind::Clocks)),
        (Low, "Engines", peaks_without_sparkline(timeline, PanelKind::Engines)),
        (Low, "Sensors", peaks_without_sparkline(timeline, PanelKind::Sensors)),
        (High, "Running", still_running(summary)),
    ]);
    notes.extend(truncated(missing(summary)).into_iter().map(|it| (High, "Missing", vec![it])));
    notes.push((High, "Recorder", recorder(summary)));
    notes.retain(|(priority, _, items)| *priority >= layout.min_note_priority && !items.is_empty());
    let join = |(_, label, items): (_, &str, _)| (label.to_owned(), truncated(items).join(" · "));
    notes.into_iter().map(join).collect()
}

/// Gives each missing source a line, except that hardware which the machine lacks shares one.
fn missing(summary: &Summary) -> Vec<String> {
    let is_absent = |it: &&MissingSource| [NO_NPU_DRIVER, NONE_FOUND].contains(&it.reason.as_str());
    let absent = Vec::from_iter(summary.missing.iter().filter(is_absent).map(|it| &*it.source));
    let shared = (absent.len() > 1).then(|| format!("{}: none found", absent.join(", ")));
    let others = summary.missing.iter().filter(|it| shared.is_none() || !is_absent(it));
    others.map(|it| format!("{}: {}", it.source, it.reason)).chain(shared.clone()).collect()
}

fn present(parts: impl IntoIterator<Item = Option<String>>) -> Vec<String> {
    parts.into_iter().flatten().collect()
}

/// Formats a size, unless it is zero or unknown.
fn size(size: Option<i64>, what: &str) -> Option<String> {
    size.filter(|&size| size > 0).map(|size| format!("{} {what}", bytes(size as f64)))
}

/// Formats a count, unless it is zero or unknown.
fn number(number: Option<i64>, one: &str, many: &str) -> Option<String> {
    number.filter(|&number| number > 0).map(|number| counted(number as usize, one, many))
}

fn tasks(summary: &Summary) -> Vec<String> {
    let threads: usize = summary.processes.iter().map(|process| process.threads.len()).sum();
    present([
        number(Some(summary.processes.len() as i64), "process", "processes"),
        number(Some(threads as i64), "thread", "threads"),
        summary.cpu.wait_s.map(|wait| format!("{} in the run queue", seconds(wait))),
        number(summary.memory.major_faults, "major fault", "major faults"),
        size(summary.io.read_bytes, "read"),
        size(summary.io.write_bytes, "written"),
    ])
}

/// Sums what all threads were blocked on, and says how many samples that is estimated from.
fn blocked(summary: &Summary) -> Vec<String> {
    let totals = ThreadTotals::of(summary.processes.iter().flat_map(|process| &process.threads));
    let (Some(times), Some(total_s), 1..) =
        (totals.blocked_on, totals.blocked_s, totals.blocked_samples)
    else {
        return Vec::new();
    };
    let main = times.into_iter().filter(|&(_, time_s)| time_s >= 0.01 * total_s);
    let samples = counted(totals.blocked_samples as usize, "sample", "samples");
    let times = main.map(|(reason, time_s)| format!("{reason} {}", seconds(time_s)));
    times.chain([format!("reasons from {samples}")]).collect()
}

/// Lists the processes that used a tenth of their limit on descriptors, fullest first.
fn open_files(summary: &Summary) -> Vec<String> {
    let counts = summary.processes.iter();
    let mut counts = Vec::from_iter(
        counts.filter_map(|it| Some((it, it.peak_open_files?, it.open_files_limit?))),
    );
    counts.retain(|&(_, peak, limit)| peak > 0 && peak >= limit / 10);
    counts.sort_by_key(|&(_, peak, limit)| limit.saturating_mul(1000) / peak);
    let text = |(process, peak, limit): (&ProcessSummary, i64, i64)| {
        let [peak, limit] = [peak, limit].map(|it| count(it as u64));
        format!("{} had up to {peak} of {limit} open", process.label)
    };
    counts.into_iter().map(text).collect()
}

/// Lists the processes that held device memory, largest first.
fn dma_bufs(summary: &Summary) -> Vec<String> {
    let mut holders = Vec::from_iter(summary.processes.iter());
    holders.sort_by_key(|process| std::cmp::Reverse(process.peak_dma_buf_bytes));
    present(
        holders.into_iter().map(|it| size(it.peak_dma_buf_bytes, &format!("peak in {}", it.label))),
    )
}

/// Lists the peak PSS, and the peaks of the largest memory classes.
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
        memory.map(|(min_available, total)| {
            format!("at least {} of {} available", bytes(min_available as f64), bytes(total as f64))
        }),
        size(system.peak_swap_bytes, "in swap"),
        number(system.oom_kills, "OOM kill", "OOM kills"),
        stalled(system.pressure.cpu.mean_pct, "CPU"),
        stalled(system.pressure.memory.mean_pct, "memory"),
        stalled(system.pressure.io.mean_pct, "I/O"),
    ])
}

fn device_io(summary: &Summary) -> Vec<String> {
    let device = |name: &str, amounts: [Option<String>; 2]| {
        let amounts = present(amounts);
        (!amounts.is_empty()).then(|| format!("{name} {}", amounts.join(", ")))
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
    let has_load = npu.cores.iter().any(|core| core.load.mean_pct.is_some());
    present([
        npu.idle_fraction.map(|idle| format!("idle {} of the time", percent(100.0 * idle))),
        number(
            Some(npu.invalid_samples),
            "impossible reading ignored",
            "impossible readings ignored",
        ),
        has_load.then(|| "its driver reports load 0.5 to 1.5 s late".to_owned()),
    ])
}

fn cooling(summary: &Summary) -> Vec<String> {
    present(summary.board.cooling.iter().map(|(name, device)| {
        let peak = device.peak_state.filter(|&peak| peak > 0)?;
        let of = device.max_state.map(|max| format!(" of {max}")).unwrap_or_default();
        Some(format!("{name} reached state {peak}{of}"))
    }))
}

/// Lists the peak of each line that has no sparkline.
fn peaks_without_sparkline(timeline: &Timeline, topic: PanelKind) -> Vec<String> {
    let panels = timeline.panels.iter().filter(|panel| panel.topic == topic);
    let lines = panels.flat_map(|panel| panel.lines.iter().map(move |line| (line, &panel.unit)));
    let others = lines.filter(|(line, _)| !line.is_limit && !has_sparkline(topic, line, timeline));
    present(others.map(|(line, unit)| {
        Some(format!("{} {}", line.label, units::quantity(line.stats()?.max, unit)))
    }))
}

/// Lists the processes that were still running after the command had exited.
fn still_running(summary: &Summary) -> Vec<String> {
    let roots = || summary.processes.iter().filter(|process| process.root);
    if roots().next().is_none() || roots().any(|root| root.running) {
        return Vec::new();
    }
    let running = summary.processes.iter().filter(|process| process.running);
    running
        .map(|it| format!("{} ({})", it.label, units::known(it.pid, |pid| pid.to_string())))
        .collect()
}

fn recorder(summary: &Summary) -> Vec<String> {
    let (capture, recorder) = (&summary.capture, &summary.recorder);
    present([
        Some(counted(capture.samples as usize, "sample", "samples")),
        capture.missed_samples.filter(|&n| n > 0).map(|n| format!("{} missed", count(n as u64))),
        summary.stacks.as_ref().map(|stacks| match stacks.lost_samples {
            0 => counted(stacks.samples as usize, "stack", "stacks"),
            lost => format!("{} stacks, and {} lost", count(stacks.samples), count(lost)),
        }),
        recorder.cpu_s.map(|cpu| format!("{} of CPU", seconds(cpu))),
        size(recorder.peak_rss_bytes, "of memory"),
    ])
}
