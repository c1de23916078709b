//! The load of the GPU and of the memory, which vendor kernels add to devfreq.

use std::path::PathBuf;

use tachograph_schema::catalogue::{entity, metric};

use super::BoardConfig;
use super::devfreq::devices;
use super::provider::{SensorProvider, SensorSearchResult};
use crate::os::kernel_file::integer;
use crate::sources::sensor::{EntitySpec, Sensor};

const GPU: &str = "GPU load";
const DDR: &str = "DDR load";

pub const PROVIDERS: &[SensorProvider] =
    &[SensorProvider::optional(GPU, find_gpu), SensorProvider::optional(DDR, find_ddr)];

fn find_gpu(config: &BoardConfig) -> SensorSearchResult {
    let path = load_file(config, "gpu").filter(|path| path.exists());
    let path = path.ok_or("no GPU has a devfreq load file, which only vendor kernels add")?;
    Ok(vec![sensor(GPU, "gpu", path)])
}

fn find_ddr(config: &BoardConfig) -> SensorSearchResult {
    if !config.ddr_load {
        return Err("it is read only with --ddr-load, because each read affects the governor");
    }
    // The user asked for this sensor, so it is created even without a file, to report its absence.
    let usual = || config.sysroot.join("sys/class/devfreq/dmc/load");
    Ok(vec![sensor(DDR, "ddr", load_file(config, "ddr").unwrap_or_else(usual))])
}

fn load_file(config: &BoardConfig, class: &str) -> Option<PathBuf> {
    Some(devices(config).find(|device| device.class == class)?.folder.join("load"))
}

fn sensor(source: &str, name: &str, path: PathBuf) -> Sensor {
    let series = (EntitySpec::named(entity::ENGINE, name.as_bytes()), metric::LOAD);
    Sensor::single(source, path, series, parse)
}

/// Parses a text such as `22@300000000Hz`.
fn parse(text: &[u8]) -> Option<i64> {
    integer(&text[..memchr::memchr(b'@', text)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_load_comes_before_the_clock() {
        assert_eq!(parse(b"31@2112000000Hz"), Some(31));
        assert_eq!(parse(b"2112000000"), None);
    }
}
