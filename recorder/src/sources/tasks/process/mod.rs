//! Samples one process. Its files are read only if its CPU clock has advanced or a periodic refresh
//! is due.

mod children;
mod dma_buf;
mod memory;
mod open_files;
mod reaped;
mod stat_schedule;
mod storage;
mod thread;
mod threads;

use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{Attributes, EntityId, SeriesId, Writer};

use self::children::ReapedChildren;
use self::memory::ProcessMemorySampler;
use self::open_files::ProcessOpenFiles;
pub use self::reaped::WaitResult;
use self::reaped::ZombieReading;
use self::storage::ProcessIo;
use self::threads::ThreadSampler;
use super::accounting::{ChildAccounting, PerUsageCounter, UsageCounter, UsageCounts};
use super::context::SampleContext;
use super::kernel::{CachedFd, ProcFile, ProcReadError, ProcfsKind, TaskStat};
use super::totals::ProcessGauges;
use super::waits::WaitRow;
use super::{ChildExit, Pid};
use crate::sources::schedule::next_deadline;

/// The interval for reading an idle process, which can still lose pages or be reparented.
const IDLE_REFRESH_US: i64 = 2_000_000;
/// The interval for reading all of a process's files, and every thread's CPU time.
const FULL_REFRESH_US: i64 = 30_000_000;

/// What the last sample learned about whether a process is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessState {
    Running,
    /// The process has exited, and its parent has not yet reaped it.
    Zombie,
    /// The process could not be read in this sample, so its parent may or may not have reaped it.
    Unknown,
    /// The recorder has reaped the process, and the next sample will record its end.
    Reaped,
    Gone,
}

/// What discovery knows about a process that joins the tree.
pub struct DiscoveredProcess {
    pub pid: Pid,
    pub stat: TaskStat,
    pub parent: Option<EntityId>,
    /// The start time, if the process started during the recording.
    pub born_us: Option<i64>,
    pub is_root: bool,
}

/// A member of the tree, with its series and its last readings.
pub struct TrackedProcess {
    pub pid: Pid,
    pub entity: EntityId,
    pub born_us: Option<i64>,
    pub is_root: bool,
    pub state: ProcessState,
    pub accounting: ChildAccounting,
    /// Whether the command line has changed or has not been requested yet.
    pub wants_cmdline: bool,
    /// The number of the last sample in which the process had reaped a child, or 0.
    pub last_reap_sample: u64,
    /// Whether this sample failed to read a descendant of the process.
    pub has_unknown_descendant: bool,
    stat: TaskStat,
    stat_file: CachedFd,
    /// The CPU time at the last reading, or `None` before the first.
    cpu_ns: Option<i64>,
    /// The CPU time that the process had used before it was recorded.
    baseline_us: i64,
    has_ended: bool,
    was_absent: bool,
    /// The number of consecutive readings in which a vanished child's CPU time had not arrived.
    overdue_readings: u8,
    refresh_us: i64,
    full_refresh_us: i64,
    last_reading: Option<Box<ZombieReading>>,
    wait_result: Option<Box<WaitResult>>,
    reaped_children: Option<Box<ReapedChildren>>,
    memory: ProcessMemorySampler,
    open_files: ProcessOpenFiles,
    storage: ProcessIo,
    threads: Option<ThreadSampler>,
    counters: PerUsageCounter<SeriesId>,
    thread_count: SeriesId,
}

impl TrackedProcess {
    pub fn new(context: &mut SampleContext, discovered: DiscoveredProcess, threads: bool) -> Self {
        let DiscoveredProcess { pid, stat, parent, born_us, is_root } = discovered;
        let mut attributes = Attributes::new()
            .with("pid", i64::from(pid))
            .with("ppid", i64::from(stat.parent))
            .with("name", &*stat.name);
        if is_root {
            attributes.set("root", 1);
        }
        let (capture, group) = (&mut *context.capture, context.group);
        let entity = capture.declare_entity(entity::PROCESS, parent, born_us, attributes);
        TrackedProcess {
            pid,
            entity,
            born_us,
            is_root,
            state: ProcessState::Running,
            accounting: ChildAccounting::default(),
            wants_cmdline: !stat.is_kernel_thread,
            last_reap_sample: 0,
            has_unknown_descendant: false,
            stat,
            stat_file: CachedFd::default(),
            cpu_ns: None,
            baseline_us: 0,
            has_ended: false,
            was_absent: false,
            overdue_readings: 0,
            refresh_us: 0,
            full_refresh_us: 0,
            last_reading: None,
            wait_result: None,
            reaped_children: None,
            counters: PerUsageCounter::declare(capture, group, entity),
            memory: ProcessMemorySampler::new(capture, group, entity, pid),
            open_files: ProcessOpenFiles::new(capture, group, entity),
            storage: ProcessIo::new(born_us.is_some()),
            threads: threads.then(|| ThreadSampler::new(pid, entity, born_us)),
            thread_count: capture.declare_series(group, entity, metric::THREADS),
        }
    }

