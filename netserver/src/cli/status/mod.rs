//! `ringmill cluster status`.

mod partitions;
mod quorum;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ringmill_net::client::requests;
use ringmill_wire::BrokerId;
use serde_json::{Value, json};

use self::quorum::Quorum;
use super::Failure;
use super::remote::{Broker, Cluster, Fault, GLANCE, Output, Remote, Target, counted, or_dash};
use super::terminal::{Table, plain, remark};

/// Enough for one broker to give up on the controller, and for a second to be asked.
const CONTROLLER_PATIENCE: Duration = Duration::from_secs(7);

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut remote = arguments.target.connect()?;
    // This comes first, as it leaves us with a broker that hears from the controller, if there is one.
    let asked = remote.persist_for(CONTROLLER_PATIENCE, |remote| Ok((Quorum::describe(remote)?, remote.moves()?)));
    let (quorum, moves) = match asked {
        Ok((quorum, moves)) => (Ok(quorum), moves),
        Err(fault) => (Err(fault), BTreeMap::new()),
    };
    let cluster = remote.snapshot()?;
    if remote.hides_topics(&[])? {
        remark("warning: topics on which this client is denied Describe are left out");
    }
    let silent = silent_brokers(&mut remote, &cluster);
    // With no controller nobody is fenced, so the partitions of a dead broker still name it as their leader.
    let lost_leaders = if quorum.is_ok() { BTreeSet::new() } else { silent.clone() };
    let unhealthy = partitions::unhealthy(&mut remote, &cluster, &moves, &lost_leaders)?;

    let is_healthy = quorum.as_ref().is_ok_and(Quorum::is_whole)
        && silent.is_empty()
        && cluster.brokers.values().all(|broker| !broker.is_fenced)
        && unhealthy.iter().all(partitions::Unhealthy::is_only_moving);
    let state = |id: &BrokerId, broker: &Broker| match broker.is_fenced {
        true => "fenced",
        false if silent.contains(id) => "unreachable",
        false => "live",
    };
    let (mut table, mut brokers) =
        (Table::new(&["BROKER", "ADDRESS", "RACK", "STATE", "REPLICAS", "LEADS"]), Vec::new());
    let loads = partitions::loads(&cluster);
    for (id, broker) in &cluster.brokers {
        let (replicas, leads) = loads.get(id).copied().unwrap_or_default();
        table.row(&[id, &broker.address, &or_dash(broker.rack.as_ref()), &state(id, broker), &replicas, &leads]);
        brokers.push(json!({
            "id": id.0, "host": broker.address.host, "port": broker.address.port, "rack": broker.rack,
            "state": state(id, broker), "replica_count": replicas, "leader_count": leads,
        }));
    }

    let (known, partition_count) = (quorum.as_ref().ok(), cluster.topics.values().map(|it| it.partitions.len()).sum());
    let controller = known.map_or_else(|| "unknown".to_owned(), |it| format!("{}, in epoch {}", it.leader, it.epoch));
    let verdict = if is_healthy { "healthy" } else { "not healthy" };
    let mut parts =
        vec![format!("cluster {}: {verdict}\ncontroller: {controller}", plain(&cluster.id)), table.to_string()];
    parts.extend(known.map(|quorum| quorum.table().to_string()));
    let (topics, all) = (counted(cluster.topics.len(), "topic"), counted(partition_count, "partition"));
    parts.push(format!("{topics}, {all}, {} unhealthy or moving", unhealthy.len()));
    parts.extend((!unhealthy.is_empty()).then(|| partitions::table(&unhealthy).to_string()));
    let json = json!({
        "cluster_id": cluster.id, "healthy": is_healthy, "brokers": brokers,
        "controller": known.map(|quorum| json!({ "id": quorum.leader.0, "epoch": quorum.epoch })),
        "quorum": known.map(Quorum::json), "topic_count": cluster.topics.len(), "partition_count": partition_count,
        "unhealthy_partitions": unhealthy.iter().map(partitions::Unhealthy::json).collect::<Value>(),
    });
    arguments.output.show(&json, parts.join("\n\n"))?;
    quorum.map(drop).map_err(|fault| match fault.is_passing() {
        true => Failure::new(
            "no controller answered, so the quorum is not shown, and leaders and ISRs are as a broker last heard",
            "start most of the voters; if their disks are lost, see `ringmill cluster recover --help`",
        ),
        false => fault.during("ask the controller"),
    })
}

/// The brokers that count as live, and do not answer from here.
fn silent_brokers(remote: &mut Remote, cluster: &Cluster) -> BTreeSet<BrokerId> {
    let live = || cluster.brokers.iter().filter(|(_, broker)| !broker.is_fenced).map(|(id, _)| *id);
    let greetings = || live().map(|id| (id, requests::metadata(Some(&[])))).collect();
    let answers = remote.persist_for(GLANCE, |remote| Ok::<_, Fault>(remote.call_each(greetings())));
    answers.into_iter().flatten().filter(|(_, answer)| answer.is_err()).map(|(id, _)| id).collect()
}
