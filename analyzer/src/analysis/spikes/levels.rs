//! The resources that can spike, and the level of each in equal steps of time.

use serde::Serialize;
use tachograph_schema::catalogue::entity;

use crate::load::{Micros, Recording, Span, StepSeries, seconds};

const MIB: f64 = 1_048_576.0;
/// Even a child that exits at once takes more page faults than this.
pub const FAULTS_PER_FORK: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    Cpu,
    Memory,
    Io,
    Forks,
}

impl Resource {
    pub const ALL: [Resource; 4] = [Self::Cpu, Self::Memory, Self::Io, Self::Forks];

    /// The name to show people.
    pub fn title(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Memory => "Memory",
            Self::Io => "I/O",
            Self::Forks => "Forks",
        }
    }

    /// The smallest rise that counts, in cores, bytes, bytes per second or forks per second.
    pub(super) fn min_rise(self) -> f64 {
        match self {
            Self::Cpu => 0.5,
            Self::Memory => 64.0 * MIB,
            Self::Io => 8.0 * MIB,
            Self::Forks => 50.0,
        }
    }

    /// The smallest rise that counts, as a share of the usual level. Most of a machine's memory is
    /// held by programs that never change, so a small share of it is already remarkable.
    pub(super) fn min_relative_rise(self) -> f64 {
        match self {
            Self::Memory => 0.05,
            Self::Cpu => 0.2,
            Self::Io | Self::Forks => 1.0,
        }
    }

    /// Converts a level to the unit in which it is reported.
    pub(super) fn display_scale(self) -> f64 {
        if self == Self::Cpu { 100.0 } else { 1.0 }
    }
}

/// The mean level of a resource in each step of the window.
pub struct Levels {
    /// The start of the first step.
    pub start: Micros,
    pub step: Micros,
    /// A level is `None` if it was measured for less than half of its step.
    pub values: Vec<Option<f64>>,
}

impl Levels {
    pub fn new(resource: Resource, recording: &Recording) -> Self {
        let (usage, bounds) = (&recording.usage_steps, recording.window.bounds());
        let usage_step = usage.step.max(1);
        // Steps that are shorter than the sampling interval would only repeat each sample.
        let merged = (recording.sample_interval / usage_step).max(1);
        let step = merged * usage_step;
        let numbers = bounds.from / step..if usage.step > 0 { bounds.to / step + 1 } else { 0 };
        let has_tree = recording.entity(entity::TREE).is_some();
        let level = |number: i64| {
            let total = |series: &StepSeries| series.total(number * merged..(number + 1) * merged);
            let measured = |series| Some(total(series)).filter(|it| it.1 >= seconds(step) / 2.0);
            let mean = |series| measured(series).map(|(integral, covered_s)| integral / covered_s);
            match resource {
                Resource::Cpu => mean(&usage.cpu),
                Resource::Memory => mean(&usage.memory),
                Resource::Io => mean(&usage.io),
                Resource::Forks if !has_tree => mean(&usage.system_forks),
                // The kernel counts forks only for the whole system. Those of the tree cannot be
                // more than its children's page faults allow.
                Resource::Forks => {
                    let (_, covered_s) = measured(&usage.cpu)?;
                    let sampled = total(&usage.sampled_forks).0 / covered_s;
                    let unsampled = total(&usage.unsampled_faults).0 / FAULTS_PER_FORK / covered_s;
                    let in_system = mean(&usage.system_forks).unwrap_or(0.0);
                    Some(in_system.clamp(sampled, sampled + unsampled.max(0.0)))
                }
            }
        };
        Levels { start: numbers.start * step, step, values: numbers.map(level).collect() }
    }

    /// The time from the start of one step to the end of another.
    pub fn span(&self, first: usize, last: usize) -> Span {
        let start_of = |index: usize| self.start + index as Micros * self.step;
        Span::new(start_of(first), start_of(last + 1))
    }
}
