//! The recurring work of the reader threads: reading a sensor, or searching for a provider's
//! sensors.

use tachograph_schema::Writer;
use tachograph_schema::catalogue::NONE_FOUND;

use super::provider::{SensorGroupKind, SensorProvider, SensorSearchResult};
use crate::sources::sensor::{Sensor, SensorFile, SensorGroup, SourceHealth, SourceStatus};

/// A read that has not returned after this long counts as a missing source.
const READ_TIMEOUT_US: i64 = 1_000_000;

/// A sensor to read or a search to run, with its schedule.
pub struct SensorWorkItem {
    pub work: SensorOperation,
    pub group: SensorGroupKind,
    /// The index of the item's provider, which also orders the output of `probe`.
    pub provider_index: usize,
    pub due_us: i64,
    /// The time at which a reader thread started the item, while it is in progress.
    pub started_us: Option<i64>,
    /// The time at which the item last finished, until its result is recorded.
    pub done_us: Option<i64>,
    /// Whether the item has blocked a reader thread for long. Samples do not wait for slow items.
    pub is_slow: bool,
}

/// Reading a sensor, or searching for the sensors of a provider that has found none yet.
pub enum SensorOperation {
    Read(Box<Sensor>),
    Search(&'static SensorProvider, SourceHealth),
}

impl SensorWorkItem {
    pub fn read(provider_index: usize, group: SensorGroupKind, sensor: Sensor) -> Self {
        Self::new(provider_index, group, SensorOperation::Read(Box::new(sensor)))
    }

    pub fn search(provider_index: usize, provider: &'static SensorProvider) -> Self {
        Self::new(
            provider_index,
            provider.group,
            SensorOperation::Search(provider, SourceHealth::new(provider.name.into())),
        )
    }

    fn new(provider_index: usize, group: SensorGroupKind, work: SensorOperation) -> Self {
        SensorWorkItem {
            work,
            group,
            provider_index,
            due_us: 0,
            started_us: None,
            done_us: None,
            is_slow: false,
        }
    }

    pub fn sensor(&self) -> Option<&Sensor> {
        match &self.work {
            SensorOperation::Read(sensor) => Some(sensor),
            SensorOperation::Search(..) => None,
        }
    }

    pub fn is_sensor(&self) -> bool {
        self.sensor().is_some()
    }

    /// Returns whether this is a working sensor whose value for this sample has not arrived.
    pub fn is_awaited(&self, sensor_group: &SensorGroup) -> bool {
        let is_healthy = self.sensor().is_some_and(|sensor| sensor.health.reason().is_none());
        is_healthy && !self.is_slow && !self.has_recent_value(sensor_group)
    }

    /// An unrecorded value can still be old, if the recorder was stopped just after the read.
    fn has_recent_value(&self, sensor_group: &SensorGroup) -> bool {
        self.done_us.is_some_and(|done_us| {
            sensor_group.now_us() - done_us <= 2 * sensor_group.interval_us()
        })
    }

    pub fn record(&mut self, sensor_group: &mut SensorGroup, capture: &mut Writer, is_last: bool) {
        let (now_us, has_recent_value) =
            (sensor_group.now_us(), self.has_recent_value(sensor_group));
        self.done_us = None;
        let is_stuck = !has_recent_value
            && self
                .started_us
                .is_some_and(|since_us| is_last || now_us - since_us >= READ_TIMEOUT_US);
        match &mut self.work {
            SensorOperation::Read(sensor) => {
                if is_stuck {
                    sensor.health.fail(now_us, || "its read does not return".into());
                }
                if has_recent_value || sensor.health.reason().is_some() {
                    sensor.record(sensor_group, capture);
                } else {
                    sensor.values.record_gap(sensor_group, capture, "not read in time");
                }
            }
            SensorOperation::Search(provider, health) => {
                if is_stuck && self.is_slow {
                    health.fail(now_us, || "the search for these sensors is blocked".into());
                }
                if provider.expected {
                    health.record(sensor_group, capture);
                }
            }
        }
    }

    pub fn status(&self) -> Option<SourceStatus> {
        match &self.work {
            SensorOperation::Read(sensor) => Some(sensor.status()).filter(|_| !sensor.is_attribute),
            SensorOperation::Search(_, health) => health.reason().map(|_| health.status()),
        }
    }
}

/// Updates the work items with the result of the search at `index`. Returns whether the provider is
/// expected to have sensors but has none.
pub fn apply_search_result(
    items: &mut Vec<SensorWorkItem>,
    index: usize,
    found: SensorSearchResult,
    now_us: i64,
) -> bool {
    let (provider_index, group) = (items[index].provider_index, items[index].group);
    let reason = found.as_ref().err().copied().unwrap_or(NONE_FOUND);
    for sensor in found.unwrap_or_default() {
        let provider_items = items.iter_mut().filter(|item| item.provider_index == provider_index);
        if let Some(new) = merge_found_sensor(sensor, provider_items, now_us) {
            items.push(SensorWorkItem::read(provider_index, group, new));
        }
    }
    // A sensor that has vanished reports its own failure, so it still counts here.
    let has_sensors =
        items.iter().any(|item| item.provider_index == provider_index && item.is_sensor());
    let SensorOperation::Search(provider, health) = &mut items[index].work else { return false };
    if has_sensors {
        health.recover();
    } else {
        health.fail(now_us, || reason.to_owned());
    }
    provider.expected && !has_sensors
}

/// Updates the known sensor that has the same name as `found`, or returns `found` if the name is
/// new. Sensors are matched by name rather than path, because a device that reconnects can get a
/// new number, and another device can get its old one.
fn merge_found_sensor<'a>(
    found: Sensor,
    provider_items: impl Iterator<Item = &'a mut SensorWorkItem>,
    now_us: i64,
) -> Option<Sensor> {
    let mut same_name = None;
    for item in provider_items {
        let SensorOperation::Read(known) = &mut item.work else { continue };
        if known.health.source() == found.health.source() {
            same_name = Some(item);
        } else if known.file.is_same(&found.file) {
            known.file = SensorFile::default();
            known.health.fail(now_us, || "its device is gone".into());
        }
    }
    let Some(item) = same_name else { return Some(found) };
    let SensorOperation::Read(known) = &mut item.work else { return None };
    let file = known.update_from(found);
    if item.started_us.is_none() && !known.file.is_same(&file) {
        known.file = file;
        item.due_us = now_us;
    }
    None
}
