//! Replaces the tree's CPU time with that of the recorded cgroup, as the kernel counts it.
//!
//! The recorder's total for the tree misses a process that starts and ends between two samples,
//! unless its parent is in the cgroup too. The cgroup's own counter misses nothing. It is
//! substituted as a capture is loaded, so that every figure and chart has the same basis.

use tachograph_schema::catalogue::{Metric, entity, metric};

use crate::load::measurements::{Entity, Measurements};
use crate::load::stats::{Interval, TrackStats};
use crate::load::track::Track;
use crate::load::window::{Span, Window};

/// `slice` must be at full resolution.
pub fn replace_tree_cpu(slice: &mut Measurements, window: &Window) {
    let Some(cgroup) = slice.entity(entity::CGROUP).cloned() else { return };
    let Some(tree) = slice.entities.values_mut().find(|it| it.kind == entity::TREE) else { return };
    replace_track(tree, &cgroup, metric::CPU, window);
    // These two give a ratio, so both must come from the same source. Older captures lack them.
    let split = [metric::USER, metric::SYSTEM];
    if split.into_iter().all(|metric| cgroup.stats(metric).is_some()) {
        split.into_iter().for_each(|metric| replace_track(tree, &cgroup, metric, window));
    }
}

/// Keeps the tree's own readings only where the cgroup has none, as while a service restarts.
fn replace_track(tree: &mut Entity, cgroup: &Entity, metric: Metric, window: &Window) {
    let Some(of_cgroup) = cgroup.track(metric).filter(|it| it.span().is_some()) else { return };
    let Some(of_tree) = tree.tracks.iter_mut().find(|it| *it.metric == metric) else { return };
    let read = Window::new(of_cgroup.intervals().iter().map(|interval| interval.span));
    let unread = Window::new(of_tree.span()).without(&read);
    let mut intervals = of_cgroup.intervals().to_vec();
    intervals.extend(unread.spans().iter().flat_map(|&span| intervals_in(of_tree, span, window)));
    intervals.sort_by_key(|interval| (interval.span.from, interval.span.to));

    let mut merged = Track::new(metric.name(), of_tree.unit.clone(), of_tree.kind);
    merged.extend(&intervals);
    merged.gaps = std::mem::take(&mut of_tree.gaps);
    *of_tree = merged;
}

fn intervals_in(track: &Track, span: Span, window: &Window) -> impl Iterator<Item = Interval> {
    track.touching(span).iter().filter_map(move |interval| {
        let span = interval.span.intersect(span)?;
        // The interval's integral has already been clipped to the window, so its rate is used.
        let covered = window.overlap(span);
        (covered > 0)
            .then(|| Interval { span, stats: TrackStats::constant(interval.stats.mean(), covered) })
    })
}
