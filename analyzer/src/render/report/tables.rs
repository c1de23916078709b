//! Builds the report's sortable tables. Each cell has a text, and a number to sort by.

use serde::Serialize;

use crate::analysis::profile::FunctionTime;
use crate::analysis::summary::Summary;
use crate::analysis::summary::npu_jobs::{CallSummary, ThreadJobSummary};
use crate::analysis::summary::phases::PhaseSummary;
use crate::analysis::summary::tasks::{ProcessSummary, busiest_first};
use crate::analysis::summary::threads::ThreadSummary;
use crate::format::text::{printable, shorten};
use crate::format::units::{UNKNOWN, bytes, celsius, count, known, percent, seconds, three_digits};
use crate::render::blocked::main_reasons;

/// The limit for each table, which the runs share. A build can have more tasks than a page can
/// sort.
const MAX_ROWS: usize = 1_000;
const MAX_FUNCTIONS: usize = 20;
const MAX_TEXT_COLUMNS: usize = 120;

pub struct Tables {
    runs: usize,
    phases: Table,
    npu_threads: Table,
    npu_calls: Table,
    functions: Table,
    processes: Table,
    threads: Table,
    memory: Table,
}

#[derive(Default, Serialize)]
pub struct Table {
    id: &'static str,
    title: &'static str,
    notes: Vec<String>,
    columns: Vec<Column>,
    rows: Vec<Vec<Cell>>,
}

#[derive(Serialize)]
struct Column {
    name: &'static str,
    is_text: bool,
}

#[derive(Serialize)]
struct Cell {
    text: String,
    is_text: bool,
    number: Option<f64>,
}

