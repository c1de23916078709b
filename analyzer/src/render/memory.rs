//! Renders the result of `tacho memory` as text.

use super::page::SIMULATED;
use super::sparkline;
use super::table::Align::{Left, Right};
use super::table::Table;
use crate::analysis::memory::breakdown::{MemoryAmounts, MemoryBreakdown};
use crate::analysis::memory::residency::ModelResidency;
use crate::analysis::memory::{ClassTrend, MemoryOverTime, MemoryReport};
use crate::analysis::timeline::{PanelKind, Timeline};
use crate::format::text::{fit, printable, wrap};
use crate::format::units::{self, counted, known, percent, seconds};

pub const SPARKLINE_STEPS: usize = 30;
const COLUMNS: usize = 96;
const MAX_ROWS: usize = 8;
const MAX_PATH_CHARS: usize = 48;

pub fn text(capture: &str, memory: &MemoryReport, timeline: &Timeline) -> String {
    let MemoryReport { reading, run, .. } = memory;
    let mut text = wrap("", &headline(capture, reading), COLUMNS);
    text.extend(warnings(memory).iter().map(|warning| wrap("", warning, COLUMNS)));
    for table in [
        class_table(reading),
        history_table(run, timeline),
        process_table(reading),
        mapping_table(reading),
    ] {
        if !table.is_empty() {
            text += &format!("\n{}", table.to_text());
        }
    }
    if let Some(model) = &memory.model {
        text += &format!(
            "\n{}{}",
            wrap("", &residency(model), COLUMNS),
            super::import::model::text(&model.file)
        );
    }
    text.push('\n');
    text.extend(notes(memory).iter().map(|note| wrap("", note, COLUMNS)));
    text
}

fn bytes(bytes: i64) -> String {
    units::bytes(bytes as f64)
}

fn headline(capture: &str, reading: &MemoryBreakdown) -> String {
    format!(
        "{capture} at {}: {} PSS, {} RSS, in {}",
        seconds(reading.time_s),
        bytes(reading.total.pss_bytes),
        bytes(reading.total.rss_bytes),
        counted(reading.processes.len(), "process", "processes")
    )
}

fn warnings(
    MemoryReport { simulated, reading, peak_share_pct, run, .. }: &MemoryReport,
) -> Vec<String> {
    let is_well_above = |peak: &i64, level: i64| *peak > level.saturating_add(level / 8);
    let peak = run.peak_pss_bytes.filter(|peak| is_well_above(peak, reading.total.pss_bytes));
    let is_peak_reading = reading.time_s == run.peak_reading_s;
    let share = peak_share_pct.zip(run.peak_rss_bytes).filter(|_| is_peak_reading);
    let largest_reading =
        run.classes.values().fold(0, |sum: i64, it| sum.saturating_add(it.peak_rss_bytes));
    let unread_peak = run.peak_rss_bytes.filter(|peak| is_well_above(peak, largest_reading));
    let read = reading.total.rss_bytes;
    let has_changed = |rss: &i64| rss.abs_diff(read) > (read / 8).max(1 << 20).unsigned_abs();
    let warnings = [
        simulated.then(|| SIMULATED.to_owned()),
        share.map(|(share, peak)| {
            format!(
                "This is the reading nearest the peak: its RSS is {} of the peak RSS of {}.",
                percent(share),
                bytes(peak)
            )
        }),
        peak.map(|peak| {
            let at =
                if run.peak_s == run.peak_reading_s { "peak" } else { &run.peak_s.to_string() };
            let time = seconds(run.peak_s);
            format!("PSS peaked at {}, at {time}: see it with --at {at}.", bytes(peak))
        }),
        reading.sampled_rss_bytes.filter(has_changed).map(|rss| {
            format!(
                "OUT OF DATE: RSS changed to {} before the maps could be read again.",
                bytes(rss)
            )
        }),
        unread_peak
            .map(|peak| format!("RSS reached {} between readings of the maps.", bytes(peak))),
        (reading.unread_processes > 0).then(|| {
            let unread = counted(reading.unread_processes, "process", "processes");
            format!("The totals exclude {unread} whose maps had not been read yet.")
        }),
    ];
    warnings.into_iter().flatten().collect()
}

fn class_table(reading: &MemoryBreakdown) -> Table {
    let numbers = ["RSS", "PSS", "Swap", "Size", "Mappings"].map(|heading| (heading, Right));
    let mut table = Table::new([("Class", Left)].into_iter().chain(numbers));
    let mapped = reading.classes.iter().filter(|(_, amounts)| amounts.mappings > 0);
    for (class, amounts) in mapped.chain([(&"Total", &reading.total)]) {
        let MemoryAmounts { rss_bytes, pss_bytes, swap_bytes, size_bytes, mappings } = *amounts;
        let sizes = [rss_bytes, pss_bytes, swap_bytes, size_bytes].map(bytes);
        let count = units::count(mappings.unsigned_abs());
        table.row([class.to_string()].into_iter().chain(sizes).chain([count]));
    }
    table
}

