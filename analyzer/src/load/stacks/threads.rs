//! The threads that have samples, with the names that Python gave them.

use std::ops::Deref;

use indexmap::IndexMap;

use crate::format::text::decode;
use crate::load::task_index::TaskIds;

#[derive(Clone, Debug)]
pub struct SampledThread {
    ids: TaskIds,
    /// The last name that Python's `threading` module had for it.
    pub python_name: Option<String>,
}

impl Deref for SampledThread {
    type Target = TaskIds;

    fn deref(&self) -> &TaskIds {
        &self.ids
    }
}

/// Numbers the sampled threads in order of appearance, and keeps their Python names.
#[derive(Default)]
pub(super) struct ThreadList(IndexMap<TaskIds, Option<String>>);

impl ThreadList {
    pub fn set_python_name(&mut self, thread: TaskIds, name: &[u8]) {
        self.0.insert(thread, Some(decode(name)));
    }

    pub fn index_of(&mut self, thread: TaskIds) -> usize {
        let entry = self.0.entry(thread);
        let index = entry.index();
        entry.or_default();
        index
    }

    pub fn finish(self) -> Vec<SampledThread> {
        self.0.into_iter().map(|(ids, python_name)| SampledThread { ids, python_name }).collect()
    }
}
