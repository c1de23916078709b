//! Why a run was slow, or ended. Each rule is a file; `docs/findings.md` lists their thresholds.

mod finding;
mod killed;

pub use self::finding::{Finding, Kind};
use crate::load::Recording;

/// At most one of each kind, in the order of [`Kind`].
pub fn findings(recording: &Recording) -> Vec<Finding> {
    [killed::find(recording)].into_iter().flatten().collect()
}
