//! Sums the time that Python threads were blocked by reason and by place in the source.

use std::cell::LazyCell;
use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::lock_holders::{LockHolder, LockHolders};
use super::places::Place;
use super::scope::Scope;
use crate::load::{Activity, SampledTime, StackId, StackTotal, WaitReason, seconds};

/// The search for a lock's holder is limited to this many of the longest waits.
const MAX_EXPLAINED: usize = 20;

/// The time that threads were blocked for one reason at one line.
#[derive(Clone, Debug, Serialize)]
pub struct WaitSite {
    pub reason: WaitReason,
    /// The innermost function outside Python's standard library, with its file and line.
    pub name: String,
    pub module: String,
    pub line: Option<u32>,
    /// The function of the standard library that it called, such as `Queue.get`.
    pub call: Option<String>,
    pub blocked_s: f64,
    pub samples: u64,
    /// The names of the threads, the one that was blocked longest first.
    pub threads: Vec<String>,
    /// For a wait on a lock, the code that probably held it.
    pub probable_holder: Option<LockHolder>,
}

type SiteKey = (WaitReason, Place);

#[derive(Default)]
struct SiteTotals {
    time: SampledTime,
    by_thread: IndexMap<usize, SampledTime>,
    stacks: IndexSet<StackId>,
}

/// Lists the sites with the longest waits first.
pub(super) fn wait_sites(scope: &Scope, totals: &[StackTotal]) -> Vec<WaitSite> {
    let table = &scope.stacks.table;
    let mut sites = IndexMap::<SiteKey, SiteTotals>::new();
    for total in totals {
        let Activity::Blocked(reason) = total.activity else { continue };
        let site = sites.entry((reason, Place::of(table, total.stack))).or_default();
        site.time += total.time;
        *site.by_thread.entry(total.thread).or_default() += total.time;
        site.stacks.insert(total.stack);
    }
    sites.sort_by_key(|_, site| Reverse(site.time.time));
    sites.values_mut().for_each(|site| site.by_thread.sort_by_key(|_, time| Reverse(time.time)));

    // Queues, events and joins wait on locks too, but they do so inside the standard library.
    let is_own_lock =
        |&(reason, place): &SiteKey| reason == WaitReason::Lock && place.call.is_none();
    let is_only_lock = sites.keys().filter(|key| is_own_lock(key)).count() == 1;
    let holders = LazyCell::new(|| LockHolders::new(scope.stacks, scope.recording.window.length()));
    let site = |(index, (&(reason, place), site)): (usize, (&SiteKey, &SiteTotals))| {
        let is_explained = is_own_lock(&(reason, place)) && index < MAX_EXPLAINED;
        let Place { frame: place, call } = place;
        let name = |&thread: &usize| scope.thread_name(&scope.stacks.threads[thread]);
        WaitSite {
            reason,
            name: table.function(place.function).name.to_string(),
            module: table.function(place.function).module.to_string(),
            line: place.line,
            call: call.map(|call| table.function(call).name.to_string()),
            blocked_s: seconds(site.time.time),
            samples: site.time.samples,
            threads: site.by_thread.keys().map(name).collect(),
            probable_holder: is_explained
                .then(|| holders.find(place, is_only_lock, |it| site.stacks.contains(&it)))
                .flatten(),
        }
    };
    sites.iter().enumerate().map(site).collect()
}
