//! The tree's memory by class of mapping, added up over the processes that have been read.

use tachograph_schema::SeriesKind;

use super::{Entity, Micros, Piece, Recording, Span, Stats, Track, Unit};

/// In the order in which they are shown.
pub const CLASSES: [&str; 8] =
    ["model", "device", "heap", "stack", "anonymous", "shared", "libraries", "files"];

const TREE_PSS: &str = "pss";

impl Recording {
    /// The tree's PSS, wherever any of its processes has a reading of its maps.
    pub fn tree_pss(&self) -> Option<&Track> {
        self.derived(TREE_PSS)
    }

    /// The tree's RSS in each class, over the same time. It is zero where a class has no mappings.
    /// Empty if no maps were read.
    pub fn rss_by_class(&self) -> impl Iterator<Item = (&'static str, &Track)> {
        CLASSES.into_iter().filter_map(|class| Some((class, self.derived(&rss_metric(class))?)))
    }
}

impl Entity {
    /// For a `map_class` or a `mapping`, its place in [`CLASSES`]. One of a later release is `files`,
    /// which is "everything else".
    pub fn class_index(&self) -> usize {
        let class = self.attributes.bytes("class");
        CLASSES
            .iter()
            .position(|known| Some(known.as_bytes()) == class)
            .unwrap_or(CLASSES.len() - 1)
    }
}

fn rss_metric(class: &str) -> String {
    format!("{class}_rss")
}

/// A value that starts or stops counting towards a sum.
struct Step {
    time: Micros,
    /// The slice ends here, though the value holds: a reading of this very instant adds to it.
    runs_out: bool,
    /// Which sum: a place in [`CLASSES`], or the one after them for PSS.
    sum: usize,
    sign: i8,
    bytes: f64,
}

/// One sweep over all changes, since a build has thousands of processes in a slice.
pub fn tracks(slice: &Recording) -> Vec<Track> {
    let mut steps = steps(slice);
    if steps.is_empty() {
        return Vec::new();
    }
    steps.sort_unstable_by_key(|step| (step.time, step.runs_out));
    let metrics = CLASSES.map(rss_metric).into_iter().chain([TREE_PSS.to_owned()]);
    let mut tracks: Vec<_> =
        metrics.map(|it| Track::new(&it, Unit::Bytes, SeriesKind::Gauge)).collect();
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
            let piece = Piece { span, stats: Stats::level(bytes, span.length()) };
            if let Some(piece) = piece.within(&slice.window) {
                track.push(piece, 0);
            }
        }
    }
    tracks
}

fn steps(slice: &Recording) -> Vec<Step> {
    let mut steps = Vec::new();
    for class in slice.all("map_class") {
        for (sum, metric) in [(class.class_index(), "rss"), (CLASSES.len(), "pss")] {
            let pieces = class.track(metric).map_or(&[][..], Track::pieces);
            for (index, piece) in pieces.iter().enumerate() {
                let bytes = piece.stats.max;
                let runs_out = index + 1 == pieces.len() && !class.ended;
                steps.push(Step { time: piece.span.from, runs_out: false, sum, sign: 1, bytes });
                steps.push(Step { time: piece.span.to, runs_out, sum, sign: -1, bytes });
            }
        }
    }
    steps
}
