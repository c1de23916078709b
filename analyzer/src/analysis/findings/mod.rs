//! Why a run was slow, or ended. Each rule is a file; `docs/reference/findings.md` lists their thresholds.
//!
//! A rule works out *when* its symptom held, as a window, and speaks only if that lasted. It
//! gives one finding however many clocks or threads show the symptom.

mod blind_spots;
mod evidence;
mod finding;
mod wording;

mod clock_low;
mod cpu_bound;
mod cpu_starved;
mod data_loss;
mod killed;
mod little_core;
mod memory_growth;
mod npu_one_core;
mod paging;
mod throttled;

pub use self::blind_spots::blind_spots;
use self::evidence::{Heat, Steps};
pub use self::finding::{Finding, Kind};
pub use self::killed::{METRICS as KILLED_METRICS, find as killed};
use crate::load::{DataLoss, Recording};

/// At most one of each kind, in the order of [`Kind`].
pub fn findings(recording: &Recording, losses: &[DataLoss]) -> Vec<Finding> {
    let steps = Steps::new(recording);
    let heat = Heat::new(recording, &steps);
    let found = [
        killed::find(recording),
        throttled::find(recording, &heat),
        clock_low::find(recording, &steps, &heat),
        cpu_starved::find(recording, &steps),
        paging::find(recording, &steps),
        cpu_bound::find(recording, &steps),
        little_core::find(recording, &steps),
        npu_one_core::find(recording, &steps),
        memory_growth::find(recording),
        data_loss::find(recording, losses),
    ];
    found.into_iter().flatten().collect()
}
