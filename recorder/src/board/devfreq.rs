//! The clocks and caps of the NPU, GPU, memory and codecs, and the load of the GPU and memory.

use std::path::Path;

use tachograph_schema::Attributes;

use super::Config;
use super::family::{Family, Found, entries};
use crate::kernel_file::{integer, words};
use crate::sensor::{Metric, Sensor, Subject, text_in};

pub const FAMILY: Family = Family::optional("device clocks", find);

fn find(config: &Config) -> Found {
    let mut sensors = Vec::new();
    for (name, folder) in entries(&config.sysroot.join("sys/class/devfreq")) {
        let class = class_of(&name);
        sensors.extend(clock(&name, class, &folder));
        // Only vendor kernels have this file. Reading the memory's moves its governor's baseline.
        let load = folder.join("load");
        if (class == "gpu" && load.exists()) || (class == "ddr" && config.ddr_load) {
            let series =
                (Subject::named("engine", class.as_bytes()), Metric::gauge("load", "percent"));
            sensors.push(Sensor::single(format!("{class} load"), load, series, parse_load));
        }
    }
    Ok(sensors)
}

fn clock(name: &str, class: &str, folder: &Path) -> [Sensor; 2] {
    let mut about = Attributes::new().with("class", class);
    if let Some(governor) = text_in(folder.join("governor")) {
        about.set("governor", &*governor);
    }
    let steps = text_in(folder.join("available_frequencies")).unwrap_or_default();
    if let Some(top_hz) = words(&steps).filter_map(integer).max() {
        about.set("top_hz", top_hz);
    }
    let clock = Subject::named("clock", name.as_bytes()).about(&about).shared();
    [("frequency", "cur_freq"), ("cap", "max_freq")].map(|(metric, file)| {
        let series = (clock, Metric::gauge(metric, "hz"));
        Sensor::single(format!("{name} {metric}"), folder.join(file), series, integer)
    })
}

/// Addresses differ from chip to chip, so only what follows them counts.
fn class_of(name: &str) -> &'static str {
    match name.rsplit('.').next().unwrap_or(name) {
        "npu" => "npu",
        "dmc" | "memory-controller" => "ddr",
        device if device == "gpu" || device.starts_with("gpu-") => "gpu",
        _ => "other",
    }
}

/// `22@300000000Hz`.
fn parse_load(text: &[u8]) -> Option<i64> {
    integer(&text[..memchr::memchr(b'@', text)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_is_known_by_its_suffix() {
        let names =
            ["27700000.npu", "fb000000.gpu", "fb000000.gpu-panthor", "dmc", "fdbd0000.rkvenc-core"];
        assert_eq!(names.map(class_of), ["npu", "gpu", "gpu", "ddr", "other"]);
    }

    #[test]
    fn the_load_comes_before_the_clock() {
        assert_eq!(parse_load(b"31@2112000000Hz"), Some(31));
        assert_eq!(parse_load(b"2112000000"), None);
    }
}
