//! Druid's granularities: ways to cut time into buckets.

use serde_json::Value;

use super::{
    Period, TimeError,
    calendar::{AVERAGE_MONTH, DAY, HOUR, MONDAY, Zone, add_months},
    parse_iso,
};
use crate::spec::json::{Field, Object, SpecError};

const NAMES: [(&str, &str); 14] = [
    ("second", "PT1S"),
    ("minute", "PT1M"),
    ("five_minute", "PT5M"),
    ("ten_minute", "PT10M"),
    ("fifteen_minute", "PT15M"),
    ("thirty_minute", "PT30M"),
    ("hour", "PT1H"),
    ("six_hour", "PT6H"),
    ("eight_hour", "PT8H"),
    ("day", "P1D"),
    ("week", "P1W"),
    ("month", "P1M"),
    ("quarter", "P3M"),
    ("year", "P1Y"),
];

const LONGEST_BUCKET: i64 = 10_000 * 12 * AVERAGE_MONTH;

/// Times beyond this count as this, which keeps the arithmetic within 64 bits.
const FARTHEST: i64 = i64::MAX / 4 * 3;

/// A way to cut time into buckets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Granularity(Rule);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Rule {
    All,
    /// Buckets of one length, one of which starts at `origin`.
    Even {
        length: i64,
        origin: i64,
    },
    /// The hours on a zone's clocks, which have not always been a whole number of hours from where they are now.
    LocalHours(Zone),
    Calendar(Calendar),
}

/// Buckets whose length varies with the month, or with a zone's clock changes.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Calendar {
    period: Period,
    local_origin: i64,
    zone: Zone,
}

impl Granularity {
    /// One bucket for all time.
    pub const ALL: Self = Self(Rule::All);

    /// A bucket for each millisecond.
    pub const NONE: Self = Self::even(1, 0);

    /// A bucket for each day in UTC.
    pub const DAY: Self = Self::even(DAY, 0);

    const fn even(length: i64, origin: i64) -> Self {
        Self(Rule::Even { length, origin: origin.rem_euclid(length) })
    }

    /// Reads one of Druid's names, such as `HOUR`, in any letter case.
    pub fn parse(text: &str) -> Result<Self, TimeError> {
        let name = text.trim().to_ascii_lowercase();
        match (name.as_str(), NAMES.iter().find(|(known, _)| *known == name)) {
            ("all", _) => Ok(Self::ALL),
            ("none", _) => Ok(Self::NONE),
            (_, Some((_, period))) => Self::of_period(period, None, Zone::UTC),
            (_, None) => {
                let names = NAMES.map(|(name, _)| name).join(", ");
                let object = r#"{"type": "period", "period": "PT2H"}"#;
                Err(TimeError::new(text, format!("is not a granularity; use none, {names}, all, or the form {object}")))
            }
        }
    }

    /// Reads a name, or an object of type `period`, `duration`, `none` or `all`.
    pub fn read(field: &Field<'_>) -> Result<Self, SpecError> {
        type Reader = fn(&mut Object<'_>) -> Result<Granularity, SpecError>;
        match field.value {
            Value::String(_) => return field.parsed(Self::parse),
            Value::Object(_) => {}
            _ => return Err(field.expected("a name such as \"hour\", or an object")),
        }
        let mut object = field.object()?;
        let read = object.required("type")?.choice::<Reader>(&[
            ("period", Self::read_period),
            ("duration", Self::read_duration),
            ("none", |_| Ok(Self::NONE)),
            ("all", |_| Ok(Self::ALL)),
        ])?;
        let granularity = read(&mut object)?;
        object.finish()?;
        Ok(granularity)
    }

    fn read_period(object: &mut Object<'_>) -> Result<Self, SpecError> {
        let zone = object.read("timeZone", |field| field.parsed(Zone::parse))?.unwrap_or(Zone::UTC);
        let origin = object.read("origin", |field| field.parsed(parse_iso))?;
        object.required("period")?.parsed(|period| Self::of_period(period, origin, zone))
    }

    fn read_duration(object: &mut Object<'_>) -> Result<Self, SpecError> {
        let origin = object.read("origin", |field| field.parsed(parse_iso))?;
        Ok(Self::even(object.required("duration")?.integer(1..=LONGEST_BUCKET)?, origin.unwrap_or(0)))
    }

    fn of_period(text: &str, origin: Option<i64>, zone: Zone) -> Result<Self, TimeError> {
        let period = Period::parse(text)?;
        let length = period.average_millis();
        if !(1..=LONGEST_BUCKET).contains(&length) {
            return Err(TimeError::new(text, "must be from a millisecond to 10,000 years long"));
        }
        // In Druid `P1W` starts on Mondays, while `P7D` and `P2W` count from 1970-01-01, a Thursday.
        let default_origin = if text.eq_ignore_ascii_case("P1W") { MONDAY } else { 0 };
        let local_origin = origin.map_or(default_origin, |origin| zone.local(origin));
        let is_fixed = matches!(zone, Zone::Fixed(_));
        Ok(if !is_fixed && origin.is_none() && length == HOUR {
            Self(Rule::LocalHours(zone))
        } else if period.months == 0 && (is_fixed || period.days == 0) {
            Self::even(length, origin.unwrap_or_else(|| zone.instant(local_origin)))
        } else {
            Self(Rule::Calendar(Calendar { period, local_origin, zone }))
        })
    }

    /// Whether all time is one bucket.
    pub fn is_all(&self) -> bool {
        matches!(self.0, Rule::All)
    }

    /// Whether times are left as they are.
    pub fn is_none(&self) -> bool {
        matches!(self.0, Rule::Even { length: 1, .. })
    }

    /// The start of the bucket that holds `time`.
    #[inline]
    pub fn truncate(&self, time: i64) -> i64 {
        let near = time.clamp(-FARTHEST, FARTHEST);
        match &self.0 {
            Rule::All => i64::MIN,
            Rule::Even { length: 1, .. } => time,
            Rule::Even { length, origin } => near - (near - origin).rem_euclid(*length),
            Rule::LocalHours(zone) => near - zone.local(near).rem_euclid(HOUR),
            Rule::Calendar(calendar) => calendar.bucket(near).0,
        }
    }

    /// The start of the bucket after the one that holds `time`.
    pub fn next(&self, time: i64) -> i64 {
        match &self.0 {
            _ if time >= FARTHEST => i64::MAX,
            Rule::All => i64::MAX,
            Rule::Even { length, .. } => self.truncate(time) + length,
            Rule::LocalHours(_) => self.truncate(time) + HOUR,
            Rule::Calendar(calendar) => calendar.bucket(time.max(-FARTHEST)).1,
        }
    }
}

impl Calendar {
    fn start(&self, bucket: i64) -> i64 {
        let Period { months, days, millis } = self.period;
        self.zone.instant(add_months(self.local_origin, bucket * months) + bucket * days * DAY) + bucket * millis
    }

    /// The start and end of the bucket that holds `time`. The first guess is off by a bucket or two at most.
    fn bucket(&self, time: i64) -> (i64, i64) {
        let mut bucket = (time - self.local_origin).div_euclid(self.period.average_millis());
        let (mut start, mut end) = (self.start(bucket), self.start(bucket + 1));
        while time < start {
            bucket -= 1;
            (start, end) = (self.start(bucket), start);
        }
        while time >= end {
            bucket += 1;
            (start, end) = (end, self.start(bucket + 1));
        }
        (start, end)
    }
}
