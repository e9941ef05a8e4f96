//! No API is advertised without a rule.

use std::fmt::Debug;

use ringmill_cluster::acl::{ANY, Operation};
use ringmill_net::client::Topic;
use ringmill_net::client::requests::{self, text};
use ringmill_wire::messages::*;
use ringmill_wire::{Api, ApiKey, ErrorCode, Offset};

use super::{DENIED, Guarded, allow};
use crate::harness::batches::batch;
use crate::harness::{Client, eventually, ringmill_only};

const GROUP: ErrorCode = ErrorCode::GroupAuthorizationFailed;
const CLUSTER: ErrorCode = ErrorCode::ClusterAuthorizationFailed;
const TRANSACTION: ErrorCode = ErrorCode::TransactionalIdAuthorizationFailed;
const TOPIC_CONFIGS: i8 = 2;

/// A message with these fields, and its defaults for the rest.
macro_rules! with {
    ($message:ty $(, $field:ident: $value:expr)*) => {{
        let mut message = <$message>::default();
        $(message.$field = $value;)*
        message
    }};
}

/// Of one item, with its defaults.
fn one<T: Default>() -> Vec<T> {
    vec![T::default()]
}

#[track_caller]
fn denies<R: Api<Response: Debug>>(client: &mut Client, denial: ErrorCode, request: R) {
    let answer = format!("{:?}", client.call(&request));
    assert!(answer.contains(&format!("error_code: {},", denial.code())), "no {denial} is in {answer}");
}

fn check_rule(client: &mut Client, key: ApiKey, topic: &Topic) {
    match key {
        // They tell nothing but what a client needs in order to connect.
        ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate | ApiKey::DescribeCluster => {}
        ApiKey::ListGroups => assert_eq!(client.call(&ListGroupsRequest::default()), ListGroupsResponse::default()),
        ApiKey::ListTransactions => assert_eq!(client.call(&ListTransactionsRequest::default()), Default::default()),

        ApiKey::Produce => denies(client, DENIED, requests::produce(topic, [(0, batch(&["a"]))])),
        ApiKey::Fetch => denies(client, DENIED, requests::fetch(topic, [(0, Offset(0))])),
        ApiKey::ListOffsets => denies(client, DENIED, requests::list_offsets(topic, [(0, -1)])),
        ApiKey::Metadata => denies(client, DENIED, requests::metadata(Some(&[&topic.name]))),
        ApiKey::CreateTopics => denies(client, DENIED, requests::create_topic("new", 1, 1, &[])),
        ApiKey::DeleteTopics => denies(client, DENIED, requests::delete_topic(&topic.name, 6)),
        ApiKey::CreatePartitions => denies(client, DENIED, with!(CreatePartitionsRequest, topics: one())),
        ApiKey::DescribeTopicPartitions => denies(client, DENIED, with!(DescribeTopicPartitionsRequest, topics: one())),
        ApiKey::DeleteRecords => {
            let topic = with!(delete_records_request::DeleteRecordsTopic, partitions: one());
            denies(client, DENIED, with!(DeleteRecordsRequest, topics: vec![topic]));
        }
        ApiKey::OffsetForLeaderEpoch => {
            let topic = with!(offset_for_leader_epoch_request::OffsetForLeaderTopic, partitions: one());
            denies(client, DENIED, with!(OffsetForLeaderEpochRequest, topics: vec![topic]));
        }
        ApiKey::DescribeProducers => {
            let topic =
                with!(describe_producers_request::TopicRequest, name: text("a").into(), partition_indexes: one());
            denies(client, DENIED, with!(DescribeProducersRequest, topics: vec![topic]));
        }
        ApiKey::DescribeConfigs => {
            let resource = with!(describe_configs_request::DescribeConfigsResource, resource_type: TOPIC_CONFIGS);
            denies(client, DENIED, with!(DescribeConfigsRequest, resources: vec![resource]));
        }
        ApiKey::AlterConfigs => {
            let resource = with!(alter_configs_request::AlterConfigsResource, resource_type: TOPIC_CONFIGS);
            denies(client, DENIED, with!(AlterConfigsRequest, resources: vec![resource]));
        }
        ApiKey::IncrementalAlterConfigs => {
            let resource = with!(incremental_alter_configs_request::AlterConfigsResource, resource_type: TOPIC_CONFIGS);
            denies(client, DENIED, with!(IncrementalAlterConfigsRequest, resources: vec![resource]));
        }

        ApiKey::FindCoordinator => denies(client, GROUP, with!(FindCoordinatorRequest, coordinator_keys: one())),
        ApiKey::JoinGroup => denies(client, GROUP, JoinGroupRequest::default()),
        ApiKey::SyncGroup => denies(client, GROUP, SyncGroupRequest::default()),
        ApiKey::Heartbeat => denies(client, GROUP, HeartbeatRequest::default()),
        ApiKey::LeaveGroup => denies(client, GROUP, LeaveGroupRequest::default()),
        ApiKey::ConsumerGroupHeartbeat => denies(client, GROUP, ConsumerGroupHeartbeatRequest::default()),
        ApiKey::ConsumerGroupDescribe => denies(client, GROUP, with!(ConsumerGroupDescribeRequest, group_ids: one())),
        ApiKey::DescribeGroups => denies(client, GROUP, with!(DescribeGroupsRequest, groups: one())),
        ApiKey::DeleteGroups => denies(client, GROUP, with!(DeleteGroupsRequest, groups_names: one())),
        ApiKey::OffsetFetch => denies(client, GROUP, with!(OffsetFetchRequest, groups: one())),
        ApiKey::OffsetDelete => denies(client, GROUP, OffsetDeleteRequest::default()),
        ApiKey::OffsetCommit => {
            let topic = with!(offset_commit_request::OffsetCommitRequestTopic, partitions: one());
            denies(client, GROUP, with!(OffsetCommitRequest, topics: vec![topic]));
        }

        ApiKey::InitProducerId => denies(client, TRANSACTION, InitProducerIdRequest::default()),
        ApiKey::AddOffsetsToTxn => denies(client, TRANSACTION, AddOffsetsToTxnRequest::default()),
        ApiKey::EndTxn => denies(client, TRANSACTION, EndTxnRequest::default()),
        ApiKey::DescribeTransactions => {
            denies(client, TRANSACTION, with!(DescribeTransactionsRequest, transactional_ids: one()));
        }
        ApiKey::TxnOffsetCommit => {
            let topic = with!(txn_offset_commit_request::TxnOffsetCommitRequestTopic, partitions: one());
            denies(client, TRANSACTION, with!(TxnOffsetCommitRequest, topics: vec![topic]));
        }
        _ => check_cluster_rule(client, key),
    }
}

