//! Finds the track of each stack sample's thread. Samples are written after all counters, when the
//! threads' lifetimes are known.

use std::collections::{BTreeMap, HashMap};
use std::io;

use tachograph_schema::stacks::PythonThreadName;

use super::events::EventWriter;
use super::ids::IdAllocator;
use super::stacks::FlameChart;
use crate::format::text::{decode, printable};
use crate::load::{Span, StackSample, StackTable};

/// The tracks by the kernel's pid and tid.
pub struct SampleTracks {
    bounds: Span,
    /// The kernel reuses ids, so several threads may have had them. They are in order of time.
    charts: BTreeMap<(i64, i64), Vec<FlameChart>>,
    /// The trace's id for each pid.
    processes: HashMap<i64, i64>,
    python_names: HashMap<i64, Box<[u8]>>,
}

impl SampleTracks {
    pub fn new(bounds: Span) -> Self {
        let (charts, processes, python_names) = Default::default();
        SampleTracks { bounds, charts, processes, python_names }
    }

    pub fn add_thread(&mut self, pid: i64, tid: i64, chart: FlameChart) {
        self.processes.insert(pid, chart.pid);
        self.charts.entry((pid, tid)).or_default().push(chart);
    }

    /// Writes the samples of one segment, which are in order of time.
    pub fn write(
        &mut self,
        table: &StackTable,
        samples: &[StackSample],
        names: &[PythonThreadName],
        ids: &mut IdAllocator,
        events: &mut EventWriter,
    ) -> io::Result<()> {
        let names: HashMap<_, _> = names.iter().map(|it| ((it.pid, it.tid), &it.name)).collect();
        for simultaneous in samples.chunk_by(|a, b| (a.time, a.tid) == (b.time, b.tid)) {
            let StackSample { pid, tid, time, .. } = simultaneous[0];
            let key = (pid.into(), tid.into());
            if !self.charts.contains_key(&key) {
                self.add_unrecorded_thread(key, ids, events)?;
            }
            let Some(charts) = self.charts.get_mut(&key) else { continue };
            let born = charts.partition_point(|chart| chart.lifetime.from <= time);
            let chart = &mut charts[born.saturating_sub(1)];
            chart.add(table, simultaneous, events)?;
            let name = names.get(&(pid, tid)).filter(|name| !name.is_empty());
            if let Some(&name) =
                name.filter(|&&name| self.python_names.get(&chart.tid) != Some(name))
            {
                self.python_names.insert(chart.tid, name.clone());
                events.name_thread(chart.pid, chart.tid, &printable(&decode(name)))?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, events: &mut EventWriter) -> io::Result<()> {
        self.charts.values_mut().flatten().try_for_each(|chart| chart.finish(events))
    }

    /// Adds a track for a thread that lived too briefly for the recorder to see it, or whose id
    /// Python did not give.
    fn add_unrecorded_thread(
        &mut self,
        (pid, tid): (i64, i64),
        ids: &mut IdAllocator,
        events: &mut EventWriter,
    ) -> io::Result<()> {
        let process = match self.processes.get(&pid) {
            Some(&process) => process,
            None => {
                let process = ids.process(Some(pid));
                events.name_process(process, "(short-lived)")?;
                process
            }
        };
        let thread = ids.thread(Some(tid), Some(pid), process);
        self.add_thread(pid, tid, FlameChart::new(process, thread, self.bounds));
        Ok(())
    }
}
