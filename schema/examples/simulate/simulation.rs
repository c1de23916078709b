//! The state of the board and its server, advanced in steps of 0.1 s. Work produces heat, heat caps
//! the clocks, and the clocks set the rate of work.

use super::noise::NoiseGenerator;

pub const START_US: i64 = 600_000_000;
pub const TICK_US: i64 = 100_000;
pub const TICK_S: f64 = 0.1;
pub const MIB: f64 = 1_048_576.0;
pub const BIG_TOP_HZ: f64 = 2256e6;
pub const NPU_TOP_HZ: f64 = 1000e6;
pub const DEVICE_BYTES: f64 = 96.0 * MIB;
pub const MODEL_BYTES: f64 = 248.0 * MIB;
const LOADED_S: f64 = 7.0;
const WARM_S: f64 = 14.0;

#[derive(Clone, Copy, Hash, PartialEq, clap::ValueEnum)]
pub enum Scenario {
    /// Well cooled, and healthy throughout
    Steady,
    /// Heats past 85 °C, where the NPU and the big cores are capped
    Throttling,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Load,
    WarmUp,
    Inference,
}

/// A thread's totals so far, and the core that it runs on.
#[derive(Clone, Copy, Default)]
pub struct ThreadState {
    pub cpu_s: f64,
    pub wait_s: f64,
    pub switches: f64,
    pub core: usize,
}

pub struct Simulation {
    pub now_us: i64,
    pub stage: Stage,
    /// The main thread, which loads the model and then feeds the others, and one per NPU core.
    pub threads: [ThreadState; 4],
    pub core_busy_s: [f64; 8],
    /// The busy share of the last whole second, which is what the driver reports.
    pub npu_load: [f64; 3],
    pub celsius: f64,
    pub capped: bool,
    pub frames: f64,
    pub jobs_per_s: [f64; 3],
    pub model_bytes: f64,
    pub device_bytes: f64,
    pub heap_bytes: f64,
    pub minor_faults: f64,
    /// A random number near 1 that changes at each tick, for noisy readings.
    pub jitter: f64,
    tick: i64,
    npu_busy_s: [f64; 3],
    /// How far full load would eventually raise the temperature. `lag_s` is the time constant.
    rise_c: f64,
    lag_s: f64,
    /// A random factor that makes each run slightly faster or slower.
    speed_factor: f64,
    noise: NoiseGenerator,
}

impl Simulation {
    pub fn new(scenario: Scenario, duration_s: i64, mut noise: NoiseGenerator) -> Self {
        Simulation {
            now_us: START_US,
            stage: Stage::Load,
            threads: [4, 5, 6, 7].map(|core| ThreadState { core, ..ThreadState::default() }),
            core_busy_s: [0.0; 8],
            npu_load: [0.0; 3],
            celsius: 46.0,
            capped: false,
            frames: 0.0,
            jobs_per_s: [0.0; 3],
            model_bytes: 0.0,
            device_bytes: 0.0,
            heap_bytes: 2.0 * MIB,
            minor_faults: 0.0,
            jitter: 1.0,
            tick: 0,
            npu_busy_s: [0.0; 3],
            rise_c: if scenario == Scenario::Throttling { 48.0 } else { 19.0 },
            // Even the shortest run gets hot.
            lag_s: duration_s.min(180) as f64 / 3.6,
            speed_factor: noise.factor(0.004),
            noise,
        }
    }

    pub fn elapsed_s(&self) -> f64 {
        self.tick as f64 / 10.0
    }

    pub fn big_hz(&self) -> f64 {
        if self.capped { 1608e6 } else { BIG_TOP_HZ }
    }

    pub fn npu_hz(&self) -> f64 {
        if self.capped { 800e6 } else { NPU_TOP_HZ }
    }

    /// The hardware time of one frame.
    pub fn job_s(&self) -> f64 {
        0.020 * NPU_TOP_HZ / self.npu_hz()
    }

    pub fn cpu_s(&self) -> f64 {
        self.threads.iter().map(|thread| thread.cpu_s).sum()
    }

    pub fn step(&mut self) {
        self.tick += 1;
        self.now_us = START_US + self.tick * TICK_US + (self.noise.uniform() * 120.0) as i64;
        self.jitter = self.noise.factor(1.0);
        let power = if self.stage == Stage::Load { self.load() } else { self.infer() };
        for busy_s in &mut self.core_busy_s {
            *busy_s += TICK_S * 0.03 * self.noise.uniform();
        }
        if self.tick % 10 == 0 {
            self.npu_load = std::mem::take(&mut self.npu_busy_s);
        }
        self.celsius += (46.0 + self.rise_c * power - self.celsius) * TICK_S / self.lag_s;
        self.capped = self.celsius > if self.capped { 80.0 } else { 85.5 };
        self.stage = match self.elapsed_s() {
            ..LOADED_S => Stage::Load,
            ..WARM_S => Stage::WarmUp,
            _ => Stage::Inference,
        };
    }

    /// Simulates a tick of loading. Like `infer`, it returns the share of full power that was
    /// drawn.
    fn load(&mut self) -> f64 {
        let done = self.elapsed_s() / LOADED_S;
        self.model_bytes = MODEL_BYTES * done;
        self.heap_bytes = (2.0 + 30.0 * done) * MIB;
        self.minor_faults += 170.0 * self.noise.factor(0.1);
        self.run(0, 0.66);
        0.15
    }

    fn infer(&mut self) -> f64 {
        let warm_up_progress = ((self.elapsed_s() - LOADED_S) / (WARM_S - LOADED_S)).min(1.0);
        self.device_bytes = DEVICE_BYTES * (warm_up_progress * 4.0).min(1.0);
        if self.noise.uniform() < 0.05 || warm_up_progress < 1.0 {
            self.heap_bytes = (32.0 + 40.0 * warm_up_progress * self.noise.factor(0.02)) * MIB;
            self.minor_faults += 60.0 * self.noise.factor(0.2);
        }
        // A frame goes from a worker to its NPU core and back.
        let npu_s = self.job_s();
        let cpu_s = 0.005 * BIG_TOP_HZ / self.big_hz();
        let pace = self.speed_factor * (0.4 + 0.6 * warm_up_progress) * self.noise.factor(0.04);
        let mut all_per_s = 0.0;
        for worker in 0..3 {
            let per_s = pace * self.noise.factor(0.04) / (npu_s + cpu_s);
            self.npu_busy_s[worker] += TICK_S * (per_s * npu_s).min(1.0);
            self.run(worker + 1, per_s * cpu_s);
            self.jobs_per_s[worker] = per_s;
            all_per_s += per_s;
        }
        self.run(0, all_per_s * cpu_s * 0.6);
        self.frames += all_per_s * TICK_S;
        if self.capped { 0.85 } else { pace }
    }

    fn run(&mut self, thread: usize, share: f64) {
        let ran_s = TICK_S * (share * self.noise.factor(0.06)).min(1.0);
        let thread = &mut self.threads[thread];
        thread.cpu_s += ran_s;
        // A thread blocks after every 5 ms of work.
        thread.switches += ran_s / 0.005;
        thread.wait_s += ran_s * 0.01 * self.noise.uniform();
        self.core_busy_s[thread.core] += ran_s;
    }
}
