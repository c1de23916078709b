//! A model as a table, and as the keys of the memory audit layout.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::Model;
use super::format::Format;
use super::tally::{Dtypes, Tally};
use crate::format::units::{self, mib, size};
use crate::render::table::{Align, Table};

/// The model's part of `--format audit-json`.
#[derive(Serialize)]
pub struct Audit {
    model_mib: Option<BTreeMap<String, f64>>,
    model_file_mib: f64,
}

impl Model {
    pub fn audit(&self) -> Audit {
        let by_kind = |dtypes: &Dtypes| {
            let key = |dtype: &str, role: Option<&str>| match role {
                Some(role) => format!("{dtype}_{role}"),
                None => dtype.to_owned(),
            };
            rows(dtypes).map(|(dtype, role, of)| (key(dtype, role), mib(of.bytes))).collect()
        };
        Audit { model_mib: self.dtypes.as_ref().map(by_kind), model_file_mib: mib(self.file_bytes) }
    }

    /// A line about the file, then its tensors by data type, largest first.
    pub fn to_text(&self) -> String {
        let Model { format, file_bytes, external_bytes, part, dtypes, .. } = self;
        let mut text = format!("{format} model, ");
        text.extend(part.map(|part| format!("part {} of {}, ", part.number, part.count)));
        text += &format!("a file of {}", size(*file_bytes));
        if let Some(external) = external_bytes {
            text += &format!(" with {} of external data", size(*external));
        }
        let Some(dtypes) = dtypes else {
            let reason = match format {
                Format::Tflite => "its tensors are not read",
                _ => "it has no public tensor layout",
            };
            return format!("{text}\nOnly the size is known for {format}: {reason}.\n");
        };
        text += &format!("\n\n{}", table(dtypes).to_text());

        let rest = file_bytes.saturating_sub(dtypes.total.bytes - external_bytes.unwrap_or(0));
        let holds = match format {
            Format::Onnx => "the graph and its metadata",
            _ => "headers, metadata and padding",
        };
        if rest > 0 {
            text += &format!("\nThe other {} of the file: {holds}.\n", size(rest));
        }
        if part.is_some() {
            text += "The tensors of the other parts are not counted.\n";
        }
        text
    }
}

fn table(dtypes: &Dtypes) -> Table {
    let has_roles = rows(dtypes).any(|(_, role, _)| role.is_some());
    let names = ["Type"].into_iter().chain(has_roles.then_some("Role"));
    let numbers = ["Tensors", "Bytes", "Size", "Share"];
    let mut table = Table::new(
        names.map(|name| (name, Align::Left)).chain(numbers.map(|name| (name, Align::Right))),
    );
    let mut rows: Vec<_> = rows(dtypes).collect();
    rows.sort_by_key(|(_, _, of)| Reverse(of.bytes));
    rows.push(("Total", has_roles.then_some(""), &dtypes.total));
    for (dtype, role, of) in rows {
        let total = dtypes.total.bytes;
        let share = (total > 0).then(|| 100.0 * of.bytes as f64 / total as f64);
        let names = [dtype].into_iter().chain(role).map(str::to_owned);
        table.row(names.chain([
            units::count(of.tensors),
            units::count(of.bytes),
            size(of.bytes),
            units::known(share, units::percent),
        ]));
    }
    table
}

/// A row for each role of each data type, or just one for a type without roles.
fn rows(dtypes: &Dtypes) -> impl Iterator<Item = (&str, Option<&str>, &Tally)> {
    dtypes.by_name.iter().flat_map(|(dtype, whole)| {
        let roles = whole.roles.iter().map(|(role, of)| (Some(role.as_str()), of));
        let alone = whole.roles.is_empty().then_some((None, whole));
        roles.chain(alone).map(|(role, of)| (dtype.as_str(), role, of))
    })
}
