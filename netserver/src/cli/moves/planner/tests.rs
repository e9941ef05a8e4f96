use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use super::*;

const RACKS: [&str; 4] = ["a", "b", "c", "d"];

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    /// Distinct ids from 1 to `brokers`.
    fn replicas(&mut self, count: usize, brokers: usize) -> Vec<i32> {
        let mut ids = Vec::from_iter(1..=brokers as i32);
        (0..count).map(|_| ids.swap_remove(self.below(ids.len()))).collect()
    }

    /// Brokers of all kinds, and partitions that crowd on the first of them.
    fn cluster(
        &mut self,
        most_brokers: usize,
        most_partitions: usize,
    ) -> (Vec<Broker<'static>>, Vec<Partition<'static>>) {
        let (count, racks) = (2 + self.below(most_brokers - 1), self.below(RACKS.len() + 1));
        let mut brokers = open(count as i32);
        for broker in &mut brokers {
            broker.rack = (racks > 0).then(|| RACKS[self.below(racks)]);
            broker.role = if self.below(6) == 0 { Role::Leaving } else { Role::Open };
        }
        let (used, resizes) = (1 + self.below(count), self.below(3) == 0);
        let partition = |_| {
            let size = 1 + self.below(used.min(3));
            let wanted_replicas = if resizes { 1 + self.below(3) } else { size };
            Partition { wanted_replicas, ..partition("topic", &self.replicas(size, used)) }
        };
        (brokers, (0..most_partitions).map(partition).collect())
    }
}

fn open(count: i32) -> Vec<Broker<'static>> {
    (1..=count).map(|id| Broker { id, rack: None, role: Role::Open }).collect()
}

fn partition<'a>(topic: &'a str, replicas: &[i32]) -> Partition<'a> {
    Partition { topic, replicas: replicas.to_vec(), wanted_replicas: replicas.len(), is_frozen: false }
}

fn striped(topic: &str, count: i32, size: i32, brokers: i32) -> Vec<Partition<'_>> {
    let replicas = |first: i32| Vec::from_iter((first..first + size).map(|id| 1 + id % brokers));
    (0..count).map(|first| partition(topic, &replicas(first))).collect()
}

fn counts<'a>(ids: impl IntoIterator<Item = &'a i32>) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    ids.into_iter().for_each(|id| *counts.entry(id).or_insert(0) += 1);
    counts.into_values().collect()
}

fn copies(partitions: &[Partition], lists: &[Vec<i32>]) -> usize {
    partitions.iter().zip(lists).map(|(old, new)| new.iter().filter(|id| !old.replicas.contains(id)).count()).sum()
}

fn spread<'a>(brokers: &[Broker], ids: impl IntoIterator<Item = &'a i32>) -> usize {
    ids.into_iter().map(|id| brokers[*id as usize - 1].rack).collect::<BTreeSet<_>>().len()
}

fn open_ids(brokers: &[Broker]) -> Vec<i32> {
    brokers.iter().filter(|broker| broker.role == Role::Open).map(|broker| broker.id).collect()
}

/// The least unevenness, and then the least cost, of every way to take one option for each partition.
fn best(options: &[Vec<(Vec<i32>, usize)>]) -> (usize, usize) {
    let mut cheapest = BTreeMap::from([([0usize; 8], 0)]);
    for options in options {
        for (loads, cost) in std::mem::take(&mut cheapest) {
            for (ids, price) in options {
                let mut loads = loads;
                ids.iter().for_each(|id| loads[*id as usize] += 1);
                let known = cheapest.entry(loads).or_insert(usize::MAX);
                *known = (cost + price).min(*known);
            }
        }
    }
    cheapest.into_iter().map(|(loads, cost)| (unevenness(&loads), cost)).min().unwrap()
}

fn unevenness(loads: &[usize]) -> usize {
    loads.iter().map(|load| load * load).sum()
}

