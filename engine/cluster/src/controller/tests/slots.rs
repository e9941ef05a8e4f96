use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Whether, for every shard count up to 16, no shard has two partitions more than another.
fn is_even<'a>(topics: impl IntoIterator<Item = &'a Topic>) -> bool {
    let slots: Vec<_> = topics.into_iter().flat_map(Topic::partitions).map(|(_, partition)| partition.slot).collect();
    (1..=16).all(|shards| {
        let mut loads = vec![0; shards];
        slots.iter().for_each(|slot| loads[slot.shard(shards)] += 1);
        loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1
    })
}

#[test]
fn topics_of_any_size_add_up_evenly() {
    let mut cluster = Cluster::of(1);
    for (n, partitions) in [1, 1, 3, 50, 1, 7, 2, 2].into_iter().enumerate() {
        cluster.create(topic(&format!("t{n}"), partitions)).unwrap();
        assert!(is_even(cluster.committed.topics()));
    }
}

#[test]
fn new_topics_even_out_what_deletions_left() {
    let mut cluster = Cluster::of(1);
    cluster.create_all((0..40).map(|n| topic(&format!("old{n}"), 1)).collect(), false);
    cluster.delete((0..40).step_by(2).map(|n| by_name(&format!("old{n}"))).collect());
    cluster.restart_controller(SETTINGS);
    assert!(!is_even(cluster.committed.topics()));

    cluster.create(topic("wide", 8)).unwrap();
    cluster.create_all((0..20).map(|n| topic(&format!("new{n}"), 1)).collect(), false);
    assert!(is_even([cluster.topic("wide")]));
    assert!(is_even(cluster.committed.topics()));
}

#[test]
fn short_lived_topics_do_not_push_the_others_onto_one_shard() {
    let mut cluster = Cluster::of(1);
    for n in 0..20 {
        cluster.create_all(vec![topic("scratch", 1), topic(&format!("t{n}"), 1)], false);
        cluster.delete(vec![by_name("scratch")]);
    }
    assert!(is_even(cluster.committed.topics()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_history_leaves_each_topic_even_and_the_controller_as_a_replay_would(
        brokers in 1..4,
        steps in prop::collection::vec((0..3, "[a-h]", 1..12), 0..40),
    ) {
        let mut cluster = Cluster::of(brokers);
        for (step, name, count) in steps {
            match step {
                0 => drop(cluster.create(topic(&name, count))),
                1 => drop(cluster.grow(to(&name, count))),
                _ => drop(cluster.delete(vec![by_name(&name)])),
            }
        }
        prop_assert!(cluster.committed.topics().all(|topic| is_even([topic])));
        let replayed = Controller::new(SETTINGS, cluster.committed.clone());
        prop_assert_eq!(replayed.image, cluster.controller.image);
        prop_assert_eq!(replayed.holdings, cluster.controller.holdings);
        prop_assert_eq!(replayed.slots, cluster.controller.slots);
        prop_assert_eq!(replayed.topics_by_collision_key, cluster.controller.topics_by_collision_key);
    }
}
