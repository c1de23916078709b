//! One process: it is read only if its CPU clock has moved, and now and then besides.

mod memory;
mod reaped;
mod storage;
mod thread;
mod threads;

use tachograph_schema::{Attributes, EntityId, SeriesId, Writer};

use self::memory::Memory;
use self::reaped::LastReading;
pub use self::reaped::WaitResult;
use self::storage::Storage;
use self::threads::Threads;
use super::kernel::{Held, ProcFile, Stat, Unread, View};
use super::ledger::{Counter, Counts, Each, Ledger};
use super::round::Round;
use super::{ChildExit, Pid};
use crate::sources::schedule::next_deadline;

/// A process that doesn't run can still lose pages, or its parent.
const IDLE_REFRESH_US: i64 = 2_000_000;
/// A thread that doesn't run can still be renamed.
const FULL_REFRESH_US: i64 = 30_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Running,
    /// It has exited, and its parent has yet to reap it.
    Zombie,
    /// It could not be read this time, so its parent may or may not have reaped it.
    Unsure,
    /// The recorder has reaped it, and the next sample will record its end.
    Reaped,
    Gone,
}

/// How a process comes into the tree.
pub struct Arrival {
    pub pid: Pid,
    pub stat: Stat,
    pub parent: Option<EntityId>,
    /// If it was born during the recording.
    pub born_us: Option<i64>,
    pub is_root: bool,
}

pub struct Process {
    pub pid: Pid,
    pub entity: EntityId,
    pub born_us: Option<i64>,
    pub is_root: bool,
    pub life: Life,
    pub ledger: Ledger,
    /// Its command line has yet to be asked for, or has changed.
    pub wants_cmdline: bool,
    /// The number of the last sample that found it to have reaped a child, or 0.
    pub reaped_child_in: u64,
    /// Whether this sample failed to read one of its descendants.
    pub has_unsure_descendant: bool,
    stat: Stat,
    stat_file: Held,
    /// Its CPU time at the last reading, if there has been one.
    cpu_ns: Option<i64>,
    /// Its CPU time when the recording met it.
    baseline_us: i64,
    has_ended: bool,
    was_absent: bool,
    /// Readings in a row that lacked the time of a child that has left.
    overdue_readings: u8,
    refresh_us: i64,
    full_refresh_us: i64,
    last_reading: Option<Box<LastReading>>,
    wait_result: Option<Box<WaitResult>>,
    memory: Memory,
    storage: Storage,
    threads: Option<Threads>,
    counters: Each<SeriesId>,
    thread_count: SeriesId,
}

impl Process {
    pub fn new(round: &mut Round, arrival: Arrival, threads: bool) -> Self {
        let Arrival { pid, stat, parent, born_us, is_root } = arrival;
        let mut about = Attributes::new().with("pid", i64::from(pid)).with("name", &*stat.name);
        if is_root {
            about.set("root", 1);
        }
        let (capture, group) = (&mut *round.capture, round.group);
        let entity = capture.entity("process", parent, born_us, about);
        Process {
            pid,
            entity,
            born_us,
            is_root,
            life: Life::Running,
            ledger: Ledger::default(),
            wants_cmdline: !stat.is_kernel_thread,
            reaped_child_in: 0,
            has_unsure_descendant: false,
            stat,
            stat_file: Held::default(),
            cpu_ns: None,
            baseline_us: 0,
            has_ended: false,
            was_absent: false,
            overdue_readings: 0,
            refresh_us: 0,
            full_refresh_us: 0,
            last_reading: None,
            wait_result: None,
            counters: Each::declare(capture, group, entity),
            memory: Memory::new(capture, group, entity, pid),
            storage: Storage::new(born_us.is_some()),
            threads: threads.then(|| Threads::new(pid, entity, born_us)),
            thread_count: capture.gauge(group, entity, "threads", "count"),
        }
    }

