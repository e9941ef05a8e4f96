//! Each compression codec, on a batch of 200 records of 200 bytes. Throughput is of the bytes before compression.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use ringmill_wire::batch::Codec;

use crate::{records, validation};

pub fn bench(criterion: &mut Criterion) {
    let values = records::values(200, 200);
    let mut group = criterion.benchmark_group("codec");
    group.throughput(Throughput::BytesDecimal(records::batch(Codec::None, &values).len() as u64));
    for codec in Codec::ALL {
        let batch = records::batch(codec, &values);
        group.bench_function(format!("{codec}/validate"), |bencher| validation::validate(bencher, &batch));
        group.bench_function(format!("{codec}/build"), |bencher| {
            bencher.iter(|| records::batch(codec, black_box(&values)))
        });
    }
}
