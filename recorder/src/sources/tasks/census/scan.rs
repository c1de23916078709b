//! Which pids are worth a look in one sample.

use std::collections::HashMap;

use super::fresh::{self, Fresh};
use super::rule::Rule;
use crate::sources::tasks::Pid;
use crate::sources::tasks::kernel::View;
use crate::sources::tasks::process::Life;
use crate::sources::tasks::round::Round;
use crate::sources::tasks::table::Table;

/// How often every process is listed, in case trying the new pids has missed one.
const LISTING_US: i64 = 10_000_000;
/// The same where an exec or a move to another cgroup, which no new pid announces, makes a member.
const FOLLOWING_US: i64 = 1_000_000;

#[derive(Default)]
pub struct Scan {
    pub strangers: HashMap<Pid, Stranger>,
    pids: fresh::Counter,
    /// The pids that were new in the last call of [`choose`](Self::choose), if that is known.
    pub fresh: Option<Fresh>,
    next_listing_us: i64,
    /// With more strangers than this, most have exited, and a listing clears them out.
    crowd: usize,
}

/// A process that has been judged not to belong.
pub struct Stranger {
    pub start_ticks: i64,
    pub parent: Pid,
    /// What it has used so far is no news, should it ever join.
    pub is_old: bool,
    /// Its CPU time just before it was judged. It cannot have changed unless that has.
    pub cpu_ns: Option<i64>,
    pub judged_in: u64,
    /// The number of the sample in which it was first judged.
    pub found_in: u64,
    /// The CPU time of the children that it had reaped when it was last judged, and with its own.
    pub reaped_us: i64,
    pub total_us: i64,
}

impl Scan {
    /// Leaves those pids in `round.ids`. Returns whether they include every process that has run.
    pub fn choose(&mut self, round: &mut Round, table: &mut Table, rule: &mut Rule) -> bool {
        let fresh = self.pids.advance(round);
        self.fresh = fresh;
        let follows = rule.admits_strangers();
        let is_due = round.now_us >= self.next_listing_us
            || round.is_full
            || self.strangers.len() > self.crowd;
        if is_due {
            self.next_listing_us = round.now_us + if follows { FOLLOWING_US } else { LISTING_US };
        }
        round.ids.clear();
        if let Rule::Cgroup(members) = rule {
            if (is_due || !fresh.is_some_and(Fresh::is_empty)) && members.list(round.ids).is_ok() {
                self.dismiss_unlisted(round, table);
            }
        } else if let Some(pids) = fresh.and_then(Fresh::few).filter(|_| !is_due) {
            // Most are threads, or have gone already. Only a live process has a clock.
            let pids = pids.filter(|&pid| round.kernel.cpu_ns(pid).is_some());
            let is_just_judged = |pid: &Pid| {
                self.strangers.get(pid).is_some_and(|known| known.judged_in + 1 == round.number)
            };
            round.ids.extend(pids.filter(|pid| follows || !is_just_judged(pid)));
        } else if round.kernel.list(None, round.ids).is_ok() {
            self.pass_over_strangers(round, follows, is_due);
            // /proc may hide a process from its listing and still answer for it.
            if round.is_first() {
                round.ids.extend(rule.named_pids(round.facts.view));
            }
        }
        is_due && follows
    }

    /// Thins out a listing of every process.
    fn pass_over_strangers(&mut self, round: &mut Round, follows: bool, is_due: bool) {
        let fresh = self.fresh;
        round.ids.sort_unstable();
        for (_, gone) in self.strangers.extract_if(|pid, _| round.ids.binary_search(pid).is_err()) {
            round.totals.unidentified.subtract_seen(gone.total_us);
        }
        self.make_room(round.ids.len());
        round.ids.retain(|&pid| {
            let Some(stranger) = self.strangers.get(&pid) else { return true };
            let may_be_another =
                round.facts.view == View::Folder || fresh.is_some_and(|fresh| fresh.contains(pid));
            let mut ran = || round.kernel.cpu_ns(pid).is_none_or(|ns| Some(ns) != stranger.cpu_ns);
            // A new process may have been found between its fork and its exec.
            let is_new = !stranger.is_old && stranger.found_in + 1 == round.number;
            may_be_another || follows && (is_due || is_new) && ran()
        });
    }

    /// Sizes the map once, so that others' comings and goings allocate nothing.
    fn make_room(&mut self, processes: usize) {
        if self.crowd < processes + 32 {
            self.crowd = 2 * processes + 64;
            self.strangers.reserve(2 * self.crowd);
        }
    }

    /// Marks as gone the processes that a cgroup no longer lists. One that comes back is old.
    fn dismiss_unlisted(&mut self, round: &mut Round, table: &mut Table) {
        round.ids.sort_unstable();
        self.strangers.retain(|&pid, _| round.kernel.cpu_ns(pid).is_some());
        self.make_room(self.strangers.len());
        for process in table.iter_mut().filter(|process| process.life == Life::Running) {
            if round.ids.binary_search(&process.pid).is_err() {
                process.life = Life::Gone;
                let (start_ticks, judged_in) = (process.stat().start_ticks, round.number);
                // With no parent, only a listing can bring it back.
                let left = Stranger {
                    start_ticks,
                    parent: 0,
                    is_old: true,
                    cpu_ns: None,
                    judged_in,
                    found_in: judged_in,
                    reaped_us: 0,
                    total_us: 0,
                };
                self.strangers.insert(process.pid, left);
            }
        }
    }
}
