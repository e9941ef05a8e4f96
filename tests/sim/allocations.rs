//! What a whole node allocates, counted. The simulation runs all of it on the test's thread.

use bytes::Bytes;
use ringmill_net::client::requests;
use ringmill_wire::Offset;
use ringmill_wire::batch::{BatchBuilder, Codec, Header};

use crate::harness::{Scenario, outcomes};

const REQUESTS: usize = 40;
const PARTITIONS: i32 = 2;
const BATCH_BYTES: usize = 40_000;

/// About [`BATCH_BYTES`] before compression, however many records share them.
fn batch(codec: Codec, records: usize) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    let (value, header) = (vec![7; BATCH_BYTES / records], Header { key: b"name", value: Some(b"value") });
    for number in 0..records {
        builder.push_with_headers(1_600_000_000_000, Some(&number.to_be_bytes()), Some(&value), &[header]);
    }
    builder.finish().freeze()
}

/// The allocations of a node's whole life, in which it takes batches on both of its shards and serves each once.
fn allocations(codec: Codec, records: usize) -> u64 {
    let batch = batch(codec, records);
    let story = async move |world: Scenario| {
        let broker = world.broker(2, &[]).await;
        let mut client = broker.connect().await;
        let topic = client.create_topic("events", PARTITIONS, 1, &[]).await.unwrap();
        let produce = requests::produce(&topic, (0..PARTITIONS).map(|partition| (partition, batch.clone())));
        for request in 0..REQUESTS {
            let offset = Offset((request * records) as i64);
            assert_eq!(outcomes(&client.call(&produce).await.unwrap()), [Ok(offset); PARTITIONS as usize]);
            let fetch = requests::fetch(&topic, (0..PARTITIONS).map(|partition| (partition, offset)));
            for fetched in &client.call(&fetch).await.unwrap().responses[0].partitions {
                assert_eq!(fetched.records.as_ref().unwrap().len(), batch.len());
            }
        }
    };
    allocation_counter::measure(|| Scenario::run(0, story)).count_total
}

#[test]
fn nothing_is_allocated_for_each_record() {
    for codec in Codec::ALL {
        let (few, many) = (allocations(codec, 1), allocations(codec, 2000));
        // The simulation's own share varies a little with the batches' length.
        let further_records = (REQUESTS * PARTITIONS as usize * 1999) as u64;
        assert!(few > 0 && many < few + further_records / 100, "{codec:?}: {few} allocations grew to {many}");
    }
}

#[test]
fn an_authorizer_allocates_nothing_for_a_produce_or_a_fetch() {
    const ROUNDS: usize = 400;
    let allocations = |settings: &'static [&str]| {
        let story = async move |world: Scenario| {
            let broker = world.broker(1, settings).await;
            let mut client = broker.connect().await;
            let topic = client.create_topic("events", 1, 1, &[]).await.unwrap();
            let produce = requests::produce(&topic, [(0, batch(Codec::Zstd, 1))]);
            for offset in (0..ROUNDS as i64).map(Offset) {
                assert_eq!(outcomes(&client.call(&produce).await.unwrap()), [Ok(offset)]);
                let fetched = client.call(&requests::fetch(&topic, [(0, offset)])).await.unwrap();
                assert_eq!(fetched.responses[0].partitions[0].error_code, 0);
            }
        };
        allocation_counter::measure(|| Scenario::run(0, story)).count_total
    };
    let open = allocations(&[]);
    let guarded = allocations(&[
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found=true",
    ]);
    assert!(guarded < open + ROUNDS as u64 / 2, "{open} allocations grew to {guarded}");
}
