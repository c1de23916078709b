//! Sensors that the user adds with `--sensor NAME=PATH`, for any file that holds one integer.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use tachograph_schema::catalogue::{StoredUnitName, entity, metric, unit};

use crate::os::kernel_file::integer;
use crate::sources::sensor::{EntitySpec, Sensor};

/// The path suffixes of files that must never be read, each with the harm that a read does.
const HARMFUL_FILES: [(&str, &str); 7] = [
    ("rknpu/volt", "can crash the kernel"),
    ("rknpu/freq", "wakes the NPU and stalls inference"),
    ("mpp_service/sessions-summary", "can crash the kernel"),
    ("utilisation", "sleeps in the GPU's driver"),
    ("rk_dmabuf/dev", "locks every buffer"),
    ("rk_dmabuf/sgt", "locks every buffer"),
    ("clk_summary", "locks every clock"),
];

#[derive(Clone, Debug)]
pub struct CustomSensor {
    pub name: String,
    unit: StoredUnitName,
    path: PathBuf,
}

impl CustomSensor {
    pub fn sensor(&self) -> Sensor {
        let series = (
            EntitySpec::named(entity::SENSOR, self.name.as_bytes()),
            metric::VALUE.with_unit(self.unit),
        );
        Sensor::single(format!("sensor {}", self.name), self.path.clone(), series, integer)
    }
}

impl FromStr for CustomSensor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, path) = text.split_once('=').unwrap_or_default();
        let (name, unit) = match name.rsplit_once(':') {
            None => (name, unit::COUNT),
            Some((name, unit)) => (name, known_unit(unit)?),
        };
        if name.is_empty() || path.is_empty() {
            return Err("expected NAME=PATH, or NAME:UNIT=PATH".into());
        }
        if let Some(harm) = harm_of_reading(Path::new(path)) {
            return Err(format!("reading that file {harm}"));
        }
        Ok(CustomSensor { name: name.to_owned(), unit, path: path.into() })
    }
}

fn known_unit(typed: &str) -> Result<StoredUnitName, String> {
    let units = metric::SENSOR_UNITS.iter().copied();
    units.clone().find(|unit| unit.name().eq_ignore_ascii_case(typed)).ok_or_else(|| {
        let names: Vec<&str> = units.map(StoredUnitName::name).collect();
        format!("the unit must be one of {}", names.join(", "))
    })
}

fn harm_of_reading(path: &Path) -> Option<&'static str> {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let is_temperature = real.file_name()?.as_encoded_bytes().starts_with(b"temp");
    if is_temperature && real.starts_with("/sys") && real.iter().any(|part| part == "nvme") {
        return Some("keeps the drive awake");
    }
    HARMFUL_FILES.into_iter().find(|(end, _)| real.ends_with(end)).map(|(_, harm)| harm)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str) -> String {
        let sensor = text.parse::<CustomSensor>();
        sensor.map_or_else(
            |error| error,
            |it| format!("{} {} {}", it.name, it.unit, it.path.display()),
        )
    }

    #[test]
    fn a_name_may_give_a_unit() {
        assert_eq!(check("queue=/run/a=b"), "queue count /run/a=b");
        assert_eq!(check("rail:microwatts=/run/p"), "rail microwatts /run/p");
        assert!(check("rail:watts=/run/p").starts_with("the unit must be one of count, "));
        for incomplete in ["queue", "=/run/p", "queue=", ":hz=/run/p"] {
            assert!(check(incomplete).starts_with("expected NAME=PATH"), "{incomplete}");
        }
    }

    #[test]
    fn a_harmful_file_is_refused() {
        assert_eq!(check("v=board/rknpu/volt"), "reading that file can crash the kernel");
    }
}
