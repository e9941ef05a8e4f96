//! Which partition a record goes to.

use crate::cli::remote::Topic;

/// Records with no key stay with one partition for this much, which keeps batches large and short inputs in order.
const STICKY_BYTES: usize = 256 << 10;

pub(super) struct Partitioner {
    /// As it was at the start, so that a key stays in one partition for the whole run.
    count: usize,
    current: usize,
    stuck_bytes: usize,
}

impl Partitioner {
    pub(super) fn new(count: usize, first: usize) -> Self {
        Self { count, current: first % count, stuck_bytes: STICKY_BYTES }
    }

    pub(super) fn choose(&mut self, topic: &Topic, key: Option<&[u8]>, line_bytes: usize) -> i32 {
        if let Some(key) = key {
            return ((murmur2(key) & 0x7fff_ffff) as usize % self.count) as i32;
        }
        if self.stuck_bytes >= STICKY_BYTES {
            let mut following = (1..=self.count).map(|step| (self.current + step) % self.count);
            self.current = following.find(|index| topic.leader(*index as i32).is_ok()).unwrap_or(self.current);
            self.stuck_bytes = 0;
        }
        self.stuck_bytes += line_bytes + 1;
        self.current as i32
    }
}

/// Austin Appleby's MurmurHash2, with the seed that Kafka's Java producer uses.
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const FACTOR: u32 = 0x5bd1_e995;
    let mix = |word: u32, shift: u32| (word ^ (word >> shift)).wrapping_mul(FACTOR);
    let (words, tail) = key.as_chunks();
    let mut hash = words.iter().fold(SEED ^ key.len() as u32, |hash, word| {
        hash.wrapping_mul(FACTOR) ^ mix(u32::from_le_bytes(*word).wrapping_mul(FACTOR), 24)
    });
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rfold(0, |word, byte| (word << 8) | u32::from(*byte))).wrapping_mul(FACTOR);
    }
    hash = mix(hash, 13);
    hash ^ (hash >> 15)
}
