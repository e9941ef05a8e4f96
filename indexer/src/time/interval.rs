//! ISO 8601 intervals.

use std::fmt;

use super::{Period, TimeError, iso, iso8601::parse_any_year};

/// A span of time. Its ends may lie outside the years that rows can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interval {
    /// The first instant in it.
    pub start: i64,
    /// The first instant after it; never before `start`.
    pub end: i64,
}

impl Interval {
    /// Reads `start/end`, `start/period` or `period/end`.
    pub fn parse(text: &str) -> Result<Self, TimeError> {
        let is_period = |part: &str| part.trim_start().starts_with(['P', 'p']);
        let (start, end) = match text.split_once('/').map(|(first, second)| (first.trim(), second.trim())) {
            Some((period, end)) if is_period(period) && !is_period(end) => {
                let end = parse_any_year(end)?;
                (Period::parse(period)?.shift(end, -1), end)
            }
            Some((start, period)) if is_period(period) => {
                let start = parse_any_year(start)?;
                (start, Period::parse(period)?.shift(start, 1))
            }
            Some((start, end)) => (parse_any_year(start)?, parse_any_year(end)?),
            None => return Err(TimeError::new(text, "is not an interval such as 2024-01-01/2024-02-01")),
        };
        if end < start {
            return Err(TimeError::new(text, "ends before it starts"));
        }
        Ok(Self { start, end })
    }

    /// Whether `time` is in it.
    pub fn contains(&self, time: i64) -> bool {
        (self.start..self.end).contains(&time)
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", iso(self.start), iso(self.end))
    }
}
