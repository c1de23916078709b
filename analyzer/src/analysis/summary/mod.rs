//! The summary of a run, which `tacho summary --format json` prints.
//!
//! Fields may be added, but are never renamed or removed. The keys that `tacho check` accepts and
//! the page `docs/reference/summary-json.md` are both derived from these types, so their doc
//! comments are written for users, and their links are relative to that page.

pub mod board;
pub mod npu_jobs;
mod phase_counts;
pub mod phases;
#[cfg(test)]
mod reference;
pub mod run;
pub mod stacks;
pub mod system;
pub mod tasks;
pub mod threads;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use tachograph_schema::catalogue::entity;

use super::findings::{Finding, FindingKind, RuleResults, evaluate_rules};
use super::missing_sources::{self, MissingSource};
use super::profile::{FunctionTime, Profile};
use super::spikes::{Spike, find_spikes};
use crate::load::{Capture, Recording};

/// The results for one recording, within the selected time.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Summary {
    pub capture: run::CaptureSummary,
    pub host: run::HostSummary,
    pub exit: Option<run::ExitSummary>,
    pub cpu: tasks::CpuSummary,
    pub memory: tasks::MemorySummary,
    pub io: tasks::IoSummary,
    /// The processes, busiest first. Their usage excludes their children's.
    pub processes: Vec<tasks::ProcessSummary>,
    /// The ten functions with the most self time, as `tacho profile` lists them. Empty if `stacks`
    /// is null.
    pub functions: Vec<FunctionTime>,
    pub stacks: Option<stacks::StackSummary>,
    #[serde(skip)]
    pub profile: Option<Profile>,
    pub system: system::SystemSummary,
    pub cgroup: Option<system::CgroupSummary>,
    #[serde(flatten)]
    pub board: board::BoardSummary,
    pub npu_jobs: Option<npu_jobs::NpuJobSummary>,
    /// Each [phase](phases.md) by name, in order of first appearance.
    pub phases: IndexMap<String, phases::PhaseSummary>,
    pub markers: phases::MarkerSummary,
    /// Empty for a healthy run. [Findings](findings.md) lists an entry's keys, the kinds, and the
    /// numbers of each kind.
    pub findings: Vec<Finding>,
    /// The kinds of finding that could not be ruled out, with the reasons.
    #[serde(skip)]
    pub not_evaluated: IndexMap<FindingKind, String>,
    /// The [spikes](analysis.md#spikes), in order of time. Empty for a steady run.
    pub spikes: Vec<Spike>,
    /// Each source that could not be read, gave [invalid readings](metrics.md#invalid-readings) or
    /// is an [ignored thermal zone](boards.md#ignored-thermal-zones), at any time in the window.
    pub missing: Vec<MissingSource>,
    pub recorder: run::RecorderSummary,
}

impl Summary {
    pub fn new(capture: &Capture, recording: &Recording) -> Self {
        let (RuleResults { findings, not_evaluated }, ((phases, markers), processes, spikes)) =
            rayon::join(
                || evaluate_rules(recording, &capture.losses),
                || {
                    let phases = phases::phases_and_markers(recording);
                    (phases, tasks::processes(recording), find_spikes(recording))
                },
            );
        let profile = Profile::of_recording(recording);
        Summary {
            capture: run::CaptureSummary::new(capture, recording),
            host: run::HostSummary::new(recording),
            exit: run::ExitSummary::new(capture).filter(|_| !recording.is_filtered()),
            cpu: tasks::CpuSummary::new(recording),
            memory: tasks::MemorySummary::new(recording),
            io: tasks::IoSummary::new(recording),
            processes,
            functions: stacks::hottest_functions(profile.as_ref()),
            stacks: profile.as_ref().map(stacks::StackSummary::new),
            profile,
            system: system::SystemSummary::new(recording),
            cgroup: recording.entity(entity::CGROUP).map(system::CgroupSummary::new),
            board: board::BoardSummary::new(recording),
            npu_jobs: npu_jobs::NpuJobSummary::of_recording(recording),
            phases,
            markers,
            findings,
            not_evaluated,
            spikes,
            missing: missing_sources::unreadable(recording)
                .into_iter()
                .chain(missing_sources::ignored(recording))
                .collect(),
            recorder: run::RecorderSummary::new(recording),
        }
    }
}
