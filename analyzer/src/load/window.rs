//! Stretches of a recording's time.

/// Microseconds. As a time, since the recording started.
pub type Micros = i64;

pub fn seconds(time: Micros) -> f64 {
    time as f64 / 1e6
}

/// Saturates well inside the range of the type, so that times can be added without care.
pub fn micros(seconds: f64) -> Micros {
    ((seconds * 1e6).round() as Micros).clamp(-(1 << 58), 1 << 58)
}

/// From one time to another, which may be the same.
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

    /// What both share, even if that is one instant.
    pub fn intersect(self, other: Span) -> Option<Span> {
        let (from, to) = (self.from.max(other.from), self.to.min(other.to));
        (from <= to).then_some(Span { from, to })
    }

    /// This many equal parts.
    pub fn split(self, parts: usize) -> Vec<Span> {
        let edge = |part| self.from + (self.length() as i128 * part as i128 / parts as i128) as i64;
        (0..parts).map(|part| Span::new(edge(part), edge(part + 1))).collect()
    }
}

/// The time that a command was asked about: one span, or each repeat of a phase.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    /// In order, and apart.
    spans: Vec<Span>,
    /// The length of all spans before each.
    before: Vec<Micros>,
    /// Where `--from` and `--to` cut into the recording. The instant of `cut_to` is left out, so
    /// that what happened then is in just one of the two windows that meet there.
    cut_from: Option<Micros>,
    cut_to: Option<Micros>,
}

impl From<Span> for Window {
    fn from(span: Span) -> Self {
        Window::new([span])
    }
}

impl Window {
    /// The union of spans, in any order.
    pub fn new(spans: impl IntoIterator<Item = Span>) -> Self {
        let mut spans: Vec<Span> = spans.into_iter().collect();
        spans.sort_unstable_by_key(|span| span.from);
        spans.dedup_by(|next, kept| {
            let joins = next.from <= kept.to;
            if joins {
                kept.to = kept.to.max(next.to);
            }
            joins
        });
        let running =
            |sum: &mut Micros, span: &Span| Some(std::mem::replace(sum, *sum + span.length()));
        let before = spans.iter().scan(0, running).collect();
        Window { spans, before, cut_from: None, cut_to: None }
    }

    /// The part of the time that a recording covers which was asked for.
    pub fn clipped(covered: Span, asked: Span) -> Option<Self> {
        let span = covered.intersect(asked)?;
        Some(Window {
            cut_from: (span.from > covered.from).then_some(span.from),
            cut_to: (span.to < covered.to).then_some(span.to),
            ..span.into()
        })
    }

    /// The window, with the rest of the recording added at each end where it was cut.
    pub(super) fn continued_past_cuts(&self, covered: Span) -> Window {
        let Span { from, to } = self.bounds();
        let before = (self.cut_from == Some(from)).then(|| Span::new(covered.from, from));
        let after = (self.cut_to == Some(to)).then(|| Span::new(to, covered.to));
        Window::new(before.into_iter().chain(self.spans.iter().copied()).chain(after))
    }

    /// Keeps the instant of `--to` unless one of `runs` is in the window that starts there. A run
    /// that ends at that instant is only in this window, so the instant must be too.
    pub(super) fn closed_unless_continued_by(mut self, runs: &[Span]) -> Window {
        let continues = |run: &Span, cut| run.from == cut || (run.from..run.to).contains(&cut);
        self.cut_to = self.cut_to.filter(|&cut| runs.iter().any(|run| continues(run, cut)));
        self
    }

    /// The time that is in any of them.
    pub fn union(windows: impl IntoIterator<Item = Window>) -> Self {
        Window::new(windows.into_iter().flat_map(|window| window.spans))
    }

    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// From its first instant to its last.
    pub fn bounds(&self) -> Span {
        match (self.spans.first(), self.spans.last()) {
            (Some(first), Some(last)) => Span::new(first.from, last.to),
            _ => Span::default(),
        }
    }

    /// The time inside it.
    pub fn length(&self) -> Micros {
        self.length_until(Micros::MAX)
    }

    /// How much of a span is inside it.
    pub fn overlap(&self, span: Span) -> Micros {
        self.length_until(span.to) - self.length_until(span.from)
    }

    pub fn contains(&self, time: Micros) -> bool {
        self.cut_to != Some(time) && self.touches(Span::new(time, time))
    }

    pub fn touches(&self, span: Span) -> bool {
        !self.touching(span).is_empty()
    }

    /// The part of it that is inside a span.
    pub fn within(&self, span: Span) -> Window {
        Window::new(self.touching(span).iter().filter_map(|own| own.intersect(span)))
            .with_cuts_of(self)
    }

    /// The time that is in both.
    pub fn intersect(self, other: &Window) -> Window {
        if other.overlap(self.bounds()) == self.bounds().length() && other.touches(self.bounds()) {
            return self.with_cuts_of(other);
        }
        let parts =
            |&span: &Span| other.touching(span).iter().filter_map(move |it| it.intersect(span));
        Window::new(self.spans.iter().flat_map(parts)).with_cuts_of(&self).with_cuts_of(other)
    }

    /// The time that is in it and not in the other.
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

    fn with_cuts_of(mut self, other: &Window) -> Window {
        self.cut_from = self.cut_from.or(other.cut_from);
        self.cut_to = self.cut_to.or(other.cut_to);
        self
    }

    fn length_until(&self, time: Micros) -> Micros {
        let Some(last) = self.spans.partition_point(|span| span.from <= time).checked_sub(1) else {
            return 0;
        };
        self.before[last] + time.min(self.spans[last].to) - self.spans[last].from
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn taking_time_away_leaves_the_rest() {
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
