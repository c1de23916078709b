//! The load average over one minute, from /proc/loadavg.

use std::path::Path;

use tachograph_schema::catalogue::metric;

use super::SYSTEM;
use crate::os::kernel_file::{hundredths, words};
use crate::sources::sensor::Sensor;

pub fn sensor(procfs: &Path) -> Sensor {
    let series = (SYSTEM, metric::LOAD_AVERAGE);
    Sensor::single("load average", procfs.join("loadavg"), series, parse)
}

fn parse(text: &[u8]) -> Option<i64> {
    hundredths(words(text).next()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_one_minute_average_is_parsed_in_hundredths() {
        assert_eq!(parse(b"12.05 3.10 0.99 2/311 4242\n"), Some(1205));
        assert_eq!(parse(b"0.5 0 0"), Some(50));
        assert_eq!(parse(b"1.-5"), None);
    }
}
