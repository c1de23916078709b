//! Connects stack samples and NPU calls, which have only a pid and a tid, with the recorded processes
//! and threads.

use std::collections::HashMap;

use tachograph_schema::EntityId;
use tachograph_schema::catalogue::entity;

use super::measurements::{Entity, Measurements};
use super::window::Micros;

/// A thread, as the kernel and as the recording know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskIds {
    pub pid: i32,
    /// This is negative if Python did not give the kernel's id.
    pub tid: i32,
    /// The entities are `None` for a task that lived too briefly for the recorder to see it.
    pub process: Option<EntityId>,
    pub thread: Option<EntityId>,
}

/// Finds the tasks that had an id at a time. The kernel reuses ids, so several may have had it.
pub(super) struct TaskIndex<'a> {
    /// Each list is in order of birth.
    processes: HashMap<i64, Vec<&'a Entity>>,
    threads: HashMap<i64, Vec<&'a Entity>>,
}

impl<'a> TaskIndex<'a> {
    pub fn new(tasks: &'a Measurements) -> Self {
        let by_id = |kind, attribute| {
            let mut by_id = HashMap::<_, Vec<_>>::new();
            for task in tasks.entities_of(kind) {
                by_id.entry(task.attributes.int(attribute).unwrap_or(0)).or_default().push(task);
            }
            by_id
        };
        TaskIndex {
            processes: by_id(entity::PROCESS, "pid"),
            threads: by_id(entity::THREAD, "tid"),
        }
    }

    pub fn identify(&self, pid: i32, tid: i32, time: Micros) -> TaskIds {
        let process = nearest(self.processes.get(&pid.into()), time).map(|process| process.id);
        let thread = nearest(self.threads.get(&tid.into()), time);
        let thread = thread.filter(|thread| thread.parent == process).map(|thread| thread.id);
        TaskIds { pid, tid, process, thread }
    }
}

/// The task whose life is closest to a time. Lifetimes are known only roughly, so a sample may be
/// just outside that of its task.
fn nearest<'a>(tasks: Option<&Vec<&'a Entity>>, time: Micros) -> Option<&'a Entity> {
    let tasks = tasks?;
    let next = tasks.partition_point(|task| task.lifetime.from <= time);
    let candidates = tasks[next.saturating_sub(1)..].iter().take(2).copied();
    candidates.min_by_key(|task| (task.lifetime.from - time).max(time - task.lifetime.to))
}
