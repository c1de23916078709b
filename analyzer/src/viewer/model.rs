//! The results that the viewer shows, and the queries that keep them up to date.
//!
//! The process table reads only the segments around the cursor, so it appears at once. The overview
//! reads the whole recording, which takes seconds for a day, and the screen fills in when it is done.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rayon::ThreadPoolBuilder;
use tachograph_schema::EntityId;

use super::background::Background;
use super::viewport::Viewport;
use crate::analysis::findings::{Finding, evaluate_rules};
use crate::analysis::memory::breakdown::{MapsSnapshot, MemoryBreakdown, ProcessMemory};
use crate::analysis::process_table::{ProcessTable, RssReading};
use crate::analysis::profile::{FunctionTime, top_functions};
use crate::analysis::spikes::{Spike, find_spikes};
use crate::analysis::strip_chart::StripChart;
use crate::load::{CaptureReader, Micros, Recording, Span, WallClock};
use crate::selection::SelectedRecording;

/// The overview of a recording that is longer than an hour is downsampled to this many steps.
const OVERVIEW_STEPS: usize = 8_192;
const MAX_FULL_RESOLUTION: Micros = 3_600_000_000;
/// A chart is drawn from data with at least this many steps in each of its columns.
const STEPS_PER_COLUMN: usize = 2;
/// A chart of at most this much time is loaded by itself, without waiting for the overview.
const MAX_QUICK_CHART: Micros = 600_000_000;
/// A growing recording's overview is left alone for this many times as long as it took to load.
const OVERVIEW_REST_FACTOR: u32 = 4;

/// Counts the times that the recording has grown.
type Revision = u64;

pub struct Overview {
    recording: Recording,
    pub findings: Vec<Finding>,
    pub spikes: Vec<Spike>,
    load_time: Duration,
}

/// What is known about the time under the cursor.
pub struct Snapshot {
    pub table: ProcessTable,
    /// The mappings of the process that is open, if they had been read.
    pub memory: Option<ProcessMemory>,
    /// The functions of the process that is open, if the recording has stacks.
    pub functions: Option<Vec<FunctionTime>>,
}

#[derive(PartialEq)]
pub struct SnapshotKey {
    pub span: Span,
    pub opened: Option<EntityId>,
    revision: Revision,
}

pub struct Model {
    pub selected: Arc<SelectedRecording>,
    pub clock: WallClock,
    revision: Revision,
    overview_due: Instant,
    pub overview: Background<Revision, Arc<Overview>>,
    pub chart: Background<(Vec<Span>, Revision), StripChart>,
    pub snapshot: Background<SnapshotKey, Snapshot>,
}

/// The results that have arrived since the last update.
#[derive(Clone, Copy)]
pub struct Arrivals {
    pub snapshot: bool,
    pub any: bool,
}

impl Model {
    pub fn new(selected: SelectedRecording) -> Self {
        Model {
            clock: wall_clock(&selected),
            selected: Arc::new(selected),
            revision: 0,
            overview_due: Instant::now(),
            overview: Background::default(),
            chart: Background::default(),
            snapshot: Background::default(),
        }
    }

    /// Replaces the recording with a longer one. The old results stay until new ones arrive.
    pub fn extend(&mut self, selected: SelectedRecording) {
        self.clock = wall_clock(&selected);
        self.selected = Arc::new(selected);
        self.revision += 1;
    }

    pub fn is_loading(&self) -> bool {
        self.overview.is_running() || self.chart.is_running() || self.snapshot.is_running()
    }

    pub fn has_phases(&self) -> bool {
        self.overview.value().is_some_and(|overview| !overview.recording.markers.phases.is_empty())
    }

    pub fn spikes(&self) -> &[Spike] {
        self.overview.value().map_or(&[], |overview| &overview.spikes)
    }

    pub fn findings(&self) -> &[Finding] {
        self.overview.value().map_or(&[], |overview| &overview.findings)
    }

