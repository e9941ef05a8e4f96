//! `/api/cluster`.

use std::sync::Arc;

use axum::extract::State;
use axum::http::Uri;
use ringmill_shard::ClusterReport;

use crate::http::census::{Census, Tally};
use crate::http::latest::Answer;
use crate::http::model::{Broker, BrokerState, Cluster, Health};
use crate::http::parameters::Parameters;
use crate::http::refusal::{Json, Refusal};
use crate::http::source::Source;

pub(super) async fn cluster(State(source): State<Arc<Source>>, uri: Uri) -> Result<Json<Cluster>, Refusal> {
    Parameters::parse(&uri, &[])?;
    let answer = source.cluster().await.ok_or_else(Refusal::no_answer)?;
    let ClusterReport { image, controller, is_in_contact, seen, .. } = &*answer.value;
    let census = source.census(image);
    let brokers: Vec<_> = image.brokers().map(|it| broker(it, &census)).collect();
    let problems = problems(&answer, &brokers, census.all);
    Ok(Json(Cluster {
        cluster_id: image.cluster_name(),
        controller_id: controller.map(|id| id.0),
        in_contact: *is_in_contact,
        health: problems.iter().map(|(health, _)| *health).max().unwrap_or_default(),
        problems: problems.into_iter().map(|(_, problem)| problem).collect(),
        brokers,
        voters: image.voters().iter().map(|voter| voter.node.0).collect(),
        topics: image.topics().len() as u64,
        partitions: census.all.partitions,
        under_replicated: census.all.under_replicated,
        under_min_isr: census.all.under_min_isr,
        offline: census.all.offline,
        elections: seen.elections,
        isr_shrinks: seen.isr_shrinks,
        isr_expands: seen.isr_expands,
    }))
}

fn broker(broker: &ringmill_cluster::Broker, census: &Census) -> Broker {
    let load = census.loads.get(&broker.id).copied().unwrap_or_default();
    Broker {
        id: broker.id.0,
        address: broker.peer_endpoint().map(ToString::to_string),
        rack: broker.rack.clone(),
        state: match broker.state {
            ringmill_cluster::BrokerState::Active => BrokerState::Up,
            ringmill_cluster::BrokerState::Fenced => BrokerState::Down,
            ringmill_cluster::BrokerState::Resigned => BrokerState::Stopping,
        },
        shards: broker.shards.into(),
        replicas: load.replicas,
        leaders: load.leaders,
    }
}

/// Each with the health that it leaves, the gravest first.
fn problems(answer: &Answer<ClusterReport>, brokers: &[Broker], tally: Tally) -> Vec<(Health, String)> {
    let partitions = |count, state| match count {
        0 => None,
        1 => Some(format!("1 partition is {state}")),
        _ => Some(format!("{count} partitions are {state}")),
    };
    let broker = |broker: &Broker| match broker.state {
        BrokerState::Up => None,
        BrokerState::Down => Some(format!("broker {} is down", broker.id)),
        BrokerState::Stopping => Some(format!("broker {} is stopping or hung", broker.id)),
    };
    let report = &answer.value;
    let alone = (!report.is_in_contact).then(|| "this node hears from no controller".to_owned());
    let grave = alone.into_iter().chain(partitions(tally.offline, "offline"));
    let failed_disks = report.disks.iter().filter(|disk| !disk.is_online);
    let lesser = (brokers.iter().filter_map(broker))
        .chain(partitions(tally.under_min_isr, "under min.insync.replicas"))
        .chain(partitions(tally.under_replicated, "under-replicated"))
        .chain(failed_disks.map(|disk| format!("this node's directory {} is offline", disk.path.display())))
        .chain(answer.is_stale.then(|| "this node's controller thread does not answer".to_owned()));
    grave.map(|it| (Health::Unavailable, it)).chain(lesser.map(|it| (Health::Degraded, it))).collect()
}
