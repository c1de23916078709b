//! Resamples a run's tracks into equal time steps, for sparklines, plots and reports to draw.

mod panels;
mod task_usage;
mod tasks;

use serde::Serialize;

pub use self::task_usage::{TaskLimits, TaskSeries, TaskSteps, TaskUsage};
use crate::load::{Recording, Span, TrackStats, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PanelKind {
    /// What the program counted, such as frames.
    Throughput,
    Cpu,
    /// How many threads were blocked, by reason.
    Blocked,
    Memory,
    /// RSS by class of mapping.
    Classes,
    DmaBufs,
    OpenFiles,
    /// The load of each NPU core, from the target's jobs.
    NpuJobs,
    /// The load that the driver reports.
    Npu,
    NpuInterrupts,
    Clocks,
    Temperature,
    /// The mean of all cores.
    System,
    Cores,
    Available,
    /// New processes and threads in the whole system.
    Forks,
    Cooling,
    Engines,
    Sensors,
    Disks,
    Networks,
}

#[derive(Debug)]
pub struct Timeline {
    pub steps: Vec<Span>,
    /// The panels that have any data.
    pub panels: Vec<ChartPanel>,
}

/// Lines that share a unit and belong on one chart.
#[derive(Debug)]
pub struct ChartPanel {
    pub topic: PanelKind,
    pub title: &'static str,
    pub unit: Unit,
    /// Whether the values are rates: that unit per second.
    pub per_second: bool,
    pub lines: Vec<ChartLine>,
}

#[derive(Clone, Debug)]
pub struct ChartLine {
    /// For an entity of the board, its name in the summary.
    pub key: String,
    pub label: String,
    /// Whether it is a bound on the line of the same key, such as a clock's cap.
    pub is_limit: bool,
    /// The statistics of each step, which keep its minimum and maximum however long it is.
    pub values: Vec<Option<TrackStats>>,
}

/// Splits the window into at most `max_steps` equal steps, none shorter than the sample interval.
pub fn steps(recording: &Recording, max_steps: usize) -> Vec<Span> {
    let bounds = recording.window.bounds();
    let samples = bounds.length() / recording.sample_interval.max(recording.resolution).max(1);
    bounds.split((samples as usize).clamp(1, max_steps))
}

impl Timeline {
    pub fn new(recording: &Recording, max_steps: usize) -> Self {
        Self::with_steps(recording, steps(recording, max_steps))
    }

    pub fn with_steps(recording: &Recording, steps: Vec<Span>) -> Self {
        Timeline { panels: panels::build(recording, &steps), steps }
    }

    pub fn lines(&self, topic: PanelKind) -> impl Iterator<Item = &ChartLine> {
        let panels = self.panels.iter().filter(move |panel| panel.topic == topic);
        panels.flat_map(|panel| &panel.lines)
    }

    pub fn line(&self, topic: PanelKind, key: &str) -> Option<&ChartLine> {
        self.lines(topic).find(|line| line.key == key && !line.is_limit)
    }
}

impl ChartLine {
    pub fn stats(&self) -> Option<TrackStats> {
        self.values.iter().flatten().copied().sum()
    }

    fn labelled(self, label: impl Into<String>) -> Self {
        ChartLine { label: label.into(), ..self }
    }

    fn scaled(mut self, by: f64) -> Self {
        self.values.iter_mut().flatten().for_each(|value| *value = value.scaled(by));
        self
    }

    fn is_ever_above_zero(&self) -> bool {
        self.stats().is_some_and(|stats| stats.max > 0.0)
    }
}