    /// Collects the finished queries, and starts those that the screen now needs.
    pub fn update(&mut self, viewport: &Viewport, opened: Option<EntityId>) -> Arrivals {
        let [snapshot, chart, overview] =
            [self.snapshot.collect(), self.chart.collect(), self.overview.collect()];
        if let Some(loaded) = self.overview.value().filter(|_| overview) {
            self.overview_due = Instant::now() + OVERVIEW_REST_FACTOR * loaded.load_time;
        }

        let (selected, span) = (Arc::clone(&self.selected), viewport.cursor_span());
        let key = SnapshotKey { span, opened, revision: self.revision };
        self.snapshot.request(key, move || load_snapshot(&selected, span, opened));
        self.request_chart(viewport.visible());
        // The first table does not have to share the cores with the overview.
        let is_final = self.selected.capture.has_end();
        if self.snapshot.key().is_some() && (is_final || Instant::now() >= self.overview_due) {
            let selected = Arc::clone(&self.selected);
            self.overview.request(self.revision, move || load_overview(&selected).map(Arc::new));
        }
        Arrivals { snapshot, any: snapshot || chart || overview }
    }

    fn request_chart(&mut self, steps: Vec<Span>) {
        let span = Span::new(steps[0].from, steps[steps.len() - 1].to);
        let needed_steps = STEPS_PER_COLUMN * steps.len();
        let overview_step = self.selected.window.bounds().length() / OVERVIEW_STEPS as Micros;
        if span.length() <= MAX_QUICK_CHART.max(overview_step * needed_steps as Micros) {
            let selected = Arc::clone(&self.selected);
            self.chart.request((steps.clone(), self.revision), move || {
                let window = selected.window.within(span);
                Ok(StripChart::new(&selected.capture.range(&window, needed_steps)?, steps))
            });
        } else if let Some((&revision, overview)) = self.overview.key().zip(self.overview.value()) {
            let overview = Arc::clone(overview);
            let key = (steps.clone(), revision);
            self.chart.request(key, move || Ok(StripChart::new(&overview.recording, steps)));
        }
    }
}

/// A segment that cannot be read is reported by the query that needs its samples.
fn wall_clock(selected: &SelectedRecording) -> WallClock {
    WallClock::new(selected.capture.anchors().unwrap_or_default())
}

fn load_overview(selected: &SelectedRecording) -> Result<Overview> {
    let started = Instant::now();
    let is_long = selected.window.bounds().length() > MAX_FULL_RESOLUTION;
    let steps = if is_long { OVERVIEW_STEPS } else { CaptureReader::FULL_RESOLUTION };
    // In the shared pool, the other queries would have to queue behind this one.
    ThreadPoolBuilder::new().build()?.install(|| {
        let recording = selected.capture.range(&selected.window, steps)?;
        let findings = evaluate_rules(&recording, &selected.capture.losses).findings;
        let spikes = find_spikes(&recording);
        Ok(Overview { recording, findings, spikes, load_time: started.elapsed() })
    })
}

fn load_snapshot(
    selected: &SelectedRecording,
    span: Span,
    opened: Option<EntityId>,
) -> Result<Snapshot> {
    let window = selected.window_within(span).context("the chosen phase was not running then")?;
    let recording = selected.capture.totals(&window, ProcessTable::UNUSED_METRICS)?;
    let table =
        ProcessTable::new(&selected.capture, &recording, RssReading::Peak).with_short_lived_rows();
    let Some(process) = opened.and_then(|id| table.process(id)) else {
        return Ok(Snapshot { table, memory: None, functions: None });
    };
    let stacks = recording.stacks.as_ref().filter(|stacks| stacks.were_sampled());
    let functions = stacks.map(|stacks| top_functions(stacks, &window, opened));
    let maps = MapsSnapshot { time: window.bounds().to, recording, read_at: Default::default() };
    let mut processes = MemoryBreakdown::new(&maps, &maps.recording).processes.into_iter();
    let memory = processes.find(|memory| memory.pid == process.pid);
    Ok(Snapshot { table, memory, functions })
}
