//! What the simulated kernel says of the whole machine, and the recorder of itself.

use tachograph_schema::catalogue::{entity, metric, unit};

use super::maps::resident_bytes;
use super::sheet::{Row, about};
use super::world::World;

const TOTAL_KIB: f64 = 7_926_000.0;

pub fn sample(row: &mut Row, world: &World) {
    let elapsed_s = world.elapsed_s();
    for (index, busy_s) in (0..).zip(world.core_busy_s) {
        let capacity = if index < 4 { 414 } else { 1024 };
        row.entity(entity::CPU, || {
            about!(index = index, name = &*format!("cpu{index}"), capacity = capacity)
        });
        let busy = (busy_s * 100.0).floor();
        row.set(metric::BUSY.with_unit(unit::TICKS), busy)
            .set(metric::IDLE.with_unit(unit::TICKS), elapsed_s * 100.0 - busy);
        row.set(metric::IOWAIT.with_unit(unit::TICKS), 0.0)
            .set(metric::STEAL.with_unit(unit::TICKS), 0.0);
    }

    let used_kib = 610_000.0 + resident_bytes(world) / 1024.0 + 400.0 * world.wobble;
    let cached_kib = 900_000.0 + world.model_bytes / 1024.0;
    let waited_s: f64 = world.threads.iter().map(|thread| thread.wait_s).sum();
    row.entity(entity::SYSTEM, || about!())
        .set(metric::TOTAL_MEMORY, TOTAL_KIB)
        .set(metric::AVAILABLE_MEMORY, TOTAL_KIB - used_kib)
        .set(metric::FREE_MEMORY, TOTAL_KIB - used_kib - cached_kib)
        .set(metric::CACHED_MEMORY, cached_kib)
        .set(metric::TOTAL_SWAP, 0.0)
        .set(metric::FREE_SWAP, 0.0)
        .set(metric::LOAD_AVERAGE, 20.0 + 100.0 * world.cpu_s() / (elapsed_s + 60.0))
        .set(metric::CPU_PRESSURE, waited_s * 0.5e6)
        .set(metric::MEMORY_PRESSURE, 0.0)
        .set(metric::IO_PRESSURE, world.model_bytes / 400.0)
        .set(metric::SWAP_IN, 0.0)
        .set(metric::SWAP_OUT, 0.0)
        .set(metric::OOM_KILLS, 0.0);

    row.entity(entity::RECORDER, || about!())
        .set(metric::CPU, elapsed_s * 3000.0)
        .set(metric::PEAK_RSS, 3072.0)
        .set(metric::MISSED_SAMPLES, 0.0);
}
