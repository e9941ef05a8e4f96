//! Times, periods and buckets, as Druid writes them. A time is milliseconds since 1970, in UTC.

mod calendar;
mod format;
mod granularity;
mod interval;
mod iso8601;
mod pattern;
mod period;
mod scanner;
#[cfg(test)]
mod tests;

pub use format::TimestampFormat;
pub use granularity::Granularity;
pub use interval::Interval;
pub use iso8601::{iso, parse_iso};
pub use period::Period;

use crate::spec::json::quote;

/// The first instant of the year 1, and the earliest time that a row may have.
pub const MIN_TIME: i64 = -62_135_596_800_000;

/// The last instant of the year 9999, and the latest time that a row may have.
pub const MAX_TIME: i64 = 253_402_300_799_999;

/// The time by the system's clock.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Why a time, a period or a format cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TimeError(String);

impl TimeError {
    #[cold]
    fn new(text: &str, fault: impl std::fmt::Display) -> Self {
        Self(format!("{} {fault}", quote(text)))
    }
}

fn within_years(time: i64, text: &str) -> Result<i64, TimeError> {
    match time {
        MIN_TIME..=MAX_TIME => Ok(time),
        _ => Err(TimeError::new(text, "is outside the years 1 to 9999")),
    }
}
