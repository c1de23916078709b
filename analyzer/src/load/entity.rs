//! Something that was measured, with its tracks.

use tachograph_schema::catalogue::{EntityKind, Metric};
use tachograph_schema::{Attributes, EntityId};

use super::{Micros, Span, Track, TrackStats};
use crate::format::text::decode;

/// Attributes read as text.
pub trait AttributeText {
    fn text(&self, name: &str) -> Option<String>;

    /// A list that is stored with a NUL after each item, as a command line is.
    fn list(&self, name: &str) -> Option<Vec<String>>;
}

impl AttributeText for Attributes {
    fn text(&self, name: &str) -> Option<String> {
        self.bytes(name).map(decode)
    }

    fn list(&self, name: &str) -> Option<Vec<String>> {
        let items = self.bytes(name)?;
        let items = items.strip_suffix(b"\0").unwrap_or(items);
        (!items.is_empty()).then(|| items.split(|&byte| byte == 0).map(decode).collect())
    }
}

/// `docs/reference/metrics.md` lists the kinds, with their attributes and metrics.
#[derive(Clone, Debug)]
pub struct Entity {
    pub id: EntityId,
    pub kind: String,
    pub parent: Option<EntityId>,
    pub attributes: Attributes,
    /// The part of its life that is in the window.
    pub lifetime: Span,
    /// When it came to be, if that was during the recording.
    pub born: Option<Micros>,
    /// Whether it was seen to end, by the end of the window.
    pub ended: bool,
    pub tracks: Vec<Track>,
    /// Each time that its RSS high-water mark rose, and to how many bytes.
    pub rss_peaks: Vec<(Micros, f64)>,
}

impl Entity {
    /// Its `name`, or else its kind.
    pub fn name(&self) -> String {
        self.attributes.text("name").unwrap_or_else(|| self.kind.clone())
    }

    /// Returns `None` for a kind that a later release added.
    pub fn known_kind(&self) -> Option<EntityKind> {
        EntityKind::from_name(&self.kind)
    }

    /// Whether it is a process that was launched or named, rather than one of their children.
    pub fn is_root(&self) -> bool {
        self.attributes.int("root") == Some(1)
    }

    pub fn track(&self, metric: Metric) -> Option<&Track> {
        self.tracks.iter().find(|track| *track.metric == metric)
    }

    pub fn stats(&self, metric: Metric) -> Option<TrackStats> {
        self.track(metric)?.stats()
    }

    /// What one of its counters counted.
    pub fn total(&self, metric: Metric) -> Option<f64> {
        self.track(metric)?.total()
    }

    /// The last reading of one of its gauges.
    pub fn last(&self, metric: Metric) -> Option<f64> {
        self.track(metric)?.last()
    }

    pub(super) fn append(&mut self, later: Entity, resolution: Micros) {
        self.attributes = later.attributes;
        self.lifetime = Span::new(self.lifetime.from, later.lifetime.to);
        self.ended = later.ended;
        self.rss_peaks.extend(later.rss_peaks);
        append_tracks(&mut self.tracks, later.tracks, resolution);
    }
}

pub(super) fn append_tracks(tracks: &mut Vec<Track>, later: Vec<Track>, resolution: Micros) {
    for (index, track) in later.into_iter().enumerate() {
        // Tracks nearly always come in the same order as before.
        let same = |known: &Track| known.metric == track.metric;
        let known = tracks.get(index).is_some_and(same).then_some(index);
        match known.or_else(|| tracks.iter().position(same)) {
            Some(known) => tracks[known].append(track, resolution),
            None => tracks.push(track),
        }
    }
}
