//! Finds the processes that belong to the tree. The `scanner` selects candidate pids, and the
//! `membership` rule classifies them. This module also detects signs of processes that may belong
//! to the target but cannot be tracked.

mod membership;
mod scanner;

use std::cmp::Reverse;
use std::time::Duration;

pub use self::membership::MembershipRule;
use self::membership::TreeMembership;
use self::scanner::{NonMemberProcess, PidScanner};
use super::cmdline::CMDLINE_TIMEOUT;
use super::context::SampleContext;
use super::kernel::{ProcReadError, ProcfsKind, TaskStat};
use super::process::{DiscoveredProcess, TrackedProcess};
use super::table::ProcessTable;
use super::{Pid, ProcessTreeConfig};
use crate::messages;

/// A process that starts to match at no more than this age is counted from its birth.
const MAX_NEW_PROCESS_AGE_US: i64 = 3_000_000;
/// A new process is found within this many samples.
const MAX_DISCOVERY_SAMPLES: u64 = 2;

/// Adds the processes that match a [`MembershipRule`] to the table.
pub struct ProcessDiscovery {
    pub rule: MembershipRule,
    scanner: PidScanner,
    threads: bool,
    excluded: Vec<Pid>,
    start_us: i64,
    /// The processes to classify in this sample, with the oldest last.
    candidates: Vec<CandidateProcess>,
}

struct CandidateProcess {
    pid: Pid,
    cpu_ns: Option<i64>,
    stat: TaskStat,
}

impl CandidateProcess {
    fn read(context: &mut SampleContext, pid: Pid) -> Result<Option<Self>, ProcReadError> {
        let cpu_ns = context.kernel.cpu_ns(pid);
        let stat = context.kernel.read_stat_once(pid)?;
        // A process in state X is being released, and may already be in its parent's totals.
        Ok((stat.state != b'X').then_some(CandidateProcess { pid, cpu_ns, stat }))
    }
}

impl ProcessDiscovery {
    pub fn new(rule: MembershipRule, config: &ProcessTreeConfig, start_us: i64) -> Self {
        ProcessDiscovery {
            rule,
            scanner: PidScanner::default(),
            threads: config.threads,
            excluded: config.excluded.clone(),
            start_us,
            candidates: Vec::new(),
        }
    }

    /// Adds new members to the table, each with its first reading, and marks processes that have
    /// left the cgroup as gone.
    pub fn discover(&mut self, context: &mut SampleContext, table: &mut ProcessTable) {
        if context.is_first() && may_hide_members_undetected(context, &self.rule) {
            context.totals.mark_processes_hidden(context.capture, context.now_us);
        }
        let has_seen_all = self.scanner.select_candidates(context, table, &mut self.rule);
        if !context.ids.is_empty() {
            self.check_candidates(context, table);
        }
        let timeout = if context.is_first() { CMDLINE_TIMEOUT } else { Duration::ZERO };
        self.rule.collect_matches(timeout, context.ids);
        if !context.ids.is_empty() {
            self.check_candidates(context, table);
        }
        if has_seen_all
            && matches!(self.rule, MembershipRule::Named(_) | MembershipRule::Matching(_))
        {
            context.totals.unidentified.write(
                context.capture,
                context.group,
                context.totals.entity,
            );
        }
        if context.is_first() && self.rule.membership_can_change() && table.is_empty() {
            messages::note("found no such process yet: waiting for one to start");
        }
    }

    /// Classifies the pids in `context.ids`, and then the known children of each new member.
    fn check_candidates(&mut self, context: &mut SampleContext, table: &mut ProcessTable) {
        while let Some(pid) = context.ids.pop() {
            if table.has(pid) {
                continue;
            }
            match CandidateProcess::read(context, pid) {
                Ok(candidate) => self.candidates.extend(candidate),
                Err(error) => self.check_if_hidden(context, table, pid, error),
            }
        }
        self.candidates.sort_unstable_by_key(|each| Reverse((each.stat.start_ticks, each.pid)));
        while let Some(candidate) = self.candidates.pop() {
            if !table.has(candidate.pid) && self.add_if_member(context, table, &candidate) {
                let non_members = self.scanner.non_members.iter();
                let children =
                    non_members.filter(|(_, non_member)| non_member.parent == candidate.pid);
                self.candidates.extend(
                    children.filter_map(|(&pid, _)| CandidateProcess::read(context, pid).ok()?),
                );
            }
        }
    }

    #[cold]
    fn check_if_hidden(
        &self,
        context: &mut SampleContext,
        table: &ProcessTable,
        pid: Pid,
        error: ProcReadError,
    ) {
        let is_new = self.scanner.new_pids.is_some_and(|new_pids| new_pids.contains(pid));
        if context.kernel.hidden_cpu_ns(pid, error).is_some()
            && hidden_process_may_belong(context, table, &self.rule, pid, is_new)
        {
            context.totals.mark_processes_hidden(context.capture, context.now_us);
        }
    }

