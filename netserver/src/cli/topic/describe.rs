//! `ringmill topic describe`.

use ringmill_net::client::requests::{EARLIEST, LATEST};
use serde_json::json;

use crate::cli::Failure;
use crate::cli::config::{settings_json, settings_table};
use crate::cli::remote::{Output, Resource, Target, counted, listed, numbers, or_dash};
use crate::cli::terminal::{Table, plain};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The topic's name.
    topic: String,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut remote = arguments.target.connect()?;
    let topic = remote.topic(&arguments.topic)?;
    let read = remote.configs(&Resource::Topic(topic.name.clone()), &[]);
    let mut settings = read.map_err(|fault| fault.during(format_args!("describe topic {}", topic.name)))?;
    settings.retain(|_, setting| setting.is_own);
    let places = topic.places(&[])?;
    let (starts, ends) = (remote.known_offsets(&places, EARLIEST), remote.known_offsets(&places, LATEST));

    let mut table = Table::new(&["PARTITION", "LEADER", "EPOCH", "REPLICAS", "ISR", "OFFLINE", "START", "END"]);
    let mut partitions = Vec::new();
    for (partition, place) in topic.partitions.iter().zip(&places) {
        let [start, end] = [&starts, &ends].map(|offsets| offsets.get(place).map(|offset| offset.0));
        let (leader, epoch) = (partition.leader.map(|id| id.0), partition.leader_epoch.0);
        let [replicas, isr, offline] =
            [&partition.replicas, &partition.isr, &partition.offline].map(|ids| numbers(ids));
        table.row(&[
            &partition.index,
            &or_dash(leader),
            &epoch,
            &listed(&replicas),
            &listed(&isr),
            &listed(&offline),
            &or_dash(start),
            &or_dash(end),
        ]);
        partitions.push(json!({
            "partition": partition.index, "leader": leader, "leader_epoch": epoch,
            "replicas": replicas, "isr": isr, "offline_replicas": offline, "start_offset": start, "end_offset": end,
        }));
    }
    let heading = format!("topic {}, id {}, {}", plain(&topic.name), topic.id, counted(partitions.len(), "partition"));
    let configs = if settings.is_empty() { String::new() } else { format!("\n\n{}", settings_table(&settings)) };
    let json = json!({
        "name": topic.name, "id": topic.id.to_string(), "internal": topic.is_internal,
        "partitions": partitions, "configs": settings_json(&settings),
    });
    arguments.output.show(&json, format_args!("{heading}\n\n{table}{configs}"))
}
