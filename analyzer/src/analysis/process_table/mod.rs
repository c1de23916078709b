//! What each process and thread did at a moment or over a span, for `tacho top` and `tacho view`.
//! These structs are the output of `top --format json`, so their fields must not be renamed.

mod order;
mod states;

use serde::Serialize;
use tachograph_schema::EntityId;
use tachograph_schema::catalogue::{Metric, entity, metric};

pub use self::order::{SortKey, TreeRow};
pub use self::states::{StateTime, ThreadState};
use super::derived::{round_decimals, round_to_int};
use super::summary::system::SystemSummary;
use super::summary::tasks::{self, CpuSummary, ProcessSummary};
use super::summary::threads::{BlockedSeconds, ThreadSummary, ThreadTotals, add_known};
use crate::load::{Capture, Entity, Micros, Recording, Span, Track, seconds};

/// Rates need some length of time, so a moment stands for this much time before it.
const MOMENT_LENGTH: Micros = 1_000_000;
/// Short-lived processes that used less than these are not worth mentioning.
pub const MIN_SHORT_LIVED_PCT: f64 = 0.5;
const MIN_SHORT_LIVED_BYTES: i64 = 1 << 16;

/// The span that the table of a moment covers. It ends at `time`, unless that is too near the start
/// of the `recorded` time.
pub fn moment_span(time: Micros, recorded: Span) -> Span {
    let from = (time - MOMENT_LENGTH).max(recorded.from);
    Span::new(from, (from + MOMENT_LENGTH).min(recorded.to))
}

/// Which of a process's RSS readings a table shows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RssReading {
    Last,
    Peak,
}

/// In every percentage, 100 is one core or one thread for the whole of the table's time.
#[derive(Debug, Serialize)]
pub struct ProcessTable {
    pub from_s: f64,
    pub to_s: f64,
    /// With `--phase`, only the time inside the phase counts.
    pub duration_s: f64,
    /// The planned time between samples. Rates are averages over at least this long.
    pub interval_s: Option<f64>,
    /// The time in which samples were lost or not taken. Counters are spread evenly over such a gap.
    pub unsampled_s: Option<f64>,
    pub simulated: bool,
    /// The value of `--process`.
    pub process: Option<String>,
    pub rss_reading: RssReading,
    /// The CPU use of all processes, including `unseen_cpu_pct`.
    pub cpu_pct: Option<f64>,
    /// The CPU use of processes that started and exited between two samples.
    pub unseen_cpu_pct: Option<f64>,
    /// Why `cpu_pct` may be too low.
    pub lower_bound_reason: Option<String>,
    pub system: SystemSummary,
    pub processes: Vec<ProcessRow>,
    /// The usage of each process's children that no sample saw. These rows have a `ppid` and no `pid`.
    pub short_lived: Vec<ProcessRow>,
}

/// One process. Its usage excludes its children's.
#[derive(Debug, Serialize)]
pub struct ProcessRow {
    #[serde(skip)]
    pub id: EntityId,
    #[serde(skip)]
    parent: Option<EntityId>,
    pub pid: Option<i64>,
    pub ppid: Option<i64>,
    pub name: String,
    pub label: String,
    pub command: Option<Vec<String>>,
    /// Whether it exited within the table's time.
    pub exited: bool,
    #[serde(flatten)]
    pub time: TimeShares,
    pub rss_bytes: Option<i64>,
    /// Its last RSS minus its first.
    pub growth_bytes: Option<i64>,
    pub read_bytes: Option<i64>,
    pub write_bytes: Option<i64>,
    pub threads: Vec<ThreadRow>,
}

#[derive(Debug, Serialize)]
pub struct ThreadRow {
    #[serde(skip)]
    pub id: EntityId,
    pub tid: Option<i64>,
    pub name: String,
    pub label: String,
    #[serde(flatten)]
    pub time: TimeShares,
}

/// How a thread spent its time, or the sums for the threads of a process.
#[derive(Debug, Default, Serialize)]
pub struct TimeShares {
    pub cpu_pct: Option<f64>,
    pub runqueue_pct: Option<f64>,
    pub blocked_pct: Option<f64>,
    pub blocked_on: Option<BlockedSeconds>,
}

/// The length of a table's time, in seconds. A single sample has none, and so shows no change.
#[derive(Clone, Copy)]
struct Duration(f64);

impl Duration {
    fn percent(self, time_s: Option<f64>) -> Option<f64> {
        self.change(time_s).map(|time_s| round_decimals(100.0 * time_s / self.0))
    }

    fn change<T>(self, amount: Option<T>) -> Option<T> {
        amount.filter(|_| self.0 > 0.0)
    }
}

impl ProcessTable {
    /// These metrics have about half of a capture's values, and the table needs none of them.
    pub const UNUSED_METRICS: &[Metric] = &[metric::USER, metric::SYSTEM, metric::SWITCHES];

