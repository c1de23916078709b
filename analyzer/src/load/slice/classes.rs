//! The tree's memory by class of mapping, summed over the processes whose maps have been read.

use std::collections::BTreeSet;

use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{EntityId, SeriesKind};

use crate::format::units::Unit;
use crate::load::measurements::{DerivedMetric, Entity, Measurements};
use crate::load::stats::{Interval, TrackStats};
use crate::load::track::Track;
use crate::load::window::{Micros, Span};

/// The classes of memory mapping, in the order in which they are shown.
pub const MAPPING_CLASSES: [&str; 8] =
    ["model", "device", "heap", "stack", "anonymous", "shared", "libraries", "files"];

const MODEL: usize = 0;
const FILES: usize = MAPPING_CLASSES.len() - 1;

impl Measurements {
    /// The tree's PSS, for the time in which any of its processes has a reading of its maps.
    pub fn tree_pss(&self) -> Option<&Track> {
        self.derived(DerivedMetric::TreePss)
    }

    /// The tree's RSS in each class, over the same time as its PSS. The RSS is zero where a class
    /// has no mappings. There are no classes if no maps were read.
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
    /// The index of the class of a `map_class` or a `mapping` in [`MAPPING_CLASSES`]. A class from
    /// a later release counts as `files`, which stands for everything else.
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
struct SumChange {
    time: Micros,
    /// Whether the value still counts at this exact instant, because the slice ends here or because
    /// its process was read as it ended.
    is_inclusive_end: bool,
    /// The index of the sum: an index into [`MAPPING_CLASSES`], or one past its end for PSS.
    sum: usize,
    sign: i8,
    bytes: f64,
}

pub fn class_tracks(slice: &Measurements) -> Vec<Track> {
    sum_by_class(slice, Entity::is_unrecognised_model)
}

/// Computes the sums in one sweep over all changes, since a build has thousands of processes in a
/// slice. The mappings that `is_model` selects are moved out of their recorded classes.
fn sum_by_class(slice: &Measurements, is_model: impl Fn(&Entity) -> bool) -> Vec<Track> {
    let mut changes = changes(slice, is_model);
    if changes.is_empty() {
        return Vec::new();
    }
    changes.sort_unstable_by_key(|change| (change.time, change.is_inclusive_end));
    let metrics =
        MAPPING_CLASSES.map(DerivedMetric::ClassRss).into_iter().chain([DerivedMetric::TreePss]);
    let mut tracks: Vec<_> =
        metrics.map(|it| Track::new(&it.name(), Unit::Bytes, SeriesKind::Gauge)).collect();
    let (mut sums, mut open_intervals) = (vec![0.0; tracks.len()], 0);
    let is_simultaneous =
        |a: &SumChange, b: &SumChange| (a.time, a.is_inclusive_end) == (b.time, b.is_inclusive_end);
    let mut instants = changes.chunk_by(is_simultaneous).peekable();
    while let (Some(simultaneous), Some(next)) = (instants.next(), instants.peek()) {
        for change in simultaneous {
            sums[change.sum] += f64::from(change.sign) * change.bytes;
            open_intervals += i64::from(change.sign);
        }
        let span = Span::new(simultaneous[0].time, next[0].time);
        for (track, &bytes) in tracks.iter_mut().zip(&sums).filter(|_| open_intervals > 0) {
            let interval =
                Interval { span, stats: TrackStats::constant(bytes.max(0.0), span.length()) };
            if let Some(interval) = interval.within(&slice.window) {
                track.push(interval);
            }
        }
    }
    tracks
}

fn changes(slice: &Measurements, is_model: impl Fn(&Entity) -> bool) -> Vec<SumChange> {
    let read_at_end: BTreeSet<_> = slice
        .entities_of(entity::MAP_CLASS)
        .filter(|class| changes_at_its_end(class))
        .map(process_and_end)
        .collect();
    let (mut changes, end) = (Vec::new(), slice.window.bounds().to);
    let mut add = |part: &Entity, metric, sum, factor: f64| {
        let intervals = part.track(metric).map_or(&[][..], Track::intervals);
        let outlasts_slice =
            !part.ended && intervals.last().is_some_and(|last| last.span.to >= end);
        let counts_at_end = outlasts_slice || read_at_end.contains(&process_and_end(part));
        for (index, interval) in intervals.iter().enumerate() {
            let bytes = factor * interval.stats.max;
            let is_inclusive_end = index + 1 == intervals.len() && counts_at_end;
            changes.push(SumChange {
                time: interval.span.from,
                is_inclusive_end: false,
                sum,
                sign: 1,
                bytes,
            });
            changes.push(SumChange {
                time: interval.span.to,
                is_inclusive_end,
                sum,
                sign: -1,
                bytes,
            });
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
    changes
}

/// Whether a reading changed a class in the same microsecond in which its process ended.
fn changes_at_its_end(class: &Entity) -> bool {
    let mut last_intervals = class.tracks.iter().filter_map(|track| track.intervals().last());
    class.ended && last_intervals.any(|interval| interval.span.from == class.lifetime.to)
}

fn process_and_end(part: &Entity) -> (Option<EntityId>, Micros) {
    (part.parent, part.lifetime.to)
}
