//! Tasks of one name taken together, as the hundred compilers of a build are. Ids differ from run
//! to run, but names last.

use indexmap::IndexMap;
use serde::Serialize;

use super::tasks::{Process, Thread};
use crate::analysis::figures::tidy;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Group {
    pub count: usize,
    pub cpu_s: Option<f64>,
    /// The largest among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_rss_bytes: Option<i64>,
    /// Only a group of one process has it.
    #[serde(skip)]
    pub pid: Option<i64>,
}

impl Group {
    pub fn join(self, other: Group) -> Group {
        Group {
            count: self.count + other.count,
            cpu_s: self.cpu_s.into_iter().chain(other.cpu_s).reduce(|a, b| tidy(a + b)),
            peak_rss_bytes: self.peak_rss_bytes.max(other.peak_rss_bytes),
            pid: None,
        }
    }
}

pub fn programs(processes: &[Process]) -> IndexMap<&str, Group> {
    by_name(processes.iter().map(|&Process { ref name, pid, cpu_s, peak_rss_bytes, .. }| {
        (name.as_str(), Group { count: 1, cpu_s, peak_rss_bytes, pid })
    }))
}

pub fn threads(processes: &[Process]) -> IndexMap<&str, Group> {
    let alone = |thread: &Thread| Group { count: 1, cpu_s: thread.cpu_s, ..Group::default() };
    let threads = processes.iter().flat_map(|process| &process.threads);
    by_name(threads.map(|thread| (thread.name.as_str(), alone(thread))))
}

fn by_name<'a>(tasks: impl Iterator<Item = (&'a str, Group)>) -> IndexMap<&'a str, Group> {
    let mut groups = IndexMap::<&str, Group>::new();
    for (name, task) in tasks {
        groups.entry(name).and_modify(|group| *group = group.join(task)).or_insert(task);
    }
    groups
}
