//! The tasks that a profile covers, as `--process` and `--thread` choose them, and their CPU time.

use std::collections::BTreeSet;

use anyhow::Result;
use tachograph_schema::EntityId;
use tachograph_schema::catalogue::{entity, metric};

use crate::load::{Entity, Recording, SampledThread, Stacks, TaskCandidate, matching_tasks};

/// Each filter is an id, a name, or failing those a part of a name. The default selects every task.
#[derive(Clone, Debug, Default)]
pub struct TaskFilter {
    /// This selects the process's descendants too.
    pub process: Option<String>,
    pub thread: Option<String>,
}

/// The selected tasks of one recording.
pub struct Scope<'a> {
    pub(super) recording: &'a Recording,
    pub(super) stacks: &'a Stacks,
    /// Whether each of the sampled threads is selected.
    is_selected: Vec<bool>,
    /// `None` if the CPU time of a selected task is not known.
    pub(super) cpu: Option<CpuSeconds>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct CpuSeconds {
    pub total: f64,
    /// The most of the total that can have been spent in the kernel.
    pub system: f64,
}

impl<'a> Scope<'a> {
    pub fn everything(recording: &'a Recording, stacks: &'a Stacks) -> Self {
        let tree = recording.entity(entity::TREE).filter(|it| it.total(metric::CPU).is_some());
        let time = &recording.cpu_time;
        let cpu = tree.map(|tree| CpuSeconds { total: time.total, system: time.system(tree) });
        Scope { recording, stacks, is_selected: vec![true; stacks.threads.len()], cpu }
    }

    /// Fails if a filter matches nothing. The message follows the capture's name.
    pub fn new(recording: &'a Recording, stacks: &'a Stacks, filter: &TaskFilter) -> Result<Self> {
        let mut scope = Scope::everything(recording, stacks);
        let mut processes: BTreeSet<EntityId> =
            recording.entities_of(entity::PROCESS).map(|process| process.id).collect();
        if let Some(wanted) = &filter.process {
            processes = scope.select_processes(wanted)?;
        }
        if let Some(wanted) = &filter.thread {
            scope.select_threads(wanted, &processes)?;
        }
        Ok(scope)
    }

    pub(super) fn includes(&self, thread: usize) -> bool {
        self.is_selected[thread]
    }

    pub(super) fn entity(&self, id: Option<EntityId>) -> Option<&'a Entity> {
        self.recording.entities.get(&id?)
    }

    pub(super) fn process_label(&self, thread: &SampledThread) -> String {
        self.entity(thread.process).map_or_else(|| "[short-lived]".to_owned(), Entity::label)
    }

    /// Python's name for a thread, or else the kernel's.
    pub(super) fn thread_name(&self, thread: &SampledThread) -> String {
        let name = thread.python_name.clone().or(self.entity(thread.thread).map(Entity::name));
        name.unwrap_or_else(|| format!("thread {}", thread.tid))
    }

    fn select_processes(&mut self, wanted: &str) -> Result<BTreeSet<EntityId>> {
        let selected = self.recording.select_processes(wanted)?;
        for (is_selected, thread) in self.is_selected.iter_mut().zip(&self.stacks.threads) {
            *is_selected = thread.process.is_some_and(|process| selected.contains(&process));
        }
        self.cpu = self.cpu_of(selected.iter().map(|&id| Some(id)), &selected);
        Ok(selected)
    }

    fn select_threads(&mut self, wanted: &str, processes: &BTreeSet<EntityId>) -> Result<()> {
        let sampled = self.stacks.threads.iter().enumerate().filter(|&(it, _)| self.includes(it));
        let mut candidates = Vec::from_iter(sampled.map(|(index, thread)| {
            let names = [self.thread_name(thread)].into_iter();
            let names = names.chain(self.entity(thread.thread).map(Entity::name)).collect();
            TaskCandidate { item: (Some(index), thread.thread), id: Some(thread.tid.into()), names }
        }));
        // A thread without samples may still have used CPU time.
        let recorded = self.recording.entities_of(entity::THREAD);
        let recorded = recorded.filter(|it| it.parent.is_some_and(|it| processes.contains(&it)));
        candidates.extend(recorded.map(|thread| TaskCandidate {
            item: (None, Some(thread.id)),
            id: thread.attributes.int("tid"),
            names: vec![thread.label(), thread.name()],
        }));
        let (indexes, threads): (Vec<_>, BTreeSet<_>) =
            matching_tasks("thread", wanted, candidates)?.into_iter().unzip();
        self.is_selected.fill(false);
        indexes.into_iter().flatten().for_each(|index| self.is_selected[index] = true);
        let owners = threads.iter().filter_map(|&thread| self.entity(thread)?.parent).collect();
        self.cpu = self.cpu_of(threads.into_iter(), &owners);
        Ok(())
    }

    /// The CPU time of some tasks of `processes`. Only processes have a known system time.
    fn cpu_of(
        &self,
        tasks: impl Iterator<Item = Option<EntityId>>,
        processes: &BTreeSet<EntityId>,
    ) -> Option<CpuSeconds> {
        let cpu = |task| Some(self.entity(task)?.total(metric::CPU).unwrap_or(0.0));
        let processes = processes.iter().filter_map(|&process| self.entity(Some(process)));
        let system = processes.map(|process| self.recording.cpu_time.system(process)).sum();
        Some(CpuSeconds { total: tasks.map(cpu).sum::<Option<f64>>()?, system })
    }
}
