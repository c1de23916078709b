//! The capture format, through the crate's public API and the bytes of `docs/reference/format.md`.

mod cost;
mod damage;
mod dump;
mod heap;
mod malformed;
mod model;
mod other_readers;
mod program;
mod raw;
mod round_trip;
mod version_1;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run. For more, set `PROPTEST_CASES`.
fn seeded(cases: u32) -> Config {
    let config =
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_some() { config } else { Config { cases, ..config } }
}
