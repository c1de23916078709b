//! A phase and its runs, narrowed to a window.

use tachograph_schema::Stamp;

use crate::load::{Micros, Span, Window};

#[derive(Clone, Debug, Default)]
pub struct Phase {
    /// In order of their starts, and never none. They may overlap.
    pub runs: Vec<PhaseRun>,
    /// When any of them was under way, within the window that was asked for.
    pub window: Window,
    /// Whether its CPU time comes from `cpu=`, which every run that ended must have at both ends.
    /// Runs outside the window count too, so that every window has the same basis.
    pub has_writer_cpu: bool,
    /// The rise of `cpu=` in the window, in microseconds. A run that the window cuts gives its
    /// share by time. An open run gives nothing, so this is `None` if all of them are open.
    pub writer_cpu_us: Option<f64>,
    /// `None` where it would equal `window`.
    uncut: Option<Window>,
}

impl Phase {
    /// When any run was under way, before the window or the end of the run cut it.
    pub(in crate::load) fn uncut(&self) -> &Window {
        self.uncut.as_ref().unwrap_or(&self.window)
    }
}

/// A phase from one `begin` to its `end`.
#[derive(Clone, Copy, Debug)]
pub struct PhaseRun {
    /// Cut to the first and last instants of the window.
    pub span: Span,
    /// Its end was never seen, so it ends where the capture does, or where some was lost.
    pub is_open: bool,
    /// Part of it lies outside the window.
    pub is_clipped: bool,
    /// The less exact of its two times.
    pub stamp: Stamp,
    /// An index into the markers' ids, and past their end for none.
    pub(super) id: u32,
    /// Negative if it is not known. Runs come by the million, so an `Option` would weigh.
    pub(super) cpu_us: i64,
}

impl PhaseRun {
    /// What the writer's own CPU clock gained over the whole run.
    pub fn cpu(&self) -> Option<Micros> {
        (self.cpu_us >= 0).then_some(self.cpu_us)
    }
}

/// Gathers all of a capture's runs of one phase.
#[derive(Default)]
pub(super) struct PhaseBuilder {
    runs: Vec<PhaseRun>,
    /// The whole span of each run that `runs` holds only in part, or not at all.
    cut_spans: Vec<Span>,
    has_ended_run: bool,
    lacks_cpu: bool,
    writer_cpu_us: Option<f64>,
}

impl PhaseBuilder {
    /// Returns what the window holds of the run. `end` is the end of the recording: a marker can
    /// be read, and so stamped, after that.
    pub fn add(&mut self, run: PhaseRun, window: &Window, end: Micros) -> Option<&mut PhaseRun> {
        self.has_ended_run |= !run.is_open;
        self.lacks_cpu |= !run.is_open && run.cpu().is_none();
        let span = Span::new(run.span.from.min(end), run.span.to.min(end));
        let (inside, length) = (window.overlap(span), span.length());
        // What a run holds after the end belongs to the instant of the end.
        let is_in = inside > 0 || ((length == 0 || span != run.span) && window.contains(span.to));
        let cut = inside < length;
        if !is_in || cut || span != run.span {
            self.cut_spans.push(run.span);
        }
        let span = span.intersect(window.bounds()).filter(|_| is_in)?;
        if let Some(cpu_us) = run.cpu() {
            let share = if cut { inside as f64 / length as f64 } else { 1.0 };
            *self.writer_cpu_us.get_or_insert(0.0) += share * cpu_us as f64;
        }
        Some(self.runs.push_mut(PhaseRun { span, is_clipped: cut, ..run }))
    }

    /// When each run began, inside the window or not.
    pub fn starts(&self) -> impl Iterator<Item = Micros> {
        let whole = self.runs.iter().filter(|run| !run.is_clipped).map(|run| run.span.from);
        whole.chain(self.cut_spans.iter().map(|span| span.from))
    }

    /// `None` if no run is in the window.
    pub fn finish(self, window: &Window) -> Option<Phase> {
        let PhaseBuilder { mut runs, mut cut_spans, writer_cpu_us, .. } = self;
        runs.first()?;
        runs.sort_unstable_by_key(|run| (run.span.from, -run.span.to, run.id));
        let held = Window::new(runs.iter().map(|run| run.span));
        let window = held.clone().intersect(window).closed_unless_continued_by(&cut_spans);
        let uncut = (!cut_spans.is_empty()).then(|| {
            cut_spans.extend(held.spans());
            Window::new(cut_spans)
        });
        let has_writer_cpu = self.has_ended_run && !self.lacks_cpu;
        Some(Phase { runs, window, has_writer_cpu, writer_cpu_us, uncut })
    }
}
