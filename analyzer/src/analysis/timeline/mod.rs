//! A run's curves on one time axis, in equal steps: what sparklines, plots and reports draw.

mod panels;

use crate::load::{Recording, Span, TrackStats, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// What the program counted, such as frames.
    Throughput,
    Cpu,
    Memory,
    /// RSS by class of mapping.
    Classes,
    Npu,
    Clocks,
    Heat,
    /// The mean of all cores.
    System,
    Cores,
    Available,
    Cooling,
    Engines,
    Sensors,
    Disks,
    Networks,
}

#[derive(Debug)]
pub struct Timeline {
    pub steps: Vec<Span>,
    /// Only those that have something to show.
    pub panels: Vec<Panel>,
}

/// Lines that share a unit and belong on one chart.
#[derive(Debug)]
pub struct Panel {
    pub topic: Topic,
    pub title: &'static str,
    pub unit: Unit,
    /// Whether values are that unit a second.
    pub per_second: bool,
    pub lines: Vec<Line>,
}

#[derive(Clone, Debug)]
pub struct Line {
    /// For an entity of the board, its name in the summary.
    pub key: String,
    pub label: String,
    /// Whether it is a bound on the line of the same key, such as a clock's cap.
    pub is_limit: bool,
    /// For each step. Extremes survive however long a step is.
    pub values: Vec<Option<TrackStats>>,
}

/// At most `most` equal steps, and none shorter than the time between samples.
pub fn steps(recording: &Recording, most: usize) -> Vec<Span> {
    let bounds = recording.window.bounds();
    let samples = bounds.length() / recording.sample_interval.max(recording.resolution).max(1);
    bounds.split((samples as usize).clamp(1, most))
}

impl Timeline {
    pub fn new(recording: &Recording, most: usize) -> Self {
        Self::with_steps(recording, steps(recording, most))
    }

    pub fn with_steps(recording: &Recording, steps: Vec<Span>) -> Self {
        Timeline { panels: panels::of(recording, &steps), steps }
    }

    pub fn lines(&self, topic: Topic) -> impl Iterator<Item = &Line> {
        let panels = self.panels.iter().filter(move |panel| panel.topic == topic);
        panels.flat_map(|panel| &panel.lines)
    }

    pub fn line(&self, topic: Topic, key: &str) -> Option<&Line> {
        self.lines(topic).find(|line| line.key == key && !line.is_limit)
    }
}

impl Line {
    pub fn stats(&self) -> Option<TrackStats> {
        self.values.iter().flatten().copied().sum()
    }

    fn labelled(self, label: impl Into<String>) -> Self {
        Line { label: label.into(), ..self }
    }

    fn scaled(mut self, by: f64) -> Self {
        self.values.iter_mut().flatten().for_each(|value| *value = value.scaled(by));
        self
    }

    fn is_ever_above_zero(&self) -> bool {
        self.stats().is_some_and(|stats| stats.max > 0.0)
    }
}
