//! A client of a whole cluster. It finds leaders and coordinators, and retries what real clients retry.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use ringmill_net::client::{ClientError, FetchedRecord, Producer, Topic, requests};
use ringmill_wire::messages::create_topics_request::CreatableReplicaAssignment;
use ringmill_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use ringmill_wire::messages::{CreateTopicsRequest, FindCoordinatorRequest, IncrementalAlterConfigsRequest};
use ringmill_wire::{Api, ApiError, BrokerId, ErrorCode, LeaderEpoch, Offset, TopicId};

use super::{Broker, Client, Committer, OffsetQuestion, Position, Scenario, millis, secs};

/// How long an operation is retried before the test fails.
const PATIENCE: Duration = secs(120);
const BACKOFF: Duration = millis(50);
pub const TOPIC_RESOURCE: i8 = 2;
const BROKER_RESOURCE: i8 = 4;
const GROUP_KEY: i8 = 0;
const TRANSACTION_KEY: i8 = 1;

/// Each method with `try_` in its name, [`Self::attempt`] and [`Self::call`] make one attempt. The others retry until they
/// have an answer.
pub struct ClusterClient {
    /// How long an attempt may take. A machine that has lost its power says nothing, so only a timeout tells.
    pub timeout: Duration,
    world: Scenario,
    brokers: Vec<Broker>,
    connections: BTreeMap<BrokerId, Client>,
    leaders: BTreeMap<(TopicId, i32), (BrokerId, LeaderEpoch)>,
    coordinators: BTreeMap<(i8, String), BrokerId>,
}

