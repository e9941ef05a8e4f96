//! `ringmill config check`.

use std::process::Command;

const SAMPLE: &str = include_str!("../../netserver/dist/server.properties");

/// The exit status, the standard output and the standard error.
fn check(file: impl AsRef<[u8]>, arguments: &[&str]) -> (i32, String, String) {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("server.properties"), file).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_ringmill"));
    command.current_dir(&directory).args(["config", "check", "server.properties"]).args(arguments);
    let output = command.output().unwrap();
    assert_eq!(directory.path().read_dir().unwrap().count(), 1, "a check creates nothing");
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

/// The output of `--json`, on one line.
fn report(file: impl AsRef<[u8]>, arguments: &[&str]) -> String {
    check(file, &[arguments, &["--json"]].concat()).1.lines().map(str::trim).collect()
}

#[test]
fn the_whole_sample_is_applied() {
    let (status, table, errors) = check(SAMPLE, &[]);
    assert_eq!((status, errors.as_str()), (0, ""));
    assert!(table.ends_with(" applied, 0 ignored, 0 refused: a broker would start with this\n"), "{table}");
}

#[test]
fn every_key_is_marked_and_a_refusal_fails_the_check() {
    let file =
        "log.retention.hours=0\nnum.partitions=3\nssl.key.password=hunter2\nlog.segment.bytes=1GB\nnum.partiton=2";
    let (status, table, errors) = check(file, &[]);
    assert_eq!(
        table.lines().filter(|line| !line.starts_with(' ')).collect::<Vec<_>>(),
        [
            "refused  line 1      log.retention.hours=0",
            "applied  line 2      num.partitions=3",
            "ignored  line 3      ssl.key.password",
            "refused  line 4      log.segment.bytes=1GB",
            "ignored  line 5      (unknown key)",
            "1 applied, 2 ignored, 2 refused: a broker would not start with this",
        ]
    );
    for reason in ["why: no listener uses TLS", "help: write 1 or more", "did you mean num.partitions?"] {
        assert!(table.contains(reason), "{table}");
    }
    assert!(status == 1 && errors.starts_with("error: server.properties: line 1: "), "{status} {errors}");
    assert!(!format!("{table}{}", report(file, &[])).contains("hunter2"));
}

#[test]
fn an_override_is_checked_in_place_of_the_line_that_it_beats() {
    let report = report("num.partitions=x\noffsets.topic.replication.factor=1", &["--override", "num.partitions=4"]);
    let expected = concat!(
        r#"{"errors": [],"notes": [],"settings": ["#,
        r#"{"help": null,"key": "num.partitions","line": 1,"notes": [],"#,
        r#""reason": "an --override sets it again, and wins","value": null,"verdict": "ignored"},"#,
        r#"{"help": null,"key": "offsets.topic.replication.factor","line": 2,"notes": [],"#,
        r#""reason": null,"value": "1","verdict": "applied"},"#,
        r#"{"help": null,"key": "num.partitions","line": null,"notes": [],"#,
        r#""reason": null,"value": "4","verdict": "applied"}],"starts": true}"#,
    );
    assert_eq!(report, expected);
    assert_eq!(check("num.partitions=4", &["--json", "--override", "num.partitions=0"]).0, 1);
}

#[test]
fn the_sample_is_read_alike_however_it_is_saved_or_typed() {
    let read = |file: Vec<u8>| {
        let table = check(file, &[]).1;
        table.lines().filter(|line| !line.trim_start().starts_with("note: ")).collect::<Vec<_>>().join("\n")
    };
    let variants = [
        format!("\u{feff}{SAMPLE}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        SAMPLE.replace('=', " = ").replace("true", "True").into_bytes(),
        SAMPLE.replace("=./ringmill-data", "=\"./ringmill-data\"").into_bytes(),
        SAMPLE.replace('\n', "  # why\n").into_bytes(),
    ];
    for variant in variants {
        assert_eq!(read(variant), read(SAMPLE.into()));
    }
}

#[test]
fn a_file_that_is_not_text_fails_the_check() {
    let report = report(b"n\0o\0", &[]);
    assert!(report.contains("save the file as UTF-8") && report.ends_with(r#""starts": false}"#), "{report}");
}
