//! A clock was capped, or a cooling device stepped in, while the board was hot.

use indexmap::IndexMap;
use tachograph_schema::catalogue::{entity, metric};

use super::evidence::{Heat, Throughput, when};
use super::wording::{duration, list, name};
use super::{Finding, Kind};
use crate::analysis::derived::top_hz;
use crate::analysis::names::{clock_label, named};
use crate::format::units::{celsius, figures, hertz, percent};
use crate::load::{Entity, Micros, Recording, Window, seconds};

pub const BRIEFEST: Micros = 500_000;
/// A cap that never rose above this share of the top clock was down all along. Many chips are
/// allowed a little less than their top even when cold.
const DOWN_ALL_ALONG: f64 = 0.92;
/// Words in the types of the cooling devices that work by slowing something, as a fan does not.
const BRAKES: [&str; 5] = ["cpufreq", "devfreq", "idle", "powerclamp", "Processor"];
/// A smaller fall in throughput is noise.
const LEAST_LOST_PCT: f64 = 2.0;

struct Capped {
    key: String,
    label: String,
    time: Window,
    free_hz: f64,
    lowest_hz: f64,
    mean_hz: f64,
    /// A CPU's or the NPU's, rather than that of something which may not be in use.
    computes: bool,
}

pub fn find(recording: &Recording, heat: &Heat) -> Option<Finding> {
    let clocks = named(recording, entity::CLOCK).into_iter();
    let mut caps: Vec<Capped> = clocks.filter_map(|(key, it)| Capped::new(key, it, heat)).collect();
    caps.sort_by(|a, b| b.computes.cmp(&a.computes).then(b.cost().total_cmp(&a.cost())));
    let brakes: Vec<_> =
        recording.entities_of(entity::COOLING).filter_map(|it| braking(it, heat)).collect();
    let times = caps.iter().map(|cap| &cap.time).chain(brakes.iter().map(|(_, time)| time));
    let time = Window::union(times.cloned()).intersect(&recording.window);
    let (zone, peak_c) = heat.peak(&time).filter(|_| time.length() >= BRIEFEST)?;

    let what = if caps.is_empty() {
        format!("{} stepped in", list(brakes.iter().map(|(device, _)| name(device))))
    } else {
        format!("heat capped {}", describe(&caps))
    };
    let (zone, length) = (name(&zone.name()), duration(time.length()));
    let mut text = format!("For {length} {what}, with {zone} at up to {}.", celsius(peak_c));
    let rate = Throughput::new(recording, &time);
    if let Some(rate) = rate.as_ref().filter(|rate| rate.lost_pct() >= LEAST_LOST_PCT) {
        let (lost, counted) = (percent(rate.lost_pct()), name(rate.name));
        let (usual, slowed) = (figures(rate.usual), figures(rate.slowed));
        text += &format!(" Throughput fell {lost}, from {usual} to {slowed} {counted} a second.");
    }
    let advice = "Fit a heatsink or a fan, or do less at once. Compare runs with --cool-to.";
    let worst = caps.first();
    let subject = worst.map(|cap| &cap.key).or(brakes.first().map(|(device, _)| device));
    let finding = Finding::new(Kind::Throttled, time.bounds(), text, advice)
        .about(subject.cloned())
        .with("duration_s", seconds(time.length()))
        .with("peak_c", peak_c)
        .with("top_hz", worst.map(|cap| cap.free_hz))
        .with("min_cap_hz", worst.map(|cap| cap.lowest_hz))
        .with("clock_lost_pct", worst.map(Capped::lost_pct))
        .with("usual_per_s", rate.as_ref().map(|rate| rate.usual))
        .with("throttled_per_s", rate.as_ref().map(|rate| rate.slowed))
        .with("throughput_lost_pct", rate.as_ref().map(Throughput::lost_pct));
    Some(finding)
}

impl Capped {
    fn new(key: String, clock: &Entity, heat: &Heat) -> Option<Self> {
        let cap = clock.track(metric::CAP)?;
        let highest = cap.stats()?.max;
        // A cap that was there before the heat is the user's.
        let top = top_hz(clock).map(|top| top as f64);
        let top = top.filter(|top| !heat.began_cool && highest < DOWN_ALL_ALONG * top);
        let free_hz = top.unwrap_or(highest);
        let time = when(cap, |cap| cap.min < 0.99 * free_hz).intersect(&heat.hot);
        let during = cap.within(&time).filter(|_| time.length() > 0)?;
        Some(Capped {
            label: name(&clock_label(&key, clock)),
            key,
            time,
            free_hz,
            lowest_hz: during.min,
            mean_hz: during.mean(),
            computes: matches!(clock.attributes.bytes("class"), Some(b"cpu" | b"npu")),
        })
    }

    fn lost_pct(&self) -> f64 {
        100.0 * (1.0 - self.mean_hz / self.free_hz)
    }

    fn cost(&self) -> f64 {
        self.lost_pct() * seconds(self.time.length())
    }
}

/// Clocks that fared alike are named together.
fn describe(caps: &[Capped]) -> String {
    let mut alike = IndexMap::<String, Vec<String>>::new();
    for cap in caps {
        let fate = format!("at {} ({} down)", hertz(cap.mean_hz), percent(cap.lost_pct()));
        alike.entry(fate).or_default().push(cap.label.clone());
    }
    list(alike.into_iter().map(|(fate, labels)| format!("{} {fate}", list(labels))))
}

fn braking(device: &Entity, heat: &Heat) -> Option<(String, Window)> {
    let kind = device.name();
    let state =
        device.track(metric::STATE).filter(|_| BRAKES.iter().any(|word| kind.contains(word)))?;
    // Older kernels show a user's cap as a state, so one that was there while cool is no sign.
    // An idle `intel_powerclamp` has no valid state at all, and so rests at zero.
    let was_read_cool = when(state, |_| true).without(&heat.hot).length() > 0;
    let resting = if heat.began_cool && was_read_cool { state.stats()?.min } else { 0.0 };
    let time = when(state, |state| state.max > resting).intersect(&heat.hot);
    (time.length() > 0).then_some((kind, time))
}
