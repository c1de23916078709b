//! A heap as text.

use super::Heap;
use super::growth::Growth;
use super::histogram::{Histogram, Row};
use super::native::{Profile, file_name};
use super::pypy::{Dump, Holder, Instance, LARGE_OBJECT_BYTES, short_name};
use crate::render::table::Align::{Left, Right};
use crate::render::table::Table;
use crate::words::text::{printable, shorten};
use crate::words::units::{self, count, known};

const DEFAULT_ROWS: usize = 20;
const NAME_COLUMNS: usize = 72;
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
        return classic(dump, options.top.unwrap_or(usize::MAX));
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

/// The layout that scripts parse, which ends with what matters most.
fn classic(dump: &Dump, top: usize) -> String {
    let mib = |bytes: u64| bytes as f64 / f64::from(1 << 20);
    let line = |count: &str, bytes: u64, name: &str| {
        format!("{count:>8} {:8.2}M {}\n", mib(bytes), printable(name))
    };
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

pub(super) fn moments(profile: &Profile) -> [(&'static str, &Histogram); 2] {
    let is_massif = profile.at_exit.snapshot.is_some();
    let end = if is_massif { "Left at the last snapshot" } else { "Left at exit" };
    [("At the peak", &profile.peak), (end, &profile.at_exit)]
}

pub(super) fn total(histogram: &Histogram, noun: &str) -> String {
    amount(histogram.total_bytes, histogram.objects, noun)
}

pub(super) fn amount(size: u64, objects: Option<u64>, noun: &str) -> String {
    let size = bytes(size);
    match objects {
        Some(1) => format!("{size} in 1 {noun}"),
        Some(objects) => format!("{size} in {} {noun}s", count(objects)),
        None => size,
    }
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
            bytes(histogram.types.iter().map(|row| row.bytes).sum())
        ),
        None => format!("Snapshot {number} has no sites. {REMEDY}\n"),
    }
}

fn sites(histogram: &Histogram, top: usize) -> String {
    let whole = histogram.types.iter().map(|row| row.bytes).sum();
    let mut table =
        Table::new([("Size", Right), ("Share", Right), ("Blocks", Right), ("Site", Left)]);
    for row in histogram.types.iter().take(top) {
        table.row([bytes(row.bytes), share(row.bytes, whole), known(row.count, count), label(row)]);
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
            bytes(class.bytes),
            share(class.bytes, histogram.total_bytes),
            "#".repeat((class.bytes * BAR_COLUMNS).div_ceil(most) as usize),
        ]);
    }
    table.to_text()
}

fn changes(growth: &Growth, heading: &str, top: usize) -> String {
    let signed = |change: i64, show: fn(u64) -> String| {
        ["-", "", "+"][(change.signum() + 1) as usize].to_owned() + &show(change.unsigned_abs())
    };
    let summary = format!(
        "Change from the baseline's {}: {}\n",
        bytes(growth.baseline_bytes),
        signed(growth.bytes_change, bytes)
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
            signed(change.bytes_change, bytes),
            known(change.count_change, |change| signed(change, count)),
            bytes(change.baseline_bytes),
            bytes(change.bytes),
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
        let retained = known(row.retained_bytes, bytes);
        table.row([retained, bytes(row.bytes), known(row.count, count), label(row)]);
    }
    table.to_text() + &left_out(rows.len(), top)
}

fn holder(place: usize, holder: &Holder) -> String {
    let label = |object: &Instance| printable(&type_label(&object.name, object.index));
    let mut text = format!(
        "Holder {place} keeps {} alive, at {}:\n",
        bytes(holder.retained_bytes),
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

pub(super) fn label(row: &Row) -> String {
    let name = shorten(&row.name, NAME_COLUMNS);
    match (row.index, row.location.as_deref().map(file_name)) {
        (Some(index), _) => type_label(&row.name, index),
        (None, Some(place)) if !name.contains(place) => format!("{name} ({place})"),
        (None, _) => name,
    }
}

/// Names repeat, all the more when shortened, so the index goes with them.
fn type_label(name: &str, index: u32) -> String {
    format!("{} #{index}", shorten(&short_name(name), NAME_COLUMNS))
}

/// A power of two, which needs no decimals.
pub(super) fn size_class(up_to_bytes: u64) -> String {
    bytes(up_to_bytes).replace(".00 ", " ").replace(".0 ", " ")
}

fn left_out(rows: usize, top: usize) -> String {
    match rows.saturating_sub(top) {
        0 => String::new(),
        more => format!("and {} more (see --top)\n", count(more as u64)),
    }
}

fn bytes(bytes: u64) -> String {
    units::bytes(bytes as f64)
}

fn share(part: u64, whole: u64) -> String {
    units::percent(100.0 * part as f64 / whole.max(1) as f64)
}
