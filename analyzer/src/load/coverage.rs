//! Which parts of a capture say something about a span of time.
//!
//! What a counter counted is stored with the reading that ends the count. That is usually in the
//! next part at the latest, but after a long gap it can be in any later one.

use tachograph_schema::{Series, SeriesKind};

use super::{Capture, Micros, Span};

impl Capture {
    /// Their indexes, in order.
    pub(super) fn parts_for(&self, span: Span) -> Vec<usize> {
        let last = self.parts.len() - 1;
        let next = self.next_part_after(span);
        let mut parts: Vec<usize> = (self.first_part_for(span)..=next).collect();
        if next < last {
            let unread = |index| (index, self.unread_counters(index, span.to));
            let first = unread(next);
            if first.1 > 0 {
                // Nothing follows the last part, so it must be read if any counter is left.
                self.find_gap_ends(first, (last + 1, 0), span.to, &mut parts);
            }
        }
        parts
    }

    pub(super) fn first_part_for(&self, span: Span) -> usize {
        self.parts.partition_point(|part| part.span.to < span.from)
    }

    /// Or the last part, if none starts after the span.
    pub(super) fn next_part_after(&self, span: Span) -> usize {
        self.parts.partition_point(|part| part.span.from <= span.to).min(self.parts.len() - 1)
    }

    /// How many counters, as a part starts, have not been read since before a time. This never
    /// rises from one part to the next.
    fn unread_counters(&self, index: usize, since: Micros) -> usize {
        // A part that cannot be decoded is reported when it is read for its samples.
        let Ok(segment) = self.parts[index].decode() else { return 0 };
        let is_unread = |series: &&Series| {
            series.kind == SeriesKind::Counter
                && series.latest.is_some_and(|latest| latest.time_us - segment.start_us < since)
        };
        segment.series.iter().filter(is_unread).count()
    }

    /// Adds the parts in which the number of unread counters falls, by bisection between two
    /// parts whose numbers are known. A counter that is never read again costs little this way.
    fn find_gap_ends(
        &self,
        (low, at_low): (usize, usize),
        (high, at_high): (usize, usize),
        since: Micros,
        parts: &mut Vec<usize>,
    ) {
        if at_low <= at_high {
            return;
        }
        if high - low > 1 {
            let middle = low.midpoint(high);
            let middle = (middle, self.unread_counters(middle, since));
            self.find_gap_ends((low, at_low), middle, since, parts);
            return self.find_gap_ends(middle, (high, at_high), since, parts);
        }
        // If the gap ended in chunks that were lost, the part after them restates the count.
        let follows_loss = self.parts.get(high).is_some_and(|part| part.follows_loss);
        for index in [low].into_iter().chain(follows_loss.then_some(high)) {
            if parts.last() < Some(&index) {
                parts.push(index);
            }
        }
    }
}
