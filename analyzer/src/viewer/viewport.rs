//! The part of a recording that the timeline shows, and the cursor in it.
//!
//! The recording is divided into columns of equal length, except that the last also takes the
//! remainder. The screen shows a run of those columns, and the cursor is in one of them.

use crate::load::{Micros, Span};

const SECOND: Micros = 1_000_000;
const MINUTE: Micros = 60 * SECOND;
const HOUR: Micros = 60 * MINUTE;

/// The lengths of a column, other than the one that fits the whole recording on the screen.
#[rustfmt::skip]
const ZOOM_LEVELS: [Micros; 18] = [
    SECOND / 10, SECOND / 5, SECOND / 2, SECOND, 2 * SECOND, 5 * SECOND, 10 * SECOND, 30 * SECOND,
    MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR, 6 * HOUR, 12 * HOUR,
    24 * HOUR,
];

#[derive(Clone, Copy, Debug)]
pub struct Viewport {
    bounds: Span,
    /// How many columns fit on the screen.
    width: i64,
    /// The length of a column. `None` fits the whole recording on the screen.
    zoom: Option<Micros>,
    cursor: Micros,
    /// The first column on the screen.
    first: i64,
}

impl Viewport {
    /// Shows the whole of `bounds`, with the cursor at the start.
    pub fn new(bounds: Span, width: usize) -> Self {
        Viewport { bounds, width: width.max(1) as i64, zoom: None, cursor: bounds.from, first: 0 }
    }

    /// Shows the end of `bounds` at a second a column, however short the recording is so far.
    pub fn live(bounds: Span, width: usize) -> Self {
        let mut viewport = Viewport { zoom: Some(SECOND), ..Viewport::new(bounds, width) };
        viewport.move_to(bounds.to);
        viewport
    }

    pub fn bounds(&self) -> Span {
        self.bounds
    }

    pub fn cursor(&self) -> Micros {
        self.cursor
    }

    pub fn cursor_span(&self) -> Span {
        self.column(self.cursor_column())
    }

    /// The spans of the columns on the screen.
    pub fn visible(&self) -> Vec<Span> {
        let end = self.column_count().min(self.first + self.width);
        (self.first..end).map(|index| self.column(index)).collect()
    }

    pub fn is_at_end(&self) -> bool {
        self.cursor_column() == self.column_count() - 1
    }

    pub fn set_width(&mut self, width: usize) {
        self.width = width.max(1) as i64;
        self.scroll_to_cursor();
    }

    pub fn set_bounds(&mut self, bounds: Span) {
        self.bounds = bounds;
        self.move_to(self.cursor);
    }

    pub fn move_to(&mut self, time: Micros) {
        self.cursor = time.clamp(self.bounds.from, self.bounds.to);
        self.scroll_to_cursor();
    }

    /// Moves the cursor by this many columns, to the middle of one.
    pub fn step(&mut self, columns: i64) {
        let span = self.column((self.cursor_column() + columns).clamp(0, self.column_count() - 1));
        self.move_to(span.from.midpoint(span.to));
    }

    /// Centres the screen on a time, and zooms in until a column is at most `max_length`.
    pub fn jump_to(&mut self, time: Micros, max_length: Micros) {
        if self.column_length() > max_length {
            self.zoom = ZOOM_LEVELS.into_iter().rfind(|&level| level <= max_length).or(self.zoom);
        }
        self.move_to(time);
        self.first = self.cursor_column() - self.width / 2;
        self.scroll_to_cursor();
    }

    /// A level that is only slightly closer is skipped.
    pub fn zoom_in(&mut self) {
        let max_length = self.column_length() / 3 * 2;
        if let Some(level) = ZOOM_LEVELS.into_iter().rfind(|&level| level <= max_length) {
            self.set_zoom(Some(level));
        }
    }

    pub fn zoom_out(&mut self) {
        let (length, fitting) = (self.column_length(), self.fitting_length());
        if length < fitting {
            self.set_zoom(ZOOM_LEVELS.into_iter().find(|&level| length < level && level < fitting));
        }
    }

    pub fn show_all(&mut self) {
        self.set_zoom(None);
    }

    /// The cursor keeps its time, and its place on the screen where that is possible.
    fn set_zoom(&mut self, zoom: Option<Micros>) {
        let offset = self.cursor_column() - self.first;
        self.zoom = zoom;
        self.first = self.cursor_column() - offset;
        self.scroll_to_cursor();
    }

    /// A cursor that has left the screen is put in its middle.
    fn scroll_to_cursor(&mut self) {
        let cursor = self.cursor_column();
        if !(self.first..self.first + self.width).contains(&cursor) {
            self.first = cursor - self.width / 2;
        }
        self.first = self.first.min(self.column_count() - self.width).max(0);
    }

    fn fitting_length(&self) -> Micros {
        (self.bounds.length() / self.width).max(ZOOM_LEVELS[0])
    }

    fn column_length(&self) -> Micros {
        self.zoom.unwrap_or_else(|| self.fitting_length())
    }

    fn column_count(&self) -> i64 {
        let max_count = if self.zoom.is_some() { i64::MAX } else { self.width };
        (self.bounds.length() / self.column_length()).clamp(1, max_count)
    }

    fn cursor_column(&self) -> i64 {
        ((self.cursor - self.bounds.from) / self.column_length()).min(self.column_count() - 1)
    }

    fn column(&self, index: i64) -> Span {
        let from = self.bounds.from + index * self.column_length();
        let is_last = index == self.column_count() - 1;
        Span::new(from, if is_last { self.bounds.to } else { from + self.column_length() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn zooming_keeps_the_cursor_in_its_place() {
        let mut viewport = Viewport::new(Span::new(0, 1000 * SECOND), 50);
        viewport.step(10);
        assert_eq!(viewport.cursor_span(), Span::new(200 * SECOND, 220 * SECOND));
        viewport.zoom_in();
        assert_eq!(viewport.cursor_span(), Span::new(210 * SECOND, 220 * SECOND));
        assert_eq!(viewport.visible()[10], viewport.cursor_span());
        viewport.zoom_out();
        assert_eq!(viewport.cursor_span(), Span::new(200 * SECOND, 220 * SECOND));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_cursor_is_always_on_the_screen(
            length in prop_oneof![0..100i64, 0..100 * HOUR],
            actions in vec((0..7, -200..200i64), 0..40),
        ) {
            let mut viewport = Viewport::new(Span::new(5, 5 + length), 55);
            for (action, amount) in actions {
                match action {
                    0 => viewport.step(amount),
                    1 => viewport.zoom_in(),
                    2 => viewport.zoom_out(),
                    3 => viewport.show_all(),
                    4 => viewport.set_width(amount.unsigned_abs() as usize),
                    5 => viewport.jump_to(amount * MINUTE, SECOND),
                    _ => viewport.set_bounds(Span::new(amount.abs(), length + amount * HOUR)),
                }
                let visible = viewport.visible();
                prop_assert!(visible.len() as i64 <= viewport.width);
                prop_assert!(visible.contains(&viewport.cursor_span()));
                prop_assert!(viewport.cursor_span().contains(viewport.cursor()));
                prop_assert!(visible.array_windows().all(|[a, b]| a.to == b.from));
            }
        }
    }
}
