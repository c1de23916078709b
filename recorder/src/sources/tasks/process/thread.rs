//! Samples one thread. `schedstat` shows whether the thread ran, and `stat` is read on its
//! [own schedule](super::stat_schedule).

use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{Attributes, EntityId, SeriesId};

use super::stat_schedule::StatSchedule;
use crate::os::kernel_file::{count, words};
use crate::sources::tasks::Pid;
use crate::sources::tasks::context::SampleContext;
use crate::sources::tasks::kernel::{CachedFd, ProcFile, ProcReadError, TaskName, TaskStat};
use crate::sources::tasks::waits::{ThreadWaitChannel, WaitRow};

/// The ids and cached descriptors with which one thread's files are read.
pub struct ThreadFiles {
    pid: Pid,
    pub tid: Pid,
    schedstat: CachedFd,
    stat: CachedFd,
}

pub struct ThreadReading {
    pub cpu_ns: i64,
    schedstat: Option<Schedstat>,
    /// This is `None` if it was left for a later sample.
    pub stat: Option<TaskStat>,
}

#[derive(Clone, Copy)]
struct PreviousReadings {
    cpu_ns: i64,
    /// Whether the thread had run in the previous sample.
    had_run: bool,
    stat_schedule: StatSchedule,
}

/// The fields of a `schedstat` file.
#[derive(Clone, Copy)]
struct Schedstat {
    cpu_ns: i64,
    /// The time spent in the run queue.
    wait_ns: i64,
    switches: Option<i64>,
}

impl Schedstat {
    fn parse(text: &[u8]) -> Option<Self> {
        let mut fields = words(text).map(count);
        let (cpu_ns, wait_ns) = (fields.next()??, fields.next()??);
        Some(Schedstat { cpu_ns, wait_ns, switches: fields.next().flatten() })
    }
}

impl ThreadFiles {
    pub fn new(pid: Pid, tid: Pid) -> Self {
        ThreadFiles { pid, tid, schedstat: CachedFd::default(), stat: CachedFd::default() }
    }

    /// Reads both files, whether or not the thread has run.
    pub fn read_all(
        &mut self,
        context: &mut SampleContext,
    ) -> Result<ThreadReading, ProcReadError> {
        self.read(context, None)?.ok_or(ProcReadError::Failed)
    }

    /// With the `previous` readings, this returns `None` if there is nothing new.
    fn read(
        &mut self,
        context: &mut SampleContext,
        previous: Option<PreviousReadings>,
    ) -> Result<Option<ThreadReading>, ProcReadError> {
        let previous_cpu_ns = previous.map(|previous| previous.cpu_ns);
        if context.has_exact_threads() {
            let schedstat @ Schedstat { cpu_ns, .. } = self.read_schedstat(context)?;
            let has_run = Some(cpu_ns) != previous_cpu_ns;
            let is_due = previous.is_none_or(|previous| {
                previous.stat_schedule.is_due(context, cpu_ns, has_run && previous.had_run)
            });
            let stat = if is_due { Some(self.read_stat(context)?) } else { None };
            let reading = ThreadReading { cpu_ns, schedstat: Some(schedstat), stat };
            return Ok((has_run || is_due).then_some(reading));
        }
        let stat = self.read_stat(context)?;
        let cpu_ns = stat.own.ticks().saturating_mul(context.procfs.tick_us * 1000);
        if Some(cpu_ns) == previous_cpu_ns {
            return Ok(None);
        }
        let times = context.procfs.schedstat.then(|| self.read_schedstat(context).ok()).flatten();
        let schedstat = times.filter(|times| (times.cpu_ns, times.wait_ns) != (0, 0));
        Ok(Some(ThreadReading { cpu_ns, schedstat, stat: Some(stat) }))
    }

    fn read_stat(&mut self, context: &mut SampleContext) -> Result<TaskStat, ProcReadError> {
        context.kernel.stat(ProcFile::Thread(self.pid, self.tid, "stat"), &mut self.stat)
    }

    fn read_schedstat(&mut self, context: &mut SampleContext) -> Result<Schedstat, ProcReadError> {
        let file = ProcFile::Thread(self.pid, self.tid, "schedstat");
        context.kernel.parse(file, &mut self.schedstat, Schedstat::parse)
    }
}

/// A thread of a tracked process, with its series and its last readings.
pub struct TrackedThread {
    pub files: ThreadFiles,
    pub entity: EntityId,
    pub start_ticks: i64,
    pub cpu_ns: i64,
    /// The number of the last sample in which the thread had run, or 0.
    pub last_ran_sample: u64,
    /// Whether the thread's files were absent at the last reading.
    pub was_absent: bool,
    pub is_gone: bool,
    stat_schedule: StatSchedule,
    wait_ns: Option<i64>,
    name: TaskName,
    cpu: SeriesId,
    user: SeriesId,
    system: SeriesId,
    wait: SeriesId,
    switches: SeriesId,
    core: SeriesId,
    wait_channel: ThreadWaitChannel,
}

