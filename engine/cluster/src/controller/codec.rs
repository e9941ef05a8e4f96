//! The binary form of requests and responses, in which they travel between a node and the controller.

use ringmill_config::{ConfigEdit, ConfigOperation};

use super::{
    ConfigResource, ControllerRequest, ControllerResponse, CreatedTopic, CredentialChange, DeletedTopic, Election,
    IsrProposal, LogReport, NewPartitions, NewTopic, QuotaChange, ReplicaReport, TopicResult, TopicToDelete,
};
use crate::Registration;
use crate::encoding::{DecodeError, Field, decode, encode, fields, variants};

impl ControllerRequest {
    /// The request's bytes, which begin with their version.
    pub fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    /// Reads a request that fills `bytes`.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        decode(bytes)
    }
}

impl ControllerResponse {
    /// The response's bytes, which begin with their version.
    pub fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    /// Reads a response that fills `bytes`.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        decode(bytes)
    }
}

variants! {
    ControllerRequest as "a controller request", version 0 {
        0 => Sync,
        1 => RegisterBroker(registration),
        2 => ActivateBroker { broker, epoch, doubtful, offline },
        3 => ResignBroker { broker, epoch },
        4 => FenceBroker { broker, epoch },
        5 => AlterIsr { broker, epoch, proposals },
        6 => ReportReplicas { broker, epoch, report },
        7 => CreateTopics { topics, validate_only },
        8 => DeleteTopics(topics),
        9 => CreatePartitions { topics, validate_only },
        10 => AlterConfigs { edits, validate_only },
        11 => AllocateProducerIds { broker, epoch },
        12 => Reassign { moves, keeps_factor },
        13 => ElectLeaders { partitions, election },
        14 => UnregisterBroker(broker),
        15 => CreateAcls(acls),
        16 => DeleteAcls(filters),
        17 => AlterCredentials(changes),
        18 => AlterQuotas { changes, validate_only },
    }
    ControllerResponse as "a controller response", version 0 {
        0 => Sync,
        1 => RegisterBroker(result),
        2 => ActivateBroker(result),
        3 => ResignBroker(result),
        4 => FenceBroker(result),
        5 => AlterIsr,
        6 => ReportReplicas,
        7 => CreateTopics(results),
        8 => DeleteTopics(results),
        9 => CreatePartitions(results),
        10 => AlterConfigs(results),
        11 => AllocateProducerIds(result),
        12 => Reassign(results),
        13 => ElectLeaders(results),
        14 => UnregisterBroker(result),
        15 => CreateAcls(results),
        16 => DeleteAcls(result),
        17 => AlterCredentials(results),
        18 => AlterQuotas(results),
    }
    Election {
        0 => Preferred,
        1 => Unclean,
    }
    ConfigOperation {
        0 => Set(value),
        1 => Delete,
        2 => Append(items),
        3 => Subtract(items),
    }
    ConfigResource {
        0 => Topic(name),
        1 => Broker(id),
        2 => Group(name),
    }
}

fields! {
    ConfigEdit { replace, operations }
    CreatedTopic { id, partitions, replication_factor, configs }
    CredentialChange { user, mechanism, credential }
    DeletedTopic { name, id, result }
    IsrProposal { id, leader_epoch, partition_epoch, isr, added, abdicates }
    LogReport { id, leader_epoch, last_epoch, end }
    NewPartitions { name, count, assignments }
    NewTopic { name, partitions, replication_factor, assignments, configs }
    QuotaChange { entity, values }
    Registration { id, incarnation, directories, rack, endpoints, peer_listener, shards, defaults, clean_epoch, replaces }
    ReplicaReport { offline, restored, reopened, logs, deleted }
    TopicToDelete { name, id }
}

impl<T: Field> Field for TopicResult<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.name.put(out);
        self.result.put(out);
    }

    fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
        Ok(Self { name: Field::get(input)?, result: Field::get(input)? })
    }
}
