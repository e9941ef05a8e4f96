//! `ringmill cluster drain`.

use std::path::PathBuf;

use ringmill_net::client::requests::topic_name;
use ringmill_wire::messages::describe_quorum_request::TopicData;
use ringmill_wire::messages::{DescribeQuorumRequest, UnregisterBrokerRequest};
use ringmill_wire::topic::CLUSTER_METADATA;
use ringmill_wire::{BrokerId, DirectoryId, ErrorCode};
use serde_json::json;

use super::execution::{Execution, Options, Stage};
use super::planner::Effort;
use super::proposal::{Goal, propose};
use super::survey::Survey;
use super::{plan_file, words};
use crate::cli::Failure;
use crate::cli::remote::{Remote, To, check, only};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The node's id. If the node is down, it is also unregistered.
    #[arg(value_parser = clap::value_parser!(i32).range(0..))]
    node: i32,
    /// Also writes the moves to a new file, in Kafka's JSON.
    #[arg(long, value_name = "FILE")]
    write_plan: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

pub(in crate::cli) fn run(Arguments { node, write_plan, options }: Arguments) -> Result<(), Failure> {
    let (node, mut remote) = (BrokerId(node), options.target.connect()?);
    let survey = Survey::take(&mut remote)?;
    survey.require_full_view(&mut remote)?;
    let holds_replicas = survey.partitions().any(|(_, partition)| partition.replicas.contains(&node));
    if !survey.cluster.brokers.contains_key(&node) && !holds_replicas {
        return Err(survey.unknown_broker(node));
    }
    let vote = vote_of(&mut remote, node)?;

    let goal =
        Goal { covers_topic: &|_| true, may_use: &|id| id != node, replication_factor: None, effort: Effort::Free };
    let mut proposal = propose(&survey, &goal)?;
    proposal.plan.retain(|key, _| survey.partition(key).is_some_and(|partition| partition.replicas.contains(&node)));
    let execution = Execution::check(&options, &survey, &proposal.plan)?;
    proposal.mention_stranded(&execution.moves)?;
    write_plan.map_or(Ok(()), |path| plan_file::write(&path, &execution.moves))?;

    let retires = !survey.is_up(node) && proposal.require_whole().is_ok();
    let afterwards = retires.then(|| format!("Broker {node} is down, and will be unregistered."));
    let stage = execution.run(&mut remote, afterwards.as_deref())?;
    let mut is_unregistered = false;
    if stage == Stage::Finished && proposal.require_whole().is_ok() {
        is_unregistered = require_empty(&mut remote, node)? == Liveness::Down && retires;
        if is_unregistered {
            unregister(&mut remote, node)?;
            // A rate that was noted for it can never be lifted now, and the note would stay for ever.
            options.lift_throttles(&mut remote, &survey.cluster.id)?;
            options.tell(&format!("Broker {node} is unregistered."))?;
        } else {
            options.tell(&format!(
                "Broker {node} holds nothing, but may get new topics while it runs. \
                 Stop it, and run this again to unregister it."
            ))?;
        }
        if let Some(directory) = vote {
            options.tell(&format!(
                "Node {node} is still a voter of the metadata quorum. To end that, run:\n  kafka-metadata-quorum.sh \
                 --bootstrap-server HOST:PORT remove-controller --controller-id {node} \
                 --controller-directory-id={directory}"
            ))?;
        }
    }
    execution.report(stage, &[("unregistered", json!(is_unregistered)), ("voter", json!(vote.is_some()))])?;
    proposal.require_whole()
}

#[derive(PartialEq, Eq)]
enum Liveness {
    Up,
    Down,
}

fn require_empty(remote: &mut Remote, node: BrokerId) -> Result<Liveness, Failure> {
    let survey = Survey::take(remote)?;
    let held = survey.partitions().filter(|(_, partition)| partition.replicas.contains(&node));
    let held: Vec<_> = held.map(|(key, _)| key).collect();
    if !held.is_empty() {
        let message = format!("broker {node} has been given {} meanwhile", words::names(&Vec::from_iter(&held)));
        return Err(Failure::new(message, "run this again"));
    }
    Ok(if survey.is_up(node) { Liveness::Up } else { Liveness::Down })
}

/// The directory id under which a node votes, if it does.
fn vote_of(remote: &mut Remote, node: BrokerId) -> Result<Option<DirectoryId>, Failure> {
    let log = TopicData::default().with_topic_name(topic_name(CLUSTER_METADATA)).with_partitions(vec![<_>::default()]);
    let vote = remote.ask(To::Any, &DescribeQuorumRequest::default().with_topics(vec![log]), |response| {
        check(response.error_code, response.error_message.as_deref())?;
        let quorum = only(only(response.topics)?.partitions)?;
        check(quorum.error_code, quorum.error_message.as_deref())?;
        let voter = quorum.current_voters.iter().find(|voter| voter.replica_id.0 == node.0);
        Ok(voter.map(|voter| DirectoryId(voter.replica_directory_id)))
    });
    vote.map_err(|fault| fault.during("describe the quorum"))
}

fn unregister(remote: &mut Remote, node: BrokerId) -> Result<(), Failure> {
    let request = UnregisterBrokerRequest::default().with_broker_id(node.0.into());
    match remote.ask(To::Any, &request, |response| check(response.error_code, response.error_message.as_deref())) {
        // An earlier attempt may have got through.
        Err(fault) if fault.code() == Some(ErrorCode::BrokerIdNotRegistered) => Ok(()),
        outcome => outcome.map_err(|fault| fault.during(format_args!("unregister broker {node}"))),
    }
}