#[test]
fn no_assignment_is_more_even_and_none_as_even_takes_fewer_moves() {
    let mut planned = 0;
    for seed in 0..600 {
        let (brokers, partitions) = Dice(seed).cluster(5, 6);
        let Ok(lists) = plan(&brokers, &partitions, Effort::Full) else { continue };
        planned += 1;
        let ids = open_ids(&brokers);
        let subset =
            |bits: usize| Vec::from_iter((0..ids.len()).filter(|bit| bits >> bit & 1 == 1).map(|bit| ids[bit]));
        let replica_options = partitions.iter().zip(&lists).map(|(old, new)| {
            let is_fit = |set: &Vec<i32>| set.len() == new.len() && spread(&brokers, set) >= spread(&brokers, new);
            let price = |set: &[i32]| set.iter().filter(|id| !old.replicas.contains(id)).count();
            (0..1 << ids.len()).map(subset).filter(is_fit).map(|set| (set.clone(), price(&set))).collect()
        });
        let found = (unevenness(&counts(lists.iter().flatten())), copies(&partitions, &lists));
        assert_eq!(found, best(&Vec::from_iter(replica_options)), "seed {seed}");

        let pairs = || partitions.iter().zip(&lists);
        let leader_options =
            pairs().map(|(old, new)| new.iter().map(|id| (vec![*id], usize::from(*id != old.replicas[0]))).collect());
        let changes = pairs().filter(|(old, new)| old.replicas[0] != new[0]).count();
        let found = (unevenness(&counts(lists.iter().map(|list| &list[0]))), changes);
        assert_eq!(found, best(&Vec::from_iter(leader_options)), "seed {seed}");
    }
    assert!(planned > 300, "only {planned} clusters had enough brokers");
}

#[test]
fn a_plan_keeps_every_rule_and_leaves_nothing_for_the_next() {
    for (seed, effort) in (0..300).zip([Effort::Full, Effort::Full, Effort::Free].into_iter().cycle()) {
        let (brokers, partitions) = Dice(seed).cluster(12, 80);
        let ids = open_ids(&brokers);
        let Ok(lists) = plan(&brokers, &partitions, effort) else {
            assert!(partitions.iter().any(|partition| partition.wanted_replicas > ids.len()), "seed {seed}");
            continue;
        };
        for (old, new) in partitions.iter().zip(&lists) {
            assert_eq!(counts(new), vec![1; old.wanted_replicas], "seed {seed}");
            assert!(new.iter().all(|id| ids.contains(id)), "seed {seed}");
            let due = spread(&brokers, &old.replicas).min(spread(&brokers, &ids)).min(new.len());
            assert!(spread(&brokers, new) >= due, "seed {seed}");
        }
        if effort == Effort::Full && spread(&brokers, &ids) == 1 {
            let loads = counts(lists.iter().flatten());
            assert_eq!(loads.len(), ids.len(), "seed {seed}");
            assert!(loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1, "seed {seed}");
        }
        let after = Vec::from_iter(lists.iter().map(|list| partition("topic", list)));
        assert_eq!(plan(&brokers, &after, effort).unwrap(), lists, "seed {seed}");
    }
}

#[test]
fn a_new_broker_gets_its_share_of_every_topic() {
    let partitions = [striped("a", 24, 3, 3), striped("b", 24, 3, 3), striped("c", 48, 3, 3)].concat();
    let lists = plan(&open(4), &partitions, Effort::Full).unwrap();

    assert_eq!(copies(&partitions, &lists), 72);
    assert_eq!(counts(lists.iter().map(|list| &list[0])), [24; 4]);
    let shares = [0..24, 24..48, 48..96].map(|topic| lists[topic].iter().filter(|list| list.contains(&4)).count());
    assert_eq!(shares, [18, 18, 36]);
}

#[test]
fn leaders_are_evened_out_with_no_copy() {
    let partitions = vec![partition("topic", &[1, 2, 3]); 3];
    let mut lists = plan(&open(3), &partitions, Effort::Full).unwrap();
    lists.sort();
    assert_eq!(lists, [[1, 2, 3], [2, 1, 3], [3, 1, 2]]);
}

