//! A client that deletes records, changes configs and ACLs, and deletes a topic and creates it again.

use std::rc::Rc;

use ringmill_cluster::acl::{Acl, Acls, Operation, PatternType, Permission, ResourceType};
use ringmill_net::client::requests::text;
use ringmill_net::client::{ClientError, Topic, requests};
use ringmill_wire::messages::create_acls_request::AclCreation;
use ringmill_wire::messages::delete_acls_request::DeleteAclsFilter;
use ringmill_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use ringmill_wire::messages::{CreateAclsRequest, DeleteAclsRequest, DeleteRecordsRequest};
use ringmill_wire::{ErrorCode, Offset};

use super::{Clients, expect_retriable, new_client, set_to_work};
use crate::campaign::history::{Finding, Register};
use crate::campaign::moments::State;
use crate::campaign::plan::{Kind, Promise, TopicPlan};
use crate::campaign::run::{Run, Subject};
use crate::harness::{ClusterClient, Task};

/// Each change to the plain topic also sets this to a value of its own, which is too large to matter.
pub const MARKER_CONFIG: &str = "max.message.bytes";
const LEAST_MARKER: i64 = 1 << 20;

/// An ACL that is created once, and may then be deleted once. It is of a topic that nobody uses.
pub struct AclHistory {
    acl: Acl,
    changes: Register,
    is_deletion_sent: bool,
}

impl AclHistory {
    const CREATED: i64 = 1;
    const DELETED: i64 = 2;

    /// Notes the answer to a change, if there was one, and says whether it is an acknowledgement.
    fn settle(&mut self, run: &Run, change: i64, code: Option<i16>) -> bool {
        match code.map(ErrorCode::from_code) {
            Some(ErrorCode::None) => self.changes.acknowledge(change, run.tick()),
            Some(code) => expect_retriable("a change of an ACL", code),
            None => {}
        }
        code == Some(0)
    }

    /// Whether the ACLs at the end agree with the changes that were acknowledged.
    pub fn check(&mut self, run: &Run, acls: &Acls) -> Finding {
        let found = match acls.contains(&self.acl) {
            true => Some(Self::CREATED),
            false => self.is_deletion_sent.then_some(Self::DELETED),
        };
        self.changes.read(found, run.tick(), run.tick());
        self.changes.check()
    }
}

pub(super) async fn administer(run: Rc<Run>) {
    let (mut client, mut clients) = (new_client(&run), Clients::new());
    while !run.is_healed.get() {
        run.world.sleep(run.world.pick_time(run.plan.session_timeout * 2)).await;
        let (subject, plan) = (run.subjects.borrow().last().unwrap().clone(), run.plan.topics.last().unwrap());
        match subject.kind {
            _ if run.world.one_in(4) => change_config(&run, &mut client).await,
            _ if run.plan.has_authorizer && run.world.one_in(4) => change_acl(&run, &mut client).await,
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

/// Creates an ACL, and sometimes deletes it again.
async fn change_acl(run: &Run, client: &mut ClusterClient) {
    let acl = Acl {
        resource_type: ResourceType::Topic,
        pattern_type: PatternType::Literal,
        name: format!("guarded-{}", run.tick()),
        principal: "User:ann".to_owned(),
        host: "*".to_owned(),
        operation: Operation::Read,
        permission: Permission::Allow,
    };
    let creation = AclCreation::default()
        .with_resource_type(acl.resource_type.code())
        .with_resource_pattern_type(acl.pattern_type.code())
        .with_resource_name(text(&acl.name))
        .with_principal(text(&acl.principal))
        .with_host(text(&acl.host))
        .with_operation(acl.operation.code())
        .with_permission_type(acl.permission.code());
    let filter = DeleteAclsFilter::default()
        .with_resource_type_filter(creation.resource_type)
        .with_pattern_type_filter(creation.resource_pattern_type)
        .with_resource_name_filter(Some(creation.resource_name.clone()))
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(creation.operation)
        .with_permission_type(creation.permission_type);
    let mut history = AclHistory { acl, changes: Register::default(), is_deletion_sent: false };

    history.changes.send(AclHistory::CREATED, run.tick());
    let created = client.call(client.any_broker(), &CreateAclsRequest::default().with_creations(vec![creation])).await;
    if history.settle(run, AclHistory::CREATED, created.map(|it| it.results[0].error_code)) && run.world.one_in(2) {
        history.is_deletion_sent = true;
        history.changes.send(AclHistory::DELETED, run.tick());
        let deleted = client.call(client.any_broker(), &DeleteAclsRequest::default().with_filters(vec![filter])).await;
        let result = deleted.map(|mut it| it.filter_results.remove(0));
        if history.settle(run, AclHistory::DELETED, result.as_ref().map(|it| it.error_code)) {
            assert_eq!(result.unwrap().matching_acls.len(), 1, "an acknowledged ACL was not there to delete");
        }
    }
    run.acl_changes.borrow_mut().push(history);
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
