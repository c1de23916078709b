//! The simulated server: one process with 64 threads, of which four work.

use tachograph_schema::catalogue::{entity, metric, unit};
use tachograph_schema::{EntityId, Writer};

use super::group::{SampleGroup, SampleRow, attributes};
use super::maps::{SimulatedMaps, resident_bytes};
use super::simulation::{MIB, START_US, Simulation, TICK_US, ThreadState};
use super::waits::SimulatedWaits;

pub const COMMAND: &str = "infer-server\0--model\0detector.rknn\0";
pub const PID: i64 = 2410;
const THREADS: i64 = 64;

pub struct SimulatedServer {
    tasks: SampleGroup,
    maps: SimulatedMaps,
    waits: SimulatedWaits,
    /// The process, then its threads.
    entities: Vec<EntityId>,
    peak_bytes: f64,
}

impl SimulatedServer {
    pub fn new(writer: &mut Writer) -> Self {
        let tasks = SampleGroup::new(writer, "tasks", Some(TICK_US));
        SimulatedServer {
            tasks,
            maps: SimulatedMaps::new(writer),
            waits: SimulatedWaits::new(writer),
            entities: Vec::new(),
            peak_bytes: 0.0,
        }
    }

    pub fn sample(&mut self, writer: &mut Writer, simulation: &Simulation) {
        let first = self.entities.is_empty();
        let rss = resident_bytes(simulation);
        self.peak_bytes = self.peak_bytes.max(rss);
        let row = &mut self.tasks.row(writer, simulation.now_us);
        let totals = |row: &mut SampleRow| {
            cpu_time(row, simulation.cpu_s())
                .set(metric::MINOR_FAULTS, simulation.minor_faults)
                .set(metric::MAJOR_FAULTS, 0.0)
                .set(metric::READ, simulation.model_bytes)
                .set(metric::WRITE, 0.0)
                .set(metric::RSS, rss / 1024.0)
                .set(metric::SWAP, 0.0);
        };

        totals(row.entity(entity::TREE, || attributes!(cpu_clock = "exact")));
        row.set(metric::WAIT, simulation.threads.iter().map(|it| it.wait_s * 1e6).sum());

        totals(row.entity_declared_by(|writer| {
            let attributes = attributes!(
                pid = PID,
                ppid = 1,
                name = "infer-server",
                cmdline = COMMAND,
                root = 1
            );
            writer.declare_entity(entity::PROCESS, None, Some(START_US), attributes)
        }));
        row.set(metric::PEAK_RSS, self.peak_bytes / 1024.0);
        row.set(metric::THREADS, THREADS as f64);
        // The NPU's runtime holds a descriptor for each buffer.
        row.set(metric::OPEN_FILES, 9.0 + simulation.device_bytes / (4.0 * MIB));
        row.set(metric::OPEN_FILES_LIMIT, 1024.0);
        let process = row.id();
        if first {
            self.entities.push(process);
        }

        // Threads that always sleep need only their first row.
        for index in 0..if first { THREADS } else { simulation.threads.len() as i64 } {
            row.entity_declared_by(|writer| {
                let attributes = attributes!(tid = PID + index, name = &*thread_name(index));
                let thread = writer.declare_entity(
                    entity::THREAD,
                    Some(process),
                    Some(START_US),
                    attributes,
                );
                self.entities.push(thread);
                thread
            });
            let asleep = ThreadState { core: index as usize % 8, ..ThreadState::default() };
            let thread = simulation.threads.get(index as usize).unwrap_or(&asleep);
            cpu_time(row, thread.cpu_s).set(metric::WAIT, thread.wait_s * 1e6);
            row.set(metric::CORE, thread.core as f64).set(metric::SWITCHES, thread.switches);
        }
    }

    pub fn sample_waits(&mut self, writer: &mut Writer, simulation: &Simulation) {
        self.waits.sample(writer, &self.entities[1..], simulation);
    }

    pub fn read_maps(&mut self, writer: &mut Writer, simulation: &Simulation) {
        self.maps.read(writer, self.entities[0], simulation);
    }

    pub fn exit(&mut self, writer: &mut Writer, simulation: &Simulation) {
        self.maps.group.end(writer, simulation.now_us);
        writer.update(self.entities[0], attributes!(exit_code = 0));
        for &task in self.entities.iter().rev() {
            writer.end(task, simulation.now_us);
        }
        writer.event(simulation.now_us, "exit", None, attributes!(code = 0));
    }
}

fn thread_name(index: i64) -> String {
    match index {
        0 => "infer-server".to_owned(),
        1..=3 => format!("npu-worker-{}", index - 1),
        _ => format!("http-pool-{}", index - 4),
    }
}

fn cpu_time<'r, 'a>(row: &'r mut SampleRow<'a>, cpu_s: f64) -> &'r mut SampleRow<'a> {
    row.set(metric::CPU, cpu_s * 1e6)
        .set(metric::USER.with_unit(unit::TICKS), cpu_s * 84.0)
        .set(metric::SYSTEM.with_unit(unit::TICKS), cpu_s * 16.0)
}
