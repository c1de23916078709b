//! What each process's memory is for, from its `smaps`. `docs/reference/memory.md` gives the method.
//!
//! After each sample of the tree, the `plan` picks processes whose memory has changed, as far as
//! the `budget` goes. The `reader` reads them on its own thread, and a later sample stores that.

mod budget;
mod class;
mod entities;
mod models;
mod plan;
mod reader;
mod reading;
mod smaps;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use tachograph_schema::{Attributes, EntityId, GroupId, SeriesId, Writer};

use self::entities::{ProcessMaps, Row};
use self::models::Models;
use self::plan::Plan;
use self::reader::{Answer, Reader};
use crate::messages;
use crate::os::clock;
use crate::sources::Availability;
use crate::sources::tasks::LiveProcess;

/// A read that has not returned after this long counts as a missing source.
const STUCK_US: i64 = 2_000_000;
/// How long the end of a recording waits for a read, unless that read is all there is to record.
const PATIENCE_US: i64 = 300_000;

pub struct Config {
    pub procfs: PathBuf,
    pub models: Vec<PathBuf>,
    /// Whether there is only the last sample, which then reads every process at any cost.
    pub once: bool,
}

pub struct Maps {
    reader: Reader,
    plan: Plan,
    once: bool,
    group: GroupId,
    /// The reader's `readings`, `cpu` and `elapsed`, each with its total.
    costs: [(SeriesId, i64); 3],
    /// What became of each process that was tried: its entities, or why it has none.
    tried: BTreeMap<EntityId, Result<ProcessMaps, String>>,
    presence: Availability,
}

impl Maps {
    pub fn new(capture: &mut Writer, config: Config, now_us: i64) -> io::Result<Self> {
        let mut models = Models::default();
        for path in &config.models {
            if let Err(error) = path.metadata() {
                let path = path.display();
                messages::note(format_args!("--model {path}: {error}. Watching for it anyway"));
            }
            models.add(path);
        }
        let reader = Reader::start(config.procfs, models)?;
        let group = capture.group("maps", None);
        let entity = capture.entity("maps_reader", None, Some(now_us), Attributes::new());
        let costs = [("readings", "count"), ("cpu", "us"), ("elapsed", "us")]
            .map(|(metric, unit)| (capture.counter(group, entity, metric, unit), 0));
        Ok(Maps {
            reader,
            plan: Plan::new(now_us),
            once: config.once,
            group,
            costs,
            tried: BTreeMap::new(),
            presence: Availability::new("smaps"),
        })
    }

    /// Follows a sample of the tree.
    pub fn sample(
        &mut self,
        capture: &mut Writer,
        live: impl Iterator<Item = LiveProcess>,
        now_us: i64,
    ) {
        self.plan.observe(live, now_us);
        if self.collect(capture, STUCK_US)
            && let Some(round) = self.plan.next_round(now_us, false)
        {
            self.reader.ask(round, now_us);
        }
    }

    /// Follows the tree's last sample, and waits briefly for the last readings.
    pub fn finish(
        &mut self,
        capture: &mut Writer,
        live: impl Iterator<Item = LiveProcess>,
        now_us: i64,
    ) {
        let patience_us = if self.once { STUCK_US } else { PATIENCE_US };
        self.plan.observe(live, now_us);
        self.reader.wait(patience_us);
        if !self.collect(capture, patience_us) {
            return;
        }
        let round = if self.once {
            Some(self.plan.full_round())
        } else {
            self.plan.next_round(now_us, true)
        };
        if let Some(round) = round {
            self.reader.ask(round, clock::now_us());
            self.reader.wait(patience_us);
            self.collect(capture, patience_us);
        }
    }

    /// Stores a round that has ended or is stuck, and ends what belonged to processes that have
    /// gone. Says whether the reader is free.
    fn collect(&mut self, capture: &mut Writer, patience_us: i64) -> bool {
        let busy = self.reader.busy();
        // Later than any answer, so that nothing ends before it is born.
        let now_us = clock::now_us();
        let stuck = busy.filter(|&(_, since_us)| now_us - since_us >= patience_us);
        if busy.is_none() || stuck.is_some() {
            self.store(capture, self.reader.answers());
        }
        for (_, gone) in self.tried.extract_if(.., |&process, _| !self.plan.is_live(process)) {
            gone.iter().for_each(|maps| maps.end(capture, now_us));
        }
        if let Some((pid, _)) = stuck {
            self.presence.set_missing(
                capture,
                now_us,
                &format!("the read of process {pid} does not return"),
            );
        } else if let Some(reason) = self.tried.values().find_map(|tried| tried.as_ref().err()) {
            self.presence.set_missing(capture, now_us, reason);
        } else {
            self.presence.set_available(capture, now_us);
        }
        busy.is_none()
    }

    fn store(&mut self, capture: &mut Writer, answers: Vec<Answer>) {
        let Some(time_us) = answers.last().map(|answer| answer.done_us) else { return };
        self.plan.learn(&answers);
        capture.sample(self.group, time_us);
        let row = &mut Row { capture, group: self.group, time_us };
        for Answer { process, pid, reading, cpu_us, elapsed_us, .. } in answers {
            let costs = [i64::from(matches!(reading, Ok(Some(_)))), cpu_us, elapsed_us];
            for ((series, total), more) in self.costs.iter_mut().zip(costs) {
                *total += more;
                row.capture.set(*series, *total);
            }
            let Some(reading) = reading.transpose() else { continue };
            let known = self.tried.remove(&process).and_then(Result::ok);
            let tried = match reading {
                Ok(reading) => {
                    let mut maps = known.unwrap_or_else(|| ProcessMaps::new(row, process));
                    maps.record(row, &reading);
                    Ok(maps)
                }
                Err(error) => {
                    known.inspect(|maps| maps.end(row.capture, time_us));
                    Err(explain(&error, pid))
                }
            };
            self.tried.insert(process, tried);
        }
    }
}

fn explain(error: &io::Error, pid: i32) -> String {
    match error.kind() {
        ErrorKind::PermissionDenied if rustix::process::geteuid().is_root() => format!(
            "process {pid} may not be inspected even by root: the recorder lacks CAP_SYS_PTRACE, \
             as in most containers, or a security module denies it"
        ),
        ErrorKind::PermissionDenied => {
            format!("process {pid} may not be inspected: record as its user or as root")
        }
        ErrorKind::NotFound => {
            format!("process {pid} has no such file, which needs CONFIG_PROC_PAGE_MONITOR")
        }
        _ => format!("that of process {pid} cannot be read: {error}"),
    }
}
