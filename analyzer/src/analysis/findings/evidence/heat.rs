//! When the board was hot, which is all that tells throttling from a user's cap.

use super::Steps;
use crate::load::{Entity, Recording, Span, Window};

/// Hot, whatever the trip points say. Rockchip's system monitor caps clocks without any.
const HOT_C: f64 = 80.0;
/// The kernel reads a zone more often than we do, and may have seen a higher peak.
const UNSEEN_C: f64 = 2.0;
/// A cap is lifted only well below where it was set.
const HYSTERESIS_C: f64 = 8.0;
/// Firmware gives unused trip points as zero or less.
const LOWEST_TRIP_C: f64 = 30.0;

pub struct Heat<'a> {
    zones: Vec<&'a Entity>,
    pub hot: Window,
    /// Whether it was known to be cool before it first got hot.
    pub began_cool: bool,
}

impl<'a> Heat<'a> {
    pub fn new(recording: &'a Recording, steps: &Steps) -> Self {
        let zones: Vec<&Entity> = recording.all("thermal").collect();
        let limits: Vec<f64> = zones.iter().map(|zone| limit(zone)).collect();
        let excess = |step: Span| {
            let of = |(zone, limit): (&&Entity, &f64)| {
                Some(zone.track("temperature")?.during(step)?.max - limit)
            };
            zones.iter().zip(&limits).filter_map(of).reduce(f64::max)
        };
        let (mut is_hot, mut began_cool) = (false, None);
        let hot = steps.when(|step| {
            if let Some(excess) = excess(step) {
                is_hot = excess >= -if is_hot { HYSTERESIS_C } else { UNSEEN_C };
                began_cool.get_or_insert(!is_hot);
            }
            is_hot
        });
        Heat { zones, hot, began_cool: began_cool == Some(true) }
    }

    /// The hottest zone in some time, and its peak.
    pub fn peak(&self, time: &Window) -> Option<(&'a Entity, f64)> {
        let peak = |&zone: &&'a Entity| Some((zone, zone.track("temperature")?.within(time)?.max));
        self.zones.iter().filter_map(peak).max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

/// Where the kernel starts to slow things for a zone. An `active` trip only starts a fan.
fn limit(zone: &Entity) -> f64 {
    let passive = |(key, _): (&str, _)| {
        let trip = key.strip_suffix(".type")?;
        zone.attributes.bytes(key).filter(|&kind| kind == b"passive")?;
        Some(zone.attributes.int(&format!("{trip}.millicelsius"))? as f64 / 1e3)
    };
    let trips = zone.attributes.iter().filter_map(passive);
    trips.filter(|&trip| trip >= LOWEST_TRIP_C).fold(HOT_C, f64::min)
}
