//! How hard the kernel is cooling: by slowing a clock, or by running a fan.

use std::path::Path;

use tachograph_schema::Attributes;

use super::BoardConfig;
use super::family::{Family, Found};
use crate::os::kernel_file::integer;
use crate::sources::sensor::{Metric, Sensor, Subject, numbered_entries, read_number, read_text};

pub const FAMILY: Family = Family::optional("cooling devices", find);

fn find(config: &BoardConfig) -> Found {
    let devices = numbered_entries(&config.sysroot.join("sys/class/thermal"), "cooling_device");
    Ok(devices.iter().filter_map(|(index, folder)| sensor(*index, folder)).collect())
}

fn sensor(index: i64, folder: &Path) -> Option<Sensor> {
    let name = read_text(folder.join("type"))?;
    let mut about = Attributes::new().with("name", &*name);
    if let Some(max_state) = read_number(folder.join("max_state")) {
        about.set("max_state", max_state);
    }
    let source = format!("{} (cooling device {index})", String::from_utf8_lossy(&name));
    let device = Subject::numbered("cooling", "cooling", index).about(&about);
    let series = (device, Metric::gauge("state", "count"));
    Some(Sensor::single(source, folder.join("cur_state"), series, integer))
}
