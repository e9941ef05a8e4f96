use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::spec::json::Field;

fn at(text: &str) -> i64 {
    parse_iso(text).expect("a time")
}

fn read(format: &str, text: &str) -> String {
    let format = TimestampFormat::parse(format).expect("a format");
    format.parse_text(text).map_or_else(|error| error.to_string(), iso)
}

fn granularity(value: &Value) -> Granularity {
    Granularity::read(&Field::root(value)).expect("a granularity")
}

fn bucket(value: Value, time: &str) -> String {
    let granularity = granularity(&value);
    let interval = Interval { start: granularity.truncate(at(time)), end: granularity.next(at(time)) };
    interval.to_string().replace(":00.000Z", "")
}

#[test]
fn iso_times_are_read_in_all_of_jodas_forms() {
    for (text, time) in [
        ("2015-09-12T00:46:58.771Z", "2015-09-12T00:46:58.771Z"),
        ("2015-09-12 00:46:58,7719999999999", "2015-09-12T00:46:58.771Z"),
        (" \"2015-9-2t1:2:3z\"\r", "2015-09-02T01:02:03.000Z"),
        ("2015-09-12T10:30+05:30", "2015-09-12T05:00:00.000Z"),
        ("2015-09-12 10:00:00 -0800", "2015-09-12T18:00:00.000Z"),
        ("2015-09-12 10:00:00 +0000 UTC", "2015-09-12T10:00:00.000Z"),
        ("2015-09-12 10:00:00 Europe/Paris", "2015-09-12T08:00:00.000Z"),
        ("2015-09-12T10.5", "2015-09-12T10:30:00.000Z"),
        ("2015-09-12T+02", "2015-09-11T22:00:00.000Z"),
        ("2015-09", "2015-09-01T00:00:00.000Z"),
        ("2016-366", "2016-12-31T00:00:00.000Z"),
        ("2015-W01-1", "2014-12-29T00:00:00.000Z"),
        ("1442018818771", "2015-09-12T00:46:58.771Z"),
    ] {
        assert_eq!(read("auto", text), time, "{text}");
    }
    assert_eq!((at("0001-01-01"), at("9999-12-31T23:59:59.999Z")), (MIN_TIME, MAX_TIME));
}

#[test]
fn a_time_that_could_be_misread_is_refused_with_its_cause() {
    for (format, text, cause) in [
        ("auto", "01-02-03", "ISO 8601"),
        ("auto", "01/02/2024", "ISO 8601"),
        ("auto", "2023-02-29T00:00:00Z", "calendar"),
        ("auto", "2023-02-28T24:00:00Z", "a day does not have"),
        ("auto", "2023-02-28 10:00:00 CST", "offset"),
        ("auto", "2023-02-28 10:00:00 PM", "offset"),
        ("auto", "1442018818771000", "years 1 to 9999"),
        ("auto", "  ", "empty"),
        ("iso", "0000-12-31", "years 1 to 9999"),
        ("iso", "9999-12-31T23:00:00-02:00", "years 1 to 9999"),
        ("posix", "1442018818771", "as a number of seconds"),
        ("millis", "1.4E+12", "whole number"),
        ("ruby", "NaN", "years 1 to 9999"),
        ("dd/MM/yyyy", "31/01/24", "character 7"),
        ("dd/MM/yyyy", "31/04/2024", "calendar"),
        ("dd/MM/yyyy", "01/04/2024 10:00", "character 11"),
    ] {
        assert!(read(format, text).contains(cause), "{text}: {}", read(format, text));
    }
}

#[test]
fn numbers_count_in_their_formats_unit() {
    let format = |name| TimestampFormat::parse(name).expect("a format");
    assert_eq!(format("POSIX").parse_float(1_358_347_307.9), Ok(1_358_347_307_000));
    assert_eq!(format("ruby").parse_text("1358347307.435447"), Ok(1_358_347_307_435));
    assert_eq!(format("micro").parse_integer(1_358_347_307_435_447), Ok(1_358_347_307_435));
    assert_eq!(format("nano").parse_text("1358347307435447000"), Ok(1_358_347_307_435));
    assert_eq!(format("auto").parse_integer(-1), Ok(-1));
    assert_eq!(format("yyyyMMdd").parse_integer(20_240_131), Ok(at("2024-01-31")));
    assert!(format("nano").parse_float(1e30).is_err());
    assert!(format("posix").parse_integer(i64::MIN).is_err());
}

