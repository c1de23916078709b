//! Detects a busy CPU or NPU that ran far below its top frequency without being hot.

use std::cell::LazyCell;

use tachograph_schema::catalogue::{entity, metric};

use super::evidence::{BusyThread, Evidence, NpuLoad, TimeSteps, busy_threads, mean, when};
use super::rule::{Detection, Requirement, Rule};
use super::wording::{duration, list, name};
use crate::analysis::attributes::{npu_driver, usual_text};
use crate::analysis::derived::{core_load, top_hz};
use crate::analysis::names::{clock_label, cpus_of, named};
use crate::format::units::{celsius, hertz};
use crate::load::{Entity, Recording, Span, Track, Window, seconds};

pub const RULE: Rule = Rule {
    summary: "A governor or a cap kept a busy CPU or NPU slow",
    description: "
For a sustained time, a busy CPU or NPU ran at 75% of its top frequency or less while the board was
not hot. The text names a cap if there was one that low, and otherwise the governor of that time.

On a PC the top frequency is a boost, so an uncapped clock must be at 50% or less. A machine counts
as a PC if it shows neither a device tree, which Docker hides, nor an NPU's driver, load or clock.

The NPU is busy if any core has 50% load. A CPU cluster is busy if a thread on it is 80% busy, or if
one of its cores has 80% load while the target, if there is one, uses half a core.",
    numbers: &["duration_s", "mean_hz", "top_hz", "cap_hz", "peak_c"],
    requires: &[Requirement::AnyMetric("clock frequencies", &[(entity::CLOCK, metric::FREQUENCY)])],
    min_duration: TimeSteps::MIN_DURATION,
    evaluate: |evidence| detect(evidence).into(),
};

/// A clock is low at this share of its top frequency.
const LOW_SHARE: f64 = 0.75;
/// A PC's top frequency is a boost that it cannot sustain on all cores, so its threshold is lower.
const LOW_SHARE_OF_BOOST: f64 = 0.5;
/// A core or a thread is busy if it is active for this share of the time.
const BUSY_SHARE: f64 = 0.8;
/// If the target uses less than this share of a core, another program is keeping the CPU busy.
const MIN_TARGET_CPU: f64 = 0.5;

struct SlowClock<'a> {
    key: String,
    clock: &'a Entity,
    time: Window,
    mean_hz: f64,
    top_hz: f64,
}

/// What kept the CPUs busy. It is collected once, because a workstation has dozens of clocks.
struct CpuActivity<'a> {
    cores: Vec<&'a Entity>,
    tree: Option<&'a Entity>,
    threads: Vec<BusyThread<'a>>,
}

fn detect(Evidence { recording, steps, thermal, .. }: &Evidence) -> Option<Detection> {
    let npu = NpuLoad::reported(recording);
    let cpus = LazyCell::new(|| CpuActivity::new(recording, steps));
    let is_board = is_board(recording);
    let slow = |(key, clock)| {
        let clock: &Entity = clock;
        let top_hz = top_hz(clock)? as f64;
        let is_below = |metric, share: f64, step| {
            mean(clock, metric, step).is_some_and(|hz| hz > 0.0 && hz <= share * top_hz)
        };
        let low = steps.when(|step| {
            let boosts = !is_board && !is_below(metric::CAP, LOW_SHARE, step);
            is_below(metric::FREQUENCY, if boosts { LOW_SHARE_OF_BOOST } else { LOW_SHARE }, step)
        });
        let low = Some(low.without(&thermal.hot)).filter(|low| steps.is_sustained(low))?;
        let time = match clock.attributes.bytes("class")? {
            b"npu" => steps.during(&low, |step| npu.is_busy(step)),
            b"cpu" => cpus.busy(&cpus_of(clock), steps, &low),
            _ => return None,
        };
        // Without this, the step in which the frequency dropped would raise the mean.
        let frequency = clock.track(metric::FREQUENCY)?;
        let time = time.intersect(&when(frequency, |hz| hz.min <= LOW_SHARE * top_hz));
        let mean_hz = frequency.within(&time)?.mean();
        steps.is_sustained(&time).then_some(SlowClock { key, clock, time, mean_hz, top_hz })
    };
    let mut slow: Vec<SlowClock> =
        named(recording, entity::CLOCK).into_iter().filter_map(slow).collect();
    slow.sort_by(|a, b| b.lost_s().total_cmp(&a.lost_s()));
    let (worst, others) = slow.split_first()?;

    let length = steps.length(&worst.time);
    let peak_c = thermal.peak(&worst.time).map(|(_, peak)| peak);
    let cap_hz =
        worst.clock.track(metric::CAP).and_then(|cap| Some(cap.within(&worst.time)?.mean()));
    let governor = usual_text(recording, worst.clock, "governor", &worst.time);
    let (cause, advice) = worst.cause(cap_hz, governor);
    let mut text = format!(
        "{} was busy at only {} of {} for {}, {}: {cause}.",
        worst.label(),
        hertz(worst.mean_hz),
        hertz(worst.top_hz),
        duration(length),
        peak_c.map_or("with no temperature reading".to_owned(), |peak| format!(
            "at no more than {}",
            celsius(peak)
        )),
    );
    if !others.is_empty() {
        text += &format!(" {} also ran slowly.", list(others.iter().map(SlowClock::label)));
    }
    let detection = Detection::new(worst.time.bounds(), text, advice)
        .subject(worst.key.clone())
        .number("duration_s", seconds(length))
        .number("mean_hz", worst.mean_hz.round())
        .number("top_hz", worst.top_hz)
        .number("cap_hz", cap_hz.map(f64::round))
        .number("peak_c", peak_c);
    Some(detection)
}

