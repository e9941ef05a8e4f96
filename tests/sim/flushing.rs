//! When logs are synced, what waits for that, and what a disk that fails is answered with.

use std::path::Path;

use ringmill_net::client::{Topic, requests};
use ringmill_rt::sim::DiskCall;
use ringmill_wire::{ErrorCode, Offset};

use crate::harness::{
    Broker, Client, Death, Scenario, Task, batch, idempotent_batch, millis, outcomes, refusal, scenario, secs, values,
    waiting_fetch,
};

const EVERY_MESSAGE: &[(&str, &str)] = &[("flush.messages", "1")];

#[test]
fn nothing_is_acknowledged_or_shown_before_its_sync() {
    scenario(12, async |world| {
        let (broker, mut client, topic) = broker_with_topic(&world, EVERY_MESSAGE).await;
        let record = idempotent_batch(client.init_producer_id().await.unwrap(), 0, "only");
        broker.machine.set_sync_latency(secs(5)..=secs(5));

        let (mut consumer, fetch) = (broker.connect().await, waiting_fetch(&topic, 0, Offset(0), secs(60)));
        let fetching = world.spawn(async move { consumer.call(&fetch).await.unwrap() });
        // The first is written, and the rest are its retries.
        let mut attempts = Vec::new();
        for acks in [1, -1, 1] {
            let mut producer = broker.connect().await;
            let request = requests::produce(&topic, [(0, record.clone())]).with_acks(acks);
            attempts.push(world.spawn(async move { outcomes(&producer.call(&request).await.unwrap()) }));
            world.sleep(secs(1)).await;
        }

        assert!(broker.machine.disk_counts(is_first_log).bytes_written > 0);
        assert!(!attempts.iter().any(Task::is_finished), "a record was acknowledged before its sync");
        assert!(!fetching.is_finished(), "a record was shown before its sync");
        assert_eq!(client.end_offset(&topic, 0).await.unwrap(), Offset(0));
        assert_eq!(client.offset_for_time(&topic, 0, 0).await.unwrap(), None);
        assert!(client.fetch(&topic, 0, Offset(0)).await.unwrap().records.unwrap_or_default().is_empty());

        assert_eq!(Task::join_all(attempts).await, [[Ok(Offset(0))]; 3]);
        let fetched = world.within(millis(100), "waking the consumer", fetching.join()).await;
        assert_eq!(fetched.responses[0].partitions[0].high_watermark, 1);
        assert_eq!(after_power_loss(&broker, &topic).await, ["only"]);
    });
}

#[test]
fn concurrent_producers_share_few_syncs() {
    scenario(6, async |world| {
        let (broker, mut client, topic) = broker_with_topic(&world, EVERY_MESSAGE).await;
        broker.machine.set_sync_latency(millis(20)..=millis(20));

        let producer = |_| {
            let (broker, topic) = (broker.clone(), topic.clone());
            world.spawn(async move {
                let mut client = broker.connect().await;
                for _ in 0..5 {
                    client.produce(&topic, 0, batch("one of many")).await.unwrap();
                }
            })
        };
        Task::join_all((0..40).map(producer).collect()).await;

        assert_eq!(client.end_offset(&topic, 0).await.unwrap(), Offset(200));
        // A record waits for the sync in flight and then for its own, at worst.
        assert!((5..=10).contains(&syncs(&broker)), "{} syncs", syncs(&broker));
    });
}

#[test]
fn flush_messages_syncs_each_nth_record_before_acknowledging_it() {
    scenario(6, async |world| {
        let (broker, mut client, topic) = broker_with_topic(&world, &[("flush.messages", "3")]).await;
        broker.machine.set_sync_latency(secs(1)..=secs(1));

        for count in 1..=9 {
            client.produce(&topic, 0, batch("counted")).await.unwrap();
            assert_eq!(syncs(&broker), count / 3, "after {count} records");
        }
        assert_eq!(after_power_loss(&broker, &topic).await.len(), 9);
    });
}

#[test]
fn flush_ms_syncs_once_that_long_after_a_write_and_no_acknowledgement_waits() {
    scenario(6, async |world| {
        let (broker, mut client, topic) = broker_with_topic(&world, &[("flush.ms", "2000")]).await;

        for round in 0..2 {
            client.produce(&topic, 0, batch("early")).await.unwrap();
            world.sleep(millis(1900)).await;
            client.produce(&topic, 0, batch("late")).await.unwrap();
            assert_eq!(syncs(&broker), round);
            world.sleep(millis(200)).await;
            assert_eq!(syncs(&broker), round + 1);
            world.sleep(secs(10)).await;
            assert_eq!(syncs(&broker), round + 1, "a log with nothing new was synced");
        }
        assert_eq!(after_power_loss(&broker, &topic).await, ["early", "late", "early", "late"]);
    });
}

#[test]
fn a_failed_sync_is_never_acknowledged_and_spares_other_partitions() {
    scenario(12, async |world| fail_one_partition(world, DiskCall::Sync, EVERY_MESSAGE).await);
}

#[test]
fn a_failed_write_is_never_acknowledged_and_spares_other_partitions() {
    scenario(12, async |world| fail_one_partition(world, DiskCall::Write, &[]).await);
}

