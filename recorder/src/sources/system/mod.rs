//! System-wide counters from /proc. These files come from kernel memory and never wait for a
//! device, so they are read on the sampling thread.

mod cores;
mod disks;
mod load_average;
mod memory;
mod network;
mod paging;
mod paging_schedule;
mod pressure;

use std::path::Path;

use rustix::fs::OFlags;
use tachograph_schema::Writer;
use tachograph_schema::catalogue::{entity, metric};

use self::paging_schedule::{PagingSchedule, PagingSigns};
use crate::sources::Source;
use crate::sources::sensor::{EntitySpec, Sensor, SensorGroup, SourceStatus};

const SYSTEM: EntitySpec = EntitySpec::named(entity::SYSTEM, b"").shared();
/// The positions of two of the sensors.
const CORES: usize = 0;
const PAGING: usize = 3;

/// The source that records system-wide CPU, memory, disk and network counters.
pub struct SystemSource {
    sensors: Vec<Sensor>,
    sensor_group: SensorGroup,
    buffer: Vec<u8>,
    /// Without a schedule, paging is read in every sample.
    paging_schedule: Option<PagingSchedule>,
}

impl SystemSource {
    /// Creates the source. `sysroot` is used only to read the capacity of each core.
    pub fn new(procfs: &Path, sysroot: &Path, interval_us: i64, now_us: i64) -> Self {
        let mut sensors = vec![
            cores::sensor(procfs, sysroot),
            memory::sensor(procfs),
            load_average::sensor(procfs),
            paging::sensor(procfs),
            disks::sensor(procfs),
            network::sensor(procfs),
        ];
        sensors.extend(pressure::sensors(procfs));
        SystemSource {
            sensors,
            sensor_group: SensorGroup::new("system", interval_us, now_us),
            buffer: Vec::new(),
            paging_schedule: None,
        }
    }

    /// Reads swapping and OOM kills only when they may have changed. This needs the real /proc, and
    /// can place a kill too late to match it with the death of a recorded process.
    pub fn read_paging_lazily(mut self, is_lazy: bool) -> Self {
        self.paging_schedule = is_lazy.then(PagingSchedule::default);
        self
    }

    /// Suppresses the warnings about sources that are missing in the first sample.
    pub fn suppress_initial_warnings(mut self, suppress: bool) -> Self {
        self.sensor_group.suppress_initial_warnings = suppress;
        self
    }

    /// Takes a sample without printing warnings.
    pub fn sample_quietly(&mut self, capture: &mut Writer, now_us: i64) {
        self.sensor_group.advance(now_us);
        self.sensor_group.open_row(capture);
        for index in 0..self.sensors.len() {
            let is_due = index != PAGING || self.is_paging_due(now_us);
            let sensor = &mut self.sensors[index];
            if is_due && sensor.health.retry_us() <= now_us {
                // A simulated file could be a FIFO.
                let text = sensor.file.read(OFlags::NONBLOCK, &mut self.buffer);
                sensor.parse_read_result(text, now_us);
                sensor.record(&mut self.sensor_group, capture);
            }
        }
    }

    pub fn statuses(&self) -> Vec<SourceStatus> {
        self.sensors.iter().map(Sensor::status).collect()
    }

    fn is_paging_due(&mut self, now_us: i64) -> bool {
        let Some(schedule) = &mut self.paging_schedule else { return true };
        let forks = self.sensors[CORES].values.latest(metric::FORKS);
        forks.is_none_or(|forks| schedule.fire_if_due(PagingSigns::read(forks), now_us))
    }
}

impl Source for SystemSource {
    fn interval_us(&self) -> Option<i64> {
        Some(self.sensor_group.interval_us())
    }

    fn sample(&mut self, capture: &mut Writer, now_us: i64) {
        self.sample_quietly(capture, now_us);
        self.sensor_group.print_warnings();
    }

    fn finish(&mut self, capture: &mut Writer, now_us: i64) {
        self.paging_schedule = None;
        self.sample(capture, now_us);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_paging_schedule_refers_to_the_right_sensors() {
        let system = SystemSource::new(Path::new("/proc"), Path::new("/"), 1_000_000, 0);
        let paths = [CORES, PAGING].map(|index| system.sensors[index].file.path());
        assert_eq!(paths, ["/proc/stat", "/proc/vmstat"].map(Path::new));
    }
}
