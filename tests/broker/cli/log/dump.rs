//! `ringmill log dump`.

use std::fs;
use std::path::Path;

use ringmill_wire::batch::{BatchBuilder, Codec, Header};
use ringmill_wire::{LeaderEpoch, Offset};
use serde_json::{Value, json};

use super::{log, positions, stored, write_segment};
use crate::cli::run::ringmill;
use crate::harness::ringmill_only;

fn lines(output: &str) -> Vec<Value> {
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// One field of the lines of one type.
fn column(lines: &[Value], kind: &str, field: &str) -> Value {
    lines.iter().filter(|line| line["type"] == kind).map(|line| line[field].clone()).collect()
}

#[test]
fn records_of_every_codec_are_printed_without_loss_and_without_steering_the_terminal() {
    ringmill_only!();
    let directory = tempfile::tempdir().unwrap();
    let headers = [Header { key: b"\xff", value: None }, Header { key: b"h", value: Some(b"") }];
    let mut segment = Vec::new();
    for (codec, offset) in Codec::ALL.into_iter().zip((0..).step_by(2)) {
        let mut builder = BatchBuilder::new(codec);
        builder
            .push_with_headers(7, Some("é\"\n\u{1b}[2J".as_bytes()), Some(b"a\xfe\x00"), &headers)
            .push(8, None, None);
        let mut batch = builder.finish_valid();
        batch.stamp(Offset(offset), LeaderEpoch(3));
        segment.extend(batch.into_bytes());
    }
    let (top, path) = (directory.path(), write_segment(directory.path(), 0, &segment));

    let dumped = lines(&log(top, "dump", &path, &["--records", "--json"]).output());
    assert_eq!(column(&dumped, "batch", "codec"), json!(["none", "gzip", "snappy", "lz4", "zstd"]));
    assert_eq!(column(&dumped, "batch", "position"), json!(positions(&path)));
    for (batch, offset) in dumped[1..].chunks(3).zip((0..).step_by(2)) {
        let headers = json!([{"key": {"base64": "/w=="}, "value": null}, {"key": "h", "value": ""}]);
        let (key, value) = ("é\"\n\u{1b}[2J", json!({"base64": "Yf4A"}));
        let full =
            json!({"type": "record", "offset": offset, "timestamp": 7, "key": key, "value": value, "headers": headers});
        let bare =
            json!({"type": "record", "offset": offset + 1, "timestamp": 8, "key": null, "value": null, "headers": []});
        assert_eq!(batch[1..], [full, bare]);
    }

    let words = log(top, "dump", &path, &["--records"]).output();
    let record =
        r#"    record offset=8 timestamp=7 key="é\"\n\u{1b}[2J" value="a\xfe\0" header["\xff"]=null header["h"]="""#;
    assert!(words.lines().any(|line| line == record), "{words}");
    assert_eq!(log(top, "dump", &path, &[]).output().lines().count(), 6);
}

#[test]
fn markers_indexes_snapshots_and_epochs_are_decoded() {
    ringmill_only!();
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("../engine/log/tests/log/golden/transactions");
    let dumped = lines(&log(&golden, "dump", &golden, &["--indexes", "--json"]).output());
    let aborts: Vec<_> = dumped.iter().filter(|line| line["marker"] == "abort").cloned().collect();
    assert!(!aborts.is_empty() && dumped.iter().any(|line| line["marker"] == "commit"));
    assert_eq!(column(&dumped, "aborted", "last_offset"), column(&aborts, "batch", "last_offset"));
    assert_eq!(column(&dumped, "aborted", "producer_id"), column(&aborts, "batch", "producer_id"));
    for kind in ["time_entry", "producer", "epoch"] {
        assert!(dumped.iter().any(|line| line["type"] == kind), "{kind}");
    }
    let alone = lines(&log(&golden, "dump", &golden.join("00000000000000000000.txnindex"), &["--json"]).output());
    assert!(alone.len() > 1 && dumped.windows(alone.len()).any(|run| run == alone));
}

#[test]
fn a_range_of_offsets_selects_segments_batches_and_records() {
    ringmill_only!();
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    for base in [0, 4, 8, 12] {
        write_segment(top, base, &[stored(base), stored(base + 2)].concat());
    }
    let dumped = lines(&log(top, "dump", top, &["--from", "7", "--to", "8", "--records", "--json"]).output());
    assert_eq!(column(&dumped, "file", "bytes").as_array().unwrap().len(), 2);
    assert_eq!(column(&dumped, "batch", "base_offset"), json!([6, 8]));
    assert_eq!(column(&dumped, "record", "offset"), json!([7, 8]));
    assert_eq!(log(top, "dump", top, &["--from", "8", "--to", "7"]).status, 2);
}

#[test]
fn it_goes_on_past_damage_and_says_where_that_is() {
    ringmill_only!();
    let directory = tempfile::tempdir().unwrap();
    let mut batches: Vec<_> = (0..7).map(|batch| stored(2 * batch)).collect();
    let size = batches[0].len();
    batches[1][size - 2] ^= 1;
    batches[3][8] = 0x7f;
    batches[6].truncate(70);
    let (top, path) = (directory.path(), write_segment(directory.path(), 0, &batches.concat()));

    let ran = log(top, "dump", &path, &["--records", "--json"]);
    let dumped = lines(&ran.stdout);
    assert_eq!(column(&dumped, "record", "offset"), json!([0, 1, 4, 5, 8, 9, 10, 11]));
    assert_eq!(column(&dumped, "flaw", "position"), json!([size, 3 * size, 6 * size]));
    assert_eq!(column(&dumped, "flaw", "bytes"), json!([size, size, 70]));
    assert!(ran.failure().contains(&format!("3 flaws, from byte {size} of")));
    assert_eq!(log(top, "dump", &path, &["--from", "8", "--to", "11"]).status, 0, "no flaw can hide those offsets");
}

#[test]
fn batches_and_damage_that_are_larger_than_the_window_are_read_through() {
    ringmill_only!();
    let directory = tempfile::tempdir().unwrap();
    let mut large = BatchBuilder::default().push(1, None, Some(&vec![2; 3 << 20])).finish_valid();
    large.stamp(Offset(2), LeaderEpoch(0));
    let (rubble, large) = (vec![0xa5; (1 << 20) - 100], large.into_bytes().to_vec());
    let path = write_segment(directory.path(), 0, &[stored(0), rubble, large, stored(3)].concat());
    let dumped = lines(&log(directory.path(), "dump", &path, &["--json"]).stdout);
    assert_eq!(column(&dumped, "batch", "base_offset"), json!([0, 2, 3]));
    assert_eq!(column(&dumped, "flaw", "bytes"), json!([(1 << 20) - 100]));
}

#[test]
fn a_path_that_is_no_log_is_one_error_and_a_renamed_segment_is_read() {
    ringmill_only!();
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    fs::create_dir(top.join("photos-2024")).unwrap();
    fs::write(top.join("notes.log"), "not a batch, though it is long enough to be taken for the header of one")
        .unwrap();
    fs::write(top.join("copy"), stored(40)).unwrap();
    for verb in ["dump", "verify"] {
        assert!(log(top, verb, &top.join("missing"), &[]).failure().contains("cannot read"));
        assert!(log(top, verb, &top.join("notes.log"), &[]).failure().contains("is no segment"));
        assert!(log(top, verb, top, &[]).failure().contains("holds neither"));
        assert!(ringmill(&["log", verb, "/dev/null"]).failure().contains("is no segment"));
        assert!(log(top, verb, &top.join("copy"), &[]).output().contains("records"));
    }
}
