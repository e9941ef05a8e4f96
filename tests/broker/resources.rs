//! What the broker does with descriptors, CPUs and the disk.

use std::fs::File;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use ringmill_net::client::{Topic, requests, unpack};
use ringmill_wire::Offset;

use crate::harness::batches::batch;
use crate::harness::responses::{fetched, outcomes};
use crate::harness::threads::{self, Thread};
use crate::harness::{Broker, Client, eventually, files, ringmill_only, skipped};
use crate::segments::ManySegments;

const PARTITIONS: i32 = 10_000;

/// Asks for all partitions at once, and again for those that got nothing. Each must hold its own number.
fn fetch_all(client: &mut Client, topic: &Topic) {
    let mut unread: Vec<_> = (0..PARTITIONS).collect();
    while !unread.is_empty() {
        let asked = unread.len();
        let answers = fetched(client.call(&requests::fetch(topic, unread.drain(..).map(|index| (index, Offset(0))))));
        assert_eq!(answers.len(), asked);
        for answer in answers {
            assert_eq!((answer.error_code, answer.high_watermark), (0, 1), "partition {}", answer.partition_index);
            let mut records = Vec::new();
            unpack(&answer.records.unwrap(), Offset(0), &mut records).unwrap();
            match records.pop() {
                Some(record) => assert_eq!(record.value, Some(answer.partition_index.to_string().into())),
                None => unread.push(answer.partition_index),
            }
        }
        assert!(unread.len() < asked, "a fetch gave nothing");
    }
}

/// On a disk mounted with `discard`, merely deleting 10,000 directories takes minutes.
fn roomy_tmpfs() -> Option<tempfile::TempDir> {
    let space = nix::sys::statvfs::statvfs("/dev/shm").ok()?;
    let is_roomy = space.blocks_available() * space.fragment_size() > 1 << 30;
    is_roomy.then(|| tempfile::tempdir_in("/dev/shm").ok())?
}

#[test]
fn ten_thousand_partitions_work_with_4096_descriptors() {
    ringmill_only!();
    let in_memory = roomy_tmpfs();
    let mut broker = Broker::stopped();
    in_memory.iter().for_each(|directory| _ = broker.set("log.dirs", directory.path().display()));
    let command = broker.command_under_ulimit("-n 4096");
    broker.boot_with(command);
    let mut client = broker.client();
    let topic = client.new_topic(PARTITIONS, &[]);

    let request = requests::produce(&topic, (0..PARTITIONS).map(|index| (index, batch(&[&index.to_string()]))));
    let answers = outcomes(client.call(&request));
    assert_eq!((answers.len(), answers.iter().find(|answer| **answer != Ok(0))), (PARTITIONS as usize, None));
    fetch_all(&mut client, &topic);

    broker.stop();
    let command = broker.command_under_ulimit("-n 4096");
    broker.boot_with(command);
    assert!(broker.logged(&["no recovery needed"]));
    fetch_all(&mut broker.client(), &topic);
}

#[test]
fn the_table_of_descriptors_is_grown_before_any_client_comes() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    let command = broker.command_under_ulimit("-n 4096");
    broker.boot_with(command);

    let status = std::fs::read_to_string(format!("/proc/{}/status", broker.process().id())).unwrap();
    let slots: u32 = status.lines().find_map(|line| line.strip_prefix("FDSize:")).unwrap().trim().parse().unwrap();
    assert!(slots >= 4096, "it has {slots} slots");
}

/// The shards, by number, and the other threads, after work that gives the kernel cause to start workers.
fn threads_after_work(broker: &Broker) -> (Vec<Thread>, Vec<Thread>) {
    let mut client = broker.client();
    let topic = client.new_topic(8, &[("flush.messages", "1")]);
    client.call(&requests::produce(&topic, (0..8).map(|partition| (partition, batch(&["a"])))));
    let (mut shards, others): (Vec<_>, _) = threads::of(broker.process()).into_iter().partition(Thread::is_shard);
    shards.sort_by_key(|shard| shard.name["shard-".len()..].parse::<usize>().unwrap());
    (shards, others)
}