/// Whom an operation is for.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Any,
    Leader(&'a Topic, i32),
    /// Of a group.
    Coordinator(&'a str),
    /// Of a transactional id.
    TransactionCoordinator(&'a str),
}

/// Whether real clients try again after this error.
pub fn is_retriable(code: ErrorCode) -> bool {
    use ErrorCode::*;
    matches!(
        code,
        UnknownTopicOrPartition
            | UnknownTopicId
            | LeaderNotAvailable
            | NotLeaderOrFollower
            | ReplicaNotAvailable
            | RequestTimedOut
            | NotEnoughReplicas
            | NotEnoughReplicasAfterAppend
            | KafkaStorageError
            | FencedLeaderEpoch
            | UnknownLeaderEpoch
            | OffsetNotAvailable
            | CoordinatorLoadInProgress
            | CoordinatorNotAvailable
            | NotCoordinator
            | NotController
            | ConcurrentTransactions
    )
}

/// An answer's error code, as the error of the call.
pub fn checked(code: i16) -> Result<(), ClientError> {
    match ErrorCode::from_code(code) {
        ErrorCode::None => Ok(()),
        code => Err(ApiError::from(code).into()),
    }
}

impl ClusterClient {
    pub(super) fn new(world: &Scenario, brokers: Vec<Broker>) -> Self {
        let (connections, leaders, coordinators) = Default::default();
        Self { timeout: secs(3), world: world.clone(), brokers, connections, leaders, coordinators }
    }

    /// One request to one broker. `None` if the connection fails or the time runs out.
    pub async fn call<R: Api>(&mut self, broker: BrokerId, request: &R) -> Option<R::Response> {
        self.try_at(broker, async |client| client.call(request).await).await.map(Result::unwrap)
    }

    /// Runs `work` on the connection to a broker. `None` if that fails or the time runs out, which closes it.
    pub async fn try_at<T>(
        &mut self,
        broker: BrokerId,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, ClientError>,
    ) -> Option<Result<T, ErrorCode>> {
        let open = self.connections.remove(&broker);
        let node = self.brokers.iter().find(|node| node.id == broker).expect("the broker is one of the cluster's");
        let attempt = async {
            let mut client = match open {
                Some(client) => client,
                None => node.try_connect().await?,
            };
            match work(&mut client).await {
                Ok(value) => Ok((client, Ok(value))),
                Err(ClientError::Refused(error)) => Ok((client, Err(error.code))),
                Err(error) => Err(error),
            }
        };
        let (client, outcome) = match self.world.rt.timeout(self.timeout, attempt).await? {
            Err(ClientError::Io(_) | ClientError::Closed) => return None,
            answer => answer.unwrap_or_else(|error| panic!("broker {broker} broke the protocol: {error}")),
        };
        self.connections.insert(broker, client);
        Some(outcome)
    }

    pub fn any_broker(&self) -> BrokerId {
        self.brokers[self.world.pick(0..self.brokers.len())].id
    }

    /// The leader as last learnt, or else as some broker has it now.
    pub async fn try_leader(&mut self, topic: &Topic, partition: i32) -> Option<(BrokerId, LeaderEpoch)> {
        if !self.leaders.contains_key(&(topic.id, partition)) {
            let response = self.call(self.any_broker(), &requests::metadata(Some(&[&topic.name]))).await?;
            let found = response.topics.iter().find(|found| found.topic_id == topic.id.0)?;
            let found = found.partitions.iter().find(|found| found.partition_index == partition)?;
            self.learn_leader(topic, partition, BrokerId(found.leader_id.0), LeaderEpoch(found.leader_epoch));
        }
        self.leaders.get(&(topic.id, partition)).copied()
    }

    /// Takes a hint from an answer. With no leader in it, the next attempt asks for metadata.
    pub fn learn_leader(&mut self, topic: &Topic, partition: i32, leader: BrokerId, epoch: LeaderEpoch) {
        match leader {
            BrokerId::NONE => self.leaders.remove(&(topic.id, partition)),
            _ => self.leaders.insert((topic.id, partition), (leader, epoch)),
        };
    }

    pub fn forget_leader(&mut self, topic: &Topic, partition: i32) {
        self.leaders.remove(&(topic.id, partition));
    }

    pub fn learn_coordinator(&mut self, group: &str, coordinator: BrokerId) {
        self.coordinators.insert((GROUP_KEY, group.to_owned()), coordinator);
    }

    /// The coordinator as last learnt, or else as some broker has it now.
    pub async fn try_coordinator(&mut self, group: &str) -> Option<BrokerId> {
        self.try_finding((GROUP_KEY, group.to_owned())).await
    }

    async fn try_finding(&mut self, key: (i8, String)) -> Option<BrokerId> {
        if !self.coordinators.contains_key(&key) {
            let request = FindCoordinatorRequest::default().with_key_type(key.0).with_key(requests::text(&key.1));
            let found = self.try_at(self.any_broker(), async |client| client.call_at(3, &request).await).await?.ok()?;
            checked(found.error_code).ok()?;
            self.coordinators.insert(key.clone(), BrokerId(found.node_id.0));
        }
        self.coordinators.get(&key).copied()
    }

    /// The broker that the next attempt would go to.
    pub async fn try_find(&mut self, target: Target<'_>) -> Option<BrokerId> {
        match target {
            Target::Any => Some(self.any_broker()),
            Target::Leader(topic, partition) => Some(self.try_leader(topic, partition).await?.0),
            Target::Coordinator(group) => self.try_coordinator(group).await,
            Target::TransactionCoordinator(id) => self.try_finding((TRANSACTION_KEY, id.to_owned())).await,
        }
    }

    pub fn forget(&mut self, target: Target<'_>) {
        match target {
            Target::Any => {}
            Target::Leader(topic, partition) => self.forget_leader(topic, partition),
            Target::Coordinator(group) => _ = self.coordinators.remove(&(GROUP_KEY, group.to_owned())),
            Target::TransactionCoordinator(id) => _ = self.coordinators.remove(&(TRANSACTION_KEY, id.to_owned())),
        }
    }

    /// After a failure, the next attempt looks for its broker afresh.
    pub async fn attempt<T>(
        &mut self,
        target: Target<'_>,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, ClientError>,
    ) -> Option<Result<T, ErrorCode>> {
        let broker = self.try_find(target).await?;
        let outcome = self.try_at(broker, work).await;
        if !matches!(outcome, Some(Ok(_))) {
            self.forget(target);
        }
        outcome
    }

    /// Runs `work` until it succeeds or fails for good.
    pub async fn retry<T>(
        &mut self,
        target: Target<'_>,
        work: impl AsyncFn(&mut Client) -> Result<T, ClientError>,
    ) -> Result<T, ErrorCode> {
        let deadline = self.world.rt.now() + PATIENCE;
        loop {
            let last = match self.attempt(target, async |client| work(client).await).await {
                Some(Err(code)) if is_retriable(code) => Some(code),
                Some(outcome) => return outcome,
                None => None,
            };
            assert!(self.world.rt.now() < deadline, "retried for {PATIENCE:?}, and the last error was {last:?}");
            self.world.sleep(BACKOFF).await;
        }
    }

    /// Runs `work` at one broker after another, until it succeeds or fails for good.
    pub async fn at_any<T>(
        &mut self,
        work: impl AsyncFn(&mut Client) -> Result<T, ClientError>,
    ) -> Result<T, ErrorCode> {
        self.retry(Target::Any, work).await
    }

    /// Runs `work` at a partition's leader, until it succeeds or fails for good.
    pub async fn at_leader<T>(
        &mut self,
        topic: &Topic,
        partition: i32,
        work: impl AsyncFn(&mut Client) -> Result<T, ClientError>,
    ) -> Result<T, ErrorCode> {
        self.retry(Target::Leader(topic, partition), work).await
    }

    /// The controller places the replicas. A topic that has the name already is taken for this one.
    pub async fn create_topic(
        &mut self,
        name: &str,
        partitions: i32,
        replicas: i16,
        configs: &[(&str, &str)],
    ) -> Topic {
        self.create(requests::create_topic(name, partitions, replicas, configs)).await
    }

    /// `replicas` has the node ids of each partition, the preferred leader first.
    pub async fn create_assigned(&mut self, name: &str, replicas: &[&[i32]], configs: &[(&str, &str)]) -> Topic {
        let assignment = |(ids, index): (&&[i32], i32)| {
            let ids = ids.iter().map(|&id| id.into()).collect();
            CreatableReplicaAssignment::default().with_partition_index(index).with_broker_ids(ids)
        };
        let mut request = requests::create_topic(name, -1, -1, configs);
        request.topics[0].assignments = replicas.iter().zip(0..).map(assignment).collect();
        self.create(request).await
    }

    async fn create(&mut self, request: CreateTopicsRequest) -> Topic {
        let name = request.topics[0].name.to_string();
        let created = self.at_any(async |client| {
            let answer = client.call(&request).await?.topics.remove(0);
            if answer.error_code == ErrorCode::TopicAlreadyExists.code() {
                return client.topic(&name).await;
            }
            checked(answer.error_code).map(|()| Topic { name: name.clone(), id: TopicId(answer.topic_id) })
        });
        created.await.unwrap_or_else(|code| panic!("{name} was not created: {code:?}"))
    }

    /// A topic that is gone already counts as deleted.
    pub async fn delete_topic(&mut self, topic: &Topic) {
        let mut request = requests::delete_topic(&topic.name, 6);
        (request.topics[0].name, request.topics[0].topic_id) = (None, topic.id.0);
        let deleted = self.at_any(async |client| match client.call_at(6, &request).await?.responses[0].error_code {
            code if code == ErrorCode::UnknownTopicId.code() => Ok(()),
            code => checked(code),
        });
        deleted.await.unwrap();
    }

    pub async fn try_set_topic_configs(
        &mut self,
        name: &str,
        configs: &[(&str, &str)],
    ) -> Option<Result<(), ErrorCode>> {
        self.attempt(Target::Any, async |client| set_configs(client, TOPIC_RESOURCE, name, configs).await).await
    }

    /// Sets the defaults of all brokers.
    pub async fn set_cluster_configs(&mut self, configs: &[(&str, &str)]) {
        self.at_any(async |client| set_configs(client, BROKER_RESOURCE, "", configs).await).await.unwrap();
    }

    pub async fn init_producer_id(&mut self) -> Producer {
        self.at_any(async |client| client.init_producer_id().await).await.unwrap()
    }

    /// With acks=all. A retry may duplicate a batch that is not an idempotent producer's.
    pub async fn produce(&mut self, topic: &Topic, partition: i32, batch: Bytes) -> Result<Offset, ErrorCode> {
        self.at_leader(topic, partition, async |client| client.produce(topic, partition, batch.clone()).await).await
    }

    pub async fn read_partition(&mut self, topic: &Topic, partition: i32) -> Vec<FetchedRecord> {
        self.at_leader(topic, partition, async |client| client.read_partition(topic, partition).await).await.unwrap()
    }

    /// The values that a consumer can see in a partition.
    pub async fn values(&mut self, topic: &Topic, partition: i32) -> Vec<String> {
        let records = self.read_partition(topic, partition).await.into_iter();
        records.map(|record| String::from_utf8(record.value.unwrap()).unwrap()).collect()
    }

    /// Commits an offset for partition 0, as a consumer that is no member of its group.
    pub async fn try_commit(&mut self, group: &str, topic: &Topic, offset: i64) -> Option<Result<(), ErrorCode>> {
        self.attempt(Target::Coordinator(group), async |client| commit(client, group, topic, offset).await).await
    }

    pub async fn commit(&mut self, group: &str, topic: &Topic, offset: i64) -> Result<(), ErrorCode> {
        self.retry(Target::Coordinator(group), async |client| commit(client, group, topic, offset).await).await
    }

    /// A group's offset in partition 0, or -1.
    pub async fn try_committed(&mut self, group: &str, topic: &Topic) -> Option<Result<i64, ErrorCode>> {
        self.attempt(Target::Coordinator(group), async |client| committed(client, group, topic).await).await
    }

    pub async fn committed(&mut self, group: &str, topic: &Topic) -> Result<i64, ErrorCode> {
        self.retry(Target::Coordinator(group), async |client| committed(client, group, topic).await).await
    }
}

pub async fn set_configs(
    client: &mut Client,
    kind: i8,
    name: &str,
    configs: &[(&str, &str)],
) -> Result<(), ClientError> {
    let set = |&(key, value)| {
        AlterableConfig::default().with_name(requests::text(key)).with_value(Some(requests::text(value)))
    };
    let resource = AlterConfigsResource::default().with_resource_type(kind);
    let resource = resource.with_resource_name(requests::text(name)).with_configs(configs.iter().map(set).collect());
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    checked(client.call(&request).await?.responses[0].error_code)
}

async fn commit(client: &mut Client, group: &str, topic: &Topic, offset: i64) -> Result<(), ClientError> {
    Committer::outside(group).commit(client, topic, &Position::at(0, offset)).await
}

async fn committed(client: &mut Client, group: &str, topic: &Topic) -> Result<i64, ClientError> {
    Ok(OffsetQuestion { group, topic, partition: 0, require_stable: false }.ask(client, 5).await?.offset)
}
