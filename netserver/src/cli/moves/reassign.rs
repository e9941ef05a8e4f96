//! `ringmill partition reassign`: plans in Kafka's JSON.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ringmill_wire::BrokerId;
use serde_json::{Value, json};

use super::execution::{Execution, Options};
use super::journal::StateDirectory;
use super::requests::{self, DirectoryMoves};
use super::standing::{Standing, blockages};
use super::survey::Survey;
use super::throttles::{self, When};
use super::{Key, Placement, Plan, plan_file, words};
use crate::cli::Failure;
use crate::cli::remote::Target;
use crate::cli::terminal::{Consent, Table, plain, remark, say, say_json};

#[derive(clap::Subcommand)]
pub(in crate::cli) enum PartitionCommand {
    /// Move replicas by a plan in Kafka's JSON, and follow or cancel moves.
    #[command(subcommand)]
    Reassign(Verb),
}

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Verb {
    /// Print where the replicas are, as a plan to edit or to go back by.
    Export(Export),
    /// Carry out a plan.
    Execute(Execute),
    /// Show what is moving, and what is blocked.
    List(List),
    /// Check that a plan has been carried out, and lift its throttles if so.
    Verify(Verify),
    /// Stop moves, and drop the copies that they have made.
    Cancel(Cancel),
}

