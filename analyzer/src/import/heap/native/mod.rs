//! Reads the heap profiles of native programs that heaptrack and Valgrind's massif record.

mod command;
pub mod heaptrack;
pub mod massif;
mod site;
mod wrappers;

use serde::Serialize;

pub use self::site::file_name;
pub use self::wrappers::AllocatorWrappers;
use super::histogram::{HeapGrowth, HeapHistogram, MatchRowsBy};

/// The heap of a native program at its peak and at its exit.
#[derive(Serialize)]
pub struct NativeHeapProfile {
    pub command: Option<String>,
    /// The number of allocations in the whole run. massif does not count them.
    pub allocations: Option<u64>,
    #[serde(flatten)]
    pub peak: HeapHistogram,
    pub at_exit: HeapHistogram,
}

impl NativeHeapProfile {
    pub fn compare(&mut self, baseline: &NativeHeapProfile) {
        for (current, before) in
            [(&mut self.peak, &baseline.peak), (&mut self.at_exit, &baseline.at_exit)]
        {
            current.growth = Some(HeapGrowth::between(before, current, MatchRowsBy::Name));
        }
    }
}
