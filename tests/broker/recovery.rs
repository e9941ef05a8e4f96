//! What a start makes of the files that it finds.

use std::fs;
use std::path::PathBuf;

use ringmill_net::client::{Topic, requests};
use ringmill_wire::{ErrorCode, Offset};

use crate::harness::batches::{batch, headers, overwritten, sequenced, sized};
use crate::harness::responses::fetch_errors;
use crate::harness::{Broker, files, ringmill_only};
use crate::segments::ManySegments;

fn segments(broker: &Broker, topic: &Topic, partition: i32) -> Vec<PathBuf> {
    files::ending_with(&broker.partition_directory(topic, partition), ".log")
}

/// The N of the log's `recovered N bytes`.
fn recovered_bytes(broker: &Broker) -> usize {
    let number = |rest: &str| rest.split_once(" bytes")?.0.parse().ok();
    broker.log().split("recovered ").skip(1).find_map(number).expect("the log says how much was recovered")
}

#[test]
fn a_torn_tail_is_cut_and_its_producer_can_retry() {
    let tears: [fn(&mut Vec<u8>, usize); 5] = [
        |log, _| log.truncate(log.len() - 1),
        |log, last| log.truncate(last + 10),
        |log, _| *log.last_mut().unwrap() ^= 1,
        |log, last| log[last..].fill(0),
        |log, last| log[last..].fill(0xff),
    ];
    let mut broker = Broker::start();
    let mut client = broker.client();
    let (topic, producer) = (client.new_topic(5, &[]), client.new_producer());
    let (kept, torn) = (sequenced(producer, 0, &["kept"]), sequenced(producer, 1, &["torn"]));
    for partition in 0..5 {
        client.produce(&topic, partition, kept.clone());
        client.produce(&topic, partition, torn.clone());
    }
    broker.kill();
    for (partition, tear) in (0..).zip(tears) {
        files::edit(&segments(&broker, &topic, partition)[0], |log| tear(log, kept.len()));
    }

    broker.boot();
    let mut client = broker.client();
    for partition in 0..5 {
        assert_eq!(client.values(&topic, partition), ["kept"], "tear {partition}");
        assert_eq!(fs::read(&segments(&broker, &topic, partition)[0]).unwrap().len(), kept.len());
        assert_eq!(client.produce(&topic, partition, torn.clone()), 1);
        assert_eq!(client.values(&topic, partition), ["kept", "torn"]);
    }
}

#[test]
fn recovery_reads_only_what_lies_past_the_recovery_point() {
    ringmill_only!();
    let mut broker = Broker::start();
    let written = ManySegments::write(&mut broker.client());
    broker.restart();
    assert!(broker.logged(&["no recovery needed"]));
    assert!(broker.partition_directory(&written.topic, 0).join("recovery-point").is_file());

    broker.client().produce(&written.topic, 0, sized(1000));
    broker.kill();
    broker.boot();
    assert_eq!(recovered_bytes(&broker), sized(1000).len());
}

#[test]
fn deleted_indexes_are_rebuilt() {
    let mut broker = Broker::start();
    let written = ManySegments::write(&mut broker.client());
    broker.stop();
    let indexes = files::ending_with(&broker.partition_directory(&written.topic, 0), "index");
    let first_segments: Vec<_> = indexes[..2].iter().map(|index| fs::read(index).unwrap()).collect();
    indexes.iter().for_each(|index| fs::remove_file(index).unwrap());

    broker.boot();
    written.check(&broker);
    assert!(indexes.iter().all(|index| index.is_file()));
    assert!(indexes[..2].iter().map(|index| fs::read(index).unwrap()).eq(first_segments));
}

