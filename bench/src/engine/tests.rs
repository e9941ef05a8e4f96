use std::fs;
use std::path::Path;
use std::sync::Arc;

use clap::Parser;

use super::Arguments;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    arguments: Arguments,
}

fn arguments(dir: &Path, flags: &str) -> Arguments {
    Command::parse_from(["engine", "--dir", dir.to_str().unwrap()].into_iter().chain(flags.split(' '))).arguments
}

#[test]
fn every_shard_reads_back_what_it_wrote_and_only_its_own_files_are_removed() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("mine"), "kept").unwrap();
    // A batch of ten such records is 1,151 bytes long, so each shard writes 44 and a read ends inside its fifth.
    let flags = "--shards 2 --partitions 3 --record-bytes 100 --batch-records 10 --bytes 100000 --read-bytes 5000";

    for path in ["--append-path ring", "--append-path inline --fsync"] {
        let outcome = arguments(dir.path(), &format!("{flags} {path}")).measure(Arc::default()).unwrap();

        for (phase, calls) in [(outcome.append, 44), (outcome.read, 12)] {
            let shards: Vec<_> = phase.shards.iter().map(|shard| (shard.calls, shard.records)).collect();
            assert_eq!((shards, phase.all.batch_bytes), (vec![(calls, 440); 2], 88 * 1151));
        }
        let left: Vec<_> = fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert_eq!(left, ["mine"]);
    }
}

#[test]
fn a_shard_that_cannot_start_stops_the_others_and_nothing_is_left() {
    let dir = tempfile::tempdir().unwrap();
    let allowed = ringmill_rt::Host::uring(Default::default()).unwrap().cpus()[0];

    let error = arguments(dir.path(), &format!("--cpus {allowed},1023")).measure(Arc::default()).unwrap_err();

    assert!(error.to_string().starts_with("cannot pin a thread to CPU 1023"), "{error}");
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}
