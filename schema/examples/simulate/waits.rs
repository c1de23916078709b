//! What the server's threads are blocked on, sampled once a second.

use tachograph_schema::catalogue::{WAITS_GROUP, entity, metric};
use tachograph_schema::{EntityId, Writer};

use super::group::{SampleGroup, attributes};
use super::noise::NoiseGenerator;
use super::simulation::{Simulation, Stage};

pub struct SimulatedWaits {
    group: SampleGroup,
    disk: EntityId,
    poll: EntityId,
    lock: EntityId,
    npu: EntityId,
    noise: NoiseGenerator,
}

impl SimulatedWaits {
    /// The symbols are those of the vendor's 5.10 kernel.
    pub fn new(writer: &mut Writer) -> Self {
        let [disk, poll, lock, npu] =
            ["wait_on_page_bit_common", "do_epoll_wait", "futex_wait_queue_me", "rknpu_job_wait"]
                .map(|name| {
                    writer.declare_entity(
                        entity::WAIT_CHANNEL,
                        None,
                        None,
                        attributes!(name = name),
                    )
                });
        let group = SampleGroup::new(writer, WAITS_GROUP, None);
        SimulatedWaits { group, disk, poll, lock, npu, noise: NoiseGenerator::default() }
    }

    pub fn sample(&mut self, writer: &mut Writer, threads: &[EntityId], simulation: &Simulation) {
        let row = &mut self.group.row(writer, simulation.now_us);
        for (index, &thread) in threads.iter().enumerate() {
            let (channel, running_share) = match (index, simulation.stage) {
                (0, Stage::Load) => (self.disk, 0.66),
                (0, _) => (self.poll, 0.36),
                (1..=3, Stage::WarmUp | Stage::Inference) => (self.npu, 0.2),
                _ => (self.lock, 0.0),
            };
            let is_running = simulation.elapsed_s() > 0.0 && self.noise.uniform() < running_share;
            let value = if is_running { 0.0 } else { channel.0 as f64 };
            row.entity_declared_by(|_| thread).set(metric::WCHAN, value);
        }
    }
}
