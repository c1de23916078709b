//! Sorts and filters the rows of a process table, and arranges them as a tree.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use tachograph_schema::EntityId;

use super::{ProcessRow, ProcessTable, ThreadRow, TimeShares};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SortKey {
    #[default]
    Cpu,
    Rss,
    Growth,
    Io,
    RunQueue,
    Blocked,
}

impl SortKey {
    /// A thread's memory and I/O are those of its process.
    fn value(self, process: &ProcessRow, time: &TimeShares) -> Option<f64> {
        let bytes = |bytes: Option<i64>| bytes.map(|bytes| bytes as f64);
        match self {
            SortKey::Cpu => time.cpu_pct,
            SortKey::Rss => bytes(process.rss_bytes),
            SortKey::Growth => bytes(process.growth_bytes),
            SortKey::Io => {
                Some(bytes(process.read_bytes)? + bytes(process.write_bytes).unwrap_or(0.0))
            }
            SortKey::RunQueue => time.runqueue_pct,
            SortKey::Blocked => time.blocked_pct,
        }
    }

    /// Orders tasks from the largest value to the smallest, and unknown values last. Ties go to the
    /// task with more CPU time, and then to the one with more memory.
    fn compare(self, a: (&ProcessRow, &TimeShares), b: (&ProcessRow, &TimeShares)) -> Ordering {
        let descending = |key: SortKey| {
            let value = |(process, time)| key.value(process, time).unwrap_or(f64::NEG_INFINITY);
            value(b).total_cmp(&value(a))
        };
        descending(self)
            .then_with(|| descending(SortKey::Cpu))
            .then_with(|| descending(SortKey::Rss))
    }
}

/// A process and its place in the tree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TreeRow {
    /// An index into [`ProcessTable::processes`].
    pub index: usize,
    /// The number of its ancestors in the table.
    pub depth: usize,
}

impl ProcessRow {
    /// Whether the pid equals the lower-case `text`, or the label or command contains it in any case.
    fn matches(&self, text: &str) -> bool {
        let command = self.command.as_ref().map(|command| command.join(" "));
        self.pid.is_some_and(|pid| pid.to_string() == text)
            || command.iter().chain([&self.label]).any(|it| it.to_lowercase().contains(text))
    }
}

impl ProcessTable {
    /// Sorts the processes, and the threads of each.
    pub fn sort(&mut self, key: SortKey) {
        self.processes
            .sort_by(|a, b| key.compare((a, &a.time), (b, &b.time)).then(a.id.cmp(&b.id)));
        for process in &mut self.processes {
            let mut threads = std::mem::take(&mut process.threads);
            threads.sort_by(|a, b| {
                key.compare((process, &a.time), (process, &b.time)).then(a.id.cmp(&b.id))
            });
            process.threads = threads;
        }
    }

    /// The threads of all processes in one sorted list.
    pub fn threads(&self, key: SortKey) -> Vec<(&ProcessRow, &ThreadRow)> {
        let of_each = self.processes.iter().map(|it| it.threads.iter().map(move |own| (it, own)));
        let mut threads = Vec::from_iter(of_each.flatten());
        threads.sort_by(|a, b| key.compare((a.0, &a.1.time), (b.0, &b.1.time)));
        threads
    }

    /// The processes that match a filter, in their present order.
    pub fn list(&self, filter: &str) -> Vec<TreeRow> {
        let filter = filter.to_lowercase();
        let indexes = (0..self.processes.len()).filter(|&it| self.processes[it].matches(&filter));
        indexes.map(|index| TreeRow { index, depth: 0 }).collect()
    }

    /// The processes of a [`list`](Self::list), with their ancestors, and each parent above its children.
    ///
    /// Siblings are ordered by the first of their descendants in the present order. The first
    /// process of the sorted list is therefore near the top, with only its ancestors above it.
    pub fn tree(&self, list: &[TreeRow]) -> Vec<TreeRow> {
        let indexes: HashMap<EntityId, usize> =
            self.processes.iter().enumerate().map(|(index, it)| (it.id, index)).collect();
        // A parent has a lower id than its children, which rules out a cycle in a damaged capture.
        let parent_of = |index: usize| {
            let ProcessRow { id, parent, .. } = self.processes[index];
            indexes.get(&parent.filter(|&parent| parent < id)?).copied()
        };
        let mut children = BTreeMap::<Option<usize>, Vec<usize>>::new();
        let mut is_placed = vec![false; self.processes.len()];
        for row in list {
            for index in std::iter::successors(Some(row.index), |&index| parent_of(index)) {
                if std::mem::replace(&mut is_placed[index], true) {
                    break;
                }
                children.entry(parent_of(index)).or_default().push(index);
            }
        }

        let below = |parent: Option<usize>, depth: usize| {
            let children = children.get(&parent).into_iter().flatten();
            children.rev().map(move |&index| TreeRow { index, depth })
        };
        let (mut rows, mut pending) = (Vec::new(), Vec::from_iter(below(None, 0)));
        while let Some(row) = pending.pop() {
            pending.extend(below(Some(row.index), row.depth + 1));
            rows.push(row);
        }
        rows
    }
}