impl TrackedThread {
    /// Declares a thread. It is counted from zero if it has a birth time, and otherwise from
    /// `first_cpu_ns`.
    pub fn new(
        context: &mut SampleContext,
        files: ThreadFiles,
        (first_cpu_ns, stat): (i64, &TaskStat),
        process: EntityId,
        born_us: Option<i64>,
    ) -> Self {
        let (capture, group) = (&mut *context.capture, context.group);
        let name = stat.name;
        let attributes = Attributes::new().with("tid", i64::from(files.tid)).with("name", &*name);
        let entity = capture.declare_entity(entity::THREAD, Some(process), born_us, attributes);
        TrackedThread {
            files,
            entity,
            start_ticks: stat.start_ticks,
            cpu_ns: if born_us.is_some() { 0 } else { first_cpu_ns },
            last_ran_sample: 0,
            was_absent: false,
            is_gone: false,
            stat_schedule: StatSchedule::new(born_us),
            wait_ns: born_us.map(|_| 0),
            name,
            cpu: capture.declare_series(group, entity, metric::CPU),
            user: capture.declare_series(group, entity, metric::USER),
            system: capture.declare_series(group, entity, metric::SYSTEM),
            wait: capture.declare_series(group, entity, metric::WAIT),
            core: capture.declare_series(group, entity, metric::CORE),
            switches: capture.declare_series(group, entity, metric::SWITCHES),
            wait_channel: ThreadWaitChannel::new(),
        }
    }

    /// Returns `None` if the thread has nothing new.
    pub fn read_changes(
        &mut self,
        context: &mut SampleContext,
    ) -> Result<Option<ThreadReading>, ProcReadError> {
        let had_run = self.last_ran_sample + 1 == context.sample_number;
        let previous =
            PreviousReadings { cpu_ns: self.cpu_ns, had_run, stat_schedule: self.stat_schedule };
        self.files.read(context, Some(previous))
    }

    /// Whether the thread has run since its `stat` was read.
    pub fn is_stat_behind(&self) -> bool {
        self.stat_schedule.is_behind(self.cpu_ns)
    }

    /// Reads what the thread is blocked on, unless that cannot have changed. Returns whether it
    /// must be read again even if it does not run.
    pub fn sample_wait(&mut self, row: &mut WaitRow, is_permitted: bool) -> bool {
        if !self.wait_channel.is_settled() {
            let file = ProcFile::Thread(self.files.pid, self.files.tid, "wchan");
            self.wait_channel.sample(row, self.entity, is_permitted.then_some(file));
        }
        !self.wait_channel.is_settled()
    }

    /// Writes a reading to the capture.
    pub fn record(&mut self, context: &mut SampleContext, reading: &ThreadReading) {
        // A thread that is timed in ticks may have run without its time changing.
        if reading.cpu_ns > self.cpu_ns || !context.has_exact_threads() {
            self.wait_channel.mark_ran(context.sample_number);
        }
        if reading.cpu_ns > self.cpu_ns {
            (self.cpu_ns, self.last_ran_sample) = (reading.cpu_ns, context.sample_number);
        } else if context.has_exact_threads() && !self.is_stat_behind() {
            // The thread is idle, so its descriptor is released for a thread that runs.
            self.files.stat = CachedFd::default();
        }
        let capture = &mut *context.capture;
        capture.set(self.cpu, self.cpu_ns / 1000);
        if let Some(Schedstat { wait_ns: read_ns, .. }) = reading.schedstat {
            let before_ns = self.wait_ns.unwrap_or(read_ns);
            let wait_ns = *self.wait_ns.insert(read_ns.max(before_ns));
            context.totals.add_wait(wait_ns - before_ns);
            capture.set(self.wait, wait_ns / 1000);
        } else {
            capture.gap(self.wait, ProcReadError::Absent.reason());
        }
        match reading.schedstat.and_then(|schedstat| schedstat.switches) {
            Some(switches) => capture.set(self.switches, switches),
            None => capture.gap(self.switches, ProcReadError::Absent.reason()),
        }
        if let Some(stat) = &reading.stat {
            self.record_stat(context, stat);
        }
    }

    fn record_stat(&mut self, context: &mut SampleContext, stat: &TaskStat) {
        self.stat_schedule.mark_read(context.now_us, self.cpu_ns);
        let capture = &mut *context.capture;
        capture.set(self.user, stat.own.user_ticks.saturating_mul(context.procfs.tick_us));
        capture.set(self.system, stat.own.system_ticks.saturating_mul(context.procfs.tick_us));
        if let Some(core) = stat.core {
            capture.set(self.core, core);
        }
        if stat.name != self.name && !stat.is_kernel_thread {
            self.name = stat.name;
            capture.update(self.entity, Attributes::new().with("name", &*stat.name));
        }
        // An exited main thread stays listed until the other threads have exited too.
        if stat.is_dead() && self.files.tid == self.files.pid && stat.threads > 1 {
            capture.end(self.entity, context.now_us);
        }
    }
}
