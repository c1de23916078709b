//! Formats the contents of a model file as text.

use std::cmp::Reverse;

use crate::format::units::{self, size};
use crate::import::model::{ModelFormat, ModelSizeSummary, TensorTotalsByDtype};
use crate::render::table::{Align, Table};

/// Returns a line about the file, then a table of its tensors by data type, largest first.
pub fn text(model: &ModelSizeSummary) -> String {
    let ModelSizeSummary { format, file_bytes, external_bytes, part, dtypes, .. } = model;
    let mut text = format!("{format} model, ");
    text.extend(part.map(|part| format!("part {} of {}, ", part.number, part.count)));
    text += &format!("a file of {}", size(*file_bytes));
    if let Some(external) = external_bytes {
        text += &format!(" with {} of external data", size(*external));
    }
    let Some(dtypes) = dtypes else {
        let reason = match format {
            ModelFormat::Tflite => "its tensors are not read",
            _ => "it has no public tensor layout",
        };
        return format!("{text}\nOnly the size is known for {format}: {reason}.\n");
    };
    text += &format!("\n\n{}", table(dtypes).to_text());

    let other_bytes = file_bytes.saturating_sub(dtypes.total.bytes - external_bytes.unwrap_or(0));
    let other_contents = match format {
        ModelFormat::Onnx => "the graph and its metadata",
        _ => "headers, metadata and padding",
    };
    if other_bytes > 0 {
        text += &format!("\nThe other {} of the file: {other_contents}.\n", size(other_bytes));
    }
    if part.is_some() {
        text += "The tensors of the other parts are not counted.\n";
    }
    text
}

fn table(dtypes: &TensorTotalsByDtype) -> Table {
    let has_roles = dtypes.groups().any(|(_, role, _)| role.is_some());
    let names = ["Type"].into_iter().chain(has_roles.then_some("Role"));
    let numbers = ["Tensors", "Bytes", "Size", "Share"];
    let mut table = Table::new(
        names.map(|name| (name, Align::Left)).chain(numbers.map(|name| (name, Align::Right))),
    );
    let mut rows: Vec<_> = dtypes.groups().collect();
    rows.sort_by_key(|(_, _, totals)| Reverse(totals.bytes));
    rows.push(("Total", has_roles.then_some(""), &dtypes.total));
    for (dtype, role, totals) in rows {
        let total = dtypes.total.bytes;
        let share = (total > 0).then(|| 100.0 * totals.bytes as f64 / total as f64);
        let names = [dtype].into_iter().chain(role).map(str::to_owned);
        table.row(names.chain([
            units::count(totals.tensors),
            units::count(totals.bytes),
            size(totals.bytes),
            units::known(share, units::percent),
        ]));
    }
    table
}
