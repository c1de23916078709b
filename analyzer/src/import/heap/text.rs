//! A heap as text.

use super::growth::Growth;
use super::histogram::{Histogram, Row};
use super::labels::{NAME_COLUMNS, label, moments, size_class, total, type_label};
use super::native::Profile;
use super::pypy::{Dump, Holder, Instance};
use super::{Heap, classic};
use crate::format::text::{printable, shorten};
use crate::format::units::{self, count, known, size};
use crate::render::table::Align::{Left, Right};
use crate::render::table::Table;

const DEFAULT_ROWS: usize = 20;
const BAR_COLUMNS: u64 = 30;

pub struct Options {
    pub sizes: bool,
    pub top: Option<usize>,
}

pub fn render(heap: &Heap, options: &Options) -> String {
    match heap {
        Heap::Pypy(dump) => dump_text(dump, options),
        Heap::Heaptrack(profile) | Heap::Massif(profile) => profile_text(profile, options),
    }
}

/// The classic list is thousands of lines long, so it gives way to any other view.
fn dump_text(dump: &Dump, options: &Options) -> String {
    let histogram = &dump.histogram;
    if !options.sizes && dump.holders.is_none() && histogram.growth.is_none() {
        return classic::text(dump, options.top.unwrap_or(usize::MAX));
    }
    let top = options.top.unwrap_or(DEFAULT_ROWS);
    let mut sections = vec![format!("{}\n", total(histogram, "object"))];
    sections.extend(options.sizes.then(|| sizes(histogram)));
    sections.extend(histogram.growth.as_ref().map(|growth| changes(growth, "Type", top)));
    if let Some(holders) = &dump.holders {
        sections.push(retained(histogram, top));
        sections.extend((1..).zip(holders).take(top).map(|(place, each)| holder(place, each)));
    }
    sections.join("\n")
}

fn profile_text(profile: &Profile, options: &Options) -> String {
    let top = options.top.unwrap_or(DEFAULT_ROWS);
    let mut sections = Vec::new();
    sections.extend(profile.command.as_ref().map(|c| format!("Command: {}\n", printable(c))));
    for (moment, histogram) in moments(profile) {
        sections.push(format!("{moment}: {}\n", total(histogram, "block")) + &caveat(histogram));
        match &histogram.growth {
            Some(growth) => sections.push(changes(growth, "Function", top)),
            None if histogram.types.is_empty() => {}
            None => sections.push(sites(histogram, top)),
        }
        if options.sizes && histogram.objects != Some(0) {
            sections.push(sizes(histogram));
        }
    }
    sections.join("\n")
}

/// Says so if the sites are not those of the moment that the total is from.
fn caveat(histogram: &Histogram) -> String {
    const REMEDY: &str = "Run massif with --detailed-freq=1 to have them in every snapshot.";
    let Some(snapshot) = &histogram.snapshot else { return String::new() };
    let number = snapshot.number;
    match snapshot.sites_from {
        Some(from) if from == number => String::new(),
        Some(from) => format!(
            "Snapshot {number} has no sites: these are from snapshot {from}, when the heap was {}.\n\
             {REMEDY}\n",
            size(histogram.types.iter().map(|row| row.bytes).sum())
        ),
        None => format!("Snapshot {number} has no sites. {REMEDY}\n"),
    }
}

fn sites(histogram: &Histogram, top: usize) -> String {
    let whole = histogram.types.iter().map(|row| row.bytes).sum();
    let mut table =
        Table::new([("Size", Right), ("Share", Right), ("Blocks", Right), ("Site", Left)]);
    for row in histogram.types.iter().take(top) {
        table.row([size(row.bytes), share(row.bytes, whole), known(row.count, count), label(row)]);
    }
    table.to_text() + &left_out(histogram.types.len(), top)
}

fn sizes(histogram: &Histogram) -> String {
    let Some(classes) = &histogram.sizes else {
        return "massif does not record the sizes of blocks.\n".to_owned();
    };
    let most = classes.iter().map(|class| class.bytes).max().unwrap_or(0).max(1);
    let mut table = Table::new([
        ("Up to", Right),
        ("Count", Right),
        ("Size", Right),
        ("Share", Right),
        ("", Left),
    ]);
    for class in classes {
        table.row([
            size_class(class.up_to_bytes),
            count(class.count),
            size(class.bytes),
            share(class.bytes, histogram.total_bytes),
            "#".repeat((class.bytes * BAR_COLUMNS).div_ceil(most) as usize),
        ]);
    }
    table.to_text()
}

fn changes(growth: &Growth, heading: &str, top: usize) -> String {
    let signed = |change: i64, show: fn(u64) -> String| {
        let sign = match change {
            ..0 => "-",
            0 => "",
            1.. => "+",
        };
        format!("{sign}{}", show(change.unsigned_abs()))
    };
    let summary = format!(
        "Change from the baseline's {}: {}\n",
        size(growth.baseline_bytes),
        signed(growth.bytes_change, size)
    );
    if growth.types.is_empty() {
        return summary;
    }
    let mut table = Table::new([
        ("Change", Right),
        ("Count", Right),
        ("Before", Right),
        ("Now", Right),
        (heading, Left),
    ]);
    for change in growth.types.iter().take(top) {
        table.row([
            signed(change.bytes_change, size),
            known(change.count_change, |change| signed(change, count)),
            size(change.baseline_bytes),
            size(change.bytes),
            match change.index {
                Some(index) => type_label(&change.name, index),
                None => shorten(&change.name, NAME_COLUMNS),
            },
        ]);
    }
    summary + &table.to_text() + &left_out(growth.types.len(), top)
}

fn retained(histogram: &Histogram, top: usize) -> String {
    let mut rows: Vec<&Row> = histogram.types.iter().collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.retained_bytes));
    let mut table =
        Table::new([("Retained", Right), ("Own", Right), ("Count", Right), ("Type", Left)]);
    for row in rows.iter().take(top) {
        let retained = known(row.retained_bytes, size);
        table.row([retained, size(row.bytes), known(row.count, count), label(row)]);
    }
    table.to_text() + &left_out(rows.len(), top)
}

fn holder(place: usize, holder: &Holder) -> String {
    let label = |object: &Instance| printable(&type_label(&object.name, object.index));
    let mut text = format!(
        "Holder {place} keeps {} alive, at {}:\n",
        size(holder.retained_bytes),
        holder.object.address
    );
    for (step, object) in holder.path.iter().enumerate() {
        if holder.omitted_steps > 0 && step == holder.path.len() / 2 {
            text += &format!("    -> ({} more)\n", count(holder.omitted_steps as u64));
        }
        text += &format!("  {:>4} {}\n", if step == 0 { "root" } else { "->" }, label(object));
    }
    text
}

fn left_out(rows: usize, top: usize) -> String {
    match rows.saturating_sub(top) {
        0 => String::new(),
        more => format!("and {} more (see --top)\n", count(more as u64)),
    }
}

fn share(part: u64, whole: u64) -> String {
    units::percent(100.0 * part as f64 / whole.max(1) as f64)
}
