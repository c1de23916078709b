//! The tables of the busiest processes and threads.

use indexmap::IndexMap;

use crate::analysis::summary::Summary;
use crate::analysis::summary::tasks::{ProcessSummary, ProcessTotals, busiest_first};
use crate::analysis::summary::threads::{ThreadSummary, ThreadTotals};
use crate::format::text::fit;
use crate::format::units::{bytes, count, counted, known, percent, seconds};
use crate::render::blocked::main_reasons;
use crate::render::table::Align::{Left, Right};
use crate::render::table::Table;

const MAX_PROCESS_COLUMNS: usize = 32;
/// The thread table has two names and more figures, and must still fit a screen.
const MAX_THREAD_COLUMNS: usize = 18;

fn processes_by_label(summary: &Summary) -> IndexMap<&str, Vec<&ProcessSummary>> {
    let mut groups = IndexMap::<&str, Vec<_>>::new();
    summary.processes.iter().for_each(|it| groups.entry(&it.label).or_default().push(it));
    groups
}

/// Processes with the same label share a row.
pub fn process_table(summary: &Summary, max_rows: usize) -> Table {
    let groups = processes_by_label(summary).into_iter();
    let mut programs = Vec::from_iter(
        groups.map(|(label, all)| (label, ProcessTotals::of(all.iter().copied()).cpu_s, all)),
    );
    busiest_first(&mut programs, |&(_, cpu_s, _)| cpu_s);
    // A single remaining name gets its own row, because a row for "others" would be no shorter.
    let row_count = if programs.len() > max_rows + 1 { max_rows } else { programs.len() };
    let (programs, others) = programs.split_at(row_count);

    let mut table = Table::new([
        ("Process", Left),
        ("Pid", Right),
        ("CPU", Right),
        ("Share", Right),
        ("Peak RSS", Right),
        ("Blocked", Right),
        ("On", Left),
    ]);
    let mut row = |name: String, cpu_s: Option<f64>, processes: &[&ProcessSummary]| {
        let share = cpu_s.zip(summary.cpu.total_s.filter(|&total| total > 0.0));
        let peak = ProcessTotals::of(processes.iter().copied()).peak_rss_bytes;
        let pid = match processes {
            [only] => known(only.pid, |pid| pid.to_string()),
            _ => String::new(),
        };
        let figures = [
            known(cpu_s, seconds),
            known(share, |(part, total)| percent(100.0 * part / total)),
            known(peak, |peak| bytes(peak as f64)),
        ];
        table.row([name, pid].into_iter().chain(figures).chain(blocked_cells(processes)));
    };
    for (label, cpu_s, processes) in programs {
        let label = fit(label, MAX_PROCESS_COLUMNS);
        match processes.len() {
            1 => row(label, *cpu_s, processes),
            count => row(format!("{label} ×{count}"), *cpu_s, processes),
        }
    }
    let others = Vec::from_iter(others.iter().flat_map(|(.., processes)| processes).copied());
    if !others.is_empty() {
        let cpu_s = ProcessTotals::of(others.iter().copied()).cpu_s;
        row(format!("({})", counted(others.len(), "other", "others")), cpu_s, &others);
    }
    let is_noticeable = |unseen: &f64| *unseen > 0.005 * summary.cpu.total_s.unwrap_or(0.0);
    if let cpu_s @ Some(_) = summary.cpu.unseen_s.filter(is_noticeable) {
        row("(short-lived processes)".to_owned(), cpu_s, &[]);
    }
    table.without_empty_columns()
}

/// The blocked time of single-threaded processes. The thread table covers the others.
fn blocked_cells(processes: &[&ProcessSummary]) -> [String; 2] {
    if processes.is_empty() || processes.iter().any(|process| process.threads.len() != 1) {
        return Default::default();
    }
    let totals = ThreadTotals::of(processes.iter().flat_map(|process| &process.threads));
    let reasons = totals.blocked_on.map(|times| main_reasons(&times, 2));
    [known(totals.blocked_s, seconds), reasons.unwrap_or_default()]
}

/// Whether either table omits a name when it is limited to `max_rows`.
pub fn is_truncated(summary: &Summary, max_rows: usize) -> bool {
    processes_by_label(summary).len() > max_rows + 1 || listed_threads(summary).len() > max_rows
}

/// Lists the threads of multithreaded processes, busiest first. Those that never ran are included,
/// because they may be deadlocked.
fn listed_threads(summary: &Summary) -> Vec<(&ProcessSummary, &ThreadSummary)> {
    let threaded = summary.processes.iter().filter(|process| process.threads.len() > 1);
    let mut threads: Vec<_> =
        threaded.flat_map(|process| process.threads.iter().map(move |it| (process, it))).collect();
    threads.retain(|(_, thread)| thread.cpu_s > Some(0.0) || thread.blocked_s > Some(0.0));
    busiest_first(&mut threads, |(_, thread)| thread.cpu_s);
    threads
}

pub fn thread_table(summary: &Summary, max_rows: usize) -> Table {
    let mut table = Table::new([
        ("Thread", Left),
        ("Tid", Right),
        ("CPU", Right),
        ("Run queue", Right),
        ("Blocked", Right),
        ("On", Left),
        ("Switches", Right),
        ("Process", Left),
    ]);
    let threads = listed_threads(summary);
    let has_several_owners = summary.processes.len() > 1;
    for (process, thread) in threads.into_iter().take(max_rows) {
        table.row([
            fit(&thread.label, MAX_THREAD_COLUMNS),
            known(thread.tid, |tid| tid.to_string()),
            known(thread.cpu_s, seconds),
            known(thread.wait_s, seconds),
            known(thread.blocked_s, seconds),
            thread.blocked_on.as_ref().map(|times| main_reasons(times, 2)).unwrap_or_default(),
            thread.switches.map(|switches| count(switches as u64)).unwrap_or_default(),
            if has_several_owners {
                fit(&process.label, MAX_THREAD_COLUMNS)
            } else {
                String::new()
            },
        ]);
    }
    table.without_empty_columns()
}
