//! `ringmill cluster rebalance`.

use std::path::PathBuf;

use ringmill_wire::BrokerId;

use super::execution::{Execution, Options};
use super::plan_file;
use super::planner::Effort;
use super::proposal::{Goal, propose};
use super::survey::Survey;
use crate::cli::Failure;
use crate::cli::terminal::remark;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// Only these topics, separated by commas [default: all].
    #[arg(long, value_name = "TOPIC", value_delimiter = ',')]
    topic: Vec<String>,
    /// All topics but these.
    #[arg(long, value_name = "TOPIC", value_delimiter = ',', conflicts_with = "topic")]
    exclude_topic: Vec<String>,
    /// Only these brokers: replicas leave all others [default: all].
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = clap::value_parser!(i32).range(0..))]
    brokers: Vec<i32>,
    /// Gives each partition this many replicas.
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    replication_factor: Option<u16>,
    /// Also writes the moves to a new file, in Kafka's JSON.
    #[arg(long, value_name = "FILE")]
    write_plan: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

pub(in crate::cli) fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { topic: topics, exclude_topic: excluded, brokers, replication_factor, write_plan, options } =
        arguments;
    let mut remote = options.target.connect()?;
    let survey = Survey::take(&mut remote)?;
    survey.require_full_view(&mut remote)?;
    survey.require_topics(topics.iter().chain(&excluded))?;
    if let Some(id) = brokers.iter().copied().map(BrokerId).find(|id| !survey.cluster.brokers.contains_key(id)) {
        return Err(survey.unknown_broker(id));
    }

    let may_use = |id: BrokerId| brokers.is_empty() || brokers.contains(&id.0);
    for id in survey.cluster.brokers.keys().filter(|id| may_use(**id) && !survey.disks.contains_key(id)) {
        let cure = format!("`ringmill cluster drain {id}` moves them");
        remark(format_args!("note: broker {id} is down, so it gets no replicas and keeps those that it has; {cure}"));
    }
    let is_in = |list: &[String], name: &str| list.iter().any(|listed| listed == name);
    let covers_topic = |name: &str| (topics.is_empty() || is_in(&topics, name)) && !is_in(&excluded, name);
    let replication_factor = replication_factor.map(usize::from);
    let goal = Goal { covers_topic: &covers_topic, may_use: &may_use, replication_factor, effort: Effort::Full };
    let proposal = propose(&survey, &goal)?;

    let execution = Execution::check(&options, &survey, &proposal.plan)?;
    proposal.mention_stranded(&execution.moves)?;
    write_plan.map_or(Ok(()), |path| plan_file::write(&path, &execution.moves))?;
    let stage = execution.run(&mut remote, None)?;
    execution.report(stage, &[])?;
    proposal.require_whole()
}
