//! The threads that kept a core busy, and where they ran.

use super::{Steps, mean, when};
use crate::load::{Entity, Recording, Window};

/// Of a core. A thread that gets less may only seem busy because it is starved.
const RUNNING: f64 = 0.5;

pub struct BusyThread<'a> {
    pub thread: &'a Entity,
    pub busy: Window,
}

impl BusyThread<'_> {
    /// When it was busy on one of these cores.
    pub fn on(&self, cores: &[i64]) -> Window {
        let Some(core) = self.thread.track("core") else { return Window::default() };
        // A thinned piece knows only the lowest and the highest of the cores that it was on.
        let all_among =
            |low: f64, high: f64| (low as i64..=high as i64).all(|it| cores.contains(&it));
        when(core, |core| all_among(core.min, core.max)).intersect(&self.busy)
    }

    /// How much of a core it used in some time, in percent.
    pub fn load(&self, time: &Window) -> Option<f64> {
        Some(100.0 * self.thread.track("cpu")?.within(time)?.mean())
    }
}

/// Each thread that ever ran, or was ready to, for `share` of a step. Where threads were not
/// recorded, a process that has only one stands in for it.
pub fn busy_threads<'a>(
    recording: &'a Recording,
    steps: &Steps,
    share: f64,
) -> Vec<BusyThread<'a>> {
    let has_threads = recording.the("thread").is_some();
    let is_thread = |task: &&Entity| match task.kind.as_str() {
        "process" => !has_threads && task.stats("threads").is_some_and(|count| count.max <= 1.0),
        kind => kind == "thread",
    };
    let busy = |thread: &'a Entity| {
        // Only the steps in which it ran hard are looked at: most threads have none.
        let ran_hard = when(thread.track("cpu")?, |cpu| cpu.mean() >= RUNNING);
        let busy = steps.during(&ran_hard, |step| {
            let [cpu, wait] = ["cpu", "wait"].map(|it| mean(thread, it, step).unwrap_or(0.0));
            let lived = step.intersect(thread.life).map_or(0, |life| life.length());
            cpu >= RUNNING && cpu + wait >= share && 2 * lived > step.length()
        });
        (busy.length() > 0).then_some(BusyThread { thread, busy })
    };
    recording.entities.values().filter(is_thread).filter_map(busy).collect()
}
