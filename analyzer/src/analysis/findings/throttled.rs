//! Detects thermal throttling: a clock cap or an active cooling device while the board was hot.

use indexmap::IndexMap;
use tachograph_schema::catalogue::{entity, metric};

use super::evidence::{Evidence, ThermalState, ThroughputDrop, when};
use super::rule::{Detection, Requirement, Rule};
use super::wording::{duration, list, name};
use crate::analysis::derived::top_hz;
use crate::analysis::names::{clock_label, named};
use crate::analysis::zones::{ThermalZone, zones};
use crate::format::units::{celsius, hertz, percent, three_digits};
use crate::load::{Entity, Micros, Window, seconds};

pub const RULE: Rule = Rule {
    summary: "Heat lowered a clock",
    description: "
For half a second in total, while the board was hot, one of these was true:

- A clock's cap was 1% or more below the highest cap seen. If the board was hot from the start and
  the cap never reached 92% of the top frequency, it is compared with the top frequency instead.
- A cooling device that slows the machine (`cpufreq`, `devfreq`, idle injection) was above its
  resting state. A fan never counts.

A cap that was in place before the board got hot is attributed to the user. If the board is hot
throughout, a user's cap cannot be distinguished from throttling. `top_hz` (the cap's value before it
fell), `min_cap_hz` and `clock_lost_pct` describe the clock that lost most, preferring a CPU's or the
NPU's.

The [count](phases.md) that rose most gives the loss of throughput, or without counts, the
[NPU jobs](npu-jobs.md) do. Its
rate while throttled is compared with its rate in the breaks and on both sides, for as long as the
throttling lasted (5 to 60 s). Both rates are measured in the shortest phase that contains nine
tenths of the throttled work, without pauses (gaps of 2 s and five times the mean gap). Each needs
half a second and a count of five. The text omits a loss of under 2%. The figure also includes
anything else that changed at the same time.",
    numbers: &["duration_s", "peak_c", "top_hz", "min_cap_hz", "clock_lost_pct", "usual_per_s", "throttled_per_s", "throughput_lost_pct"],
    requires: &[Requirement::Condition("temperatures", |recording| zones(recording).iter().any(ThermalZone::measures_heat)),
Requirement::AnyMetric("caps of clocks or states of cooling devices", &[(entity::CLOCK, metric::CAP), (entity::COOLING, metric::STATE)])],
    min_duration: MIN_DURATION,
    evaluate: |evidence| detect(evidence).into(),
};

const MIN_DURATION: Micros = 500_000;
/// A clock whose cap never rose above this share of its top frequency was throttled throughout.
/// Many chips are capped slightly below their top frequency even when they are cold.
const ALWAYS_CAPPED_SHARE: f64 = 0.92;
/// A cooling device whose type contains one of these words slows the machine down, unlike a fan.
const THROTTLING_DEVICES: [&str; 5] = ["cpufreq", "devfreq", "idle", "powerclamp", "Processor"];
/// A smaller fall in throughput is noise.
const MIN_LOST_PCT: f64 = 2.0;

struct CappedClock {
    key: String,
    label: String,
    time: Window,
    uncapped_hz: f64,
    lowest_hz: f64,
    mean_hz: f64,
    /// Other clocks matter less, because their devices may not be in use.
    is_cpu_or_npu: bool,
}

