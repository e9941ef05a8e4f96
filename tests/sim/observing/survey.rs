//! What an observer learns of groups, elections and logs, and what it does about threads and brokers that are silent.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::{text, topic_name};
use ringmill_observe::EventKind;
use ringmill_rt::ShardId;
use ringmill_shard::{Changes, GroupScope, GroupsReport, ReplicaRole, TraceReport};
use ringmill_wire::batch::BatchBuilder;
use ringmill_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use ringmill_wire::messages::{GroupId, OffsetCommitRequest};
use ringmill_wire::{BrokerId, Offset, PartitionId};

use crate::harness::{
    Broker, Cluster, ClusterClient, DATA_DIR, Death, KIB, NodePlan, Roles, Target, batch, checked, millis, scenario,
    secs,
};

const ONE: BrokerId = BrokerId(1);
const TWO: BrokerId = BrokerId(2);
const THREE: BrokerId = BrokerId(3);

/// Commits `offset` in each of a topic's first partitions.
async fn commit(client: &mut ClusterClient, group: &str, topic: &Topic, partitions: i32, offset: i64) {
    let at = |index| OffsetCommitRequestPartition::default().with_partition_index(index).with_committed_offset(offset);
    let topic = OffsetCommitRequestTopic::default().with_name(topic_name(&topic.name));
    let request = OffsetCommitRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_generation_id_or_member_epoch(-1)
        .with_topics(vec![topic.with_partitions((0..partitions).map(at).collect())]);
    let committed = client.retry(Target::Coordinator(group), async |client| {
        checked(client.call_at(9, &request).await?.topics[0].partitions[0].error_code)
    });
    committed.await.unwrap();
}

/// Broker N alone holds partition N - 1, with N + 1 records. The group `readers` has read one of each.
async fn lagging_readers(cluster: &Cluster) -> Topic {
    let mut client = cluster.client();
    let topic = client.create_assigned("orders", &[&[1], &[2], &[3]], &[]).await;
    for partition in 0..3 {
        for _ in 0..partition + 2 {
            client.produce(&topic, partition, batch("a")).await.unwrap();
        }
    }
    commit(&mut client, "readers", &topic, 3, 1).await;
    topic
}

/// Asks until there are groups, and every broker has answered.
async fn whole_groups(cluster: &Cluster, broker: &Broker, scope: GroupScope) -> GroupsReport {
    let asking = async {
        loop {
            let report = broker.observer().groups(scope.clone()).await.unwrap();
            if report.unreachable.is_empty() && !report.groups.is_empty() {
                return report;
            }
            cluster.world.sleep(millis(10)).await;
        }
    };
    cluster.world.within(secs(30), "a whole report", asking).await
}

fn lags(report: &GroupsReport) -> Vec<Option<u64>> {
    report.groups[0].offsets.iter().map(|offset| offset.lag()).collect()
}

fn details(trace: &TraceReport, kind: EventKind) -> Vec<&str> {
    trace.events.iter().filter(|event| event.kind == kind).map(|event| event.detail.as_str()).collect()
}

/// Elections, unclean ones, shrinks and expands.
fn of_partitions(changes: Changes) -> [u64; 4] {
    [changes.elections, changes.unclean_elections, changes.isr_shrinks, changes.isr_expands]
}

async fn until_everywhere(cluster: &Cluster) {
    let is_current = |node: &Broker| !node.is_running() || cluster.image_at(node.id) == cluster.image();
    cluster.world.until("every node has the metadata", || cluster.nodes().all(is_current)).await;
}

#[test]
fn every_broker_shows_a_groups_lag_and_only_its_coordinator_counts_it() {
    scenario(4, async |world| {
        let cluster = Cluster::combined(&world, 3, &[]).await;
        lagging_readers(&cluster).await;
        let coordinator = cluster.client().try_coordinator("readers").await.unwrap();

        for broker in cluster.brokers() {
            let all = whole_groups(&cluster, broker, GroupScope::Cluster).await;
            let [group] = &all.groups[..] else { panic!("{all:?}") };
            assert_eq!((&*group.id, &*group.protocol, &*group.state), ("readers", "classic", "Empty"));
            assert_eq!((group.coordinator, group.members, group.lag()), (coordinator, 0, Some(6)));
            assert_eq!(lags(&all), [Some(1), Some(2), Some(3)]);

            let groups = async |scope| broker.observer().groups(scope).await.unwrap().groups;
            assert_eq!(groups(GroupScope::Group("readers".into())).await, all.groups);
            assert_eq!(groups(GroupScope::Group("read".into())).await, []);
            assert_eq!(groups(GroupScope::Node).await.len(), usize::from(broker.id == coordinator));
        }
    });
}

