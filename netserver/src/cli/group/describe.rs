//! `ringmill group describe`.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_net::client::requests::LATEST;
use serde_json::{Value, json};

use super::description::{Group, Member};
use crate::cli::Failure;
use crate::cli::remote::{Output, Place, Target, counted, or_dash};
use crate::cli::terminal::{Table, plain};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The group's id.
    group: String,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut remote = arguments.target.connect()?;
    let group = Group::get(&mut remote, &arguments.group)?;
    let owned = group.members.iter().flat_map(|member| member.partitions.iter().map(|place| (place, &member.id)));
    let owners: BTreeMap<_, _> = owned.collect();
    let places: BTreeSet<Place> = group.committed.keys().chain(owners.keys().copied()).cloned().collect();
    // The ends are read after the commits, so that a busy consumer does not seem to be ahead of them.
    let ends = remote.known_offsets(&places, LATEST);

    let mut table = Table::new(&["TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER"]);
    let (mut offsets, mut total_lag) = (Vec::new(), Some(0_i64));
    for place @ (topic, index) in &places {
        let [committed, end] = [&group.committed, &ends].map(|offsets| offsets.get(place).map(|offset| offset.0));
        let (lag, owner) = (committed.zip(end).map(|(committed, end)| end - committed), owners.get(place));
        if committed.is_some() {
            total_lag = total_lag.zip(lag).map(|(total, lag)| total.saturating_add(lag.max(0)));
        }
        table.row(&[topic, index, &or_dash(committed), &or_dash(end), &or_dash(lag), &or_dash(owner)]);
        offsets.push(json!({
            "topic": topic, "partition": index, "committed_offset": committed, "end_offset": end, "lag": lag,
            "member": owner,
        }));
    }

    let (id, members) = (&group.id, counted(group.members.len(), "member"));
    let lag = total_lag.map_or_else(|| "unknown".to_owned(), |lag| lag.to_string());
    let mut parts = vec![plain(&format!("group {id}: {}, {} protocol, {members}, lag {lag}", group.state, group.kind))];
    parts.extend((!places.is_empty()).then(|| table.to_string()));
    parts.extend((!group.members.is_empty()).then(|| members_table(&group.members).to_string()));
    let json = json!({
        "id": id, "type": group.kind, "state": group.state, "assignor": group.assignor, "lag": total_lag,
        "members": group.members.iter().map(member_json).collect::<Value>(), "offsets": offsets,
    });
    arguments.output.show(&json, parts.join("\n\n"))
}

fn members_table(members: &[Member]) -> Table {
    let mut table = Table::new(&["MEMBER", "INSTANCE", "CLIENT", "HOST", "PARTITIONS"]);
    for Member { id, instance_id, client_id, host, partitions } in members {
        table.row(&[id, &or_dash(instance_id.as_ref()), client_id, host, &partitions.len()]);
    }
    table
}

fn member_json(member: &Member) -> Value {
    let partitions = member.partitions.iter().map(|(topic, index)| json!({ "topic": topic, "partition": index }));
    json!({
        "id": member.id, "instance_id": member.instance_id, "client_id": member.client_id, "host": member.host,
        "partitions": partitions.collect::<Value>(),
    })
}
