//! When the board was hot. Only the temperature distinguishes throttling from a cap set by a user.

use super::TimeSteps;
use crate::analysis::zones::{ThermalZone, zones};
use crate::load::{Entity, Recording, Span, Window};

/// The kernel reads a zone more often than the recorder does, and may have seen a higher peak.
const PEAK_MARGIN_C: f64 = 2.0;
/// The kernel lifts a cap only when the temperature is well below the trip point.
const HYSTERESIS_C: f64 = 8.0;

pub struct ThermalState<'a> {
    zones: Vec<ThermalZone<'a>>,
    pub hot: Window,
    /// Whether the first temperature readings were cool.
    pub started_cool: bool,
}

impl<'a> ThermalState<'a> {
    pub fn new(recording: &'a Recording, steps: &TimeSteps) -> Self {
        let zones = zones(recording);
        let excess = |step: Span| {
            let of = |zone: &ThermalZone| Some(zone.peak_c(&step.into())? - zone.limit_c);
            zones.iter().filter_map(of).reduce(f64::max)
        };
        let (mut is_hot, mut started_cool) = (false, None);
        let hot = steps.when(|step| {
            if let Some(excess) = excess(step) {
                is_hot = excess >= -if is_hot { HYSTERESIS_C } else { PEAK_MARGIN_C };
                started_cool.get_or_insert(!is_hot);
            }
            is_hot
        });
        ThermalState { zones, hot, started_cool: started_cool == Some(true) }
    }

    /// The hottest zone during `time`, and its peak temperature.
    pub fn peak(&self, time: &Window) -> Option<(&'a Entity, f64)> {
        let peak = |zone: &ThermalZone<'a>| Some((zone.entity, zone.peak_c(time)?));
        self.zones.iter().filter_map(peak).max_by(|a, b| a.1.total_cmp(&b.1))
    }
}
