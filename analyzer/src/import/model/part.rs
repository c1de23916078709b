//! One file of a model that is split over several.

use std::path::Path;

use serde::Serialize;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Part {
    /// Counted from 1.
    pub number: u64,
    pub count: u64,
}

impl Part {
    /// `None` unless there are several parts. A GGUF file that was merged again has a count of 0.
    pub fn new(number: u64, count: u64) -> Option<Part> {
        (count > 1 && (1..=count).contains(&number)).then_some(Part { number, count })
    }

    /// From a name such as `model-00001-of-00002.safetensors`.
    pub fn from_name(path: &Path) -> Option<Part> {
        let (start, count) = path.file_stem()?.to_str()?.rsplit_once("-of-")?;
        Part::new(start.rsplit_once('-')?.1.parse().ok()?, count.parse().ok()?)
    }
}
