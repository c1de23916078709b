//! The busiest processes and threads.

use indexmap::IndexMap;

use crate::analysis::summary::Summary;
use crate::analysis::summary::tasks::{Process, busiest_first};
use crate::render::table::Align::{Left, Right};
use crate::render::table::Table;
use crate::words::text::{printable, shorten};
use crate::words::units::{bytes, counted, known, percent, seconds};

const NAME_COLUMNS: usize = 32;

/// Processes of one name share a row, as the hundred compilers of a build do.
pub fn processes(summary: &Summary, shown: usize) -> Table {
    let mut by_name = IndexMap::<&str, Vec<&Process>>::new();
    for process in &summary.processes {
        by_name.entry(&process.name).or_default().push(process);
    }
    let cpu_s = |alike: &Vec<&Process>| alike.iter().filter_map(|it| it.cpu_s).reduce(|a, b| a + b);
    let mut groups: Vec<Vec<&Process>> = by_name.into_values().collect();
    busiest_first(&mut groups, cpu_s);
    let rest =
        groups.split_off(if groups.len() > shown + 1 { shown } else { groups.len() }).concat();

    let mut table = Table::new([
        ("Process", Left),
        ("Pid", Right),
        ("CPU", Right),
        ("Share", Right),
        ("Peak RSS", Right),
    ]);
    let mut row = |name: String, pid: String, cpu_s: Option<f64>, alike: &[&Process]| {
        let peak = alike.iter().filter_map(|process| process.peak_rss_bytes).max();
        let share = cpu_s.zip(summary.cpu.total_s.filter(|&total| total > 0.0));
        let share = known(share, |(part, total)| percent(100.0 * part / total));
        table.row([name, pid, known(cpu_s, seconds), share, known(peak, |it| bytes(it as f64))]);
    };
    for alike in &groups {
        match alike.as_slice() {
            [only] => {
                row(name(&only.name), known(only.pid, |pid| pid.to_string()), only.cpu_s, alike)
            }
            _ => row(
                format!("{} ×{}", name(&alike[0].name), alike.len()),
                String::new(),
                cpu_s(alike),
                alike,
            ),
        }
    }
    if !rest.is_empty() {
        row(
            format!("({})", counted(rest.len(), "other", "others")),
            String::new(),
            cpu_s(&rest),
            &rest,
        );
    }
    let is_noticeable = |unseen: &f64| *unseen > 0.005 * summary.cpu.total_s.unwrap_or(0.0);
    if let Some(unseen) = summary.cpu.unseen_s.filter(is_noticeable) {
        row("(too brief to sample)".to_owned(), String::new(), Some(unseen), &[]);
    }
    table
}

/// Only those of processes that have several: the rest are in the table above.
pub fn threads(summary: &Summary, shown: usize) -> Table {
    let threaded = summary.processes.iter().filter(|process| process.threads.len() > 1);
    let mut threads: Vec<_> =
        threaded.flat_map(|process| process.threads.iter().map(move |it| (process, it))).collect();
    busiest_first(&mut threads, |(_, thread)| thread.cpu_s);

    let mut table = Table::new([
        ("Thread", Left),
        ("Tid", Right),
        ("CPU", Right),
        ("Waiting", Right),
        ("Process", Left),
    ]);
    for (process, thread) in threads.iter().take(shown).filter(|(_, it)| it.cpu_s > Some(0.0)) {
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
    shorten(&printable(name), NAME_COLUMNS)
}
