//! Record values that compress as real ones do.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const LEVELS: [&str; 4] = ["info", "info", "info", "warn"];
const SERVICES: [&str; 4] = ["checkout", "catalogue", "payments", "search"];
const PATHS: [&str; 4] = ["orders", "baskets", "products", "customers"];
const MESSAGES: [&str; 4] = [
    "request completed",
    "served from the cache",
    "upstream was slow to answer",
    "session renewed for returning customer",
];

/// An endless log in JSON lines, the same in every run.
pub(super) struct Payload {
    random: SmallRng,
    time_ms: u64,
    unread: Vec<u8>,
}

impl Payload {
    pub fn new() -> Self {
        Self { random: SmallRng::seed_from_u64(0), time_ms: 1_700_000_000_000, unread: Vec::new() }
    }

    /// The next `length` bytes.
    pub fn take(&mut self, length: usize) -> Vec<u8> {
        while self.unread.len() < length {
            let line = self.line();
            self.unread.extend_from_slice(line.as_bytes());
        }
        self.unread.drain(..length).collect()
    }

    fn line(&mut self) -> String {
        let random = &mut self.random;
        self.time_ms += random.random_range(0..20);
        let [level, service, path, message] =
            [LEVELS, SERVICES, PATHS, MESSAGES].map(|words| words[random.random_range(0..words.len())]);
        let (time, trace, item) = (self.time_ms, random.random::<u64>(), random.random_range(0..100_000));
        let (host, duration) = (random.random_range(0..16), random.random_range(1..500));
        format!(
            "{{\"time\":{time},\"level\":\"{level}\",\"service\":\"{service}\",\"host\":\"web-{host:02}\",\
             \"trace\":\"{trace:016x}\",\"method\":\"GET\",\"path\":\"/api/v2/{path}/{item}\",\"status\":200,\
             \"duration_ms\":{duration},\"message\":\"{message}\"}}\n"
        )
    }
}
