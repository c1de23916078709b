//! One thread: `schedstat` says whether it ran, and `stat` is read only if it did.

use tachograph_schema::{Attributes, EntityId, SeriesId};

use crate::os::kernel_file::{count, words};
use crate::sources::tasks::Pid;
use crate::sources::tasks::kernel::{Held, Name, ProcFile, Stat, Unread};
use crate::sources::tasks::round::Round;

/// The files of one thread.
pub struct Files {
    pid: Pid,
    pub tid: Pid,
    schedstat: Held,
    stat: Held,
}

pub struct Reading {
    pub cpu_ns: i64,
    wait_ns: Option<i64>,
    pub stat: Stat,
}

impl Files {
    pub fn new(pid: Pid, tid: Pid) -> Self {
        Files { pid, tid, schedstat: Held::default(), stat: Held::default() }
    }

    /// Gives nothing if the thread's CPU time is still `unless_ns`.
    pub fn read(
        &mut self,
        round: &mut Round,
        unless_ns: Option<i64>,
    ) -> Result<Option<Reading>, Unread> {
        if round.has_exact_threads() {
            let (cpu_ns, wait_ns) = self.read_schedstat(round)?;
            if Some(cpu_ns) == unless_ns {
                return Ok(None);
            }
            return Ok(Some(Reading {
                cpu_ns,
                wait_ns: Some(wait_ns),
                stat: self.read_stat(round)?,
            }));
        }
        let stat = self.read_stat(round)?;
        let cpu_ns = stat.own.ticks().saturating_mul(round.facts.tick_us * 1000);
        if Some(cpu_ns) == unless_ns {
            return Ok(None);
        }
        let times = round.facts.schedstat.then(|| self.read_schedstat(round).ok()).flatten();
        let wait_ns = times.filter(|&times| times != (0, 0)).map(|(_, wait_ns)| wait_ns);
        Ok(Some(Reading { cpu_ns, wait_ns, stat }))
    }

    fn read_stat(&mut self, round: &mut Round) -> Result<Stat, Unread> {
        round.kernel.stat(ProcFile::Thread(self.pid, self.tid, "stat"), &mut self.stat)
    }

    /// Time on a core, and time waiting for one.
    fn read_schedstat(&mut self, round: &mut Round) -> Result<(i64, i64), Unread> {
        let file = ProcFile::Thread(self.pid, self.tid, "schedstat");
        round.kernel.parse(file, &mut self.schedstat, |text| {
            let mut times = words(text).map(count);
            Some((times.next()??, times.next()??))
        })
    }
}

pub struct Thread {
    pub files: Files,
    pub entity: EntityId,
    pub start_ticks: i64,
    pub cpu_ns: i64,
    /// The number of the last round in which it was seen to have run, or 0.
    pub ran_in: u64,
    /// Its files were absent at the last reading.
    pub was_absent: bool,
    pub is_gone: bool,
    wait_ns: Option<i64>,
    name: Name,
    cpu: SeriesId,
    user: SeriesId,
    system: SeriesId,
    wait: SeriesId,
    core: SeriesId,
}

impl Thread {
    /// A thread with a birth time counts from zero, and any other from `first`.
    pub fn new(
        round: &mut Round,
        files: Files,
        first: &Reading,
        process: EntityId,
        born_us: Option<i64>,
    ) -> Self {
        let (capture, group) = (&mut *round.capture, round.group);
        let name = first.stat.name;
        let about = Attributes::new().with("tid", i64::from(files.tid)).with("name", &*name);
        let entity = capture.entity("thread", Some(process), born_us, about);
        Thread {
            files,
            entity,
            start_ticks: first.stat.start_ticks,
            cpu_ns: if born_us.is_some() { 0 } else { first.cpu_ns },
            ran_in: 0,
            was_absent: false,
            is_gone: false,
            wait_ns: born_us.map(|_| 0),
            name,
            cpu: capture.counter(group, entity, "cpu", "us"),
            user: capture.counter(group, entity, "user", "us"),
            system: capture.counter(group, entity, "system", "us"),
            wait: capture.counter(group, entity, "wait", "us"),
            core: capture.gauge(group, entity, "core", "count"),
        }
    }

    /// Writes a reading to the capture.
    pub fn record(&mut self, round: &mut Round, reading: &Reading) {
        if reading.cpu_ns > self.cpu_ns {
            (self.cpu_ns, self.ran_in) = (reading.cpu_ns, round.number);
        } else if round.has_exact_threads() {
            // Its descriptor is better spent on a thread that runs.
            self.files.stat = Held::default();
        }
        let (capture, stat) = (&mut *round.capture, &reading.stat);
        capture.set(self.cpu, self.cpu_ns / 1000);
        capture.set(self.user, stat.own.user_ticks.saturating_mul(round.facts.tick_us));
        capture.set(self.system, stat.own.system_ticks.saturating_mul(round.facts.tick_us));
        if let Some(read_ns) = reading.wait_ns {
            let before_ns = self.wait_ns.unwrap_or(read_ns);
            let wait_ns = *self.wait_ns.insert(read_ns.max(before_ns));
            round.totals.add_wait(wait_ns - before_ns);
            capture.set(self.wait, wait_ns / 1000);
        } else {
            capture.gap(self.wait, Unread::Absent.reason());
        }
        if let Some(core) = stat.core {
            capture.set(self.core, core);
        }
        if stat.name != self.name && !stat.is_kernel_thread {
            self.name = stat.name;
            capture.update(self.entity, Attributes::new().with("name", &*stat.name));
        }
        // A main thread that has exited is listed until the others have too.
        if stat.is_dead() && self.files.tid == self.files.pid && stat.threads > 1 {
            capture.end(self.entity, round.now_us);
        }
    }
}
