//! The layout of a PyPy histogram that scripts parse. It ends with what matters most.

use super::pypy::{Dump, LARGE_OBJECT_BYTES};
use crate::format::text::printable;
use crate::format::units::mib;

pub fn text(dump: &Dump, top: usize) -> String {
    let types = &dump.histogram.types;
    // The marker after the roots is listed as one object of type 0.
    let marker = (!types.iter().any(|row| row.index == Some(0))).then(|| line("1", 0, "<GCROOT>"));
    let rows = types.iter().map(|row| {
        let count = row.count.unwrap_or(0) + u64::from(row.index == Some(0));
        line(&count.to_string(), row.bytes, &row.name)
    });
    let mut lines: Vec<String> = rows.chain(marker).take(top).collect();
    lines.reverse();
    lines.push(format!("total {:.1}M\n\n", mib(dump.histogram.total_bytes)));
    lines.push(match dump.largest_objects.len() as u64 {
        0 => format!("No object takes at least {LARGE_OBJECT_BYTES} bytes on its own.\n"),
        all if all == dump.large_objects => {
            format!("{all} objects take at least {LARGE_OBJECT_BYTES} bytes each:\n")
        }
        listed => format!("{listed} largest single objects:\n"),
    });
    lines.extend(dump.largest_objects.iter().rev().map(|each| line("", each.bytes, &each.name)));
    lines.concat()
}

fn line(count: &str, bytes: u64, name: &str) -> String {
    format!("{count:>8} {:8.2}M {}\n", mib(bytes), printable(name))
}
