//! ISO 8601 times, read as leniently as Joda reads them.

use super::{
    TimeError,
    calendar::{DAY, HOUR, MINUTE, MONDAY, SECOND, WEEK, Zone, civil_date, midnight, ordinal_midnight},
    scanner::Scanner,
    within_years,
};

/// A little beyond the ends of Druid's interval of all time.
const FARTHEST_YEAR: i64 = 150_000_000;

const FORM: &str = "is not an ISO 8601 time such as 2024-01-31T09:30:00Z";
const NO_SUCH_DAY: &str = "names a day that the calendar does not have; the order is year, month, day";
const NO_SUCH_TIME: &str = "names a time that a day does not have";
const ZONE: &str = "ends in something that is not Z, an offset such as +01:00 or a zone such as Europe/Paris";

/// A time as Druid prints it: `2024-01-31T09:30:00.000Z`.
pub fn iso(time: i64) -> String {
    let (year, month, day) = civil_date(time);
    let clock = time.rem_euclid(DAY);
    let (hour, minute, second, milli) = (clock / HOUR, clock / MINUTE % 60, clock / SECOND % 60, clock % SECOND);
    let sign = if year < 0 { "-" } else { "" };
    format!("{sign}{:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z", year.abs())
}

/// Reads a time in the years 1 to 9999. Without an offset, it is in UTC.
pub fn parse_iso(text: &str) -> Result<i64, TimeError> {
    within_years(parse_any_year(text)?, text)
}

pub(super) fn parse_any_year(text: &str) -> Result<i64, TimeError> {
    match plain(text.as_bytes()) {
        Some(time) => Ok(time),
        None => lenient(text.trim()).map_err(|fault| TimeError::new(text, fault)),
    }
}

/// The two forms that nearly every event has: `2024-01-31T09:30:00Z` and `2024-01-31T09:30:00.000Z`.
fn plain(text: &[u8]) -> Option<i64> {
    let (head, tail) = text.split_first_chunk::<19>()?;
    if [head[4], head[7], head[10], head[13], head[16]] != *b"--T::" {
        return None;
    }
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit - b'0')))
    };
    let milli = match tail {
        [b'Z'] => 0,
        [b'.', digits @ .., b'Z'] if digits.len() == 3 => number(digits)?,
        _ => return None,
    };
    let (hour, minute, second) = (number(&head[11..13])?, number(&head[14..16])?, number(&head[17..])?);
    let day = midnight(number(&head[..4])?, number(&head[5..7])?, number(&head[8..10])?)?;
    (hour < 24 && minute < 60 && second < 60).then_some(day + hour * HOUR + minute * MINUTE + second * SECOND + milli)
}

fn lenient(text: &str) -> Result<i64, &'static str> {
    let mut scanner = Scanner::new(text);
    let day = date(&mut scanner)?;
    if scanner.is_done() {
        return Ok(day);
    }
    if !scanner.take("T") && scanner.take_while(|byte| byte == b' ').is_empty() {
        return Err(FORM);
    }
    let local = day + clock(&mut scanner)?;
    scanner.take_while(|byte| byte == b' ');
    let offset = scanner.offset();
    match (offset, scanner.rest().trim_start()) {
        (_, "") | (None | Some(0), "UTC" | "utc" | "GMT" | "gmt") => Ok(local - offset.unwrap_or(0)),
        // Abbreviations are left out: CST and IST each name three zones.
        (None, name) if name.contains('/') => Ok(Zone::parse(name).map_err(|_| ZONE)?.instant(local)),
        _ => Err(ZONE),
    }
}

/// `2024`, `2024-01`, `2024-01-31`, `2024-031`, `2024-W05` or `2024-W05-3`.
fn date(scanner: &mut Scanner<'_>) -> Result<i64, &'static str> {
    let sign = if !scanner.take("+") && scanner.take("-") { -1 } else { 1 };
    // Joda would take `01-02-03` for a day of the year 1.
    if scanner.digits() < 4 {
        return Err(FORM);
    }
    let year = sign * scanner.number(9).filter(|year| *year <= FARTHEST_YEAR).ok_or(FORM)?;
    let day = if scanner.take("-W") {
        let week = scanner.number(2).ok_or(FORM)?;
        week_date(year, week, part_or_first(scanner)?)
    } else if scanner.rest().strip_prefix('-').is_some_and(|rest| Scanner::new(rest).digits() == 3) {
        scanner.take("-");
        ordinal_midnight(year, scanner.number(3).ok_or(FORM)?)
    } else {
        midnight(year, part_or_first(scanner)?, part_or_first(scanner)?)
    };
    day.ok_or(NO_SUCH_DAY)
}

fn part_or_first(scanner: &mut Scanner<'_>) -> Result<i64, &'static str> {
    if scanner.take("-") { scanner.number(2).ok_or(FORM) } else { Ok(1) }
}

fn week_date(year: i64, week: i64, weekday: i64) -> Option<i64> {
    // The first week is the one that holds January 4.
    let first_monday = |year| midnight(year, 1, 4).map(|day| day - (day - MONDAY).rem_euclid(WEEK));
    let monday = first_monday(year)? + (week - 1) * WEEK;
    (week >= 1 && monday < first_monday(year + 1)? && (1..=7).contains(&weekday)).then(|| monday + (weekday - 1) * DAY)
}

/// Nothing, `09`, `09:30` or `09:30:15`, of which the last part may have a fraction.
fn clock(scanner: &mut Scanner<'_>) -> Result<i64, &'static str> {
    let mut time = 0;
    if scanner.digits() == 0 {
        return Ok(time);
    }
    for (unit, limit) in [(HOUR, 24), (MINUTE, 60), (SECOND, 60)] {
        let number = scanner.number(2).filter(|_| scanner.digits() == 0).ok_or(FORM)?;
        if number >= limit {
            return Err(NO_SUCH_TIME);
        }
        time += number * unit;
        if scanner.take(".") || scanner.take(",") {
            return Ok(time + scanner.fraction(usize::MAX, unit).ok_or(FORM)?);
        }
        if unit == SECOND || !scanner.take(":") {
            break;
        }
    }
    Ok(time)
}
