//! Words and dates as a page shows them.

use std::fmt::{self, Write};

/// Text that stays text in HTML and in SVG, between tags or in a quoted attribute.
pub(super) struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '&' | '<' | '>' | '"' | '\'' | '\n' | '\r' | '\t' => write!(f, "&#{};", u32::from(character)),
            // XML has no way to write these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => f.write_char(char::REPLACEMENT_CHARACTER),
            _ => f.write_char(character),
        })
    }
}

/// A moment, such as `2026-03-01 14:05:09 UTC`.
pub(super) fn utc(unix_ms: u64) -> String {
    const DAYS_IN_400_YEARS: u64 = 146_097;
    let (days, second) = (unix_ms / 86_400_000, unix_ms / 1000 % 86_400);
    let (mut year, mut month, mut day) = (1970 + days / DAYS_IN_400_YEARS * 400, 1, days % DAYS_IN_400_YEARS);
    loop {
        let is_leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
        let length = match month {
            2 => 28 + u64::from(is_leap),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if day < length {
            break;
        }
        (year, month, day) = (year + month / 12, month % 12 + 1, day - length);
    }
    format!("{year}-{month:02}-{:02} {:02}:{:02}:{:02} UTC", day + 1, second / 3600, second / 60 % 60, second % 60)
}
