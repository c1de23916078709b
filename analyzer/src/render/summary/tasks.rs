//! The tables of the busiest processes and threads.

use crate::analysis::summary::Summary;
use crate::analysis::summary::tasks::{
    ProcessNameTotals, ProcessSummary, ThreadSummary, busiest_first, processes_by_name,
};
use crate::format::text::{printable, shorten};
use crate::format::units::{bytes, counted, known, percent, seconds};
use crate::render::table::Align::{Left, Right};
use crate::render::table::Table;

const MAX_NAME_COLUMNS: usize = 32;

/// Processes with the same name share a row.
pub fn process_table(summary: &Summary, max_rows: usize) -> Table {
    let mut programs = Vec::from_iter(processes_by_name(&summary.processes));
    busiest_first(&mut programs, |(_, group)| group.cpu_s);
    // A single remaining name gets its own row, because a row for "others" would be no shorter.
    let row_count = if programs.len() > max_rows + 1 { max_rows } else { programs.len() };
    let (programs, others) = programs.split_at(row_count);

    let mut table = Table::new([
        ("Process", Left),
        ("Pid", Right),
        ("CPU", Right),
        ("Share", Right),
        ("Peak RSS", Right),
    ]);
    let mut row = |name: String, group: ProcessNameTotals| {
        let share = group.cpu_s.zip(summary.cpu.total_s.filter(|&total| total > 0.0));
        table.row([
            name,
            if group.count == 1 { known(group.pid, |pid| pid.to_string()) } else { String::new() },
            known(group.cpu_s, seconds),
            known(share, |(part, total)| percent(100.0 * part / total)),
            known(group.peak_rss_bytes, |peak| bytes(peak as f64)),
        ]);
    };
    for &(program, group) in programs {
        match group.count {
            1 => row(name(program), group),
            count => row(format!("{} ×{count}", name(program)), group),
        }
    }
    if let Some(others) = others.iter().map(|&(_, group)| group).reduce(ProcessNameTotals::join) {
        row(format!("({})", counted(others.count, "other", "others")), others);
    }
    let is_noticeable = |unseen: &f64| *unseen > 0.005 * summary.cpu.total_s.unwrap_or(0.0);
    if let cpu_s @ Some(_) = summary.cpu.unseen_s.filter(is_noticeable) {
        row(
            "(short-lived processes)".to_owned(),
            ProcessNameTotals { cpu_s, ..ProcessNameTotals::default() },
        );
    }
    table
}

/// Whether either table omits a name when it is limited to `max_rows`.
pub fn is_truncated(summary: &Summary, max_rows: usize) -> bool {
    processes_by_name(&summary.processes).len() > max_rows + 1
        || busy_threads(summary).len() > max_rows
}

/// Lists the threads of multithreaded processes. The process table already covers the others.
fn busy_threads(summary: &Summary) -> Vec<(&ProcessSummary, &ThreadSummary)> {
    let threaded = summary.processes.iter().filter(|process| process.threads.len() > 1);
    let mut threads: Vec<_> =
        threaded.flat_map(|process| process.threads.iter().map(move |it| (process, it))).collect();
    threads.retain(|(_, thread)| thread.cpu_s > Some(0.0));
    busiest_first(&mut threads, |(_, thread)| thread.cpu_s);
    threads
}

pub fn thread_table(summary: &Summary, max_rows: usize) -> Table {
    let mut table = Table::new([
        ("Thread", Left),
        ("Tid", Right),
        ("CPU", Right),
        ("Run queue", Right),
        ("Process", Left),
    ]);
    for (process, thread) in busy_threads(summary).into_iter().take(max_rows) {
        table.row([
            name(&thread.name),
            known(thread.tid, |tid| tid.to_string()),
            known(thread.cpu_s, seconds),
            known(thread.wait_s, seconds),
            name(&process.name),
        ]);
    }
    table
}

fn name(name: &str) -> String {
    shorten(&printable(name), MAX_NAME_COLUMNS)
}
