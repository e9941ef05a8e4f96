//! A cluster as a client sees it: who leads what, and requests that go to the leader.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::{self, topic_name};
use ringmill_wire::messages::create_topics_request::CreatableReplicaAssignment;
use ringmill_wire::messages::metadata_response::MetadataResponsePartition;
use ringmill_wire::messages::{BrokerId, CreateTopicsRequest, DescribeQuorumRequest};
use ringmill_wire::messages::{describe_quorum_request, describe_quorum_response};
use ringmill_wire::topic::CLUSTER_METADATA;
use ringmill_wire::{ErrorCode, TopicId};

use super::batches::batch;
use super::responses::{code, unless_error};
use super::{Client, Cluster, files, fresh_name, persist};

/// What Metadata says of a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Roles {
    /// -1 if there is none.
    pub leader: i32,
    pub leader_epoch: i32,
    /// In the order of the assignment.
    pub replicas: Vec<i32>,
    /// In the order of the ids.
    pub isr: Vec<i32>,
}

impl Roles {
    fn new(partition: &MetadataResponsePartition) -> Self {
        let ids = |ids: &[BrokerId]| ids.iter().map(|id| id.0).collect::<Vec<_>>();
        let (replicas, mut isr) = (ids(&partition.replica_nodes), ids(&partition.isr_nodes));
        isr.sort_unstable();
        Self { leader: partition.leader_id.0, leader_epoch: partition.leader_epoch, replicas, isr }
    }
}

impl Client {
    /// Those of each partition in turn, as this broker has them.
    #[track_caller]
    pub fn roles(&mut self, name: &str) -> Vec<Roles> {
        let mut partitions = self.describe(name).partitions;
        partitions.sort_by_key(|partition| partition.partition_index);
        partitions.iter().map(Roles::new).collect()
    }

    /// The ids of the brokers that Metadata lists, in order.
    #[track_caller]
    pub fn brokers(&mut self) -> Vec<i32> {
        let listed = self.call(&requests::metadata(Some(&[]))).brokers;
        let mut ids: Vec<_> = listed.iter().map(|broker| broker.node_id.0).collect();
        ids.sort_unstable();
        ids
    }

    /// What DescribeQuorum says, once there is a controller.
    #[track_caller]
    pub fn quorum(&mut self) -> describe_quorum_response::PartitionData {
        let log = describe_quorum_request::TopicData::default().with_topic_name(topic_name(CLUSTER_METADATA));
        let request = DescribeQuorumRequest::default().with_topics(vec![log.with_partitions(vec![<_>::default()])]);
        persist("the quorum has a leader", || {
            let response = self.call(&request);
            let partition = unless_error(response.error_code, response.topics)?.remove(0).partitions.remove(0);
            unless_error(partition.error_code, partition)
        })
    }
}

impl Cluster {
    /// A new connection to some broker.
    #[track_caller]
    pub fn client(&self) -> Client {
        self[self.live_brokers()[0]].client()
    }

    /// The active controller.
    #[track_caller]
    pub fn controller(&self) -> i32 {
        self.client().quorum().leader_id.0
    }

    /// A new topic that the controller places.
    #[track_caller]
    pub fn new_topic(&self, partitions: i32, replicas: i16, configs: &[(&str, &str)]) -> Topic {
        self.create(requests::create_topic(&fresh_name(), partitions, replicas, configs))
    }

    /// A new topic with these replicas for each partition.
    #[track_caller]
    pub fn assigned_topic(&self, assignment: &[&[i32]], configs: &[(&str, &str)]) -> Topic {
        let assign = |(index, replicas): (i32, &&[i32])| {
            let replicas = replicas.iter().copied().map(BrokerId).collect();
            CreatableReplicaAssignment::default().with_partition_index(index).with_broker_ids(replicas)
        };
        let mut request = requests::create_topic(&fresh_name(), -1, -1, configs);
        request.topics[0].assignments = (0..).zip(assignment).map(assign).collect();
        self.create(request)
    }

