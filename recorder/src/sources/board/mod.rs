//! The board's sensors. Each family of them is one file here, and one line in [`PROVIDERS`].
//!
//! Only files that a family names are opened. Drivers keep others beside them that crash the
//! kernel or wake a device when read: `docs/reference/boards.md` lists those.

mod cooling;
mod cpufreq;
mod custom;
mod devfreq;
mod dma_buf;
mod engine_load;
mod hwmon;
mod identity;
mod npu;
mod provider;
mod reader_pool;
mod rga;
mod rocket;
mod thermal;
mod video;
mod work_item;

use std::path::PathBuf;
use std::sync::Arc;

use tachograph_schema::Writer;

pub use self::custom::CustomSensor;
pub use self::identity::identity;
use self::provider::{SampleGroup, SensorProvider};
use self::reader_pool::SensorReaderPool;
pub use self::thermal::{TEMPERATURE, ThermalZone, thermal_zones};
use self::work_item::WorkItem;
use crate::sources::Source;
use crate::sources::sensor::{SensorGroup, SourceStatus};

const PROVIDERS: &[SensorProvider] = &[
    npu::PROVIDER,
    rocket::PROVIDER,
    cpufreq::PROVIDER,
    devfreq::PROVIDER,
    thermal::PROVIDER,
    cooling::PROVIDER,
    engine_load::GPU,
    engine_load::DDR,
    rga::PROVIDER,
    video::PROVIDER,
    dma_buf::PROVIDER,
    hwmon::PROVIDER,
];

/// The RKNPU driver publishes once a second. Reading twice as often misses no figure.
const NPU_INTERVAL_US: i64 = 500_000;

pub struct BoardConfig {
    pub sysroot: PathBuf,
    pub interval_us: i64,
    pub ddr_load: bool,
    pub custom: Vec<CustomSensor>,
}

impl BoardConfig {
    fn interval_of(&self, group: SampleGroup) -> i64 {
        match group {
            SampleGroup::Board => self.interval_us,
            SampleGroup::Npu => (self.interval_us / 2).max(self.interval_us.min(NPU_INTERVAL_US)),
        }
    }
}

/// The sensors of one group. Other threads read them just before each sample is due.
pub struct BoardSource {
    readers: Arc<SensorReaderPool>,
    group: SampleGroup,
    sensor_group: SensorGroup,
    /// A group without sensors should cause no wake-ups of its own.
    has_sensors: bool,
    idle_interval_us: i64,
}

/// Finds the sensors and waits briefly for their first values. Samples are expected at whole
/// intervals from `start_us`.
pub fn sources(config: BoardConfig, start_us: i64) -> [BoardSource; 2] {
    let sensor_groups = [(SampleGroup::Npu, "npu"), (SampleGroup::Board, "board")]
        .map(|(group, name)| (group, SensorGroup::new(name, config.interval_of(group), start_us)));
    let searches = PROVIDERS
        .iter()
        .enumerate()
        .map(|(provider_index, provider)| WorkItem::search(provider_index, provider));
    let custom = config
        .custom
        .iter()
        .map(|each| WorkItem::read(PROVIDERS.len(), SampleGroup::Board, each.sensor()));
    let items = searches.chain(custom).collect();
    let idle_interval_us = config.interval_us;
    let readers = SensorReaderPool::start(config, items, start_us);
    sensor_groups.map(|(group, sensor_group)| {
        let mut has_sensors = false;
        readers.with_items(|items| {
            has_sensors = items.iter().any(|item| item.group == group && item.is_sensor())
        });
        BoardSource { readers: readers.clone(), group, sensor_group, has_sensors, idle_interval_us }
    })
}

impl BoardSource {
    /// Keeps quiet about what is missing from the start.
    pub fn suppress_initial_warnings(mut self, suppress: bool) -> Self {
        self.sensor_group.suppress_initial_warnings = suppress;
        self
    }

    /// Takes a sample, and says nothing on stderr.
    pub fn sample_quietly(&mut self, capture: &mut Writer, now_us: i64) {
        self.record(capture, now_us, false);
    }

    /// Reads every sensor now and waits for that, briefly. Says nothing on stderr.
    pub fn read_and_sample(&mut self, capture: &mut Writer, now_us: i64) {
        self.readers.read_now(self.group);
        self.record(capture, now_us, true);
    }

    /// Every sensor of the group, and every family of which none was found.
    pub fn statuses(&self) -> Vec<SourceStatus> {
        let mut indexed = Vec::new();
        self.readers.with_items(|items| {
            let group_items = items.iter().filter(|item| item.group == self.group);
            indexed
                .extend(group_items.filter_map(|item| Some((item.provider_index, item.status()?))));
        });
        indexed.sort_by_key(|&(provider_index, _)| provider_index);
        indexed.into_iter().map(|(_, status)| status).collect()
    }

    fn record(&mut self, capture: &mut Writer, now_us: i64, is_last: bool) {
        let BoardSource { readers, group, sensor_group, has_sensors, .. } = self;
        sensor_group.advance(now_us);
        readers.with_items(|items| {
            let mut group_items = items.iter().filter(|item| item.group == *group);
            // If the readers are behind, a row would pass off old values as new ones.
            if !is_last && group_items.clone().any(|item| item.is_awaited(sensor_group)) {
                return;
            }
            *has_sensors = group_items.any(WorkItem::is_sensor);
            if *has_sensors {
                sensor_group.open_row(capture);
            }
            for item in items.iter_mut().filter(|item| item.group == *group) {
                item.record(sensor_group, capture, is_last);
            }
        });
    }
}

/// The groups share their readers, and a recording lets go of both at once.
impl Drop for BoardSource {
    fn drop(&mut self) {
        self.readers.stop();
    }
}

impl Source for BoardSource {
    fn interval_us(&self) -> i64 {
        if self.has_sensors { self.sensor_group.interval_us() } else { self.idle_interval_us }
    }

    fn sample(&mut self, capture: &mut Writer, now_us: i64) {
        self.sample_quietly(capture, now_us);
        self.sensor_group.print_warnings();
    }

    fn finish(&mut self, capture: &mut Writer, now_us: i64) {
        self.read_and_sample(capture, now_us);
        self.sensor_group.print_warnings();
    }
}
