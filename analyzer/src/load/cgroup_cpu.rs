//! The CPU time of a recorded cgroup, as the kernel counts it.
//!
//! The recorder's total for the tree misses a process that starts and ends between two samples,
//! unless its parent is in the cgroup too. The cgroup's own counter misses nothing. It takes the
//! place of the tree's as a capture is loaded, so every figure and chart has the same basis.

use tachograph_schema::catalogue::{Metric, entity, metric};

use super::{Entity, Interval, Measurements, Span, Track, TrackStats, Window};

/// `slice` is at full resolution.
pub fn apply(slice: &mut Measurements, window: &Window) {
    let Some(cgroup) = slice.entity(entity::CGROUP).cloned() else { return };
    let Some(tree) = slice.entities.values_mut().find(|it| it.kind == entity::TREE) else { return };
    replace(tree, &cgroup, metric::CPU, window);
    // These two give a ratio, so both must come from the same source. Older captures lack them.
    let split = [metric::USER, metric::SYSTEM];
    if split.into_iter().all(|metric| cgroup.stats(metric).is_some()) {
        split.into_iter().for_each(|metric| replace(tree, &cgroup, metric, window));
    }
}

/// Keeps the tree's own readings only where the cgroup has none, as while a service restarts.
fn replace(tree: &mut Entity, cgroup: &Entity, metric: Metric, window: &Window) {
    let Some(counted) = cgroup.track(metric).filter(|it| it.span().is_some()) else { return };
    let Some(sampled) = tree.tracks.iter_mut().find(|it| *it.metric == metric) else { return };
    let read = Window::new(counted.intervals().iter().map(|piece| piece.span));
    let unread = Window::new(sampled.span()).without(&read);
    let mut pieces = counted.intervals().to_vec();
    pieces.extend(unread.spans().iter().flat_map(|&span| parts_in(sampled, span, window)));
    pieces.sort_by_key(|piece| (piece.span.from, piece.span.to));

    let mut merged = Track::new(metric.name(), sampled.unit.clone(), sampled.kind);
    pieces.into_iter().for_each(|piece| merged.push(piece, 0));
    merged.gaps = std::mem::take(&mut sampled.gaps);
    *sampled = merged;
}

fn parts_in(track: &Track, span: Span, window: &Window) -> impl Iterator<Item = Interval> {
    track.touching(span).iter().filter_map(move |piece| {
        let span = piece.span.intersect(span)?;
        // The piece's area has been narrowed to the window already, so its rate is used.
        let covered = window.overlap(span);
        (covered > 0)
            .then(|| Interval { span, stats: TrackStats::constant(piece.stats.mean(), covered) })
    })
}
