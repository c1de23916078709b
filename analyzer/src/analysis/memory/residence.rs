//! How much of a model file was in memory.

use serde::Serialize;

use super::reading::{Amounts, Mapping, Reading};
use crate::analysis::figures::tidy;
use crate::model::Model;

const LARGEST_PAGE_BYTES: u64 = 64 << 10;

#[derive(Serialize)]
pub struct Residence {
    pub name: String,
    #[serde(flatten)]
    pub file: Model,
    /// The names of the mappings that were taken to be this model.
    pub mapped_as: Vec<String>,
    /// Unknown if it was not mapped, since it may have been copied to anywhere.
    pub resident_bytes: Option<i64>,
    pub resident_pct: Option<f64>,
}

impl Residence {
    /// A capture comes from another machine, so only the file's `name` can match, not its path.
    /// Failing that, a model of its size is taken to be it under another name. Nothing ties
    /// external data to its graph, so all other models count as that.
    pub fn new(name: String, file: Model, reading: &Reading) -> Self {
        let is_named = |mapping: &&Mapping| {
            let path = mapping.name.strip_suffix(" (deleted)").unwrap_or(&mapping.name);
            path.rsplit('/').next() == Some(&name)
        };
        let is_same_size = |mapping: &Mapping| {
            let excess = (mapping.amounts.size_bytes as u64).checked_sub(file.file_bytes);
            excess.is_some_and(|excess| excess < LARGEST_PAGE_BYTES)
        };
        let mut mappings: Vec<_> = reading.mappings.iter().filter(is_named).collect();
        let others = reading.mappings.iter().filter(|it| it.class == "model" && !is_named(it));
        if file.external_bytes.is_some() {
            mappings.extend(others);
        } else if mappings.is_empty() {
            mappings.extend(others.filter(|it| is_same_size(it)));
        }
        // Processes share a file's pages, so their RSS does not add up. Both of these are at most
        // what is resident, and the PSS is exactly that unless outsiders map the file too.
        let pss = mappings.iter().map(|mapping| mapping.amounts).sum::<Amounts>().pss_bytes;
        let most_rss = mappings.iter().map(|mapping| mapping.amounts.rss_bytes).max();
        let resident_bytes = most_rss.map(|rss| rss.max(pss));

        let whole_bytes = file.file_bytes.saturating_add(file.external_bytes.unwrap_or(0));
        // The last page is resident whole.
        let share = |bytes: i64| tidy((100.0 * bytes as f64 / whole_bytes as f64).min(100.0));
        let mut mapped_as: Vec<_> = mappings.iter().map(|mapping| mapping.name.clone()).collect();
        mapped_as.sort();
        mapped_as.dedup();
        Residence { name, file, mapped_as, resident_bytes, resident_pct: resident_bytes.map(share) }
    }
}
