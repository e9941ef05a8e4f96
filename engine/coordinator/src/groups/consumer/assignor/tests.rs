use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringmill_wire::Uuid;

use super::*;

type Targets = Vec<BTreeSet<PartitionId>>;

fn topic(number: usize) -> TopicId {
    TopicId(Uuid::from_u128(number as u128))
}

/// Topic `n` has `sizes[n]` partitions, and each member subscribes to the topics that it lists.
fn assign(assignor: Assignor, sizes: &[i32], members: &[BTreeSet<usize>], previous: &Targets) -> Targets {
    let subscription = |topics: &BTreeSet<usize>| topics.iter().map(|&n| (topic(n), sizes[n])).collect();
    let spec = Spec {
        subscriptions: members.iter().map(subscription).collect(),
        members: (0..members.len()).map(|n| MemberSpec { subscription: n, previous: previous.get(n) }).collect(),
    };
    spec.assign(assignor)
}

fn assert_each_partition_has_one_subscriber(sizes: &[i32], members: &[BTreeSet<usize>], targets: &Targets) {
    let mut expected = 0;
    for (n, &size) in sizes.iter().enumerate().filter(|(n, _)| members.iter().any(|topics| topics.contains(n))) {
        expected += size as usize;
        for partition in (0..size).map(|index| PartitionId { topic: topic(n), index }) {
            assert!(
                members.iter().zip(targets).any(|(topics, target)| topics.contains(&n) && target.contains(&partition))
            );
        }
    }
    assert_eq!(targets.iter().map(BTreeSet::len).sum::<usize>(), expected);
}

fn subscriptions() -> impl Strategy<Value = Vec<BTreeSet<usize>>> {
    vec(btree_set(0..5usize, 0..=4), 1..9)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(848), failure_persistence: None, ..Default::default() })]

    #[test]
    fn uniform_is_complete_balanced_and_then_at_rest(
        old_sizes in vec(1..30, 5), sizes in vec(1..30, 5), old in subscriptions(), members in subscriptions(),
    ) {
        let mut previous = assign(Assignor::Uniform, &old_sizes, &old, &Vec::new());
        previous.push(previous[0].clone());
        let targets = assign(Assignor::Uniform, &sizes, &members, &previous);
        assert_each_partition_has_one_subscriber(&sizes, &members, &targets);
        for (topics, light) in members.iter().zip(&targets) {
            for heavy in targets.iter().filter(|heavy| heavy.len() > light.len() + 1) {
                prop_assert!(!heavy.iter().any(|partition| topics.iter().any(|&n| topic(n) == partition.topic)));
            }
        }
        prop_assert_eq!(&assign(Assignor::Uniform, &sizes, &members, &targets), &targets);
    }

    #[test]
    fn uniform_moves_only_what_a_joiner_needs_or_a_leaver_had(sizes in vec(1..30, 3), count in 1..12usize) {
        let members = vec![BTreeSet::from([0, 1, 2]); count + 1];
        let before = assign(Assignor::Uniform, &sizes, &members[..count], &Vec::new());
        let joined = assign(Assignor::Uniform, &sizes, &members, &before);
        prop_assert!(before.iter().zip(&joined).all(|(before, after)| after.is_subset(before)));
        prop_assert_eq!(joined[count].len(), sizes.iter().sum::<i32>() as usize / (count + 1));

        let left = assign(Assignor::Uniform, &sizes, &members[1..], &joined[1..].to_vec());
        prop_assert!(joined[1..].iter().zip(&left).all(|(before, after)| before.is_subset(after)));
    }

    #[test]
    fn range_is_complete_whatever_the_subscriptions(sizes in vec(1..30, 5), members in subscriptions()) {
        assert_each_partition_has_one_subscriber(&sizes, &members, &assign(Assignor::Range, &sizes, &members, &Vec::new()));
    }
}

#[test]
fn range_gives_a_member_the_same_run_of_equal_topics() {
    let targets = assign(Assignor::Range, &[5, 5], &vec![BTreeSet::from([0, 1]); 3], &Vec::new());
    let indexes: Vec<Vec<i32>> = targets.iter().map(|target| target.iter().map(|id| id.index).collect()).collect();
    assert_eq!(indexes, [vec![0, 1, 0, 1], vec![2, 3, 2, 3], vec![4, 4]]);
}

#[test]
fn twenty_thousand_members_share_as_many_topics() {
    let spec = Spec {
        subscriptions: vec![(0..20_000).map(|n| (topic(n), 3)).collect()],
        members: (0..20_000).map(|_| MemberSpec { subscription: 0, previous: None }).collect(),
    };
    assert!(spec.assign(Assignor::Uniform).iter().all(|target| target.len() == 3));
    assert_eq!(spec.assign(Assignor::Range)[2].len(), 20_000);
}
