//! How each core spent its time, and the number of forks, from /proc/stat. An offline core has no
//! line there.

use std::collections::BTreeMap;
use std::path::Path;

use tachograph_schema::Attributes;
use tachograph_schema::catalogue::{entity, metric};

use super::SYSTEM;
use crate::os::kernel_file::{self, integer, lines, words};
use crate::sources::sensor::{
    EntitySpec, ParseResult, ParsedValues, Sensor, UNKNOWN_FORMAT, numbered_entries, read_number,
};

/// The kernel later reclassifies some `iowait` time as `idle`, so `iowait` often decreases.
const MAX_IOWAIT_DECREASE_US: i64 = 10_000_000;
/// The other counters decrease only through a race in the kernel. Holding a counter at its old
/// value after a larger decrease would distort the load until it caught up, so that is stored as a
/// reset.
const MAX_DECREASE_US: i64 = 50_000;

pub fn sensor(procfs: &Path, sysroot: &Path) -> Sensor {
    let folder = sysroot.join("sys/devices/system/cpu");
    let tick_us = kernel_file::tick_us();
    let (mut online, mut capacity_by_core) = (Vec::new(), BTreeMap::new());
    Sensor::new("core load", procfs.join("stat"), move |text, values| {
        // An offline core may have no capacity file, so capacities are read when the set of cores
        // changes.
        let listed = || core_lines(text).filter_map(|line| integer(words(line).next()?));
        if !listed().eq(online.iter().copied()) {
            online = listed().collect();
            capacity_by_core = capacities(&folder);
        }
        parse(text, tick_us, &capacity_by_core, values)
    })
}

#[cold]
fn capacities(folder: &Path) -> BTreeMap<i64, Attributes> {
    let mut capacities = BTreeMap::new();
    for (index, core) in numbered_entries(folder, "cpu") {
        if let Some(capacity) = read_number(core.join("cpu_capacity")) {
            capacities.insert(index, Attributes::new().with("capacity", capacity));
        }
    }
    capacities
}

/// Returns each core's line without its `cpu` prefix. The long lines after the cores are not
/// scanned.
fn core_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = lines(text).map_while(|line| line.strip_prefix(b"cpu"));
    lines.filter(|line| line.first().is_some_and(u8::is_ascii_digit))
}

fn parse(
    text: &[u8],
    tick_us: i64,
    capacity_by_core: &BTreeMap<i64, Attributes>,
    values: &mut ParsedValues,
) -> ParseResult {
    for line in core_lines(text) {
        let mut numbers = words(line).map(integer);
        let mut next = || numbers.next().flatten().ok_or(UNKNOWN_FORMAT);
        let index = next()?;
        let [user, nice, system, idle] = [next()?, next()?, next()?, next()?];
        let [iowait, irq, softirq, steal] = [next()?, next()?, next()?, next()?];
        // Guest time is already included in `user`.
        let busy = [user, nice, system, irq, softirq].into_iter().fold(0, i64::saturating_add);

        let core = EntitySpec::numbered(entity::CPU, "cpu", index);
        let core =
            capacity_by_core.get(&index).map_or(core, |capacity| core.with_attributes(capacity));
        for (metric, ticks, max_decrease_us) in [
            (metric::BUSY, busy, MAX_DECREASE_US),
            (metric::IDLE, idle, MAX_DECREASE_US),
            (metric::IOWAIT, iowait, MAX_IOWAIT_DECREASE_US),
            (metric::STEAL, steal, MAX_DECREASE_US),
        ] {
            values.put_with_tolerance(core, metric, ticks.saturating_mul(tick_us), max_decrease_us);
        }
    }
    if values.is_empty() {
        return Err(UNKNOWN_FORMAT);
    }
    if let Some(forks) = fork_count(text) {
        values.put(SYSTEM, metric::FORKS, forks);
    }
    Ok(())
}

/// Searches from the end, because the line comes after the long line of interrupts.
fn fork_count(text: &[u8]) -> Option<i64> {
    const KEY: &[u8] = b"\nprocesses ";
    integer(lines(&text[memchr::memmem::rfind(text, KEY)? + KEY.len()..]).next()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::sensor::parsed;

    fn check(text: &str) -> String {
        parsed(|text, values| parse(text, 10, &BTreeMap::new(), values), text)
    }

    #[test]
    fn a_core_is_identified_by_its_number_and_guest_time_counts_once() {
        assert_eq!(
            check("cpu  9 9 9 9 9 9 9 9 9 9\ncpu3 1 2 4 100 200 8 16 300 1 1\nintr 5 0 0\n"),
            "cpu3.busy=310 cpu3.idle=1000 cpu3.iowait=2000 cpu3.steal=3000"
        );
    }

    #[test]
    fn forks_are_the_count_of_processes() {
        let text = "cpu0 0 0 0 0 0 0 0 0\nintr 5 0\nctxt 9\nprocesses 812\nprocs_running 2\n";
        assert_eq!(
            check(text),
            "cpu0.busy=0 cpu0.idle=0 cpu0.iowait=0 cpu0.steal=0 system.forks=812"
        );
    }

    #[test]
    fn a_truncated_line_or_no_core_is_an_error() {
        assert_eq!(check("cpu0 1 2 3"), UNKNOWN_FORMAT);
        assert_eq!(check("cpu  1 2 3 4 5 6 7 8\n"), UNKNOWN_FORMAT);
    }
}
