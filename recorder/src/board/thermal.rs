//! The temperature of each thermal zone, with the trips at which the kernel acts on it.

use std::path::{Path, PathBuf};

use tachograph_schema::Attributes;

use super::Config;
use super::family::{Family, Found, numbered_entries};
use crate::kernel_file::integer;
use crate::sensor::{Metric, Sensor, Subject, number_in, text_in};

pub const FAMILY: Family = Family::expected("temperatures", find);

struct Zone {
    index: i64,
    name: Vec<u8>,
    folder: PathBuf,
}

/// The temperature of the hottest zone that can be read now.
pub fn hottest_millicelsius(sysroot: &Path) -> Option<i64> {
    zones(sysroot).filter_map(|zone| number_in(zone.folder.join("temp"))).max()
}

fn find(config: &Config) -> Found {
    Ok(zones(&config.sysroot).filter(|zone| !zone.name.is_empty()).map(sensor).collect())
}

fn zones(sysroot: &Path) -> impl Iterator<Item = Zone> {
    numbered_entries(&sysroot.join("sys/class/thermal"), "thermal_zone")
        .into_iter()
        .map(|(index, folder)| Zone {
            index,
            name: text_in(folder.join("type")).unwrap_or_default(),
            folder,
        })
        // Asking a drive for its temperature keeps it awake.
        .filter(|zone| !zone.name.starts_with(b"nvme"))
}

fn sensor(Zone { index, name, folder }: Zone) -> Sensor {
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
    Sensor::single(source, folder.join("temp"), series, integer)
}
