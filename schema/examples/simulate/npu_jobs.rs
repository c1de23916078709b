//! The jobs of the simulated server's workers, each of which has an NPU core to itself.

use tachograph_schema::Writer;
use tachograph_schema::npu::{CallKind, JobDetails, NpuCall};

use super::noise::NoiseGenerator;
use super::server::PID;
use super::simulation::{START_US, Simulation, TICK_US};

pub struct SimulatedJobs {
    /// When each worker submits its next job.
    next_us: [i64; 3],
    noise: NoiseGenerator,
}

impl SimulatedJobs {
    pub fn new(noise: NoiseGenerator) -> Self {
        SimulatedJobs { next_us: [START_US; 3], noise }
    }

    /// Writes the jobs that ended in the last tick.
    pub fn write(&mut self, writer: &mut Writer, simulation: &Simulation) {
        for (worker, next_us) in self.next_us.iter_mut().enumerate() {
            let per_s = simulation.jobs_per_s[worker];
            *next_us = (*next_us).max(simulation.now_us - 2 * TICK_US);
            while per_s > 0.0 && *next_us + (1e6 / per_s) as i64 <= simulation.now_us {
                let hardware_us = (1e6 * simulation.job_s() * self.noise.factor(0.01)) as u32;
                let cores = 1 << worker;
                let job = JobDetails {
                    context: worker as u32 + 1,
                    hardware_us: Some(hardware_us),
                    requested_cores: cores,
                    cores,
                    is_nonblocking: false,
                };
                writer.npu_call(&NpuCall {
                    start_us: *next_us,
                    duration_us: hardware_us + (80.0 * self.noise.factor(0.5)) as u32,
                    pid: PID as i32,
                    tid: PID as i32 + 1 + worker as i32,
                    kind: CallKind::Submit,
                    error: 0,
                    job,
                });
                *next_us += (1e6 / per_s) as i64;
            }
        }
    }
}
