//! Finding the processes that belong in the tree.

mod fresh;
mod pattern;
mod rule;

use std::collections::HashMap;
use std::time::Duration;

use self::fresh::Fresh;
pub use self::rule::Rule;
use self::rule::Verdict;
use super::Pid;
use super::cmdline::PATIENCE;
use super::kernel::{Stat, View};
use super::process::{Arrival, Life, Process};
use super::round::Round;
use super::table::Table;
use crate::messages;

/// How often every process is listed, for what no new pid announces: an exec, a move to another
/// cgroup, or a container whose `loadavg` is made up.
const LISTING_US: i64 = 1_000_000;
/// A process that comes to match within this long of its birth is counted from its birth.
const YOUTH_US: i64 = 3_000_000;

pub struct Census {
    pub rule: Rule,
    threads: bool,
    began_us: i64,
    pids: fresh::Counter,
    listing_us: i64,
    strangers: HashMap<Pid, Stranger>,
    /// Those to be judged in this sample, the oldest last.
    candidates: Vec<(Pid, Stat)>,
}

/// A process that has been judged not to belong.
struct Stranger {
    start_ticks: i64,
    parent: Pid,
    /// It was there before the recording.
    is_old: bool,
    cpu_ns: Option<i64>,
}

impl Census {
    pub fn new(rule: Rule, threads: bool, began_us: i64) -> Self {
        Census {
            rule,
            threads,
            began_us,
            pids: fresh::Counter::default(),
            listing_us: i64::MIN,
            strangers: HashMap::new(),
            candidates: Vec::new(),
        }
    }

    /// Adds newcomers to the table, each with its first reading, and marks those that have left
    /// a cgroup as gone.
    pub fn take(&mut self, round: &mut Round, table: &mut Table) {
        self.choose(round, table);
        self.judge(round, table);
        let patience = if round.is_first() { PATIENCE } else { Duration::ZERO };
        self.rule.matches(patience, round.ids);
        self.judge(round, table);
        if round.is_first() && self.rule.admits_strangers() && table.is_empty() {
            messages::note("found no such process yet: waiting for one to start");
        }
    }

    /// Leaves in `round.ids` the pids that are worth a look.
    fn choose(&mut self, round: &mut Round, table: &mut Table) {
        let fresh = self.pids.advance(round);
        let is_due = round.now_us >= self.listing_us || round.is_full;
        if is_due {
            let factor = if self.rule.admits_strangers() { 1 } else { 4 };
            self.listing_us = round.now_us + factor * LISTING_US;
        }
        round.ids.clear();
        if let Rule::Cgroup(cgroup) = &mut self.rule {
            if (is_due || !fresh.is_some_and(Fresh::is_empty)) && cgroup.list(round.ids).is_ok() {
                round.ids.sort_unstable();
                let running = table.iter_mut().filter(|process| process.life == Life::Running);
                for process in
                    running.filter(|process| round.ids.binary_search(&process.pid).is_err())
                {
                    process.life = Life::Gone;
                }
            }
        } else if let Some(pids) = fresh.and_then(Fresh::few).filter(|_| !is_due) {
            // Most are threads, or have gone already. Only a live process has a clock.
            round.ids.extend(pids.filter(|&pid| round.kernel.cpu_ns(pid).is_some()));
        } else if round.kernel.list(None, round.ids).is_ok() {
            round.ids.sort_unstable();
            self.strangers.retain(|pid, _| round.ids.binary_search(pid).is_ok());
            let may_match_now = is_due && self.rule.admits_strangers();
            round.ids.retain(|&pid| {
                let Some(stranger) = self.strangers.get(&pid) else { return true };
                round.facts.view == View::Folder
                    || fresh.is_some_and(|fresh| fresh.contains(pid))
                    || may_match_now
                        && round.kernel.cpu_ns(pid).is_none_or(|ns| Some(ns) != stranger.cpu_ns)
            });
            // /proc may hide a process from its listing and still answer for it.
            if round.is_first() {
                round.ids.extend(self.rule.named_pids());
            }
        }
    }

    /// Judges the pids in `round.ids`, and the children of any that belongs.
    fn judge(&mut self, round: &mut Round, table: &mut Table) {
        let glance = |round: &mut Round, pid| {
            // One that is being released may already be in its parent's totals.
            Some((pid, round.kernel.glance(pid).ok().filter(|stat| stat.state != b'X')?))
        };
        while let Some(pid) = round.ids.pop() {
            self.candidates.extend((!table.has(pid)).then(|| glance(round, pid)).flatten());
        }
        self.candidates
            .sort_unstable_by_key(|&(pid, stat)| std::cmp::Reverse((stat.start_ticks, pid)));
        while let Some((pid, stat)) = self.candidates.pop() {
            if !table.has(pid) && self.admit(round, table, pid, stat) {
                let children = self.strangers.iter().filter(|(_, stranger)| stranger.parent == pid);
                self.candidates.extend(children.filter_map(|(&child, _)| glance(round, child)));
            }
        }
    }

    fn admit(&mut self, round: &mut Round, table: &mut Table, pid: Pid, stat: Stat) -> bool {
        let known =
            self.strangers.remove(&pid).filter(|known| known.start_ticks == stat.start_ticks);
        let is_old = known.map_or(round.is_first(), |known| known.is_old);
        let verdict = self.rule.judge(round, table, pid, &stat, is_old);
        if let Verdict::Stranger | Verdict::Undecided = verdict {
            let cpu_ns = round.kernel.cpu_ns(pid).filter(|_| verdict == Verdict::Stranger);
            let (start_ticks, parent) = (stat.start_ticks, stat.parent);
            self.strangers.insert(pid, Stranger { start_ticks, parent, is_old, cpu_ns });
            return false;
        }
        let (parent, is_root) = (table.find(stat.parent), verdict == Verdict::Root);
        let parent_born_us = parent.and_then(|parent| parent.born_us);
        let born_us = match self.rule {
            Rule::Launched { born_us, .. } if is_root => Some(born_us),
            _ if parent_born_us.is_some() && !self.rule.admits_strangers()
                || self.is_newborn(round, &stat, is_old) =>
            {
                Some(round.birth_us(&stat, parent_born_us.unwrap_or(self.began_us)))
            }
            _ => None,
        };
        let parent = parent.map(|parent| parent.entity);
        let mut process =
            Process::new(round, Arrival { pid, stat, parent, born_us, is_root }, self.threads);
        process.sample(round, false);
        table.insert(process);
        true
    }

    /// Whether all that a newcomer has used so far belongs in the recording.
    fn is_newborn(&self, round: &Round, stat: &Stat, is_old: bool) -> bool {
        let since = |time_us: i64| {
            round.start_us(stat).map(|start_us| start_us >= time_us - round.facts.tick_us)
        };
        match self.rule {
            // The command gets under way before the first sample.
            Rule::Launched { .. } => !is_old || since(self.began_us) == Some(true),
            _ if self.rule.admits_strangers() => {
                !is_old && since(self.began_us.max(round.previous_us - YOUTH_US)) != Some(false)
            }
            _ => !is_old,
        }
    }
}