#[test]
fn a_silent_broker_is_named_and_a_dead_ones_lag_is_unknown() {
    scenario(4, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 1, &["broker.session.timeout.ms=10000"]).await;
        let topic = lagging_readers(&cluster).await;
        let coordinator = cluster.client().try_coordinator("readers").await.unwrap();
        let (asker, victim) = (cluster.node(coordinator), cluster.node(BrokerId(coordinator.0 % 3 + 1)));
        whole_groups(&cluster, asker, GroupScope::Cluster).await;
        let expected = [1, 2, 3].map(|id| Some(id).filter(|id| *id != victim.id.0 as u64));

        victim.machine.pause();
        let report = world.within(secs(3), "the report", asker.observer().groups(GroupScope::Cluster)).await.unwrap();
        assert_eq!((&report.unreachable[..], lags(&report)), (&[victim.id][..], expected.to_vec()));

        victim.machine.resume();
        victim.kill(Death::Crash);
        cluster.until("it leads no more", &topic, victim.id.0 - 1, |it| it.leader == BrokerId::NONE).await;
        assert_eq!(lags(&whole_groups(&cluster, asker, GroupScope::Cluster).await), expected);
    });
}

#[test]
fn groups_that_fill_several_pages_come_whole_and_in_order() {
    scenario(1, async |world| {
        let cluster = Cluster::combined(&world, 2, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_topic("orders", 100, 1, &[]).await;
        let ids: Vec<_> = (0..200).map(|number| format!("group-{number:03}")).collect();
        for (id, offset) in ids.iter().zip(0..) {
            commit(&mut client, id, &topic, 100, offset).await;
        }

        let report = whole_groups(&cluster, cluster.node(ONE), GroupScope::Cluster).await;
        assert!(report.groups.iter().map(|group| &group.id).eq(&ids));
        for (group, offset) in report.groups.iter().zip(0..) {
            let found = group.offsets.iter().map(|it| (it.partition, it.committed, it.end));
            assert!(found.eq((0..100).map(|index| (index, Offset(offset), Some(Offset(0))))), "{group:?}");
        }
    });
}

#[test]
fn each_election_and_isr_change_is_decided_once_and_is_no_news_to_a_node_that_starts() {
    scenario(4, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 3, &["auto.leader.rebalance.enable=false"]).await;
        let topic = cluster.client().create_assigned("orders", &[&[1, 2, 3], &[1, 2, 3], &[2, 1, 3]], &[]).await;
        cluster.node(ONE).kill(Death::Crash);
        for index in 0..3 {
            cluster.until("broker 1 is out", &topic, index, |it| !it.isr.contains(&ONE)).await;
        }
        cluster.node(ONE).start().await;
        for index in 0..3 {
            cluster.until_in_sync(&topic, index).await;
        }
        until_everywhere(&cluster).await;

        let mut decided = [0; 4];
        for node in cluster.nodes() {
            let report = node.observer().cluster().await.unwrap();
            let expected = if node.id == ONE { [0, 0, 0, 3] } else { [2, 0, 3, 3] };
            assert_eq!(of_partitions(report.seen), expected, "node {}", node.id);
            decided.iter_mut().zip(of_partitions(report.decided)).for_each(|(sum, own)| *sum += own);
        }
        assert_eq!(decided, [2, 0, 3, 3]);
        let trace = cluster.node(THREE).observer().controller_trace().await.unwrap();
        assert!(details(&trace, EventKind::Election).contains(&"broker 2 leads orders-0, and 1 more"), "{trace:?}");
        assert!(details(&trace, EventKind::IsrChange).contains(&"broker 1 left the ISR of orders-0, and 2 more"));
    });
}