fn check_cluster_rule(client: &mut Client, key: ApiKey) {
    match key {
        ApiKey::AddPartitionsToTxn => denies(client, CLUSTER, AddPartitionsToTxnRequest::default()),
        ApiKey::WriteTxnMarkers => {
            let topic = with!(write_txn_markers_request::WritableTxnMarkerTopic, partition_indexes: one());
            let marker = with!(write_txn_markers_request::WritableTxnMarker, topics: vec![topic]);
            denies(client, CLUSTER, with!(WriteTxnMarkersRequest, markers: vec![marker]));
        }
        ApiKey::AlterReplicaLogDirs => {
            let topic = with!(alter_replica_log_dirs_request::AlterReplicaLogDirTopic, partitions: one());
            let dir = with!(alter_replica_log_dirs_request::AlterReplicaLogDir, topics: vec![topic]);
            denies(client, CLUSTER, with!(AlterReplicaLogDirsRequest, dirs: vec![dir]));
        }
        ApiKey::DescribeLogDirs => denies(client, CLUSTER, DescribeLogDirsRequest::default()),
        ApiKey::ListConfigResources => denies(client, CLUSTER, ListConfigResourcesRequest::default()),
        ApiKey::ElectLeaders => denies(client, CLUSTER, ElectLeadersRequest::default()),
        ApiKey::AlterPartitionReassignments => denies(client, CLUSTER, AlterPartitionReassignmentsRequest::default()),
        ApiKey::ListPartitionReassignments => denies(client, CLUSTER, ListPartitionReassignmentsRequest::default()),
        ApiKey::UnregisterBroker => denies(client, CLUSTER, UnregisterBrokerRequest::default()),
        ApiKey::DescribeQuorum => denies(client, CLUSTER, DescribeQuorumRequest::default()),
        ApiKey::AddRaftVoter => denies(client, CLUSTER, AddRaftVoterRequest::default()),
        ApiKey::RemoveRaftVoter => denies(client, CLUSTER, RemoveRaftVoterRequest::default()),
        ApiKey::DescribeAcls => denies(client, CLUSTER, with!(DescribeAclsRequest, operation: ANY)),
        ApiKey::CreateAcls => {
            denies(client, CLUSTER, with!(CreateAclsRequest, creations: vec![allow(Operation::All, "*")]))
        }
        ApiKey::DeleteAcls => denies(client, CLUSTER, with!(DeleteAclsRequest, filters: one())),
        ApiKey::DescribeClientQuotas => denies(client, CLUSTER, DescribeClientQuotasRequest::default()),
        ApiKey::AlterClientQuotas => denies(client, CLUSTER, with!(AlterClientQuotasRequest, entries: one())),
        ApiKey::DescribeUserScramCredentials => denies(client, CLUSTER, DescribeUserScramCredentialsRequest::default()),
        ApiKey::AlterUserScramCredentials => {
            denies(client, CLUSTER, with!(AlterUserScramCredentialsRequest, deletions: one()));
        }
        _ => panic!("{key:?} is advertised, and has no rule: check the right in its handler, and add it here"),
    }
}

#[test]
fn every_advertised_api_denies_a_client_that_has_no_rights() {
    ringmill_only!();
    let mut guarded =
        Guarded::start(&[("offsets.topic.num.partitions", "1"), ("transaction.state.log.num.partitions", "1")]);
    let topic = guarded.topic("orders");
    populate_listings(&mut guarded.admin, &topic);
    for api in guarded.client.call_at(0, &ApiVersionsRequest::default()).api_keys {
        check_rule(&mut guarded.client, ApiKey::try_from(api.api_key).unwrap(), &topic);
    }
}

/// Makes a group and a transactional id.
fn populate_listings(admin: &mut Client, topic: &Topic) {
    for key_type in [0, 1] {
        admin.call(&with!(FindCoordinatorRequest, key_type: key_type, coordinator_keys: one()));
    }
    let offsets =
        with!(offset_commit_request::OffsetCommitRequestTopic, name: text(&topic.name).into(), partitions: one());
    let commit = with!(OffsetCommitRequest, group_id: text("group").into(), topics: vec![offsets]);
    let init = with!(InitProducerIdRequest, transactional_id: Some(text("id").into()), transaction_timeout_ms: 1000);
    eventually("the commit is taken", || admin.call(&commit).topics[0].partitions[0].error_code == 0);
    eventually("the id is taken", || admin.call(&init).error_code == 0);
}
