//! Tests of the process tree against a scripted kernel and clock. A tick is 10 ms.

mod children;
mod discovery;
mod fallbacks;
mod orphans;
mod random;
mod recording;
mod scripted;
mod threads;

use proptest::test_runner::{Config, RngSeed};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
