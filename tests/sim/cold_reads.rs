//! A read that has to wait for the disk delays nobody else on its shard.

use std::time::Duration;

use ringmill_net::client::{Topic, unpack};
use ringmill_rt::Lane;
use ringmill_wire::Offset;
use ringmill_wire::batch::BatchBuilder;

use crate::harness::{Broker, Client, KIB, Scenario, batch_of, millis, scenario, secs, values};

const COLD_READ: Duration = secs(10);
const RECORDS: i64 = 40;

#[test]
fn a_cold_fetch_delays_no_other_client() {
    scenario(12, async |world| {
        let (broker, archive) = broker_with_archive(&world).await;
        assert_delays_nobody(
            &world,
            &broker,
            &archive,
            async |client, archive| first_fetched(client, archive, 0).await,
            0,
        )
        .await;
    });
}

#[test]
fn a_cold_index_lookup_delays_no_other_client() {
    scenario(12, async |world| {
        let (broker, archive) = broker_with_archive(&world).await;
        forget_indexes(&broker).await;
        let read = async |client: &mut Client, archive: &Topic| first_fetched(client, archive, 23).await;
        assert_delays_nobody(&world, &broker, &archive, read, 23).await;
        assert!(broker.machine.disk_counts(|path| path.extension() == Some("index".as_ref())).bytes_read > 0);
    });
}

#[test]
fn a_cold_search_by_time_delays_no_other_client() {
    scenario(12, async |world| {
        let (broker, archive) = broker_with_archive(&world).await;
        forget_indexes(&broker).await;
        let search = async |client: &mut Client, archive: &Topic| {
            client.offset_for_time(archive, 0, 22_500).await.unwrap().unwrap().0
        };
        assert_delays_nobody(&world, &broker, &archive, search, 23).await;
        assert!(broker.machine.disk_counts(|path| path.extension() == Some("timeindex".as_ref())).bytes_read > 0);
    });
}

/// One shard, with a partition of several segments whose record N is dated N seconds.
async fn broker_with_archive(world: &Scenario) -> (Broker, Topic) {
    let broker = world.broker(1, &[]).await;
    let mut client = broker.connect().await;
    let archive = client.create_topic("archive", 1, 1, &[("internal.segment.bytes", "100000")]).await.unwrap();
    for second in 0..RECORDS {
        let batch = BatchBuilder::default().push(second * 1000, None, Some(&[7; 6 * KIB])).finish();
        client.produce(&archive, 0, batch.freeze()).await.unwrap();
    }
    (broker, archive)
}

async fn forget_indexes(broker: &Broker) {
    broker.stop().await.unwrap();
    broker.start().await;
}

async fn first_fetched(client: &mut Client, topic: &Topic, offset: i64) -> Offset {
    let (batches, mut records) = (client.fetch(topic, 0, Offset(offset)).await.unwrap().records.unwrap(), Vec::new());
    unpack(&batches, Offset(0), &mut records).unwrap();
    records[0].offset
}

/// Empties the page cache and has `read` find `expected`, while another client writes to that partition and tails one.
async fn assert_delays_nobody(
    world: &Scenario,
    broker: &Broker,
    archive: &Topic,
    read: impl AsyncFnOnce(&mut Client, &Topic) -> Offset + 'static,
    expected: i64,
) {
    let (mut reader, mut other, topic) = (broker.connect().await, broker.connect().await, archive.clone());
    let live = other.create_topic("live", 1, 1, &[]).await.unwrap();
    broker.machine.evict_cache();
    broker.machine.reset_counts();
    broker.machine.set_lane_latency(Lane::Reads, COLD_READ..=COLD_READ);

    let (cold, mut rounds) = (world.spawn(async move { read(&mut reader, &topic).await }), 0);
    while !cold.is_finished() {
        rounds += 1;
        let round = async {
            other.produce(archive, 0, batch_of(100)).await.unwrap();
            other.end_offset(archive, 0).await.unwrap();
            other.produce(&live, 0, batch_of(100)).await.unwrap();
            assert_eq!(values(&mut other, &live, 0).await.len(), rounds);
        };
        world.within(millis(100), "another client's round", round).await;
        world.sleep(secs(2)).await;
    }

    assert!(rounds >= 5, "the read was not cold");
    assert_eq!(cold.join().await, Offset(expected));
    assert_eq!(broker.machine.cold_reads_on_executors(), 0);
}
