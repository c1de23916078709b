//! Formats a heap profile as text.

use super::labels::{MAX_NAME_COLUMNS, label, size_class, titled_histograms, total, type_label};
use crate::format::text::{printable, shorten};
use crate::format::units::{self, count, known, mib, size};
use crate::import::heap::HeapProfile;
use crate::import::heap::histogram::{HeapGrowth, HeapHistogram, HeapHistogramRow};
use crate::import::heap::native::NativeHeapProfile;
use crate::import::heap::pypy::{
    LARGE_OBJECT_BYTES, MemoryHolder, PypyHeapDump, ReportedHeapObject,
};
use crate::render::table::Align::{Left, Right};
use crate::render::table::Table;

const DEFAULT_ROWS: usize = 20;
const BAR_COLUMNS: u64 = 30;

pub struct HeapTextOptions {
    pub sizes: bool,
    pub top: Option<usize>,
}

pub fn render(heap: &HeapProfile, options: &HeapTextOptions) -> String {
    match heap {
        HeapProfile::Pypy(dump) => dump_text(dump, options),
        HeapProfile::Heaptrack(profile) | HeapProfile::Massif(profile) => {
            profile_text(profile, options)
        }
    }
}

/// The legacy format is thousands of lines long, so it is printed only if no other view is
/// requested.
fn dump_text(dump: &PypyHeapDump, options: &HeapTextOptions) -> String {
    let histogram = &dump.histogram;
    if !options.sizes && dump.holders.is_none() && histogram.growth.is_none() {
        return legacy_text(dump, options.top.unwrap_or(usize::MAX));
    }
    let top = options.top.unwrap_or(DEFAULT_ROWS);
    let mut sections = vec![format!("{}\n", total(histogram, "object"))];
    sections.extend(options.sizes.then(|| size_table(histogram)));
    sections.extend(histogram.growth.as_ref().map(|growth| growth_table(growth, "Type", top)));
    if let Some(holders) = &dump.holders {
        sections.push(retained_table(histogram, top));
        sections
            .extend((1..).zip(holders).take(top).map(|(rank, holder)| holder_path(rank, holder)));
    }
    sections.join("\n")
}

/// Formats a PyPy histogram in the legacy text format, which scripts parse. The largest rows come
/// last.
fn legacy_text(dump: &PypyHeapDump, top: usize) -> String {
    let types = &dump.histogram.types;
    // This format lists the end-of-roots marker as one object of type 0.
    let marker =
        (!types.iter().any(|row| row.index == Some(0))).then(|| legacy_line("1", 0, "<GCROOT>"));
    let rows = types.iter().map(|row| {
        let count = row.count.unwrap_or(0) + u64::from(row.index == Some(0));
        legacy_line(&count.to_string(), row.bytes, &row.name)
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
    lines.extend(
        dump.largest_objects.iter().rev().map(|object| legacy_line("", object.bytes, &object.name)),
    );
    lines.concat()
}

fn legacy_line(count: &str, bytes: u64, name: &str) -> String {
    format!("{count:>8} {:8.2}M {}\n", mib(bytes), printable(name))
}

fn profile_text(profile: &NativeHeapProfile, options: &HeapTextOptions) -> String {
    let top = options.top.unwrap_or(DEFAULT_ROWS);
    let mut sections = Vec::new();
    sections.extend(profile.command.as_ref().map(|c| format!("Command: {}\n", printable(c))));
    for (heading, histogram) in titled_histograms(profile) {
        sections.push(
            format!("{heading}: {}\n", total(histogram, "block")) + &snapshot_note(histogram),
        );
        match &histogram.growth {
            Some(growth) => sections.push(growth_table(growth, "Function", top)),
            None if histogram.types.is_empty() => {}
            None => sections.push(site_table(histogram, top)),
        }
        if options.sizes && histogram.objects != Some(0) {
            sections.push(size_table(histogram));
        }
    }
    sections.join("\n")
}

/// Returns a note if the allocation sites come from a different massif snapshot than the total.
fn snapshot_note(histogram: &HeapHistogram) -> String {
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

fn site_table(histogram: &HeapHistogram, top: usize) -> String {
    let total_bytes = histogram.types.iter().map(|row| row.bytes).sum();
    let mut table =
        Table::new([("Size", Right), ("Share", Right), ("Blocks", Right), ("Site", Left)]);
    for row in histogram.types.iter().take(top) {
        table.row([
            size(row.bytes),
            share(row.bytes, total_bytes),
            known(row.count, count),
            label(row),
        ]);
    }
    table.to_text() + &omitted_rows_note(histogram.types.len(), top)
}

fn size_table(histogram: &HeapHistogram) -> String {
    let Some(classes) = &histogram.sizes else {
        return "massif does not record the sizes of blocks.\n".to_owned();
    };
    let max_bytes = classes.iter().map(|class| class.bytes).max().unwrap_or(0).max(1);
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
            "#".repeat((class.bytes * BAR_COLUMNS).div_ceil(max_bytes) as usize),
        ]);
    }
    table.to_text()
}

fn growth_table(growth: &HeapGrowth, heading: &str, top: usize) -> String {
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
                None => shorten(&change.name, MAX_NAME_COLUMNS),
            },
        ]);
    }
    summary + &table.to_text() + &omitted_rows_note(growth.types.len(), top)
}

fn retained_table(histogram: &HeapHistogram, top: usize) -> String {
    let mut rows: Vec<&HeapHistogramRow> = histogram.types.iter().collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.retained_bytes));
    let mut table =
        Table::new([("Retained", Right), ("Own", Right), ("Count", Right), ("Type", Left)]);
    for row in rows.iter().take(top) {
        let retained = known(row.retained_bytes, size);
        table.row([retained, size(row.bytes), known(row.count, count), label(row)]);
    }
    table.to_text() + &omitted_rows_note(rows.len(), top)
}

fn holder_path(rank: usize, holder: &MemoryHolder) -> String {
    let label = |object: &ReportedHeapObject| printable(&type_label(&object.name, object.index));
    let mut text = format!(
        "Holder {rank} keeps {} alive, at {}:\n",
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

fn omitted_rows_note(rows: usize, top: usize) -> String {
    match rows.saturating_sub(top) {
        0 => String::new(),
        more => format!("and {} more (see --top)\n", count(more as u64)),
    }
}

fn share(part: u64, total_bytes: u64) -> String {
    units::percent(100.0 * part as f64 / total_bytes.max(1) as f64)
}
