//! The threads that kept a core busy, and where they ran.

use tachograph_schema::catalogue::{entity, metric};

use super::{TimeSteps, mean, when};
use crate::load::{Entity, Recording, Window};

/// The share of a core that a busy thread uses. One that gets less may just be starved of CPU time.
const MIN_CPU: f64 = 0.5;

pub struct BusyThread<'a> {
    pub thread: &'a Entity,
    pub busy: Window,
}

impl BusyThread<'_> {
    /// When the thread was busy on one of these cores.
    pub fn busy_on(&self, cores: &[i64]) -> Window {
        let Some(core) = self.thread.track(metric::CORE) else { return Window::default() };
        // A downsampled interval has only the lowest and the highest core number.
        let all_among =
            |low: f64, high: f64| (low as i64..=high as i64).all(|it| cores.contains(&it));
        when(core, |core| all_among(core.min, core.max)).intersect(&self.busy)
    }

    /// The thread's CPU use during `time`, in percent of a core.
    pub fn cpu_pct(&self, time: &Window) -> Option<f64> {
        Some(100.0 * self.thread.track(metric::CPU)?.within(time)?.mean())
    }
}

/// Each thread that was running or runnable for `share` of at least one step. If threads were not
/// recorded, single-threaded processes are used instead.
pub fn busy_threads<'a>(
    recording: &'a Recording,
    steps: &TimeSteps,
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
        // Most threads never use this much CPU time, so none of their steps has to be examined.
        let active = when(thread.track(metric::CPU)?, |cpu| cpu.mean() >= MIN_CPU);
        let busy = steps.during(&active, |step| {
            let [cpu, wait] =
                [metric::CPU, metric::WAIT].map(|it| mean(thread, it, step).unwrap_or(0.0));
            let lived = step.intersect(thread.lifetime).map_or(0, |life| life.length());
            cpu >= MIN_CPU && cpu + wait >= share && 2 * lived > step.length()
        });
        (busy.length() > 0).then_some(BusyThread { thread, busy })
    };
    recording.entities.values().filter(is_thread).filter_map(busy).collect()
}
