//! A program's own phases, instants and counts.

use std::io;

use serde_json::json;

use super::TraceWriter;
use super::counter::Counter;
use crate::format::text::printable;
use crate::load::Markers;
use crate::render::lanes::Lanes;

impl TraceWriter<'_> {
    pub fn add_markers(&mut self, markers: &Markers) -> io::Result<()> {
        if markers.is_empty() {
            return Ok(());
        }
        let pid = self.group("Phases")?;
        for (name, phase) in &markers.phases {
            let name = printable(name);
            let (mut lanes, mut tids) = (Lanes::new(), Vec::new());
            for run in &phase.runs {
                // A run may start in the very microsecond that the one before it ends.
                let lane = lanes.take(run.span.from + 1, run.span.to);
                if lane > tids.len() {
                    tids.push(self.ids.made_up());
                    self.events.name_thread(pid, tids[lane - 1], &name)?;
                }
                let mut about = serde_json::Map::new();
                about.extend(markers.id(run).map(|id| ("id".to_owned(), json!(printable(id)))));
                about.extend(run.cpu().map(|cpu| ("cpu_us".to_owned(), json!(cpu))));
                about.extend(run.is_open.then(|| ("left_open".to_owned(), json!(true))));
                self.events.slice(pid, tids[lane - 1], &name, run.span, &about.into())?;
            }
        }
        for (name, times) in &markers.instants {
            let name = printable(name);
            times.iter().try_for_each(|&time| self.events.instant(pid, &name, time, &json!({})))?;
        }
        for rate in markers.rates(self.window) {
            let mut counter = Counter::new(pid, "", &rate);
            counter.add(&rate, self.window.bounds(), |_| false, &mut self.events)?;
        }
        Ok(())
    }
}
