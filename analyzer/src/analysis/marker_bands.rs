//! Turns phases and instants into the bands that a chart draws, at the chart's resolution.

use crate::load::{Markers, Micros, Span};

const MAX_BANDS: usize = 12;
const MAX_SHADED_SPANS: usize = 50;

/// The times at which one phase ran, or one kind of instant occurred.
pub struct MarkerChartBand<'a> {
    pub name: &'a str,
    /// The spans in time order. An instant's span has no length, unless several were merged.
    pub spans: Vec<Span>,
    pub is_phase: bool,
    /// The number of spans before merging.
    unmerged_spans: usize,
}

impl MarkerChartBand<'_> {
    /// Whether to shade the charts' background with this band. A phase that repeats very often
    /// would hide the lines, or mix with the colour of the phase that contains it.
    pub fn should_shade(&self) -> bool {
        self.is_phase && self.unmerged_spans <= MAX_SHADED_SPANS
    }
}

/// Returns the first few bands. Spans that are less than one step apart are merged.
pub fn bands<'a>(markers: &'a Markers, steps: &[Span]) -> Vec<MarkerChartBand<'a>> {
    let step = steps.first().map_or(0, |step| step.length());
    let phases = markers.phases.iter().map(|(name, phase)| MarkerChartBand {
        name,
        spans: merged(phase.window.spans().iter().copied(), step),
        is_phase: true,
        unmerged_spans: phase.window.spans().len(),
    });
    let instants = markers.instants.iter().map(|(name, times)| {
        let spans = merged(times.iter().map(|&time| Span::new(time, time)), step);
        MarkerChartBand { name, spans, is_phase: false, unmerged_spans: times.len() }
    });
    phases.chain(instants).take(MAX_BANDS).collect()
}

fn merged(spans: impl Iterator<Item = Span>, step: Micros) -> Vec<Span> {
    let mut merged: Vec<Span> = Vec::new();
    for span in spans {
        match merged.last_mut() {
            Some(last) if span.from - last.to < step => last.to = span.to,
            _ => merged.push(span),
        }
    }
    merged
}
