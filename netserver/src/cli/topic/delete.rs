//! `ringmill topic delete`.

use std::collections::BTreeSet;

use ringmill_net::client::requests::{EARLIEST, LATEST};
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::DeleteTopicsRequest;
use ringmill_wire::messages::delete_topics_request::DeleteTopicState;
use serde_json::json;

use super::check_ordinary;
use crate::cli::Failure;
use crate::cli::remote::{Fault, Output, Remote, Target, To, Topic, check, counted, only, or_dash};
use crate::cli::terminal::{Consent, Table, plain};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The topics' names. They are not patterns.
    #[arg(value_name = "TOPIC", required = true)]
    topics: Vec<String>,
    /// Passes over a name that no topic has.
    #[arg(long)]
    if_exists: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut remote = arguments.target.connect()?;
    let topics = find(&mut remote, &arguments)?;
    if topics.is_empty() {
        return arguments.output.show(&json!({ "applied": false, "topics": [] }), "there is nothing to delete");
    }
    let places = topics.iter().map(|topic| topic.places(&[])).collect::<Result<Vec<_>, _>>()?;
    let all = places.iter().flatten().cloned().collect();
    let (starts, ends) = (remote.known_offsets(&all, EARLIEST), remote.known_offsets(&all, LATEST));
    let (mut table, mut entries) = (Table::new(&["TOPIC", "PARTITIONS", "RECORDS AT MOST"]), Vec::new());
    for (topic, places) in topics.iter().zip(&places) {
        let records: Option<i64> = places.iter().map(|place| Some(*ends.get(place)? - *starts.get(place)?)).sum();
        table.row(&[&topic.name, &places.len(), &or_dash(records)]);
        entries.push(json!({
            "name": topic.name, "id": topic.id.to_string(), "partition_count": places.len(), "records_at_most": records,
        }));
    }

    let count = counted(topics.len(), "topic");
    let is_agreed = arguments.output.propose(table, &arguments.consent, &format!("Delete {count} for good?"))?;
    for (done, topic) in topics.iter().enumerate().filter(|_| is_agreed) {
        let earlier = if done == 0 { "" } else { " (those listed before it are deleted)" };
        delete(&mut remote, topic)
            .map_err(|fault| fault.during(format_args!("delete topic {}{earlier}", topic.name)))?;
    }
    let verb = if is_agreed { "deleted" } else { "would delete" };
    arguments.output.show(&json!({ "applied": is_agreed, "topics": entries }), format_args!("{verb} {count}"))
}

/// All the names are checked before any topic goes.
fn find(remote: &mut Remote, arguments: &Arguments) -> Result<Vec<Topic>, Failure> {
    let names = Vec::from_iter(BTreeSet::from_iter(arguments.topics.iter().map(String::as_str)));
    let topics =
        remote.persist(|remote| remote.topics(Some(&names))).map_err(|fault| fault.during("find the topics"))?;
    if let Some(name) = names.iter().find(|name| !arguments.if_exists && !topics.contains_key(**name)) {
        let message = format_args!("there is no topic '{}', so nothing was deleted", plain(name));
        return Err(Failure::new(message, "check `ringmill topic list`, or add --if-exists"));
    }
    topics.keys().try_for_each(|name| check_ordinary(name))?;
    Ok(topics.into_values().collect())
}

/// By its id, so that a topic that took the name while the question was open is safe.
fn delete(remote: &mut Remote, topic: &Topic) -> Result<(), Fault> {
    let named = DeleteTopicState::default().with_name(None).with_topic_id(topic.id.0);
    let mut request = DeleteTopicsRequest::default().with_topics(vec![named]);
    remote.persist(|remote| {
        request.timeout_ms = remote.timeout_ms();
        let answer = only(remote.call(To::Any, &request)?.responses)?;
        let is_gone = answer.error_code == ErrorCode::UnknownTopicId.code();
        if is_gone { Ok(()) } else { check(answer.error_code, answer.error_message.as_deref()) }
    })?;
    remote.await_effect(|remote| Ok(remote.topics(Some(&[&topic.name]))?.values().all(|found| found.id != topic.id)));
    Ok(())
}
