//! What tracks did during each phase. It is worked out slice by slice, since a phase may be far
//! briefer than the steps of a thinned track.

use super::{Markers, Micros, Piece, Recording, Span, Stats, Track, Window};

/// The kinds of entity whose tracks are measured, besides the derived ones.
const KINDS: [&str; 5] = ["tree", "npu_core", "thermal", "clock", "sensor"];

/// `slice` is at full resolution.
pub fn measure(slice: &mut Recording, markers: &Markers) {
    for entity in slice.entities.values_mut().filter(|it| KINDS.contains(&it.kind.as_str())) {
        for track in &mut entity.tracks {
            match (entity.kind.as_str(), &*track.metric) {
                ("tree", "rss") => measure_track(track, markers, &slice.sample_times),
                ("tree", "cpu") => measure_track(track, markers, &[]),
                ("tree", _) => {}
                _ => measure_track(track, markers, &[]),
            }
        }
    }
    slice.derived.iter_mut().for_each(|track| measure_track(track, markers, &[]));
}

/// A span that holds any of `samples` goes by those alone. Otherwise a phase would be charged
/// with memory that was freed just before it began.
fn measure_track(track: &mut Track, markers: &Markers, samples: &[Micros]) {
    let Some(known) = track.span() else { return };
    let in_phase = |window: &Window| -> Option<Stats> {
        let spans = window.touching(known);
        if samples.is_empty() && spans.len() > track.pieces().len() {
            let part = |piece: &Piece| {
                share(piece, window.overlap(piece.span), || window.contains(piece.span.from))
            };
            return track.pieces().iter().filter_map(part).sum();
        }
        let parts = spans.iter().flat_map(|&span| {
            let sampled = samples.get(samples.partition_point(|&time| time < span.from));
            let from = sampled.copied().filter(|&time| time < span.to).unwrap_or(span.from);
            let span = Span::new(from, span.to);
            track.touching(span).iter().filter_map(move |piece| {
                share(piece, piece.span.intersect(span)?.length(), || true)
            })
        });
        parts.sum()
    };
    let phases = markers.phases.values().enumerate();
    track.by_phase = phases.filter_map(|(at, it)| Some((at, in_phase(&it.window)?))).collect();
}

/// This goes by the piece's level or rate: its area may be that of a narrower window already.
fn share(piece: &Piece, overlap: Micros, holds_instant: impl FnOnce() -> bool) -> Option<Stats> {
    match piece.span.length() {
        0 => holds_instant().then_some(piece.stats),
        _ => (overlap > 0).then(|| Stats::level(piece.stats.mean(), overlap)),
    }
}
