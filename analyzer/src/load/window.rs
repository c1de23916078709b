//! Times, spans of time, and windows made of several spans.

/// A duration in microseconds, or a time in microseconds since the recording started.
pub type Micros = i64;

pub fn seconds(time: Micros) -> f64 {
    time as f64 / 1e6
}

/// Converts seconds to microseconds. The result saturates well inside the range of the type, so
/// that adding times cannot overflow.
pub fn micros(seconds: f64) -> Micros {
    ((seconds * 1e6).round() as Micros).clamp(-(1 << 58), 1 << 58)
}

/// A span of time. Both ends are included, and they may be equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub from: Micros,
    pub to: Micros,
}

impl Span {
    pub fn new(from: Micros, to: Micros) -> Self {
        Span { from, to: to.max(from) }
    }

    pub fn length(self) -> Micros {
        self.to - self.from
    }

    pub fn contains(self, time: Micros) -> bool {
        (self.from..=self.to).contains(&time)
    }

    /// The time that is in both spans, even if that is a single instant.
    pub fn intersect(self, other: Span) -> Option<Span> {
        let (from, to) = (self.from.max(other.from), self.to.min(other.to));
        (from <= to).then_some(Span { from, to })
    }

    /// Divides the span into this many equal parts.
    pub fn split(self, parts: usize) -> Vec<Span> {
        let edge = |part| self.from + (self.length() as i128 * part as i128 / parts as i128) as i64;
        (0..parts).map(|part| Span::new(edge(part), edge(part + 1))).collect()
    }
}

/// A set of spans, such as the time that a command was asked about: one range, or every run of a
/// phase.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    /// The spans are in order, and neither overlap nor touch.
    spans: Vec<Span>,
    /// For each span, the total length of the spans before it.
    length_before: Vec<Micros>,
    /// Where `--from` and `--to` clip the recording. The instant `clipped_to` is excluded, so that
    /// whatever happened then is in only one of the two windows that meet there.
    clipped_from: Option<Micros>,
    clipped_to: Option<Micros>,
}

impl From<Span> for Window {
    fn from(span: Span) -> Self {
        Window::new([span])
    }
}

impl Window {
    /// The union of spans, which may be in any order.
    pub fn new(spans: impl IntoIterator<Item = Span>) -> Self {
        let mut spans: Vec<Span> = spans.into_iter().collect();
        spans.sort_unstable_by_key(|span| span.from);
        spans.dedup_by(|next, kept| {
            let overlaps = next.from <= kept.to;
            if overlaps {
                kept.to = kept.to.max(next.to);
            }
            overlaps
        });
        let running_total =
            |sum: &mut Micros, span: &Span| Some(std::mem::replace(sum, *sum + span.length()));
        let length_before = spans.iter().scan(0, running_total).collect();
        Window { spans, length_before, clipped_from: None, clipped_to: None }
    }

    /// The part of the `covered` time that was `asked` for, or `None` if there is no such part.
    pub fn clipped(covered: Span, asked: Span) -> Option<Self> {
        let span = covered.intersect(asked)?;
        Some(Window {
            clipped_from: (span.from > covered.from).then_some(span.from),
            clipped_to: (span.to < covered.to).then_some(span.to),
            ..span.into()
        })
    }

    /// Extends each clipped end of the window to that end of the `covered` time.
    pub(super) fn extended_past_clips(&self, covered: Span) -> Window {
        let Span { from, to } = self.bounds();
        let before = (self.clipped_from == Some(from)).then(|| Span::new(covered.from, from));
        let after = (self.clipped_to == Some(to)).then(|| Span::new(to, covered.to));
        Window::new(before.into_iter().chain(self.spans.iter().copied()).chain(after))
    }

    /// Includes the instant of `--to`, unless one of `runs` is in the window that starts there. A
    /// run that ends at that instant is only in this window, so the instant must be too.
    pub(super) fn inclusive_unless_continued_by(mut self, runs: &[Span]) -> Window {
        let continues = |run: &Span, cut| run.from == cut || (run.from..run.to).contains(&cut);
        self.clipped_to = self.clipped_to.filter(|&cut| runs.iter().any(|run| continues(run, cut)));
        self
    }

