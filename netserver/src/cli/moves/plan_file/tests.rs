use ringmill_wire::BrokerId;

use super::*;

const SAMPLE: &str = r#"{
  "version": 1,
  "partitions": [
    {"topic": "Orders", "partition": 0, "replicas": [2, 1], "log_dirs": ["any", "/données/a b"]},
    {"topic": "orders", "partition": 10, "replicas": [3]}
  ]
}
"#;

fn meaning() -> Plan {
    let mut first = Placement::on(vec![BrokerId(2), BrokerId(1)]);
    first.log_dirs.insert(BrokerId(1), "/données/a b".to_owned());
    Plan::from([(("Orders".to_owned(), 0), first), (("orders".to_owned(), 10), Placement::on(vec![BrokerId(3)]))])
}

fn outcome(bytes: impl AsRef<[u8]>) -> Result<Plan, String> {
    parse(bytes.as_ref()).map_err(|failure| failure.message)
}

#[track_caller]
fn edited(old: &str, new: &str) -> String {
    assert!(SAMPLE.contains(old));
    SAMPLE.replace(old, new)
}

#[test]
fn a_written_plan_reads_back() {
    assert_eq!(outcome(format(&meaning())), Ok(meaning()));
}

#[test]
fn every_encoding_reads_the_same() {
    let marked = format!("\u{feff}{}", edited("\n", "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(marked.encode_utf16().flat_map(bytes));
    let latin1 = Vec::from_iter(SAMPLE.chars().map(|character| character as u8));
    for bytes in [SAMPLE.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), latin1] {
        assert_eq!(outcome(bytes), Ok(meaning()));
    }
    assert!(outcome(&utf16(u16::to_le_bytes)[2..]).unwrap_err().contains("byte-order mark"));
}

#[test]
fn spacing_case_and_order_change_nothing() {
    for text in [
        edited("\n", "\r"),
        edited("\n", ""),
        edited("},\n", "},\r\n"),
        edited("\n", " \t\n\n"),
        edited("  ", "\u{a0}\u{a0}"),
        edited(", ", ",\u{200b}"),
        format!("\u{feff}\u{feff}\n\n{SAMPLE}\u{1a}"),
        edited("\"topic\"", "\" Topic\u{a0}\""),
        edited("log_dirs", "LOG_DIRS"),
        edited("\"orders\"", "\" orders \""),
        edited("\"any\"", "\"Any \""),
        edited("/données/", "\\/donn\\u00e9es\\/"),
        edited("\"version\": 1,", ""),
        edited("[3]", "[3], \"log_dirs\": null"),
        edited("\"partition\": 10, \"replicas\": [3]", "\"replicas\": [3], \"partition\": 10"),
    ] {
        assert_eq!(outcome(&text), Ok(meaning()), "{text}");
    }
}

#[test]
fn blanks_within_a_path_are_kept() {
    let plan = outcome(edited("a b", "\\\\\\\"a\u{a0}b")).unwrap();
    assert_eq!(plan[&("Orders".to_owned(), 0)].log_dirs[&BrokerId(1)], "/données/\\\"a\u{a0}b");
}

#[test]
fn what_could_be_misread_is_refused_by_name() {
    let line = edited("\n", "");
    let generated = format!("Current partition replica assignment\n{line}\n\nProposed configuration\n{line}\n");
    for (text, cause) in [
        (generated, "more than one plan"),
        (format!("{SAMPLE}{SAMPLE}"), "more than one plan"),
        (format!("{line}{line}"), "line 1 has text outside the plan"),
        (format!("Proposed configuration\n{SAMPLE}"), "line 1 has text outside the plan"),
        (format!("```json\n{SAMPLE}```"), "line 1 has text outside the plan"),
        (format!("{SAMPLE}\nSave this for later"), "line 9 has text outside the plan"),
        (format!("[{SAMPLE}]"), "expected an object with \"partitions\""),
        (json!(SAMPLE).to_string(), "expected an object with \"partitions\""),
        (SAMPLE[..SAMPLE.len() - 4].to_owned(), "ends before the plan does"),
        (edited("\"orders\"", "“orders”"), "line 5 has quotation marks"),
        (edited("\"", "'"), "line 2 has quotation marks"),
        (edited("[3]}", "[3]} // the big one"), "line 5 has a comment"),
        (format!("# moves\n{SAMPLE}"), "line 1 has a comment"),
        (edited("[3]}", "[3]},"), "trailing comma at line 6"),
        (edited("[2, 1]", "[2, 1,]"), "trailing comma at line 4"),
        (edited("[2, 1]", "[2 1]"), "not JSON"),
        (edited("[2, 1]", "[2\u{200b}1]"), "not JSON"),
        (edited("10", "010"), "not JSON"),
        (edited("[2, 1]", "[2.1]"), "expected a whole number"),
        (edited("10", "10.0"), "expected a whole number"),
        (edited("10", "1e1"), "expected a whole number"),
        (edited("10", "\"10\""), "expected a whole number"),
        (edited("10", "null"), "expected a whole number"),
        (edited("10", "\"n/a\""), "expected a whole number"),
        (edited("10", "NaN"), "not JSON: expected value at line 5"),
        (edited("10", "Infinity"), "not JSON: expected value at line 5"),
        (edited("[3]", "[-3]"), "expected a whole number"),
        (edited("[3]", "[4294967299]"), "expected a smaller number"),
        (edited("[3]", "3"), "expected a sequence at line 5"),
        (edited("[3]", "\"3,1\""), "expected a sequence at line 5"),
        (edited("[3]", "null"), "expected a sequence at line 5"),
        (edited("[3]", "[]"), "orders-10 has no replicas at line 5"),
        (edited("[3]", "[3, 1, 3]"), "orders-10 names broker 3 twice"),
        (edited("[3]", "[3], \"Replicas\": [1]"), "the key \"replicas\" is given a second time at line 5"),
        (edited("\"version\": 1", "\"partitions\": []"), "the key \"partitions\" is given a second time"),
        (edited("\"orders\", \"partition\": 10", "\"Orders \", \"partition\": 0"), "Orders-0 is named a second time"),
        (edited("log_dirs", "log_dir"), "the key \"log_dir\" is none of"),
        (edited("log_dirs", "logDirs"), "the key \"logDirs\" is none of"),
        (edited("partitions", "topics"), "the key \"topics\" is none of version, partitions"),
        (edited("\"partition\": 10, ", ""), "\"partition\" is missing from the entry that ends at line 5"),
        (edited("\"any\", ", ""), "Orders-0 has 2 replicas but 1 log_dirs"),
        (edited("\"any\"", "\"\""), "neither \"any\" nor an absolute path"),
        (edited("any", "any."), "neither \"any\" nor an absolute path"),
        (edited("any", "ａｎｙ"), "neither \"any\" nor an absolute path"),
        (edited("/données", "données"), "neither \"any\" nor an absolute path"),
        (edited("\"version\": 1", "\"version\": 2"), "the version must be 1"),
        ("{\"version\": 1, \"partitions\": []}".to_owned(), "names no partition"),
        ("\u{feff} \r\n".to_owned(), "is empty"),
        ("[".repeat(100_000), "expected an object"),
    ] {
        let refusal = outcome(&text).expect_err(&text);
        assert!(refusal.contains(cause), "{refusal}\n{text}");
    }
}
