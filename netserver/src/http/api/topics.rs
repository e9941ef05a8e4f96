//! `/api/topics` and `/api/partitions`.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::extract::State;
use axum::http::Uri;
use futures_util::future::join;
use ringmill_shard::Traffic;
use ringmill_wire::topic::is_internal;
use ringmill_wire::{BrokerId, PartitionId};

use crate::http::census::{Tally, state_of};
use crate::http::model::{Partition, PartitionState, Partitions, Topic, Topics};
use crate::http::parameters::Parameters;
use crate::http::refusal::{Json, Refusal};
use crate::http::source::{PATIENCE, Source};

enum Order {
    Name,
    Health,
    Traffic,
}

pub(super) async fn topics(State(source): State<Arc<Source>>, uri: Uri) -> Result<Json<Topics>, Refusal> {
    let parameters = Parameters::parse(&uri, &["search", "offset", "limit", "sort"])?;
    let (search, page) = (parameters.search(), parameters.page()?);
    let orders = [("name", Order::Name), ("health", Order::Health), ("traffic", Order::Traffic)];
    let order = parameters.choice("sort", orders)?.unwrap_or(Order::Name);

    let (shards, cluster) = join(source.shards(), source.cluster()).await;
    let census = source.census(&cluster.ok_or_else(Refusal::no_answer)?.value.image);
    let traffic = shards.traffic_by_topic();
    let found = census.image.topics().zip(&census.topics).filter(|(topic, _)| search.matches(topic.name()));
    let mut found: Vec<_> =
        found.map(|(topic, tally)| (topic, tally, traffic.get(&topic.id()).copied().unwrap_or_default())).collect();
    match order {
        Order::Name => {}
        Order::Health => found.sort_by_key(|(_, it, _)| Reverse((it.offline, it.under_min_isr, it.under_replicated))),
        Order::Traffic => found.sort_by_key(|(_, _, it)| Reverse(it.bytes_in + it.bytes_out)),
    }
    let (total, found) = page.of(found);
    Ok(Json(Topics { total, topics: found.into_iter().map(topic).collect() }))
}

fn topic((topic, tally, traffic): (&ringmill_cluster::Topic, &Tally, Traffic)) -> Topic {
    Topic {
        name: topic.name().to_owned(),
        internal: is_internal(topic.name()),
        partitions: tally.partitions,
        replication_factor: topic.partition(0).map_or(0, |first| first.settled_replicas().len() as u64),
        under_replicated: tally.under_replicated,
        offline: tally.offline,
        bytes_in: traffic.bytes_in,
        records_in: traffic.records_in,
        bytes_out: traffic.bytes_out,
    }
}

pub(super) async fn partitions(State(source): State<Arc<Source>>, uri: Uri) -> Result<Json<Partitions>, Refusal> {
    let parameters = Parameters::parse(&uri, &["topic", "shard", "unhealthy", "search", "offset", "limit"])?;
    let (search, page, only_unhealthy) = (parameters.search(), parameters.page()?, parameters.flag("unhealthy")?);
    if source.shard_count() == 0 && parameters.text("shard").is_some() {
        return Err(Refusal::bad_parameter("a dedicated controller has no shard".to_owned()));
    }
    let shard = parameters.number("shard", 0..=source.shard_count().saturating_sub(1))?;

    let census = source.census(&source.cluster().await.ok_or_else(Refusal::no_answer)?.value.image);
    let image = &census.image;
    let mut topics: Vec<_> = match parameters.text("topic") {
        Some(name) => vec![image.topic(name).ok_or_else(|| Refusal::no_such_topic(name))?],
        None => {
            let is_wanted = |tally: &Tally| !only_unhealthy || tally.under_replicated + tally.offline > 0;
            image.topics().zip(&census.topics).filter(|(_, tally)| is_wanted(tally)).map(|(topic, _)| topic).collect()
        }
    };
    topics.retain(|topic| search.matches(topic.name()));
    let (total, found) = {
        let all = topics.into_iter().flat_map(|topic| {
            topic.partitions().map(|(index, partition)| (PartitionId { topic: topic.id(), index }, partition))
        });
        let all = all.filter(|(_, partition)| shard.is_none() || source.shard_of(partition) == shard);
        page.of(all.filter(|(_, partition)| !only_unhealthy || state_of(partition) != PartitionState::Healthy))
    };

    let replicas = source.replicas(&found, PATIENCE).await;
    let ids = |brokers: &[BrokerId]| brokers.iter().map(|id| id.0).collect();
    let partitions = found.into_iter().map(|(id, partition)| {
        let replica = replicas.get(&id);
        Partition {
            topic: image.topic_by_id(id.topic).expect("it was found there").name().to_owned(),
            partition: id.index,
            leader: (partition.leader != BrokerId::NONE).then_some(partition.leader.0),
            leader_epoch: partition.leader_epoch.0,
            replicas: ids(&partition.replicas),
            isr: ids(&partition.isr),
            state: state_of(partition),
            shard: source.shard_of(partition),
            start_offset: replica.map(|it| it.start.0),
            end_offset: replica.map(|it| it.end.0),
            high_watermark: replica.map(|it| it.high_watermark.0),
            size_bytes: replica.map(|it| it.size_bytes),
        }
    });
    Ok(Json(Partitions { total, partitions: partitions.collect() }))
}
