//! Dates and zones, over a wider range than jiff's: Druid's interval of all time spans 292 million years.

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, date},
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use super::{TimeError, scanner::Scanner};

pub(super) const SECOND: i64 = 1000;
pub(super) const MINUTE: i64 = 60 * SECOND;
pub(super) const HOUR: i64 = 60 * MINUTE;
pub(super) const DAY: i64 = 24 * HOUR;
pub(super) const WEEK: i64 = 7 * DAY;

/// The calendar repeats every 400 years, so jiff need only know one such cycle.
const CYCLE: i64 = 146_097 * DAY;
pub(super) const AVERAGE_MONTH: i64 = CYCLE / (400 * 12);
const EPOCH: Date = date(1970, 1, 1);

/// The first Monday of 1970.
pub(super) const MONDAY: i64 = 4 * DAY;

/// The start of a day, if there is such a day.
pub(super) fn midnight(year: i64, month: i64, day: i64) -> Option<i64> {
    let in_cycle = Date::new(year.rem_euclid(400) as i16, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    year.div_euclid(400).checked_mul(CYCLE)?.checked_add(in_cycle.duration_since(EPOCH).as_secs() * SECOND)
}

/// The start of a year's `day`th day, if it has one.
pub(super) fn ordinal_midnight(year: i64, day: i64) -> Option<i64> {
    let (start, end) = (midnight(year, 1, 1)?, midnight(year + 1, 1, 1)?);
    (1..=(end - start) / DAY).contains(&day).then(|| start + (day - 1) * DAY)
}

/// The year, month and day of a time.
pub(super) fn civil_date(time: i64) -> (i64, i64, i64) {
    let in_cycle = EPOCH.saturating_add(SignedDuration::from_hours(time.rem_euclid(CYCLE) / DAY * 24));
    (i64::from(in_cycle.year()) + time.div_euclid(CYCLE) * 400, in_cycle.month().into(), in_cycle.day().into())
}

/// The same day and time of another month, or its last day if it is shorter.
pub(super) fn add_months(time: i64, months: i64) -> i64 {
    if months == 0 {
        return time;
    }
    let (year, month, day) = civil_date(time);
    let target = year * 12 + month - 1 + months;
    let start =
        (day.min(28)..=day).rev().find_map(|day| midnight(target.div_euclid(12), target.rem_euclid(12) + 1, day));
    start.map_or(if months < 0 { i64::MIN } else { i64::MAX }, |start| start.saturating_add(time.rem_euclid(DAY)))
}

/// A time zone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Zone {
    /// Always this many milliseconds ahead of UTC.
    Fixed(i64),
    Named(TimeZone),
}

impl Zone {
    pub(super) const UTC: Self = Self::Fixed(0);

    /// `UTC`, an offset such as `+05:30`, or a name such as `Europe/Paris`.
    pub(super) fn parse(text: &str) -> Result<Self, TimeError> {
        let mut scanner = Scanner::new(text);
        if let Some(offset) = scanner.offset().filter(|_| scanner.is_done()) {
            return Ok(Self::Fixed(offset));
        }
        if ["UTC", "GMT", "Etc/UTC"].iter().any(|name| name.eq_ignore_ascii_case(text)) {
            return Ok(Self::UTC);
        }
        let named = TimeZone::get(text).ok().filter(|zone| !zone.is_unknown());
        named.map(Self::Named).ok_or_else(|| {
            TimeError::new(text, "is not in this machine's time zone database; write Europe/Paris or +01:00, say")
        })
    }

    /// What the zone's clocks show at `time`.
    pub(super) fn local(&self, time: i64) -> i64 {
        time.saturating_add(match self {
            Self::Fixed(offset) => *offset,
            Self::Named(zone) => millis(zone.to_offset(nearest_timestamp(time))),
        })
    }

    /// When the zone's clocks show `local`: the first time if they do so twice, and later if they skip it.
    pub(super) fn instant(&self, local: i64) -> i64 {
        local.saturating_sub(match self {
            Self::Fixed(offset) => *offset,
            Self::Named(zone) => {
                match zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(nearest_timestamp(local))).offset() {
                    AmbiguousOffset::Unambiguous { offset } => millis(offset),
                    AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => millis(before),
                }
            }
        })
    }
}

fn millis(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * SECOND
}

fn nearest_timestamp(time: i64) -> Timestamp {
    Timestamp::from_second(time.div_euclid(SECOND)).unwrap_or(if time < 0 { Timestamp::MIN } else { Timestamp::MAX })
}