#[test]
fn damage_below_the_recovery_point_takes_that_partition_offline_and_changes_no_file() {
    ringmill_only!();
    let mut broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(8, &[("segment.bytes", "1048576")]);
    for partition in (0..8).flat_map(|partition| [partition; 3]) {
        client.produce(&topic, partition, sized(600_000));
    }
    broker.stop();
    let damaged =
        [(0, 0), (1, 2), (2, 1), (3, 0)].map(|(partition, place)| segments(&broker, &topic, partition).remove(place));
    files::edit(&damaged[0], |log| log.truncate(1000));
    files::edit(&damaged[1], |log| log.truncate(log.len() - 1));
    fs::remove_file(&damaged[2]).unwrap();
    files::edit(&damaged[3], |log| log[1000] ^= 1);
    fs::remove_file(damaged[3].with_extension("index")).unwrap();
    let contents =
        |broker: &Broker| [0, 1, 2, 3].map(|index| files::contents(&broker.partition_directory(&topic, index)));
    let before = contents(&broker);

    broker.boot();
    let mut client = broker.client();
    for (partition, file) in (0..).zip(&damaged) {
        assert!(broker.logged(&[file.to_str().unwrap()]), "{file:?} is not named");
        assert_eq!(client.try_produce(&topic, partition, batch(&["a"])), Err(ErrorCode::KafkaStorageError));
        assert_eq!(client.try_fetch(&topic, partition, 0).err(), Some(ErrorCode::KafkaStorageError));
    }
    let old_fetch = client.call_at(5, &requests::fetch(&topic, [(0, Offset(0)), (4, Offset(0))]));
    assert_eq!(fetch_errors(old_fetch), [ErrorCode::NotLeaderOrFollower, ErrorCode::None]);
    for partition in 4..8 {
        assert_eq!(client.produce(&topic, partition, batch(&["a"])), 3);
        assert_eq!(client.read(&topic, partition).len(), 4);
    }
    broker.stop();
    assert!(contents(&broker) == before, "a damaged partition's files changed");
}

#[test]
fn a_changed_byte_below_the_recovery_point_never_costs_the_records_after_it() {
    ringmill_only!();
    let mut broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    client.produce(&topic, 0, sized(1000));
    client.produce(&topic, 0, batch(&["after"]));
    broker.restart();
    broker.kill();
    let segment = segments(&broker, &topic, 0).remove(0);
    let changed = overwritten(&fs::read(&segment).unwrap(), 500, b"?");
    fs::write(&segment, &changed).unwrap();

    // A start does not read that far back. The consumer's check of the CRC is what finds it.
    broker.boot();
    assert_eq!(headers(&broker.client().fetch(&topic, 0, 1))[0].base_offset, Offset(1));
    assert!(fs::read(&segment).unwrap() == changed);
}

#[test]
fn an_unknown_partition_directory_is_set_aside_whole() {
    ringmill_only!();
    let mut broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    client.produce(&topic, 0, batch(&["precious"]));
    broker.stop();
    let original = files::contents(&broker.partition_directory(&topic, 0));
    let strays = ["orphan-0".to_owned(), format!("{}-7", topic.name)];
    for stray in strays.iter().map(|name| broker.data().join(name)) {
        fs::create_dir(&stray).unwrap();
        original.iter().for_each(|(name, bytes)| fs::write(stray.join(name), bytes.as_ref().unwrap()).unwrap());
    }

    broker.boot();
    assert!(strays.iter().all(|name| broker.logged(&[name])));
    let mut client = broker.client();
    let orphan = client.create_topic("orphan", 1, &[]);
    assert_eq!(client.end_offset(&orphan, 0), 0);
    broker.restart();

    let set_aside = files::ending_with(&broker.data(), "-stray");
    assert_eq!(set_aside.len(), 2, "{set_aside:?}");
    for (directory, name) in set_aside.iter().zip(&strays) {
        let (old_name, suffix) = directory.file_name().unwrap().to_str().unwrap().split_once('.').unwrap();
        let id = suffix.strip_suffix("-stray").unwrap();
        assert!(old_name == name && id.len() == 32 && id.chars().all(|c| c.is_ascii_hexdigit()), "{directory:?}");
        assert_eq!(files::contents(directory), original);
    }
}
