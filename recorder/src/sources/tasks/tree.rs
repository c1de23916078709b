//! Runs one sample of the whole process tree, in the order that counts all usage exactly once.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tachograph_schema::{Attributes, GroupId, Writer};

use super::accounting::{UsageCounter, UsageCounts};
use super::cgroup::{self, CgroupSampler, CpuQuotaSampler};
use super::cmdline::{CMDLINE_TIMEOUT, CmdlineReader};
use super::context::SampleContext;
use super::discovery::{MembershipRule, ProcessDiscovery};
use super::kernel::{Kernel, MountedProcfs, ProcfsInfo, ProcfsKind};
use super::process::{ProcessState, TrackedProcess, WaitResult};
use super::table::ProcessTable;
use super::totals::TreeTotals;
use super::waits::WaitSampler;
use super::{Pid, ProcessSelection, ProcessTreeConfig, ReapedChild};
use crate::os;
use crate::sources::schedule::JitteredTimer;
use crate::sources::{LiveProcess, Source};

/// The mean time between samples of wait reasons, unless they are asked for more often.
const DEFAULT_WAIT_PERIOD_US: i64 = 1_000_000;

/// The source that records the target's processes and threads.
pub struct ProcessTree {
    kernel: Box<dyn Kernel>,
    interval_us: i64,
    group: GroupId,
    table: ProcessTable,
    discovery: ProcessDiscovery,
    totals: TreeTotals,
    cmdlines: Option<CmdlineReader>,
    cgroup: Option<CgroupSampler>,
    quotas: Option<CpuQuotaSampler>,
    waits: Option<WaitSampler>,
    has_full_samples: bool,
    /// Whether the next sample must be a full one.
    is_at_boundary: bool,
    sample_count: u64,
    previous_us: i64,
    ids: Vec<Pid>,
}

impl ProcessTree {
    pub fn new(capture: &mut Writer, mut config: ProcessTreeConfig, now_us: i64) -> Result<Self> {
        let kernel = MountedProcfs::open(&config.procfs)
            .with_context(|| format!("cannot read {}", config.procfs.display()))?;
        if let ProcessSelection::Cgroup(path) = &mut config.scope {
            ensure!(
                kernel.procfs_info().kind != ProcfsKind::ForeignNamespace,
                "--cgroup needs this pid namespace's own /proc, and {} is another's",
                config.procfs.display()
            );
            *path = cgroup::locate(path)?;
        }
        let quotas = CpuQuotaSampler::new(&config.procfs, config.interval_us);
        Ok(ProcessTree {
            quotas,
            ..ProcessTree::with_kernel(Box::new(kernel), capture, config, os::random_u64(), now_us)?
        })
    }

    pub(super) fn with_kernel(
        mut kernel: Box<dyn Kernel>,
        capture: &mut Writer,
        config: ProcessTreeConfig,
        jitter_seed: u64,
        now_us: i64,
    ) -> Result<Self> {
        let rule = MembershipRule::new(&config, &mut *kernel)?;
        let cmdlines = config.cmdline.then(|| CmdlineReader::start(config.procfs.clone()));
        let group = capture.group("tasks", Some(config.interval_us));
        let start_us = match config.scope {
            ProcessSelection::Launched { born_us, .. } => born_us,
            _ => now_us,
        };
        let min_wait_period_us = if config.waits { 0 } else { DEFAULT_WAIT_PERIOD_US };
        let wait_period_us = config.interval_us.max(min_wait_period_us);
        let wait_timer = JitteredTimer::new(now_us, wait_period_us, jitter_seed);
        Ok(ProcessTree {
            interval_us: config.interval_us,
            group,
            table: ProcessTable::default(),
            discovery: ProcessDiscovery::new(rule, &config, start_us),
            totals: TreeTotals::new(capture, group, kernel.procfs_info(), config.threads, start_us),
            cmdlines: cmdlines.transpose().context("cannot start a thread")?,
            cgroup: match config.scope {
                ProcessSelection::Cgroup(folder) => {
                    Some(CgroupSampler::new(capture, group, folder))
                }
                _ => None,
            },
            quotas: None,
            waits: config
                .threads
                .then(|| WaitSampler::new(capture, &*kernel, wait_timer))
                .flatten(),
            has_full_samples: config.full_samples,
            is_at_boundary: false,
            sample_count: 0,
            previous_us: start_us,
            ids: Vec::new(),
            kernel,
        })
    }

    pub fn live_processes(&self) -> impl Iterator<Item = LiveProcess> {
        self.table.live().map(|process| LiveProcess {
            entity: process.entity,
            pid: process.pid,
            rss_kib: process.memory().rss_kib,
            size_kib: process.stat().size_kib,
            faults: process.stat().own.faults(),
        })
    }

    fn is_command(&self, own_pid: Pid) -> bool {
        matches!(self.discovery.rule, MembershipRule::Launched { pid, .. } if pid == own_pid)
    }

