//! `ringmill cluster recover`.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::net::{TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use ringmill_cluster::{Endpoint, StoppedVoter, Topic};
use ringmill_config::BrokerConfig;
use ringmill_offline::recovery::{Prospect, RecoveryError, Survivor};
use ringmill_rt::{Host, HostOptions};
use ringmill_wire::BrokerId;
use serde_json::json;

use super::terminal::{Consent, Table, plain, remark, say, say_json};
use super::{Failure, properties_file};

const CONNECT_LIMIT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The server.properties of the stopped voter that has kept its disk.
    file: Option<PathBuf>,
    /// Sets a key, over what the file says.
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// Brokers whose records are gone, beside the other voters. No election waits for them.
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    lost: Vec<i32>,
    /// Other voters that will come back with their records. Elections wait for them.
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    kept: Vec<i32>,
    #[command(flatten)]
    consent: Consent,
    /// Prints the result as JSON.
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let config = load(&arguments)?;
    let disk = Host::uring(HostOptions::default()).map_err(|error| Failure::new(&error, error.help()))?.disk();
    let survivor = Survivor::open(&disk, &config)?;
    let ids = |ids: &[i32]| ids.iter().copied().map(BrokerId).collect::<Vec<_>>();
    let lost = survivor.lost_brokers(&ids(&arguments.lost), &ids(&arguments.kept))?;

    let (preview, mut result) = (preview(&survivor, &lost), as_json(&survivor, &lost));
    match (arguments.json, arguments.consent.yes || arguments.consent.dry_run) {
        (false, _) => say(preview)?,
        (true, false) => remark(preview),
        (true, true) => {}
    }
    warn_of_running_voters(&survivor.log);
    let node = config.node_id;
    let goes_ahead = arguments.consent.ask(format_args!("Make node {node} the only voter?"))?;
    if goes_ahead {
        survivor.rebuild(&disk, &lost)?;
    }
    result["recovered"] = goes_ahead.into();
    match (arguments.json, goes_ahead) {
        (true, _) => say_json(&result),
        (false, false) => say("Nothing was changed."),
        (false, true) => say(format_args!(
            "Node {node} is now the only voter. Start it first, and then the others, as docs/cluster.md describes."
        )),
    }
}

fn load(arguments: &Arguments) -> Result<BrokerConfig, Failure> {
    let help = "name the server.properties of the surviving voter";
    let bytes = arguments.file.as_deref().map(|file| properties_file::read(file, help)).transpose()?;
    let source = arguments.file.as_ref().map_or_else(String::new, |file| format!("{}: ", file.display()));
    let loaded = BrokerConfig::load(bytes.as_deref(), &arguments.overrides);
    loaded.map(|loaded| loaded.config).map_err(|error| Failure::new(format_args!("{source}{error}"), error.help()))
}

/// It may be an empty successor, so this is no reason to refuse.
fn warn_of_running_voters(log: &StoppedVoter) {
    let answers = |Endpoint { host, port }: &&Endpoint| {
        let mut addresses = (host.as_str(), *port).to_socket_addrs().into_iter().flatten();
        addresses.any(|address| TcpStream::connect_timeout(&address, CONNECT_LIMIT).is_ok())
    };
    for voter in log.image.voters().iter().filter(|voter| voter.node != log.owner.0) {
        if let Some(endpoint) = voter.endpoint.as_ref().filter(answers) {
            remark(format_args!(
                "warning: something listens at {}, the address of voter {}\n  help: if most voters have their disks, \
                 the quorum is not lost: start them instead; otherwise stop that node first",
                plain(&endpoint.to_string()),
                voter.node
            ));
        }
    }
}

fn partitions_with(prospect: Prospect, topic: &Topic, lost: &BTreeSet<BrokerId>) -> Vec<usize> {
    let prospects = Survivor::prospects(topic, lost).into_iter().enumerate();
    prospects.filter(|(_, found)| *found == prospect).map(|(index, _)| index).collect()
}

fn surviving(log: &StoppedVoter, lost: &BTreeSet<BrokerId>) -> Vec<i32> {
    log.image.brokers().filter(|broker| !lost.contains(&broker.id)).map(|broker| broker.id.0).collect()
}

fn listed(items: impl IntoIterator<Item: Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}

fn preview(Survivor { log, unknown_partitions, .. }: &Survivor, lost: &BTreeSet<BrokerId>) -> String {
    let mut table = Table::new(&["TOPIC", "PARTITIONS", "MAY LOSE RECORDS", "NO REPLICA LEFT"]);
    for topic in log.image.topics() {
        let [behind, gone] = [Prospect::Behind, Prospect::Lost].map(|kind| listed(partitions_with(kind, topic, lost)));
        table.row(&[&topic.name(), &topic.partition_count(), &behind, &gone]);
    }
    let mut lines = vec![
        format!("Cluster:            {}", plain(&log.image.cluster_name())),
        format!("Survivor:           node {}", log.owner.0),
        format!("Last entry:         {} in epoch {}", log.last_entry.0, log.last_epoch),
        format!("Known as committed: {}", log.committed_entry.0),
        format!("Voters:             {}", listed(log.image.voters().iter().map(|voter| voter.node))),
        format!("Surviving brokers:  {} (elections wait for each)", listed(surviving(log, lost))),
        format!("Lost brokers:       {}", listed(lost)),
        format!("\n{table}\n"),
    ];
    let unknown = unknown_partitions.iter().map(|path| plain(&path.display().to_string()));
    lines.extend(unknown.map(|path| format!("{path} is not in this metadata, and will be set aside, not deleted.")));
    lines.join("\n")
}

fn as_json(Survivor { log, unknown_partitions, .. }: &Survivor, lost: &BTreeSet<BrokerId>) -> serde_json::Value {
    let topic = |topic: &Topic| {
        json!({
            "name": topic.name(),
            "id": topic.id().to_string(),
            "partitions": topic.partition_count(),
            "may_lose_records": partitions_with(Prospect::Behind, topic, lost),
            "no_replica_left": partitions_with(Prospect::Lost, topic, lost),
        })
    };
    json!({
        "cluster_id": log.image.cluster_name(),
        "node_id": log.owner.0.0,
        "last_epoch": log.last_epoch,
        "last_entry": log.last_entry.0,
        "committed_entry": log.committed_entry.0,
        "voters": log.image.voters().iter().map(|voter| voter.node.0).collect::<Vec<_>>(),
        "surviving_brokers": surviving(log, lost),
        "lost_brokers": lost.iter().map(|id| id.0).collect::<Vec<_>>(),
        "topics": log.image.topics().map(topic).collect::<Vec<_>>(),
        "unknown_partitions": unknown_partitions.iter().map(|path| path.display().to_string()).collect::<Vec<_>>(),
    })
}

impl From<RecoveryError> for Failure {
    fn from(error: RecoveryError) -> Self {
        Self::new(plain(&error.to_string()), error.help())
    }
}
