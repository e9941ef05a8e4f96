//! The records that the benchmarks work on.

use ringmill_wire::batch::{BatchBuilder, Codec, ValidBatch};

pub const NOW_MS: i64 = 1_800_000_000_000;

/// Steps `state`, and gives well-mixed bits. Every run sees the same ones.
pub fn random(state: &mut u64) -> u64 {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
    *state >> 32
}

/// Values like JSON events, whose names repeat and whose numbers do not. A constant would flatter the codecs.
pub fn values(count: usize, bytes: usize) -> Vec<Vec<u8>> {
    let mut state = 1;
    let value = |_| {
        let mut text = String::new();
        while text.len() < bytes {
            let name = ["user", "session", "amount", "region", "device", "status"][random(&mut state) as usize % 6];
            text += &format!(r#""{name}":{},"#, random(&mut state) % 100_000);
        }
        text.as_bytes()[..bytes].to_vec()
    };
    (0..count).map(value).collect()
}

pub fn batch(codec: Codec, values: &[Vec<u8>]) -> ValidBatch {
    let mut builder = BatchBuilder::new(codec);
    for value in values {
        builder.push(NOW_MS, None, Some(value));
    }
    builder.finish_valid()
}