    /// Returns the recorder's pid, if the recorder reaps the tree's orphans.
    fn reaper(&self) -> Option<Pid> {
        self.kernel
            .procfs_info()
            .recorder
            .filter(|_| matches!(self.discovery.rule, MembershipRule::Launched { .. }))
    }

    /// Finds the table index of the child that `wait4` calls `own_pid`. An entry that has been
    /// reaped already belongs to an earlier process with the same pid.
    fn position_of_child(&self, own_pid: Pid) -> Option<usize> {
        let is_foreign = self.kernel.procfs_info().kind == ProcfsKind::ForeignNamespace;
        let pid = if is_foreign { self.table.resolve_alias(own_pid)? } else { own_pid };
        self.table.position(pid).filter(|&index| self.table[index].state != ProcessState::Reaped)
    }

    fn take_sample(&mut self, capture: &mut Writer, now_us: i64, is_last: bool) {
        self.record_cmdlines(capture, Duration::ZERO);
        if self.sample_count == 0 || now_us > self.previous_us {
            capture.sample(self.group, now_us);
        }
        self.sample_count += 1;
        let (procfs_info, reaper) = (self.kernel.procfs_info(), self.reaper());
        let context = &mut SampleContext {
            kernel: &mut *self.kernel,
            procfs: procfs_info,
            capture,
            group: self.group,
            totals: &mut self.totals,
            sample_number: self.sample_count,
            now_us,
            previous_us: std::mem::replace(&mut self.previous_us, now_us),
            is_full_refresh: is_last || procfs_info.kind == ProcfsKind::Simulated,
            is_full_sample: std::mem::take(&mut self.is_at_boundary) || self.has_full_samples,
            ids: &mut self.ids,
        };

        // Parents are read before their children. So if a child's time has reached its parent's
        // totals, the child is seen to be gone before those totals are counted.
        read_all(context, &mut self.table);
        retire_exited(
            context.capture,
            context.totals,
            &mut self.table,
            procfs_info,
            reaper,
            now_us,
        );
        self.discovery.discover(context, &mut self.table);
        retire_exited(
            context.capture,
            context.totals,
            &mut self.table,
            procfs_info,
            reaper,
            now_us,
        );
        account_reaped_children(context, &mut self.table);

        self.totals.write(capture, self.table.live().map(TrackedProcess::gauges), now_us);
        if let Some(cgroup) = &mut self.cgroup {
            cgroup.sample(capture, now_us);
        }
        if let Some(quotas) = &mut self.quotas {
            // A quota that applies to every process also applies to the recorder.
            let target = || match self.discovery.rule {
                MembershipRule::All => procfs_info.recorder,
                _ => (self.table.live().max_by_key(|it| it.accounting.own()[UsageCounter::Cpu]))
                    .map(|busiest| busiest.pid),
            };
            quotas.sample(capture, &mut *self.kernel, target, now_us, is_last);
        }
        if let Some(cmdlines) = &mut self.cmdlines {
            for process in self.table.iter_mut().filter(|process| process.wants_cmdline) {
                process.wants_cmdline = !cmdlines.request(process.pid, process.memory().live_tid);
            }
        }
    }

    fn sample_waits(&mut self, capture: &mut Writer, now_us: i64) {
        let Some(waits) = &mut self.waits else { return };
        waits.sample(capture, &mut *self.kernel, self.sample_count, now_us, |row| {
            self.table.iter_mut().for_each(|process| process.sample_waits(row));
        });
    }

    fn record_cmdlines(&mut self, capture: &mut Writer, timeout: Duration) {
        let Some(cmdlines) = &mut self.cmdlines else { return };
        cmdlines.collect(timeout, |pid, cmdline| {
            if let Some(process) = self.table.find(pid) {
                capture.update(process.entity, Attributes::new().with("cmdline", cmdline));
            }
        });
    }
}

impl Source for ProcessTree {
    fn interval_us(&self) -> Option<i64> {
        Some(self.interval_us)
    }

    fn sample(&mut self, capture: &mut Writer, now_us: i64) {
        self.take_sample(capture, now_us, false);
        // A command that has only just started shows nothing but its start-up.
        if self.sample_count == 1 && !matches!(self.discovery.rule, MembershipRule::Launched { .. })
        {
            self.sample_waits(capture, now_us);
        }
    }

    fn off_schedule_due_us(&self) -> Option<i64> {
        self.waits.as_ref().map(WaitSampler::due_us)
    }

    fn sample_off_schedule(&mut self, capture: &mut Writer, now_us: i64) {
        self.sample_waits(capture, now_us);
    }

    fn finish(&mut self, capture: &mut Writer, now_us: i64) {
        self.take_sample(capture, now_us, true);
        if self.table.iter().any(|process| process.state == ProcessState::Unknown) {
            self.take_sample(capture, now_us, true);
        }
        self.record_cmdlines(capture, CMDLINE_TIMEOUT);
    }

