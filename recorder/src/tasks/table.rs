//! The processes being followed, in an order that puts a parent before its children.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};

use super::Pid;
use super::process::{Life, Process};

#[derive(Default)]
pub struct Table {
    processes: Vec<Process>,
    /// Sorted, with one for each process.
    ranks: Vec<Rank>,
    by_pid: HashMap<Pid, Rank>,
}

/// Older processes come first. Within one tick, a generation comes before the next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    start_ticks: i64,
    generation: u32,
    pid: Pid,
}

impl Table {
    pub fn has(&self, pid: Pid) -> bool {
        self.by_pid.contains_key(&pid)
    }

    pub fn position(&self, pid: Pid) -> Option<usize> {
        self.ranks.binary_search(self.by_pid.get(&pid)?).ok()
    }

    pub fn find(&self, pid: Pid) -> Option<&Process> {
        Some(&self.processes[self.position(pid)?])
    }

    pub fn find_mut(&mut self, pid: Pid) -> Option<&mut Process> {
        self.position(pid).map(|index| &mut self.processes[index])
    }

    pub fn insert(&mut self, process: Process) {
        let (pid, stat) = (process.pid, process.stat());
        let mut rank = Rank { start_ticks: stat.start_ticks, generation: 0, pid };
        if let Some(parent) = self.by_pid.get(&stat.parent) {
            rank = rank.max(Rank { generation: parent.generation + 1, pid, ..*parent });
        }
        let index = self.ranks.partition_point(|&other| other < rank);
        self.by_pid.insert(pid, rank);
        self.ranks.insert(index, rank);
        self.processes.insert(index, process);
    }

    pub fn remove(&mut self, index: usize) -> Process {
        self.by_pid.remove(&self.ranks.remove(index).pid);
        self.processes.remove(index)
    }

    /// Those that are not known to have exited.
    pub fn live(&self) -> impl Iterator<Item = &Process> {
        self.iter().filter(|process| process.life != Life::Zombie && !process.has_ended())
    }
}

impl Deref for Table {
    type Target = [Process];

    fn deref(&self) -> &[Process] {
        &self.processes
    }
}

impl DerefMut for Table {
    fn deref_mut(&mut self) -> &mut [Process] {
        &mut self.processes
    }
}
