//! The rule by which `--process` and `--thread` choose tasks.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use indexmap::IndexSet;
use tachograph_schema::EntityId;
use tachograph_schema::catalogue::entity;

use super::measurements::Measurements;

/// A task that may match.
pub struct TaskCandidate<T> {
    pub item: T,
    pub id: Option<i64>,
    /// The first name is the one that is shown.
    pub names: Vec<String>,
}

impl Measurements {
    /// The processes that match a pid or a name, and their descendants. The error lists candidates,
    /// and follows the capture's name.
    pub fn select_processes(&self, wanted: &str) -> Result<BTreeSet<EntityId>> {
        let candidates = self.entities_of(entity::PROCESS).map(|process| TaskCandidate {
            item: process.id,
            id: process.attributes.int("pid"),
            names: vec![process.label(), process.name()],
        });
        let matched = matching_tasks("process", wanted, candidates.collect())?;
        Ok(self.with_descendants(BTreeSet::from_iter(matched)))
    }

    pub(super) fn with_descendants(&self, mut selected: BTreeSet<EntityId>) -> BTreeSet<EntityId> {
        // A parent has a lower id than its children, so one pass finds all descendants.
        for process in self.entities_of(entity::PROCESS) {
            if process.parent.is_some_and(|parent| selected.contains(&parent)) {
                selected.insert(process.id);
            }
        }
        selected
    }
}

/// Finds the tasks with that id or name, or failing those, the tasks whose name contains the text.
/// `kind` names the tasks in the error.
pub fn matching_tasks<T: Copy>(
    kind: &str,
    wanted: &str,
    candidates: Vec<TaskCandidate<T>>,
) -> Result<Vec<T>> {
    let id = wanted.parse::<i64>().ok();
    let those = |matches: &dyn Fn(&TaskCandidate<T>) -> bool| {
        Vec::from_iter(candidates.iter().filter(|it| matches(it)).map(|it| it.item))
    };
    let mut found =
        those(&|it| (id.is_some() && it.id == id) || it.names.iter().any(|name| name == wanted));
    if found.is_empty() && id.is_none() {
        found = those(&|it| it.names.iter().any(|name| name.contains(wanted)));
    }
    if found.is_empty() {
        bail!("has no {kind} {wanted} in the selected time: it has {}", list(wanted, candidates));
    }
    Ok(found)
}

/// Lists the candidates. If there are many, it lists those with the nearest ids or names.
fn list<T>(wanted: &str, mut candidates: Vec<TaskCandidate<T>>) -> String {
    const MAX_LISTED: usize = 10;
    let mut names: IndexSet<String> = match wanted.parse::<i64>() {
        Ok(wanted) => {
            candidates.sort_by_key(|it| it.id.map_or(u64::MAX, |id| id.abs_diff(wanted)));
            let with_id = |it: &TaskCandidate<T>| Some(format!("{} ({})", it.names[0], it.id?));
            candidates.iter().filter_map(with_id).collect()
        }
        Err(_) => candidates.iter().map(|it| it.names[0].clone()).collect(),
    };
    if names.len() > MAX_LISTED && wanted.parse::<i64>().is_err() {
        let wanted = wanted.to_lowercase();
        let similarity = |name: &String| strsim::jaro_winkler(&name.to_lowercase(), &wanted);
        names.sort_by_cached_key(|name| -(1e6 * similarity(name)) as i64);
    }
    let listed = Vec::from_iter(names.iter().take(MAX_LISTED).map(String::as_str)).join(", ");
    match names.len() {
        0 => "none".to_owned(),
        1..=MAX_LISTED => listed,
        count => format!("{listed} and {} more", count - MAX_LISTED),
    }
}