    /// The time that is in any of the windows.
    pub fn union(windows: impl IntoIterator<Item = Window>) -> Self {
        Window::new(windows.into_iter().flat_map(|window| window.spans))
    }

    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The span from the window's first instant to its last.
    pub fn bounds(&self) -> Span {
        match (self.spans.first(), self.spans.last()) {
            (Some(first), Some(last)) => Span::new(first.from, last.to),
            _ => Span::default(),
        }
    }

    /// The total length of the spans.
    pub fn length(&self) -> Micros {
        self.length_until(Micros::MAX)
    }

    /// How much of a span is inside the window.
    pub fn overlap(&self, span: Span) -> Micros {
        self.length_until(span.to) - self.length_until(span.from)
    }

    /// A quick test for the usual case, in which nothing of `span` is clipped, not even its end.
    #[inline]
    pub(super) fn is_one_span_around(&self, span: Span) -> bool {
        matches!(self.spans[..], [only] if only.from <= span.from && span.to < only.to)
    }

    pub fn contains(&self, time: Micros) -> bool {
        self.clipped_to != Some(time) && self.touches(Span::new(time, time))
    }

    pub fn touches(&self, span: Span) -> bool {
        !self.touching(span).is_empty()
    }

    /// The part of the window that is inside a span.
    pub fn within(&self, span: Span) -> Window {
        Window::new(self.touching(span).iter().filter_map(|own| own.intersect(span)))
            .with_clips_of(self)
    }

    /// The time that is in both windows.
    pub fn intersect(self, other: &Window) -> Window {
        if other.overlap(self.bounds()) == self.bounds().length() && other.touches(self.bounds()) {
            return self.with_clips_of(other);
        }
        let parts =
            |&span: &Span| other.touching(span).iter().filter_map(move |it| it.intersect(span));
        Window::new(self.spans.iter().flat_map(parts)).with_clips_of(&self).with_clips_of(other)
    }

    /// The time that is in this window and not in the other.
    pub fn without(&self, other: &Window) -> Window {
        let mut left = Vec::new();
        for &span in &self.spans {
            let mut from = span.from;
            for hole in other.touching(span) {
                left.push(Span::new(from, hole.from));
                from = hole.to;
            }
            left.push(Span::new(from, span.to));
        }
        Window::new(left.into_iter().filter(|span| span.length() > 0))
    }

    pub(super) fn touching(&self, span: Span) -> &[Span] {
        let first = self.spans.partition_point(|own| own.to < span.from);
        let end = self.spans.partition_point(|own| own.from <= span.to);
        &self.spans[first..end.max(first)]
    }

    fn with_clips_of(mut self, other: &Window) -> Window {
        self.clipped_from = self.clipped_from.or(other.clipped_from);
        self.clipped_to = self.clipped_to.or(other.clipped_to);
        self
    }

    fn length_until(&self, time: Micros) -> Micros {
        let Some(last) = self.spans.partition_point(|span| span.from <= time).checked_sub(1) else {
            return 0;
        };
        self.length_before[last] + time.min(self.spans[last].to) - self.spans[last].from
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subtracting_a_window_leaves_the_rest() {
        let window = Window::new([Span::new(0, 20), Span::new(50, 60)]);
        let holes = Window::new([Span::new(5, 10), Span::new(15, 55), Span::new(60, 70)]);
        let left = [Span::new(0, 5), Span::new(10, 15), Span::new(55, 60)];
        assert_eq!(window.without(&holes).spans(), left);
    }

    #[test]
    fn time_in_overlapping_spans_counts_once() {
        let window = Window::new([Span::new(50, 60), Span::new(0, 10), Span::new(5, 20)]);
        assert_eq!(window.spans(), [Span::new(0, 20), Span::new(50, 60)]);
        assert_eq!(window.length(), 30);
        assert_eq!(window.overlap(Span::new(15, 52)), 7);
        assert!(window.contains(20) && !window.contains(21));
        assert_eq!(
            window.within(Span::new(18, 55)).spans(),
            [Span::new(18, 20), Span::new(50, 55)]
        );
    }
}
