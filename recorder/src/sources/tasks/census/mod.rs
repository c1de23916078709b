//! Finding the processes that belong in the tree: a `scan` offers pids, and a `rule` judges them.

mod fresh;
mod pattern;
mod rule;
mod scan;
mod unseen;

use std::cmp::Reverse;
use std::time::Duration;

pub use self::rule::Rule;
use self::rule::Verdict;
use self::scan::{Scan, Stranger};
use super::Pid;
use super::cmdline::PATIENCE;
use super::kernel::{Stat, Unread, View};
use super::process::{Arrival, Process};
use super::round::Round;
use super::table::Table;
use crate::messages;

/// A process that comes to match within this long of its birth is counted from its birth.
const YOUTH_US: i64 = 3_000_000;

pub struct Census {
    pub rule: Rule,
    scan: Scan,
    threads: bool,
    began_us: i64,
    /// Those to be judged in this sample, the oldest last.
    candidates: Vec<Candidate>,
}

struct Candidate {
    pid: Pid,
    cpu_ns: Option<i64>,
    stat: Stat,
}

impl Candidate {
    fn read(round: &mut Round, pid: Pid) -> Result<Option<Self>, Unread> {
        let cpu_ns = round.kernel.cpu_ns(pid);
        let stat = round.kernel.glance(pid)?;
        // One that is being released may already be in its parent's totals.
        Ok((stat.state != b'X').then_some(Candidate { pid, cpu_ns, stat }))
    }
}

impl Census {
    pub fn new(rule: Rule, threads: bool, began_us: i64) -> Self {
        Census { rule, scan: Scan::default(), threads, began_us, candidates: Vec::new() }
    }

    /// Adds newcomers to the table, each with its first reading, and marks those that have left
    /// a cgroup as gone.
    pub fn take(&mut self, round: &mut Round, table: &mut Table) {
        if round.is_first() && unseen::may_hide_unnoticed(round, &self.rule) {
            round.totals.mark_processes_hidden(round.capture, round.now_us);
        }
        let has_seen_all = self.scan.choose(round, table, &mut self.rule);
        self.judge(round, table);
        let patience = if round.is_first() { PATIENCE } else { Duration::ZERO };
        self.rule.matches(patience, round.ids);
        self.judge(round, table);
        if has_seen_all && matches!(self.rule, Rule::Named(_) | Rule::Matching(_)) {
            round.totals.unidentified.write(round.capture, round.group, round.totals.entity);
        }
        if round.is_first() && self.rule.admits_strangers() && table.is_empty() {
            messages::note("found no such process yet: waiting for one to start");
        }
    }

    /// Judges the pids in `round.ids`, and the children of any that belongs.
    fn judge(&mut self, round: &mut Round, table: &mut Table) {
        while let Some(pid) = round.ids.pop() {
            if table.has(pid) {
                continue;
            }
            match Candidate::read(round, pid) {
                Ok(candidate) => self.candidates.extend(candidate),
                Err(fault) => self.check_if_hidden(round, table, pid, fault),
            }
        }
        self.candidates.sort_unstable_by_key(|each| Reverse((each.stat.start_ticks, each.pid)));
        while let Some(candidate) = self.candidates.pop() {
            if !table.has(candidate.pid) && self.admit(round, table, &candidate) {
                let strangers = self.scan.strangers.iter();
                let children = strangers.filter(|(_, stranger)| stranger.parent == candidate.pid);
                self.candidates
                    .extend(children.filter_map(|(&pid, _)| Candidate::read(round, pid).ok()?));
            }
        }
    }

    fn check_if_hidden(&self, round: &mut Round, table: &Table, pid: Pid, fault: Unread) {
        let is_new = self.scan.fresh.is_some_and(|fresh| fresh.contains(pid));
        if round.kernel.hidden_cpu_ns(pid, fault).is_some()
            && unseen::hidden_process_may_belong(round, table, &self.rule, pid, is_new)
        {
            round.totals.mark_processes_hidden(round.capture, round.now_us);
        }
    }

    fn admit(&mut self, round: &mut Round, table: &mut Table, candidate: &Candidate) -> bool {
        let &Candidate { pid, cpu_ns, stat } = candidate;
        let Stat { start_ticks, parent, .. } = stat;
        let known =
            self.scan.strangers.remove(&pid).filter(|known| known.start_ticks == start_ticks);
        let is_old = known.as_ref().map_or(round.is_first(), |known| known.is_old);
        let found_in = known.as_ref().map_or(round.number, |known| known.found_in);
        let verdict = self.rule.judge(round, table, pid, &stat, is_old);
        if let Verdict::Stranger | Verdict::Undecided = verdict {
            let (cpu_ns, judged_in) =
                (cpu_ns.filter(|_| verdict == Verdict::Stranger), round.number);
            let [own_us, reaped_us] =
                [stat.own, stat.children].map(|it| it.ticks().saturating_mul(round.facts.tick_us));
            let reaped_before_us =
                known.map(|known| known.reaped_us).or(is_old.then_some(reaped_us));
            round.totals.unidentified.add_reaped(reaped_us - reaped_before_us.unwrap_or(0));
            let total_us = own_us.saturating_add(reaped_us);
            let stranger = Stranger {
                start_ticks,
                parent,
                is_old,
                cpu_ns,
                judged_in,
                found_in,
                reaped_us,
                total_us,
            };
            self.scan.strangers.insert(pid, stranger);
            if found_in == round.number
                && !is_old
                && unseen::may_be_orphan_of_target(round, table, &self.rule, &stat)
            {
                round.totals.note_unattributed_orphan(round.capture, pid);
            }
            return false;
        }
        let (parent, is_root) = (table.find(parent), verdict == Verdict::Root);
        let parent_born_us = parent.and_then(|parent| parent.born_us);
        let born_us = match self.rule {
            Rule::Launched { born_us, .. } if is_root => Some(born_us),
            _ => (self.is_newborn(round, &stat, is_old, parent_born_us.is_some()))
                .then(|| round.birth_us(&stat, parent_born_us.unwrap_or(self.began_us))),
        };
        let parent = parent.map(|parent| parent.entity);
        let arrival = Arrival { pid, stat, parent, born_us, is_root };
        let mut process = Process::new(round, arrival, self.threads);
        process.sample(round, false);
        table.insert(process);
        if matches!(self.rule, Rule::Launched { .. })
            && round.facts.view == View::Foreign
            && let Some(own_pid) = round.kernel.own_pid(pid)
        {
            table.add_alias(own_pid, pid);
        }
        true
    }

    /// Whether all that a newcomer has used so far belongs in the recording.
    fn is_newborn(&self, round: &Round, stat: &Stat, is_old: bool, of_newborn: bool) -> bool {
        let since =
            |time_us: i64| round.start_us(stat).map(|us| us >= time_us - round.facts.tick_us);
        match self.rule {
            // The command gets under way before the first sample.
            Rule::Launched { .. } => !is_old || of_newborn || since(self.began_us) == Some(true),
            Rule::Pids(_) | Rule::All => !is_old,
            _ => !is_old && since(self.began_us.max(round.previous_us - YOUTH_US)) != Some(false),
        }
    }
}
