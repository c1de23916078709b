//! A shell that sleeps, and runs one brief child each minute. Its capture is small but has many
//! tasks, which exposes any cost that grows with samples times tasks.

use std::error::Error;
use std::io::Write;

use tachograph_schema::Writer;
use tachograph_schema::catalogue::{entity, metric};

use super::group::attributes;
use super::simulation::START_US;

const PID: i64 = 2410;
/// The shell is sampled once a second, as in a flight recording.
const TICK_US: i64 = 1_000_000;
const TICKS_PER_CHILD: i64 = 60;
/// A child is busy for this many samples.
const CHILD_TICKS: i64 = 2;

pub fn write(id: u64, duration_s: i64, out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    let metadata =
        attributes!(host = "simulated", mode = "launch", command = "sh\0", simulated = 1);
    let mut writer = Writer::new(id, START_US, metadata)?;
    let tasks = writer.group("tasks", Some(TICK_US));
    let tree = writer.declare_entity(entity::TREE, None, None, attributes!(cpu_clock = "exact"));
    let tree_cpu = writer.declare_series(tasks, tree, metric::CPU);
    let shell = attributes!(pid = PID, name = "sh", root = 1);
    let shell = writer.declare_entity(entity::PROCESS, None, Some(START_US), shell);
    let shell_cpu = writer.declare_series(tasks, shell, metric::CPU);

    let last_tick = duration_s * 1_000_000 / TICK_US;
    let (mut child, mut busy_us, mut chunk) = (None, 0, Vec::new());
    for tick in 0..=last_tick {
        let now_us = START_US + tick * TICK_US;
        let age = tick % TICKS_PER_CHILD;
        writer.sample(tasks, now_us);
        if age == 1 {
            let attributes = attributes!(pid = PID + tick, name = "job");
            let process = writer.declare_entity(
                entity::PROCESS,
                Some(shell),
                Some(now_us - TICK_US),
                attributes,
            );
            child = Some((process, writer.declare_series(tasks, process, metric::CPU)));
        }
        if let Some((_, cpu)) = child {
            writer.set(cpu, age * TICK_US);
            busy_us += TICK_US;
        }
        writer.set(tree_cpu, busy_us);
        writer.set(shell_cpu, 0);
        if let Some((process, _)) = child.take_if(|_| age == CHILD_TICKS) {
            writer.end(process, now_us);
        }
        if tick == last_tick {
            writer.end(shell, now_us);
            writer.event(now_us, "exit", None, attributes!(code = 0));
            writer.event(now_us, "end", None, attributes!(reason = "exit"));
            writer.finish(now_us, &mut chunk)?;
        } else if tick > 0 && tick % 2 == 0 {
            writer.seal(now_us, &mut chunk)?;
        }
        out.write_all(&chunk)?;
        chunk.clear();
    }
    Ok(out.flush()?)
}
