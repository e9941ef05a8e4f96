//! `ringmill topic list`.

use serde_json::json;

use crate::cli::Failure;
use crate::cli::remote::{Output, Target};
use crate::cli::terminal::Table;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// Also lists the topics that the cluster keeps for itself.
    #[arg(long)]
    internal: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut remote = arguments.target.connect()?;
    let topics = remote.persist(|remote| remote.topics(None)).map_err(|fault| fault.during("list the topics"))?;
    let (mut table, mut entries) = (Table::new(&["TOPIC", "PARTITIONS", "REPLICAS"]), Vec::new());
    for topic in topics.values().filter(|topic| arguments.internal || !topic.is_internal) {
        // A partition that is being moved has more for a while.
        let replicas = topic.partitions.iter().map(|partition| partition.replicas.len()).min().unwrap_or(0);
        table.row(&[&topic.name, &topic.partitions.len(), &replicas]);
        entries.push(json!({
            "name": topic.name, "id": topic.id.to_string(), "internal": topic.is_internal,
            "partition_count": topic.partitions.len(), "replication_factor": replicas,
        }));
    }
    arguments.output.show(&json!({ "topics": entries }), table)
}
