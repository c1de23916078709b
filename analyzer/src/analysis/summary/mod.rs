//! The figures of a run. These structs are `summary --format json`: their fields are a contract.

pub mod board;
mod phase_counts;
pub mod phases;
pub mod run;
pub mod system;
pub mod tasks;

use indexmap::IndexMap;
use serde::Serialize;
use tachograph_schema::catalogue::entity;

use super::findings::{Finding, findings};
use super::missing_sources::{self, MissingSource};
use crate::load::{Capture, Recording};

#[derive(Debug, Serialize)]
pub struct Summary {
    pub capture: run::CaptureSummary,
    pub host: run::HostSummary,
    pub exit: Option<run::ExitSummary>,
    pub cpu: tasks::CpuSummary,
    pub memory: tasks::MemorySummary,
    pub io: tasks::IoSummary,
    /// Busiest first.
    pub processes: Vec<tasks::ProcessSummary>,
    pub system: system::SystemSummary,
    pub cgroup: Option<system::CgroupSummary>,
    #[serde(flatten)]
    pub board: board::BoardSummary,
    /// In order of first appearance.
    pub phases: IndexMap<String, phases::PhaseSummary>,
    pub markers: phases::MarkerSummary,
    pub findings: Vec<Finding>,
    pub missing: Vec<MissingSource>,
    pub recorder: run::RecorderSummary,
}

impl Summary {
    pub fn new(capture: &Capture, recording: &Recording) -> Self {
        let (phases, markers) = phases::phases_and_markers(recording);
        Summary {
            capture: run::CaptureSummary::new(capture, recording),
            host: run::HostSummary::new(recording),
            exit: run::ExitSummary::new(capture),
            cpu: tasks::CpuSummary::new(recording),
            memory: tasks::MemorySummary::new(recording),
            io: tasks::IoSummary::new(recording),
            processes: tasks::processes(recording),
            system: system::SystemSummary::new(recording),
            cgroup: recording.entity(entity::CGROUP).map(system::CgroupSummary::new),
            board: board::BoardSummary::new(recording),
            phases,
            markers,
            findings: findings(recording, &capture.losses),
            missing: missing_sources::unreadable(recording)
                .into_iter()
                .chain(missing_sources::ignored(recording))
                .collect(),
            recorder: run::RecorderSummary::new(recording),
        }
    }
}
