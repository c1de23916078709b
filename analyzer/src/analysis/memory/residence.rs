//! How much of a model file was in memory.

use serde::Serialize;

use super::reading::{Amounts, Mapping, Reading};
use crate::analysis::figures::tidy;
use crate::model::Model;

const PAGE_BYTES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];
/// Many small files have the same number of pages.
const DISTINCTIVE_BYTES: u64 = 1 << 20;

/// A capture comes from another machine, so only a file's name can match, not its path.
pub struct Names {
    pub given: String,
    /// The kernel shows where a link leads, which in a download cache is named by a hash.
    pub resolved: String,
}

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
    pub fn new(names: Names, file: Model, reading: &Reading) -> Self {
        let mappings = mappings_of(&names, &file, reading);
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
        let name = names.given;
        Residence { name, file, mapped_as, resident_bytes, resident_pct: resident_bytes.map(share) }
    }
}

/// By name, or failing that by size. Nothing ties external data to its graph, so all models count
/// as that.
fn mappings_of<'a>(names: &Names, file: &Model, reading: &'a Reading) -> Vec<&'a Mapping> {
    let is_named = |mapping: &Mapping| {
        let path = mapping.name.strip_suffix(" (deleted)").unwrap_or(&mapping.name);
        path.rsplit('/').next().is_some_and(|name| name == names.given || name == names.resolved)
    };
    let is_same_size = |mapping: &Mapping| {
        let sizes = PAGE_BYTES.map(|page| file.file_bytes.next_multiple_of(page));
        sizes.contains(&mapping.amounts.size_bytes.cast_unsigned())
    };
    let could_be_it = |mapping: &Mapping| {
        mapping.class == "model"
            || (mapping.class == "files" && file.file_bytes >= DISTINCTIVE_BYTES)
    };
    let all = |rule: &dyn Fn(&Mapping) -> bool| -> Vec<_> {
        reading.mappings.iter().filter(|mapping| rule(mapping)).collect()
    };
    if file.external_bytes.is_some() {
        return all(&|it| is_named(it) || it.class == "model");
    }
    // Two models are often both `model.onnx`, in different folders.
    let fitting = all(&|it| is_named(it) && is_same_size(it));
    let best_first = [
        all(&|it| fitting.iter().any(|fits| fits.name == it.name)),
        all(&is_named),
        all(&|it| could_be_it(it) && is_same_size(it)),
    ];
    best_first.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
}
