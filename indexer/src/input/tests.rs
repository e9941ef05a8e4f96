use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringmill_wire::batch::Header;
use serde_json::{Value, json};

use super::Outcome::{Processed, ProcessedWithError, ThrownAway, Unparseable};
use super::{Discard, Outcome};
use crate::rows::tests::Rig;
use crate::spec::{Column, ColumnType, MAX_COLUMNS};

fn typed(format: Value) -> Rig {
    Rig::new(json!({"inputFormat": format, "dimensionsSpec": {"dimensions": ["s", {"type": "long", "name": "n"}]}}))
}

fn json_rig() -> Rig {
    typed(json!({"type": "json"}))
}

fn csv_rig() -> Rig {
    typed(json!({"type": "csv", "columns": ["t", "s", "n"]}))
}

#[track_caller]
fn assert_unparseable(outcomes: &[Outcome], words: &str) {
    assert!(matches!(outcomes, [Unparseable(cause)] if cause.contains(words)), "{outcomes:?} lacks {words}");
}

#[track_caller]
fn assert_flawed(outcomes: &[Outcome], words: &str) {
    assert!(matches!(outcomes, [ProcessedWithError(cause)] if cause.contains(words)), "{outcomes:?} lacks {words}");
}

#[test]
fn json_as_people_write_it_reads_like_clean_json() {
    let forms = [
        r#"{"t":5,"s":"é","n":1000}"#,
        "\u{feff}{\"t\":5,\"s\":\"é\",\"n\":1000}\r\n",
        "\n{\r\n  \"n\" : 1000,\r\n  \"s\" : \"é\",\r\n  \"t\" : 5\r\n}\r\n\r\n",
        r#"{"t":" 5 ","\u0073":"\u00e9","n":" +1000 "}"#,
        r#"{"t":"1970-01-01T00:00:00.005Z","s":"é","n":1e3}"#,
        r#"[{"t":5.0,"s":"é","n":"1000.00"}]"#,
        r#"{"T":5," s ":"é","N":1000}"#,
        r#"{"t":5,"S":"other","s":"first","s":"é","n":1000,"unread":[{"x":NaN}]}"#,
    ];
    let mut rig = json_rig();
    for form in forms {
        assert_eq!(rig.feed(form), [Processed], "{form}");
    }
    assert_eq!(rig.written(), vec!["5|é|1000"; forms.len()]);
}

