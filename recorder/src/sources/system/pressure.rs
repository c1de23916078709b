//! The time during which some task was stalled on CPU, memory or I/O, from /proc/pressure.

use std::path::Path;

use tachograph_schema::catalogue::metric;

use super::SYSTEM;
use crate::os::kernel_file::{integer, lines, words};
use crate::sources::sensor::{Sensor, UNKNOWN_FORMAT};

pub fn sensors(procfs: &Path) -> [Sensor; 3] {
    [
        ("cpu", metric::CPU_PRESSURE),
        ("memory", metric::MEMORY_PRESSURE),
        ("io", metric::IO_PRESSURE),
    ]
    .map(|(resource, metric)| {
        let path = procfs.join("pressure").join(resource);
        Sensor::new(format!("{resource} pressure"), path, move |text, values| {
            let stalled_us = parse(text).ok_or(UNKNOWN_FORMAT)?;
            values.put(SYSTEM, metric, stalled_us);
            Ok(())
        })
        .reason_if_absent("the kernel needs CONFIG_PSI, and perhaps psi=1 at boot")
    })
}

fn parse(text: &[u8]) -> Option<i64> {
    let some = lines(text).find(|line| line.starts_with(b"some "))?;
    integer(words(some).find_map(|word| word.strip_prefix(b"total="))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_total_comes_from_the_some_line() {
        let text = b"some avg10=1.50 avg60=0.20 avg300=0.00 total=5000000001\n\
                     full avg10=0.00 avg60=0.00 avg300=0.00 total=7\n";
        assert_eq!(parse(text), Some(5_000_000_001));
    }
}
