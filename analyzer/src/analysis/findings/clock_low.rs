//! A busy CPU or NPU sat far below its top clock, and heat was not why.

use std::cell::LazyCell;

use tachograph_schema::catalogue::{entity, metric};

use super::evidence::{BusyThread, Heat, Npu, Steps, busy_threads, mean, when};
use super::wording::{duration, list, name};
use super::{Finding, Kind};
use crate::analysis::attributes::{npu_driver, usual_text};
use crate::analysis::derived::{core_load, top_hz};
use crate::analysis::names::{clock_label, cpus_of, named};
use crate::format::units::{celsius, hertz};
use crate::load::{Entity, Recording, Span, Track, Window, seconds};

/// Of the top clock.
const LOW: f64 = 0.75;
/// A PC's top clock is a boost that it cannot hold on all cores.
const LOW_WITH_BOOST: f64 = 0.5;
/// Of a core.
const BUSY: f64 = 0.8;
/// Of a core: with less, whatever keeps the CPU busy is not the target.
const TARGET_AT_WORK: f64 = 0.5;

struct Slow<'a> {
    key: String,
    clock: &'a Entity,
    time: Window,
    mean_hz: f64,
    top_hz: f64,
}

/// What kept the CPUs busy. It is gathered once, since a workstation has dozens of clocks.
struct Cpus<'a> {
    cores: Vec<&'a Entity>,
    tree: Option<&'a Entity>,
    threads: Vec<BusyThread<'a>>,
}

pub fn find(recording: &Recording, steps: &Steps, heat: &Heat) -> Option<Finding> {
    let npu = Npu::new(recording);
    let cpus = LazyCell::new(|| Cpus::new(recording, steps));
    let is_board = is_board(recording);
    let slow = |(key, clock)| {
        let clock: &Entity = clock;
        let top_hz = top_hz(clock)? as f64;
        let is_below = |metric, share: f64, step| {
            mean(clock, metric, step).is_some_and(|hz| hz > 0.0 && hz <= share * top_hz)
        };
        let low = steps.when(|step| {
            let boosts = !is_board && !is_below(metric::CAP, LOW, step);
            is_below(metric::FREQUENCY, if boosts { LOW_WITH_BOOST } else { LOW }, step)
        });
        let low = Some(low.without(&heat.hot)).filter(|low| steps.lasted(low))?;
        let time = match clock.attributes.bytes("class")? {
            b"npu" => steps.during(&low, |step| npu.is_busy(step)),
            b"cpu" => cpus.busy(&cpus_of(clock), steps, &low),
            _ => return None,
        };
        // The step in which it dropped would otherwise lift the mean.
        let frequency = clock.track(metric::FREQUENCY)?;
        let time = time.intersect(&when(frequency, |hz| hz.min <= LOW * top_hz));
        let mean_hz = frequency.within(&time)?.mean();
        steps.lasted(&time).then_some(Slow { key, clock, time, mean_hz, top_hz })
    };
    let mut slow: Vec<Slow> =
        named(recording, entity::CLOCK).into_iter().filter_map(slow).collect();
    slow.sort_by(|a, b| b.cost().total_cmp(&a.cost()));
    let (worst, others) = slow.split_first()?;

    let length = steps.length(&worst.time);
    let peak_c = heat.peak(&worst.time).map(|(_, peak)| peak);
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
        peak_c.map_or("with no temperature read".to_owned(), |peak| format!(
            "at a cool {}",
            celsius(peak)
        )),
    );
    if !others.is_empty() {
        text += &format!(" {} ran slow too.", list(others.iter().map(Slow::label)));
    }
    let finding = Finding::new(Kind::ClockLow, worst.time.bounds(), text, advice)
        .about(worst.key.clone())
        .with("duration_s", seconds(length))
        .with("mean_hz", worst.mean_hz.round())
        .with("top_hz", worst.top_hz)
        .with("cap_hz", cap_hz.map(f64::round))
        .with("peak_c", peak_c);
    Some(finding)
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

impl<'a> Cpus<'a> {
    fn new(recording: &'a Recording, steps: &Steps) -> Self {
        let (cores, tree) =
            (recording.entities_of(entity::CPU).collect(), recording.entity(entity::TREE));
        Cpus { cores, tree, threads: busy_threads(recording, steps, BUSY) }
    }

    /// The steps of `time` in which one of these cores was busy, or a busy thread moved among them.
    fn busy(&self, indices: &[i64], steps: &Steps, time: &Window) -> Window {
        let is_ours =
            |cpu: &&Entity| cpu.attributes.int("index").is_some_and(|it| indices.contains(&it));
        let cores: Vec<&Entity> = self.cores.iter().copied().filter(is_ours).collect();
        let has_busy_core = |step: Span| {
            let load = |cpu: &&Entity| core_load(cpu, |track: &Track| track.during(step));
            self.tree.is_none_or(|tree| mean(tree, metric::CPU, step) >= Some(TARGET_AT_WORK))
                && cores.iter().filter_map(load).any(|load| load >= 100.0 * BUSY)
        };
        let hosted = Window::union(self.threads.iter().map(|thread| thread.on(indices)));
        let has_busy_thread =
            |step: Span| hosted.overlap(step) as f64 >= BUSY * step.length() as f64;
        steps.during(time, |step| has_busy_thread(step) || has_busy_core(step))
    }
}

impl Slow<'_> {
    fn label(&self) -> String {
        name(&clock_label(&self.key, self.clock))
    }

    fn cost(&self) -> f64 {
        (1.0 - self.mean_hz / self.top_hz) * seconds(self.time.length())
    }

    /// Why it was slow, and what to do about it.
    fn cause(&self, cap_hz: Option<f64>, governor: Option<String>) -> (String, String) {
        let (folder, prefix) = match self.clock.attributes.bytes("class") {
            Some(b"cpu") => ("/sys/devices/system/cpu/cpufreq", "scaling_"),
            _ => ("/sys/class/devfreq", ""),
        };
        let file = |file| format!("{folder}/{}/{prefix}{file}", name(&self.key));
        let set_governor = format!("Write performance to {}.", file("governor"));
        match (cap_hz.filter(|&cap| cap <= LOW * self.top_hz), governor.as_deref()) {
            (Some(cap), _) => (
                format!("something capped it at {}", hertz(cap)),
                format!("Unless that is meant, raise {}.", file("max_freq")),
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