#[derive(clap::Args)]
pub(in crate::cli) struct Export {
    /// Only these topics, separated by commas [default: all].
    #[arg(long, value_name = "TOPIC", value_delimiter = ',')]
    topic: Vec<String>,
    /// Names each replica's directory too.
    #[arg(long)]
    log_dirs: bool,
    /// Changes nothing, as a plan is JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Execute {
    /// The plan's file, or - for standard input.
    plan: PathBuf,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(in crate::cli) struct List {
    /// Prints JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Verify {
    /// The plan's file, or - for standard input.
    plan: PathBuf,
    /// Prints JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: StateDirectory,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Cancel {
    /// Only the partitions of this plan [default: all that are moving].
    plan: Option<PathBuf>,
    /// Only these topics, separated by commas.
    #[arg(long, value_name = "TOPIC", value_delimiter = ',', conflicts_with = "plan")]
    topic: Vec<String>,
    #[command(flatten)]
    consent: Consent,
    /// Prints JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: StateDirectory,
    #[command(flatten)]
    target: Target,
}

pub(in crate::cli) fn run(PartitionCommand::Reassign(verb): PartitionCommand) -> Result<(), Failure> {
    match verb {
        Verb::Export(arguments) => export(arguments),
        Verb::Execute(arguments) => execute(arguments),
        Verb::List(arguments) => list(arguments),
        Verb::Verify(arguments) => verify(arguments),
        Verb::Cancel(arguments) => cancel(arguments),
    }
}

fn export(Export { topic: topics, log_dirs, json: _, target }: Export) -> Result<(), Failure> {
    let survey = Survey::take(&mut target.connect()?)?;
    survey.require_topics(&topics)?;
    let mut plan = Plan::new();
    for (key, _) in survey.partitions().filter(|(key, _)| topics.is_empty() || topics.contains(&key.0)) {
        let replicas = survey.origin(&key);
        let directory = |id: &BrokerId| Some((*id, survey.replica(&key, *id).filter(|_| log_dirs)?.0.to_owned()));
        let log_dirs = replicas.iter().filter_map(directory).collect();
        plan.insert(key, Placement { replicas, log_dirs });
    }
    if plan.keys().any(|key| survey.moves.contains_key(key)) {
        remark("note: some partitions are moving, and are shown on the brokers that they come from");
    }
    say(plan_file::format(&plan))
}

fn execute(Execute { plan, options }: Execute) -> Result<(), Failure> {
    let mut plan = plan_file::read(&plan)?;
    let mut remote = options.target.connect()?;
    let survey = Survey::take(&mut remote)?;
    resolve(&survey, &mut plan)?;
    let execution = Execution::check(&options, &survey, &plan)?;
    let stage = execution.run(&mut remote, None)?;
    execution.report(stage, &[])
}

fn list(List { json, target }: List) -> Result<(), Failure> {
    let survey = Survey::take(&mut target.connect()?)?;
    match under_way(&survey) {
        moves if json => say_json(&json!({"moves": states_json(&survey, &moves)})),
        moves if moves.is_empty() => say("Nothing is moving."),
        moves => say(states_table(&survey, &moves)),
    }
}

fn verify(Verify { plan, json, state, target }: Verify) -> Result<(), Failure> {
    let mut plan = plan_file::read(&plan)?;
    let mut remote = target.connect()?;
    let survey = Survey::take(&mut remote)?;
    resolve(&survey, &mut plan)?;
    let mut standings = survey.standings(&plan);
    standings.remove(&Standing::Done);
    if json {
        say_json(&json!({"done": standings.is_empty(), "moves": states_json(&survey, &plan)}))?;
    } else {
        say(states_table(&survey, &plan))?;
    }
    if let Some((obstacle, blockage)) = blockages(&standings).next() {
        return Err(Failure::new(blockage, obstacle.cure()));
    }
    if let Some(keys) = standings.get(&Standing::Moving) {
        let help = "verify again later, or execute the plan again to wait for it";
        return Err(Failure::new(format_args!("still moving: {}", words::names(keys)), help));
    }
    throttles::lift(&mut remote, &state, &survey.cluster.id, When::Idle)?;
    standings.get(&Standing::Elsewhere).map_or(Ok(()), |keys| {
        let message = format!("neither where the plan says nor on the way: {}", words::names(keys));
        Err(Failure::new(message, "execute the plan"))
    })
}

fn cancel(Cancel { plan, topic: topics, consent, json, state, target }: Cancel) -> Result<(), Failure> {
    let plan = plan.as_deref().map(plan_file::read).transpose()?;
    let mut remote = target.connect()?;
    let survey = Survey::take(&mut remote)?;
    survey.require_topics(&topics)?;
    plan.iter().flat_map(Plan::keys).try_for_each(|key| require_partition(&survey, key))?;
    let mut moves = under_way(&survey);
    moves.retain(|key, _| {
        plan.as_ref().map_or(topics.is_empty() || topics.contains(&key.0), |plan| plan.contains_key(key))
    });

    let tell = |text: &str| words::tell(text, json);
    tell(&if moves.is_empty() { "Nothing is moving.".to_owned() } else { states_table(&survey, &moves).to_string() })?;
    let count = words::counted(moves.len(), "move");
    let is_agreed = !moves.is_empty() && consent.ask(format_args!("Cancel {count}?"))?;
    if is_agreed {
        let mut back = DirectoryMoves::new();
        for (key, id) in survey.futures().filter(|(key, _)| moves.contains_key(*key)) {
            survey.replica(key, id).into_iter().for_each(|(path, _)| back.entry((id, path)).or_default().push(key));
        }
        if let Some(((id, _), keys)) = requests::move_between_directories(&mut remote, &back)?.first_key_value() {
            let message = format!("broker {id} did not stop moving {} between its directories", words::names(keys));
            return Err(Failure::new(message, "run this again"));
        }
        let reassigning = moves.keys().filter(|key| survey.moves.contains_key(key));
        requests::reassign(&mut remote, &Vec::from_iter(reassigning.map(|key| (key, None))))?;
        tell(&format!("Cancelled {count}."))?;
    }
    if !consent.dry_run {
        throttles::lift(&mut remote, &state, &survey.cluster.id, When::Idle)?;
    }
    if json { say_json(&json!({"cancelled": is_agreed, "moves": states_json(&survey, &moves)})) } else { Ok(()) }
}

fn require_partition(survey: &Survey, key: &Key) -> Result<(), Failure> {
    survey.require_topics([&key.0])?;
    survey.partition(key).map(drop).ok_or_else(|| {
        let help = format!("its topic has partitions 0 to {}", survey.cluster.topics[&key.0].partitions.len() - 1);
        Failure::new(format_args!("there is no partition {}", words::name(key)), help)
    })
}

/// Checks that all which a plan names exists, and spells its directories as the brokers do.
fn resolve(survey: &Survey, plan: &mut Plan) -> Result<(), Failure> {
    for (key, Placement { replicas, log_dirs }) in plan {
        require_partition(survey, key)?;
        let named =
            |Failure { message, help }| Failure::new(format!("{message}, which {} names", words::name(key)), help);
        if let Some(id) = replicas.iter().find(|id| !survey.cluster.brokers.contains_key(id)) {
            return Err(named(survey.unknown_broker(*id)));
        }
        for (id, path) in log_dirs {
            let Some(disks) = survey.disks.get(id) else {
                let message = plain(&format!("broker {id} is down, and cannot be asked about {path:.300}"));
                return Err(named(Failure::new(message, "start it, or put \"any\" for that directory")));
            };
            let known: BTreeSet<_> = disks.directories.iter().map(|(known, _)| known.as_str()).collect();
            let Some(found) = known.iter().find(|known| Path::new(known) == Path::new(path)) else {
                let message = plain(&format!("broker {id} has no working directory {path:.300}"));
                let help = plain(&format!("put \"any\", or one of these: {}", Vec::from_iter(known).join(", ")));
                return Err(named(Failure::new(message, help)));
            };
            *path = (*found).to_owned();
        }
    }
    Ok(())
}

/// The plan that the cluster is carrying out.
fn under_way(survey: &Survey) -> Plan {
    let placement = |key: &Key| Placement::on(survey.destination(key));
    let mut plan: Plan = survey.moves.keys().map(|key| (key.clone(), placement(key))).collect();
    for (key, id) in survey.futures() {
        let path = survey.future(key, id).map(|(path, _)| (id, path.to_owned()));
        plan.entry(key.clone()).or_insert_with(|| placement(key)).log_dirs.extend(path);
    }
    plan
}

fn states_table(survey: &Survey, plan: &Plan) -> Table {
    let mut table = Table::new(&["PARTITION", "FROM", "TO", "TO COPY", "STATE"]);
    for (key, placement) in plan {
        let (from, to) = (words::ids(&survey.origin(key)), words::ids(&placement.replicas));
        let (standing, bytes) = (survey.standing(key, placement), words::size(survey.bytes_left(key, placement)));
        let mut state = standing.label().to_owned();
        state.extend(standing.obstacle().map(|obstacle| format!(": {obstacle}")));
        state.extend(
            placement.log_dirs.keys().filter_map(|id| Some(format!(", {id} to {}", survey.future(key, *id)?.0))),
        );
        table.row(&[&words::name(key), &from, &to, &bytes, &state]);
    }
    table
}

fn states_json(survey: &Survey, plan: &Plan) -> Vec<Value> {
    let state = |(key, placement): (&Key, &Placement)| {
        let standing = survey.standing(key, placement);
        json!({
            "topic": key.0,
            "partition": key.1,
            "from": words::numbers(&survey.origin(key)),
            "to": words::numbers(&placement.replicas),
            "log_dirs": plan_file::log_dirs(placement),
            "bytes_to_copy": survey.bytes_left(key, placement),
            "state": standing.label(),
            "blocked_by": standing.obstacle().map(|obstacle| obstacle.to_string()),
        })
    };
    plan.iter().map(state).collect()
}
