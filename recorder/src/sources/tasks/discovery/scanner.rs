//! Selects the pids to check for membership in each sample.
//!
//! The kernel allocates pids in order, and `/proc/loadavg` shows the last one. Most samples
//! therefore try only the new pids, and need neither `children` files nor a listing of /proc.

use std::ops::RangeInclusive;

use indexmap::IndexMap;

use super::membership::MembershipRule;
use crate::sources::tasks::Pid;
use crate::sources::tasks::context::SampleContext;
use crate::sources::tasks::kernel::{CachedFd, ProcFile, ProcfsKind, last_pid};
use crate::sources::tasks::process::ProcessState;
use crate::sources::tasks::table::ProcessTable;

/// The interval between full listings of /proc, which catch any process that trying the new pids
/// has missed.
const LISTING_INTERVAL_US: i64 = 10_000_000;
/// The listing interval when a process can become a member through an exec or a move to another
/// cgroup, neither of which allocates a pid.
const FAST_LISTING_INTERVAL_US: i64 = 1_000_000;
/// With more new pids than this, listing /proc is cheaper than trying each of them.
const MAX_PROBES: Pid = 2048;

/// Selects candidate pids, and caches the processes that were found not to be members.
#[derive(Default)]
pub struct PidScanner {
    /// Unlike a hash table, this keeps its entries together, so spare capacity takes no memory.
    pub non_members: IndexMap<Pid, NonMemberProcess>,
    last_pid: LastPidTracker,
    /// The pids that were new in the last call of [`select_candidates`](Self::select_candidates),
    /// if known.
    pub new_pids: Option<NewPidRange>,
    next_listing_us: i64,
    /// Above this count most cached non-members have exited, so a listing is due to remove them.
    max_non_members: usize,
}

/// What is cached about a process that does not belong to the tree.
pub struct NonMemberProcess {
    pub start_ticks: i64,
    pub parent: Pid,
    /// Whether its usage so far must be left out if the process becomes a member.
    pub is_preexisting: bool,
    /// The CPU time just before the last check. A process must run to change its membership.
    pub cpu_ns: Option<i64>,
    pub last_checked_sample: u64,
    /// The number of the sample in which the process was first checked.
    pub first_seen_sample: u64,
    /// The CPU time of its reaped children at the last check. `total_us` adds its own CPU time.
    pub reaped_us: i64,
    pub total_us: i64,
}

impl PidScanner {
    /// Stores the pids to check in `context.ids`. Returns whether they include every process that
    /// has run.
    pub fn select_candidates(
        &mut self,
        context: &mut SampleContext,
        table: &mut ProcessTable,
        rule: &mut MembershipRule,
    ) -> bool {
        let new_pids = self.last_pid.advance(context);
        self.new_pids = new_pids;
        let can_change = rule.membership_can_change();
        let is_due = context.now_us >= self.next_listing_us
            || context.is_full_refresh
            || self.non_members.len() > self.max_non_members;
        if is_due {
            self.next_listing_us = context.now_us
                + if can_change { FAST_LISTING_INTERVAL_US } else { LISTING_INTERVAL_US };
        }
        context.ids.clear();
        if let MembershipRule::Cgroup(lister) = rule {
            if (is_due || !new_pids.is_some_and(NewPidRange::is_empty))
                && lister.list(context.ids).is_ok()
            {
                self.mark_unlisted_gone(context, table);
            }
        } else if let Some(pids) =
            new_pids.and_then(NewPidRange::range_if_small).filter(|_| !is_due)
        {
            // Most new pids are threads, or have exited already. Only a live process has a CPU
            // clock.
            let pids = pids.filter(|&pid| context.kernel.cpu_ns(pid).is_some());
            let was_just_checked = |pid: &Pid| {
                self.non_members
                    .get(pid)
                    .is_some_and(|known| known.last_checked_sample + 1 == context.sample_number)
            };
            context.ids.extend(pids.filter(|pid| can_change || !was_just_checked(pid)));
        } else if context.kernel.list(None, context.ids).is_ok() {
            self.skip_unchanged_non_members(context, can_change, is_due);
            // /proc may omit a process from its listing and still allow its files to be read.
            if context.is_first() {
                context.ids.extend(rule.named_pids(context.procfs.kind));
            }
        }
        is_due && can_change
    }

