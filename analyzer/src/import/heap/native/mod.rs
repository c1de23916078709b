//! The heaps of native programs, as heaptrack and Valgrind's massif record them.

mod command;
pub mod heaptrack;
pub mod massif;
mod site;
mod symbol;
mod wrappers;

use serde::Serialize;

pub use self::site::file_name;
pub use self::wrappers::Wrappers;
use super::growth::{Growth, MatchBy};
use super::histogram::Histogram;

#[derive(Serialize)]
pub struct Profile {
    pub command: Option<String>,
    /// Calls to allocate, over the whole run. massif does not count them.
    pub allocations: Option<u64>,
    #[serde(flatten)]
    pub peak: Histogram,
    pub at_exit: Histogram,
}

impl Profile {
    pub fn compare(&mut self, baseline: &Profile) {
        for (now, before) in
            [(&mut self.peak, &baseline.peak), (&mut self.at_exit, &baseline.at_exit)]
        {
            now.growth = Some(Growth::between(before, now, MatchBy::Name));
        }
    }
}
