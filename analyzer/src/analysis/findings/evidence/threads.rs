//! The threads that kept a core busy, and where they ran.

use tachograph_schema::catalogue::{entity, metric};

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
        let Some(core) = self.thread.track(metric::CORE) else { return Window::default() };
        // A downsampled interval knows only the lowest and the highest of the cores that it was on.
        let all_among =
            |low: f64, high: f64| (low as i64..=high as i64).all(|it| cores.contains(&it));
        when(core, |core| all_among(core.min, core.max)).intersect(&self.busy)
    }

    /// How much of a core it used in some time, in percent.
    pub fn load(&self, time: &Window) -> Option<f64> {
        Some(100.0 * self.thread.track(metric::CPU)?.within(time)?.mean())
    }
}

/// Each thread that ever ran, or was ready to, for `share` of a step. Where threads were not
/// recorded, a process that has only one stands in for it.
pub fn busy_threads<'a>(
    recording: &'a Recording,
    steps: &Steps,
    share: f64,
) -> Vec<BusyThread<'a>> {
    let has_threads = recording.entity(entity::THREAD).is_some();
    let is_thread = |task: &&Entity| match task.known_kind() {
        Some(entity::PROCESS) => {
            !has_threads && task.stats(metric::THREADS).is_some_and(|count| count.max <= 1.0)
        }
        kind => kind == Some(entity::THREAD),
    };
    let busy = |thread: &'a Entity| {
        // Only the steps in which it ran hard are looked at: most threads have none.
        let ran_hard = when(thread.track(metric::CPU)?, |cpu| cpu.mean() >= RUNNING);
        let busy = steps.during(&ran_hard, |step| {
            let [cpu, wait] =
                [metric::CPU, metric::WAIT].map(|it| mean(thread, it, step).unwrap_or(0.0));
            let lived = step.intersect(thread.lifetime).map_or(0, |life| life.length());
            cpu >= RUNNING && cpu + wait >= share && 2 * lived > step.length()
        });
        (busy.length() > 0).then_some(BusyThread { thread, busy })
    };
    recording.entities.values().filter(is_thread).filter_map(busy).collect()
}
