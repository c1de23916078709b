//! Reads the allocation profile of a CMSSW job, which records how much each call of each module
//! allocated and when.

mod json;
mod profile;
mod ranking;

pub use self::profile::{AllocationField, AllocationProfileReader, ModuleCallAllocations};
pub use self::ranking::{ModuleAllocationRanking, ModuleAllocationTotals};
