//! When the board was hot, which is all that tells throttling from a user's cap.

use super::Steps;
use crate::analysis::zones::{ThermalZone, zones};
use crate::load::{Entity, Recording, Span, Window};

/// The kernel reads a zone more often than we do, and may have seen a higher peak.
const UNSEEN_C: f64 = 2.0;
/// A cap is lifted only well below where it was set.
const HYSTERESIS_C: f64 = 8.0;

pub struct Heat<'a> {
    zones: Vec<ThermalZone<'a>>,
    pub hot: Window,
    /// Whether it was known to be cool before it first got hot.
    pub began_cool: bool,
}

impl<'a> Heat<'a> {
    pub fn new(recording: &'a Recording, steps: &Steps) -> Self {
        let zones = zones(recording);
        let excess = |step: Span| {
            let of = |zone: &ThermalZone| Some(zone.peak_c(&step.into())? - zone.limit_c);
            zones.iter().filter_map(of).reduce(f64::max)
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
        let peak = |zone: &ThermalZone<'a>| Some((zone.entity, zone.peak_c(time)?));
        self.zones.iter().filter_map(peak).max_by(|a, b| a.1.total_cmp(&b.1))
    }
}
