//! Tracks the sampled processes: their threads, and the code that they have mapped.

use std::fs;
use std::path::Path;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::address_space::AddressSpace;
use super::maps;
use super::modules::Modules;
use crate::perf::record::{MappedRange, Sample};

#[derive(Default)]
pub struct Processes {
    by_pid: FxHashMap<u32, Process>,
    modules: Modules,
}

#[derive(Default)]
struct Process {
    /// A forked child shares this with its parent until one of them maps code.
    space: Rc<AddressSpace>,
    /// Whether every mapping is known. Otherwise they are read from `/proc` for the next sample.
    has_all_mappings: bool,
    has_left_target: bool,
    threads: FxHashMap<u32, Thread>,
}

/// A thread that starts during attaching can inherit events and also be given its own. So for each
/// CPU, only the first event to sample a thread counts.
#[derive(Default)]
struct Thread {
    event_by_cpu: FxHashMap<u32, u64>,
}

impl Processes {
    pub fn contains(&self, pid: u32) -> bool {
        self.by_pid.contains_key(&pid)
    }

    /// Adds a process that was running before its events were opened.
    pub fn add_running(&mut self, pid: u32, tids: impl IntoIterator<Item = u32>) {
        let process = self.by_pid.entry(pid).or_default();
        process.threads.extend(tids.into_iter().map(|tid| (tid, Thread::default())));
        process.read_mappings(pid, &mut self.modules);
    }

    /// Events cannot be taken back from a process that has inherited them, so its samples are
    /// discarded while it is outside the target.
    pub fn set_in_target(&mut self, pid: u32, is_in_target: bool) {
        if let Some(process) = self.by_pid.get_mut(&pid) {
            process.has_left_target = !is_in_target;
        }
    }

    pub fn on_fork(&mut self, pid: u32, tid: u32, parent_pid: u32) {
        if pid != parent_pid {
            let child = self.by_pid.get(&parent_pid).map(|parent| Process {
                space: Rc::clone(&parent.space),
                threads: FxHashMap::default(),
                ..*parent
            });
            self.by_pid.insert(pid, child.unwrap_or_default());
        }
        self.by_pid.entry(pid).or_default().threads.insert(tid, Thread::default());
    }

    /// The thread that calls exec takes the process's id, and all others have exited.
    pub fn on_exec(&mut self, pid: u32) {
        let process = self.by_pid.entry(pid).or_default();
        process.space = Rc::default();
        process.has_all_mappings = true;
        process.threads = FxHashMap::from_iter([(pid, Thread::default())]);
    }

    pub fn on_exit(&mut self, pid: u32, tid: u32) {
        if let Some(process) = self.by_pid.get_mut(&pid) {
            process.threads.remove(&tid);
            if process.threads.is_empty() {
                self.by_pid.remove(&pid);
            }
        }
    }

    pub fn on_mmap(&mut self, pid: u32, tid: u32, range: &MappedRange) {
        let process = self.by_pid.entry(pid).or_default();
        process.threads.entry(tid).or_default();
        if process.space.is_full() {
            process.has_all_mappings = false;
        } else {
            Rc::make_mut(&mut process.space).insert(range, self.modules.find_or_open(tid, range));
        }
    }

    /// Lost records may have told of any change to any process.
    pub fn on_loss(&mut self) {
        self.by_pid.values_mut().for_each(|process| process.has_all_mappings = false);
    }

    /// The mappings in which to unwind a sample, or `None` if the sample must be discarded.
    pub fn on_sample(&mut self, sample: &Sample, cpu: u32) -> Option<&AddressSpace> {
        let process = self.by_pid.entry(sample.pid).or_default();
        let thread = process.threads.entry(sample.tid).or_default();
        let counted_event = *thread.event_by_cpu.entry(cpu).or_insert(sample.event_id);
        if sample.event_id != counted_event || process.has_left_target {
            return None;
        }
        if !process.has_all_mappings {
            process.read_mappings(sample.tid, &mut self.modules);
        }
        Some(&process.space)
    }

    /// Forgets the threads whose exits were lost, and closes the files that are no longer mapped.
    pub fn remove_exited(&mut self, may_have_lost_exits: bool) {
        if may_have_lost_exits {
            self.by_pid.retain(|pid, process| {
                process
                    .threads
                    .retain(|tid, _| Path::new(&format!("/proc/{pid}/task/{tid}")).exists());
                !process.threads.is_empty()
            });
        }
        self.modules.close_unused();
    }
}

impl Process {
    /// Reads the mappings through one thread. If it has exited, the old ones are the best known.
    fn read_mappings(&mut self, tid: u32, modules: &mut Modules) {
        let Some(text) = fs::read(format!("/proc/{tid}/maps")).ok().filter(|it| !it.is_empty())
        else {
            return;
        };
        let mut space = AddressSpace::default();
        for range in maps::executable_ranges(&text) {
            space.insert(&range, modules.find_or_open(tid, &range));
        }
        self.space = Rc::new(space);
        self.has_all_mappings = true;
    }
}
