//! The board's sensors. To add a kind of sensor, write a file here that defines `PROVIDERS`
//! (`dma_buf.rs` is the smallest example), and add its name to `sensor_modules!` below.
//!
//! Only files that a provider names are opened. Drivers keep other files beside them that crash the
//! kernel or wake a device when read: `docs/reference/boards.md` lists those.

mod custom;
mod identity;
mod provider;
mod reader_pool;
mod work_item;

use std::path::PathBuf;
use std::sync::Arc;

use tachograph_schema::Writer;
use tachograph_schema::catalogue::{NO_NPU_DRIVER, NONE_FOUND};

pub use self::custom::CustomSensor;
pub use self::identity::identity;
use self::provider::{SensorGroupKind, SensorProvider};
use self::reader_pool::SensorReaderPool;
pub use self::thermal::{ThermalZone, thermal_zones};
use self::work_item::{SensorOperation, SensorWorkItem};
use crate::messages;
use crate::sources::Source;
use crate::sources::sensor::{SensorGroup, SourceStatus};

/// Declares each module, and collects their `PROVIDERS` in the order in which `probe` lists them.
macro_rules! sensor_modules {
    ($($module:ident,)*) => {
        $(mod $module;)*
        const PROVIDERS: &[&[SensorProvider]] = &[$($module::PROVIDERS),*];
    };
}

sensor_modules! {
    npu,
    npu_interrupts,
    rocket,
    cpufreq,
    devfreq,
    thermal,
    cooling,
    engine_load,
    rga,
    video,
    dma_buf,
    hwmon,
}

/// The RKNPU driver updates its load once a second, so reading twice as often misses no value.
const NPU_INTERVAL_US: i64 = 500_000;

#[derive(Clone)]
pub struct BoardConfig {
    pub sysroot: PathBuf,
    pub interval_us: i64,
    pub ddr_load: bool,
    pub custom: Vec<CustomSensor>,
}

impl BoardConfig {
    fn interval_of(&self, group: SensorGroupKind) -> i64 {
        match group {
            SensorGroupKind::Board => self.interval_us,
            SensorGroupKind::Npu => {
                (self.interval_us / 2).max(self.interval_us.min(NPU_INTERVAL_US))
            }
        }
    }
}

/// The source for one group of board sensors. Reader threads read them just before each sample.
pub struct BoardSource {
    readers: Arc<SensorReaderPool>,
    group: SensorGroupKind,
    sensor_group: SensorGroup,
    /// A group without sensors uses `idle_interval_us`, so that it causes no extra wake-ups.
    has_sensors: bool,
    idle_interval_us: i64,
}

/// Finds the sensors and waits briefly for their first values. Samples must be taken at whole
/// intervals from `start_us`.
pub fn sources(config: BoardConfig, start_us: i64) -> [BoardSource; 2] {
    let sensor_groups = [(SensorGroupKind::Npu, "npu"), (SensorGroupKind::Board, "board")]
        .map(|(group, name)| (group, SensorGroup::new(name, config.interval_of(group), start_us)));
    let providers = PROVIDERS.iter().copied().flatten();
    let searches = providers
        .clone()
        .enumerate()
        .map(|(index, provider)| SensorWorkItem::search(index, provider));
    let custom_index = providers.count();
    let custom = config
        .custom
        .iter()
        .map(|each| SensorWorkItem::read(custom_index, SensorGroupKind::Board, each.sensor()));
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
    /// On a machine that has no NPU and lacks other sensors too, such as a virtual machine, prints
    /// one line in place of the warnings of both groups.
    pub fn warn_of_absent_hardware(&self) {
        let mut names = Vec::new();
        self.readers.with_items(|items| {
            let mut absent = Vec::new();
            for item in items {
                if let SensorOperation::Search(provider, health) = &mut item.work
                    && provider.expected
                    && matches!(health.reason(), Some(NO_NPU_DRIVER | NONE_FOUND))
                {
                    absent.push((provider, health));
                }
            }
            if absent.len() > 1 && absent[0].0.group == SensorGroupKind::Npu {
                for (provider, health) in absent {
                    health.suppress_warning();
                    names.push(provider.name);
                }
            }
        });
        if !names.is_empty() {
            messages::note(format_args!("not recording {}: none found", names.join(", ")));
        }
    }

    /// Suppresses the warnings about sources that are missing in the first sample.
    pub fn suppress_initial_warnings(mut self, suppress: bool) -> Self {
        self.sensor_group.suppress_initial_warnings = suppress;
        self
    }

    /// Takes a sample without printing warnings.
    pub fn sample_quietly(&mut self, capture: &mut Writer, now_us: i64) {
        self.record(capture, now_us, false);
    }

    /// Reads every sensor now, waits briefly for the values, and takes a sample without printing
    /// warnings.
    pub fn read_and_sample(&mut self, capture: &mut Writer, now_us: i64) {
        self.readers.read_now(self.group);
        self.record(capture, now_us, true);
    }

    /// Returns the status of each sensor in the group, and of each provider that found no sensor.
    pub fn statuses(&self) -> Vec<SourceStatus> {
        let mut indexed = Vec::new();
        self.readers.with_items(|items| {
            let group_items = items.iter().filter(|item| item.group == self.group);
            indexed
                .extend(group_items.filter_map(|item| Some((item.provider_index, item.status()?))));
        });
        indexed.sort_by_key(|&(index, _)| index);
        indexed.into_iter().map(|(_, status)| status).collect()
    }

    fn record(&mut self, capture: &mut Writer, now_us: i64, is_last: bool) {
        let BoardSource { readers, group, sensor_group, has_sensors, .. } = self;
        sensor_group.advance(now_us);
        readers.with_items(|items| {
            let mut group_items = items.iter().filter(|item| item.group == *group);
            // If the reader threads are late, the row is skipped so that it does not show old
            // values as new.
            if !is_last && group_items.clone().any(|item| item.is_awaited(sensor_group)) {
                return;
            }
            *has_sensors = group_items.any(SensorWorkItem::is_sensor);
            if *has_sensors {
                sensor_group.open_row(capture);
            }
            for item in items.iter_mut().filter(|item| item.group == *group) {
                item.record(sensor_group, capture, is_last);
            }
        });
    }
}

/// Both groups share one reader pool. A recording drops them together, so either may stop the pool.
impl Drop for BoardSource {
    fn drop(&mut self) {
        self.readers.stop();
    }
}

impl Source for BoardSource {
    fn interval_us(&self) -> Option<i64> {
        Some(if self.has_sensors { self.sensor_group.interval_us() } else { self.idle_interval_us })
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