    fn tracks_target(&self) -> bool {
        true
    }

    fn on_phase_boundary(&mut self) {
        self.is_at_boundary = true;
    }

    fn list_live_processes(&self, processes: &mut Vec<LiveProcess>) {
        processes.extend(self.live_processes());
    }

    /// Returns whether every process that was selected by pid has exited.
    fn has_target_exited(&self) -> bool {
        matches!(self.discovery.rule, MembershipRule::Pids(_))
            && self.sample_count > 0
            && !self.table.live().any(|process| process.is_root)
    }

    /// Reads the last values of an exited child of the recorder, while it is still a zombie. The
    /// command's exit triggers a full sample, whereas an orphan's reads only that orphan.
    fn before_reap(&mut self, capture: &mut Writer, pid: Pid, now_us: i64) {
        if self.sample_count == 0 || self.is_command(pid) {
            self.is_at_boundary = true;
            self.take_sample(capture, now_us, false);
        } else if let Some(index) = self.position_of_child(pid) {
            self.table[index].read_before_reap(&mut *self.kernel);
        }
    }

    /// Stores the result of `wait4` for the child that was passed to
    /// [`before_reap`](Self::before_reap).
    fn after_reap(&mut self, capture: &mut Writer, reaped: ReapedChild, now_us: i64) {
        let used = UsageCounts::from(reaped.usage);
        self.totals.add_reaped_peak(reaped.usage.peak_rss_kib);
        match self.position_of_child(reaped.pid) {
            Some(index) => {
                let result = WaitResult { exit: reaped.exit, used, time_us: now_us };
                self.table[index].mark_reaped(result);
            }
            // An orphan that was never sampled gets no entity.
            None => self.totals.add(used),
        }
        // The row of the command's last sample is still open, so its total can go there.
        if self.is_command(reaped.pid) {
            let (procfs_info, reaper) = (self.kernel.procfs_info(), self.reaper());
            retire_exited(capture, &mut self.totals, &mut self.table, procfs_info, reaper, now_us);
            self.totals.write(capture, self.table.live().map(TrackedProcess::gauges), now_us);
        }
    }
}

fn read_all(context: &mut SampleContext, table: &mut ProcessTable) {
    let mut any_exited = false;
    for index in 0..table.len() {
        let is_zombie = table[index].state == ProcessState::Zombie;
        let parent = (any_exited || is_zombie).then(|| table.find(table[index].stat().parent));
        // An orphan must be read to learn its new parent. A zombie keeps its CPU clock for a moment
        // after its time has reached its parent, so the clock does not prove that it is unreaped.
        let must_read = parent.flatten().is_some_and(|parent| {
            parent.state != ProcessState::Running
                || is_zombie && parent.last_reap_sample == context.sample_number
        });
        table[index].sample(context, must_read);
        any_exited |= table[index].state != ProcessState::Running;
    }
}

/// Ends the processes that have exited, and registers those that are gone with their parents.
/// Children are handled first, because a parent that is also gone passes on their usage with its
/// own.
fn retire_exited(
    capture: &mut Writer,
    totals: &mut TreeTotals,
    table: &mut ProcessTable,
    procfs_info: ProcfsInfo,
    reaper: Option<Pid>,
    now_us: i64,
) {
    let mut any_gone = false;
    for index in (0..table.len()).rev() {
        let process = &mut table[index];
        match process.state {
            ProcessState::Zombie if Some(process.stat().parent) != reaper => {
                process.end(capture, None, now_us);
            }
            ProcessState::Reaped => {
                process.end_reaped(capture, totals, procfs_info.tick_us);
                (process.state, any_gone) = (ProcessState::Gone, true);
            }
            ProcessState::Gone => {
                any_gone = true;
                process.end(capture, None, now_us);
                let (parent, accounted) = (process.stat().parent, process.accounting.accounted());
                let parent = table.find_mut(parent);
                match parent {
                    Some(parent) if parent.stat().ignores_sigchld => {}
                    Some(parent) => parent.accounting.child_reaped(accounted),
                    None => totals.unidentified.subtract_seen(accounted[UsageCounter::Cpu]),
                }
            }
            _ => {}
        }
    }
    if any_gone {
        table.remove_gone();
    }
}

/// Counts the usage of reaped children that no sample saw. A process with a descendant whose state
/// is unknown is left for the next sample.
fn account_reaped_children(context: &mut SampleContext, table: &mut ProcessTable) {
    for index in (0..table.len()).rev() {
        let process = &mut table[index];
        let is_deferred = std::mem::take(&mut process.has_unknown_descendant);
        if !is_deferred {
            process.count_unsampled_children(context);
        }
        let parent = process.stat().parent;
        if (is_deferred || process.state == ProcessState::Unknown)
            && let Some(parent) = table.find_mut(parent)
        {
            parent.has_unknown_descendant = true;
        }
    }
}
