//! What changed, for people.

use std::collections::HashSet;

use super::{amount, caution_blocks, cautions, change_and_noise, side};
use crate::analysis::compare::comparison::Comparison;
use crate::analysis::compare::diff::{Diff, Figure, Finding, Section, State, least};
use crate::analysis::compare::measure::Measure;
use crate::format::units;
use crate::render::page::{Block, Page};
use crate::render::table::{Align, Table};

/// The most changes that a section shows, unless all are asked for.
const ROWS: usize = 10;

/// These are shown even if they did not change.
const HEADLINES: [(&str, &str); 3] =
    [("capture", "duration_s"), ("cpu", "total_s"), ("memory", "peak_rss_bytes")];

pub fn page(diff: &Diff, all: bool) -> Page {
    let is_simulated = diff.base.simulated || diff.new.simulated;
    let mut blocks = caution_blocks(cautions(is_simulated, &diff.warnings));
    let has_noise = diff.base.captures.len() + diff.new.captures.len() > 2;
    let mut notes: Vec<_> = diff.findings.iter().map(|it| finding(it, diff)).collect();
    let mut left_out = 0;
    for figures in diff.figures.chunk_by(|a, b| a.section == b.section) {
        let shown = if all { figures.iter().collect() } else { worth_showing(figures) };
        let is_change = |figure: &&Figure| figure.state.is_change();
        left_out += figures.iter().filter(is_change).count();
        left_out -= shown.iter().copied().filter(is_change).count();
        if !shown.is_empty() {
            blocks.push(Block::Table(table(&shown, has_noise)));
        }
    }
    let changed = diff.figures.iter().filter(|figure| figure.state.is_change()).count();
    let mut tally = format!("{changed} of {} changed", diff.figures.len());
    if left_out > 0 {
        tally += &format!("; --all shows the {left_out} that are not above");
    }
    notes.push(("Figures".to_owned(), tally));
    blocks.push(Block::Notes(notes));
    Page { title: format!("{} → {}", side(&diff.base), side(&diff.new)), blocks }
}

fn worth_showing(figures: &[Figure]) -> Vec<&Figure> {
    let mut told = HashSet::new();
    let mut rows = 0;
    let mut shown = Vec::new();
    // Heat and clocks have a section of their own, and would crowd out what a phase got done.
    let is_of_board = |it: &Figure| {
        it.section == Section::Phases && matches!(it.key.name(2), "thermal" | "clocks")
    };
    for figure in figures.iter().filter(|figure| !is_of_board(figure)) {
        let Figure { key, section, comparison: Comparison { base, new, .. }, .. } = figure;
        let depth = if *section == Section::MemoryClasses { 3 } else { 2 };
        let owner = &key.0[..key.0.len().min(depth)];
        // One row says that a phase is new, and one gives the length of a phase that ran once,
        // though that is each of its percentiles too.
        let values = base.zip(*new).map(|(base, new)| (base.mean.to_bits(), new.mean.to_bits()));
        // Zones warm up together, so one speaks for all.
        let story = if key.name(0) == "thermal" { (&key.0[..1], None) } else { (owner, values) };
        let is_news = figure.state.is_change() && told.insert(story);
        rows += usize::from(is_news);
        if is_news && rows <= ROWS || HEADLINES.contains(&(key.name(0), key.name(1))) {
            shown.push(figure);
        }
    }
    shown
}

fn table(figures: &[&Figure], has_noise: bool) -> Table {
    let heading = match figures[0].section {
        Section::Totals => "Totals",
        Section::Phases => "Phases",
        Section::Threads => "Threads",
        Section::Programs => "Programs",
        Section::MemoryClasses => "Memory classes",
        Section::Machine => "Machine",
    };
    let numbers = ["Base", "New", "Change"].into_iter().chain(has_noise.then_some("Noise"));
    let numbers = numbers.map(|heading| (heading, Align::Right));
    let mut table =
        Table::new([(heading, Align::Left)].into_iter().chain(numbers).chain([("", Align::Left)]));
    for figure in figures {
        let Comparison { base, new, shift, measure } = figure.comparison;
        // Beside a baseline of next to nothing, any change would be thousands of percent.
        let is_negligible = base.is_some_and(|base| base.mean.abs() < least(&figure.key, measure));
        let [base, new] =
            [base, new].map(|side| units::known(side, |side| amount(side.mean, measure)));
        let as_percent = measure != Measure::Celsius && !is_negligible;
        let moved = shift.map(|shift| change_and_noise(&shift, measure, as_percent));
        let (change, noise) = moved.unwrap_or_default();
        let remark = match figure.state {
            State::Changed => "",
            State::OnlyNew => "only in new",
            State::OnlyBase => "only in base",
            State::Noise => "may be noise",
            State::Same => "about the same",
        };
        let noise = has_noise.then(|| noise.unwrap_or_default());
        let cells = [figure.key.to_string(), base, new, change].into_iter().chain(noise);
        table.row(cells.chain([remark.to_owned()]));
    }
    table
}

fn finding(finding: &Finding, diff: &Diff) -> (String, String) {
    let Finding { kind, base_runs, new_runs, text } = finding;
    let label = match (base_runs, new_runs) {
        (0, _) => "New finding",
        (_, 0) => "Finding gone",
        _ => "Finding",
    };
    let how_often = match (diff.base.captures.len(), diff.new.captures.len()) {
        (1, 1) => String::new(),
        (base, new) => format!(" (in {base_runs} of {base} runs → {new_runs} of {new})"),
    };
    (label.to_owned(), format!("{kind}{how_often}: {text}"))
}
