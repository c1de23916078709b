//! The board's sensors. Each family of them is one file here, and one line in [`FAMILIES`].
//!
//! Only files that a family names are opened. Drivers keep others beside them that crash the
//! kernel or wake a device when read: `docs/reference/boards.md` lists those.

mod cooling;
mod cpufreq;
mod custom;
mod devfreq;
mod dma_buf;
mod engine_load;
mod family;
mod hwmon;
mod identity;
mod job;
mod members;
mod npu;
mod readers;
mod rga;
mod rocket;
mod thermal;
mod video;

use std::path::PathBuf;
use std::sync::Arc;

use tachograph_schema::Writer;

pub use self::custom::CustomSensor;
use self::family::{Family, Group};
pub use self::identity::identity;
use self::job::Job;
use self::readers::Readers;
pub use self::thermal::{TEMPERATURE, ThermalZone, thermal_zones};
use crate::sources::Source;
use crate::sources::sensor::{Ledger, SourceStatus};

const FAMILIES: &[Family] = &[
    npu::FAMILY,
    rocket::FAMILY,
    cpufreq::FAMILY,
    devfreq::FAMILY,
    thermal::FAMILY,
    cooling::FAMILY,
    engine_load::GPU,
    engine_load::DDR,
    rga::FAMILY,
    video::FAMILY,
    dma_buf::FAMILY,
    hwmon::FAMILY,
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
    fn interval_of(&self, group: Group) -> i64 {
        match group {
            Group::Board => self.interval_us,
            Group::Npu => (self.interval_us / 2).max(self.interval_us.min(NPU_INTERVAL_US)),
        }
    }
}

/// The sensors of one group. Other threads read them just before each sample is due.
pub struct BoardSource {
    readers: Arc<Readers>,
    group: Group,
    ledger: Ledger,
    /// A group without sensors should cause no wake-ups of its own.
    has_sensors: bool,
    idle_interval_us: i64,
}

/// Finds the sensors and waits briefly for their first values. Samples are expected at whole
/// intervals from `start_us`.
pub fn sources(config: BoardConfig, start_us: i64) -> [BoardSource; 2] {
    let ledgers = [(Group::Npu, "npu"), (Group::Board, "board")]
        .map(|(group, name)| (group, Ledger::new(name, config.interval_of(group), start_us)));
    let searches = FAMILIES.iter().enumerate().map(|(rank, family)| Job::search(rank, family));
    let custom =
        config.custom.iter().map(|each| Job::read(FAMILIES.len(), Group::Board, each.sensor()));
    let jobs = searches.chain(custom).collect();
    let idle_interval_us = config.interval_us;
    let readers = Readers::start(config, jobs, start_us);
    ledgers.map(|(group, ledger)| {
        let mut has_sensors = false;
        readers.with_jobs(|jobs| {
            has_sensors = jobs.iter().any(|job| job.group == group && job.is_sensor())
        });
        BoardSource { readers: readers.clone(), group, ledger, has_sensors, idle_interval_us }
    })
}

impl BoardSource {
    /// Keeps quiet about what is missing from the start.
    pub fn suppress_initial_warnings(mut self, is_told: bool) -> Self {
        self.ledger.first_news_is_old = is_told;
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
        let mut ranked = Vec::new();
        self.readers.with_jobs(|jobs| {
            let ours = jobs.iter().filter(|job| job.group == self.group);
            ranked.extend(ours.filter_map(|job| Some((job.rank, job.status()?))));
        });
        ranked.sort_by_key(|&(rank, _)| rank);
        ranked.into_iter().map(|(_, status)| status).collect()
    }

    fn record(&mut self, capture: &mut Writer, now_us: i64, is_last: bool) {
        let BoardSource { readers, group, ledger, has_sensors, .. } = self;
        ledger.advance(now_us);
        readers.with_jobs(|jobs| {
            let mut ours = jobs.iter().filter(|job| job.group == *group);
            // If the readers are behind, a row would pass off old values as new ones.
            if !is_last && ours.clone().any(|job| job.is_awaited(ledger)) {
                return;
            }
            *has_sensors = ours.any(Job::is_sensor);
            if *has_sensors {
                ledger.open_row(capture);
            }
            for job in jobs.iter_mut().filter(|job| job.group == *group) {
                job.record(ledger, capture, is_last);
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
        if self.has_sensors { self.ledger.interval_us() } else { self.idle_interval_us }
    }

    fn sample(&mut self, capture: &mut Writer, now_us: i64) {
        self.sample_quietly(capture, now_us);
        self.ledger.tell_news();
    }

    fn finish(&mut self, capture: &mut Writer, now_us: i64) {
        self.read_and_sample(capture, now_us);
        self.ledger.tell_news();
    }
}
