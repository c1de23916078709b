//! Describes findings and spikes for the report, which lists them and marks them on its charts.

use serde::Serialize;

use super::values::short_label;
use crate::analysis::findings::{Finding, FindingKind};
use crate::analysis::spikes::{Resource, Spike};
use crate::analysis::timeline::PanelKind;
use crate::format::text::printable;
use crate::format::units;
use crate::render::summary::spike_level;

/// A finding or a spike.
#[derive(Serialize)]
pub struct Mark {
    run: usize,
    is_spike: bool,
    /// The kind of finding, or the resource that spiked.
    name: String,
    /// The name, with the run and the process.
    label: String,
    span: [f64; 2],
    when: String,
    text: String,
    advice: String,
    /// The figures that show the effect and then the cause. Each item lists figures in order of
    /// preference, because a run has only some of them.
    evidence: &'static [&'static [Figure]],
    /// What the lanes of processes should show.
    resource: Resource,
    pid: Option<i64>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Figure {
    Processes,
    Threads,
    JobLanes,
    #[serde(untagged)]
    Chart(PanelKind),
}

impl Mark {
    /// `prefix` names the run, if there are several.
    pub fn of_finding(finding: &Finding, run: usize, prefix: &str) -> Self {
        let (name, span) = (finding.kind.name(), [finding.from_s, finding.to_s]);
        let (evidence, resource) = finding_evidence(finding.kind);
        Mark {
            run,
            is_spike: false,
            name: name.to_owned(),
            label: format!("{prefix}{name}"),
            span,
            when: when(span),
            text: printable(&finding.text),
            advice: printable(&finding.advice),
            evidence,
            resource,
            pid: None,
        }
    }

    pub fn of_spike(spike: &Spike, run: usize, prefix: &str) -> Self {
        let (name, span) = (spike.resource.title(), [spike.from_s, spike.to_s]);
        let process = spike.label.as_deref().map(short_label);
        let [peak, usual] = [spike.peak, spike.usual].map(|it| spike_level(spike.resource, it));
        let culprit = match &process {
            Some(process) => {
                let pid = units::known(spike.pid, |pid| pid.to_string());
                format!("The process responsible is {process} ({pid}).")
            }
            None => "No recorded process explains it.".to_owned(),
        };
        let of_process = process.map(|process| format!(", {process}")).unwrap_or_default();
        Mark {
            run,
            is_spike: true,
            name: name.to_owned(),
            label: format!("{prefix}{name} spike{of_process}"),
            span,
            when: when(span),
            text: format!("The level rose from {usual} to {peak}. {culprit}"),
            advice: String::new(),
            evidence: spike_evidence(spike.resource),
            resource: if spike.resource == Resource::Forks {
                Resource::Cpu
            } else {
                spike.resource
            },
            pid: spike.pid,
        }
    }
}

/// Describes a span of elapsed time in seconds, or from ten minutes on as `1:01:35`.
pub fn when(span: [f64; 2]) -> String {
    let [from, to] = span.map(|time_s| match time_s as u64 {
        _ if span[1] < 600.0 => units::seconds(time_s),
        whole => format!("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60),
    });
    if from == to { format!("at {from} elapsed") } else { format!("{from} to {to} elapsed") }
}

fn finding_evidence(kind: FindingKind) -> (&'static [&'static [Figure]], Resource) {
    use Figure::{Chart, JobLanes, Processes, Threads};
    use FindingKind::*;
    use PanelKind as P;
    const EFFECT: &[Figure] = &[Chart(P::Throughput), Chart(P::Cpu), Chart(P::System)];
    const NPU: &[Figure] = &[JobLanes, Chart(P::NpuJobs), Chart(P::Npu)];
    let evidence: &[&[Figure]] = match kind {
        Throttled | ClockLow => &[EFFECT, &[Chart(P::Clocks)], &[Chart(P::Temperature)]],
        Killed => &[&[Chart(P::Memory)], &[Chart(P::Available)], &[Processes]],
        Paging => &[EFFECT, &[Chart(P::Memory)], &[Chart(P::Available)], &[Chart(P::Disks)]],
        MemoryGrowth => &[&[Chart(P::Memory)], &[Chart(P::Classes)], &[Processes]],
        DmaBufGrowth => &[&[Chart(P::DmaBufs)], &[Chart(P::Available)]],
        FdGrowth => &[&[Chart(P::OpenFiles)]],
        CpuStarved => &[EFFECT, &[Chart(P::Cpu)], &[Chart(P::System)]],
        IoBound => &[EFFECT, &[Chart(P::Blocked)], &[Chart(P::Disks)]],
        CpuBound => &[EFFECT, &[Threads], NPU],
        LittleCore => &[EFFECT, &[Threads], &[Chart(P::Cores)]],
        NpuErrors | NpuSerial | NpuQueueing | NpuOneCore => &[EFFECT, NPU, &[Threads]],
        _ => &[EFFECT, &[Chart(P::Cpu)], &[Threads]],
    };
    (evidence, if matches!(kind, Killed | MemoryGrowth) { Resource::Memory } else { Resource::Cpu })
}

fn spike_evidence(resource: Resource) -> &'static [&'static [Figure]] {
    use Figure::{Chart, Processes};
    use PanelKind::*;
    const THROUGHPUT: &[Figure] = &[Chart(Throughput)];
    match resource {
        Resource::Cpu => &[THROUGHPUT, &[Chart(Cpu), Chart(System)], &[Processes]],
        Resource::Forks => &[THROUGHPUT, &[Chart(Forks), Chart(Cpu)], &[Processes]],
        Resource::Memory => &[THROUGHPUT, &[Chart(Memory), Chart(Available)], &[Processes]],
        Resource::Io => &[THROUGHPUT, &[Chart(Disks)], &[Processes]],
    }
}
