//! What several rules need to know of a run.

mod heat;
mod npu;
mod steps;
mod threads;
mod throughput;

pub use self::heat::Heat;
pub use self::npu::Npu;
pub use self::steps::{Steps, mean, total, when};
pub use self::threads::{BusyThread, busy_threads};
pub use self::throughput::Throughput;