    #[cold]
    fn add_if_member(
        &mut self,
        context: &mut SampleContext,
        table: &mut ProcessTable,
        candidate: &CandidateProcess,
    ) -> bool {
        let &CandidateProcess { pid, cpu_ns, stat } = candidate;
        let TaskStat { start_ticks, parent, .. } = stat;
        let known = self
            .scanner
            .non_members
            .swap_remove(&pid)
            .filter(|known| known.start_ticks == start_ticks);
        let is_preexisting =
            known.as_ref().map_or(context.is_first(), |known| known.is_preexisting);
        let first_seen_sample =
            known.as_ref().map_or(context.sample_number, |known| known.first_seen_sample);
        let membership = if self.excluded.contains(&pid) {
            TreeMembership::NonMember
        } else {
            self.rule.classify(context, table, pid, &stat, is_preexisting)
        };
        if let TreeMembership::NonMember | TreeMembership::Undecided = membership {
            let (cpu_ns, last_checked_sample) =
                (cpu_ns.filter(|_| membership == TreeMembership::NonMember), context.sample_number);
            let [own_us, reaped_us] = [stat.own, stat.children]
                .map(|it| it.ticks().saturating_mul(context.procfs.tick_us));
            let reaped_before_us =
                known.map(|known| known.reaped_us).or(is_preexisting.then_some(reaped_us));
            context.totals.unidentified.add_reaped(reaped_us - reaped_before_us.unwrap_or(0));
            let total_us = own_us.saturating_add(reaped_us);
            let non_member = NonMemberProcess {
                start_ticks,
                parent,
                is_preexisting,
                cpu_ns,
                last_checked_sample,
                first_seen_sample,
                reaped_us,
                total_us,
            };
            self.scanner.non_members.insert(pid, non_member);
            if first_seen_sample == context.sample_number
                && !is_preexisting
                && may_be_orphan_of_target(context, table, &self.rule, &stat)
            {
                context.totals.record_unattributed_orphan(context.capture, pid);
            }
            return false;
        }
        let (parent, is_root) = (table.find(parent), membership == TreeMembership::Root);
        let parent_born_us = parent.and_then(|parent| parent.born_us);
        let born_us = match self.rule {
            MembershipRule::Launched { born_us, .. } if is_root => Some(born_us),
            _ => (self.counts_from_birth(context, &stat, is_preexisting, parent_born_us.is_some()))
                .then(|| context.birth_us(&stat, parent_born_us.unwrap_or(self.start_us))),
        };
        let parent = parent.map(|parent| parent.entity);
        let discovered = DiscoveredProcess { pid, stat, parent, born_us, is_root };
        let mut process = TrackedProcess::new(context, discovered, self.threads);
        process.sample(context, false);
        table.insert(process);
        if matches!(self.rule, MembershipRule::Launched { .. })
            && context.procfs.kind == ProcfsKind::ForeignNamespace
            && let Some(own_pid) = context.kernel.own_pid(pid)
        {
            table.add_alias(own_pid, pid);
        }
        true
    }

    /// Returns whether everything that a new member has used so far counts towards the recording.
    fn counts_from_birth(
        &self,
        context: &SampleContext,
        stat: &TaskStat,
        is_preexisting: bool,
        parent_counts_from_birth: bool,
    ) -> bool {
        let since =
            |time_us: i64| context.start_us(stat).map(|us| us >= time_us - context.procfs.tick_us);
        match self.rule {
            // The command starts running before the first sample.
            MembershipRule::Launched { .. } => {
                !is_preexisting || parent_counts_from_birth || since(self.start_us) == Some(true)
            }
            MembershipRule::Pids(_) | MembershipRule::All => !is_preexisting,
            _ => {
                !is_preexisting
                    && since(self.start_us.max(context.previous_us - MAX_NEW_PROCESS_AGE_US))
                        != Some(false)
            }
        }
    }
}

/// Returns whether `hidepid` could hide members without leaving any sign of them.
fn may_hide_members_undetected(context: &SampleContext, rule: &MembershipRule) -> bool {
    context.procfs.hides_processes
        && match rule {
            MembershipRule::All | MembershipRule::Named(_) | MembershipRule::Matching(_) => true,
            // A hidden process can be detected only through its CPU clock, which requires its pid.
            MembershipRule::Cgroup(_) => context.procfs.kind != ProcfsKind::OwnNamespace,
            MembershipRule::Launched { .. } | MembershipRule::Pids(_) => {
                !context.procfs.has_last_pid
            }
        }
}

/// Returns whether a process that `hidepid` hides may be a member. Its parent cannot be read, but
/// its session can.
fn hidden_process_may_belong(
    context: &mut SampleContext,
    table: &ProcessTable,
    rule: &MembershipRule,
    pid: Pid,
    is_new: bool,
) -> bool {
    match rule {
        MembershipRule::Launched { pid: command, .. } if pid == *command => true,
        MembershipRule::Launched { helpers, .. } if helpers.contains(&pid) => false,
        MembershipRule::Launched { .. } | MembershipRule::Pids(_) => {
            let session = context.kernel.session(pid).filter(|_| is_new);
            session.is_some_and(|session| table.iter().any(|it| it.stat().session == session))
        }
        _ => true,
    }
}

/// Returns whether a new non-member may be an orphan of the target. The signs are that it was
/// reparented, and that it shares a process group with a member that has just reaped a child.
fn may_be_orphan_of_target(
    context: &mut SampleContext,
    table: &ProcessTable,
    rule: &MembershipRule,
    stat: &TaskStat,
) -> bool {
    // The recorder adopts a launched command's orphans, and the other rules ignore ancestry.
    let selects_by_ancestry = matches!(
        rule,
        MembershipRule::Pids(_) | MembershipRule::Named(_) | MembershipRule::Matching(_)
    );
    if !selects_by_ancestry || context.procfs.kind == ProcfsKind::Simulated {
        return false;
    }
    let has_related_member = table.iter().any(|member| {
        member.last_reap_sample > 0
            && member.last_reap_sample + MAX_DISCOVERY_SAMPLES >= context.sample_number
            && (member.stat().group, member.stat().session) == (stat.group, stat.session)
            && member.stat().parent != stat.parent
    });
    let mut has_foreign_parent = || {
        context
            .kernel
            .read_stat_once(stat.parent)
            .is_ok_and(|parent| parent.session != stat.session)
    };
    has_related_member && (stat.parent == 1 || has_foreign_parent())
}
