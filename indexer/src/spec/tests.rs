use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::time::Granularity;

fn clean() -> Value {
    json!({"type": "kafka", "spec": {
        "dataSchema": {
            "dataSource": "visits",
            "timestampSpec": {"column": "time", "format": "auto"},
            "dimensionsSpec": {"dimensions": ["page", {"name": "status", "type": "long"}]},
            "metricsSpec": [{"type": "doubleSum", "name": "total", "fieldName": "price"}],
            "granularitySpec": {"type": "uniform", "segmentGranularity": "HOUR", "queryGranularity": "NONE"},
        },
        "ioConfig": {
            "topic": "visits",
            "inputFormat": {"type": "json"},
            "replicas": 2,
            "taskDuration": "PT10M",
            "useEarliestOffset": true,
            "consumerProperties": {"bootstrap.servers": "localhost:9092"},
        },
        "tuningConfig": {"type": "kafka", "reportParseExceptions": false},
    }})
}

/// The clean spec with the values at some paths under `spec`, such as `ioConfig/topic`, replaced.
fn with<const N: usize>(changes: [(&str, Value); N]) -> Value {
    let mut document = clean();
    for (path, value) in changes {
        *path.split('/').fold(&mut document["spec"], |parent, name| &mut parent[name]) = value;
    }
    document
}

fn accept(document: &Value) -> Spec {
    Spec::parse(document.to_string().as_bytes()).expect("a good spec")
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    Spec::parse(bytes.as_ref()).expect_err("a bad spec").to_string()
}

fn meaning(spec: &Spec) -> String {
    format!("{:?}", (&spec.data_source, &spec.schema, &spec.io, &*spec.io.consumer_properties, &spec.tuning))
}

#[test]
fn what_a_spec_leaves_out_gets_its_default() {
    let spec = accept(&with([("tuningConfig", Value::Null), ("dataSchema/granularitySpec", Value::Null)]));
    assert_eq!((&spec.schema.segment_granularity, spec.schema.rollup), (&Granularity::DAY, true));
    assert_eq!((spec.io.task_count, spec.io.period), (1, Duration::from_secs(30)));
    assert_eq!(spec.tuning.intermediate_handoff_period, Duration::from_secs(60));
    assert_eq!(spec.tuning.max_bytes_in_memory, 64 << 20);
    assert_eq!(spec.schema.exclusions, ["__time", "price", "time", "total"]);
    assert!(!spec.schema.discovers && !spec.suspended && spec.warnings.is_empty());
}

#[test]
fn the_flat_form_with_a_parser_means_the_same() {
    let mut flat = clean()["spec"].take();
    flat["type"] = json!("kafka");
    let (time, dimensions) = (flat["dataSchema"]["timestampSpec"].take(), flat["dataSchema"]["dimensionsSpec"].take());
    let parse_spec = json!({"format": "json", "timestampSpec": time, "dimensionsSpec": dimensions});
    flat["dataSchema"]["parser"] = json!({"type": "string", "parseSpec": parse_spec});
    assert!(refusal(flat.to_string()).starts_with("ioConfig.inputFormat: cannot be set together"));

    flat["ioConfig"]["inputFormat"].take();
    assert_eq!(meaning(&accept(&flat)), meaning(&accept(&clean())));
    assert_eq!(meaning(&accept(&accept(&flat).stored())), meaning(&accept(&clean())));

    let parse_spec = &mut flat["dataSchema"]["parser"]["parseSpec"];
    (parse_spec["format"], parse_spec["columns"]) = (json!("tsv"), json!(["time", "page"]));
    assert!(matches!(accept(&flat).io.input_format.value, TextFormat::Delimited(tsv) if tsv.delimiter == "\t"));
}

