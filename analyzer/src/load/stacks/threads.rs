//! Connects samples, which have only a pid and a tid, with the recorded processes and threads.

use std::collections::HashMap;

use indexmap::IndexMap;
use tachograph_schema::EntityId;
use tachograph_schema::catalogue::entity;

use crate::format::text::decode;
use crate::load::measurements::{Entity, Measurements};
use crate::load::window::Micros;

/// A thread that has samples.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SampledThread {
    pub pid: i32,
    /// This is negative if Python did not give the kernel's id.
    pub tid: i32,
    /// The entities are `None` for a task that lived too briefly for the recorder to see it.
    pub process: Option<EntityId>,
    pub thread: Option<EntityId>,
    /// The last name that Python's `threading` module had for it.
    pub python_name: Option<String>,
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

    pub fn identify(&self, pid: i32, tid: i32, time: Micros) -> SampledThread {
        let process = nearest(self.processes.get(&pid.into()), time).map(|process| process.id);
        let thread = nearest(self.threads.get(&tid.into()), time);
        let thread = thread.filter(|thread| thread.parent == process).map(|thread| thread.id);
        SampledThread { pid, tid, process, thread, python_name: None }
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

/// Numbers the sampled threads in order of appearance.
#[derive(Default)]
pub(super) struct ThreadList {
    /// The value is the thread's last Python name, which its key lacks.
    threads: IndexMap<SampledThread, Option<String>>,
}

impl ThreadList {
    pub fn set_python_name(&mut self, thread: SampledThread, name: &[u8]) {
        self.threads.insert(thread, Some(decode(name)));
    }

    pub fn index_of(&mut self, thread: SampledThread) -> usize {
        let entry = self.threads.entry(thread);
        let index = entry.index();
        entry.or_default();
        index
    }

    pub fn finish(self) -> Vec<SampledThread> {
        let threads = self.threads.into_iter();
        threads.map(|(thread, python_name)| SampledThread { python_name, ..thread }).collect()
    }
}