#[test]
fn a_leader_from_outside_the_isr_counts_as_unclean() {
    scenario(2, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &["unclean.leader.election.enable=true"]).await;
        let topic = cluster.client().create_assigned("orders", &[&[1, 2]], &[]).await;
        cluster.node(TWO).kill(Death::Crash);
        cluster.until("broker 2 is out", &topic, 0, |it| it.isr == [ONE]).await;
        cluster.node(ONE).kill(Death::Crash);
        cluster.until("nobody leads", &topic, 0, |it| it.leader == BrokerId::NONE).await;
        cluster.node(TWO).start().await;
        cluster.until("broker 2 leads", &topic, 0, |it| it.leader == TWO).await;

        let decided = cluster.node(THREE).observer().cluster().await.unwrap().decided;
        assert_eq!((decided.elections, decided.unclean_elections), (1, 1));
    });
}

#[test]
fn a_lone_replica_that_leads_again_after_a_crash_is_no_unclean_election() {
    scenario(2, async |world| {
        let cluster = Cluster::dedicated(&world, 1, 1, &[]).await;
        let topic = cluster.client().create_assigned("orders", &[&[1]], &[]).await;
        cluster.node(ONE).kill(Death::Crash);
        cluster.until("nobody leads", &topic, 0, |it| it.leader == BrokerId::NONE).await;
        cluster.node(ONE).start().await;
        cluster.until("broker 1 leads", &topic, 0, |it| it.leader == ONE).await;

        let decided = cluster.node(TWO).observer().cluster().await.unwrap().decided;
        assert_eq!((decided.elections, decided.unclean_elections), (1, 0));
    });
}

#[test]
fn a_new_controller_counts_its_own_election_and_the_others_see_it() {
    scenario(4, async |world| {
        let cluster = Cluster::dedicated(&world, 1, 3, &[]).await;
        let report = async |id| cluster.node(id).observer().cluster().await.unwrap();
        let before = report(ONE).await;
        cluster.node(before.controller.unwrap()).kill(Death::Crash);
        cluster.client().create_topic("orders", 1, 1, &[]).await;

        let after = report(ONE).await;
        let heir = after.controller.unwrap();
        assert_eq!(after.seen.controller_elections, before.seen.controller_elections + 1);
        assert_eq!((after.decided.controller_elections, report(heir).await.decided.controller_elections), (0, 1));
        let trace = cluster.node(heir).observer().controller_trace().await.unwrap();
        assert!(details(&trace, EventKind::Election).contains(&&*format!("node {heir} is the controller")));
        assert!(details(&trace, EventKind::Flush).contains(&"metadata log"));
    });
}

#[test]
fn rolls_flushes_and_compactions_are_recorded_with_their_partition() {
    scenario(2, async |world| {
        let cluster = Cluster::stopped(&world, &[NodePlan::new(Roles::Combined, 1)], &["log.cleaner.backoff.ms=100"]);
        cluster.start().await;
        let mut client = cluster.client();
        let configs = [("cleanup.policy", "compact"), ("segment.bytes", "1048576"), ("flush.messages", "1")];
        let topic = client.create_topic("orders", 1, 1, &configs).await;
        for _ in 0..3 {
            let value = vec![b'x'; 600 * KIB];
            let batch = BatchBuilder::default().push(1_600_000_000_000, Some(b"key"), Some(&value)).finish();
            client.produce(&topic, 0, batch.freeze()).await.unwrap();
        }

        let observer = cluster.node(ONE).observer();
        let count = async |kind| observer.shard(ShardId(0)).await.unwrap().counters.events(kind).count();
        let compacted = async {
            while count(EventKind::Compaction).await == 0 {
                world.sleep(millis(100)).await;
            }
        };
        world.within(secs(120), "a compaction", compacted).await;
        assert_eq!(count(EventKind::Roll).await, 2);
        assert!(count(EventKind::Flush).await >= 3);
        let trace = observer.trace(ShardId(0)).await.unwrap();
        for kind in [EventKind::Roll, EventKind::Flush, EventKind::Compaction] {
            assert_eq!(details(&trace, kind).first(), Some(&"orders-0"), "{kind:?}");
        }
    });
}

