//! `/metrics`.

use std::collections::BTreeSet;

use ringmill_net::client::requests;
use ringmill_wire::{ErrorCode, Offset};

use super::{HOSTILE, group_named};
use crate::harness::batches::{batch, sized};
use crate::harness::{Broker, Cluster, Node, persist, ringmill_only};

const DOCS: &str = include_str!("../../../docs/metrics.md");
const ALERTS: &str = include_str!("../../../netserver/dist/monitoring/alerts.yml");
const DASHBOARD: &str = include_str!("../../../netserver/dist/monitoring/grafana.json");

struct Scrape(String);

impl Scrape {
    #[track_caller]
    fn of(node: &Node, query: &str) -> Self {
        let reply = node.http_get(&format!("/metrics{query}"));
        assert_eq!(
            (reply.status, reply.header("content-type")),
            (200, Some("text/plain; version=0.0.4; charset=utf-8"))
        );
        Self(reply.body)
    }

    fn samples(&self) -> impl Iterator<Item = (&str, f64)> {
        let samples = self.0.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
        samples.map(|(series, value)| (series, value.parse().unwrap()))
    }

    /// The sum of the series that begin so, after `ringmill_`, if there is any.
    fn sum(&self, start: &str) -> Option<f64> {
        let is_meant = |series: &str| series.strip_prefix("ringmill_").is_some_and(|rest| rest.starts_with(start));
        self.samples().filter(|(series, _)| is_meant(series)).map(|(_, value)| value).reduce(|sum, it| sum + it)
    }
}

/// A request is counted after its response has left.
#[track_caller]
fn expect(node: &Node, query: &str, sums: &[(&str, usize)]) {
    persist("the metrics agree", || {
        let scrape = Scrape::of(node, query);
        let found = sums.iter().map(|(start, wanted)| (*start, scrape.sum(start), *wanted));
        let wrong: Vec<_> = found.filter(|(_, found, wanted)| *found != Some(*wanted as f64)).collect();
        if wrong.is_empty() { Ok(()) } else { Err(wrong) }
    });
}

fn names_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    words.filter(|word| word.starts_with("ringmill_") || word.starts_with("process_")).collect()
}

