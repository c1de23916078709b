//! A phase and its runs, clipped to a window.

use tachograph_schema::Stamp;

use crate::load::window::{Micros, Span, Window};

/// The runs of one named phase that are in a window.
#[derive(Clone, Debug, Default)]
pub struct Phase {
    /// The runs in order of their starts. There is at least one, and they may overlap.
    pub runs: Vec<PhaseRun>,
    /// When any run was in progress, within the window that was asked for.
    pub window: Window,
    /// Whether the phase's CPU time comes from `cpu=`, which every run that ended must have at both
    /// ends. Runs outside the window count too, so that every window has the same basis.
    pub has_writer_cpu: bool,
    /// The increase of `cpu=` in the window, in microseconds. A clipped run contributes in
    /// proportion to its time in the window. An open run contributes nothing, so this is `None` if
    /// all runs are open.
    pub writer_cpu_us: Option<f64>,
    /// This is `None` if it would equal `window`.
    unclipped: Option<Window>,
}

impl Phase {
    /// When any run was in progress, before clipping to the window or to the end of the run.
    pub(in crate::load) fn unclipped(&self) -> &Window {
        self.unclipped.as_ref().unwrap_or(&self.window)
    }
}

/// One run of a phase, from a `begin` marker to its `end`.
#[derive(Clone, Copy, Debug)]
pub struct PhaseRun {
    /// The run's span, clipped to the bounds of the window.
    pub span: Span,
    /// Whether the `end` was never seen. Such a run ends where the capture ends or where data was
    /// lost.
    pub is_open: bool,
    /// Whether part of the run lies outside the window.
    pub is_clipped: bool,
    /// The source of the less exact of the run's two times.
    pub stamp: Stamp,
    /// An index into the markers' ids. It is past their end if the run has no id and no tid.
    pub(super) id: u32,
    /// This is negative if it is unknown. Runs can number millions, and an `Option` would make each
    /// larger.
    pub(super) cpu_us: i64,
}

impl PhaseRun {
    /// How far the program's own CPU clock advanced over the whole run.
    pub fn cpu(&self) -> Option<Micros> {
        (self.cpu_us >= 0).then_some(self.cpu_us)
    }
}

/// Clips all of a capture's runs of one phase to a window.
#[derive(Default)]
pub(super) struct PhaseBuilder {
    /// The first `kept` runs have been clipped and are in the window. Those from `next` on have not
    /// been examined yet. Runs can number millions, so they are filtered in place.
    runs: Vec<PhaseRun>,
    kept: usize,
    next: usize,
    /// The whole span of each run that is partly or entirely outside the window.
    clipped_spans: Vec<Span>,
    has_ended_run: bool,
    lacks_cpu: bool,
    writer_cpu_us: Option<f64>,
}

impl PhaseBuilder {
    pub fn new(runs: Vec<PhaseRun>) -> Self {
        PhaseBuilder { runs, ..PhaseBuilder::default() }
    }

    /// Clips the next run, and returns it if it is in the window. `end` is the end of the
    /// recording. A marker can be read after that, and then has a later time.
    pub fn clip_next_run(&mut self, window: &Window, end: Micros) -> Option<&mut PhaseRun> {
        let run = self.runs[self.next];
        self.next += 1;
        self.has_ended_run |= !run.is_open;
        self.lacks_cpu |= !run.is_open && run.cpu().is_none();
        let span = Span::new(run.span.from.min(end), run.span.to.min(end));
        let (inside, length) = (window.overlap(span), span.length());
        // The part of a run that is after the end belongs to the instant of the end.
        let is_in_window =
            inside > 0 || ((length == 0 || span != run.span) && window.contains(span.to));
        let is_clipped = inside < length;
        if !is_in_window || is_clipped || span != run.span {
            self.clipped_spans.push(run.span);
        }
        let span = span.intersect(window.bounds()).filter(|_| is_in_window)?;
        if let Some(cpu_us) = run.cpu() {
            let share = if is_clipped { inside as f64 / length as f64 } else { 1.0 };
            *self.writer_cpu_us.get_or_insert(0.0) += share * cpu_us as f64;
        }
        let slot = &mut self.runs[self.kept];
        self.kept += 1;
        *slot = PhaseRun { span, is_clipped, ..run };
        Some(slot)
    }

    /// When each run began, whether or not it is in the window.
    pub fn starts(&self) -> impl Iterator<Item = Micros> {
        let whole =
            self.runs[..self.kept].iter().filter(|run| !run.is_clipped).map(|run| run.span.from);
        whole.chain(self.clipped_spans.iter().map(|span| span.from))
    }

    /// Returns `None` if no run is in the window.
    pub fn finish(self, window: &Window) -> Option<Phase> {
        let PhaseBuilder { mut runs, mut clipped_spans, writer_cpu_us, .. } = self;
        runs.truncate(self.kept);
        runs.shrink_to_fit();
        runs.first()?;
        runs.sort_unstable_by_key(|run| (run.span.from, -run.span.to, run.id));
        let running = Window::new(runs.iter().map(|run| run.span));
        let window =
            running.clone().intersect(window).inclusive_unless_continued_by(&clipped_spans);
        let unclipped = (!clipped_spans.is_empty()).then(|| {
            clipped_spans.extend(running.spans());
            Window::new(clipped_spans)
        });
        let has_writer_cpu = self.has_ended_run && !self.lacks_cpu;
        Some(Phase { runs, window, has_writer_cpu, writer_cpu_us, unclipped })
    }
}
