//! The table of spikes.

use crate::analysis::spikes::{Resource, Spike};
use crate::format::clock::{elapsed, time_of_day, time_zone};
use crate::format::text::fit;
use crate::format::units::{bytes, count, known, percent};
use crate::render::table::Align::{Left, Right};
use crate::render::table::Table;

const MAX_LABEL_COLUMNS: usize = 24;

/// If the spikes do not all fit, each resource keeps its largest.
pub fn table(spikes: &[Spike], max_rows: usize) -> Table {
    let mut shown = Vec::from_iter(spikes);
    // A single remaining spike gets its own row, because a row that counts it would be no shorter.
    if shown.len() > max_rows + 1 {
        shown.sort_by_key(|spike| spike.rank);
        shown.truncate(max_rows);
        shown.sort_by_key(|spike| spike.span.from);
    }
    let zone = spikes.iter().find_map(|spike| time_zone(spike.unix_us?));
    let time_heading = zone.map(|zone| format!("Time {zone}")).unwrap_or_default();
    let mut table = Table::new([
        ("Spike", Left),
        (&time_heading, Right),
        ("Elapsed", Right),
        ("For", Right),
        ("Peak", Right),
        ("Usual", Right),
        ("Pid", Right),
        ("Process", Left),
    ]);
    for spike in &shown {
        let label = spike.label.as_deref().map(|it| fit(it, MAX_LABEL_COLUMNS));
        table.row([
            spike.resource.title().to_owned(),
            spike.unix_us.and_then(time_of_day).unwrap_or_default(),
            elapsed(spike.from_s),
            format!("{:.0} s", spike.to_s - spike.from_s),
            spike_level(spike.resource, spike.peak),
            spike_level(spike.resource, spike.usual),
            known(spike.pid, |pid| pid.to_string()),
            label.unwrap_or_else(|| "(not known)".to_owned()),
        ]);
    }
    if shown.len() < spikes.len() {
        let omitted = format!("({} more)", spikes.len() - shown.len());
        table.row([omitted].into_iter().chain(std::iter::repeat_n(String::new(), 7)));
    }
    table.without_empty_columns()
}

/// Formats the `peak` or the `usual` level of a spike.
pub fn spike_level(resource: Resource, level: f64) -> String {
    match resource {
        Resource::Cpu => percent(level),
        Resource::Memory => bytes(level),
        Resource::Io => format!("{}/s", bytes(level)),
        Resource::Forks => format!("{}/s", count(level as u64)),
    }
}
