//! Power meters and fans. Temperatures are left to the thermal zones, since asking a drive for
//! its own keeps it awake.

use super::Config;
use super::family::{Family, Found, entries, numbered_entries};
use crate::kernel_file::integer;
use crate::sensor::{Metric, Sensor, Subject, text_in};

pub const FAMILY: Family = Family::optional("power and fans", find);

fn find(config: &Config) -> Found {
    let mut sensors: Vec<Sensor> = Vec::new();
    for (number, folder) in numbered_entries(&config.sysroot.join("sys/class/hwmon"), "hwmon") {
        let Some(chip) = text_in(folder.join("name")) else { continue };
        let chip = String::from_utf8_lossy(&chip);
        for (file, path) in entries(&folder) {
            let Some(channel) = file.strip_suffix("_input") else { continue };
            let Some(unit) = unit_of(&chip, channel) else { continue };
            let mut name = format!("{chip}-{channel}");
            if sensors.iter().any(|known| known.health.source() == name) {
                name = format!("{chip}-hwmon{number}-{channel}");
            }
            let series = (Subject::named("sensor", name.as_bytes()), Metric::gauge("value", unit));
            sensors.push(Sensor::single(&*name, path, series, integer));
        }
    }
    Ok(sensors)
}

/// The unit of a channel such as `power1`, if it is one to record.
fn unit_of(chip: &str, channel: &str) -> Option<&'static str> {
    match (chip, channel.trim_end_matches(|c: char| c.is_ascii_digit())) {
        // That is what a USB supply has promised, not what is drawn.
        _ if chip.starts_with("tcpm") => None,
        (_, "power") => Some("microwatts"),
        (_, "fan") => Some("rpm"),
        // This meter leaves the multiplying to its user.
        ("ina3221", "in") => Some("millivolts"),
        ("ina3221", "curr") => Some("milliamps"),
        _ => None,
    }
}
