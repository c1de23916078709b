//! Memory, swap and the contiguous memory pool (CMA) that devices use, from /proc/meminfo.

use std::path::Path;

use tachograph_schema::catalogue::{entity, metric, unit};

use super::SYSTEM;
use crate::os::kernel_file::{integer, lines, words};
use crate::sources::sensor::{EntitySpec, ParseResult, ParsedValues, Sensor, UNKNOWN_FORMAT};

pub fn sensor(procfs: &Path) -> Sensor {
    Sensor::new("system memory", procfs.join("meminfo"), parse)
}

fn parse(text: &[u8], values: &mut ParsedValues) -> ParseResult {
    let (mut cma_total, mut cma_allocated, mut cma_free) = (None, None, None);
    // Most lines can be passed over by their first letter.
    for line in lines(text).filter(|line| matches!(line.first(), Some(b'M' | b'C' | b'S'))) {
        let mut words = words(line);
        let key = words.next().unwrap_or_default();
        let mut kib = || words.next().and_then(integer);
        let mut put = |metric| kib().map(|kib| values.put(SYSTEM, metric, kib));
        match key {
            b"MemTotal:" => _ = put(metric::TOTAL_MEMORY),
            b"MemFree:" => _ = put(metric::FREE_MEMORY),
            b"MemAvailable:" => _ = put(metric::AVAILABLE_MEMORY),
            b"Cached:" => _ = put(metric::CACHED_MEMORY),
            b"SwapTotal:" => _ = put(metric::TOTAL_SWAP),
            b"SwapFree:" => _ = put(metric::FREE_SWAP),
            b"CmaTotal:" => cma_total = kib(),
            b"CmaAllocated:" => cma_allocated = kib(),
            b"CmaFree:" => cma_free = kib(),
            _ => {}
        }
    }
    if let Some(total) = cma_total.filter(|&total| total > 0) {
        let value = metric::VALUE.with_unit(unit::KIB);
        values.put(EntitySpec::named(entity::SENSOR, b"cma-total"), value, total);
        // Vendor kernels can show `CmaFree` as 0 for an unused pool, so `CmaAllocated` is
        // preferred.
        if let Some(used) = cma_allocated.or(cma_free.map(|free| total.saturating_sub(free))) {
            values.put(EntitySpec::named(entity::SENSOR, b"cma-used"), value, used);
        }
    }
    if values.is_empty() { Err(UNKNOWN_FORMAT) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::sensor::parsed;

    #[test]
    fn similar_keys_are_not_confused_and_an_empty_cma_pool_is_omitted() {
        let text =
            "MemTotal: 900 kB\nCached:  30 kB\nSwapCached: 7 kB\nCmaTotal: 0 kB\nCmaFree: 0 kB";
        assert_eq!(parsed(parse, text), "system.total_memory=900 system.cached_memory=30");
    }

    #[test]
    fn cma_usage_prefers_the_vendor_kernels_value() {
        let vendor = "CmaTotal: 8192 kB\nCmaAllocated: 512 kB\nCmaReleased: 7680 kB\nCmaFree: 0 kB";
        assert_eq!(parsed(parse, vendor), "cma-total.value=8192 cma-used.value=512");
        let mainline = "CmaTotal: 8192 kB\nCmaFree: 8000 kB";
        assert_eq!(parsed(parse, mainline), "cma-total.value=8192 cma-used.value=192");
    }
}
