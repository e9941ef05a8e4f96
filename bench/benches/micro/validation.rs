//! Checking an uncompressed batch: its CRC-32C, and the walk over its records.

use std::hint::black_box;

use bytes::BytesMut;
use criterion::{Bencher, Criterion, Throughput};
use ringmill_wire::batch::{Codec, ProduceRules, ValidBatch, Validator, verify_crc};

use crate::records::{self, NOW_MS};

pub fn bench(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("validation");
    for (name, count, bytes) in [("15x1KiB", 15, 1024), ("148x100B", 148, 100), ("1x100B", 1, 100)] {
        let batch = records::batch(Codec::None, &records::values(count, bytes));
        group.throughput(Throughput::BytesDecimal(batch.len() as u64));
        group.bench_function(name, |bencher| validate(bencher, &batch));
        group.bench_function(format!("{name}/crc-alone"), |bencher| {
            bencher.iter(|| verify_crc(black_box(batch.as_bytes())))
        });
    }
}

/// One buffer goes round, so it is as warm as one that was just read from a socket, and no copy is timed.
pub fn validate(bencher: &mut Bencher<'_>, batch: &ValidBatch) {
    let (mut validator, rules, mut buffer) =
        (Validator::new(), ProduceRules::default(), BytesMut::from(batch.as_bytes()));
    bencher.iter(|| {
        let valid =
            validator.validate(black_box(std::mem::take(&mut buffer)), &rules, NOW_MS).expect("the batch is valid");
        buffer = valid.into_bytes().try_into_mut().expect("nothing else holds the buffer");
    });
}
