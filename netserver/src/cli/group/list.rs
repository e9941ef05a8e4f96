//! `ringmill group list`.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_wire::messages::ListGroupsRequest;
use ringmill_wire::messages::list_groups_response::ListedGroup;
use ringmill_wire::topic::CONSUMER_OFFSETS;
use ringmill_wire::{BrokerId, ErrorCode};
use serde_json::json;

use crate::cli::Failure;
use crate::cli::remote::{Fault, Output, Remote, Target, Topic, check, or_dash};
use crate::cli::terminal::Table;

/// Each group by its id, with its coordinator.
type Groups = BTreeMap<String, (BrokerId, ListedGroup)>;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut remote = arguments.target.connect()?;
    let groups = remote.persist(list).map_err(|fault| fault.during("list the groups of every coordinator"))?;
    let (mut table, mut entries) = (Table::new(&["GROUP", "TYPE", "STATE", "PROTOCOL", "COORDINATOR"]), Vec::new());
    for (id, (coordinator, group)) in groups {
        // Brokers before Kafka 3.8 have one type, and do not name it.
        let kind = if group.group_type.is_empty() { "classic".to_owned() } else { group.group_type.to_lowercase() };
        let protocol = Some(group.protocol_type.as_str()).filter(|protocol| !protocol.is_empty());
        table.row(&[&id, &kind, &group.group_state, &or_dash(protocol), &coordinator]);
        entries.push(json!({
            "id": id, "type": kind, "state": group.group_state.as_str(), "protocol_type": protocol,
            "coordinator": coordinator.0,
        }));
    }
    arguments.output.show(&json!({ "groups": entries }), table)
}

/// Each coordinator lists its own. A part of the list would pass for the whole, so all of them must answer.
fn list(remote: &mut Remote) -> Result<Groups, Fault> {
    let offsets = match remote.topics(Some(&[CONSUMER_OFFSETS])) {
        // One who may not see where the coordinators are asks every live broker, as Kafka's tool does.
        Err(fault) if fault.code() == Some(ErrorCode::TopicAuthorizationFailed) => {
            return ask_each(remote.live_brokers()?, remote);
        }
        topics => topics?.remove(CONSUMER_OFFSETS),
    };
    let Some(mut offsets) = offsets else { return Ok(Groups::new()) };
    let coordinators = offsets.partitions.iter().map(|partition| offsets.leader(partition.index));
    let groups = ask_each(coordinators.collect::<Result<_, _>>()?, remote)?;
    // A group that changed coordinators meanwhile may have been listed by neither.
    let epochs = |topic: &Topic| topic.partitions.iter().map(|partition| partition.leader_epoch).collect::<Vec<_>>();
    let before = epochs(&offsets);
    remote.refresh(&mut offsets)?;
    if epochs(&offsets) == before { Ok(groups) } else { Err(ErrorCode::NotCoordinator.into()) }
}

fn ask_each(coordinators: BTreeSet<BrokerId>, remote: &mut Remote) -> Result<Groups, Fault> {
    let requests = coordinators.into_iter().map(|id| (id, ListGroupsRequest::default())).collect();
    let mut groups = Groups::new();
    for (coordinator, answer) in remote.call_each(requests) {
        let response = answer?;
        check(response.error_code, None)?;
        groups.extend(response.groups.into_iter().map(|group| (group.group_id.to_string(), (coordinator, group))));
    }
    Ok(groups)
}