fn detect(Evidence { recording, thermal, .. }: &Evidence) -> Option<Detection> {
    let clocks = named(recording, entity::CLOCK).into_iter();
    let mut caps: Vec<CappedClock> =
        clocks.filter_map(|(key, it)| CappedClock::new(key, it, thermal)).collect();
    caps.sort_by(|a, b| b.is_cpu_or_npu.cmp(&a.is_cpu_or_npu).then(b.cost().total_cmp(&a.cost())));
    let devices: Vec<_> = recording
        .entities_of(entity::COOLING)
        .filter_map(|it| throttling_device(it, thermal))
        .collect();
    let times = caps.iter().map(|cap| &cap.time).chain(devices.iter().map(|(_, time)| time));
    let time = Window::union(times.cloned()).intersect(&recording.window);
    let (zone, peak_c) = thermal.peak(&time).filter(|_| time.length() >= MIN_DURATION)?;

    let what = if caps.is_empty() {
        format!("{} throttled the board", list(devices.iter().map(|(device, _)| name(device))))
    } else {
        format!("heat capped {}", describe(&caps))
    };
    let (zone, length) = (name(&zone.name()), duration(time.length()));
    let mut text = format!("For {length} {what}, with {zone} at up to {}.", celsius(peak_c));
    let rate = ThroughputDrop::new(recording, &time);
    if let Some(rate) = rate.as_ref().filter(|rate| rate.lost_pct() >= MIN_LOST_PCT) {
        let (lost, counted) = (percent(rate.lost_pct()), name(rate.name));
        let (usual, slowed) = (three_digits(rate.usual_per_s), three_digits(rate.slow_per_s));
        text += &format!(" Throughput fell {lost}, from {usual} to {slowed} {counted} a second.");
    }
    let advice = "Fit a heatsink or a fan, or reduce the load. Compare runs with --cool-to.";
    let worst = caps.first();
    let subject = worst.map(|cap| &cap.key).or(devices.first().map(|(device, _)| device));
    let detection = Detection::new(time.bounds(), text, advice)
        .subject(subject.cloned())
        .number("duration_s", seconds(time.length()))
        .number("peak_c", peak_c)
        .number("top_hz", worst.map(|cap| cap.uncapped_hz))
        .number("min_cap_hz", worst.map(|cap| cap.lowest_hz))
        .number("clock_lost_pct", worst.map(CappedClock::lost_pct))
        .number("usual_per_s", rate.as_ref().map(|rate| rate.usual_per_s))
        .number("throttled_per_s", rate.as_ref().map(|rate| rate.slow_per_s))
        .number("throughput_lost_pct", rate.as_ref().map(ThroughputDrop::lost_pct));
    Some(detection)
}

impl CappedClock {
    fn new(key: String, clock: &Entity, thermal: &ThermalState) -> Option<Self> {
        let cap = clock.track(metric::CAP)?;
        let highest = cap.stats()?.max;
        // A cap that was in place before the board got hot was set by the user.
        let top = top_hz(clock).map(|top| top as f64);
        let top = top.filter(|top| !thermal.started_cool && highest < ALWAYS_CAPPED_SHARE * top);
        let uncapped_hz = top.unwrap_or(highest);
        let time = when(cap, |cap| cap.min < 0.99 * uncapped_hz).intersect(&thermal.hot);
        let during = cap.within(&time).filter(|_| time.length() > 0)?;
        Some(CappedClock {
            label: name(&clock_label(&key, clock)),
            key,
            time,
            uncapped_hz,
            lowest_hz: during.min,
            mean_hz: during.mean(),
            is_cpu_or_npu: matches!(clock.attributes.bytes("class"), Some(b"cpu" | b"npu")),
        })
    }

    fn lost_pct(&self) -> f64 {
        100.0 * (1.0 - self.mean_hz / self.uncapped_hz)
    }

    fn cost(&self) -> f64 {
        self.lost_pct() * seconds(self.time.length())
    }
}

/// Describes the caps. Clocks with the same cap are named together.
fn describe(caps: &[CappedClock]) -> String {
    let mut groups = IndexMap::<String, Vec<String>>::new();
    for cap in caps {
        let effect = format!("at {} ({} down)", hertz(cap.mean_hz), percent(cap.lost_pct()));
        groups.entry(effect).or_default().push(cap.label.clone());
    }
    list(groups.into_iter().map(|(effect, labels)| format!("{} {effect}", list(labels))))
}

/// The type of a cooling device that slowed the machine down, and when it did.
fn throttling_device(device: &Entity, thermal: &ThermalState) -> Option<(String, Window)> {
    let kind = device.name();
    let state = device
        .track(metric::STATE)
        .filter(|_| THROTTLING_DEVICES.iter().any(|word| kind.contains(word)))?;
    // Older kernels show a user's cap as a state, so a state seen while cool is not throttling.
    // An idle `intel_powerclamp` has no valid state at all, so its resting state is zero.
    let was_read_cool = when(state, |_| true).without(&thermal.hot).length() > 0;
    let resting = if thermal.started_cool && was_read_cool { state.stats()?.min } else { 0.0 };
    let time = when(state, |state| state.max > resting).intersect(&thermal.hot);
    (time.length() > 0).then_some((kind, time))
}