    /// Returns the last reading of `stat`.
    pub fn stat(&self) -> &TaskStat {
        &self.stat
    }

    pub fn memory(&self) -> &ProcessMemorySampler {
        &self.memory
    }

    pub fn gauges(&self) -> ProcessGauges {
        // An exiting process refuses reads of `io`, which says nothing about other processes.
        let io_read_result = self.storage.state().filter(|it| it.is_ok() || !self.stat.is_exiting);
        ProcessGauges {
            rss_kib: self.memory.rss_kib,
            swap_kib: self.memory.swap_kib,
            io_read_result,
            open_files_error: self.open_files.error().filter(|_| !self.stat.is_exiting),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Reads whatever may have changed. `must_read` forces a reading even if the process has not
    /// run.
    pub fn sample(&mut self, context: &mut SampleContext, must_read: bool) {
        self.sample_usage(context, must_read);
        // An exiting process has closed its descriptors, unless only its main thread has exited.
        let is_exiting =
            (self.stat.is_exiting || self.stat.is_dead()) && self.memory.live_tid == self.pid;
        if self.open_files.is_due(context)
            && self.state == ProcessState::Running
            && !is_exiting
            && !self.stat.is_kernel_thread
        {
            self.open_files.sample(context, self.pid, self.memory.live_tid);
        }
    }

    /// Reads what the process's threads are blocked on.
    pub fn sample_waits(&mut self, row: &mut WaitRow) {
        let Some(threads) = &mut self.threads else { return };
        if self.stat.is_restricted {
            row.mark_denied();
        }
        threads.sample_waits(row, !self.stat.is_restricted);
    }

    fn sample_usage(&mut self, context: &mut SampleContext, must_read: bool) {
        if self.state == ProcessState::Reaped {
            return self.record_last_reading(context);
        }
        let clock_ns = context.kernel.cpu_ns(self.pid);
        let is_full_refresh = context.is_full_refresh || context.now_us >= self.full_refresh_us;
        let is_idle =
            clock_ns.is_some() && clock_ns == self.cpu_ns && self.state != ProcessState::Unknown;
        let has_unread_threads = self.threads.as_ref().is_some_and(ThreadSampler::is_behind);
        if is_idle
            && !(is_full_refresh || must_read || has_unread_threads)
            && context.now_us < self.refresh_us
        {
            return;
        }
        // `io` is read before `stat`, which shows whether `io` includes a newly reaped child.
        let io = (!is_idle || is_full_refresh).then(|| self.storage.read(context.kernel, self.pid));
        let Some(stat) = self.read_stat(context) else { return };
        let before = std::mem::replace(&mut self.stat, stat);
        self.record_exec(context, &before);

        if stat.children != before.children {
            self.last_reap_sample = context.sample_number;
        }
        let cpu_ns = self.cpu_time_ns(context, clock_ns);
        let ran = self.cpu_ns != Some(cpu_ns) || stat.threads != before.threads;
        if ran || is_full_refresh && clock_ns.is_none() {
            self.open_files.mark_ran();
        }
        if let Some(threads) = &mut self.threads
            && (ran || is_full_refresh || has_unread_threads)
        {
            threads.sample(context, cpu_ns, &stat, is_full_refresh);
        }
        if let Some(io) = io {
            self.storage.account(context, self.pid, io, &stat, &mut self.accounting);
        }
        self.account(context, cpu_ns);
        self.check_children_are_counted(context);

        if !stat.is_zombie() {
            let memory_changed =
                (stat.rss_pages, stat.own.faults()) != (before.rss_pages, before.own.faults());
            if memory_changed || is_full_refresh || stat.is_dead() || self.memory.rss_kib.is_none()
            {
                self.memory.sample(context, self.pid, &stat);
            }
            context.capture.set(self.thread_count, stat.threads - i64::from(stat.is_dead()));
        }
        self.refresh_us = self.next_period_start_us(context.now_us, IDLE_REFRESH_US);
        if is_full_refresh {
            self.full_refresh_us = self.next_period_start_us(context.now_us, FULL_REFRESH_US);
        }
        // A kernel thread has no memory and keeps its parent, so nothing changes unless it runs.
        if stat.is_kernel_thread {
            (self.refresh_us, self.full_refresh_us) = (i64::MAX, i64::MAX);
        }
    }

    /// Ends the entities of the process and its threads. A zombie stays in the table until it is
    /// reaped.
    #[cold]
    pub fn end(&mut self, capture: &mut Writer, exit: Option<ChildExit>, now_us: i64) {
        if std::mem::replace(&mut self.has_ended, true) {
            return;
        }
        if let Some(exit) = exit.or_else(|| self.exit_of_zombie()) {
            let (name, value) = match exit {
                ChildExit::Code(code) => ("exit_code", code),
                ChildExit::Signal(signal) => ("signal", signal),
            };
            capture.update(self.entity, Attributes::new().with(name, i64::from(value)));
        }
        if let Some(threads) = self.threads.take() {
            threads.end(capture, now_us);
        }
        self.end_reaped_children(capture, now_us);
        capture.end(self.entity, now_us);
    }

    /// Records the usage of reaped children that no sample has counted, and adds it to the totals.
    pub fn count_unsampled_children(&mut self, context: &mut SampleContext) {
        let delta = self.accounting.count_unsampled_children();
        if delta == UsageCounts::default() {
            return;
        }
        context.totals.add(delta);
        let since_us = context.previous_us.max(self.born_us.unwrap_or(i64::MIN));
        let declare = || Box::new(ReapedChildren::new(context, self.entity, since_us));
        let children = self.reaped_children.get_or_insert_with(declare);
        children.add(context.capture, delta, self.storage.state() == Some(Ok(())));
        // A zombie is ended before the children that it reaped last are counted.
        if self.has_ended {
            self.end_reaped_children(context.capture, context.now_us);
        }
    }

    fn end_reaped_children(&mut self, capture: &mut Writer, now_us: i64) {
        if let Some(children) = self.reaped_children.take() {
            children.end(capture, now_us);
        }
    }

    /// Returns the CPU time from the process's clock, or from its ticks if there is no clock.
    fn cpu_time_ns(&self, context: &SampleContext, clock_ns: Option<i64>) -> i64 {
        clock_ns.unwrap_or(self.stat.own.ticks().saturating_mul(context.procfs.tick_us * 1000))
    }

    /// Updates `state`, and returns the new `stat` if it is valid for this process.
    fn read_stat(&mut self, context: &mut SampleContext) -> Option<TaskStat> {
        let is_simulated = context.procfs.kind == ProcfsKind::Simulated;
        let read = context.kernel.stat(ProcFile::Process(self.pid, "stat"), &mut self.stat_file);
        let was_absent = std::mem::take(&mut self.was_absent);
        if let Err(error) = read
            && let Some(cpu_ns) = context.kernel.hidden_cpu_ns(self.pid, error)
            && self.cpu_ns.is_some_and(|before| before <= cpu_ns)
        {
            self.sample_hidden(context, cpu_ns);
            return None;
        }
        self.state = match read {
            Ok(stat) if stat.start_ticks != self.stat.start_ticks => ProcessState::Gone,
            Ok(stat) if stat.state != b'X' && (stat.threads > 0 || is_simulated) => {
                self.state =
                    if stat.is_zombie() { ProcessState::Zombie } else { ProcessState::Running };
                return Some(stat);
            }
            Err(ProcReadError::Absent) if !is_simulated => ProcessState::Gone,
            // The kernel is releasing the process, or only its old main thread after an exec. In a
            // simulated /proc, the file may be absent between two renames.
            Ok(_) | Err(ProcReadError::Absent) => {
                self.was_absent = true;
                if was_absent { ProcessState::Gone } else { ProcessState::Unknown }
            }
            Err(error) => {
                self.counters.gap(context.capture, &UsageCounter::FROM_STAT, error.reason());
                ProcessState::Unknown
            }
        };
        None
    }

    /// Samples only the CPU clock of a process that `hidepid` has hidden since it was discovered.
    #[cold]
    fn sample_hidden(&mut self, context: &mut SampleContext, cpu_ns: i64) {
        if self.state == ProcessState::Unknown {
            self.state = ProcessState::Running;
        }
        context.totals.mark_processes_hidden(context.capture, context.now_us);
        self.account(context, cpu_ns);
        self.memory.record_gap(context.capture, "hidden by hidepid");
        self.refresh_us = self.next_period_start_us(context.now_us, IDLE_REFRESH_US);
    }

    fn record_exec(&mut self, context: &mut SampleContext, before: &TaskStat) {
        // Kernel worker threads are renamed for each piece of work, which is not an exec.
        if self.stat.is_kernel_thread {
            return;
        }
        let renamed = self.stat.name != before.name;
        self.wants_cmdline |= renamed || self.stat.stack != before.stack;
        if renamed {
            let name = Attributes::new().with("name", &*self.stat.name);
            context.capture.update(self.entity, name.clone());
            let names = name.with("previous_name", &*before.name);
            context.capture.event(context.now_us, "exec", Some(self.entity), names);
        }
    }

    fn account(&mut self, context: &mut SampleContext, cpu_ns: i64) {
        let mut own = UsageCounts::from_stat(self.stat.own, context.procfs.tick_us);
        let children = UsageCounts::from_stat(self.stat.children, context.procfs.tick_us);
        own[UsageCounter::Cpu] = cpu_ns / 1000;
        if self.cpu_ns.replace(cpu_ns).is_none() && self.born_us.is_none() {
            self.baseline_us = own[UsageCounter::Cpu];
            self.accounting.start_from(own, children);
        }
        // The threads were read after the process's clock, and may have run in between.
        if let Some(threads) = &self.threads {
            let by_threads = self.baseline_us.saturating_add(threads.counted_us());
            own[UsageCounter::Cpu] = own[UsageCounter::Cpu].max(by_threads);
        }
        context.totals.add(self.accounting.update(own, children));

        self.counters.set(context.capture, &UsageCounter::FROM_STAT, self.accounting.own());
        match self.storage.state() {
            Some(Ok(())) => {
                self.counters.set(context.capture, &UsageCounter::FROM_IO, self.accounting.own())
            }
            Some(Err(error)) => {
                self.counters.gap(context.capture, &UsageCounter::FROM_IO, error.reason())
            }
            None => {}
        }
    }

    /// Marks the totals as a lower bound if the kernel discards the usage of this process's
    /// children. It does so when the parent ignores SIGCHLD, and under `SA_NOCLDWAIT`, whose only
    /// sign is that the children's time never arrives.
    fn check_children_are_counted(&mut self, context: &mut SampleContext) {
        // User and system time are each rounded down to a tick.
        let is_overdue = self.accounting.pending_children_us() > 2 * context.procfs.tick_us;
        self.overdue_readings =
            if is_overdue { self.overdue_readings.saturating_add(1) } else { 0 };
        if self.stat.ignores_sigchld && !self.stat.is_kernel_thread {
            let reason = "a process ignores SIGCHLD, so its children count only as far as sampled";
            context.totals.mark_lower_bound(context.capture, reason);
        } else if self.overdue_readings > 2 {
            context.totals.mark_lower_bound(context.capture, CHILD_TIME_LOST);
        }
    }

    fn exit_of_zombie(&self) -> Option<ChildExit> {
        // The kernel shows the exit status to whoever may read `io`, and 0 to everyone else.
        let may_read_status = self.storage.state() == Some(Ok(()));
        let status = self.stat.wait_status.filter(|&status| status != 0 || may_read_status)?;
        self.stat.is_zombie().then(|| match libc::WTERMSIG(status) {
            0 => ChildExit::Code(libc::WEXITSTATUS(status)),
            signal => ChildExit::Signal(signal),
        })
    }

    /// Returns the start of the next period. Periods are offset by pid, so that processes are not
    /// all refreshed in the same sample.
    fn next_period_start_us(&self, now_us: i64, period_us: i64) -> i64 {
        let offset_us = i64::from(self.pid % 16) * period_us / 16;
        next_deadline(-offset_us, period_us, now_us)
    }
}

pub const CHILD_TIME_LOST: &str =
    "a child's time never reached its parent, so it counts only as far as sampled";
