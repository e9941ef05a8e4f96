//! `ringmill topic create`.

use ringmill_net::client::requests;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::create_topics_request::CreatableReplicaAssignment;
use ringmill_wire::messages::{BrokerId, CreateTopicsRequest};
use serde_json::json;

use super::check_ordinary;
use crate::cli::Failure;
use crate::cli::config::{Edit, parse_assignment};
use crate::cli::remote::{Fault, Output, Remote, Target, To, check, counted, only};
use crate::cli::terminal::plain;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The topic's name.
    topic: String,
    /// How many partitions. The default is the cluster's num.partitions.
    #[arg(short, long, value_name = "COUNT", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// How many replicas of each. The default is the cluster's default.replication.factor.
    #[arg(short, long, value_name = "COUNT", value_parser = clap::value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// The brokers of each partition in turn, such as 1:2,2:3,3:1.
    #[arg(long, value_name = "ID:ID,...", value_delimiter = ',', value_parser = parse_replicas)]
    #[arg(conflicts_with_all = ["partitions", "replication_factor"])]
    replica_assignment: Vec<Replicas>,
    /// Sets a config of the topic. May be repeated.
    #[arg(short, long = "config", value_name = "KEY=VALUE", value_parser = parse_assignment)]
    configs: Vec<(String, String)>,
    /// Succeeds, and changes nothing, if there is a topic of that name.
    #[arg(long)]
    if_not_exists: bool,
    /// Checks the topic, and does not create it.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone)]
struct Replicas(Vec<BrokerId>);

/// How many partitions and replicas the topic has, or would have.
type Shape = (usize, usize);

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    check_ordinary(&arguments.topic)?;
    let configs: Vec<_> = arguments.configs.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
    Edit::check_distinct(&configs.iter().map(|(key, _)| *key).collect::<Vec<_>>())?;
    let (name, partitions, replicas) = (&arguments.topic, arguments.partitions, arguments.replication_factor);
    let mut request = requests::create_topic(name, partitions.unwrap_or(-1), replicas.unwrap_or(-1), &configs);
    let assign = |(index, Replicas(brokers))| {
        CreatableReplicaAssignment::default().with_partition_index(index).with_broker_ids(brokers)
    };
    request.topics[0].assignments = (0..).zip(arguments.replica_assignment).map(assign).collect();

    let mut remote = arguments.target.connect()?;
    let (verb, (partitions, replicas), is_created) =
        match create(&mut remote, name, request.with_validate_only(arguments.dry_run)) {
            Ok(shape) if arguments.dry_run => ("would create", shape, false),
            Ok(shape) => {
                remote.await_effect(|remote| Ok(!remote.topics(Some(&[name]))?.is_empty()));
                ("created", shape, true)
            }
            Err(fault) if arguments.if_not_exists && fault.code() == Some(ErrorCode::TopicAlreadyExists) => {
                // Its creator may be so little ahead of us that this broker has yet to hear of it.
                remote.await_effect(|remote| Ok(!remote.topics(Some(&[name]))?.is_empty()));
                let existing = remote.topic(name)?.partitions;
                ("there is already a", (existing.len(), existing[0].replicas.len()), false)
            }
            Err(fault) => return Err(fault.during(format_args!("create topic {name}"))),
        };
    let json =
        json!({ "name": name, "created": is_created, "partition_count": partitions, "replication_factor": replicas });
    let shape = format!("{} of {}", counted(partitions, "partition"), counted(replicas, "replica"));
    arguments.output.show(&json, format_args!("{verb} topic {} with {shape}", plain(name)))
}

fn create(remote: &mut Remote, name: &str, mut request: CreateTopicsRequest) -> Result<Shape, Fault> {
    let may_have_existed = match remote.persist(|remote| remote.topics(Some(&[name]))) {
        // The right to create a topic does not bring the right to see it.
        Err(Fault::Denied(_)) => true,
        topics => !topics?.is_empty(),
    };
    let mut may_be_ours = false;
    remote.persist(|remote| {
        request.timeout_ms = remote.timeout_ms();
        let attempt = remote.call(To::Any, &request).and_then(|response| {
            let created = only(response.topics)?;
            check(created.error_code, created.error_message.as_deref())?;
            Ok((created.num_partitions.max(0) as usize, created.replication_factor.max(0) as usize))
        });
        let Err(fault) = attempt else { return attempt };
        if may_be_ours && fault.code() == Some(ErrorCode::TopicAlreadyExists) {
            // An attempt whose answer was lost has made it.
            let topic = remote.topics(Some(&[name]))?.remove(name).ok_or(ErrorCode::LeaderNotAvailable)?;
            return Ok((topic.partitions.len(), topic.partitions[0].replicas.len()));
        }
        may_be_ours |= fault.leaves_doubt() && !may_have_existed && !request.validate_only;
        Err(fault)
    })
}

fn parse_replicas(text: &str) -> Result<Replicas, &'static str> {
    let broker = |id: &str| id.trim().parse().ok().filter(|id| *id >= 0).map(BrokerId);
    text.split(':').map(broker).collect::<Option<_>>().map(Replicas).ok_or("expected broker ids, such as 1:2,2:3,3:1")
}
