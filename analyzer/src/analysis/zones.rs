//! Decides which thermal zones measure the board's temperature. Findings ignore a disabled or stuck
//! zone, although its readings stay in every output.

use tachograph_schema::catalogue::{entity, is_stuck_zone, metric};

use super::attributes::when_text_is;
use super::derived::round_to_int;
use super::names::named;
use crate::load::{Entity, Recording, Window};

/// A zone is hot from here on whatever its trip points, because Rockchip's system monitor caps
/// clocks without using them.
const HOT_C: f64 = 80.0;
/// Firmware gives unused trip points as zero or less.
const LOWEST_TRIP_C: f64 = 30.0;
/// A constant reading this far below its zone's limit cannot make the board count as hot.
const HARMLESS_BELOW_LIMIT_C: f64 = 8.0;

pub struct ThermalZone<'a> {
    /// Its key in the summary.
    pub key: String,
    pub entity: &'a Entity,
    /// The temperature at which it counts as hot.
    pub limit_c: f64,
    /// When its `mode` was `disabled`. The kernel does not act on such a zone, and may not update it.
    pub disabled: Window,
    /// The reading that it is stuck at, if it is.
    pub stuck_at_c: Option<f64>,
}

pub fn zones(recording: &Recording) -> Vec<ThermalZone<'_>> {
    let mut zones: Vec<ThermalZone> = (named(recording, entity::THERMAL).into_iter())
        .map(|(key, entity)| ThermalZone {
            key,
            entity,
            limit_c: passive_trips_c(entity).fold(HOT_C, f64::min),
            disabled: when_text_is(recording, entity, "mode", "disabled"),
            stuck_at_c: None,
        })
        .collect();
    let enabled = |zone: &ThermalZone| zone.disabled.spans().is_empty();
    let peak = |zone: &ThermalZone| {
        Some(zone.entity.stats(metric::TEMPERATURE).filter(|_| enabled(zone))?.max)
    };
    let peaks: Vec<Option<f64>> = zones.iter().map(peak).collect();
    let candidates: Vec<Option<f64>> =
        zones.iter().map(ThermalZone::constant_hot_reading_c).collect();
    // A zone that may be stuck is compared only with zones that are known to work.
    let rest = peaks.iter().zip(&candidates).filter(|(_, candidate)| candidate.is_none());
    if let Some(hottest_c) = rest.filter_map(|(&peak, _)| peak).reduce(f64::max) {
        for (zone, candidate) in zones.iter_mut().zip(candidates) {
            let name = zone.entity.attributes.bytes("name").unwrap_or_default();
            zone.stuck_at_c = candidate.filter(|c| {
                is_stuck_zone(name, round_to_int(1e3 * c), round_to_int(1e3 * hottest_c))
            });
        }
    }
    zones
}

impl ThermalZone<'_> {
    /// The zone's peak within `time`, ignoring the time in which it was disabled or stuck.
    pub fn peak_c(&self, time: &Window) -> Option<f64> {
        let track = self.entity.track(metric::TEMPERATURE).filter(|_| self.stuck_at_c.is_none())?;
        let stats = match self.disabled.spans() {
            [] => track.within(time),
            _ => track.within(&time.without(&self.disabled)),
        };
        Some(stats?.max)
    }

    pub fn measures_heat(&self) -> bool {
        let read = self.entity.track(metric::TEMPERATURE).and_then(|track| track.span());
        read.is_some_and(|span| self.peak_c(&span.into()).is_some())
    }

    /// Its reading, if that never changed and is hot, and is below any passive trip point. At a
    /// trip point the kernel throttles, even for a stuck sensor.
    fn constant_hot_reading_c(&self) -> Option<f64> {
        let stats =
            self.entity.stats(metric::TEMPERATURE).filter(|stats| stats.min == stats.max)?;
        let is_hot = stats.max >= self.limit_c - HARMLESS_BELOW_LIMIT_C;
        (is_hot && passive_trips_c(self.entity).all(|trip| stats.max < trip)).then_some(stats.max)
    }
}

/// The temperatures at which the kernel throttles for a zone. An `active` trip only starts a fan.
fn passive_trips_c(zone: &Entity) -> impl Iterator<Item = f64> {
    let passive = |(key, _): (&str, _)| {
        let trip = key.strip_suffix(".type")?;
        zone.attributes.bytes(key).filter(|&kind| kind == b"passive")?;
        Some(zone.attributes.int(&format!("{trip}.millicelsius"))? as f64 / 1e3)
    };
    zone.attributes.iter().filter_map(passive).filter(|&trip| trip >= LOWEST_TRIP_C)
}
