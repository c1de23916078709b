//! The tabs of an open process: its threads, waits, memory and functions at the cursor.

use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::{paragraph, table_lines, text};
use crate::analysis::memory::breakdown::{MemoryAmounts, ProcessMemory};
use crate::analysis::process_table::{ProcessRow, SortKey, StateTime, ThreadState};
use crate::analysis::profile::FunctionTime;
use crate::format::demangle::abbreviate;
use crate::format::text::shorten;
use crate::format::units::{bytes, count, known, percent, seconds};
use crate::render::table::Align::{Left, Right};
use crate::render::table::Table;
use crate::render::top::TableLayout;
use crate::viewer::{DetailTab, Viewer};

/// A tab's table, or the reason why it has none.
type TabContent = Result<Table, &'static str>;

/// Returns the lines, and how many of them are headings that do not scroll.
pub fn lines(viewer: &Viewer, width: u16) -> (Vec<Line<'static>>, usize) {
    let model = &viewer.model;
    let is_current = model.snapshot.key().is_some_and(|key| key.opened == viewer.opened);
    let Some(snapshot) = model.snapshot.value().filter(|_| is_current) else { return (vec![], 0) };
    let Some(process) = viewer.opened.and_then(|id| snapshot.table.process(id)) else {
        return (paragraph("", "The process was not alive at this time. Esc goes back.", width), 0);
    };
    let content = match viewer.tab {
        DetailTab::Threads => threads(process, viewer.list.sort, width),
        DetailTab::Waits => waits(snapshot.table.states(process)),
        DetailTab::Memory => memory(snapshot.memory.as_ref()),
        DetailTab::Functions => functions(snapshot.functions.as_deref(), width),
    };
    let command = process.command.as_ref().map_or(process.label.clone(), |it| it.join(" "));
    let title = format!("{} {command}", known(process.pid, |pid| pid.to_string()));
    let mut lines = vec![text(&title, width).bold(), tab_bar(viewer.tab)];
    lines.extend(content.map_or_else(|why| paragraph("", why, width), |it| table_lines(&it)));
    (lines, 3)
}

fn tab_bar(current: DetailTab) -> Line<'static> {
    Line::from_iter(DetailTab::ALL.map(|tab| {
        let name = match tab {
            DetailTab::Threads => "Threads",
            DetailTab::Waits => "Waits",
            DetailTab::Memory => "Memory",
            DetailTab::Functions => "Functions",
        };
        if tab == current { format!("[{name}]").reversed() } else { Span::raw(format!(" {name} ")) }
    }))
}

fn threads(process: &ProcessRow, sort: SortKey, width: u16) -> TabContent {
    if process.threads.is_empty() {
        return Err("No thread of this process was recorded.");
    }
    let threads = Vec::from_iter(process.threads.iter().map(|thread| (process, thread)));
    Ok(TableLayout { sort, columns: width.into() }.threads(&threads, false))
}

fn waits(states: Vec<StateTime>) -> TabContent {
    if states.is_empty() {
        return Err("The time that its threads spent waiting was not recorded.");
    }
    let mut table = Table::new([("Time", Right), ("Share", Right), ("Its threads were", Left)]);
    for StateTime { state, time_s, share_pct } in states {
        let state = match state {
            ThreadState::Running => "running".to_owned(),
            ThreadState::RunQueue => "waiting for a core".to_owned(),
            ThreadState::Blocked(None) => "blocked".to_owned(),
            ThreadState::Blocked(Some(reason)) => format!("blocked: {reason}"),
        };
        table.row([seconds(time_s), percent(share_pct), state]);
    }
    Ok(table)
}

fn memory(memory: Option<&ProcessMemory>) -> TabContent {
    let memory = memory.ok_or(
        "There is no reading of its memory maps at the end of this time: it had exited, its maps \
         had not been read yet or could not be, or --no-maps was given.",
    )?;
    let mut table = Table::new(
        [("Class", Left)].into_iter().chain(["RSS", "PSS", "Swap", "Size"].map(|it| (it, Right))),
    );
    let mut classes = Vec::from_iter(memory.classes.iter().filter(|(_, it)| it.mappings > 0));
    classes.sort_by_key(|(_, amounts)| -amounts.rss_bytes);
    for (class, amounts) in classes.into_iter().chain([(&"all, as last read", &memory.total)]) {
        let &MemoryAmounts { rss_bytes, pss_bytes, swap_bytes, size_bytes, .. } = amounts;
        let sizes = [rss_bytes, pss_bytes, swap_bytes, size_bytes].map(|it| bytes(it as f64));
        table.row([class.to_string()].into_iter().chain(sizes));
    }
    Ok(table)
}

fn functions(functions: Option<&[FunctionTime]>, width: u16) -> TabContent {
    const FIGURE_COLUMNS: usize = 29;
    let functions = functions.ok_or("No stacks were sampled. Record with --stacks to get them.")?;
    if functions.is_empty() {
        return Err("No sample found this process running at this time.");
    }
    let text_columns = usize::from(width) - FIGURE_COLUMNS;
    let figures = ["Self", "Total", "Samples"].map(|heading| (heading, Right));
    let mut table = Table::new(figures.into_iter().chain([("Function", Left), ("Place", Left)]));
    for function in functions {
        table.row([
            seconds(function.self_s),
            seconds(function.total_s),
            count(function.samples),
            abbreviate(&function.name, text_columns * 3 / 5),
            shorten(&function.place(), text_columns * 2 / 5),
        ]);
    }
    Ok(table)
}