#[test]
fn a_drain_touches_only_the_partitions_of_its_broker() {
    let mut brokers = open(5);
    brokers[0].role = Role::Leaving;
    let partitions = [vec![partition("a", &[2, 3]); 9], vec![partition("b", &[1, 2]); 4]].concat();
    let lists = plan(&brokers, &partitions, Effort::Free).unwrap();

    assert_eq!(lists[..9], [[2, 3]; 9]);
    assert_eq!(counts(lists[9..].iter().flatten()), [4, 2, 2]);
}

#[test]
fn a_broker_that_is_down_and_a_frozen_partition_stay_as_they_are() {
    let mut brokers = open(4);
    brokers[0].role = Role::Closed;
    let mut partitions = vec![partition("topic", &[1, 2]); 6];
    partitions[..4].iter_mut().for_each(|partition| partition.is_frozen = true);
    let mut lists = plan(&brokers, &partitions, Effort::Full).unwrap();

    lists[4..].sort();
    assert_eq!(lists, [[1, 2], [1, 2], [1, 2], [1, 2], [1, 3], [1, 4]]);
}

#[test]
fn more_replicas_go_to_new_racks_and_fewer_drop_the_dead_first() {
    let mut brokers = open(5);
    brokers.iter_mut().zip(["a", "a", "a", "b", "c"]).for_each(|(broker, rack)| broker.rack = Some(rack));
    let raised = [Partition { wanted_replicas: 3, ..partition("topic", &[1]) }];
    assert_eq!(plan(&brokers, &raised, Effort::Full).unwrap(), [[1, 4, 5]]);

    brokers[0].role = Role::Closed;
    let lowered = [Partition { wanted_replicas: 2, ..partition("topic", &[1, 4, 5]) }];
    assert_eq!(plan(&brokers, &lowered, Effort::Full).unwrap(), [[4, 5]]);
}

#[test]
fn too_few_brokers_are_counted() {
    let mut brokers = open(3);
    brokers[2].role = Role::Leaving;
    let partitions = [partition("a", &[3, 1]), partition("b", &[1, 2, 3])];
    assert_eq!(plan(&brokers, &partitions, Effort::Free), Err(TooFewBrokers { partition: 1, available: 2 }));
}

#[test]
fn a_hundred_thousand_partitions_are_planned() {
    let mut brokers = open(12);
    brokers.iter_mut().for_each(|broker| broker.rack = Some(RACKS[broker.id as usize % 3]));
    let partitions = striped("topic", 100_000, 3, 9);
    let lists = plan(&brokers, &partitions, Effort::Full).unwrap();

    assert_eq!(counts(lists.iter().flatten()), [25_000; 12]);
    assert_eq!(copies(&partitions, &lists), 75_000);
}

#[test]
fn the_work_grows_no_faster_than_the_items() {
    // Few items may go to the last brokers, so routes keep running dry.
    let questions = |count: usize| {
        let item =
            |number: usize| Item { home: Places::from_slice(&[number % 2]), held: Places::from_slice(&[number % 2]) };
        let (mut items, mut loads) = (Vec::from_iter((0..count).map(item)), vec![0; 8]);
        loads[..2].fill(count / 2);
        let asked = Cell::new(0);
        level(&mut items, &mut loads, Effort::Full, |item, _, _, to| {
            asked.set(asked.get() + 1);
            to <= 1 + item % 11
        });
        assert_eq!(loads, [count / 8; 8]);
        asked.get()
    };
    assert!(questions(16_000) < 20 * questions(1_000));
}

#[test]
fn fewer_replicas_keep_the_preferred_leaders_where_those_are_even() {
    let mut partitions = [vec![partition("topic", &[2, 1]); 2], vec![partition("topic", &[1, 2]); 2]].concat();
    partitions.iter_mut().for_each(|partition| partition.wanted_replicas = 1);
    assert_eq!(plan(&open(2), &partitions, Effort::Full).unwrap(), [[2], [2], [1], [1]]);
}
