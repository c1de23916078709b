//! The input of every rule, and the measurements that several rules share.

mod floors;
mod npu;
mod steps;
mod thermal;
mod threads;
mod throughput;

pub use self::floors::{SteadyGrowth, steady_rise};
pub use self::npu::{NpuLoad, SubmittingThread, complete_jobs};
pub use self::steps::{TimeSteps, mean, total, when};
pub use self::thermal::ThermalState;
pub use self::threads::{BusyThread, busy_threads};
pub use self::throughput::{ThroughputDrop, pause_length};
use crate::load::{DataLoss, Recording};

/// A recording, with the intermediate results that are computed once for all rules.
pub struct Evidence<'a> {
    pub recording: &'a Recording,
    pub losses: &'a [DataLoss],
    pub steps: TimeSteps<'a>,
    pub thermal: ThermalState<'a>,
}

impl<'a> Evidence<'a> {
    pub fn new(recording: &'a Recording, losses: &'a [DataLoss]) -> Self {
        let steps = TimeSteps::new(recording);
        let thermal = ThermalState::new(recording, &steps);
        Evidence { recording, losses, steps, thermal }
    }
}
