//! The clock frequencies and caps of the NPU, GPU, memory and codecs, from devfreq.

use std::path::PathBuf;

use tachograph_schema::Attributes;
use tachograph_schema::catalogue::{entity, metric};

use super::BoardConfig;
use super::provider::{SensorProvider, SensorSearchResult};
use crate::os::kernel_file::{integer, words};
use crate::sources::sensor::{EntitySpec, Sensor, entries, read_text};

pub const PROVIDERS: &[SensorProvider] = &[SensorProvider::optional("device clocks", find)];

pub struct DevfreqDevice {
    name: String,
    pub class: &'static str,
    pub folder: PathBuf,
}

pub fn devices(config: &BoardConfig) -> impl Iterator<Item = DevfreqDevice> {
    let listed = entries(&config.sysroot.join("sys/class/devfreq")).into_iter();
    listed.map(|(name, folder)| DevfreqDevice { class: class_of(&name), name, folder })
}

fn find(config: &BoardConfig) -> SensorSearchResult {
    Ok(devices(config).flat_map(sensors).collect())
}

fn sensors(DevfreqDevice { name, class, folder }: DevfreqDevice) -> Vec<Sensor> {
    let mut attributes = Attributes::new().with("class", class);
    let frequencies = read_text(folder.join("available_frequencies")).unwrap_or_default();
    if let Some(top_hz) = words(&frequencies).filter_map(integer).max() {
        attributes.set("top_hz", top_hz);
    }
    let clock =
        EntitySpec::named(entity::CLOCK, name.as_bytes()).with_attributes(&attributes).shared();
    let sensors =
        [(metric::FREQUENCY, "cur_freq"), (metric::CAP, "max_freq")].map(|(metric, file)| {
            let series = (clock, metric);
            Sensor::single(format!("{name} {metric}"), folder.join(file), series, integer)
        });
    let governor = Sensor::attribute(&name, folder.join("governor"), clock, "governor");
    sensors.into_iter().chain(governor).collect()
}

/// Classifies a device by the suffix of its name, because the address before it differs between
/// chips.
fn class_of(name: &str) -> &'static str {
    match name.rsplit('.').next().unwrap_or(name) {
        "npu" => "npu",
        "dmc" | "memory-controller" => "ddr",
        device if device == "gpu" || device.starts_with("gpu-") => "gpu",
        _ => "other",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_is_classified_by_its_suffix() {
        let names =
            ["27700000.npu", "fb000000.gpu", "fb000000.gpu-panthor", "dmc", "fdbd0000.rkvenc-core"];
        assert_eq!(names.map(class_of), ["npu", "gpu", "gpu", "ddr", "other"]);
    }
}
