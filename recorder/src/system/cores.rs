//! How each core spent its time, from /proc/stat. An offline core has no line there.

use std::collections::BTreeMap;
use std::path::Path;

use tachograph_schema::Attributes;

use crate::board::numbered_entries;
use crate::kernel_file::{self, integer, lines, words};
use crate::sensor::{Metric, Parsed, Readings, Sensor, Subject, UNKNOWN_FORMAT, number_in};

/// The kernel moves time between `idle` and `iowait` after the fact, so either can step back.
const SLACK_US: i64 = 10_000_000;

const BUSY: Metric = Metric::unsteady_counter("busy", "us", SLACK_US);
const IDLE: Metric = Metric::unsteady_counter("idle", "us", SLACK_US);
const IOWAIT: Metric = Metric::unsteady_counter("iowait", "us", SLACK_US);
const STEAL: Metric = Metric::unsteady_counter("steal", "us", SLACK_US);

pub fn sensor(procfs: &Path, sysroot: &Path) -> Sensor {
    let mut sizes = BTreeMap::new();
    for (index, folder) in numbered_entries(&sysroot.join("sys/devices/system/cpu"), "cpu") {
        if let Some(capacity) = number_in(folder.join("cpu_capacity")) {
            sizes.insert(index, Attributes::new().with("capacity", capacity));
        }
    }
    let tick_us = kernel_file::tick_us();
    Sensor::new("core load", procfs.join("stat"), move |text, readings| {
        parse(text, tick_us, &sizes, readings)
    })
}

fn parse(
    text: &[u8],
    tick_us: i64,
    sizes: &BTreeMap<i64, Attributes>,
    readings: &mut Readings,
) -> Parsed {
    // The cores come first, and what follows them is long.
    for line in lines(text).map_while(|line| line.strip_prefix(b"cpu")) {
        if !line.first().is_some_and(u8::is_ascii_digit) {
            continue;
        }
        let mut numbers = words(line).map(integer);
        let mut next = || numbers.next().flatten().ok_or(UNKNOWN_FORMAT);
        let index = next()?;
        let [user, nice, system, idle] = [next()?, next()?, next()?, next()?];
        let [iowait, irq, softirq, steal] = [next()?, next()?, next()?, next()?];
        // A guest's time is in `user` already.
        let busy = [user, nice, system, irq, softirq].into_iter().fold(0, i64::saturating_add);

        let core = Subject::numbered("cpu", "cpu", index);
        let core = sizes.get(&index).map_or(core, |size| core.about(size));
        for (metric, ticks) in [(BUSY, busy), (IDLE, idle), (IOWAIT, iowait), (STEAL, steal)] {
            readings.put(core, metric, ticks.saturating_mul(tick_us));
        }
    }
    if readings.is_empty() { Err(UNKNOWN_FORMAT) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sensor::parsed;

    fn check(text: &str) -> String {
        parsed(|text, readings| parse(text, 10, &BTreeMap::new(), readings), text)
    }

    #[test]
    fn a_core_is_known_by_its_number_and_guests_count_once() {
        assert_eq!(
            check("cpu  9 9 9 9 9 9 9 9 9 9\ncpu3 1 2 4 100 200 8 16 300 1 1\nintr 5 0 0\n"),
            "cpu3.busy=310 cpu3.idle=1000 cpu3.iowait=2000 cpu3.steal=3000"
        );
    }

    #[test]
    fn a_cut_line_or_no_core_is_an_error() {
        assert_eq!(check("cpu0 1 2 3"), UNKNOWN_FORMAT);
        assert_eq!(check("cpu  1 2 3 4 5 6 7 8\n"), UNKNOWN_FORMAT);
    }
}
