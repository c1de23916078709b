//! Waiting for the board to cool, so that every run starts as far from throttling as the first.

use std::path::Path;
use std::thread;
use std::time::Duration;

use tachograph_schema::catalogue::is_stuck_zone;

use crate::messages;
use crate::os::clock;
use crate::sources::board::{self, ThermalZone};
use crate::sources::sensor::read_number;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long a temperature must stay constant before its zone can be considered stuck.
const MIN_STUCK_US: i64 = 5_000_000;

pub struct CoolingConfig {
    pub target_millicelsius: i64,
    pub timeout_us: i64,
}

/// Returns whether the hottest zone cooled to the target before the timeout.
pub fn wait_to_cool(sysroot: &Path, config: &CoolingConfig) -> bool {
    let &CoolingConfig { target_millicelsius, timeout_us } = config;
    let celsius = |millicelsius| millicelsius as f64 / 1000.0;
    let start_us = clock::now_us();
    let mut zones: Vec<WatchedZone> =
        board::thermal_zones(sysroot).into_iter().map(WatchedZone::new).collect();
    let mut is_announced = false;
    loop {
        zones.iter_mut().for_each(WatchedZone::read);
        let waited_us = clock::now_us() - start_us;
        if waited_us >= MIN_STUCK_US {
            ignore_stuck(&mut zones, target_millicelsius);
        }
        let readings = zones.iter().filter_map(|it| Some((&it.zone, it.latest?)));
        let Some((zone, hottest)) = readings.max_by_key(|&(_, reading)| reading) else {
            messages::note(format_args!(
                "not waiting to cool: no temperature can be read in {} or hwmon",
                sysroot.join("sys/class/thermal").display()
            ));
            return false;
        };
        if hottest <= target_millicelsius {
            return true;
        }
        if !std::mem::replace(&mut is_announced, true) {
            messages::note(format_args!(
                "waiting to cool from {} °C to {} °C: {} is the hottest",
                celsius(hottest),
                celsius(target_millicelsius),
                zone.label()
            ));
        }
        if waited_us >= timeout_us {
            messages::note(format_args!(
                "{} is still at {} °C after --cool-timeout: running anyway",
                zone.label(),
                celsius(hottest)
            ));
            return false;
        }
        thread::sleep(POLL_INTERVAL);
    }
}

struct WatchedZone {
    zone: ThermalZone,
    /// The latest valid temperature. A failed read does not mean that the zone has cooled.
    latest: Option<i64>,
    has_changed: bool,
    /// Whether the user has been warned that the zone is ignored.
    has_warned: bool,
}

impl WatchedZone {
    fn new(zone: ThermalZone) -> Self {
        WatchedZone { zone, latest: None, has_changed: false, has_warned: false }
    }

    fn read(&mut self) {
        if self.zone.is_disabled() {
            return self.ignore("it is disabled");
        }
        let Some(reading) = read_number(&self.zone.path) else { return };
        match self.zone.why_invalid(reading) {
            None => {
                self.has_changed |= self.latest.replace(reading).is_some_and(|it| it != reading)
            }
            Some(reason) if self.latest.is_none() => self.ignore(&reason),
            Some(_) => {}
        }
    }

    fn ignore(&mut self, reason: &str) {
        self.latest = None;
        if !std::mem::replace(&mut self.has_warned, true) {
            messages::note(format_args!("--cool-to ignores {}: {reason}", self.zone.label()));
        }
    }
}

/// Ignores the zones that have not changed and are far hotter than the rest, once the rest are
/// cool.
fn ignore_stuck(zones: &mut [WatchedZone], target_millicelsius: i64) {
    let cool = zones.iter().filter_map(|it| it.latest).filter(|&it| it <= target_millicelsius);
    let Some(hottest_cool) = cool.max() else { return };
    let is_hot = |it: &WatchedZone| it.latest.is_some_and(|latest| latest > target_millicelsius);
    let is_stuck = |it: &WatchedZone| {
        !it.has_changed
            && it.latest.is_some_and(|at| is_stuck_zone(&it.zone.name, at, hottest_cool))
    };
    if zones.iter().all(|it| !is_hot(it) || is_stuck(it)) {
        zones.iter_mut().filter(|it| is_hot(it)).for_each(|it| it.ignore("it looks stuck"));
    }
}
