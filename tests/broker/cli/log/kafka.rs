//! `ringmill log verify` on a directory that is laid out as Kafka's, where nothing but offsets says what was synced.

use std::fs;
use std::path::{Path, PathBuf};

use ringmill_wire::batch::{BatchBuilder, marker_batch};
use ringmill_wire::transaction::{Marker, Outcome, Producer, Protocol};
use ringmill_wire::{LeaderEpoch, Offset, ProducerId};

use super::{finding, findings, log, stored, write_segment};
use crate::harness::{files, ringmill_only};

/// A killed Kafka's: a compacted segment at 0, and the active one at 10, which is synced up to offset 12.
fn killed(data: &Path) -> [PathBuf; 2] {
    let partition = data.join("orders-0");
    fs::create_dir(&partition).unwrap();
    fs::create_dir(data.join(format!("old-0.{:032x}-delete", 7))).unwrap();
    fs::write(data.join("meta.properties"), "version=1\nnode.id=1\n").unwrap();
    fs::write(data.join("recovery-point-offset-checkpoint"), "0\n1\norders 0 12\n").unwrap();
    fs::write(partition.join("leader-epoch-checkpoint"), "0\n1\n0 0\n").unwrap();
    [(0, [2, 6], 0), (10, [10, 12], 24 << 15)].map(|(base, [first, second], padded_bytes)| {
        let segment = write_segment(&partition, base, &[stored(first), stored(second)].concat());
        let relative = ((second + 1 - base) as u32).to_be_bytes();
        let offsets = [relative, (stored(first).len() as u32).to_be_bytes()].concat();
        let times = [&(10 * second + 10).to_be_bytes()[..], &relative].concat();
        for (extension, mut bytes) in [("index", offsets), ("timeindex", times)] {
            bytes.resize(bytes.len().max(padded_bytes), 0);
            fs::write(segment.with_extension(extension), bytes).unwrap();
        }
        segment
    })
}

#[test]
fn gaps_and_preallocated_indexes_are_sound() {
    ringmill_only!();
    let directory = tempfile::tempdir().unwrap();
    let (data, [_, active]) = (directory.path(), killed(directory.path()));
    assert_eq!(findings(data, data), []);
    assert!(log(data, "verify", data, &[]).stderr.contains("-delete is no live partition"));
    let index = log(data, "dump", &active.with_extension("index"), &[]).output();
    let entry = format!("  offset_entry offset=13 position={}", stored(10).len());
    assert_eq!(index.lines().skip(1).collect::<Vec<_>>(), [&entry, "  padding position=8 bytes=786424"]);
}

#[test]
fn a_flaw_is_a_torn_tail_only_past_the_recovery_point_of_a_kafka_that_did_not_stop_cleanly() {
    ringmill_only!();
    let directory = tempfile::tempdir().unwrap();
    let (data, [_, active]) = (directory.path(), killed(directory.path()));
    let second = stored(10).len() as u64;
    files::edit(&active, |bytes| bytes.truncate(second as usize + 65));
    let found = findings(data, data);
    assert_eq!(found[0], finding("repairable", &active, Some(second)));
    assert!(found.iter().all(|(severity, ..)| severity == "repairable"));

    let elsewhere = tempfile::tempdir().unwrap();
    let copy = write_segment(elsewhere.path(), 10, &fs::read(&active).unwrap());
    assert_eq!(findings(elsewhere.path(), &copy), found[..1]);

    fs::write(data.join(".kafka_cleanshutdown"), "").unwrap();
    assert_eq!(findings(data, data), [finding("damage", &active, Some(second))]);
    fs::remove_file(data.join(".kafka_cleanshutdown")).unwrap();
    files::edit(&active, |bytes| bytes.truncate(65));
    assert_eq!(findings(data, data), [finding("damage", &active, Some(0))]);
    files::edit(&active, Vec::clear);
    assert!(findings(data, data).contains(&finding("damage", Path::new("orders-0"), None)));
}

#[test]
fn an_index_that_has_lost_its_end_is_damage_and_is_no_padding() {
    ringmill_only!();
    let directory = tempfile::tempdir().unwrap();
    let (data, [closed, _]) = (directory.path(), killed(directory.path()));
    let (offsets, times) = (closed.with_extension("index"), closed.with_extension("timeindex"));
    files::edit(&offsets, |bytes| bytes.truncate(3));
    files::edit(&times, Vec::clear);
    assert_eq!(findings(data, data), [finding("damage", &offsets, Some(0)), finding("damage", &times, None)]);
}

#[test]
fn overlapping_lost_and_misnamed_segments_and_a_lost_abort_are_damage() {
    ringmill_only!();
    let directory = tempfile::tempdir().unwrap();
    let (data, [closed, active]) = (directory.path(), killed(directory.path()));
    let partition = data.join("orders-0");
    let original = fs::read(&closed).unwrap();
    files::edit(&closed, |bytes| bytes.extend(stored(9)));
    assert!(findings(data, data).contains(&finding("damage", &active, None)));

    let producer = Producer { id: ProducerId(5), epoch: 0 };
    let marker =
        Marker { producer, outcome: Outcome::Abort, coordinator_epoch: 0, protocol: Protocol::Explicit, serial: None };
    let undone = BatchBuilder::default().producer(producer.id, 0, 0).transactional().push(1, None, None).finish_valid();
    let mut aborted = original.clone();
    for (offset, mut batch) in [(8, undone), (9, marker_batch(&marker, 1))] {
        batch.stamp(Offset(offset), LeaderEpoch(0));
        aborted.extend(batch.into_bytes());
    }
    fs::write(&closed, aborted).unwrap();
    let aborts = closed.with_extension("txnindex");
    assert_eq!(findings(data, data), [finding("damage", &aborts, None)]);
    fs::write(&aborts, [&[0; 2][..], [5, 8, 9, 10].map(i64::to_be_bytes).as_flattened()].concat()).unwrap();
    assert_eq!(findings(data, data), []);

    files::edit(&aborts, |bytes| bytes[1] = 9);
    assert_eq!(findings(data, data), [finding("damage", &aborts, None)]);

    let misnamed = partition.join("10.log");
    fs::rename(&active, &misnamed).unwrap();
    let found = findings(data, data);
    assert_eq!(found[..2], [finding("damage", &misnamed, None), finding("damage", &active, None)]);
}
