//! What became of the rows that were read: counts, rates, and samples of the bad ones.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

const LONGEST_SAMPLE_BYTES: usize = 1000;
const WINDOWS: [(&str, f64); 3] = [("1m", 60.0), ("5m", 300.0), ("15m", 900.0)];
const NAMES: [&str; 5] = ["processed", "processedBytes", "processedWithError", "thrownAway", "unparseable"];

/// Druid's row counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Counts {
    pub(crate) processed: u64,
    pub(crate) processed_bytes: u64,
    pub(crate) processed_with_error: u64,
    pub(crate) thrown_away: u64,
    pub(crate) unparseable: u64,
}

impl Counts {
    /// What `maxParseExceptions` limits.
    pub(crate) fn parse_errors(&self) -> u64 {
        self.processed_with_error + self.unparseable
    }

    fn in_order(&self) -> [u64; 5] {
        [self.processed, self.processed_bytes, self.processed_with_error, self.thrown_away, self.unparseable]
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.processed += other.processed;
        self.processed_bytes += other.processed_bytes;
        self.processed_with_error += other.processed_with_error;
        self.thrown_away += other.thrown_away;
        self.unparseable += other.unparseable;
    }
}

/// Each counter's rate per second, as an exponential average over each window.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rates([[f64; 5]; 3]);

impl Rates {
    pub(crate) fn observe(&mut self, counts: Counts, over: Duration) {
        let seconds = over.as_secs_f64().max(1e-6);
        for (rates, (_, window)) in self.0.iter_mut().zip(WINDOWS) {
            let weight = -(-seconds / window).exp_m1();
            for (rate, count) in rates.iter_mut().zip(counts.in_order()) {
                *rate += weight * (count as f64 / seconds - *rate);
            }
        }
    }

    pub(crate) fn to_json(self) -> Value {
        let named = |rates: [f64; 5]| NAMES.into_iter().zip(rates).collect::<Value>();
        WINDOWS.into_iter().zip(self.0).map(|((window, _), rates)| (window, named(rates))).collect()
    }
}

/// A row that could not be parsed, in whole or in part.
#[derive(Debug)]
pub(crate) struct Sample {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    pub(crate) input: String,
    pub(crate) cause: String,
    pub(crate) time: i64,
}

/// The start of `bytes`, as text.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_SAMPLE_BYTES)]).into_owned();
    if bytes.len() > LONGEST_SAMPLE_BYTES {
        text.truncate(text.floor_char_boundary(LONGEST_SAMPLE_BYTES - 3));
        text.push_str("...");
    }
    text
}

/// What outlives a supervisor's tasks.
#[derive(Debug, Default)]
pub(crate) struct Totals {
    pub(crate) published: Counts,
    samples: VecDeque<Sample>,
}

impl Totals {
    /// Keeps the last `limit` samples. One that a replica or an earlier task has given is not repeated.
    pub(crate) fn keep(&mut self, sample: Sample, limit: usize) {
        let is_same = |kept: &Sample| {
            (kept.offset, kept.partition, &kept.topic, &kept.cause)
                == (sample.offset, sample.partition, &sample.topic, &sample.cause)
        };
        if !self.samples.iter().any(is_same) {
            self.samples.push_back(sample);
        }
        self.samples.drain(..self.samples.len().saturating_sub(limit));
    }

    pub(crate) fn samples(&self) -> Value {
        let shown = |Sample { topic, partition, offset, input, cause, time }: &Sample| {
            json!({
                "topic": topic, "partition": partition, "offset": offset,
                "input": input, "details": [cause], "timeOfExceptionMillis": time,
            })
        };
        self.samples.iter().map(shown).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_samples_are_kept_and_none_twice() {
        let mut totals = Totals::default();
        for offset in [1, 2, 3, 3, 2] {
            let (topic, input, cause) = ("edits".into(), "{".into(), "cut short".into());
            totals.keep(Sample { topic, partition: 0, offset, input, cause, time: 0 }, 2);
        }
        assert_eq!(totals.samples.iter().map(|sample| sample.offset).collect::<Vec<_>>(), [2, 3]);
    }

    #[test]
    fn a_long_row_is_cut_between_characters() {
        assert_eq!(excerpt("é".repeat(900).as_bytes()), "é".repeat(498) + "...");
    }

    #[test]
    fn a_steady_rate_is_reached_first_in_the_shortest_window() {
        let mut rates = Rates::default();
        (0..600).for_each(|_| rates.observe(Counts { processed: 10, ..Counts::default() }, Duration::from_secs(1)));
        let rate = |window: &str| rates.to_json()[window]["processed"].as_f64().unwrap();
        assert!((rate("1m") - 10.0).abs() < 0.01 && rate("15m") < 5.0);
    }
}
