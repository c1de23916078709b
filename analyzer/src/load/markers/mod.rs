//! The markers that a program wrote about itself: its phases, instants and counts.

mod count;
mod pairing;
mod phase;
mod rate;

use indexmap::IndexMap;
use tachograph_schema::Event;

pub use self::count::WorkCounter;
pub(super) use self::pairing::MarkerPairing;
pub use self::phase::{Phase, PhaseRun};
use super::window::Micros;

/// The markers in a window. Each map is keyed by name, in order of first appearance. Markers are
/// never downsampled.
#[derive(Clone, Debug, Default)]
pub struct Markers {
    pub phases: IndexMap<String, Phase>,
    /// The times of each instant, in order.
    pub instants: IndexMap<String, Vec<Micros>>,
    pub counts: IndexMap<String, WorkCounter>,
    /// The errors in the whole recording, regardless of the window.
    pub errors: MarkerErrors,
    /// The names of the phases that ran only outside the window.
    pub phases_outside_window: Vec<String>,
    /// The `id=` and the `tid=` of runs. An empty id stands for none.
    ids: Vec<(Box<str>, Option<u32>)>,
}

impl Markers {
    pub fn is_empty(&self) -> bool {
        self.phases.is_empty() && self.instants.is_empty() && self.counts.is_empty()
    }

    /// Every run of every phase, with the phase's name, grouped by phase.
    pub fn runs(&self) -> impl Iterator<Item = (&str, &PhaseRun)> {
        (self.phases.iter())
            .flat_map(|(name, phase)| phase.runs.iter().map(move |run| (name.as_str(), run)))
    }

    /// The `id=` that a run was given.
    pub fn id(&self, run: &PhaseRun) -> Option<&str> {
        self.ids.get(run.id as usize).map(|(id, _)| &**id).filter(|id| !id.is_empty())
    }

    /// The thread that ran a run, if its markers name one thread with `tid=`.
    pub fn tid(&self, run: &PhaseRun) -> Option<u32> {
        self.ids.get(run.id as usize)?.1
    }
}

/// How many markers could not be used as they were written.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, schemars::JsonSchema)]
pub struct MarkerErrors {
    /// Lines that the recorder skipped.
    pub malformed: u64,
    /// Markers whose `t=` was unusable, and which got the recorder's time instead.
    pub mistimed: u64,
    /// `end` markers without a `begin`.
    pub unmatched: u64,
    /// Markers that were dropped because their name was not among the first 1,000.
    pub excess: u64,
}

pub(super) fn holds_markers(event: &Event) -> bool {
    matches!(event.kind.as_str(), "markers" | "markers_restated")
}