#[test]
fn a_string_column_keeps_other_values_as_they_were_written() {
    let values = ["1.50", "true", r#"["a", 1]"#, r#"{"k":null}"#, "123456789012345678901234567890"];
    let mut rig = json_rig();
    for value in values {
        assert_eq!(rig.feed(format!(r#"{{"t":0,"s":{value}}}"#)), [Processed]);
    }
    assert_eq!(rig.written(), values.map(|value| format!("0|{value}|~")));
}

#[test]
fn a_long_is_exact_or_the_row_says_why_not() {
    let cases = [
        ("9007199254740993.0", "9007199254740993", None),
        ("-9223372036854775808", "-9223372036854775808", None),
        ("true", "1", None),
        (r#""""#, "~", None),
        ("null", "~", None),
        ("-1.7", "-1", Some(r#"field "n": the value "-1.7" has a fraction"#)),
        ("-9223372036854775809", "~", Some("too large")),
        ("NaN", "~", Some("not a finite number")),
        (r#""1,234""#, "~", Some("1,234")),
        ("[1]", "~", Some("[1]")),
    ];
    let mut rig = json_rig();
    for (value, _, flaw) in cases {
        let outcomes = rig.feed(format!(r#"{{"t":0,"n":{value}}}"#));
        match flaw {
            Some(words) => assert_flawed(&outcomes, words),
            None => assert_eq!(outcomes, [Processed], "{value}"),
        }
    }
    assert_eq!(rig.written(), cases.map(|(_, kept, _)| format!("0|~|{kept}")));
}

#[test]
fn a_float_that_would_be_infinite_is_null() {
    let mut rig = Rig::new(json!({"metricsSpec": [{"type": "floatSum", "name": "f", "fieldName": "v"}]}));
    assert_flawed(&rig.feed(r#"{"t":0,"v":1e300}"#), "too large for a float");
    assert_eq!(rig.written(), ["0|~"]);
}

#[test]
fn text_that_is_not_utf8_costs_only_its_field() {
    for (mut rig, text) in [(json_rig(), &b"{\"t\":0,\"s\":\"caf\xe9\",\"n\":1}"[..]), (csv_rig(), b"0,caf\xe9,1")] {
        assert_flawed(&rig.feed(text), "is not UTF-8");
        assert_eq!(rig.written(), ["0|~|1"]);
    }
}

#[test]
fn an_unreadable_record_names_the_cause_and_leaves_neither_rows_nor_columns() {
    let deep = format!(r#"{{"t":0,"a":{}"#, "[".repeat(100_000));
    let cases = [
        (r#"{"t":0,"a":"x""#, "invalid JSON"),
        ("{'t': 0}", "invalid JSON"),
        ("0,a,1", "other than a JSON object"),
        ("{\0\"\0t\0", "UTF-16"),
        (r#"{"a":"x"}"#, r#"timestamp field "t" is missing"#),
        (r#"{"a":"x","t":"yesterday"}"#, "yesterday"),
        (r#"{"a":"x","t":1700000000000000000}"#, "1700000000000000000"),
        (&deep, "recursion limit"),
        (&" ".repeat(33 << 20), "the limit is 32 MiB"),
    ];
    let mut rig = Rig::new(json!({}));
    for (text, words) in cases {
        assert_unparseable(&rig.feed(text), words);
    }
    assert!(rig.rows.is_empty() && rig.rows.columns().is_empty());
}

#[test]
fn the_format_decides_how_much_a_syntax_error_spoils() {
    let text = "{\"t\":1}\r\n{\"t\":2,\"s\":\"half\",\n{\"t\":3}\n";
    let cases = [
        (json!({"type": "json"}), vec![]),
        (json!({"type": "json", "useJsonNodeReader": true}), vec!["1|~|~"]),
        (json!({"type": "json", "assumeNewlineDelimited": true}), vec!["1|~|~", "3|~|~"]),
    ];
    for (format, kept) in cases {
        let mut rig = typed(format);
        let mut outcomes = rig.feed(text);
        outcomes.retain(|outcome| *outcome != Processed);
        assert_unparseable(&outcomes, "invalid JSON");
        assert_eq!(rig.written(), kept);
    }
}

#[test]
fn a_bad_time_costs_only_its_own_event() {
    let mut rig = json_rig();
    assert!(matches!(rig.feed(r#"{"t":1}{"s":"x"} {"t":2}"#)[..], [Processed, Unparseable(_), Processed]));
    assert_eq!(rig.written(), ["1|~|~", "2|~|~"]);
}

#[test]
fn tombstones_and_empty_values_are_thrown_away() {
    for mut rig in [json_rig(), csv_rig()] {
        for value in [None, Some(&b""[..]), Some(b" \r\n")] {
            assert_eq!(rig.feed_record(None, value, &[]), [ThrownAway(Discard::Empty)]);
        }
    }
}

#[test]
fn events_outside_the_window_are_thrown_away() {
    let mut rig = Rig::new(json!({
        "taskDuration": "PT10S", "lateMessageRejectionPeriod": "PT1S", "earlyMessageRejectionPeriod": "PT1S",
    }));
    assert_eq!(
        rig.feed(r#"{"t":-1001} {"t":-1000} {"t":11000} {"t":11001}"#),
        [ThrownAway(Discard::Late(-1001)), Processed, Processed, ThrownAway(Discard::Early(11_001))]
    );
}

#[test]
fn an_event_without_a_time_takes_the_missing_value() {
    let mut rig = Rig::new(json!({"timestampSpec": {"column": "t", "missingValue": "1970-01-01T00:00:01Z"}}));
    rig.feed(r#"{"a":"x"}"#);
    assert_eq!(rig.written(), ["1000|x"]);
}

#[test]
fn csv_as_people_write_it_reads_like_clean_csv() {
    let forms = ["5,a b,7", "\u{feff}5,a b,7\r\n", "\n 5 , a b ,\t7 \r\r", r#""5", "a b" ,"7""#, "5,a b,7,,\n,,\n"];
    let mut rig = csv_rig();
    for form in forms {
        assert_eq!(rig.feed(form), [Processed], "{form:?}");
    }
    assert_eq!(rig.feed("T, S, N\r\n"), [ThrownAway(Discard::Header)]);
    assert_eq!(rig.written(), vec!["5|a b|7"; forms.len()]);
}

#[test]
fn quotes_keep_commas_spaces_and_line_ends() {
    let mut rig = csv_rig();
    rig.feed("1,\" a,\"\"b\"\"\n\",\n2,6\" nail,\n3,x\u{1}y,");
    assert_eq!(rig.written(), ["1| a,\"b\"\n|~", "2|6\" nail|~", r#"3|["x","y"]|~"#]);
}

#[test]
fn a_broken_line_is_named_and_the_next_is_read() {
    let cases = [("1,\"a,2", "not closed"), ("1,\"a\"b,2", "neither doubled"), ("1,a,b,2", "4 fields for 3 columns")];
    for (line, words) in cases {
        let mut rig = csv_rig();
        assert_unparseable(&rig.feed(format!("{line}\n2,b,3"))[..1], words);
        assert_eq!(rig.written(), ["2|b|3"]);
    }
    assert_flawed(&csv_rig().feed("1,a"), "2 fields for 3 columns");
    assert_unparseable(&csv_rig().feed("1;a;2"), "has ';' in it, and the format's delimiter is \",\"");
}

#[test]
fn tsv_has_no_quotes_and_any_delimiter() {
    for delimiter in ["\t", "||"] {
        let mut rig = typed(json!({"type": "tsv", "delimiter": delimiter, "columns": ["t", "s", "n"]}));
        assert_eq!(rig.feed("1;\"a|b;2\n2;;3".replace(';', delimiter)), [Processed, Processed]);
        assert_eq!(rig.written(), ["1|\"a|b|2", "2|~|3"]);
    }
}

#[test]
fn each_record_brings_its_own_header() {
    let mut rig = typed(json!({"type": "csv", "findColumnsFromHeader": true, "skipHeaderRows": 1}));
    assert_eq!(rig.feed("Title\r\n T , s,n\r\n1,a,2\r\n"), [Processed]);
    assert_eq!(rig.feed("Title\nn,t\n4,3"), [Processed]);
    assert_unparseable(&rig.feed("5,a,6\n"), "skipHeaderRows");
    assert_unparseable(&rig.feed("Title\n5,a,6\n"), "findColumnsFromHeader");
    for _ in 0..2 {
        assert_unparseable(&rig.feed("Title\nt,n,n\n1,2,3"), "twice");
    }
    assert_eq!(rig.written(), ["1|a|2", "3|~|4"]);
}

#[test]
fn a_header_that_does_not_fit_the_format_is_named_as_the_cause() {
    let mut rig = csv_rig();
    for record in ["t,N,s\n1,2,3\n4,5,6", "t,n"] {
        assert_unparseable(&rig.feed(record), "a header that differs from `columns`");
    }
    assert_eq!(rig.feed("1,n,2"), [Processed]);
    assert_eq!(rig.written(), ["1|n|2"]);

    let mut rig = typed(json!({"type": "csv", "findColumnsFromHeader": true}));
    assert_unparseable(&rig.feed("t\ts\tn\n1\ta\t2"), "the header line has '\\t' in it");
    assert_unparseable(&rig.feed("Report,,\nt,s,n"), "set skipHeaderRows");
}

#[test]
fn discovery_leaves_out_exclusions_inputs_and_nulls() {
    let mut rig = Rig::new(json!({
        "dimensionsSpec": {"dimensionExclusions": ["secret"]},
        "metricsSpec": [{"type": "longSum", "name": "total", "fieldName": "v"}],
    }));
    assert_eq!(
        rig.feed(r#"{"t":1,"secret":"x","v":2,"total":9,"a":null,"b":3} {"t":2,"a":"y"}"#),
        [Processed, Processed]
    );
    assert_eq!(rig.column_names(), ["b", "a", "total"]);
    assert_eq!(rig.written(), ["1|3|~|2", "2|~|y|~"]);
}

#[test]
fn a_name_that_cannot_be_a_column_costs_only_its_field() {
    let mut rig = Rig::new(json!({"metricsSpec": [{"type": "count", "name": "count"}]}));
    for name in ["A", "Count", "Segment_Date", ""] {
        assert_flawed(&rig.feed(format!(r#"{{"t":0,"a":"x","{name}":"y"}}"#)), &format!("field {name:?} is left out"));
    }
    assert_eq!(rig.written(), ["0|x|1"; 4]);
}

#[test]
fn a_discovered_column_takes_the_tables_spelling_and_type() {
    let mut rig = Rig::new(json!({}));
    let known = [Column { name: "Size".to_owned(), kind: ColumnType::Long }];
    rig.rows.adopt_columns(&known);
    assert_eq!(rig.feed(r#"{"t":0,"size":"1"} {"t":1,"size":2}"#), [Processed, Processed]);
    assert_eq!(rig.rows.columns(), known);
    assert_eq!(rig.written(), ["0|1", "1|2"]);
}

#[test]
fn schema_discovery_picks_types_that_hold_later_values() {
    let mut rig = Rig::new(json!({"dimensionsSpec": {"useSchemaDiscovery": true}}));
    rig.feed(r#"{"t":0,"price":10,"id":9007199254740993,"new":true,"zip":"01"} {"t":1,"price":10.5}"#);
    assert_eq!(rig.written(), ["0|10.0|9007199254740993|1|01", "1|10.5|~|~|~"]);
    assert_flawed(&rig.feed(r#"{"t":2,"price":9007199254740993}"#), "more digits than a double");
}

#[test]
fn names_that_never_repeat_stop_at_the_column_limit() {
    let mut rig = Rig::new(json!({}));
    for index in 0..6 * MAX_COLUMNS {
        let outcomes = rig.feed(format!(r#"{{"t":0,"k{index}":1}}"#));
        assert_eq!(outcomes == [Processed], index < MAX_COLUMNS);
    }
    assert_flawed(&rig.feed(r#"{"t":0,"k0":1,"last":1}"#), "at most 1000 columns");
    assert_eq!((rig.rows.columns().len(), rig.rows.rows()), (MAX_COLUMNS, 6001));
}

fn kafka_rig(key_format: Value) -> Rig {
    Rig::new(json!({
        "timestampSpec": {"column": "kafka.timestamp", "format": "millis"},
        "inputFormat": {
            "type": "kafka", "valueFormat": {"type": "json"}, "headerFormat": {"type": "string"}, "keyFormat": key_format,
        },
    }))
}

#[test]
fn the_kafka_format_adds_the_envelope_and_the_value_overrides_it() {
    let mut rig = kafka_rig(json!({"type": "tsv", "findColumnsFromHeader": false, "columns": ["x"]}));
    let headers = [Header { key: b"env", value: Some(b"old") }, Header { key: b"env", value: Some(b"dev") }];
    rig.feed_record(Some(b"k1"), Some(br#"{"a":1} {"kafka.key":"mine"}"#), &headers);
    rig.feed_record(Some(b"x"), None, &[]);
    assert_eq!(rig.column_names(), ["kafka.key", "kafka.topic", "kafka.header.env", "a"]);
    assert_eq!(rig.written(), ["7|k1|events|dev|1", "7|mine|events|dev|~", "7|x|events|~|~"]);
}

#[test]
fn an_unreadable_key_is_named() {
    let mut rig = kafka_rig(json!({"type": "json"}));
    assert_unparseable(&rig.feed_record(Some(b"plain"), Some(b"{}"), &[]), "in the record's key");
}

#[test]
fn a_header_repeated_in_many_rows_cannot_exhaust_memory() {
    let mut rig = kafka_rig(json!({"type": "json"}));
    let header = Header { key: b"h", value: Some(&[b'x'; 1 << 20]) };
    let outcomes = rig.feed_record(None, Some("{}".repeat(10_000).as_bytes()), &[header]);
    assert_eq!((outcomes.len(), rig.rows.rows()), (10_000, 47));
    assert_unparseable(&outcomes[9999..], "96 MiB");
}

#[test]
fn one_record_starts_only_so_many_segments() {
    let mut rig = csv_rig();
    let lines =
        |hours: std::ops::Range<i64>| hours.map(|hour| format!("{},a,1\n", hour * 3_600_000)).collect::<String>();
    rig.feed(lines(0..10));
    let outcomes = rig.feed(lines(0..1035) + &lines(1033..1034));
    assert_eq!(outcomes[..1034], vec![Processed; 1034]);
    assert_unparseable(&outcomes[1034..1035], "more than 1024 new segments");
    assert_eq!((&outcomes[1035..], rig.rows.segments()), (&[Processed][..], 1034));
}

#[test]
fn lists_that_outgrow_their_limit_together_spoil_only_their_line() {
    let mut rig = csv_rig();
    // Each of these characters takes six as JSON.
    let list = "\u{2}".repeat(3 << 20) + "\u{1}";
    let outcomes = rig.feed(format!("1,{list},{list}\n2,a\u{1}\u{1}b,3"));
    assert_unparseable(&outcomes[..1], "lists take more than 32 MiB");
    assert_eq!(rig.written(), [r#"2|["a","","b"]|3"#]);
}

#[test]
fn only_so_many_unknown_fields_of_an_event_are_held() {
    let mut rig = Rig::new(json!({}));
    let event = |strays| format!(r#"{{{}"late":1,"t":0}}"#, r#""a":1,"#.repeat(strays));
    assert_flawed(&rig.feed(event(16_384)), "more than 16384 unknown fields");
    assert_eq!(rig.column_names(), ["a"]);
    assert_eq!(rig.feed(event(16_384)), [Processed]);
    assert_eq!(rig.column_names(), ["a", "late"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 8, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn any_bytes_give_outcomes_that_agree_with_the_rows(
        edits in proptest::collection::vec((any::<[u8; 2]>(), proptest::sample::select(&b"\"\\,{}[]\r\n \t\0\x01\xc3e-"[..])), 500),
    ) {
        let samples = [
            (Rig::new(json!({})), r#"{"t":1,"s":"é\n","n":[1.5]} {"t":2}"#),
            (csv_rig(), "1,\"é\"\"\",2\r\n3, b,4"),
            (typed(json!({"type": "tsv", "findColumnsFromHeader": true})), "t\ts\tn\n1\té\t2\n"),
        ];
        for (mut rig, sample) in samples {
            let mut kept = 0;
            for &([replaced, inserted], byte) in &edits {
                let mut text = sample.as_bytes().to_vec();
                text[usize::from(replaced) % sample.len()] = byte;
                text.insert(usize::from(inserted) % sample.len(), byte);
                let outcomes = rig.feed(text);
                prop_assert!(!outcomes.is_empty());
                kept += outcomes.iter().filter(|outcome| matches!(outcome, Processed | ProcessedWithError(_))).count();
            }
            prop_assert_eq!(rig.written().len(), kept);
        }
    }
}
