//! What a program said about itself: its phases, instants and counts.

mod count;
mod pairing;
mod rate;

use indexmap::IndexMap;
use tachograph_schema::{Event, Stamp};

pub use self::count::Count;
pub(super) use self::pairing::Pairing;
use super::{Micros, Span, Window};

/// The markers in a window. Each map is by name, in order of first appearance, and is never
/// thinned.
#[derive(Clone, Debug, Default)]
pub struct Markers {
    pub phases: IndexMap<String, Phase>,
    /// The times of each, in order.
    pub instants: IndexMap<String, Vec<Micros>>,
    pub counts: IndexMap<String, Count>,
    /// Of the whole recording, whatever the window.
    pub faults: Faults,
    /// The names of the phases that ran only outside the window.
    pub phases_elsewhere: Vec<String>,
    ids: Vec<Box<str>>,
    /// Each time after which some were lost, in order.
    breaks: Vec<Micros>,
}

impl Markers {
    pub fn is_empty(&self) -> bool {
        self.phases.is_empty() && self.instants.is_empty() && self.counts.is_empty()
    }

    /// Every run of every phase with its name, a phase at a time.
    pub fn runs(&self) -> impl Iterator<Item = (&str, &Run)> {
        (self.phases.iter())
            .flat_map(|(name, phase)| phase.runs.iter().map(move |run| (name.as_str(), run)))
    }

    /// The `id=` that a run was given.
    pub fn id(&self, run: &Run) -> Option<&str> {
        self.ids.get(run.id as usize).map(|id| &**id)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Phase {
    /// In order of their starts, and never none. They may overlap.
    pub runs: Vec<Run>,
    /// When any of them was under way, within the window that was asked for.
    pub window: Window,
}

/// A phase from one `begin` to its `end`.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// Cut to the first and last instants of the window.
    pub span: Span,
    /// Its end was never seen, so it ends where the capture does, or where some was lost.
    pub open: bool,
    /// Part of it lies outside the window.
    pub cut: bool,
    /// The less exact of its two times.
    pub stamp: Stamp,
    /// An index into [`Markers::ids`], and past their end for none.
    id: u32,
    /// Negative if it is not known. Runs come by the million, so an `Option` would weigh.
    cpu_us: i64,
}

impl Run {
    /// What the writer's own CPU clock gained over the whole run.
    pub fn cpu(&self) -> Option<Micros> {
        (self.cpu_us >= 0).then_some(self.cpu_us)
    }
}

/// How many markers could not be taken as they were.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Faults {
    /// Lines that the recorder skipped.
    pub malformed: u64,
    /// Those whose `t=` was from another clock, and which got the recorder's time.
    pub mistimed: u64,
    /// An `end` with no `begin`.
    pub unmatched: u64,
    /// Those left out for having too many different names.
    pub excess: u64,
}

pub(super) fn holds_markers(event: &Event) -> bool {
    matches!(event.kind.as_str(), "markers" | "markers_restated")
}
