//! A small file system that really fills up, and a data directory that really goes away.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use ringmill_net::client::Topic;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::DescribeLogDirsRequest;

use crate::groups::group::Group;
use crate::harness::batches::{batch, sized};
use crate::harness::responses::code;
use crate::harness::{Broker, Client, eventually, persist, ringmill_only, skipped};
use crate::logs::delete_records::delete_records;

const SETTINGS: &[(&str, &str)] = &[
    ("log.retention.check.interval.ms", "50"),
    ("log.segment.delete.delay.ms", "0"),
    ("log.segment.bytes", "1048576"),
    ("offsets.topic.num.partitions", "1"),
];

/// 64 MiB of tmpfs, mounted with no privilege in the namespaces of a process that lives as long as this does.
struct SmallDisk {
    holder: Child,
    root: PathBuf,
}

impl SmallDisk {
    fn mount(within: &Path) -> Option<Self> {
        let point = within.join("small");
        fs::create_dir(&point).unwrap();
        let mut command = Command::new("unshare");
        command.args(["-Urm", "sh", "-c", "mount -t tmpfs -o size=64m none \"$0\" && echo mounted && exec cat"]);
        let mut line = String::new();
        let mounted =
            command.arg(&point).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok().map(|mut holder| {
                BufReader::new(holder.stdout.take().unwrap()).read_line(&mut line).unwrap();
                Self { root: PathBuf::from(format!("/proc/{}/root{}", holder.id(), point.display())), holder }
            });
        if line != "mounted\n" {
            skipped("it needs `unshare` and unprivileged user namespaces, to mount a small file system");
            return None;
        }
        mounted
    }

    /// Takes every free block, as another program might.
    fn fill(&self) -> PathBuf {
        let path = self.root.join("filler");
        let mut file = fs::File::options().create(true).append(true).open(&path).unwrap();
        let full = std::iter::repeat_with(|| file.write_all(&[1; 4096])).find_map(Result::err).unwrap();
        assert_eq!(full.kind(), ErrorKind::StorageFull);
        path
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        // It ends with its input.
        let _ = self.holder.wait();
    }
}

fn on_small_disk() -> Option<(Broker, SmallDisk)> {
    let mut broker = Broker::stopped();
    let disk = SmallDisk::mount(broker.directory())?;
    broker.set_all(SETTINGS).set("log.dirs", disk.root.join("data").display()).boot();
    Some((broker, disk))
}

/// Gives the log's end.
fn produce_until_refused(client: &mut Client, topic: &Topic) -> i64 {
    let refusal = (0..2000).find_map(|_| client.try_produce(topic, 0, sized(50_000)).err());
    assert_eq!(refusal, Some(ErrorCode::KafkaStorageError));
    persist("the partition is served", || client.try_fetch(topic, 0, 0)).high_watermark
}

#[test]
fn a_disk_that_producers_fill_still_serves_reads_commits_and_deletions_and_then_takes_records_again() {
    ringmill_only!();
    let Some((mut broker, _disk)) = on_small_disk() else { return };
    let (mut client, mut group) = (broker.client(), Group::new(&broker));
    let (trimmed, deleted) = (client.new_topic(1, &[]), client.new_topic(1, &[]));

    let end = produce_until_refused(&mut client, &trimmed);
    assert!(end > 1000);
    eventually("that is logged", || broker.logged(&["under its reserve", "producers are refused"]));
    group.commit(&trimmed, &[(0, end)]);
    assert_eq!(client.read(&trimmed, 0).len() as i64, end);

    assert_eq!(delete_records(&mut client, &trimmed, 0, end / 2), Ok(end / 2));
    assert_eq!(persist("retention makes room", || client.try_produce(&trimmed, 0, batch(&["a"]))), end);

    persist("every shard sees the room", || client.try_produce(&deleted, 0, batch(&["a"])));
    produce_until_refused(&mut client, &deleted);
    broker.restart();
    let mut client = broker.client();
    client.delete_topic(&deleted);
    assert_eq!(persist("the deletion makes room", || client.try_produce(&trimmed, 0, sized(50_000))), end + 1);
}

#[test]
fn a_broker_starts_on_a_disk_that_another_program_has_filled_and_resumes_when_that_is_cleared() {
    ringmill_only!();
    let Some((mut broker, disk)) = on_small_disk() else { return };
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    client.produce(&topic, 0, batch(&["a"]));

    disk.fill();
    assert_eq!(produce_until_refused(&mut client, &topic), 1);
    broker.restart();
    fs::remove_file(disk.fill()).unwrap();
    let mut client = broker.client();
    assert_eq!(persist("it resumes", || client.try_produce(&topic, 0, batch(&["b"]))), 1);

    broker.restart();
    broker.kill();
    let filler = disk.fill();
    broker.boot();
    let mut client = broker.client();
    assert_eq!(client.values(&topic, 0), ["a", "b"]);
    fs::remove_file(filler).unwrap();
    assert_eq!(persist("it resumes", || client.try_produce(&topic, 0, batch(&["c"]))), 2);
}

#[test]
fn one_of_two_directories_fails_and_the_other_goes_on_also_after_a_restart() {
    ringmill_only!();
    let mut broker = Broker::stopped();
    let [first, second, away] = ["first", "second", "away"].map(|name| broker.directory().join(name));
    broker.set("log.dirs", format!("{},{}", first.display(), second.display())).boot();
    let mut client = broker.client();
    let topic = client.new_topic(4, &[]);
    (0..4).for_each(|index| _ = client.produce(&topic, index, batch(&["a"])));
    let (lost, kept): (Vec<_>, Vec<_>) =
        (0..4).partition(|index| second.join(format!("{}-{index}", topic.name)).exists());
    assert_eq!(lost.len(), 2);

    fs::rename(&second, &away).unwrap();
    fs::write(&second, "not a directory").unwrap();
    eventually("it is noticed", || client.try_produce(&topic, lost[0], batch(&["b"])).is_err());
    for _ in 0..2 {
        let mut client = broker.client();
        let offline = |client: &mut Client| -> Vec<_> {
            let partitions = client.describe(&topic.name).partitions.into_iter();
            partitions
                .filter(|it| it.leader_id == -1 && it.offline_replicas.len() == 1)
                .map(|it| it.partition_index)
                .collect()
        };
        eventually("its replicas are offline, and no others", || offline(&mut client) == lost);
        eventually("that is logged", || broker.logged(&[second.to_str().unwrap(), "has failed"]));
        kept.iter().for_each(|index| _ = client.produce(&topic, *index, batch(&["b"])));
        let dirs = client.call(&DescribeLogDirsRequest::default().with_topics(None)).results;
        assert_eq!([0, 1].map(|dir| code(dirs[dir].error_code)), [ErrorCode::None, ErrorCode::KafkaStorageError]);
        broker.kill();
        broker.boot();
    }

    broker.stop();
    fs::remove_file(&second).unwrap();
    fs::rename(&away, &second).unwrap();
    broker.boot();
    (0..4).for_each(|index| assert_eq!(broker.client().values(&topic, index)[0], "a"));
}
