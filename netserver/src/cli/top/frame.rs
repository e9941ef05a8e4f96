//! Two samples of a node's counters, and the rates between them.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::cli::Failure;
use crate::cli::web::Web;
use crate::http::model::{ApiFigures, Cluster, Group, Groups, Node, Shard, Topic, Topics};

const PAGE: usize = 1000;
/// More than a terminal has rows for.
const MOST_GROUPS: usize = 200;

#[derive(Default)]
pub(super) struct Sample {
    node: Node,
    cluster: Cluster,
    topics: BTreeMap<String, Topic>,
    groups: Groups,
    groups_failure: Option<String>,
}

impl Sample {
    pub(super) fn take(web: &Web) -> Result<Self, Failure> {
        let node = web.get("/api/node", &[])?;
        // All of them, as the busiest now need not be among the busiest since the start.
        let mut topics = BTreeMap::new();
        for offset in (0..).step_by(PAGE) {
            let page: Topics =
                web.get("/api/topics", &[("limit", PAGE.to_string()), ("offset", offset.to_string())])?;
            let is_last = page.topics.is_empty() || offset + PAGE >= page.total;
            topics.extend(page.topics.into_iter().map(|topic| (topic.name.clone(), topic)));
            if is_last {
                break;
            }
        }
        let cluster = web.get("/api/cluster", &[])?;
        // These depend on other brokers, whose trouble must not hide this one's figures.
        let groups = web.get("/api/groups", &[("sort", "lag".to_owned()), ("limit", MOST_GROUPS.to_string())]);
        let groups_failure = groups.as_ref().err().map(|failure| failure.message.clone());
        Ok(Self { node, cluster, topics, groups: groups.unwrap_or_default(), groups_failure })
    }
}

/// What `--json` prints.
#[derive(Default, Serialize)]
pub(super) struct Frame {
    pub(super) node_id: i32,
    pub(super) version: String,
    pub(super) uptime_seconds: f64,
    pub(super) interval_seconds: f64,
    pub(super) cluster: Cluster,
    pub(super) shards: Vec<ShardRates>,
    /// Those that were asked, the most asked first.
    pub(super) apis: Vec<ApiRates>,
    /// The busiest first.
    pub(super) topics: Vec<TopicRates>,
    /// The most lag first.
    pub(super) groups: Vec<Group>,
    pub(super) total_groups: usize,
    /// What is missing from the rest, or is wrong with this node alone.
    pub(super) warnings: Vec<String>,
}

#[derive(Default, Serialize)]
pub(super) struct ShardRates {
    pub(super) id: usize,
    /// From 0 to 1, or `None` if it did not answer.
    pub(super) busy: Option<f64>,
    /// Since the node started.
    pub(super) stalls: u64,
    pub(super) new_stalls: u64,
    pub(super) connections: u64,
    pub(super) partitions: u64,
    pub(super) requests_per_second: f64,
    pub(super) bytes_in_per_second: f64,
    pub(super) bytes_out_per_second: f64,
}

#[derive(Default, Serialize)]
pub(super) struct ApiRates {
    pub(super) api: String,
    pub(super) requests_per_second: f64,
    pub(super) errors_per_second: f64,
    pub(super) p50_seconds: Option<f64>,
    pub(super) p99_seconds: Option<f64>,
}

#[derive(Default, Serialize)]
pub(super) struct TopicRates {
    pub(super) name: String,
    pub(super) partitions: u64,
    pub(super) under_replicated: u64,
    pub(super) offline: u64,
    pub(super) records_in_per_second: f64,
    pub(super) bytes_in_per_second: f64,
    pub(super) bytes_out_per_second: f64,
}

impl Frame {
    pub(super) fn between(before: &Sample, after: &Sample) -> Self {
        let (node, gap_seconds) = (&after.node, (after.node.now_unix_ms - before.node.now_unix_ms) / 1e3);
        let has_restarted = node.uptime_seconds < before.node.uptime_seconds.max(gap_seconds);
        let at_start = Sample::default();
        let before = if has_restarted { &at_start } else { before };
        let seconds = node.uptime_seconds - before.node.uptime_seconds;

        let (no_shard, no_api, no_topic) = Default::default();
        let shards = node.shards.iter().enumerate();
        let shards = shards.map(|(at, shard)| ShardRates::new(before.node.shards.get(at).unwrap_or(&no_shard), shard));
        let apis = node.apis.iter().map(|api| {
            let earlier = before.node.apis.iter().find(|earlier| earlier.api == api.api);
            ApiRates::new(earlier.unwrap_or(&no_api), api, seconds, &node.latency_bounds_seconds)
        });
        let mut apis = Vec::from_iter(apis.filter(|api| api.requests_per_second > 0.0));
        apis.sort_by(|one, other| other.requests_per_second.total_cmp(&one.requests_per_second));
        let topics = after.topics.values().map(|topic| {
            // One that is new to the list may have slipped between two pages, so it has no rate yet.
            let unlisted = if has_restarted { &no_topic } else { topic };
            TopicRates::new(before.topics.get(&topic.name).unwrap_or(unlisted), topic, seconds)
        });
        let mut topics = Vec::from_iter(topics);
        topics.sort_by(|one, other| other.throughput().total_cmp(&one.throughput()));

        let failed_disks = node.disks.iter().filter(|disk| !disk.online);
        let mut warnings = Vec::from_iter(failed_disks.map(|disk| format!("{} is offline", disk.path)));
        warnings.extend(after.groups_failure.iter().map(|cause| format!("the groups are missing: {cause}")));
        warnings.extend(after.groups.unreachable.iter().map(|id| format!("the groups of broker {id} are missing")));
        Self {
            node_id: node.node_id,
            version: node.version.clone(),
            uptime_seconds: node.uptime_seconds,
            interval_seconds: seconds,
            cluster: after.cluster.clone(),
            shards: shards.collect(),
            apis,
            topics,
            groups: after.groups.groups.clone(),
            total_groups: after.groups.total,
            warnings,
        }
    }
}

