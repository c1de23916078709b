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
    /// Where /proc belongs to another namespace: from the pid that `wait4` gives to that of /proc.
    aliases: HashMap<Pid, Pid>,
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

    pub fn add_alias(&mut self, own_pid: Pid, pid: Pid) {
        self.aliases.insert(own_pid, pid);
    }

    pub fn resolve_alias(&self, own_pid: Pid) -> Option<Pid> {
        self.aliases.get(&own_pid).copied()
    }

    /// Removes the processes that are gone, in one pass however many they are.
    pub fn remove_gone(&mut self) {
        let mut processes = self.processes.iter();
        self.ranks.retain(|rank| {
            let is_gone = processes.next().is_some_and(|process| process.life == Life::Gone);
            if is_gone {
                self.by_pid.remove(&rank.pid);
            }
            !is_gone
        });
        self.processes.retain(|process| process.life != Life::Gone);
        self.aliases.retain(|_, pid| self.by_pid.contains_key(pid));
    }

    /// Those that are not known to have exited.
    pub fn live(&self) -> impl Iterator<Item = &Process> {
        let is_dead = |process: &Process| matches!(process.life, Life::Zombie | Life::Reaped);
        self.iter().filter(move |process| !is_dead(process) && !process.has_ended())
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
