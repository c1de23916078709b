//! The state of each cooling device, with which the kernel slows a clock or runs a fan.

use std::path::Path;

use tachograph_schema::Attributes;
use tachograph_schema::catalogue::{entity, metric};

use super::BoardConfig;
use super::provider::{SensorProvider, SensorSearchResult};
use crate::os::kernel_file::integer;
use crate::sources::sensor::{EntitySpec, Sensor, numbered_entries, read_number, read_text};

pub const PROVIDERS: &[SensorProvider] = &[SensorProvider::optional("cooling devices", find)];

fn find(config: &BoardConfig) -> SensorSearchResult {
    let devices = numbered_entries(&config.sysroot.join("sys/class/thermal"), "cooling_device");
    Ok(devices.iter().filter_map(|(index, folder)| sensor(*index, folder)).collect())
}

fn sensor(index: i64, folder: &Path) -> Option<Sensor> {
    let name = read_text(folder.join("type"))?;
    let mut attributes = Attributes::new().with("name", &*name);
    if let Some(max_state) = read_number(folder.join("max_state")) {
        attributes.set("max_state", max_state);
    }
    let source = format!("{} (cooling device {index})", String::from_utf8_lossy(&name));
    let device =
        EntitySpec::numbered(entity::COOLING, "cooling", index).with_attributes(&attributes);
    let series = (device, metric::STATE);
    Some(Sensor::single(source, folder.join("cur_state"), series, integer))
}
