//! `/metrics`. `docs/metrics.md` lists every name, and a test holds the two together.

mod cluster;
mod process;
mod requests;
mod shards;
mod text;
mod topics;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::future::join3;
use ringmill_cluster::Image;
use ringmill_wire::PartitionId;

use self::text::Text;
use super::parameters::Parameters;
use super::refusal::Refusal;
use super::source::Source;

/// A busy shard goes through its partitions a few at a time.
const PARTITIONS_PATIENCE: Duration = Duration::from_secs(1);

pub(super) async fn scrape(State(source): State<Arc<Source>>, uri: Uri) -> Result<Response, Refusal> {
    let parameters = Parameters::parse(&uri, &["partitions", "topic"])?;
    let (has_partitions, topic) = (parameters.flag("partitions")?, parameters.text("topic"));
    if topic.is_some() && !has_partitions {
        return Err(Refusal::bad_parameter("topic goes only with partitions=true".to_owned()));
    }
    let (shards, cluster, groups) = join3(source.shards(), source.cluster(), source.own_groups()).await;
    let groups = groups.as_ref().map_or(&[][..], |report| &report.groups);
    let no_image = Image::default();
    let image = cluster.as_ref().map_or(&no_image, |cluster| &cluster.value.image);

    let (mut text, counters) = (Text::default(), shards.counters());
    process::write(&mut text, &source);
    requests::write(&mut text, &counters);
    shards::write_sums(&mut text, &shards, &counters);
    shards::write_each(&mut text, &shards);
    if let Some(cluster) = &cluster {
        cluster::write_state(&mut text, &source.census(image));
        cluster::write_controller(&mut text, source.node_id, cluster);
        cluster::write_disks(&mut text, &cluster.value.disks);
    }
    topics::write_traffic(&mut text, image, &shards);
    topics::write_groups(&mut text, groups);
    if has_partitions {
        // A topic that is not there has no series. To refuse it would take all the others away too.
        let partitions: Vec<_> = match topic.map(|name| image.topic(name)) {
            None => image.partitions().collect(),
            Some(None) => Vec::new(),
            Some(Some(topic)) => {
                topic.partitions().map(|(index, it)| (PartitionId { topic: topic.id(), index }, it)).collect()
            }
        };
        let replicas = source.replicas(&partitions, PARTITIONS_PATIENCE).await;
        topics::write_partitions(&mut text, image, &partitions, &replicas);
        topics::write_partition_lag(&mut text, groups, topic);
    }
    Ok(([(CONTENT_TYPE, text::CONTENT_TYPE)], text.out).into_response())
}