    pub fn new(capture: &Capture, recording: &Recording, rss_reading: RssReading) -> Self {
        let cpu = CpuSummary::new(recording);
        // The capture of `--once` has a length, but no rates.
        let duration = Duration(cpu.mean_pct.map_or(0.0, |_| seconds(recording.window.length())));
        let row = |process: ProcessSummary| {
            let entity = &recording.entities[&process.id];
            ProcessRow::new(process, entity, duration, rss_reading)
        };
        let children = |children: &Entity| {
            ProcessRow::of_children(children, recording.entities.get(&children.parent?)?, duration)
        };
        let Span { from, to } = recording.window.bounds();
        ProcessTable {
            from_s: seconds(from),
            to_s: seconds(to),
            duration_s: seconds(recording.window.length()),
            interval_s: Some(seconds(recording.sample_interval)).filter(|&it| it > 0.0),
            unsampled_s: unsampled_time(recording).map(seconds),
            simulated: recording.is_simulated(),
            process: capture.selected_process(),
            rss_reading,
            cpu_pct: cpu.mean_pct,
            unseen_cpu_pct: duration.percent(cpu.unseen_s),
            lower_bound_reason: cpu.lower_bound_reason,
            system: SystemSummary::new(recording),
            processes: tasks::processes(recording).into_iter().map(row).collect(),
            short_lived: recording
                .entities_of(entity::REAPED_CHILDREN)
                .filter_map(children)
                .collect(),
        }
    }

    /// Puts the short-lived children that used anything noticeable among the processes, so that
    /// they are sorted and shown like them.
    pub fn with_short_lived_rows(mut self) -> Self {
        let is_noticeable = |row: &mut ProcessRow| {
            row.time.cpu_pct >= Some(MIN_SHORT_LIVED_PCT)
                || row.read_bytes.max(row.write_bytes) >= Some(MIN_SHORT_LIVED_BYTES)
        };
        self.processes.extend(self.short_lived.extract_if(.., is_noticeable));
        self
    }

    pub fn process(&self, id: EntityId) -> Option<&ProcessRow> {
        self.processes.iter().find(|process| process.id == id)
    }
}

/// A gauge has no value in a gap, whereas a counter bridges it.
fn unsampled_time(recording: &Recording) -> Option<Micros> {
    let rss = recording.entity(entity::TREE)?.track(metric::RSS)?;
    Some((recording.window.length() - rss.stats().map_or(0, |stats| stats.covered)).max(0))
}

impl ProcessRow {
    fn new(
        process: ProcessSummary,
        entity: &Entity,
        duration: Duration,
        rss_reading: RssReading,
    ) -> Self {
        let rss = entity.track(metric::RSS);
        // A kernel thread never has any RSS.
        let last_rss = rss.and_then(|rss| rss.last_above_zero().or(rss.last()));
        // A process that started within the window started from nothing.
        let is_new = entity.born == Some(entity.lifetime.from);
        let first_rss = if is_new { Some(0.0) } else { rss.and_then(Track::first) };
        let totals = ThreadTotals::of(&process.threads);
        let wait_s = process.threads.iter().map(|thread| thread.wait_s).fold(None, add_known);
        ProcessRow {
            id: process.id,
            parent: entity.parent,
            pid: process.pid,
            ppid: process.ppid,
            name: process.name,
            label: process.label,
            command: process.command,
            exited: entity.ended,
            time: TimeShares {
                cpu_pct: duration.percent(process.cpu_s),
                runqueue_pct: duration.percent(wait_s),
                blocked_pct: duration.percent(totals.blocked_s),
                blocked_on: totals.blocked_on,
            },
            rss_bytes: (process.peak_rss_bytes.filter(|_| rss_reading == RssReading::Peak))
                .or(last_rss.map(round_to_int)),
            growth_bytes: duration
                .change(last_rss.zip(first_rss))
                .map(|(last, first)| round_to_int(last - first)),
            read_bytes: duration.change(process.read_bytes),
            write_bytes: duration.change(process.write_bytes),
            threads: process.threads.into_iter().map(|it| ThreadRow::new(it, duration)).collect(),
        }
    }

    /// Returns `None` if the children used nothing in the window.
    fn of_children(children: &Entity, parent: &Entity, duration: Duration) -> Option<Self> {
        let [cpu_s, read, written] =
            [metric::CPU, metric::READ, metric::WRITE].map(|metric| children.total(metric));
        [cpu_s, read, written].iter().any(|&total| total > Some(0.0)).then(|| ProcessRow {
            id: children.id,
            parent: children.parent,
            pid: None,
            ppid: parent.attributes.int("pid"),
            name: parent.name(),
            label: children.label(),
            command: None,
            exited: true,
            time: TimeShares { cpu_pct: duration.percent(cpu_s), ..TimeShares::default() },
            rss_bytes: None,
            growth_bytes: None,
            read_bytes: read.map(round_to_int),
            write_bytes: written.map(round_to_int),
            threads: Vec::new(),
        })
    }
}

impl ThreadRow {
    fn new(thread: ThreadSummary, duration: Duration) -> Self {
        ThreadRow {
            id: thread.id,
            tid: thread.tid,
            name: thread.name,
            label: thread.label,
            time: TimeShares {
                cpu_pct: duration.percent(thread.cpu_s),
                runqueue_pct: duration.percent(thread.wait_s),
                blocked_pct: duration.percent(thread.blocked_s),
                blocked_on: thread.blocked_on,
            },
        }
    }
}