#[test]
fn a_write_that_fails_behind_a_sync_in_flight_leaves_nobody_waiting() {
    scenario(12, async |world| {
        let (broker, mut client, topic) = broker_with_topic(&world, EVERY_MESSAGE).await;
        broker.machine.set_sync_latency(secs(1)..=secs(1));
        let mut pending = Vec::new();
        for value in ["in the sync", "behind the sync", "never written"] {
            if value == "never written" {
                broker.machine.fail_calls(DiskCall::Write, is_first_log);
            }
            pending.push(client.send(&requests::produce(&topic, [(0, batch(value))])).await.unwrap());
            world.sleep(millis(100)).await;
        }

        let mut answers = Vec::new();
        for pending in &pending {
            answers.extend(outcomes(&world.within(secs(5), "an answer", client.receive(pending)).await.unwrap()));
        }
        assert_eq!(answers[2], Err(ErrorCode::KafkaStorageError));
        broker.machine.clear_faults();
        let acknowledged = answers.iter().rposition(Result::is_ok).map_or(0, |last| last + 1);
        assert!(after_power_loss(&broker, &topic).await.len() >= acknowledged);
    });
}

#[test]
fn a_waiting_consumer_hears_at_once_that_its_partition_has_failed() {
    scenario(6, async |world| {
        let (broker, mut client, topic) = broker_with_topic(&world, &[]).await;
        let mut consumer = broker.connect().await;
        let fetch = consumer.send(&waiting_fetch(&topic, 0, Offset(0), secs(30))).await.unwrap();
        world.sleep(secs(1)).await;

        broker.machine.fail_calls(DiskCall::Write, is_first_log);
        assert_eq!(refusal(client.produce(&topic, 0, batch("lost")).await), ErrorCode::KafkaStorageError);

        let fetched = world.within(secs(1), "the consumer's answer", consumer.receive(&fetch)).await.unwrap();
        assert_eq!(fetched.responses[0].partitions[0].error_code, ErrorCode::KafkaStorageError.code());
    });
}

#[test]
fn a_checkpoint_whose_sync_fails_takes_the_partition_out_of_service() {
    scenario(6, async |world| {
        let (broker, mut client, topic) = broker_with_topic(&world, &[]).await;
        client.produce(&topic, 0, batch("unsynced")).await.unwrap();
        broker.machine.fail_calls(DiskCall::Sync, is_first_log);

        // Checkpoints are a minute apart.
        let fetch = waiting_fetch(&topic, 0, Offset(1), secs(300));
        let fetched = world.within(secs(61), "the consumer's answer", client.call(&fetch)).await.unwrap();

        assert_eq!(fetched.responses[0].partitions[0].error_code, ErrorCode::KafkaStorageError.code());
        assert_eq!(refusal(client.produce(&topic, 0, batch("more")).await), ErrorCode::KafkaStorageError);
    });
}

async fn fail_one_partition(world: Scenario, call: DiskCall, configs: &[(&str, &str)]) {
    let (broker, mut client, topic) = broker_with_topic(&world, configs).await;
    let producer = client.init_producer_id().await.unwrap();
    let to_all = |sequence: usize| {
        let batch = idempotent_batch(producer, sequence, &sequence.to_string());
        requests::produce(&topic, (0..4).map(|partition| (partition, batch.clone())))
    };
    let all_but_the_first = |offset| [Err(ErrorCode::KafkaStorageError), Ok(offset), Ok(offset), Ok(offset)];
    assert_eq!(outcomes(&client.call(&to_all(0)).await.unwrap()), [Ok(Offset(0)); 4]);

    broker.machine.fail_calls(call, is_first_log);
    let pending = [1, 2].map(|sequence| client.enqueue(&to_all(sequence)).unwrap());
    for (offset, pending) in (1..).zip(&pending) {
        assert_eq!(outcomes(&client.receive(pending).await.unwrap()), all_but_the_first(Offset(offset)));
    }
    // A second sync would succeed with the pages lost, so a retry is refused even once the disk is well.
    broker.machine.clear_faults();
    assert_eq!(outcomes(&client.call(&to_all(1)).await.unwrap()), all_but_the_first(Offset(1)));
    assert_eq!(refusal(client.fetch(&topic, 0, Offset(0)).await), ErrorCode::KafkaStorageError);
    assert_eq!(values(&mut client, &topic, 2).await, ["0", "1", "2"]);

    broker.kill(Death::Crash);
    broker.start().await;
    let mut client = broker.connect().await;
    for sequence in [1, 2] {
        assert_eq!(outcomes(&client.call(&to_all(sequence)).await.unwrap()), [Ok(Offset(sequence as i64)); 4]);
    }
    assert_eq!(values(&mut client, &topic, 0).await, ["0", "1", "2"]);
    if configs == EVERY_MESSAGE {
        assert_eq!(after_power_loss(&broker, &topic).await, ["0", "1", "2"]);
    }
}

/// Four partitions on two shards, with the disk's counts at zero.
async fn broker_with_topic(world: &Scenario, configs: &[(&str, &str)]) -> (Broker, Client, Topic) {
    let broker = world.broker(2, &[]).await;
    let mut client = broker.connect_to_shard(world.pick(0..2)).await;
    let topic = client.create_topic("ledger", 4, 1, configs).await.unwrap();
    broker.machine.reset_counts();
    (broker, client, topic)
}

fn is_first_log(path: &Path) -> bool {
    path.ends_with("ledger-0/00000000000000000000.log")
}

fn syncs(broker: &Broker) -> u64 {
    broker.machine.disk_counts(is_first_log).syncs
}

async fn after_power_loss(broker: &Broker, topic: &Topic) -> Vec<String> {
    broker.kill(Death::PowerLoss);
    broker.start().await;
    values(&mut broker.connect().await, topic, 0).await
}
