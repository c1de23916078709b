//! Tests of the capture format, through the crate's API and the bytes that
//! `docs/reference/format.md` specifies.

mod allocations;
mod cost;
mod damage;
mod dump;
mod malformed;
mod model;
mod npu_calls;
mod other_readers;
mod program;
mod raw;
mod released_types;
mod round_trip;
mod stacks;
mod version_1;

use proptest::test_runner::{Config, RngSeed};

/// Generates the same cases on every run. Set `PROPTEST_CASES` for more.
fn seeded(cases: u32) -> Config {
    let config =
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_some() { config } else { Config { cases, ..config } }
}