/// Whether the machine is a board rather than a PC. A container hides the device tree, which
/// names the board, so an NPU's driver, load, clock or powered time counts as well.
fn is_board(recording: &Recording) -> bool {
    recording.metadata.bytes("board").is_some()
        || recording.is_simulated()
        || npu_driver(recording).is_some()
        || recording.entity(entity::NPU_CORE).is_some()
        || recording
            .entities_of(entity::CLOCK)
            .any(|clock| clock.attributes.bytes("class") == Some(b"npu"))
        || recording.entities_of(entity::ENGINE).any(|engine| engine.name().starts_with("npu"))
}

impl<'a> CpuActivity<'a> {
    fn new(recording: &'a Recording, steps: &TimeSteps) -> Self {
        let (cores, tree) =
            (recording.entities_of(entity::CPU).collect(), recording.entity(entity::TREE));
        CpuActivity { cores, tree, threads: busy_threads(recording, steps, BUSY_SHARE) }
    }

    /// The steps of `time` in which one of these cores was busy, or a busy thread moved among them.
    fn busy(&self, indices: &[i64], steps: &TimeSteps, time: &Window) -> Window {
        let is_listed =
            |cpu: &&Entity| cpu.attributes.int("index").is_some_and(|it| indices.contains(&it));
        let cores: Vec<&Entity> = self.cores.iter().copied().filter(is_listed).collect();
        let has_busy_core = |step: Span| {
            let load = |cpu: &&Entity| core_load(cpu, |track: &Track| track.during(step));
            self.tree.is_none_or(|tree| mean(tree, metric::CPU, step) >= Some(MIN_TARGET_CPU))
                && cores.iter().filter_map(load).any(|load| load >= 100.0 * BUSY_SHARE)
        };
        let thread_time = Window::union(self.threads.iter().map(|thread| thread.busy_on(indices)));
        let has_busy_thread =
            |step: Span| thread_time.overlap(step) as f64 >= BUSY_SHARE * step.length() as f64;
        steps.during(time, |step| has_busy_thread(step) || has_busy_core(step))
    }
}

impl SlowClock<'_> {
    fn label(&self) -> String {
        name(&clock_label(&self.key, self.clock))
    }

    /// The time that would have been saved at the top frequency.
    fn lost_s(&self) -> f64 {
        (1.0 - self.mean_hz / self.top_hz) * seconds(self.time.length())
    }

    /// Why the clock was low, and what to do about it.
    fn cause(&self, cap_hz: Option<f64>, governor: Option<String>) -> (String, String) {
        let (folder, prefix) = match self.clock.attributes.bytes("class") {
            Some(b"cpu") => ("/sys/devices/system/cpu/cpufreq", "scaling_"),
            _ => ("/sys/class/devfreq", ""),
        };
        let file = |file| format!("{folder}/{}/{prefix}{file}", name(&self.key));
        let set_governor = format!("Write performance to {}.", file("governor"));
        match (cap_hz.filter(|&cap| cap <= LOW_SHARE * self.top_hz), governor.as_deref()) {
            (Some(cap), _) => (
                format!("it was capped at {}", hertz(cap)),
                format!("Unless that is intended, raise {}.", file("max_freq")),
            ),
            (_, Some("performance")) => (
                "neither a cap nor the governor explains it".to_owned(),
                "Check the power supply and the firmware's limits.".to_owned(),
            ),
            (_, Some("rknpu_ondemand")) => {
                ("the rknpu_ondemand governor ignores load".to_owned(), set_governor)
            }
            (_, Some(other)) => {
                (format!("the {} governor kept it there", name(other)), set_governor)
            }
            (_, None) => ("its governor kept it there".to_owned(), set_governor),
        }
    }
}
