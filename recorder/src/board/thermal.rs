//! The temperature of each thermal zone, with the trips at which the kernel acts on it.

use std::path::Path;

use tachograph_schema::Attributes;

use super::Config;
use super::family::{Family, Found, numbered_entries};
use crate::kernel_file::integer;
use crate::sensor::{Metric, Sensor, Subject, number_in, text_in};

pub const FAMILY: Family = Family::expected("temperatures", find);

fn find(config: &Config) -> Found {
    let zones = numbered_entries(&config.sysroot.join("sys/class/thermal"), "thermal_zone");
    Ok(zones.iter().filter_map(|(index, folder)| sensor(*index, folder)).collect())
}

fn sensor(index: i64, folder: &Path) -> Option<Sensor> {
    let name = text_in(folder.join("type"))?;
    // Asking a drive for its temperature keeps it awake.
    if name.starts_with(b"nvme") {
        return None;
    }
    let mut about = Attributes::new().with("name", &*name);
    for trip in 0.. {
        let Some(kind) = text_in(folder.join(format!("trip_point_{trip}_type"))) else { break };
        if let Some(limit) = number_in(folder.join(format!("trip_point_{trip}_temp"))) {
            about.set(&format!("trip.{trip}.type"), &*kind);
            about.set(&format!("trip.{trip}.millicelsius"), limit);
        }
    }
    let source = format!("{} (zone {index})", String::from_utf8_lossy(&name));
    let zone = Subject::numbered("thermal", "zone", index).about(&about);
    let series = (zone, Metric::gauge("temperature", "millicelsius"));
    Some(Sensor::single(source, folder.join("temp"), series, integer))
}
