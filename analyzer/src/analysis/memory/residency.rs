//! Estimates how much of a model file was resident in memory.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::breakdown::{MemoryAmounts, MemoryBreakdown, NamedMapping};
use crate::analysis::derived::round_decimals;
use crate::format::text::decode;
use crate::import::model::ModelSizeSummary;

const PAGE_BYTES: [u64; 3] = [4 << 10, 16 << 10, 64 << 10];
/// Below this size, too many files have the same number of pages for a match by size.
const DISTINCTIVE_BYTES: u64 = 1 << 20;

/// One file of a model. A capture may come from another machine, so only the end of a path can match.
struct ModelFile {
    /// The path that was given, and the target if that is a link. The kernel shows the target, which
    /// in a download cache is named by a hash.
    paths: [String; 2],
    bytes: u64,
}

#[derive(Serialize)]
pub struct ModelResidency {
    pub name: String,
    #[serde(flatten)]
    pub file: ModelSizeSummary,
    /// The names of the mappings that were taken to be this model.
    pub mapped_as: Vec<String>,
    /// `None` if the file was not mapped, since it may have been copied into any memory.
    pub resident_bytes: Option<i64>,
    pub resident_pct: Option<f64>,
}

impl ModelResidency {
    pub fn new(path: &Path, file: ModelSizeSummary, reading: &MemoryBreakdown) -> Self {
        let mut names = ModelFile::new(path, file.file_bytes).mapped_as(reading);
        let external = file.external_files.iter().map(|it| ModelFile::new(&it.path, it.bytes));
        names.extend(external.flat_map(|data| data.mapped_as(reading)));
        if names.is_empty() && !file.external_files.is_empty() {
            // External data is often mapped a tensor at a time, so neither the size nor the name of
            // a blob in another machine's cache would match.
            let blobs = reading.mappings.iter().filter(|it| it.class == "model");
            let is_hash = |name: &&str| !last_components(name, 1).contains('.');
            names.extend(blobs.map(|it| it.name.as_str()).filter(is_hash));
        }
        let resident = names.iter().map(|name| resident_bytes(name, reading));
        let resident_bytes = resident.reduce(i64::saturating_add);

        let whole_bytes = file.file_bytes.saturating_add(file.external_bytes.unwrap_or(0));
        // The last page is resident in full, so the share could exceed 100%.
        let share =
            |bytes: i64| round_decimals((100.0 * bytes as f64 / whole_bytes as f64).min(100.0));
        ModelResidency {
            name: decode(path.file_name().unwrap_or_default().as_encoded_bytes()),
            file,
            mapped_as: names.into_iter().map(str::to_owned).collect(),
            resident_bytes,
            resident_pct: resident_bytes.map(share),
        }
    }
}

/// Processes share a file's pages, so their RSS does not add up. The largest RSS and the sum of the
/// PSS are both at most what is resident, and the PSS is exactly that unless outsiders map the file.
fn resident_bytes(name: &str, reading: &MemoryBreakdown) -> i64 {
    let mappings = reading.mappings.iter().filter(|it| it.name == name).map(|it| it.amounts);
    let pss = mappings.clone().sum::<MemoryAmounts>().pss_bytes;
    mappings.map(|amounts| amounts.rss_bytes).fold(pss, i64::max)
}

impl ModelFile {
    fn new(path: &Path, bytes: u64) -> Self {
        let resolved = path.canonicalize();
        let paths = [path, resolved.as_deref().unwrap_or(path)];
        ModelFile { paths: paths.map(|path| decode(path.as_os_str().as_encoded_bytes())), bytes }
    }

    /// The names of its mappings, found by name or else by size.
    fn mapped_as<'a>(&self, reading: &'a MemoryBreakdown) -> BTreeSet<&'a str> {
        let ends_alike = |mapping: &NamedMapping, components| {
            let path = mapping.name.strip_suffix(" (deleted)").unwrap_or(&mapping.name);
            let end = last_components(path, components);
            self.paths.iter().any(|own| last_components(own, components) == end)
        };
        let is_same_size = |mapping: &NamedMapping| {
            let sizes = PAGE_BYTES.map(|page| self.bytes.checked_next_multiple_of(page));
            sizes.contains(&Some(mapping.amounts.size_bytes.cast_unsigned()))
        };
        let could_be_it = |mapping: &NamedMapping| {
            mapping.class == "model" || mapping.class == "files" && self.bytes >= DISTINCTIVE_BYTES
        };
        // Two models are often both `model.onnx`, in different folders.
        let best_first: [&dyn Fn(&NamedMapping) -> bool; 5] = [
            &|it| ends_alike(it, 2) && is_same_size(it),
            &|it| ends_alike(it, 1) && is_same_size(it),
            &|it| ends_alike(it, 2),
            &|it| ends_alike(it, 1),
            &|it| could_be_it(it) && is_same_size(it),
        ];
        let matching = |rule: &dyn Fn(&NamedMapping) -> bool| -> BTreeSet<_> {
            reading.mappings.iter().filter(|it| rule(it)).map(|it| it.name.as_str()).collect()
        };
        best_first.into_iter().map(matching).find(|names| !names.is_empty()).unwrap_or_default()
    }
}

fn last_components(path: &str, count: usize) -> &str {
    path.rmatch_indices('/').nth(count - 1).map_or(path, |(slash, _)| &path[slash + 1..])
}