#[test]
fn the_counters_agree_with_what_was_sent() {
    ringmill_only!();
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, three) = (client.new_topic(4, &[("max.message.bytes", "1000")]), batch(&["a", "b", "c"]));
    for partition in 0..4 {
        (0..5).for_each(|index| assert_eq!(client.produce(&topic, partition, three.clone()), 3 * index));
        assert_eq!(client.fetch(&topic, partition, 0).len(), 5 * three.len());
    }
    assert_eq!(client.try_produce(&topic, 0, sized(2000)), Err(ErrorCode::MessageTooLarge));
    assert_eq!(client.try_fetch(&topic, 0, 99).err(), Some(ErrorCode::OffsetOutOfRange));

    let (bytes, name) = (20 * three.len(), &topic.name);
    let sums = [
        (r#"requests_total{api="Produce"}"#, 21),
        (r#"requests_total{api="Fetch"}"#, 5),
        (r#"request_duration_seconds_bucket{api="Produce",le="+Inf"}"#, 21),
        (r#"request_stage_duration_seconds_count{api="Produce",stage="append"}"#, 20),
        (r#"request_errors_total{api="Produce","#, 1),
        (r#"request_errors_total{api="Produce",code="MESSAGE_TOO_LARGE"}"#, 1),
        (r#"request_errors_total{api="Fetch",code="OFFSET_OUT_OF_RANGE"}"#, 1),
        ("produced_records_total", 60),
        ("produced_bytes_total", bytes),
        ("fetched_bytes_total", bytes),
        (&format!("topic_produced_records_total{{topic=\"{name}\"}}"), 60),
        (&format!("topic_produced_bytes_total{{topic=\"{name}\"}}"), bytes),
        (&format!("topic_fetched_bytes_total{{topic=\"{name}\"}}"), bytes),
        ("shard_partitions", 4),
        ("shard_leaders", 4),
        ("shard_connections", 1),
        ("cluster_partitions", 4),
        ("controller_active", 1),
    ];
    expect(&broker, "", &sums);

    client.delete_topic(&topic);
    expect(&broker, "", &[("shard_partitions", 0), ("cluster_partitions", 0), ("produced_bytes_total", bytes)]);
    assert_eq!(Scrape::of(&broker, "").sum("topic_"), None);
}

#[test]
fn bytes_are_counted_on_the_path_that_they_took() {
    ringmill_only!();
    for (append, send) in [("inline", "copy"), ("ring", "sendfile"), ("inline", "splice")] {
        let broker = Broker::start_with(&[("ringmill.append.path", append), ("ringmill.send.path", send)]);
        let mut client = broker.client();
        let (topic, large) = (client.new_topic(1, &[]), sized(100_000));
        client.produce(&topic, 0, large.clone());
        client.fetch(&topic, 0, 0);

        let (append, send) =
            (format!("append_bytes_total{{path=\"{append}\""), format!("send_bytes_total{{path=\"{send}\""));
        expect(&broker, "", &[&append, "append_bytes_total", &send, "send_bytes_total"].map(|it| (it, large.len())));
    }
}

#[test]
fn of_bytes_spread_over_four_shards_three_quarters_cross() {
    ringmill_only!();
    let broker = Broker::start();
    let mut client = broker.client();
    let (topic, one) = (client.new_topic(4, &[]), batch(&["a"]));
    client.call(&requests::produce(&topic, (0..4).map(|partition| (partition, one.clone()))));
    client.call(&requests::fetch(&topic, (0..4).map(|partition| (partition, Offset(0)))));

    let (local, crossing) = (r#"routed_bytes_total{route="local"}"#, r#"routed_bytes_total{route="crossing"}"#);
    expect(&broker, "", &[(local, 2 * one.len()), (crossing, 6 * one.len())]);
}

#[test]
fn a_long_poll_is_a_wait_and_no_latency() {
    ringmill_only!();
    let broker = Broker::start();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    client.call(&requests::fetch(&topic, [(0, Offset(0))]).with_max_wait_ms(500));

    expect(&broker, "", &[(r#"request_wait_duration_seconds_count{api="Fetch"}"#, 1)]);
    let scrape = Scrape::of(&broker, "");
    let sum = |metric: &str| scrape.sum(&format!("request_{metric}_seconds_sum{{api=\"Fetch\"")).unwrap();
    assert!(sum("wait_duration") > 0.0);
    assert!((sum("duration") - sum("stage_duration")).abs() < 1e-6);
}

#[test]
fn partitions_have_series_only_on_request_and_a_group_id_stays_in_its_label() {
    ringmill_only!();
    let broker = Broker::start_with(super::SETTINGS);
    let mut client = broker.client();
    let (topic, other) = (client.create_topic("orders", 2, &[]), client.create_topic("other", 1, &[]));
    let five = batch(&["a"; 5]);
    (0..2).for_each(|partition| assert_eq!(client.produce(&topic, partition, five.clone()), 0));
    let mut group = group_named(&broker, HOSTILE);
    group.commit(&topic, &[(0, 1), (1, 3)]);
    group.commit(&other, &[(0, 0)]);

    expect(&broker, "", &[(r#"group_lag{group="<script>\"'\n",topic="orders"}"#, 6)]);
    assert!(!Scrape::of(&broker, "").0.contains("partition=\""));
    let sums = [
        (r#"partition_end_offset{topic="orders",partition="1"}"#, 5),
        (r#"partition_size_bytes{topic="orders",partition="1"}"#, five.len()),
        (r#"partition_in_sync_replicas{topic="other",partition="0"}"#, 1),
        (r#"group_partition_lag{group="<script>\"'\n",topic="orders",partition="0"}"#, 4),
    ];
    expect(&broker, "?partitions=true", &sums);
    let one_topic = Scrape::of(&broker, "?partitions=true&topic=other");
    assert!(one_topic.0.contains(r#""other",partition="#) && !one_topic.0.contains(r#""orders",partition="#));
    assert_eq!(Scrape::of(&broker, "?partitions=true&topic=gone").sum("partition_"), None);
}

#[test]
fn the_manual_lists_exactly_the_metrics_that_there_are() {
    ringmill_only!();
    let scrape = Scrape::of(&Broker::start(), "?partitions=true");
    let exported = scrape.0.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let documented = DOCS.lines().filter(|line| line.starts_with("| `")).flat_map(names_in);
    assert_eq!(BTreeSet::from_iter(exported), BTreeSet::from_iter(documented));
}

#[test]
fn what_the_alerts_and_the_dashboard_use_is_there_from_the_start() {
    ringmill_only!();
    let broker = Broker::start();
    let used: BTreeSet<_> = [ALERTS, DASHBOARD].into_iter().flat_map(names_in).collect();
    persist("only the series of topics and groups are missing", || {
        let scrape = Scrape::of(&broker, "");
        let present = scrape.samples().flat_map(|(series, _)| series.split('{').next()).collect();
        let missing: Vec<_> = used.difference(&present).map(ToString::to_string).collect();
        if missing == ["ringmill_group_lag", "ringmill_topic_produced_bytes_total"] { Ok(()) } else { Err(missing) }
    });
}

#[test]
fn a_dedicated_controller_counts_a_brokers_death() {
    ringmill_only!();
    let mut cluster = Cluster::of_brokers(2, &[]);
    let (shared, _lonely) = (cluster.assigned_topic(&[&[2, 1]], &[]), cluster.assigned_topic(&[&[2]], &[]));
    cluster.wait_for_roles(&shared, 2, &[1, 2]);
    cluster.kill(&[2]);

    let state =
        [("cluster_brokers_down", 1), ("cluster_under_replicated_partitions", 1), ("cluster_offline_partitions", 1)];
    for (id, is_controller) in [(1, 0), (Cluster::CONTROLLER, 1)] {
        expect(&cluster[id], "", &state);
        expect(&cluster[id], "", &[("controller_active", is_controller), ("leader_elections_total", is_controller)]);
    }
    assert_eq!(Scrape::of(&cluster[Cluster::CONTROLLER], "?partitions=true").sum("shard_"), None);
    assert_eq!(cluster[Cluster::CONTROLLER].http_status("/api/groups"), 404);
}