#[test]
fn by_default_each_cpu_has_a_shard_pinned_to_it_and_no_other_thread_is_pinned() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    broker.unset("ringmill.cpus").unset("ringmill.shards").boot();
    let ((shards, others), all) = (threads_after_work(&broker), threads::own_cpus());

    assert!(shards.iter().map(|shard| &shard.cpus[..]).eq(all.chunks(1)), "{shards:?}");
    // The kernel's workers for a ring are kept off that ring's CPU, which on two CPUs leaves each of them one.
    let fewest = |thread: &Thread| all.len() - usize::from(thread.name.starts_with("iou-wrk"));
    let pinned: Vec<_> = others.iter().filter(|thread| thread.cpus.len() < fewest(thread)).collect();
    assert!(pinned.is_empty(), "{pinned:?}");
    for name in ["controller", "http", "io-read-0", "io-file-0", "io-slow-0"] {
        assert!(others.iter().any(|thread| thread.name == name), "no {name} in {others:?}");
    }
}

#[test]
fn pinning_can_be_narrowed_or_turned_off() {
    ringmill_only!();
    let all = threads::own_cpus();
    let last = all[all.len() - 1];
    for (setting, expected) in [(last.to_string(), vec![last]), ("none".to_owned(), all)] {
        let (shards, _) = threads_after_work(&Broker::start_with(&[("ringmill.cpus", &setting)]));
        assert!(shards.len() == 4 && shards.iter().all(|shard| shard.cpus == expected), "{shards:?}");
    }
}

#[test]
fn cold_reads_and_compaction_give_way_to_the_shards() {
    ringmill_only!();
    let broker = Broker::start();
    let is_as_it_should_be = || {
        let threads = threads::of(broker.process());
        let shard = threads.iter().find(|thread| thread.is_shard()).unwrap();
        let (low, equal) = ((true, (shard.niceness + 10).min(19)), (shard.is_batch, shard.niceness));
        let gives_way = |thread: &Thread| thread.name.starts_with("io-read-") || thread.name == "cleaner-0";
        threads.iter().all(|thread| (thread.is_batch, thread.niceness) == if gives_way(thread) { low } else { equal })
    };
    eventually("only they have a low priority", is_as_it_should_be);
}

/// The bytes read from the disk by the shards, and by the helpers for cold reads.
fn disk_reads(broker: &Broker) -> [u64; 2] {
    let threads = threads::of(broker.process());
    ["shard-", "io-read-"].map(|prefix| {
        threads
            .iter()
            .filter(|thread| thread.name.starts_with(prefix))
            .filter_map(|thread| thread.disk_read_bytes)
            .sum()
    })
}

#[test]
fn cold_data_is_read_by_helpers_and_not_by_shards_on_each_send_path() {
    ringmill_only!();
    let mut broker = Broker::start();
    let written = ManySegments::write(&mut broker.client());
    let directory = broker.partition_directory(&written.topic, 0);
    for send_path in ["auto", "sendfile", "splice", "copy"] {
        broker.set("ringmill.send.path", send_path).restart();
        let mut evicted = 0;
        for name in files::names(&directory) {
            let Ok(file) = File::open(directory.join(name)) else { continue };
            file.sync_all().unwrap();
            posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).unwrap();
            evicted += file.metadata().unwrap().len();
        }

        let before = disk_reads(&broker);
        // These start in the middle of cold segments, so they need cold indexes and scans too.
        let (mut client, middle) = (broker.client(), ManySegments::RECORDS / 2);
        assert_eq!(client.offset_for_time(&written.topic, 0, 10 * middle), Some((middle, 10 * middle)));
        assert!(!client.fetch(&written.topic, 0, middle / 2).is_empty());
        written.check(&broker);
        let after = disk_reads(&broker);

        let (by_shards, by_helpers) = (after[0] - before[0], after[1] - before[1]);
        if threads::of(broker.process()).iter().all(|thread| thread.disk_read_bytes.unwrap_or(0) < evicted / 100) {
            return skipped("no disk read is counted here, as on tmpfs");
        }
        let report = format!("{send_path}: of {evicted} bytes, shards read {by_shards} and helpers {by_helpers}");
        assert!(by_helpers > evicted / 2 && by_shards < evicted / 100, "{report}");
    }
}
