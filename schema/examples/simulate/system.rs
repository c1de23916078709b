//! What the simulated kernel says of the whole machine, and the recorder of itself.

use super::maps::resident_bytes;
use super::sheet::{Row, about};
use super::world::World;

const TOTAL_KIB: f64 = 7_926_000.0;

pub fn sample(row: &mut Row, world: &World) {
    let elapsed_s = world.elapsed_s();
    for (index, busy_s) in (0..).zip(world.core_busy_s) {
        let capacity = if index < 4 { 414 } else { 1024 };
        row.entity("cpu", || {
            about!(index = index, name = &*format!("cpu{index}"), capacity = capacity)
        });
        let busy = (busy_s * 100.0).floor();
        row.counter("busy", "ticks", busy).counter("idle", "ticks", elapsed_s * 100.0 - busy);
        row.counter("iowait", "ticks", 0.0).counter("steal", "ticks", 0.0);
    }

    let used_kib = 610_000.0 + resident_bytes(world) / 1024.0 + 400.0 * world.wobble;
    let cached_kib = 900_000.0 + world.model_bytes / 1024.0;
    let waited_s: f64 = world.threads.iter().map(|thread| thread.wait_s).sum();
    row.entity("system", || about!())
        .gauge("total_memory", "kib", TOTAL_KIB)
        .gauge("available_memory", "kib", TOTAL_KIB - used_kib)
        .gauge("free_memory", "kib", TOTAL_KIB - used_kib - cached_kib)
        .gauge("cached_memory", "kib", cached_kib)
        .gauge("total_swap", "kib", 0.0)
        .gauge("free_swap", "kib", 0.0)
        .gauge("load_average", "hundredths", 20.0 + 100.0 * world.cpu_s() / (elapsed_s + 60.0))
        .counter("cpu_pressure", "us", waited_s * 0.5e6)
        .counter("memory_pressure", "us", 0.0)
        .counter("io_pressure", "us", world.model_bytes / 400.0)
        .counter("swap_in", "kib", 0.0)
        .counter("swap_out", "kib", 0.0)
        .counter("oom_kills", "count", 0.0);

    row.entity("recorder", || about!())
        .counter("cpu", "us", elapsed_s * 3000.0)
        .gauge("peak_rss", "kib", 3072.0)
        .counter("missed_samples", "count", 0.0);
}
