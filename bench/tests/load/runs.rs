//! Runs against a healthy broker.

use std::fs;

use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use ringmill_bench::results::{Latency, Run};

use crate::bench::{attempt, run, verified};
use crate::broker::Broker;

/// The samples to the acknowledgement, and end to end.
fn samples(run: &Run) -> [Option<u64>; 2] {
    [&run.acknowledgement, &run.end_to_end].map(|latency| latency.as_ref().map(|latency: &Latency| latency.count))
}

#[test]
fn every_record_is_timed_both_ways_in_every_codec() {
    let broker = Broker::start();
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let run = run(&broker.address, &format!("--partitions 4 --records 1200 --consumers 2 --codec {codec}"));

        assert_eq!((run.produced.records, run.produced.requests), (1200, 20));
        assert_eq!(run.consumed.batch_bytes, run.produced.batch_bytes);
        assert_eq!(run.produced.batch_bytes < 1200 * 1024, codec != "none");
        assert_eq!(samples(&run), [Some(1200); 2]);
        assert_eq!(verified(&run), [1200, 0, 0, 0]);
    }
    assert_eq!(broker.topics(), [""; 0]);
}

#[test]
fn every_kind_of_producer_is_verified() {
    let broker = Broker::start();
    for flags in ["--acks 0", "--acks 1", "--idempotent", "--fsync", "--own-partitions", "--keys 7"] {
        let run = run(&broker.address, &format!("--partitions 4 --records 1200 --consumers 1 {flags}"));

        assert_eq!(samples(&run), [(flags != "--acks 0").then_some(1200), Some(1200)], "{flags}");
        assert_eq!(verified(&run), [1200, 0, 0, 0], "{flags}");
    }
}

#[test]
fn every_transaction_is_whole_and_committed_and_its_records_come_back() {
    let broker = Broker::start();
    // A transaction has more batches than there are partitions, and does not end where a full request would.
    let load = "--partitions 4 --batch-records 10 --transaction-records 100 --records 1950";
    for consumers in [0, 2] {
        let run = run(&broker.address, &format!("{load} --consumers {consumers}"));
        let done = run.transactions.as_ref().unwrap();

        assert!(done.commits >= 20);
        assert_eq!((done.version, done.commit.count, done.whole.count), (2, done.commits, done.commits));
        assert_eq!(run.produced.records, done.commits * 100);
        assert_eq!(verified(&run), [run.produced.records, 0, 0, 0]);
    }
}

#[test]
fn with_no_consumers_the_reading_back_is_outside_the_window() {
    let broker = Broker::start();
    let flags = "--partitions 1 --batch-records 300 --records 6000";
    let run = run(&broker.address, &format!("{flags} --broker-pid {}", std::process::id()));

    assert_eq!((run.produced.requests, run.consumed.records), (20, 0));
    assert_eq!(verified(&run), [6000, 0, 0, 0]);
    assert!(run.broker.unwrap().cpu_seconds > 0.0 && run.broker.unwrap().peak_resident_bytes > 0);
}

#[test]
fn an_open_loop_sends_exactly_what_its_schedule_owes_and_leaves_the_warm_up_out() {
    let broker = Broker::start();
    let load = "--partitions 2 --batch-records 1 --request-batches 1 --consumers 1 --in-flight 1";
    let window = "--rate 1000 --warm-up 100ms --duration 300ms --interval 100ms --json -";
    let run = attempt(&broker.address, &format!("{load} {window}")).results();

    assert_eq!(samples(&run), [Some(300); 2]);
    // The warm-up drops what it still owes at its end.
    assert!(matches!(verified(&run), [300..=400, 0, 0, 0]));
    assert_eq!(run.intervals.iter().map(|interval| interval.produced.records).sum::<u64>(), 300);
    assert!(run.seconds >= 0.3);
    assert_eq!((run.manifest.target_rate, &run.manifest.options["acks"]), (Some(1000.0), &"all".into()));
}

#[test]
fn the_warm_up_has_the_limits_of_the_window_and_counts_them_by_itself() {
    let broker = Broker::start();
    for limit in ["--records 60 --rate 1e9", "--bytes 1kB"] {
        let run = attempt(&broker.address, &format!("--partitions 4 --warm-up 10m --json - {limit}")).results();
        assert_eq!((run.produced.records, verified(&run)), (60, [120, 0, 0, 0]), "{limit}");
    }
}

#[test]
fn a_backlog_is_written_untimed_and_read_in_the_window() {
    let broker = Broker::start();
    let alone = run(&broker.address, "--partitions 4 --backlog 6MB --producers 0 --consumers 2");
    assert_eq!((alone.produced.records, samples(&alone)), (0, [None; 2]));
    assert!(alone.consumed.batch_bytes >= 6_000_000);
    assert_eq!(verified(&alone), [alone.consumed.records, 0, 0, 0]);

    let mixed = run(&broker.address, "--partitions 4 --backlog 6MB --records 600 --consumers 1");
    assert_eq!(samples(&mixed), [Some(600); 2]);
    assert_eq!(mixed.consumed.records, alone.consumed.records + 600);
}

#[test]
fn a_topic_that_existed_is_used_as_it_is_and_never_deleted() {
    let broker = Broker::start();
    run(&broker.address, "--topic kept --keep-topic --partitions 4 --records 600");
    let again = run(&broker.address, "--topic kept --records 300 --replication-factor 1");
    attempt(&broker.address, "--topic kept --records 300 --fsync").assert_failed(2, "kept exists");
    let table = attempt(&broker.address, "--topic kept --producers 0 --consumers 1").output;
    let read = run(&broker.address, "--topic kept --producers 0 --consumers 1");

    assert_eq!((verified(&again), &again.manifest.options["partitions"]), ([300, 0, 0, 0], &4.into()));
    assert!(again.warnings.iter().any(|warning| warning.contains("the topic existed")));
    assert_eq!(read.consumed.records, 900);
    assert!(table.contains("only the checksums of 900 records") && !table.contains("missing"), "{table}");
    assert_eq!(broker.topics(), ["kept"]);
}

#[test]
fn the_table_and_every_file_are_written() {
    let (broker, directory) = (Broker::start(), tempfile::tempdir().unwrap());
    let files = ["json", "hlog", "html"].map(|kind| format!("--{kind} {}", directory.path().join(kind).display()));
    let load = "--partitions 4 --warm-up 0s --records 600 --consumers 1 --label mine";
    let ended = attempt(&broker.address, &format!("{load} {}", files.join(" ")));
    let [json, hlog, html] =
        ["json", "hlog", "html"].map(|kind| fs::read_to_string(directory.path().join(kind)).unwrap());

    assert!(ended.output.starts_with("mine: peak") && ended.output.contains("600 records: 0 missing"));
    assert_eq!(serde_json::from_str::<Run>(&json).unwrap().label, "mine");
    assert!(html.contains("mine"));
    let tags = IntervalLogIterator::new(hlog.as_bytes()).filter_map(|entry| match entry.unwrap() {
        LogEntry::Interval(histogram) => histogram.tag().map(|tag| tag.as_str().to_owned()),
        _ => None,
    });
    assert_eq!(
        tags.collect::<std::collections::BTreeSet<_>>(),
        ["acknowledgement", "end-to-end"].map(String::from).into()
    );
}