    /// Removes the non-members that cannot have changed from a full listing in `context.ids`.
    #[cold]
    fn skip_unchanged_non_members(
        &mut self,
        context: &mut SampleContext,
        can_change: bool,
        is_due: bool,
    ) {
        let new_pids = self.new_pids;
        context.ids.sort_unstable();
        self.non_members.retain(|pid, known| {
            let is_listed = context.ids.binary_search(pid).is_ok();
            if !is_listed {
                context.totals.unidentified.subtract_seen(known.total_us);
            }
            is_listed
        });
        self.reserve_non_members(context.ids.len());
        context.ids.retain(|&pid| {
            let Some(non_member) = self.non_members.get(&pid) else { return true };
            let may_be_reused = context.procfs.kind == ProcfsKind::Simulated
                || new_pids.is_some_and(|new_pids| new_pids.contains(pid));
            let mut ran =
                || context.kernel.cpu_ns(pid).is_none_or(|ns| Some(ns) != non_member.cpu_ns);
            // A new process may have been found between its fork and its exec.
            let is_new = !non_member.is_preexisting
                && non_member.first_seen_sample + 1 == context.sample_number;
            may_be_reused || can_change && (is_due || is_new) && ran()
        });
    }

    /// Reserves space in advance, so that the sampler does not allocate as unrelated processes
    /// start and exit.
    fn reserve_non_members(&mut self, processes: usize) {
        if self.max_non_members < processes + 32 {
            self.max_non_members = 2 * processes + 64;
            self.non_members.reserve(2 * self.max_non_members);
        }
    }

    /// Marks the processes that the cgroup no longer lists as gone. If one returns, it is treated
    /// as preexisting.
    #[cold]
    fn mark_unlisted_gone(&mut self, context: &mut SampleContext, table: &mut ProcessTable) {
        context.ids.sort_unstable();
        self.non_members.retain(|&pid, _| context.kernel.cpu_ns(pid).is_some());
        self.reserve_non_members(self.non_members.len());
        for process in table.iter_mut().filter(|process| process.state == ProcessState::Running) {
            if context.ids.binary_search(&process.pid).is_err() {
                process.state = ProcessState::Gone;
                let (start_ticks, last_checked_sample) =
                    (process.stat().start_ticks, context.sample_number);
                // A parent of 0 ensures that only the cgroup's listing can add the process again.
                let former_member = NonMemberProcess {
                    start_ticks,
                    parent: 0,
                    is_preexisting: true,
                    cpu_ns: None,
                    last_checked_sample,
                    first_seen_sample: last_checked_sample,
                    reaped_us: 0,
                    total_us: 0,
                };
                self.non_members.insert(process.pid, former_member);
            }
        }
    }
}

/// Follows the last allocated pid in `/proc/loadavg`.
#[derive(Default)]
struct LastPidTracker {
    file: CachedFd,
    /// The last allocated pid at each of the two previous samples.
    previous_last_pids: Option<[Pid; 2]>,
}

/// The pids greater than `after` and up to `last`. The range wraps around when the kernel's pids
/// do.
#[derive(Clone, Copy)]
pub struct NewPidRange {
    after: Pid,
    last: Pid,
}

impl LastPidTracker {
    /// Returns the recently allocated pids, or `None` if they cannot be known. Each pid is returned
    /// in two consecutive samples, because the kernel allocates a pid before /proc shows its task.
    fn advance(&mut self, context: &mut SampleContext) -> Option<NewPidRange> {
        if !context.procfs.has_last_pid {
            return None;
        }
        let last: Pid = context.kernel.parse(ProcFile::Loadavg, &mut self.file, last_pid).ok()?;
        let [after, previous] = self.previous_last_pids.unwrap_or([last; 2]);
        self.previous_last_pids = Some([previous, last]);
        Some(NewPidRange { after, last })
    }
}

impl NewPidRange {
    pub fn is_empty(self) -> bool {
        self.after == self.last
    }

    pub fn contains(self, pid: Pid) -> bool {
        match self.after <= self.last {
            true => self.after < pid && pid <= self.last,
            false => self.after < pid || pid <= self.last,
        }
    }

    /// Returns the pids as a range, unless there are too many or they wrap around.
    pub fn range_if_small(self) -> Option<RangeInclusive<Pid>> {
        (0..=MAX_PROBES).contains(&(self.last - self.after)).then(|| self.after + 1..=self.last)
    }
}
