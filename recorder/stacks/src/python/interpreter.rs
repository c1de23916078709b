//! Reads the stacks of one interpreter with py-spy, and finds the kernel thread of each.
//!
//! py-spy attaches with ptrace only under `LockingStrategy::Lock` or with its `unwind` feature.
//! Without those it only copies memory, so a read may see a structure that is being changed.

use std::fs::File;
use std::os::unix::fs::FileExt;

use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy, StackTrace};
use rustc_hash::{FxHashMap, FxHashSet};

use super::detect::Problem;
use super::threads::Threads;

/// A read that saw a structure in mid-change usually succeeds when it is repeated.
const READ_ATTEMPTS: usize = 3;
/// glibc, musl and uClibc keep the thread id within this many words of the start of a `pthread_t`.
const PTHREAD_WORDS: usize = 256;

/// What to read, from the cheapest to the most expensive.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadScope {
    GilHolder,
    AllThreads,
    AllThreadsAndNames,
}

pub struct Interpreter {
    spy: PythonSpy,
    /// The index of the thread id among the 32-bit words of the C library's thread structure.
    tid_word: Option<usize>,
}

impl Interpreter {
    pub fn find(pid: i32) -> Result<Self, Problem> {
        let config = Config {
            blocking: LockingStrategy::NonBlocking,
            // To shorten a name, py-spy would look at the target's disk.
            full_filenames: true,
            ..Config::default()
        };
        match PythonSpy::new(pid, &config) {
            // From 3.12 the GIL's address is read once, and is null early in the start-up.
            Ok(spy) if spy.version.minor >= 12 && spy.addresses.threadstate_address == 0 => {
                Err(Problem::NoInterpreter)
            }
            Ok(spy) => Ok(Interpreter { spy, tid_word: None }),
            Err(error) => Err(classify(&error).unwrap_or(Problem::NoInterpreter)),
        }
    }

    /// Returns the id and the stack of each thread that is in Python code. A thread that `threads`
    /// does not list yet is left out.
    pub fn read(
        &mut self,
        scope: ReadScope,
        threads: &Threads,
    ) -> Result<Vec<(i32, StackTrace)>, Problem> {
        self.spy.config.gil_only = scope == ReadScope::GilHolder;
        self.spy.config.collect_thread_names = scope == ReadScope::AllThreadsAndNames;
        // py-spy would keep a name after its thread was renamed, or its `pthread_t` was reused.
        self.spy.python_thread_names.clear();
        let mut traces = self.read_with_retries()?;
        let is_full_read = scope != ReadScope::GilHolder;
        if is_full_read && traces.is_empty() {
            return Err(Problem::NoInterpreter);
        }
        traces.retain(|trace| !trace.frames.is_empty());

        // Python has the id from 3.11, but some versions do not update it after a fork.
        let outer_tid = |trace: &StackTrace| threads.outer_tid(trace.os_thread_id? as i32);
        let mut tids = Vec::from_iter(traces.iter().map(outer_tid));
        if tids.contains(&None) {
            let from_libc = self.tids_from_libc(&traces, threads, is_full_read);
            tids.iter_mut().zip(from_libc).for_each(|(tid, other)| *tid = tid.or(other));
            if tids.iter().all(Option::is_none) {
                return Err(Problem::Unreadable);
            }
        }
        Ok(tids.into_iter().zip(traces).filter_map(|(tid, trace)| Some((tid?, trace))).collect())
    }

    fn read_with_retries(&mut self) -> Result<Vec<StackTrace>, Problem> {
        for _ in 0..READ_ATTEMPTS {
            match self.spy.get_stack_traces() {
                Ok(traces) => return Ok(traces),
                Err(error) => classify(&error).map_or(Ok(()), Err)?,
            }
        }
        Err(Problem::Unreadable)
    }

    /// Python's own id of a thread is its `pthread_t`, the address of a structure that holds the
    /// kernel's id. The layout of that structure differs among C libraries and architectures.
    fn tids_from_libc(
        &mut self,
        traces: &[StackTrace],
        threads: &Threads,
        may_search: bool,
    ) -> Vec<Option<i32>> {
        let Ok(memory) = File::open(format!("/proc/{}/mem", self.spy.pid)) else { return vec![] };
        let read_words = |trace: &StackTrace, first: usize, count: usize| {
            let mut bytes = vec![0; 4 * count];
            let address = trace.thread_id.wrapping_add(4 * first as u64);
            let length = memory.read_at(&mut bytes, address).unwrap_or(0);
            let words = bytes[..length].as_chunks().0.iter();
            Vec::from_iter(words.map(|&word| threads.outer_tid(i32::from_ne_bytes(word))))
        };
        let read_tids = |word: Option<usize>| {
            Vec::from_iter(traces.iter().map(|trace| *read_words(trace, word?, 1).first()?))
        };

        let tids = read_tids(self.tid_word);
        let distinct = FxHashSet::from_iter(tids.iter().flatten()).len();
        if distinct == traces.len() || !may_search {
            return tids;
        }
        self.tid_word = find_tid_word(traces.iter().map(|it| read_words(it, 0, PTHREAD_WORDS)));
        read_tids(self.tid_word)
    }
}

/// Takes the words of each thread's structure, with `None` for those that are no live thread's id.
/// Returns the position at which the threads have the most different ids.
fn find_tid_word(structures: impl Iterator<Item = Vec<Option<i32>>>) -> Option<usize> {
    let mut tids_by_word = FxHashMap::<usize, FxHashSet<i32>>::default();
    for (word, tid) in structures.flat_map(|words| words.into_iter().enumerate()) {
        if let Some(tid) = tid {
            tids_by_word.entry(word).or_default().insert(tid);
        }
    }
    tids_by_word.into_iter().max_by_key(|(word, tids)| (tids.len(), *word)).map(|(word, _)| word)
}

/// Recognises the failures that another attempt would repeat. py-spy's errors are only text.
fn classify(error: &anyhow::Error) -> Option<Problem> {
    let cause = error.root_cause().to_string();
    if cause.starts_with("Unsupported version") {
        Some(Problem::UnsupportedVersion)
    } else {
        cause.ends_with("recursion depth reached").then_some(Problem::TooDeep)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_that_equals_a_containers_first_pid_is_not_taken_for_the_thread_id() {
        let structure = |tid| vec![Some(1), None, tid, Some(1)];
        let threads = [Some(1), Some(7), None].map(structure);
        assert_eq!(find_tid_word(threads.into_iter()), Some(2));
        assert_eq!(find_tid_word([vec![None; 4]].into_iter()), None);
    }
}
