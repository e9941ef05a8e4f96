//! The ways in which an event may write its time.

use super::{MAX_TIME, MIN_TIME, TimeError, parse_iso, pattern::Pattern, within_years};

/// A `timestampSpec`'s `format`. Every time that it gives is in the years 1 to 9999.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TimestampFormat(Kind);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Kind {
    #[default]
    Auto,
    Iso,
    Posix,
    Ruby,
    Millis,
    Micro,
    Nano,
    Pattern(Pattern),
}

impl TimestampFormat {
    /// Reads a format's name, in any letter case, or a Joda pattern.
    pub fn parse(text: &str) -> Result<Self, TimeError> {
        Ok(Self(match text.trim().to_ascii_lowercase().as_str() {
            "auto" => Kind::Auto,
            "iso" => Kind::Iso,
            "posix" => Kind::Posix,
            "ruby" => Kind::Ruby,
            "millis" => Kind::Millis,
            "micro" => Kind::Micro,
            "nano" => Kind::Nano,
            _ => Kind::Pattern(Pattern::compile(text.trim()).map_err(|fault| {
                let names = "auto, iso, posix, millis, micro, nano or ruby";
                TimeError::new(text, format!("is not {names}, and as a Joda pattern {fault}"))
            })?),
        }))
    }

    /// The time in a string. Spaces and double quotes round it are ignored.
    pub fn parse_text(&self, text: &str) -> Result<i64, TimeError> {
        let text = text.trim();
        let text = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(text, str::trim);
        match &self.0 {
            _ if text.is_empty() => Err(TimeError::new(text, "is empty")),
            Kind::Auto if !text.bytes().all(|byte| byte.is_ascii_digit()) => parse_iso(text),
            Kind::Iso => parse_iso(text),
            Kind::Pattern(pattern) => within_years(pattern.parse(text)?, text),
            Kind::Ruby => match text.parse() {
                Ok(seconds) => self.parse_float(seconds),
                Err(_) => Err(TimeError::new(text, "is not a number of seconds")),
            },
            _ => match text.parse() {
                Ok(count) => self.parse_integer(count),
                Err(_) => Err(TimeError::new(text, format!("is not a whole number of {} in 64 bits", self.unit()))),
            },
        }
    }

    /// The time in a whole number.
    pub fn parse_integer(&self, count: i64) -> Result<i64, TimeError> {
        let time = match &self.0 {
            Kind::Auto | Kind::Iso | Kind::Millis => count,
            Kind::Posix | Kind::Ruby => count.saturating_mul(1000),
            Kind::Micro => count / 1000,
            Kind::Nano => count / 1_000_000,
            Kind::Pattern(_) => return self.parse_text(itoa::Buffer::new().format(count)),
        };
        if (MIN_TIME..=MAX_TIME).contains(&time) { Ok(time) } else { Err(self.out_of_range(&count.to_string())) }
    }

    /// The time in any other number. As in Druid, only `ruby` keeps the fraction.
    pub fn parse_float(&self, count: f64) -> Result<i64, TimeError> {
        let fits = count.abs() < i64::MAX as f64;
        match &self.0 {
            Kind::Pattern(_) => self.parse_text(&count.to_string()),
            Kind::Ruby if (MIN_TIME as f64..=MAX_TIME as f64).contains(&(count * 1000.0)) => {
                Ok((count * 1000.0) as i64)
            }
            kind if fits && *kind != Kind::Ruby => self.parse_integer(count as i64),
            _ => Err(self.out_of_range(&format!("{count:?}"))),
        }
    }

    fn unit(&self) -> &'static str {
        match self.0 {
            Kind::Posix | Kind::Ruby => "seconds",
            Kind::Micro => "microseconds",
            Kind::Nano => "nanoseconds",
            Kind::Auto | Kind::Iso | Kind::Millis | Kind::Pattern(_) => "milliseconds",
        }
    }

    fn out_of_range(&self, count: &str) -> TimeError {
        TimeError::new(count, format!("is outside the years 1 to 9999 as a number of {}", self.unit()))
    }
}
