//! `ringmill topic alter`.

use clap::ArgGroup;
use ringmill_net::client::requests::topic_name;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::CreatePartitionsRequest;
use ringmill_wire::messages::create_partitions_request::CreatePartitionsTopic;
use serde_json::json;

use super::check_ordinary;
use crate::cli::Failure;
use crate::cli::config::{Edit, parse_assignment};
use crate::cli::remote::{Output, Remote, Resource, Target, To, check, counted, only};
use crate::cli::terminal::{Consent, plain};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub(in crate::cli) struct Arguments {
    /// The topic's name.
    topic: String,
    /// Raises the number of partitions to this. Keys then go to other partitions than before, and there is no way back.
    #[arg(short, long, group = "change", value_name = "COUNT", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// Sets a config. May be repeated.
    #[arg(short, long = "config", group = "change", value_name = "KEY=VALUE", value_parser = parse_assignment)]
    configs: Vec<(String, String)>,
    /// Removes a config, so that the brokers' value holds again. May be repeated.
    #[arg(long = "delete-config", group = "change", value_name = "KEY")]
    removals: Vec<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut remote = arguments.target.connect()?;
    let topic = remote.topic(&arguments.topic)?;
    let (name, before) = (plain(&topic.name), topic.partitions.len());
    let after = arguments.partitions.map_or(before, |count| count as usize);
    if after < before {
        let message = format_args!("topic {name} has {before} partitions, and none can be taken away");
        return Err(Failure::new(message, "create a smaller topic, and copy the records to it"));
    }
    if after > before {
        check_ordinary(&topic.name)?;
    }
    // The configs are checked first and changed last, so that a refusal of either half leaves the topic as it was.
    let has_edit = !arguments.configs.is_empty() || !arguments.removals.is_empty();
    let resource = Resource::Topic(topic.name.clone());
    let edit = has_edit.then(|| Edit::checked(&mut remote, resource, &arguments.configs, &arguments.removals));
    let (edit, mut lines) = (edit.transpose()?, Vec::new());
    edit.iter().try_for_each(|edit| edit.confirm(&arguments.output, &arguments.consent))?;
    if after > before {
        grow(&mut remote, &topic.name, after, arguments.consent.dry_run)?;
        let verb = if arguments.consent.dry_run { "would grow" } else { "grew" };
        lines.push(format!("{verb} topic {name} from {before} to {after} partitions"));
    } else if arguments.partitions.is_some() {
        lines.push(format!("topic {name} has {} already", counted(before, "partition")));
    }
    if let Some(edit) = edit.as_ref().filter(|_| !arguments.consent.dry_run) {
        edit.apply(&mut remote).map_err(|failure| match &lines[..] {
            [grown] if after > before => Failure::new(format_args!("{grown}, but {}", failure.message), failure.help),
            _ => failure,
        })?;
    }
    lines.extend(edit.iter().flat_map(|edit| edit.lines(arguments.consent.dry_run)));
    let json = json!({
        "name": topic.name, "applied": !arguments.consent.dry_run,
        "partition_count": after, "previous_partition_count": before,
        "changes": edit.as_ref().map_or_else(|| json!([]), Edit::json),
    });
    arguments.output.show(&json, lines.join("\n"))
}

fn grow(remote: &mut Remote, name: &str, count: usize, validate_only: bool) -> Result<(), Failure> {
    let topic = CreatePartitionsTopic::default().with_name(topic_name(name)).with_count(count as i32);
    let request = CreatePartitionsRequest::default().with_topics(vec![topic.with_assignments(None)]);
    let mut request = request.with_validate_only(validate_only);
    let has_grown = |remote: &mut Remote| {
        Ok(remote.topics(Some(&[name]))?.get(name).is_some_and(|topic| topic.partitions.len() >= count))
    };
    let mut is_in_doubt = false;
    let grown = remote.persist(|remote| {
        request.timeout_ms = remote.timeout_ms();
        let attempt = remote.call(To::Any, &request).and_then(|response| {
            let answer = only(response.results)?;
            check(answer.error_code, answer.error_message.as_deref())
        });
        let Err(fault) = attempt else { return attempt };
        // An attempt whose answer was lost may have added them.
        if is_in_doubt && fault.code() == Some(ErrorCode::InvalidPartitions) && has_grown(remote)? {
            return Ok(());
        }
        is_in_doubt |= fault.leaves_doubt();
        Err(fault)
    });
    grown.map_err(|fault| fault.during(format_args!("add partitions to topic {name}")))?;
    if !validate_only {
        remote.await_effect(has_grown);
    }
    Ok(())
}
