//! Tests of the public interface, in one executable.
#![cfg(test)]

mod allocations;
mod building;
mod cases;
mod frames;
mod limits;
mod oracle;
mod raw;
mod responses;
mod stored;
mod validation;

use proptest::test_runner::{Config, RngSeed};

/// The broker's clock in every test that has no real one.
const NOW_MS: i64 = 1_700_000_000_000;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0x5eed), failure_persistence: None, ..Config::default() }
}
