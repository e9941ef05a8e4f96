//! Records in Kafka's formats: the coordinators', which every leader of their topics replays, and those of Kafka's own
//! metadata, which a migration reads.

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ringmill_cluster::Image;
use ringmill_config::BrokerConfig;
use ringmill_coordinator::groups::{Caller, GroupRequest, Groups};
use ringmill_coordinator::transactions::Transactions;
use ringmill_coordinator::{Context, Now, ReplyTo, StateMachine};
use ringmill_fuzz::{SEPARATOR, pieces};
use ringmill_offline::migration::{Mode, migrate};
use ringmill_rt::HostOptions;
use ringmill_rt::sim::Sim;
use ringmill_wire::batch::{BatchBuilder, Codec};
use ringmill_wire::{LeaderEpoch, StrBytes};

/// Between a record's key and its value. A record without one is a tombstone.
const VALUE: &[u8] = b"IS";

static CONFIG: LazyLock<BrokerConfig> =
    LazyLock::new(|| BrokerConfig::load(None, &[]).expect("the defaults are valid").config);

pub fn check_coordinators(input: &[u8]) {
    let [topic, records @ ..] = input else { return };
    if topic & 1 == 1 {
        return load(Transactions::new(&CONFIG.transactions, LeaderEpoch(0)), records, Vec::new());
    }
    let group = StrBytes::from_static_str("");
    let requests = [GroupRequest::DescribeGroup(group.clone()), GroupRequest::ConsumerGroupDescribe(group)];
    load(Groups::new(&CONFIG.groups), records, requests.map(|request| (Caller::default(), request)).into());
}

/// Replays the records, asks about them, and lets the timers run out. What the coordinator writes, it can read.
fn load<M: StateMachine>(mut machine: M, records: &[u8], requests: Vec<M::Request>) {
    for record in pieces(records, SEPARATOR) {
        let mut parts = pieces(record, VALUE);
        if machine.replay(parts.next().unwrap_or_default(), parts.next()).is_err() {
            return;
        }
    }
    let mut context = Context {
        now: Now { monotonic: Duration::ZERO, unix_ms: 1_700_000_000_000 },
        image: &Image::default(),
        random: &mut || 0,
        max_write_bytes: 1 << 20,
        records: Vec::new(),
        replies: Vec::new(),
    };
    machine.handle_loaded(&mut context);
    requests.into_iter().for_each(|request| machine.handle_request(&mut context, ReplyTo(0), request));
    for _ in 0..3 {
        let Some(deadline) = machine.next_deadline() else { break };
        context.now.monotonic = context.now.monotonic.max(deadline);
        machine.handle_timers(&mut context);
    }
    for record in context.records {
        machine.replay(&record.key, record.value.as_deref()).expect("the coordinator wrote it");
    }
}

/// Every type and version, with empty names, and lists that are grown for as long as the record can be read.
pub fn coordinator_seeds() -> Vec<Vec<u8>> {
    fn grown(mut machine: impl StateMachine, kind: u8, version: u8) -> Option<Vec<u8>> {
        let key = [&[0, kind][..], &[0; 8]].concat();
        let mut reads = |value: &[u8]| machine.replay(&key, Some(value)).is_ok();
        // A type that is not the coordinator's is passed over, whatever its value.
        let is_known = !reads(&[]);
        let filled = |filler| [&[0, version][..], &[filler; 200]].concat();
        let mut value = [2, 1, 0].map(filled).into_iter().find(|value| is_known && reads(value))?;
        for place in 2..60 {
            let before = value[place];
            value[place] = before.max(1);
            if !reads(&value) {
                value[place] = before;
            }
        }
        let length = (0..value.len()).find(|length| reads(&value[..*length])).unwrap_or(value.len());
        Some([&key, VALUE, &value[..length]].concat())
    }
    let of_groups = (0..20).flat_map(|kind| (0..5).filter_map(move |v| grown(Groups::new(&CONFIG.groups), kind, v)));
    let of_groups: Vec<_> = of_groups.collect();
    let transactions = || Transactions::new(&CONFIG.transactions, LeaderEpoch(0));
    let of_transactions = (0..2).filter_map(|version| grown(transactions(), 0, version)).map(|record| (1, record));
    let all_at_once = of_groups.join(SEPARATOR);
    let records = of_groups.into_iter().chain([all_at_once]).map(|record| (0, record)).chain(of_transactions);
    records.map(|(topic, record)| [vec![topic], record].concat()).collect()
}

pub fn check_kafka_metadata(input: &[u8]) {
    let mut builder = BatchBuilder::new(Codec::None);
    pieces(input, SEPARATOR).for_each(|value| _ = builder.push(0, None, Some(value)));
    let sim = Sim::new(0);
    let machine = sim.machine("broker", [10, 0, 0, 1], HostOptions::default());
    let (disk, dir) = (machine.host().disk(), Path::new("/data/__cluster_metadata-0"));
    let identity = b"cluster.id=c\ndirectory.id=AQEBAQEBAQEBAQEBAQEBAQ\nnode.id=1\nversion=1\n";
    disk.create_dir(dir)
        .and_then(|()| disk.replace_file("/data/meta.properties".as_ref(), identity))
        .and_then(|()| disk.replace_file(&dir.join("00000000000000000000.log"), &builder.finish()))
        .expect("the disk is sound");
    let survey = async |rt| _ = migrate(&rt, vec!["/data".into()], Mode::DryRun, Arc::new(drop)).await;
    sim.block_on(&machine, survey).expect("the process lives");
}

/// A broker, a topic and a partition, and after them a record of each type whose fields are all ones or twos.
pub fn kafka_metadata_seeds() -> Vec<Vec<u8>> {
    let (one, id) = (&1_i32.to_be_bytes()[..], &[2; 16][..]);
    let broker =
        [&[1, 0, 3], one, &[0], id, &[0; 8], b"\x02\x02P\x02h\0\x01\0\0\0", &[1, 0, 1, 0, 1, 0, 17, 2], &[1; 16]];
    let topic = [b"\x01\x02\0\x02t", id, &[0]];
    let partition = [&[1, 3, 0, 0, 0, 0, 0], id, &[2], one, &[2], one, &[1, 1], one, one, one, &[0]];
    let cluster = [broker.concat(), topic.concat(), partition.concat()].join(SEPARATOR);
    let config = b"\x01\x04\0\x02\x02t\x0dretention.ms\x021\0".to_vec();
    let filled = (0..30).flat_map(|kind| [1, 2].map(|filler| [&[1, kind, 0][..], &[filler; 80]].concat()));
    filled.chain([config]).map(|record| [&cluster, SEPARATOR, &record].concat()).collect()
}
