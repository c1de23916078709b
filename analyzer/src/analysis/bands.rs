//! When each phase was under way, and each instant came, as coarsely as a chart can show.

use crate::load::{Markers, Micros, Span};

const MOST: usize = 12;
const MOST_SHADED_STRETCHES: usize = 50;

pub struct Band<'a> {
    pub name: &'a str,
    /// In order. Those of an instant last no time, unless several were joined.
    pub spans: Vec<Span>,
    pub is_phase: bool,
    /// Before any were joined.
    stretches: usize,
}

impl Band<'_> {
    /// Whether to shade charts with it. A phase that comes and goes all the time would hide them,
    /// or, once joined, muddy the colours of the phases that it is part of.
    pub fn is_backdrop(&self) -> bool {
        self.is_phase && self.stretches <= MOST_SHADED_STRETCHES
    }
}

/// The first few, with spans joined that are less than a step apart.
pub fn bands<'a>(markers: &'a Markers, steps: &[Span]) -> Vec<Band<'a>> {
    let step = steps.first().map_or(0, |step| step.length());
    let phases = markers.phases.iter().map(|(name, phase)| Band {
        name,
        spans: joined(phase.window.spans().iter().copied(), step),
        is_phase: true,
        stretches: phase.window.spans().len(),
    });
    let instants = markers.instants.iter().map(|(name, times)| {
        let spans = joined(times.iter().map(|&time| Span::new(time, time)), step);
        Band { name, spans, is_phase: false, stretches: times.len() }
    });
    phases.chain(instants).take(MOST).collect()
}

fn joined(spans: impl Iterator<Item = Span>, step: Micros) -> Vec<Span> {
    let mut joined: Vec<Span> = Vec::new();
    for span in spans {
        match joined.last_mut() {
            Some(last) if span.from - last.to < step => last.to = span.to,
            _ => joined.push(span),
        }
    }
    joined
}