    /// As of the last reading.
    pub fn stat(&self) -> &Stat {
        &self.stat
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// How the last read of its `io` file went. An exiting process's says nothing about others'.
    pub fn storage_state(&self) -> Option<Result<(), Unread>> {
        self.storage.state().filter(|state| state.is_ok() || !self.stat.is_exiting)
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Reads whatever may have changed. `must_read` forces a reading even if it has not run.
    pub fn sample(&mut self, round: &mut Round, must_read: bool) {
        if self.life == Life::Reaped {
            return self.record_last_reading(round);
        }
        let clock_ns = round.kernel.cpu_ns(self.pid);
        let is_full = round.is_full || round.now_us >= self.full_refresh_us;
        let is_idle = clock_ns.is_some() && clock_ns == self.cpu_ns && self.life != Life::Unsure;
        if is_idle && !is_full && !must_read && round.now_us < self.refresh_us {
            return;
        }
        // `io` comes before `stat`, which says whether a reaped child has swollen it.
        let io = (!is_idle || is_full).then(|| self.storage.read(round.kernel, self.pid));
        let Some(stat) = self.read_stat(round) else { return };
        let before = std::mem::replace(&mut self.stat, stat);
        self.note_exec(round, &before);

        if stat.children != before.children {
            self.reaped_child_in = round.number;
        }
        let cpu_ns = self.cpu_time_ns(round, clock_ns);
        let ran = self.cpu_ns != Some(cpu_ns) || stat.threads != before.threads;
        if let Some(threads) = &mut self.threads
            && (ran || is_full)
        {
            threads.sample(round, cpu_ns, stat.threads, is_full);
        }
        if let Some(io) = io {
            self.storage.account(round, self.pid, io, &stat, &mut self.ledger);
        }
        self.account(round, cpu_ns);
        self.check_children_are_counted(round);

        if !stat.is_zombie() {
            let moved =
                (stat.rss_pages, stat.own.faults()) != (before.rss_pages, before.own.faults());
            if moved || is_full || stat.is_dead() || self.memory.rss_kib.is_none() {
                self.memory.sample(round, self.pid, &stat);
            }
            round.capture.set(self.thread_count, stat.threads - i64::from(stat.is_dead()));
        }
        self.refresh_us = self.next_turn(round.now_us, IDLE_REFRESH_US);
        if is_full {
            self.full_refresh_us = self.next_turn(round.now_us, FULL_REFRESH_US);
        }
    }

    /// Ends its entity, and those of its threads. A zombie stays on the books until it is reaped.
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
        capture.end(self.entity, now_us);
    }

    /// Its CPU clock, or its ticks where there is no clock.
    fn cpu_time_ns(&self, round: &Round, clock_ns: Option<i64>) -> i64 {
        clock_ns.unwrap_or(self.stat.own.ticks().saturating_mul(round.facts.tick_us * 1000))
    }

    /// Finds out how it is, and gives its `stat` if that can be trusted.
    fn read_stat(&mut self, round: &mut Round) -> Option<Stat> {
        let is_folder = round.facts.view == View::Folder;
        let read = round.kernel.stat(ProcFile::Process(self.pid, "stat"), &mut self.stat_file);
        let was_absent = std::mem::take(&mut self.was_absent);
        if let Err(fault) = read
            && let Some(cpu_ns) = round.kernel.hidden_cpu_ns(self.pid, fault)
            && self.cpu_ns.is_some_and(|before| before <= cpu_ns)
        {
            self.sample_hidden(round, cpu_ns);
            return None;
        }
        self.life = match read {
            Ok(stat) if stat.start_ticks != self.stat.start_ticks => Life::Gone,
            Ok(stat) if stat.state != b'X' && (stat.threads > 0 || is_folder) => {
                self.life = if stat.is_zombie() { Life::Zombie } else { Life::Running };
                return Some(stat);
            }
            Err(Unread::Absent) if !is_folder => Life::Gone,
            // The kernel is releasing it, or just its old main thread after an exec.
            // In a folder, it may be between two renames.
            Ok(_) | Err(Unread::Absent) => {
                self.was_absent = true;
                if was_absent { Life::Gone } else { Life::Unsure }
            }
            Err(fault) => {
                self.counters.gap(round.capture, &Counter::SPENT, fault.reason());
                Life::Unsure
            }
        };
        None
    }

    /// Follows a process that `hidepid` has hidden since it was found, by its CPU clock alone.
    fn sample_hidden(&mut self, round: &mut Round, cpu_ns: i64) {
        if self.life == Life::Unsure {
            self.life = Life::Running;
        }
        round.totals.mark_processes_hidden(round.capture, round.now_us);
        self.account(round, cpu_ns);
        self.memory.mark_unread(round.capture, "hidden by hidepid");
        self.refresh_us = self.next_turn(round.now_us, IDLE_REFRESH_US);
    }

    fn note_exec(&mut self, round: &mut Round, before: &Stat) {
        // The kernel's workers are named for each job they take.
        if self.stat.is_kernel_thread {
            return;
        }
        let renamed = self.stat.name != before.name;
        self.wants_cmdline |= renamed || self.stat.stack != before.stack;
        if renamed {
            let name = Attributes::new().with("name", &*self.stat.name);
            round.capture.update(self.entity, name.clone());
            let names = name.with("previous_name", &*before.name);
            round.capture.event(round.now_us, "exec", Some(self.entity), names);
        }
    }

    fn account(&mut self, round: &mut Round, cpu_ns: i64) {
        let mut own = Counts::spent(self.stat.own, round.facts.tick_us);
        let children = Counts::spent(self.stat.children, round.facts.tick_us);
        own[Counter::Cpu] = cpu_ns / 1000;
        if self.cpu_ns.replace(cpu_ns).is_none() && self.born_us.is_none() {
            self.baseline_us = own[Counter::Cpu];
            self.ledger.start_from(own, children);
        }
        // Its threads were read after its clock, and may have run on.
        if let Some(threads) = &self.threads {
            let by_threads = self.baseline_us.saturating_add(threads.counted_us());
            own[Counter::Cpu] = own[Counter::Cpu].max(by_threads);
        }
        round.totals.add(self.ledger.read(own, children));

        self.counters.set(round.capture, &Counter::SPENT, self.ledger.own());
        match self.storage.state() {
            Some(Ok(())) => self.counters.set(round.capture, &Counter::STORAGE, self.ledger.own()),
            Some(Err(fault)) => self.counters.gap(round.capture, &Counter::STORAGE, fault.reason()),
            None => {}
        }
    }

    /// The kernel forgets the children of a parent that ignores SIGCHLD. It does the same under
    /// `SA_NOCLDWAIT`, which shows only in that their time never arrives.
    fn check_children_are_counted(&mut self, round: &mut Round) {
        // User and system time are each rounded down to a tick.
        let is_overdue = self.ledger.awaited_us() > 2 * round.facts.tick_us;
        self.overdue_readings =
            if is_overdue { self.overdue_readings.saturating_add(1) } else { 0 };
        if self.stat.ignores_children && !self.stat.is_kernel_thread {
            let reason = "a process ignores SIGCHLD, so its children count only as far as sampled";
            round.totals.mark_lower_bound(round.capture, reason);
        } else if self.overdue_readings > 2 {
            round.totals.mark_lower_bound(round.capture, NEVER_PASSED_ON);
        }
    }

    fn exit_of_zombie(&self) -> Option<ChildExit> {
        // Whoever may read `io` may know the status too. Others are told 0.
        let may_know = self.storage.state() == Some(Ok(()));
        let status = self.stat.wait_status.filter(|&status| status != 0 || may_know)?;
        self.stat.is_zombie().then(|| match libc::WTERMSIG(status) {
            0 => ChildExit::Code(libc::WEXITSTATUS(status)),
            signal => ChildExit::Signal(signal),
        })
    }

    /// The start of its next period. Periods are offset by pid, which spreads the work over them.
    fn next_turn(&self, now_us: i64, period_us: i64) -> i64 {
        let offset_us = i64::from(self.pid % 16) * period_us / 16;
        next_deadline(-offset_us, period_us, now_us)
    }
}

pub const NEVER_PASSED_ON: &str =
    "a child's time never reached its parent, so it counts only as far as sampled";
