//! How long each NPU core has been powered, under mainline's `rocket` driver.
//!
//! A core stays powered for a while after a job, so this is only an upper bound on its load.

use std::path::{Path, PathBuf};

use tachograph_schema::catalogue::{entity, metric};

use super::BoardConfig;
use super::provider::{SensorProvider, SensorSearchResult};
use crate::os::kernel_file::integer;
use crate::sources::sensor::{EntitySpec, Sensor, entries};

pub const PROVIDERS: &[SensorProvider] = &[SensorProvider::optional("NPU powered time", find)];

/// Lists the device of each core, in the order of their addresses.
pub fn cores(sysroot: &Path) -> Vec<PathBuf> {
    let bound = entries(&sysroot.join("sys/bus/platform/drivers/rocket"));
    bound.into_iter().filter(|(name, _)| name.ends_with(".npu")).map(|(_, path)| path).collect()
}

fn find(config: &BoardConfig) -> SensorSearchResult {
    let sensor = |(index, device): (usize, PathBuf)| {
        let name = format!("npu{index}-powered");
        let series = (EntitySpec::named(entity::ENGINE, name.as_bytes()), metric::ACTIVE);
        Sensor::single(&*name, device.join("power/runtime_active_time"), series, integer)
    };
    let sensors: Vec<_> = cores(&config.sysroot).into_iter().enumerate().map(sensor).collect();
    if sensors.is_empty() { Err("only mainline's rocket driver offers it") } else { Ok(sensors) }
}
