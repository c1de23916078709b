//! The temperature of each thermal zone, with the trip points at which the kernel acts. On a
//! machine without zones, hwmon's thermometers are used instead.

use std::path::{Path, PathBuf};

use tachograph_schema::Attributes;
use tachograph_schema::catalogue::{entity, metric};

use super::BoardConfig;
use super::hwmon::{self, HwmonChannel};
use super::provider::{SensorProvider, SensorSearchResult};
use crate::os::kernel_file::integer;
use crate::sources::sensor::{
    EntitySpec, Sensor, numbered_entries, read_number, read_text, why_invalid,
};

pub const PROVIDERS: &[SensorProvider] = &[SensorProvider::expected("temperatures", find)];

/// The hwmon drivers of processors that have no thermal zone.
const PROCESSOR_CHIPS: [&str; 5] = ["coretemp", "k10temp", "k8temp", "via_cputemp", "zenpower"];

pub struct ThermalZone {
    pub name: Vec<u8>,
    /// The file that holds the temperature.
    pub path: PathBuf,
    /// The zone's index and folder in the thermal class. A hwmon channel has neither.
    class_entry: Option<(i64, PathBuf)>,
}

fn find(config: &BoardConfig) -> SensorSearchResult {
    let (zones, others) = thermometers(&config.sysroot);
    let zones = zones.into_iter().filter(|zone| !zone.name.is_empty()).map(ThermalZone::sensor);
    let sensors: Vec<Sensor> = zones.chain(others.into_iter().map(HwmonChannel::sensor)).collect();
    if sensors.is_empty() && hwmon::has_drive(&config.sysroot) {
        return Err("only a drive has a thermometer, and reading it would keep the drive awake");
    }
    Ok(sensors)
}

/// Lists the zones that measure the machine's temperature.
pub fn thermal_zones(sysroot: &Path) -> Vec<ThermalZone> {
    thermometers(sysroot).0
}

/// Lists the zones, and the hwmon temperatures to record as plain sensors.
fn thermometers(sysroot: &Path) -> (Vec<ThermalZone>, Vec<HwmonChannel>) {
    let zones = numbered_entries(&sysroot.join("sys/class/thermal"), "thermal_zone").into_iter();
    let zones = zones.map(|(index, folder)| ThermalZone {
        name: read_text(folder.join("type")).unwrap_or_default(),
        path: folder.join("temp"),
        class_entry: Some((index, folder)),
    });
    let zones: Vec<ThermalZone> = zones.filter(|zone| !hwmon::is_drive(&zone.name)).collect();
    if !zones.is_empty() {
        return (zones, Vec::new());
    }
    // A motherboard's chip gives noise for its unconnected inputs, so a processor's is preferred.
    let is_processor = |channel: &HwmonChannel| PROCESSOR_CHIPS.contains(&channel.chip.as_str());
    let channels = hwmon::channels(sysroot).into_iter().filter(HwmonChannel::is_temperature);
    let (mut chosen, mut others): (Vec<_>, Vec<_>) = channels.partition(is_processor);
    if chosen.is_empty() {
        chosen.append(&mut others);
    }
    let zone = |it: HwmonChannel| ThermalZone {
        name: it.name.into_bytes(),
        path: it.path,
        class_entry: None,
    };
    (chosen.into_iter().map(zone).collect(), others)
}

impl ThermalZone {
    /// Returns the zone's name for messages.
    pub fn label(&self) -> String {
        let name = String::from_utf8_lossy(&self.name);
        match self.class_entry {
            Some((index, _)) => format!("{name} (zone {index})").trim_start().to_owned(),
            None => name.into_owned(),
        }
    }

    /// The kernel does not act on a disabled zone, and its driver may stop updating it.
    pub fn is_disabled(&self) -> bool {
        self.mode().is_some_and(|mode| mode == b"disabled")
    }

    /// Returns the reason why a reading of this zone is not a valid temperature, if it is not.
    pub fn why_invalid(&self, millicelsius: i64) -> Option<String> {
        why_invalid(entity::THERMAL, &self.name, metric::TEMPERATURE, millicelsius)
    }

    fn mode(&self) -> Option<Vec<u8>> {
        read_text(self.class_entry.as_ref()?.1.join("mode"))
    }

    fn sensor(self) -> Sensor {
        let mut attributes = Attributes::new().with("name", &*self.name);
        if let Some(mode) = self.mode() {
            attributes.set("mode", &*mode);
        }
        let zone = match &self.class_entry {
            Some((index, folder)) => {
                add_trips(folder, &mut attributes);
                EntitySpec::numbered(entity::THERMAL, "zone", *index)
            }
            None => EntitySpec::named(entity::THERMAL, &self.name),
        };
        Sensor::single(
            self.label(),
            self.path.clone(),
            (zone.with_attributes(&attributes), metric::TEMPERATURE),
            integer,
        )
    }
}

fn add_trips(folder: &Path, attributes: &mut Attributes) {
    for trip in 0.. {
        let Some(kind) = read_text(folder.join(format!("trip_point_{trip}_type"))) else { break };
        if let Some(limit) = read_number(folder.join(format!("trip_point_{trip}_temp"))) {
            attributes.set(&format!("trip.{trip}.type"), &*kind);
            attributes.set(&format!("trip.{trip}.millicelsius"), limit);
        }
    }
}