/// The column name and the cell of each column.
type Row = Vec<(&'static str, Cell)>;

impl Tables {
    pub fn new(runs: usize) -> Self {
        let table = |id, title| Table { id, title, ..Table::default() };
        Tables {
            runs,
            phases: table("phases", "Phases"),
            npu_threads: table("npu-threads", "Threads that submitted NPU jobs"),
            npu_calls: table("npu-calls", "Calls to the NPU's runtime"),
            functions: table("functions", "Hottest functions"),
            processes: table("processes", "Processes"),
            threads: table("threads", "Threads"),
            memory: table("memory", "Resident memory by class"),
        }
    }

    pub fn add(&mut self, label: &str, summary: &Summary) {
        let (run, max_rows) = ((self.runs > 1).then_some(label), MAX_ROWS / self.runs);
        self.phases.add(run, max_rows, summary.phases.iter().map(|(name, it)| phase(name, it)));
        if let Some(jobs) = &summary.npu_jobs {
            self.npu_threads.add(run, max_rows, jobs.threads.iter().map(npu_thread));
            self.npu_calls.add(
                run,
                max_rows,
                jobs.calls.iter().map(|(name, it)| npu_call(name, it)),
            );
        }
        let functions = summary.profile.as_ref().map_or(&[][..], |profile| &profile.functions);
        let hottest = &functions[..functions.partition_point(|it| it.self_s > 0.0)];
        self.functions.add(run, max_rows, hottest.iter().take(MAX_FUNCTIONS).map(function));
        self.processes.add(run, max_rows, summary.processes.iter().map(process));

        let processes = summary.processes.iter();
        let mut threads: Vec<_> =
            processes.flat_map(|of| of.threads.iter().map(move |thread| (thread, of))).collect();
        busiest_first(&mut threads, |(thread, _)| thread.cpu_s);
        self.threads.add(run, max_rows, threads.into_iter().map(|(it, of)| thread(it, of)));

        let classes = summary.memory.classes.iter().map(|(class, history)| {
            let growth = history.growth_bytes_per_s.map(|growth| growth as f64);
            vec![
                ("Class", text(class)),
                ("First", size(Some(history.first_rss_bytes))),
                ("Last", size(Some(history.last_rss_bytes))),
                ("Peak", size(Some(history.peak_rss_bytes))),
                ("Growth", number(growth, |growth| bytes(growth) + "/s")),
            ]
        });
        self.memory.add(run, max_rows, classes);
    }

    pub fn finish(self) -> Vec<Table> {
        let mut tables = [
            self.npu_threads,
            self.npu_calls,
            self.phases,
            self.functions,
            self.processes,
            self.threads,
            self.memory,
        ];
        tables.iter_mut().for_each(Table::drop_unknown_columns);
        tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
    }
}

impl Table {
    fn add(
        &mut self,
        run: Option<&str>,
        max_rows: usize,
        rows: impl ExactSizeIterator<Item = Row>,
    ) {
        if rows.len() > max_rows {
            self.notes.push(format!(
                "{}{} of {} rows are shown. tacho summary --format json lists all of them.",
                run.map(|run| format!("{run}: ")).unwrap_or_default(),
                count(max_rows as u64),
                count(rows.len() as u64)
            ));
        }
        for row in rows.take(max_rows) {
            let row = run.map(|run| ("Run", text(run))).into_iter().chain(row);
            let (columns, cells) =
                row.map(|(name, cell)| (Column { name, is_text: cell.is_text }, cell)).unzip();
            self.columns = columns;
            self.rows.push(cells);
        }
    }

    /// Removes the columns that have no values, such as NPU load on a machine without an NPU. The
    /// first column names the rows, so it always stays.
    fn drop_unknown_columns(&mut self) {
        for column in (1..self.columns.len()).rev() {
            if self.rows.iter().all(|row| row[column].text == UNKNOWN) {
                self.columns.remove(column);
                self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
    }
}

fn phase(name: &str, phase: &PhaseSummary) -> Row {
    let repeated = |time_s: Option<f64>| number(time_s.filter(|_| phase.count > 1), seconds);
    let rates: Vec<String> = (phase.own_counts())
        .filter_map(|(what, done)| Some(format!("{} {what}/s", three_digits(done.per_s?))))
        .collect();
    let loads = phase.npu_loads().flatten();
    let temperatures = phase.thermal.values().filter_map(|zone| zone.peak_c);
    vec![
        ("Phase", text(name)),
        ("Runs", integer(Some(phase.count as i64))),
        ("Time", number(Some(phase.duration_s), seconds)),
        ("p50", repeated(phase.p50_s)),
        ("p95", repeated(phase.p95_s)),
        ("p99", repeated(phase.p99_s)),
        ("Max", repeated(phase.max_s)),
        ("CPU", number(phase.cpu_s, seconds)),
        ("NPU", number(phase.npu_jobs.as_ref().and_then(|jobs| jobs.busy_s), seconds)),
        ("Peak RSS", size(phase.peak_rss_bytes)),
        ("Busiest NPU core", number(loads.reduce(f64::max), percent)),
        ("Peak temp", number(temperatures.reduce(f64::max), celsius)),
        ("Energy", number(phase.energy_j, |joules| three_digits(joules) + " J")),
        ("Rate", text(&known((!rates.is_empty()).then_some(rates), |rates| rates.join(" · ")))),
    ]
}

fn npu_thread(thread: &ThreadJobSummary) -> Row {
    vec![
        ("Name", text(thread.label.as_deref().unwrap_or(UNKNOWN))),
        ("Tid", id(Some(thread.tid.into()))),
        ("Jobs", integer(Some(thread.jobs as i64))),
        ("CPU", number(thread.cpu_s, seconds)),
        ("Queue", number(thread.queued_s, seconds)),
        ("NPU", number(thread.busy_s, seconds)),
        ("Queue + NPU", number(Some(thread.call_s).filter(|_| thread.busy_s.is_none()), seconds)),
        ("Other", number(thread.other_s, seconds)),
        ("Pid", id(Some(thread.pid.into()))),
    ]
}

fn npu_call(name: &str, call: &CallSummary) -> Row {
    vec![
        ("Function", text(name)),
        ("Calls", integer(Some(call.count as i64))),
        ("Time", number(Some(call.total_s), seconds)),
        ("p50", number(call.p50_s, seconds)),
        ("p95", number(call.p95_s, seconds)),
        ("Max", number(call.max_s, seconds)),
    ]
}

fn function(function: &FunctionTime) -> Row {
    vec![
        ("Name", text(&function.name)),
        ("Self", number(Some(function.self_s), seconds)),
        ("Total", number(Some(function.total_s), seconds)),
        ("Samples", integer(Some(function.samples as i64))),
        ("Place", text(&function.place())),
    ]
}

fn process(process: &ProcessSummary) -> Row {
    vec![
        ("Name", text(&process.label)),
        ("Pid", id(process.pid)),
        ("Parent", id(process.ppid)),
        ("CPU", number(process.cpu_s, seconds)),
        ("System", number(process.system_s, seconds)),
        ("Peak RSS", size(process.peak_rss_bytes)),
        ("Major faults", integer(process.major_faults)),
        ("Read", size(process.read_bytes)),
        ("Written", size(process.write_bytes)),
        ("Peak dma-bufs", size(process.peak_dma_buf_bytes.filter(|&peak| peak > 0))),
        ("Open files", integer(process.peak_open_files)),
        ("Limit", integer(process.open_files_limit)),
        ("From", number(Some(process.from_s), seconds)),
        ("To", number(Some(process.to_s), seconds)),
        ("Command", text(&known(process.command.as_ref(), |words| words.join(" ")))),
    ]
}

fn thread(thread: &ThreadSummary, process: &ProcessSummary) -> Row {
    vec![
        ("Name", text(&thread.label)),
        ("Tid", id(thread.tid)),
        ("CPU", number(thread.cpu_s, seconds)),
        ("Run queue", number(thread.wait_s, seconds)),
        ("Blocked", number(thread.blocked_s, seconds)),
        ("On", text(&known(thread.blocked_on.as_ref(), |times| main_reasons(times, 4)))),
        ("Wait samples", integer(thread.blocked_samples.map(|samples| samples as i64))),
        ("Switches", integer(thread.switches)),
        ("From", number(Some(thread.from_s), seconds)),
        ("To", number(Some(thread.to_s), seconds)),
        ("Pid", id(process.pid)),
        ("Process", text(&process.label)),
    ]
}

fn text(text: &str) -> Cell {
    Cell { text: printable(&shorten(text, MAX_TEXT_COLUMNS)), is_text: true, number: None }
}

fn number(number: Option<f64>, show: impl FnOnce(f64) -> String) -> Cell {
    Cell { text: known(number, show), is_text: false, number }
}

fn size(size: Option<i64>) -> Cell {
    number(size.map(|size| size as f64), bytes)
}

fn integer(integer: Option<i64>) -> Cell {
    number(integer.map(|integer| integer as f64), |integer| count(integer as u64))
}

fn id(id: Option<i64>) -> Cell {
    number(id.map(|id| id as f64), |id| id.to_string())
}
