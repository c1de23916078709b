//! The table of the functions that used the most CPU time.

use unicode_width::UnicodeWidthStr;

use crate::analysis::summary::Summary;
use crate::format::demangle::abbreviate;
use crate::format::units::{count, known, percent, seconds};
use crate::render::table::Align::{Left, Right};
use crate::render::table::Table;

/// The room that the name and the place share.
const TEXT_COLUMNS: usize = 66;

pub fn table(summary: &Summary, max_rows: usize) -> Table {
    let mut table = Table::new([
        ("Function", Left),
        ("Self", Right),
        ("Share", Right),
        ("Samples", Right),
        ("Place", Left),
    ]);
    let Some(profile) = &summary.profile else { return table };
    let shown = || summary.functions.iter().filter(|it| it.self_s > 0.0).take(max_rows);
    let place_columns = shown().map(|function| function.place().width()).max().unwrap_or(0);
    for function in shown() {
        table.row([
            abbreviate(&function.name, TEXT_COLUMNS.saturating_sub(place_columns)),
            seconds(function.self_s),
            percent(100.0 * function.self_s / profile.whole_s()),
            known(Some(function.samples).filter(|&samples| samples > 0), count),
            function.place(),
        ]);
    }
    table
}