impl ShardRates {
    fn new(before: &Shard, after: &Shard) -> Self {
        let seconds = after.elapsed_seconds - before.elapsed_seconds;
        let busy = (after.busy_seconds - before.busy_seconds) / seconds;
        Self {
            id: after.id,
            busy: (!after.stale && seconds > 0.0).then(|| busy.clamp(0.0, 1.0)),
            stalls: after.stalls,
            new_stalls: after.stalls.saturating_sub(before.stalls),
            connections: after.connections,
            partitions: after.partitions,
            requests_per_second: rate(before.requests, after.requests, seconds),
            bytes_in_per_second: rate(before.bytes_in, after.bytes_in, seconds),
            bytes_out_per_second: rate(before.bytes_out, after.bytes_out, seconds),
        }
    }
}

impl ApiRates {
    fn new(before: &ApiFigures, after: &ApiFigures, seconds: f64, bounds: &[f64]) -> Self {
        let earlier = before.latency_buckets.iter().chain(std::iter::repeat(&0));
        let buckets = after.latency_buckets.iter().zip(earlier);
        let buckets = Vec::from_iter(buckets.map(|(after, before)| after.saturating_sub(*before) as f64));
        Self {
            api: after.api.clone(),
            requests_per_second: rate(before.requests, after.requests, seconds),
            errors_per_second: rate(before.errors, after.errors, seconds),
            p50_seconds: quantile(0.5, &buckets, bounds),
            p99_seconds: quantile(0.99, &buckets, bounds),
        }
    }
}

impl TopicRates {
    fn new(before: &Topic, after: &Topic, seconds: f64) -> Self {
        Self {
            name: after.name.clone(),
            partitions: after.partitions,
            under_replicated: after.under_replicated,
            offline: after.offline,
            records_in_per_second: rate(before.records_in, after.records_in, seconds),
            bytes_in_per_second: rate(before.bytes_in, after.bytes_in, seconds),
            bytes_out_per_second: rate(before.bytes_out, after.bytes_out, seconds),
        }
    }

    fn throughput(&self) -> f64 {
        self.bytes_in_per_second + self.bytes_out_per_second
    }
}

fn rate(before: u64, after: u64, seconds: f64) -> f64 {
    if seconds > 0.0 { after.saturating_sub(before) as f64 / seconds } else { 0.0 }
}

/// It takes a bucket's durations as evenly spread, and those above every bound as at the last.
fn quantile(share: f64, buckets: &[f64], bounds: &[f64]) -> Option<f64> {
    let (mut rank, mut lower) = (share * buckets.iter().sum::<f64>(), 0.0);
    if rank <= 0.0 {
        return None;
    }
    for (&count, &upper) in buckets.iter().zip(bounds) {
        if rank <= count {
            return Some(lower + (upper - lower) * rank / count);
        }
        (rank, lower) = (rank - count, upper);
    }
    Some(lower)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One shard that is busy a quarter of the time, and the bytes that each topic has taken.
    fn sample(now_seconds: f64, uptime_seconds: f64, topics: &[(&str, u64)]) -> Sample {
        let shard = Shard { elapsed_seconds: uptime_seconds, busy_seconds: uptime_seconds / 4.0, ..Shard::default() };
        let topic =
            |&(name, bytes_in): &(&str, u64)| (name.into(), Topic { name: name.into(), bytes_in, ..Topic::default() });
        let node = Node { now_unix_ms: now_seconds * 1e3, uptime_seconds, shards: vec![shard], ..Node::default() };
        Sample { node, topics: topics.iter().map(topic).collect(), ..Sample::default() }
    }

    fn topic_rates(frame: &Frame) -> Vec<(&str, f64)> {
        frame.topics.iter().map(|topic| (topic.name.as_str(), topic.bytes_in_per_second)).collect()
    }

    #[test]
    fn topics_are_ranked_by_what_they_take_now() {
        let before = sample(100.0, 10.0, &[("old", 9000), ("young", 0)]);
        let frame = Frame::between(&before, &sample(102.0, 12.0, &[("old", 9010), ("young", 400)]));
        assert_eq!((topic_rates(&frame), frame.shards[0].busy), (vec![("young", 200.0), ("old", 5.0)], Some(0.25)));
    }

    #[test]
    fn after_a_restart_the_rates_are_those_since_the_start() {
        for (now, uptime_before) in [(103.0, 50.0), (200.0, 1.0)] {
            let frame = Frame::between(&sample(100.0, uptime_before, &[("a", 70)]), &sample(now, 2.0, &[("a", 100)]));
            assert_eq!((topic_rates(&frame), frame.shards[0].busy), (vec![("a", 50.0)], Some(0.25)));
        }
    }

    #[test]
    fn a_quantile_lies_within_its_bucket() {
        let of = |share, buckets: [f64; 3]| quantile(share, &buckets, &[1.0, 3.0]);
        assert_eq!(of(0.5, [0.0, 10.0, 0.0]), Some(2.0));
        assert_eq!(of(0.99, [5.0, 0.0, 5.0]), Some(3.0));
        assert_eq!(of(0.5, [0.0; 3]), None);
    }
}
