//! The process and thread tables of `tacho top`, which the viewer shows too.

use super::blocked::main_reasons;
use super::page::{Block, Page, SIMULATED};
use super::table::Align::{self, Left, Right};
use super::table::Table;
use crate::analysis::process_table::{
    MIN_SHORT_LIVED_PCT, ProcessRow, ProcessTable, RssReading, SortKey, ThreadRow, TimeShares,
    TreeRow,
};
use crate::format::clock::{self, elapsed_to};
use crate::format::text::fit;
use crate::format::units::{self, bytes, counted, known, percent};
use crate::load::{Span, WallClock, seconds};

/// The width from which every column is shown.
const WIDE_COLUMNS: usize = 110;
/// The width that is allowed for a pid or a tid.
const ID_COLUMNS: usize = 7;
const MIN_NAME_COLUMNS: usize = 12;
/// Deeper processes are not indented further, so that their names stay on the screen.
const MAX_INDENT: usize = 8;
/// The first sample follows the start of a recording by less than this.
const MIN_GAP_S: f64 = 0.1;

/// A column of figures. Its minimum width keeps the viewer's columns still as the figures change.
struct Column {
    heading: &'static str,
    width: usize,
    sort: SortKey,
    cell: fn(&ProcessRow, &TimeShares) -> String,
}

const CPU: Column = Column {
    heading: "CPU",
    width: 4,
    sort: SortKey::Cpu,
    cell: |_, time| known(time.cpu_pct, percent),
};
const RSS: Column =
    Column { heading: "RSS", width: 8, sort: SortKey::Rss, cell: |it, _| size(it.rss_bytes) };
const GROWTH: Column = Column {
    heading: "Growth",
    width: 9,
    sort: SortKey::Growth,
    cell: |it, _| match it.growth_bytes {
        Some(1..) => format!("+{}", size(it.growth_bytes)),
        growth => size(growth),
    },
};
const READ: Column =
    Column { heading: "Read", width: 8, sort: SortKey::Io, cell: |it, _| size(it.read_bytes) };
const WRITTEN: Column =
    Column { heading: "Written", width: 8, sort: SortKey::Io, cell: |it, _| size(it.write_bytes) };
const RUN_QUEUE: Column = Column {
    heading: "Run queue",
    width: 9,
    sort: SortKey::RunQueue,
    cell: |_, time| known(time.runqueue_pct, percent),
};
const BLOCKED: Column = Column {
    heading: "Blocked",
    width: 7,
    sort: SortKey::Blocked,
    cell: |_, time| known(time.blocked_pct, percent),
};

fn size(size: Option<i64>) -> String {
    known(size, |size| bytes(size as f64))
}

/// How a table is sorted, and the width that it must fit.
#[derive(Clone, Copy)]
pub struct TableLayout {
    pub sort: SortKey,
    pub columns: usize,
}

impl TableLayout {
    /// A narrow table has either the I/O or the waits, whichever it is sorted by.
    fn process_columns(self, rss_reading: RssReading) -> Vec<Column> {
        let rss = match rss_reading {
            RssReading::Last => RSS,
            RssReading::Peak => Column { heading: "Peak RSS", ..RSS },
        };
        match self.sort {
            _ if self.columns >= WIDE_COLUMNS => {
                vec![CPU, rss, GROWTH, READ, WRITTEN, RUN_QUEUE, BLOCKED]
            }
            SortKey::RunQueue | SortKey::Blocked => vec![CPU, rss, GROWTH, RUN_QUEUE, BLOCKED],
            _ => vec![CPU, rss, GROWTH, READ, WRITTEN],
        }
    }

    /// The headings of some figures, with a mark on those that the table is sorted by.
    fn headings(self, figures: &[Column]) -> Vec<(String, Align)> {
        let heading = |&Column { heading, width, sort, .. }: &Column| {
            let mark = if sort == self.sort { "▼" } else { "" };
            (format!("{:>width$}", format!("{mark}{heading}")), Right)
        };
        figures.iter().map(heading).collect()
    }

    /// The width that an id and the figures leave for the other columns.
    fn text_columns(self, figures: &[Column]) -> usize {
        let used: usize = figures.iter().map(|column| column.width + 2).sum();
        self.columns.saturating_sub(ID_COLUMNS + 2 + used + 1).max(MIN_NAME_COLUMNS)
    }

    fn empty_table(self, id: &str, figures: &[Column], texts: &[&str]) -> Table {
        let headings = self.headings(figures);
        let headings = headings.iter().map(|(heading, align)| (heading.as_str(), *align));
        let texts = texts.iter().map(|&heading| (heading, Left));
        Table::new([(id, Right)].into_iter().chain(headings).chain(texts))
    }

    pub fn processes(self, table: &ProcessTable, rows: &[TreeRow]) -> Table {
        let figures = self.process_columns(table.rss_reading);
        let mut text = self.empty_table("Pid", &figures, &["Process"]);
        for &TreeRow { index, depth } in rows {
            let process = &table.processes[index];
            let indent = match depth {
                0 => String::new(),
                _ => " ".repeat(depth.min(MAX_INDENT) - 1) + "└ ",
            };
            let exited = if process.exited && process.pid.is_some() { " (exited)" } else { "" };
            let name = format!("{indent}{}{exited}", process.label);
            let cells = figures.iter().map(|column| (column.cell)(process, &process.time));
            let name = fit(&name, self.text_columns(&figures));
            text.row([id(process.pid)].into_iter().chain(cells).chain([name]));
        }
        text
    }

