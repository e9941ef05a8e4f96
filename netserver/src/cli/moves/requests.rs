//! The requests that change where replicas are, and who leads.

use std::collections::BTreeMap;

use ringmill_net::client::requests::{text, topic_name};
use ringmill_wire::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use ringmill_wire::messages::alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
use ringmill_wire::messages::elect_leaders_request::TopicPartitions;
use ringmill_wire::messages::{AlterPartitionReassignmentsRequest, AlterReplicaLogDirsRequest, ElectLeadersRequest};
use ringmill_wire::{BrokerId, ErrorCode};

use super::{Key, words};
use crate::cli::Failure;
use crate::cli::remote::{Fault, Remote, To, check};

/// Keeps one request from holding the controller for long.
const PARTITIONS_PER_REQUEST: usize = 1000;
const PREFERRED_ELECTION: i8 = 0;

/// The replicas that should go to each directory of each broker, in the order of their keys.
pub(super) type DirectoryMoves<'a> = BTreeMap<(BrokerId, &'a str), Vec<&'a Key>>;

/// Starts moves, or cancels those that have no replicas. Sending one twice does no harm, and a topic that has been
/// deleted meanwhile is no failure.
pub(super) fn reassign(remote: &mut Remote, changes: &[(&Key, Option<&[BrokerId]>)]) -> Result<(), Failure> {
    let partition = |((_, index), replicas): &(&Key, Option<&[BrokerId]>)| {
        let replicas = replicas.map(|replicas| replicas.iter().map(|id| id.0.into()).collect());
        ReassignablePartition::default().with_partition_index(*index).with_replicas(replicas)
    };
    let mut refusals = BTreeMap::new();
    for changes in changes.chunks(PARTITIONS_PER_REQUEST) {
        let topics = changes.chunk_by(|(one, _), (next, _)| one.0 == next.0).map(|topic| {
            let partitions = topic.iter().map(partition).collect();
            ReassignableTopic::default().with_name(topic_name(&topic[0].0.0)).with_partitions(partitions)
        });
        let request = AlterPartitionReassignmentsRequest::default().with_timeout_ms(remote.timeout_ms());
        let answers = remote.ask(To::Any, &request.with_topics(topics.collect()), |response| {
            check(response.error_code, response.error_message.as_deref())?;
            let answers = response.responses.iter().flat_map(|topic| {
                let key = |index| (topic.name.to_string(), index);
                let answers = topic.partitions.iter();
                answers.map(move |one| (key(one.partition_index), check(one.error_code, one.error_message.as_deref())))
            });
            lasting_faults(answers, &[ErrorCode::NoReassignmentInProgress, ErrorCode::UnknownTopicOrPartition])
        });
        refusals.append(&mut answers.map_err(|fault| fault.during("reassign the partitions"))?);
    }
    let Some(fault) = refusals.values().next() else { return Ok(()) };
    let others = if refusals.len() < changes.len() { ", though the others were accepted" } else { "" };
    Err(fault.during(format_args!("reassign {}{others}", words::names(&Vec::from_iter(refusals.keys())))))
}

/// Returns those whose broker does not have the replica yet, or cannot be reached. A broker that lacks it remembers
/// where to create it.
pub(super) fn move_between_directories<'a>(
    remote: &mut Remote,
    moves: &DirectoryMoves<'a>,
) -> Result<DirectoryMoves<'a>, Failure> {
    let mut pending = DirectoryMoves::new();
    for (&(broker, path), keys) in moves {
        for keys in keys.chunks(PARTITIONS_PER_REQUEST) {
            let topic = |(name, indexes)| AlterReplicaLogDirTopic::default().with_name(name).with_partitions(indexes);
            let directory = AlterReplicaLogDir::default().with_path(text(path));
            let directory = directory.with_topics(by_topic(keys).map(topic).collect());
            let request = AlterReplicaLogDirsRequest::default().with_dirs(vec![directory]);
            let answer = remote.call(To::Broker(broker), &request).map(|response| {
                let codes = response.results.iter().flat_map(|topic| {
                    topic
                        .partitions
                        .iter()
                        .map(|one| ((topic.topic_name.to_string(), one.partition_index), one.error_code))
                });
                BTreeMap::from_iter(codes)
            });
            for key in keys {
                let code = answer.as_ref().map(|codes| codes.get(*key).copied().unwrap_or_default());
                match code.map_err(Fault::clone).and_then(|code| check(code, None)) {
                    Ok(()) => {}
                    Err(fault) if fault.is_passing() && fault.code() != Some(ErrorCode::KafkaStorageError) => {
                        pending.entry((broker, path)).or_default().push(key);
                    }
                    Err(fault) => {
                        return Err(
                            fault.during(format_args!("move {} to {path} on broker {broker}", words::name(key)))
                        );
                    }
                }
            }
        }
    }
    Ok(pending)
}

/// Returns the partitions whose preferred leader could not take over.
pub(super) fn elect_preferred_leaders(remote: &mut Remote, keys: &[&Key]) -> Result<BTreeMap<Key, Fault>, Failure> {
    let mut refusals = BTreeMap::new();
    for keys in keys.chunks(PARTITIONS_PER_REQUEST) {
        let topic = |(name, indexes)| TopicPartitions::default().with_topic(name).with_partitions(indexes);
        let request = ElectLeadersRequest::default()
            .with_election_type(PREFERRED_ELECTION)
            .with_topic_partitions(Some(by_topic(keys).map(topic).collect()))
            .with_timeout_ms(remote.timeout_ms());
        let answers = remote.ask(To::Any, &request, |response| {
            check(response.error_code, None)?;
            let answers = response.replica_election_results.iter().flat_map(|topic| {
                let key = |index| (topic.topic.to_string(), index);
                let answers = topic.partition_result.iter();
                answers.map(move |one| (key(one.partition_id), check(one.error_code, one.error_message.as_deref())))
            });
            lasting_faults(answers, &[ErrorCode::ElectionNotNeeded, ErrorCode::UnknownTopicOrPartition])
        });
        refusals.append(&mut answers.map_err(|fault| fault.during("elect the preferred leaders"))?);
    }
    Ok(refusals)
}

fn by_topic(keys: &[&Key]) -> impl Iterator<Item = (ringmill_wire::messages::TopicName, Vec<i32>)> {
    let topics = keys.chunk_by(|one, next| one.0 == next.0);
    topics.map(|keys| (topic_name(&keys[0].0), keys.iter().map(|key| key.1).collect()))
}

/// One partition's passing fault is the whole request's, so that it is sent again.
fn lasting_faults(
    answers: impl Iterator<Item = (Key, Result<(), Fault>)>,
    harmless: &[ErrorCode],
) -> Result<BTreeMap<Key, Fault>, Fault> {
    let faults = answers.filter_map(|(key, answer)| Some((key, answer.err()?)));
    let faults = faults.filter(|(_, fault)| fault.code().is_none_or(|code| !harmless.contains(&code)));
    faults.map(|(key, fault)| if fault.is_passing() { Err(fault) } else { Ok((key, fault)) }).collect()
}
