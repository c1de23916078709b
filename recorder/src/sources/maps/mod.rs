//! What each process's memory is used for, from its `smaps`. `docs/reference/memory.md` describes
//! the classes and when they are read.
//!
//! After each sample of the tree, the `planner` picks processes whose memory has changed, as far as
//! the `budget` allows. The `reader` reads them on its own thread, and a later sample stores the
//! results.

mod budget;
mod class;
mod entities;
mod models;
mod planner;
mod reader;
mod smaps;
mod snapshot;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use tachograph_schema::catalogue::{entity, metric};
use tachograph_schema::{Attributes, EntityId, GroupId, SeriesId, Writer};

use self::entities::{MapsRowWriter, ProcessMaps};
use self::models::ModelMatcher;
use self::planner::SmapsPlanner;
use self::reader::{SmapsReader, SmapsResult};
use crate::messages;
use crate::os::clock;
use crate::sources::{LiveProcess, Source, SourceAvailability};

/// A read that has not returned after this long counts as a missing source.
const STUCK_TIMEOUT_US: i64 = 2_000_000;
/// How long the end of a recording waits for a read, except with `--once`.
const FINISH_TIMEOUT_US: i64 = 300_000;

#[derive(Clone)]
pub struct MapsConfig {
    pub procfs: PathBuf,
    pub models: Vec<PathBuf>,
    /// Whether the recording has only one sample, which then reads every process whatever the cost.
    pub once: bool,
}

pub struct MapsSource {
    reader: SmapsReader,
    planner: SmapsPlanner,
    /// Whether a batch has been submitted and not yet collected.
    is_reading: bool,
    once: bool,
    group: GroupId,
    /// The reader's `readings`, `cpu` and `elapsed`, each with its total.
    costs: [(SeriesId, i64); 3],
    /// For each process that a read was attempted on: its entities, or the reason why it has none.
    attempts: BTreeMap<EntityId, Result<ProcessMaps, String>>,
    availability: SourceAvailability,
}

impl Source for MapsSource {
    fn observe_processes(
        &mut self,
        capture: &mut Writer,
        processes: &[LiveProcess],
        now_us: i64,
        is_last: bool,
    ) {
        let has_lost_any = self.planner.observe(processes.iter().copied(), now_us);
        if is_last {
            self.read_last_batch(capture, now_us);
            return;
        }
        if self.is_reading || has_lost_any {
            self.is_reading = !self.collect(capture, STUCK_TIMEOUT_US);
        }
        if !self.is_reading
            && let Some(batch) = self.planner.next_batch(now_us, false)
        {
            self.reader.submit(batch, now_us);
            self.is_reading = true;
        }
    }
}

impl MapsSource {
    pub fn new(capture: &mut Writer, config: MapsConfig, now_us: i64) -> io::Result<Self> {
        let mut models = ModelMatcher::default();
        for path in &config.models {
            if let Err(error) = path.metadata() {
                let path = path.display();
                messages::note(format_args!("--model {path}: {error}. Watching for it anyway"));
            }
            models.add(path);
        }
        let reader = SmapsReader::start(config.procfs, models)?;
        let group = capture.group("maps", None);
        let entity =
            capture.declare_entity(entity::MAPS_READER, None, Some(now_us), Attributes::new());
        let costs = [metric::READINGS, metric::CPU, metric::ELAPSED]
            .map(|metric| (capture.declare_series(group, entity, metric), 0));
        Ok(MapsSource {
            reader,
            planner: SmapsPlanner::new(now_us),
            is_reading: false,
            once: config.once,
            group,
            costs,
            attempts: BTreeMap::new(),
            availability: SourceAvailability::new("smaps"),
        })
    }

    #[cold]
    fn read_last_batch(&mut self, capture: &mut Writer, now_us: i64) {
        let timeout_us = if self.once { STUCK_TIMEOUT_US } else { FINISH_TIMEOUT_US };
        self.reader.wait(timeout_us);
        if !self.collect(capture, timeout_us) {
            return;
        }
        let batch = if self.once {
            Some(self.planner.full_batch())
        } else {
            self.planner.next_batch(now_us, true)
        };
        if let Some(batch) = batch {
            self.reader.submit(batch, clock::now_us());
            self.reader.wait(timeout_us);
            self.collect(capture, timeout_us);
        }
    }

    /// Stores the results of a batch that has finished or is stuck, and ends the entities of
    /// processes that have exited. Returns whether the reader is idle.
    #[cold]
    fn collect(&mut self, capture: &mut Writer, timeout_us: i64) -> bool {
        let busy = self.reader.busy();
        // This time is later than every result, so that no entity ends before it starts.
        let now_us = clock::now_us();
        let stuck = busy.filter(|&(_, since_us)| now_us - since_us >= timeout_us);
        if busy.is_none() || stuck.is_some() {
            self.store(capture, self.reader.results());
        }
        for (_, gone) in self.attempts.extract_if(.., |&process, _| !self.planner.is_live(process))
        {
            gone.iter().for_each(|maps| maps.end(capture, now_us));
        }
        if let Some((pid, _)) = stuck {
            self.availability.set_missing(
                capture,
                now_us,
                &format!("the read of process {pid} does not return"),
            );
        } else if let Some(reason) =
            self.attempts.values().find_map(|attempt| attempt.as_ref().err())
        {
            self.availability.set_missing(capture, now_us, reason);
        } else {
            self.availability.set_available(capture, now_us);
        }
        busy.is_none()
    }

    fn store(&mut self, capture: &mut Writer, results: Vec<SmapsResult>) {
        let Some(time_us) = results.last().map(|result| result.done_us) else { return };
        self.planner.record_results(&results);
        capture.sample(self.group, time_us);
        let row = &mut MapsRowWriter { capture, group: self.group, time_us };
        for SmapsResult { process, pid, snapshot, cpu_us, elapsed_us, .. } in results {
            let costs = [i64::from(matches!(snapshot, Ok(Some(_)))), cpu_us, elapsed_us];
            for ((series, total), more) in self.costs.iter_mut().zip(costs) {
                *total += more;
                row.capture.set(*series, *total);
            }
            let Some(snapshot) = snapshot.transpose() else { continue };
            let known = self.attempts.remove(&process).and_then(Result::ok);
            let attempt = match snapshot {
                Ok(snapshot) => {
                    let mut maps = known.unwrap_or_else(|| ProcessMaps::new(row, process));
                    maps.record(row, &snapshot);
                    Ok(maps)
                }
                Err(error) => {
                    known.inspect(|maps| maps.end(row.capture, time_us));
                    Err(describe_error(&error, pid))
                }
            };
            self.attempts.insert(process, attempt);
        }
    }
}

fn describe_error(error: &io::Error, pid: i32) -> String {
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
        _ => format!("the smaps file of process {pid} cannot be read: {error}"),
    }
}