/// Shows the RSS over time of each class whose RSS changed.
fn history_table(run: &MemoryOverTime, timeline: &Timeline) -> Table {
    let numbers = ["First", "Peak", "Last", "Trend"].map(|heading| (heading, Right));
    let mut table = Table::new([("RSS", Left), ("over the run", Left)].into_iter().chain(numbers));
    for (class, history) in &run.classes {
        let Some(line) = timeline.line(PanelKind::Classes, class) else { continue };
        if line.stats().is_none_or(|rss| rss.min == rss.max) {
            continue;
        }
        let highs = line.values.iter().map(|step| step.map(|rss| rss.max));
        let bars = sparkline::draw(highs, 0.0, history.peak_rss_bytes as f64);
        let levels =
            [history.first_rss_bytes, history.peak_rss_bytes, history.last_rss_bytes].map(bytes);
        let trend = known(history.growth_bytes_per_s, |growth| match growth {
            0 => "steady".to_owned(),
            ..0 => format!("-{}/s", bytes(growth.saturating_neg())),
            1.. => format!("+{}/s", bytes(growth)),
        });
        table.row([class.to_string(), bars].into_iter().chain(levels).chain([trend]));
    }
    table
}

fn process_table(reading: &MemoryBreakdown) -> Table {
    let numbers = ["Pid", "RSS", "PSS", "Read at"].map(|heading| (heading, Right));
    let mut table = Table::new(
        [("Process", Left)].into_iter().chain(numbers).chain([("Largest classes", Left)]),
    );
    let (shown, rest) = reading.processes.split_at(reading.processes.len().min(MAX_ROWS));
    for process in shown {
        let mut classes: Vec<_> = process.classes.iter().collect();
        classes.sort_by_key(|(_, amounts)| std::cmp::Reverse(amounts.rss_bytes));
        classes.retain(|(_, amounts)| amounts.rss_bytes > process.total.rss_bytes / 10);
        let largest =
            classes.iter().take(2).map(|(class, it)| format!("{class} {}", bytes(it.rss_bytes)));
        table.row([
            fit(&process.label, 26),
            known(process.pid, |pid| pid.to_string()),
            bytes(process.total.rss_bytes),
            bytes(process.total.pss_bytes),
            known(process.read_s, seconds),
            largest.collect::<Vec<_>>().join(" · "),
        ]);
    }
    if !rest.is_empty() {
        let total: MemoryAmounts = rest.iter().map(|process| process.total).sum();
        let others = format!("({})", counted(rest.len(), "other", "others"));
        table.row([others, String::new(), bytes(total.rss_bytes), bytes(total.pss_bytes)]);
    }
    table
}

fn mapping_table(reading: &MemoryBreakdown) -> Table {
    let numbers = ["Pid", "RSS", "Size"].map(|heading| (heading, Right));
    let mut table =
        Table::new([("Largest mappings", Left), ("Class", Left)].into_iter().chain(numbers));
    for mapping in reading.mappings.iter().take(MAX_ROWS) {
        let name = match mapping.name.as_str() {
            "" => format!("({} without a name)", mapping.amounts.mappings),
            path => shorten_path(&printable(path)),
        };
        table.row([
            name,
            mapping.class.to_owned(),
            known(mapping.pid, |pid| pid.to_string()),
            bytes(mapping.amounts.rss_bytes),
            bytes(mapping.amounts.size_bytes),
        ]);
    }
    table
}

/// Truncates a long path at its start, because its end is more informative.
fn shorten_path(path: &str) -> String {
    match path.char_indices().nth_back(MAX_PATH_CHARS - 2) {
        Some((start, _)) if path.chars().count() > MAX_PATH_CHARS => {
            format!("…{}", &path[start..])
        }
        _ => path.to_owned(),
    }
}

fn residency(model: &ModelResidency) -> String {
    let name = &model.name;
    let Some(resident) = model.resident_bytes else {
        return format!(
            "{name} is not among the mappings, by name or by size. A runtime that reads its model \
             holds it in heap, anonymous or device memory. If your runtime maps it, record with --model."
        );
    };
    let share = known(model.resident_pct, percent);
    format!(
        "{name}: {} resident ({share}), mapped as {}",
        bytes(resident),
        model.mapped_as.join(", ")
    )
}

fn notes(MemoryReport { reading, run, .. }: &MemoryReport) -> Vec<String> {
    let mut notes = vec![
        "The heap is malloc's main arena, and the stack the main thread's. Other malloc arenas, \
         large blocks and thread stacks count as anonymous: the kernel gives them no label."
            .to_owned(),
    ];
    let lacks_trend = |it: &ClassTrend| {
        it.growth_bytes_per_s.is_none() && it.first_rss_bytes != it.last_rss_bytes
    };
    if run.classes.values().any(lacks_trend) {
        notes
            .push("The maps were read too rarely to compute trends. Record for longer.".to_owned());
    }
    if reading.classes.get("device").is_some_and(|device| device.mappings > 0) {
        notes.push(
            "Some device buffers count in RSS and others, such as dma-bufs, do not. The device's \
             Size is what is mapped, which may count a buffer twice, and is not added to any RSS."
                .to_owned(),
        );
    }
    if let Some((readings, cpu_s)) =
        run.readings.zip(run.readings_cpu_s).filter(|&(count, _)| count > 0)
    {
        let readings = counted(readings as usize, "reading", "readings");
        notes.push(format!("{readings} of smaps cost the recorder {}.", seconds(cpu_s)));
    }
    notes
}