    /// Lists threads, and if they have `several_owners` the process of each.
    pub fn threads(self, threads: &[(&ProcessRow, &ThreadRow)], several_owners: bool) -> Table {
        const REASON_COLUMNS: usize = 10;
        let figures = [CPU, RUN_QUEUE, BLOCKED];
        let texts = &["On", "Thread", "Process"][..2 + usize::from(several_owners)];
        let mut text = self.empty_table("Tid", &figures, texts);
        let name_columns = self.text_columns(&figures) - REASON_COLUMNS - 2;
        let name_columns = (name_columns / (texts.len() - 1)).max(MIN_NAME_COLUMNS);
        for (process, thread) in threads {
            let cells = figures.iter().map(|column| (column.cell)(process, &thread.time));
            let reason = thread.time.blocked_on.as_ref().map(|times| main_reasons(times, 1));
            let mut names = vec![reason.unwrap_or_default(), fit(&thread.label, name_columns)];
            if several_owners {
                names.push(fit(&format!("{} {}", id(process.pid), process.label), name_columns));
            }
            text.row([id(thread.tid)].into_iter().chain(cells).chain(names));
        }
        text
    }
}

fn id(id: Option<i64>) -> String {
    known(id, |id| id.to_string())
}

/// A span as times of day and as elapsed time, with the decimals that its length needs.
pub fn span_title(span: Span, clock: &WallClock) -> String {
    let [from, to] = [span.from, span.to].map(seconds);
    let decimals = match to - from {
        _ if from.fract() == 0.0 && to.fract() == 0.0 => 0,
        ..0.1 => 3,
        ..1.0 => 2,
        ..60.0 => 1,
        _ => 0,
    };
    let elapsed = format!("{} to {}", elapsed_to(from, decimals), elapsed_to(to, decimals));
    let times_of_day = || {
        let [from, to] = [clock.unix_us(span.from)?, clock.unix_us(span.to)?];
        let [start, end] = [clock::time_of_day(from)?, clock::time_of_day(to)?];
        let [first_day, last_day] = [clock::date(from)?, clock::date(to)?];
        let end = match (first_day == last_day, start == end) {
            (true, true) => String::new(),
            (true, false) => format!(" to {end}"),
            (false, _) => format!(" to {last_day} {end}"),
        };
        Some(format!("{first_day} {start}{end} {}", clock::time_zone(from)?))
    };
    times_of_day().map_or(elapsed.clone(), |times| format!("{times} · {elapsed}"))
}

/// The number of processes and their CPU use, including that of processes that are in no row.
pub fn totals(table: &ProcessTable) -> String {
    let count = table.processes.iter().filter(|process| process.pid.is_some()).count();
    let mut text = counted(count, "process", "processes");
    text.extend(table.cpu_pct.map(|cpu| format!(" · CPU {}", percent(cpu))));
    if let Some(unseen) = table.unseen_cpu_pct.filter(|&unseen| unseen >= MIN_SHORT_LIVED_PCT) {
        text += &format!(", of which {} in short-lived processes", percent(unseen));
    }
    text
}

/// Says so if a tenth of the table's time or more lies in a gap between samples.
pub fn gap_warning(table: &ProcessTable) -> Option<String> {
    let min_s = (table.duration_s / 10.0).max(MIN_GAP_S);
    let gap_s = table.unsampled_s.filter(|&gap_s| gap_s >= min_s)?;
    Some(format!(
        "No samples for {} of this time: rates are averages over the gap.",
        units::seconds(gap_s)
    ))
}

fn warnings(table: &ProcessTable) -> impl Iterator<Item = String> {
    let long_interval =
        table.interval_s.filter(|&it| it > table.duration_s && table.cpu_pct.is_some());
    let warnings = [
        table.simulated.then(|| SIMULATED.to_owned()),
        table.process.as_ref().map(|it| format!("FILTERED: process {it} and its descendants.")),
        gap_warning(table),
        long_interval.map(|it| {
            format!("Rates are averages over the {} between samples.", units::seconds(it))
        }),
        table
            .lower_bound_reason
            .as_ref()
            .map(|reason| format!("CPU use is a lower bound: {reason}.")),
    ];
    warnings.into_iter().flatten()
}

fn system(table: &ProcessTable) -> Option<String> {
    let system = &table.system;
    let cores = counted(system.cores.len(), "core", "cores");
    let load = system.mean_pct.map(|mean| format!("{} of {cores}", percent(mean)));
    let memory = (system.min_available_bytes.zip(system.total_bytes))
        .map(|(free, total)| format!("{} of {} available", size(Some(free)), size(Some(total))));
    let parts = Vec::from_iter(load.into_iter().chain(memory));
    (!parts.is_empty()).then(|| format!("Whole system: {}", parts.join(" · ")))
}

/// What `tacho top` prints for a sorted table.
pub fn page(
    title: String,
    table: &ProcessTable,
    layout: TableLayout,
    by_thread: bool,
    max_rows: usize,
) -> Page {
    let (rows, count) = if by_thread {
        let threads = table.threads(layout.sort);
        (layout.threads(&threads[..max_rows.min(threads.len())], true), threads.len())
    } else {
        let rows = table.list("");
        (layout.processes(table, &rows[..max_rows.min(rows.len())]), rows.len())
    };
    let mut blocks = Vec::from_iter(warnings(table).map(Block::Warning));
    blocks.extend(system(table).into_iter().chain([totals(table)]).map(Block::Paragraph));
    if by_thread && count == 0 && !table.processes.is_empty() {
        blocks.push(Block::Paragraph("No threads were recorded, as with --no-threads.".to_owned()));
    }
    blocks.extend((!rows.is_empty()).then_some(Block::Table(rows)));
    if count > max_rows {
        blocks
            .push(Block::Paragraph(format!("--top {count} lists the other {}.", count - max_rows)));
    }
    Page { title, blocks }
}
