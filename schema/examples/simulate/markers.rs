//! The markers that the simulated server writes: three phases, and a count of frames.

use tachograph_schema::{Marker, MarkerBatch, Stamp, Verb, Writer};

use super::simulation::{Simulation, Stage};

#[derive(Default)]
pub struct MarkerScript {
    batch: MarkerBatch,
    open: Option<Marker<'static>>,
    frames: u64,
}

impl MarkerScript {
    pub fn follow(&mut self, simulation: &Simulation) {
        let done = simulation.frames as u64 - self.frames;
        if done > 0 {
            self.frames += done;
            self.batch.push(marker(Verb::Count(done), "frames", simulation.now_us));
        }
        let name = match simulation.stage {
            Stage::Load => "load",
            Stage::WarmUp => "warm-up",
            Stage::Inference => "inference",
        };
        if self.open.is_none_or(|open| open.name != name.as_bytes()) {
            self.end_phase(simulation);
            self.batch.push(*self.open.insert(marker(Verb::Begin, name, simulation.now_us)));
        }
    }

    pub fn end_phase(&mut self, simulation: &Simulation) {
        if let Some(open) = self.open.take() {
            self.batch.push(Marker { verb: Verb::End, time_us: simulation.now_us, ..open });
        }
    }

    pub fn store(&mut self, writer: &mut Writer, now_us: i64) {
        writer.event(now_us, "markers", None, self.batch.take());
    }

    /// Every earlier marker must have been stored before this is called.
    pub fn restate(&mut self, writer: &mut Writer, now_us: i64) {
        let total = marker(Verb::Count(self.frames), "frames", now_us);
        self.open.into_iter().chain([total]).for_each(|marker| self.batch.push(marker));
        writer.event(now_us, "markers_restated", None, self.batch.take());
    }
}

fn marker(verb: Verb, name: &str, time_us: i64) -> Marker<'_> {
    Marker { verb, name: name.as_bytes(), id: None, time_us, stamp: Stamp::Writer, cpu_us: None }
}