    #[track_caller]
    fn create(&self, request: CreateTopicsRequest) -> Topic {
        let created = self.client().call(&request).topics.remove(0);
        assert_eq!(code(created.error_code), ErrorCode::None, "{:?}", created.error_message);
        let topic = Topic { name: created.name.to_string(), id: TopicId(created.topic_id) };
        self.roles(&topic.name);
        topic
    }

    /// Those of each partition of a topic, once all the live brokers agree on them.
    #[track_caller]
    pub fn roles(&self, name: &str) -> Vec<Roles> {
        self.roles_once(name, "the brokers agree", |_| true)
    }

    /// As [`Cluster::roles`], once `condition` holds as well.
    #[track_caller]
    pub fn roles_once(&self, name: &str, what: &str, condition: impl Fn(&[Roles]) -> bool) -> Vec<Roles> {
        let mut clients: Vec<_> = self.live_brokers().into_iter().map(|id| self[id].client()).collect();
        persist(what, || {
            let mut views: Vec<_> = clients.iter_mut().map(|client| client.roles(name)).collect();
            views.dedup();
            match &views[..] {
                [agreed] if !agreed.is_empty() && condition(agreed) => Ok(views.remove(0)),
                _ => Err(views),
            }
        })
    }

    /// Waits until partition 0 has this leader and this ISR.
    #[track_caller]
    pub fn wait_for_roles(&self, topic: &Topic, leader: i32, isr: &[i32]) -> Roles {
        let what = format!("the leader is {leader} and the ISR {isr:?}");
        self.roles_once(&topic.name, &what, |roles| roles[0].leader == leader && roles[0].isr == isr).remove(0)
    }

    /// Waits until every partition has a live leader, and its ISR is its live replicas.
    #[track_caller]
    pub fn wait_until_in_sync(&self, name: &str) -> Vec<Roles> {
        let live = self.live_brokers();
        let is_in_sync = |roles: &Roles| {
            live.contains(&roles.leader) && live.iter().filter(|id| roles.replicas.contains(id)).eq(&roles.isr)
        };
        self.roles_once(name, "the live replicas are in sync", |roles| roles.iter().all(is_in_sync))
    }

    /// Waits until the files of all the replicas of each partition hold the same bytes.
    #[track_caller]
    pub fn wait_until_identical(&self, topic: &Topic) {
        for (partition, roles) in (0..).zip(self.wait_until_in_sync(&topic.name)) {
            let read = |id: &i32| files::batches(&self[*id].partition_directory(topic, partition));
            persist("the replicas hold the same batches", || {
                let copies: Vec<_> = roles.replicas.iter().map(read).collect();
                let sizes: Vec<_> = copies.iter().map(Vec::len).collect();
                if copies.iter().all(|copy| *copy == copies[0]) { Ok(()) } else { Err((partition, &roles, sizes)) }
            });
        }
    }

    /// A new connection to a partition's leader, once that serves it.
    #[track_caller]
    pub fn leader(&self, topic: &Topic, partition: i32) -> Client {
        persist("the partition is served", || {
            let leader = self.roles(&topic.name)[partition as usize].leader;
            if !self.live_brokers().contains(&leader) {
                return Err((leader, ErrorCode::LeaderNotAvailable));
            }
            let mut client = self[leader].client();
            let served = client.attempt(async |connection| connection.end_offset(topic, partition).await);
            served.map(|_| client).map_err(|error| (leader, error))
        })
    }

    /// Writes one record with acks=all, and returns its offset.
    #[track_caller]
    pub fn produce(&self, topic: &Topic, partition: i32, value: &str) -> i64 {
        self.leader(topic, partition).produce(topic, partition, batch(&[value]))
    }

    /// The values of a whole partition.
    #[track_caller]
    pub fn values(&self, topic: &Topic, partition: i32) -> Vec<String> {
        self.leader(topic, partition).values(topic, partition)
    }
}