#[test]
fn a_spec_as_druid_returns_it_is_accepted() {
    let page =
        json!({"type": "string", "name": "page", "multiValueHandling": "SORTED_ARRAY", "createBitmapIndex": true});
    let mut document = with([
        ("dataSchema/dimensionsSpec/dimensions", json!([{"type": "long", "name": "__time"}, page])),
        ("dataSchema/dimensionsSpec/dimensionExclusions", json!(["__time", "time"])),
        ("dataSchema/dimensionsSpec/useSchemaDiscovery", json!(true)),
        ("dataSchema/granularitySpec/queryGranularity", json!({"type": "none"})),
        ("dataSchema/granularitySpec/intervals", json!([])),
        ("dataSchema/transformSpec", json!({"filter": null, "transforms": []})),
        ("ioConfig/inputFormat/flattenSpec", json!({"useFieldDiscovery": true, "fields": []})),
        ("ioConfig/inputFormat/keepNullColumns", json!(false)),
        ("ioConfig/stream", json!("visits")),
        ("ioConfig/useEarliestSequenceNumber", json!(true)),
        ("ioConfig/configOverrides", Value::Null),
        ("tuningConfig/maxBytesInMemory", json!(0)),
        ("tuningConfig/maxTotalRows", Value::Null),
        ("tuningConfig/intermediateHandoffPeriod", json!("P2147483647D")),
        ("tuningConfig/chatRetries", json!(8)),
    ]);
    for name in SECTIONS {
        document[name] = document["spec"][name].clone();
    }
    (document["id"], document["context"], document["suspended"]) = (json!("visits"), Value::Null, json!(true));
    let spec = accept(&document);
    assert_eq!(spec.schema.dimensions, [Column { name: "page".into(), kind: ColumnType::String }]);
    assert!(spec.suspended && spec.schema.discovers_types);
    let warned: Vec<_> = spec.warnings.iter().filter_map(|warning| warning.split(':').next()).collect();
    assert_eq!(warned, ["spec.tuningConfig.intermediateHandoffPeriod", "spec.tuningConfig.chatRetries"]);

    document["ioConfig"]["replicas"] = json!(3);
    assert!(refusal(document.to_string()).contains("differs from spec.ioConfig"));
}

#[test]
fn a_spec_as_people_save_and_type_it_means_the_same() {
    let expected = meaning(&accept(&clean()));
    let text = format!("\u{feff}{:#}\n", clean()).replace('\n', "\r\n");
    let typed = (text.replace("\"topic\"", "\" topic \"").replace("\"visits\"", "\"visits\u{a0}\""))
        .replace("HOUR", " Hour")
        .replace("PT10M", "pt10m ")
        .replace("doubleSum", "DOUBLESUM")
        .replace(": 2", ": \" 2\"")
        .replace("true", "\"True\"")
        .replace("\"localhost:9092\"", "[\"localhost:9092\"]");
    let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = text.encode_utf16().skip(1).flat_map(u16::to_be_bytes).collect();
    for bytes in [text.as_bytes(), typed.as_bytes(), &little, &big] {
        assert_eq!(meaning(&Spec::parse(bytes).expect("a good spec")), expected);
    }
}