#[test]
fn joda_patterns_read_common_logs() {
    for (format, text, time) in [
        ("dd/MMM/yyyy:HH:mm:ss Z", "10/oct/2000:13:55:36 -0700", "2000-10-10T20:55:36.000Z"),
        ("yyyy-MM-dd'T'HH:mm:ss.SSSSSSZZ", "2024-01-31T09:30:00.123456Z", "2024-01-31T09:30:00.123Z"),
        ("M/d/yy h:mm a", "1/2/24 12:05 AM", "2024-01-02T00:05:00.000Z"),
        ("EEE, d MMMM yyyy hh:mm a z", "Wed, 31 January 2024 01:00 pm PST", "2024-01-31T21:00:00.000Z"),
        ("yyyyMMddHHmmssSSS", "20240131093000123", "2024-01-31T09:30:00.123Z"),
        ("yyyy年M月d日 H 'o''clock' ZZZ", "2024年1月31日 9 o'clock Asia/Tokyo", "2024-01-31T00:00:00.000Z"),
        ("yyyy.DDD", "2024.060", "2024-02-29T00:00:00.000Z"),
    ] {
        assert_eq!(read(format, text), time, "{format}");
    }
}

#[test]
fn a_pattern_that_would_give_wrong_times_is_refused() {
    for (pattern, cause) in [
        ("YYYY-MM-DD", "day of the year"),
        ("yyyy-mm-dd", "the month is MM"),
        ("yyyy-MM-dd HH:MM", "twice"),
        ("yyyy-MM-dd hh:mm", "is HH"),
        ("yyyy-MM-ddTHH", "'T'"),
        ("xxxx-ww", "letter x"),
        ("%Y-%m-%d", "strftime"),
        ("MMM dd", "no year"),
        ("milis", "millis"),
    ] {
        let error = TimestampFormat::parse(pattern).expect_err(pattern).to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn periods_have_a_length_unless_they_hold_months() {
    let millis = |text| Period::parse(text).map(|period| period.duration().map(|length| length.as_millis()));
    assert_eq!(millis("p1w1dt1h1m1.5s"), Ok(Some(694_861_500)));
    assert_eq!(millis("P2147483647D"), Ok(Some(2_147_483_647 * 86_400_000)));
    assert_eq!(millis("P1M"), Ok(None));
    for text in ["P", "PT", "1h", "P1H", "PT-1S", "PT1.5H", "PT1S1M", "P999999999999999999Y"] {
        assert!(millis(text).is_err(), "{text}");
    }
}

#[test]
fn intervals_take_periods_and_reach_as_far_as_druids() {
    let read = |text| Interval::parse(text).map(|interval| interval.to_string().replace("T00:00:00.000Z", ""));
    assert_eq!(read("2024-01-31/P1M").as_deref(), Ok("2024-01-31/2024-02-29"));
    assert_eq!(read("P1D / 2024").as_deref(), Ok("2023-12-31/2024-01-01"));
    assert_eq!(read("0000/10000").as_deref(), Ok("0000-01-01/10000-01-01"));
    let all_time = "-146136543-09-08T08:23:32.096Z/146140482-04-24T15:36:27.903Z";
    assert_eq!(Interval::parse(all_time), Ok(Interval { start: i64::MIN / 2, end: i64::MAX / 2 }));
    assert_eq!(read(all_time).as_deref(), Ok(all_time));
    assert!(read("2025/2024").is_err() && read("P1D/P1D").is_err() && read("2024").is_err());
}

#[test]
fn buckets_start_where_druids_do() {
    let period = |period| json!({"type": "period", "period": period});
    assert_eq!(bucket(json!("Week"), "2024-01-07T23"), "2024-01-01T00:00/2024-01-08T00:00");
    assert_eq!(bucket(period("P7D"), "2024-01-07T23"), "2024-01-04T00:00/2024-01-11T00:00");
    assert_eq!(bucket(json!("QUARTER"), "1969-12-31T23"), "1969-10-01T00:00/1970-01-01T00:00");
    assert_eq!(bucket(json!("year"), "9999-12-31T23"), "9999-01-01T00:00/10000-01-01T00:00");
    assert_eq!(bucket(json!("fifteen_minute"), "1969-12-31T23:59"), "1969-12-31T23:45/1970-01-01T00:00");
    let offset = json!({"type": "duration", "duration": "7200000", "origin": "2012-01-01T00:30:00Z"});
    assert_eq!(bucket(offset, "2011-01-01T02"), "2011-01-01T00:30/2011-01-01T02:30");
    let month_ends = json!({"type": "period", "period": "P1M", "origin": "2024-01-31"});
    assert_eq!(bucket(month_ends, "2024-03-30"), "2024-02-29T00:00/2024-03-31T00:00");
}

#[test]
fn buckets_follow_a_zones_clocks() {
    let zoned = |period, zone| json!({"type": "period", "period": period, "timeZone": zone});
    assert_eq!(bucket(zoned("P1D", "America/Los_Angeles"), "2024-03-10T20"), "2024-03-10T08:00/2024-03-11T07:00");
    assert_eq!(bucket(zoned("PT1H", "America/Los_Angeles"), "2024-11-03T09:10"), "2024-11-03T09:00/2024-11-03T10:00");
    assert_eq!(bucket(zoned("PT1H", "Asia/Singapore"), "2024-11-03T09:10"), "2024-11-03T09:00/2024-11-03T10:00");
    assert_eq!(bucket(zoned("P1D", "+05:30"), "2024-03-10T20"), "2024-03-10T18:30/2024-03-11T18:30");
}

proptest! {
    #[test]
    fn a_printed_time_reads_back_and_agrees_with_jiff(time in MIN_TIME..MAX_TIME - 3 * calendar::DAY) {
        let text = iso(time);
        prop_assert_eq!(&text, &format!("{:.3}", jiff::Timestamp::from_millisecond(time)?));
        prop_assert_eq!(parse_iso(&text), Ok(time));
        prop_assert_eq!(parse_iso(&text.replace('T', " ")), Ok(time));
    }

    #[test]
    fn buckets_hold_their_times_and_leave_no_gaps(
        time in prop_oneof![0..2_000_000_000_000_i64, MIN_TIME..=MAX_TIME, i64::MIN / 2..i64::MAX / 2],
        period in "P[1-9][YMWD]|PT[1-9][HMS]|P1M1DT1H",
        zone in "UTC|Pacific/Apia|America/Sao_Paulo|-03:30",
    ) {
        let granularity = granularity(&json!({"type": "period", "period": period, "timeZone": zone}));
        let (start, end) = (granularity.truncate(time), granularity.next(time));
        prop_assert!(start <= time && time < end);
        prop_assert_eq!((granularity.truncate(start), granularity.truncate(end)), (start, end));
        prop_assert!(granularity.truncate(i64::MAX) > granularity.next(i64::MIN));
    }

    #[test]
    fn any_text_gives_an_error_or_a_time_in_range(
        format in "auto|iso|posix|ruby|nano|yyyy[-MdHmsSZzaED'é ]{0,8}",
        text in "[0-9]{0,10}[-0-9:.,/TWZP+é ]{0,24}",
    ) {
        let time = TimestampFormat::parse(&format).and_then(|format| format.parse_text(&text));
        prop_assert!(time.ok().is_none_or(|time| (MIN_TIME..=MAX_TIME).contains(&time)));
        prop_assert!(Interval::parse(&text).ok().is_none_or(|interval| interval.start <= interval.end));
    }
}
