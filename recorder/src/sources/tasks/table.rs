//! The table of tracked processes, ordered so that a parent comes before its children.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};

use super::Pid;
use super::process::{ProcessState, TrackedProcess};

#[derive(Default)]
pub struct ProcessTable {
    processes: Vec<TrackedProcess>,
    /// The key of each entry of `processes`, in ascending order.
    sort_keys: Vec<ProcessSortKey>,
    by_pid: HashMap<Pid, ProcessSortKey>,
    /// Maps the pids that `wait4` returns to those of /proc, if /proc belongs to another namespace.
    aliases: HashMap<Pid, Pid>,
}

/// Sorts older processes first. Among those that started in one tick, parents come before children.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ProcessSortKey {
    start_ticks: i64,
    generation: u32,
    pid: Pid,
}

impl ProcessTable {
    pub fn has(&self, pid: Pid) -> bool {
        self.by_pid.contains_key(&pid)
    }

    pub fn position(&self, pid: Pid) -> Option<usize> {
        self.sort_keys.binary_search(self.by_pid.get(&pid)?).ok()
    }

    pub fn find(&self, pid: Pid) -> Option<&TrackedProcess> {
        Some(&self.processes[self.position(pid)?])
    }

    pub fn find_mut(&mut self, pid: Pid) -> Option<&mut TrackedProcess> {
        self.position(pid).map(|index| &mut self.processes[index])
    }

    pub fn insert(&mut self, process: TrackedProcess) {
        let (pid, stat) = (process.pid, process.stat());
        let mut key = ProcessSortKey { start_ticks: stat.start_ticks, generation: 0, pid };
        if let Some(parent) = self.by_pid.get(&stat.parent) {
            key = key.max(ProcessSortKey { generation: parent.generation + 1, pid, ..*parent });
        }
        let index = self.sort_keys.partition_point(|&other| other < key);
        self.by_pid.insert(pid, key);
        self.sort_keys.insert(index, key);
        self.processes.insert(index, process);
    }

    pub fn add_alias(&mut self, own_pid: Pid, pid: Pid) {
        self.aliases.insert(own_pid, pid);
    }

    pub fn resolve_alias(&self, own_pid: Pid) -> Option<Pid> {
        self.aliases.get(&own_pid).copied()
    }

    /// Removes all the processes that are gone, in a single pass.
    pub fn remove_gone(&mut self) {
        let mut processes = self.processes.iter();
        self.sort_keys.retain(|key| {
            let is_gone =
                processes.next().is_some_and(|process| process.state == ProcessState::Gone);
            if is_gone {
                self.by_pid.remove(&key.pid);
            }
            !is_gone
        });
        self.processes.retain(|process| process.state != ProcessState::Gone);
        self.aliases.retain(|_, pid| self.by_pid.contains_key(pid));
    }

    /// Returns the processes that are not known to have exited.
    pub fn live(&self) -> impl Iterator<Item = &TrackedProcess> {
        let is_dead = |process: &TrackedProcess| {
            matches!(process.state, ProcessState::Zombie | ProcessState::Reaped)
        };
        self.iter().filter(move |process| !is_dead(process) && !process.has_ended())
    }
}

impl Deref for ProcessTable {
    type Target = [TrackedProcess];

    fn deref(&self) -> &[TrackedProcess] {
        &self.processes
    }
}

impl DerefMut for ProcessTable {
    fn deref_mut(&mut self) -> &mut [TrackedProcess] {
        &mut self.processes
    }
}