#[test]
fn bad_json_is_refused_with_its_place_and_cause() {
    for (text, cause) in [
        ("{\n  // ours\n}", "line 2, column 3: a comment"),
        ("{\"é\": 1,}", "line 1, column 9: a trailing comma"),
        ("{“type”: 1}", "smart"),
        ("{\"type”: 1,\n\"a\": 2}", "smart"),
        ("```json\n{}\n```", "Markdown fence"),
        ("{'type': 1}", "single quote"),
        ("{\"suspended\": True}", "write true"),
        ("{\"a\": \"C:\\keys\"}", "backslash"),
        ("{\"a\": {", "ends early"),
        ("spec.json", "@FILE"),
        (" \r\n", "empty"),
        ("[]", "a JSON object"),
        (r#"{"spec": {"a": [{"b": 1, "b ": 2}]}}"#, "spec.a[0].b: is given twice"),
        (&"[".repeat(100_000), "recursion limit"),
        (&" ".repeat(MAX_SPEC_BYTES + 1), "larger than 2 MiB"),
    ] {
        assert!(refusal(text).contains(cause), "{cause}: {}", refusal(text));
    }
    assert!(refusal(b"{\n\"caf\xe9\": 1}").contains("line 2 is not UTF-8"));
}

#[test]
fn a_wrong_or_unsupported_field_is_named_by_its_path() {
    let wide: Vec<String> = (0..=MAX_COLUMNS).map(|number| format!("c{number}")).collect();
    for (path, value, cause) in [
        ("ioConfig/taskcount", json!(2), "did you mean \"taskCount\""),
        ("ioConfig/taskCount", json!(0), "from 1 to 256"),
        ("ioConfig/replicas", json!(1.5), "whole number"),
        ("ioConfig/taskDuration", json!("P1M"), "PT1M"),
        ("ioConfig/taskDuration", json!(60), "ISO 8601"),
        ("ioConfig/period", json!("PT0S"), "from PT0.01S"),
        ("ioConfig/topic", json!("a,b"), "topicPattern"),
        ("ioConfig/topic", Value::Null, "is required"),
        ("ioConfig/topicPattern", json!("a"), "together with topic"),
        ("ioConfig/stream", json!("other"), "differs"),
        ("ioConfig/inputFormat/type", json!("avro_stream"), "json, csv, tsv or kafka"),
        ("ioConfig/inputFormat/flattenSpec", json!({"fields": [{}]}), "flattening"),
        ("ioConfig/inputFormat", json!({"type": "csv"}), "findColumnsFromHeader"),
        ("ioConfig/consumerProperties", json!({"bootstrap_servers": "a:1"}), "misspelling"),
        ("tuningConfig/maxRowsInMemory", json!("150.000"), "digits alone"),
        ("dataSchema/transformSpec/filter", json!({"type": "selector"}), "filters"),
        ("dataSchema/metricsSpec", json!([{"type": "hyperUnique", "name": "a"}]), "[0].type"),
        ("dataSchema/metricsSpec", json!([{"type": "longSum", "name": "a"}]), "[0].fieldName: is required"),
        ("dataSchema/metricsSpec", json!([{"type": "count", "name": "Page"}]), "dimensions[0]"),
        ("dataSchema/metricsSpec", json!([{"type": "count", "name": "__time"}]), "own column"),
        ("dataSchema/dimensionsSpec/dimensions", json!(["Segment_Date"]), "own column"),
        ("dataSchema/dimensionsSpec/dimensions", json!(wide), "at most 1000"),
        ("dataSchema/dimensionsSpec/dimensionExclusions", json!(["page"]), "both"),
        ("dataSchema/granularitySpec/segmentGranularity", json!("NONE"), "at least a second"),
        ("dataSchema/granularitySpec/queryGranularity", json!("hourly"), "not a granularity"),
        ("dataSchema/dataSource", json!("../up"), "'/'"),
        ("dataSchema/dataSource", json!("a\nb"), "'\\n'"),
        ("dataSchema/dataSource", json!(".."), "dot"),
        ("dataSchema/dataSource", json!("_delta_log"), "underscore"),
        ("dataSchema/dataSource", json!("history"), "route"),
        ("dataSchema/dataSource", json!("a".repeat(201)), "200 bytes"),
    ] {
        let error = refusal(with([(path, value)]).to_string());
        assert!(error.starts_with(&format!("spec.{}", path.replace('/', "."))) && error.contains(cause), "{error}");
    }
}

#[test]
fn a_topic_pattern_matches_whole_names() {
    let pattern = |text| with([("ioConfig/topic", Value::Null), ("ioConfig/topicPattern", json!(text))]);
    let topics = accept(&pattern("a|b-.*")).io.topics;
    assert_eq!(["a", "b-1", "ab", "xb-1"].map(|name| topics.matches(name)), [true, true, false, false]);
    assert!(refusal(pattern("a)|(b").to_string()).contains("unopened group"));
}

#[test]
fn the_rejection_window_is_measured_from_the_tasks_start() {
    let late = ("ioConfig/lateMessageRejectionPeriod", json!("PT1S"));
    let early = ("ioConfig/earlyMessageRejectionPeriod", json!("PT2S"));
    assert_eq!(accept(&with([late, early])).io.accepted_times(5000), 4000..=607_000);
    assert_eq!(accept(&clean()).io.accepted_times(5000), i64::MIN..=i64::MAX);
}

#[test]
fn secrets_are_stored_but_never_shown_or_taken_back_hidden() {
    for (name, value) in [
        ("sasl.jaas.config", json!("PlainLoginModule required username='a' password='hunter2';")),
        ("ssl.keystore.key", json!("hunter2")),
        ("SSL_KEY_PASSWORD", json!("hunter2")),
        ("sasl.oauthbearer.client.credentials.client.secret", json!("hunter2")),
        ("sasl.oauthbearer.token.endpoint.url", json!("https://me:hunter2@localhost/token")),
        ("ssl.key.password", json!({"type": "default", "password": "hunter2"})),
        ("druid.dynamic.config.provider", json!({"type": "mapString", "config": {"a": "hunter2"}})),
    ] {
        let spec = accept(&with([(&format!("ioConfig/consumerProperties/{name}"), value)]));
        let restored = accept(&spec.with_suspended(true).stored());
        assert!(restored.suspended && restored.io.consumer_properties.values().any(|value| value.contains("hunter2")));
        let shown = format!("{} {spec:?} {:?}", spec.shown(), spec.io);
        assert!(!shown.contains("hunter2") && shown.contains("localhost:9092"), "{shown}");
        assert!(refusal(spec.shown().to_string()).contains(&format!("consumerProperties.{name}: is [hidden]")));
    }
    assert_eq!(accept(&accept(&clean()).shown()).stored(), accept(&clean()).stored());
}

#[test]
fn an_error_does_not_repeat_a_secret() {
    for value in
        [json!({"type": "hunter2"}), json!({"type": "environment", "variable": "hunter2"}), json!([["hunter2"]])]
    {
        let error = refusal(with([("ioConfig/consumerProperties/ssl.key.password", value)]).to_string());
        assert!(error.contains("ssl.key.password") && !error.contains("hunter2"), "{error}");
    }
    assert!(
        !refusal(with([("ioConfig/consumerProperties", json!("password=hunter2"))]).to_string()).contains("hunter2")
    );
    assert!(!refusal(r#"{"sasl.jaas.config": "a password="hunter2";"}"#).contains("hunter2"));
}
