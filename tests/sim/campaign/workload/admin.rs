//! A client that deletes records, changes configs, and deletes a topic and creates it again.

use std::rc::Rc;

use ringmill_net::client::{ClientError, Topic, requests};
use ringmill_wire::messages::DeleteRecordsRequest;
use ringmill_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use ringmill_wire::{ErrorCode, Offset};

use super::{Clients, expect_retriable, new_client, set_to_work};
use crate::campaign::moments::State;
use crate::campaign::plan::{Kind, Promise, TopicPlan};
use crate::campaign::run::{Run, Subject};
use crate::harness::{ClusterClient, Task};

/// Each change to the plain topic also sets this to a value of its own, which is too large to matter.
pub const MARKER_CONFIG: &str = "max.message.bytes";
const LEAST_MARKER: i64 = 1 << 20;

pub(super) async fn administer(run: Rc<Run>) {
    let (mut client, mut clients) = (new_client(&run), Clients::new());
    while !run.is_healed.get() {
        run.world.sleep(run.world.pick_time(run.plan.session_timeout * 2)).await;
        let (subject, plan) = (run.subjects.borrow().last().unwrap().clone(), run.plan.topics.last().unwrap());
        match subject.kind {
            _ if run.world.one_in(4) => change_config(&run, &mut client).await,
            Kind::Trimmed => _ = delete_records(&run, &mut client, &subject).await,
            Kind::Transient if run.world.one_in(2) => {
                subject.is_deleted.set(true);
                client.delete_topic(&subject.topic).await;
                let topic = create(&run, &mut client, plan).await;
                run.moments.note(State::TopicRecreated, client.any_broker());
                clients.extend(set_to_work(&run, &topic, plan.kind, plan.partitions));
            }
            _ => {}
        }
    }
    Task::join_all(clients.into_iter().map(|(_, task)| task).collect()).await;
}

/// Tries until there is a topic of this name that no client has worked on.
pub(super) async fn create(run: &Run, client: &mut ClusterClient, plan: &TopicPlan) -> Topic {
    let configs: Vec<_> = plan.configs.iter().map(|(key, value)| (*key, value.as_str())).collect();
    let is_new = |topic: &Topic| run.subjects.borrow().iter().all(|subject| subject.topic != *topic);
    loop {
        let created = client.try_at(client.any_broker(), async |client| {
            match client.create_topic(&plan.name, plan.partitions, plan.replicas as i16, &configs).await {
                Err(ClientError::Refused(error)) if error.code == ErrorCode::TopicAlreadyExists => {
                    client.topic(&plan.name).await
                }
                created => created,
            }
        });
        match created.await {
            Some(Ok(topic)) if is_new(&topic) => return topic,
            // Too few brokers may be alive.
            Some(Err(code)) if code != ErrorCode::InvalidReplicationFactor => expect_retriable("a new topic", code),
            _ => {}
        }
        run.world.sleep(run.world.pick_time(run.plan.session_timeout)).await;
    }
}

/// It changes nothing that the promise rests on.
async fn change_config(run: &Run, client: &mut ClusterClient) {
    let (plan, at) = (&run.plan.topics[0], run.tick());
    let (key, value) = match run.plan.promise {
        Promise::Losses(losses) if run.world.one_in(2) => ("min.insync.replicas", run.world.pick(losses + 1..5)),
        Promise::Losses(_) => ("flush.messages", run.world.choose(&[1, 1000])),
        Promise::Crashes | Promise::Nothing if run.world.one_in(3) => ("flush.messages", run.world.choose(&[1, 1000])),
        _ => ("min.insync.replicas", run.world.pick(1..plan.replicas + 1)),
    };
    let marker = LEAST_MARKER + at as i64;
    run.config_changes.borrow_mut().send(marker, at);
    let configs = [(key, &*value.to_string()), (MARKER_CONFIG, &*marker.to_string())];
    match client.try_set_topic_configs(&plan.name, &configs).await {
        Some(Ok(())) => run.config_changes.borrow_mut().acknowledge(marker, run.tick()),
        Some(Err(code)) => expect_retriable("a config change", code),
        None => {}
    }
}

/// Often up to the very end, which leaves replicas with nothing to compare.
async fn delete_records(run: &Run, client: &mut ClusterClient, subject: &Subject) -> Option<()> {
    let (topic, index) = (&subject.topic, subject.id.index);
    client.forget_leader(topic, index);
    let (leader, _) = client.try_leader(topic, index).await?;
    let end = client.try_at(leader, async |client| client.end_offset(topic, index).await).await?.ok()?;
    let offset = Offset((end.0 - run.world.choose(&[0, 0, 1, 4, 15])).max(0));
    subject.history.borrow_mut().ask_deletion(offset);

    let partitions = vec![DeleteRecordsPartition::default().with_partition_index(index).with_offset(offset.0)];
    let topics =
        vec![DeleteRecordsTopic::default().with_name(requests::topic_name(&topic.name)).with_partitions(partitions)];
    let request = DeleteRecordsRequest::default().with_topics(topics).with_timeout_ms(30_000);
    match ErrorCode::from_code(client.call(leader, &request).await?.topics[0].partitions[0].error_code) {
        ErrorCode::None => subject.history.borrow_mut().acknowledge_deletion(offset),
        // The node may have been elected again since, and not know yet how much is committed.
        ErrorCode::OffsetOutOfRange => {}
        code => expect_retriable("a deletion of records", code),
    }
    Some(())
}
