//! Distributions of times, in nanoseconds.

use hdrhistogram::Histogram;

use crate::results::Percentiles;

const LONGEST_NS: u64 = 3_600_000_000_000;
const SIGNIFICANT_DIGITS: u8 = 3;

/// An empty histogram of nanoseconds. It never grows, so recording allocates nothing.
pub(crate) fn empty() -> Histogram<u64> {
    Histogram::new_with_max(LONGEST_NS, SIGNIFICANT_DIGITS).expect("the bounds are valid")
}

/// Its usual points, unless it has no samples.
pub(crate) fn percentiles(histogram: &Histogram<u64>) -> Option<Percentiles> {
    let at = |quantile| histogram.value_at_quantile(quantile) as f64 / 1e3;
    (!histogram.is_empty()).then(|| Percentiles {
        p50_us: at(0.5),
        p90_us: at(0.9),
        p99_us: at(0.99),
        p99_9_us: at(0.999),
        p99_99_us: at(0.9999),
        max_us: at(1.0),
    })
}
