//! The pieces of the data path, one at a time: `cargo bench -p ringmill-bench [-- FILTER]`.
//!
//! They are one executable, so that they are linked once. Logs are written under `TMPDIR`.
#![allow(clippy::disallowed_methods, reason = "a benchmark is no node, and is never simulated")]

mod append;
mod codecs;
mod hop;
mod lookup;
mod on_shard;
mod records;
mod validation;
mod wire;

use std::time::Duration;

use criterion::Criterion;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .sample_size(30)
        .nresamples(10_000)
        .configure_from_args();
    for subject in [validation::bench, codecs::bench, wire::bench, append::bench, lookup::bench, hop::bench] {
        subject(&mut criterion);
    }
    criterion.final_summary();
}
