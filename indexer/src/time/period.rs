//! ISO 8601 periods.

use std::time::Duration;

use super::{
    TimeError,
    calendar::{AVERAGE_MONTH, DAY, HOUR, MINUTE, SECOND, add_months},
    scanner::Scanner,
};

/// Over ten million years: room for Druid's "never", `P2147483647D`, and none for an overflow.
const LONGEST: i128 = 1 << 59;

/// A length of time such as `PT1H` or `P1M`. It is never negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub(super) months: i64,
    pub(super) days: i64,
    pub(super) millis: i64,
}

impl Period {
    /// Reads `PnYnMnWnDTnHnMn.nS`, in any letter case.
    pub fn parse(text: &str) -> Result<Self, TimeError> {
        let form = "is not an ISO 8601 period such as PT30S, PT10M, PT1H or P1D";
        let [months, days, millis] = parts(text.trim()).ok_or_else(|| TimeError::new(text, form))?;
        if months * i128::from(AVERAGE_MONTH) + days * i128::from(DAY) + millis > LONGEST {
            return Err(TimeError::new(text, "is too long a period"));
        }
        Ok(Self { months: months as i64, days: days as i64, millis: millis as i64 })
    }

    /// Its length, unless it has months or years, whose lengths vary.
    pub fn duration(self) -> Option<Duration> {
        (self.months == 0).then(|| Duration::from_millis(self.average_millis().unsigned_abs()))
    }

    pub(super) fn average_millis(self) -> i64 {
        self.months * AVERAGE_MONTH + self.days * DAY + self.millis
    }

    /// `time`, moved in UTC by one period: forward if `sign` is 1, and back if it is -1.
    pub(super) fn shift(self, time: i64, sign: i64) -> i64 {
        add_months(time, sign * self.months).saturating_add(sign * (self.days * DAY + self.millis))
    }
}

fn parts(text: &str) -> Option<[i128; 3]> {
    let mut scanner = Scanner::new(text);
    if !scanner.take("P") || scanner.is_done() {
        return None;
    }
    let months = sum(&mut scanner, &[("Y", 12), ("M", 1)]);
    let days = sum(&mut scanner, &[("W", 7), ("D", 1)]);
    let mut millis = 0;
    if scanner.take("T") {
        if scanner.is_done() {
            return None;
        }
        millis = sum(&mut scanner, &[("H", HOUR), ("M", MINUTE)]);
        if let Some(seconds) = scanner.number(18) {
            let has_fraction = scanner.take(".") || scanner.take(",");
            let fraction = if has_fraction { scanner.fraction(usize::MAX, SECOND)? } else { 0 };
            millis += scanner.take("S").then(|| i128::from(seconds) * 1000 + i128::from(fraction))?;
        }
    }
    scanner.is_done().then_some([months, days, millis])
}

fn sum(scanner: &mut Scanner<'_>, units: &[(&str, i64)]) -> i128 {
    let mut total = 0;
    for (letter, size) in units {
        let mut ahead = *scanner;
        if let Some(count) = ahead.number(18).filter(|_| ahead.take(letter)) {
            total += i128::from(count) * i128::from(*size);
            *scanner = ahead;
        }
    }
    total
}
