//! Reads the allocation profile of a CMSSW job, which records how much each call of each module
//! allocated and when.

mod json;
mod profile;
mod ranking;
mod trace;

pub use self::profile::{AllocationField, AllocationProfileReader};
pub use self::ranking::ModuleAllocationRanking;
pub use self::trace::write_trace;
