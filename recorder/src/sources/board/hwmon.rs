//! Power meters, fans and thermometers in the hwmon class.

use std::path::{Path, PathBuf};

use tachograph_schema::catalogue::{StoredUnitName, entity, metric, unit};

use super::BoardConfig;
use super::provider::{SensorProvider, SensorSearchResult};
use crate::os::kernel_file::integer;
use crate::sources::sensor::{EntitySpec, Sensor, entries, numbered_entries, read_text};

pub const PROVIDERS: &[SensorProvider] = &[SensorProvider::optional("power and fans", find)];

/// One value that a chip measures.
pub struct HwmonChannel {
    pub chip: String,
    /// A unique name such as `ina226-power1`, or `ina226-hwmon3-power1` for a second chip of that
    /// name.
    pub name: String,
    pub unit: StoredUnitName,
    pub path: PathBuf,
}

impl HwmonChannel {
    pub fn is_temperature(&self) -> bool {
        self.unit == unit::MILLICELSIUS
    }

    pub fn sensor(self) -> Sensor {
        let spec = EntitySpec::named(entity::SENSOR, self.name.as_bytes());
        let series = (spec, metric::VALUE.with_unit(self.unit));
        Sensor::single(&*self.name, self.path, series, integer)
    }
}

/// Finds all channels except temperatures, which the `thermal` provider records.
fn find(config: &BoardConfig) -> SensorSearchResult {
    let channels = channels(&config.sysroot).into_iter().filter(|it| !it.is_temperature());
    let sensors: Vec<Sensor> = channels.map(HwmonChannel::sensor).collect();
    if sensors.is_empty() { Err("no hwmon device measures either") } else { Ok(sensors) }
}

/// Lists the channels that can be recorded, without opening any of them.
pub fn channels(sysroot: &Path) -> Vec<HwmonChannel> {
    let mut channels: Vec<HwmonChannel> = Vec::new();
    for (number, folder) in numbered_entries(&sysroot.join("sys/class/hwmon"), "hwmon") {
        // Older drivers keep their files in the folder of the device itself.
        let folders = [folder.clone(), folder.join("device")];
        let Some(chip) = folders.iter().find_map(|it| read_text(it.join("name"))) else { continue };
        let chip = String::from_utf8_lossy(&chip);
        let files = folders.iter().map(|it| value_files(it)).find(|files| !files.is_empty());
        for (channel, path) in files.unwrap_or_default() {
            let Some(unit) = unit_of(&chip, &channel) else { continue };
            let mut name = format!("{chip}-{channel}");
            if channels.iter().any(|known| known.name == name) {
                name = format!("{chip}-hwmon{number}-{channel}");
            }
            channels.push(HwmonChannel { chip: chip.to_string(), name, unit, path });
        }
    }
    channels
}

/// Lists the channels in a folder, such as `power1`, each with the file that holds its value.
fn value_files(folder: &Path) -> Vec<(String, PathBuf)> {
    let value_file = |(file, path): (String, PathBuf)| {
        // Some power meters give only an average.
        let average = file.strip_suffix("_average").filter(|channel| {
            channel.starts_with("power") && !folder.join(format!("{channel}_input")).exists()
        });
        Some((file.strip_suffix("_input").or(average)?.to_owned(), path))
    };
    entries(folder).into_iter().filter_map(value_file).collect()
}

/// Returns the unit of a channel such as `power1`, or `None` if the channel is not recorded.
fn unit_of(chip: &str, channel: &str) -> Option<StoredUnitName> {
    match (chip, channel.trim_end_matches(|c: char| c.is_ascii_digit())) {
        // A USB supply reports the negotiated limits, not the actual consumption.
        _ if chip.starts_with("tcpm") => None,
        _ if is_drive(chip.as_bytes()) => None,
        (_, "power") => Some(unit::MICROWATTS),
        (_, "fan") => Some(unit::RPM),
        (_, "temp") => Some(unit::MILLICELSIUS),
        // This meter reports voltage and current, but not power. Its first three inputs are bus
        // voltages, and the rest are shunt voltages.
        ("ina3221", "in") if matches!(channel, "in1" | "in2" | "in3") => Some(unit::MILLIVOLTS),
        ("ina3221", "in") => Some(unit::MICROVOLTS),
        ("ina3221", "curr") => Some(unit::MILLIAMPS),
        _ => None,
    }
}

/// Returns whether a chip or a thermal zone of this name belongs to a drive. Reading a drive's
/// temperature keeps the drive awake.
pub fn is_drive(name: &[u8]) -> bool {
    name.starts_with(b"nvme") || name == b"drivetemp"
}

pub fn has_drive(sysroot: &Path) -> bool {
    let chips = numbered_entries(&sysroot.join("sys/class/hwmon"), "hwmon").into_iter();
    chips.filter_map(|(_, folder)| read_text(folder.join("name"))).any(|name| is_drive(&name))
}
