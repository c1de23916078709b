//! The figures of a run. These structs are `summary --format json`: their fields are a contract.

pub mod board;
pub mod groups;
mod ignored;
mod phase_counts;
pub mod phases;
pub mod run;
pub mod system;
pub mod tasks;

use indexmap::IndexMap;
use serde::Serialize;
use tachograph_schema::catalogue::entity;

use super::findings::{Finding, findings};
use crate::load::{Capture, Recording};

#[derive(Debug, Serialize)]
pub struct Summary {
    pub capture: run::Capture,
    pub host: run::Host,
    pub exit: Option<run::Exit>,
    pub cpu: tasks::Cpu,
    pub memory: tasks::Memory,
    pub io: tasks::Io,
    /// Busiest first.
    pub processes: Vec<tasks::Process>,
    pub system: system::System,
    pub cgroup: Option<system::Cgroup>,
    #[serde(flatten)]
    pub board: board::Board,
    /// In order of first appearance.
    pub phases: IndexMap<String, phases::Phase>,
    pub markers: phases::Markers,
    pub findings: Vec<Finding>,
    pub missing: Vec<run::Missing>,
    pub recorder: run::Recorder,
}

impl Summary {
    pub fn new(capture: &Capture, recording: &Recording) -> Self {
        let (phases, markers) = phases::phases_and_markers(recording);
        Summary {
            capture: run::Capture::new(capture, recording),
            host: run::Host::new(recording),
            exit: run::Exit::new(capture),
            cpu: tasks::Cpu::new(recording),
            memory: tasks::Memory::new(recording),
            io: tasks::Io::new(recording),
            processes: tasks::processes(recording),
            system: system::System::new(recording),
            cgroup: recording.entity(entity::CGROUP).map(system::Cgroup::new),
            board: board::Board::new(recording),
            phases,
            markers,
            findings: findings(recording, &capture.losses),
            missing: run::missing(recording)
                .into_iter()
                .chain(ignored::readings(recording))
                .collect(),
            recorder: run::Recorder::new(recording),
        }
    }
}
