//! The total size of the buffers that are shared with devices (dma-buf). The other files in the
//! same folder are not read, because they lock every buffer.

use tachograph_schema::catalogue::{entity, metric, unit};

use super::BoardConfig;
use super::provider::{SensorProvider, SensorSearchResult};
use crate::os::kernel_file::integer;
use crate::sources::sensor::{EntitySpec, Sensor};

const NAME: &str = "dma-buf total";

pub const PROVIDERS: &[SensorProvider] = &[SensorProvider::optional(NAME, find)];

fn find(config: &BoardConfig) -> SensorSearchResult {
    let path = config.sysroot.join("proc/rk_dmabuf/size");
    let series =
        (EntitySpec::named(entity::SENSOR, b"dma-buf"), metric::VALUE.with_unit(unit::KIB));
    Ok(Vec::from_iter(path.exists().then(|| Sensor::single(NAME, path, series, parse))))
}

fn parse(text: &[u8]) -> Option<i64> {
    integer(text.strip_prefix(b"Total:")?.strip_suffix(b"KiB")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_total_must_be_in_kib() {
        assert_eq!(parse(b"Total: 20480 KiB"), Some(20480));
        assert_eq!(parse(b"Total: 20 MiB"), None);
    }
}