#[test]
fn a_shard_counts_its_replicas_and_leaders_as_they_come_and_go() {
    scenario(4, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let (mut client, observer) = (cluster.client(), cluster.node(ONE).observer());
        let topic = client.create_assigned("orders", &[&[1, 2], &[2, 1], &[2, 1]], &[]).await;
        for partition in 0..3 {
            client.produce(&topic, partition, batch("a")).await.unwrap();
        }
        let totals = async || {
            let mut sum = (0, 0, 0);
            for shard in (0..observer.shard_count()).map(ShardId) {
                let report = observer.shard(shard).await.unwrap();
                sum = (sum.0 + report.replicas, sum.1 + report.leaders, sum.2 + report.traffic.records_in);
            }
            sum
        };
        assert_eq!(totals().await, (3, 1, 1));

        let id = PartitionId { topic: topic.id, index: 0 };
        let owner = ShardId(cluster.partition(&topic, 0).slot.shard(observer.shard_count()));
        let chosen = observer.replicas(owner, Some(vec![PartitionId { index: 7, ..id }, id])).await.unwrap();
        let [replica] = &chosen[..] else { panic!("{chosen:?}") };
        assert_eq!((replica.role, replica.high_watermark), (ReplicaRole::Leader, Offset(1)));
        assert_eq!(observer.replicas(owner, None).await.unwrap().first(), Some(replica));

        client.delete_topic(&topic).await;
        let emptied = async {
            while totals().await != (0, 0, 1) {
                world.sleep(millis(10)).await;
            }
        };
        world.within(secs(30), "the deletion", emptied).await;
    });
}

#[test]
fn a_stalled_shard_holds_up_no_other_and_a_stopped_node_answers_none() {
    scenario(2, async |world| {
        let broker = world.broker(2, &[]).await;
        let observer = broker.observer();
        broker.machine.pause_thread("shard-1");
        for _ in 0..100 {
            assert!(world.rt.timeout(millis(1), observer.shard(ShardId(1))).await.is_none());
        }
        assert_eq!(observer.shard(ShardId(0)).await.unwrap().id, ShardId(0));
        broker.machine.resume_thread("shard-1");
        assert!(observer.shard(ShardId(1)).await.unwrap().counters.events(EventKind::Stall).count() > 0);
        assert!(observer.shard(ShardId(2)).await.is_none());

        broker.stop().await.unwrap();
        assert!(observer.shard(ShardId(0)).await.is_none() && observer.cluster().await.is_none());
    });
}

#[test]
fn a_dedicated_controller_shows_the_cluster_and_its_disk() {
    scenario(2, async |world| {
        let cluster = Cluster::dedicated(&world, 1, 1, &[]).await;
        let observer = cluster.node(TWO).observer();
        cluster.node(TWO).machine.set_disk_capacity(Some(1 << 30));
        let report = observer.cluster().await.unwrap();

        assert_eq!((observer.shard_count(), report.controller, report.image.brokers().len()), (0, Some(TWO), 1));
        let [disk] = &report.disks[..] else { panic!("{:?}", report.disks) };
        assert_eq!((disk.path.to_str(), disk.is_online), (Some(DATA_DIR), true));
        assert_eq!(disk.space.map(|space| space.total_bytes), Some(1 << 30));
        assert_eq!(observer.groups(GroupScope::Node).await, Some(GroupsReport::default()));
    });
}

#[test]
fn a_shard_counts_what_it_sends_of_a_topic_that_it_holds_no_part_of() {
    scenario(1, async |world| {
        let broker = world.broker(2, &[]).await;
        let mut client = broker.connect_to_shard(1).await;
        let topic = client.create_topic("orders", 1, 1, &[]).await.unwrap();
        client.produce(&topic, 0, batch("a")).await.unwrap();
        client.fetch(&topic, 0, Offset(0)).await.unwrap();

        let report = broker.observer().shard(ShardId(1)).await.unwrap();
        assert_eq!((report.replicas, report.topics.len()), (0, 1));
        assert_eq!(report.traffic.bytes_out, batch("a").len() as u64);
    });
}
