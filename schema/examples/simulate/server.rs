//! The simulated server: one process with 64 threads, of which four work.

use tachograph_schema::catalogue::{entity, metric, unit};
use tachograph_schema::{EntityId, Writer};

use super::maps::{Maps, resident_bytes};
use super::sheet::{Row, Sheet, about};
use super::world::{START_US, TICK_US, Thread, World};

pub const COMMAND: &str = "infer-server\0--model\0detector.rknn\0";
const PID: i64 = 2410;
const THREADS: i64 = 64;

pub struct Server {
    tasks: Sheet,
    maps: Maps,
    /// The process, then its threads.
    born: Vec<EntityId>,
    peak_bytes: f64,
}

impl Server {
    pub fn new(writer: &mut Writer) -> Self {
        let tasks = Sheet::new(writer, "tasks", Some(TICK_US));
        Server { tasks, maps: Maps::new(writer), born: Vec::new(), peak_bytes: 0.0 }
    }

    pub fn sample(&mut self, writer: &mut Writer, world: &World) {
        let first = self.born.is_empty();
        let rss = resident_bytes(world);
        self.peak_bytes = self.peak_bytes.max(rss);
        let row = &mut self.tasks.row(writer, world.now_us);
        let totals = |row: &mut Row| {
            cpu_time(row, world.cpu_s())
                .set(metric::MINOR_FAULTS, world.minor_faults)
                .set(metric::MAJOR_FAULTS, 0.0)
                .set(metric::READ, world.model_bytes)
                .set(metric::WRITE, 0.0)
                .set(metric::RSS, rss / 1024.0)
                .set(metric::SWAP, 0.0);
        };

        totals(row.entity(entity::TREE, || about!(cpu_clock = "exact")));
        row.set(metric::WAIT, world.threads.iter().map(|it| it.wait_s * 1e6).sum());

        totals(row.declared(|writer| {
            let about = about!(pid = PID, name = "infer-server", cmdline = COMMAND, root = 1);
            writer.declare_entity(entity::PROCESS, None, Some(START_US), about)
        }));
        row.set(metric::PEAK_RSS, self.peak_bytes / 1024.0);
        row.set(metric::THREADS, THREADS as f64);
        let process = row.id();
        if first {
            self.born.push(process);
        }

        // Those that sleep need only their first row.
        for index in 0..if first { THREADS } else { world.threads.len() as i64 } {
            row.declared(|writer| {
                let about = about!(tid = PID + index, name = &*thread_name(index));
                let thread =
                    writer.declare_entity(entity::THREAD, Some(process), Some(START_US), about);
                self.born.push(thread);
                thread
            });
            let asleep = Thread { core: index as usize % 8, ..Thread::default() };
            let thread = world.threads.get(index as usize).unwrap_or(&asleep);
            cpu_time(row, thread.cpu_s).set(metric::WAIT, thread.wait_s * 1e6);
            row.set(metric::CORE, thread.core as f64);
        }
    }

    pub fn read_maps(&mut self, writer: &mut Writer, world: &World) {
        self.maps.read(writer, self.born[0], world);
    }

    pub fn exit(&mut self, writer: &mut Writer, world: &World) {
        self.maps.sheet.end(writer, world.now_us);
        writer.update(self.born[0], about!(exit_code = 0));
        for &task in self.born.iter().rev() {
            writer.end(task, world.now_us);
        }
        writer.event(world.now_us, "exit", None, about!(code = 0));
    }
}

fn thread_name(index: i64) -> String {
    match index {
        0 => "infer-server".to_owned(),
        1..=3 => format!("npu-worker-{}", index - 1),
        _ => format!("http-pool-{}", index - 4),
    }
}

fn cpu_time<'r, 'a>(row: &'r mut Row<'a>, cpu_s: f64) -> &'r mut Row<'a> {
    row.set(metric::CPU, cpu_s * 1e6)
        .set(metric::USER.with_unit(unit::TICKS), cpu_s * 84.0)
        .set(metric::SYSTEM.with_unit(unit::TICKS), cpu_s * 16.0)
}
