//! The tree's memory by class of mapping, added up over the processes that have been read.

use std::collections::BTreeSet;

use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{EntityId, SeriesKind};

use super::{DerivedMetric, Entity, Interval, Measurements, Micros, Span, Track, TrackStats, Unit};

/// In the order in which they are shown.
pub const MAPPING_CLASSES: [&str; 8] =
    ["model", "device", "heap", "stack", "anonymous", "shared", "libraries", "files"];

const MODEL: usize = 0;
const FILES: usize = MAPPING_CLASSES.len() - 1;

impl Measurements {
    /// The tree's PSS, wherever any of its processes has a reading of its maps.
    pub fn tree_pss(&self) -> Option<&Track> {
        self.derived(DerivedMetric::TreePss)
    }

    /// The tree's RSS in each class, over the same time. It is zero where a class has no mappings.
    /// Empty if no maps were read.
    pub fn rss_by_class(&self) -> impl Iterator<Item = (&'static str, &Track)> {
        MAPPING_CLASSES
            .into_iter()
            .filter_map(|class| Some((class, self.derived(DerivedMetric::ClassRss(class))?)))
    }

    /// Moves the RSS of the mappings with these names to the class `model`. In a downsampled
    /// recording the classes that this changes are as coarse as its resolution.
    pub fn count_as_model(&mut self, names: &[String]) {
        let is_named = |it: &Entity| it.class_index() != MODEL && names.contains(&it.name());
        let mut changed: BTreeSet<_> = self
            .entities_of(entity::MAPPING)
            .filter(|it| is_named(it))
            .map(Entity::class_index)
            .collect();
        if changed.is_empty() {
            return;
        }
        changed.insert(MODEL);
        let moved = sum_by_class(self, |it| it.is_unrecognised_model() || is_named(it));
        for (_, track) in moved.into_iter().enumerate().filter(|(sum, _)| changed.contains(sum)) {
            self.derived.retain(|known| known.metric != track.metric);
            self.derived.push(track);
        }
    }
}

impl Entity {
    /// For a `map_class` or a `mapping`, its place in [`MAPPING_CLASSES`]. One of a later release is `files`,
    /// which is "everything else".
    pub fn class_index(&self) -> usize {
        let class = self.attributes.bytes("class");
        MAPPING_CLASSES.iter().position(|known| Some(known.as_bytes()) == class).unwrap_or(FILES)
    }

    /// Whether a `mapping` is a model that an earlier recorder put in `files`: ONNX external data,
    /// or a blob in a Hugging Face or Ollama store.
    pub fn is_unrecognised_model(&self) -> bool {
        if self.class_index() != FILES {
            return false;
        }
        let name = self.name().to_ascii_lowercase();
        let path = name.strip_suffix(" (deleted)").unwrap_or(&name);
        let mut parts = path.rsplit('/');
        let file = parts.next().unwrap_or_default();
        let is_in_store = parts.next() == Some("blobs")
            && parts.next().is_some_and(|store| {
                store.starts_with("models--") || store == "models" && file.starts_with("sha256")
            });
        let is_external_data = file.ends_with(".onnx.data")
            || file.rsplit_once('.').is_some_and(|(_, ending)| ending.starts_with("onnx_data"));
        is_in_store || is_external_data
    }
}

/// A value that starts or stops counting towards a sum.
struct Step {
    time: Micros,
    /// The value still counts at this very instant: the slice ends here, or its process was read as
    /// it ended.
    runs_out: bool,
    /// Which sum: a place in [`MAPPING_CLASSES`], or the one after them for PSS.
    sum: usize,
    sign: i8,
    bytes: f64,
}

pub fn tracks(slice: &Measurements) -> Vec<Track> {
    sum_by_class(slice, Entity::is_unrecognised_model)
}

/// One sweep over all changes, since a build has thousands of processes in a slice. The mappings
/// that `is_model` picks are moved from their recorded classes.
fn sum_by_class(slice: &Measurements, is_model: impl Fn(&Entity) -> bool) -> Vec<Track> {
    let mut steps = steps(slice, is_model);
    if steps.is_empty() {
        return Vec::new();
    }
    steps.sort_unstable_by_key(|step| (step.time, step.runs_out));
    let metrics =
        MAPPING_CLASSES.map(DerivedMetric::ClassRss).into_iter().chain([DerivedMetric::TreePss]);
    let mut tracks: Vec<_> =
        metrics.map(|it| Track::new(&it.name(), Unit::Bytes, SeriesKind::Gauge)).collect();
    let (mut sums, mut counting) = (vec![0.0; tracks.len()], 0);
    let together = |a: &Step, b: &Step| (a.time, a.runs_out) == (b.time, b.runs_out);
    let mut moments = steps.chunk_by(together).peekable();
    while let (Some(moment), Some(next)) = (moments.next(), moments.peek()) {
        for step in moment {
            sums[step.sum] += f64::from(step.sign) * step.bytes;
            counting += i64::from(step.sign);
        }
        let span = Span::new(moment[0].time, next[0].time);
        for (track, &bytes) in tracks.iter_mut().zip(&sums).filter(|_| counting > 0) {
            let piece =
                Interval { span, stats: TrackStats::constant(bytes.max(0.0), span.length()) };
            if let Some(piece) = piece.within(&slice.window) {
                track.push(piece, 0);
            }
        }
    }
    tracks
}

fn steps(slice: &Measurements, is_model: impl Fn(&Entity) -> bool) -> Vec<Step> {
    let read_at_end: BTreeSet<_> = slice
        .entities_of(entity::MAP_CLASS)
        .filter(|class| changes_as_it_ends(class))
        .map(ending)
        .collect();
    let (mut steps, end) = (Vec::new(), slice.window.bounds().to);
    let mut add = |part: &Entity, metric, sum, factor: f64| {
        let pieces = part.track(metric).map_or(&[][..], Track::intervals);
        let outlasts_slice = !part.ended && pieces.last().is_some_and(|last| last.span.to >= end);
        let counts_at_end = outlasts_slice || read_at_end.contains(&ending(part));
        for (index, piece) in pieces.iter().enumerate() {
            let bytes = factor * piece.stats.max;
            let runs_out = index + 1 == pieces.len() && counts_at_end;
            steps.push(Step { time: piece.span.from, runs_out: false, sum, sign: 1, bytes });
            steps.push(Step { time: piece.span.to, runs_out, sum, sign: -1, bytes });
        }
    };
    for class in slice.entities_of(entity::MAP_CLASS) {
        add(class, metric::RSS, class.class_index(), 1.0);
        add(class, metric::PSS, MAPPING_CLASSES.len(), 1.0);
    }
    for mapping in slice.entities_of(entity::MAPPING).filter(|mapping| is_model(mapping)) {
        add(mapping, metric::RSS, mapping.class_index(), -1.0);
        add(mapping, metric::RSS, MODEL, 1.0);
    }
    steps
}

/// Whether a reading changed a class in the same microsecond in which its process ended.
fn changes_as_it_ends(class: &Entity) -> bool {
    let mut last_pieces = class.tracks.iter().filter_map(|track| track.intervals().last());
    class.ended && last_pieces.any(|piece| piece.span.from == class.lifetime.to)
}

fn ending(part: &Entity) -> (Option<EntityId>, Micros) {
    (part.parent, part.lifetime.to)
}
