//! Spreads new partitions over racks, brokers and shards.
//!
//! The aims, from the strongest: a partition's replicas are in different racks; the topic's leaders and replicas are
//! even over the brokers; so are the cluster's; and a dead broker's leaderships pass to many others, not to one.

use std::collections::{BTreeMap, VecDeque};

use ringmill_wire::BrokerId;

use super::holdings::{Counts, Holding, Holdings};
use super::placement::Placement;
use crate::{Broker, Slot, Topic};

/// How many of a leader's partitions are weighed for each slot.
const SLOT_CHOICES: usize = 16;

/// A broker that may be chosen. Below, each is known by its place among them.
struct Candidate<'a> {
    id: BrokerId,
    /// The place of the first candidate in its rack. Brokers without a rack count as sharing one.
    rack: usize,
    /// Its share of the cluster, before these partitions.
    holding: &'a Holding,
    /// Its share of the topic, these partitions included.
    led: usize,
    replicas: usize,
}

/// Chooses the replicas of one topic's new partitions.
pub(super) struct Spread<'a> {
    candidates: Vec<Candidate<'a>>,
    /// How often each leader has been given each follower.
    pairs: Counts<(usize, usize)>,
}

impl<'a> Spread<'a> {
    /// Prepares to choose among `brokers`, for a topic that is new or that grows.
    pub(super) fn new(brokers: &[&Broker], holdings: &'a Holdings, topic: Option<&Topic>) -> Self {
        let (mut led, mut replicas, mut racks) = (Counts::default(), Counts::default(), BTreeMap::new());
        for (_, partition) in topic.into_iter().flat_map(Topic::partitions) {
            led.add(partition.replicas[0]);
            partition.replicas.iter().for_each(|replica| replicas.add(*replica));
        }
        let candidates = brokers.iter().enumerate().map(|(place, broker)| Candidate {
            id: broker.id,
            rack: *racks.entry(&broker.rack).or_insert(place),
            holding: holdings.of(broker.id),
            led: led.get(broker.id),
            replicas: replicas.get(broker.id),
        });
        Self { candidates: candidates.collect(), pairs: Counts::default() }
    }

    /// The replicas of the partitions that will have the slots from `first_slot` on. There must be `factor` brokers.
    pub(super) fn place(mut self, first_slot: Slot, partitions: usize, factor: usize) -> Placement {
        let slots = (first_slot.0..).map(Slot).take(partitions);
        let mut rows: Vec<_> = slots.map(|slot| vec![self.take_leader(slot)]).collect();
        rows.iter_mut().for_each(|row| self.add_followers(row, factor));
        while rows.iter_mut().map(|row| self.relieve(row)).sum::<usize>() > 0 {}

        let mut heirs = Counts::default();
        rows.iter_mut().for_each(|row| self.choose_heir(row, &mut heirs));
        rows.into_iter().map(|row| row.into_iter().map(|place| self.candidates[place].id).collect()).collect()
    }

    fn take_leader(&mut self, slot: Slot) -> usize {
        let burden =
            |(_, it): &(usize, &mut Candidate)| (it.led, it.replicas, it.holding.led(), it.holding.led_beside(slot));
        let (place, leader) = self.candidates.iter_mut().enumerate().min_by_key(burden).expect("there is a broker");
        leader.led += 1;
        leader.replicas += 1;
        place
    }

    fn add_followers(&mut self, row: &mut Vec<usize>, factor: usize) {
        let (leader, count) = (row[0], self.candidates.len());
        let mut taken = Taken::new(&self.candidates, row);
        while row.len() < factor {
            let burden = |place: &usize| {
                let Candidate { id, rack, holding, replicas, .. } = self.candidates[*place];
                let bequests = self.candidates[leader].holding.bequests_to(id);
                (taken.racks[rack], replicas, self.pairs.get((leader, *place)), holding.replicas(), bequests)
            };
            let free = (leader..leader + count).map(|place| place % count).filter(|place| !taken.brokers[*place]);
            let follower = free.min_by_key(burden).expect("there are enough brokers");
            taken.add(follower, self.candidates[follower].rack);
            self.candidates[follower].replicas += 1;
            self.pairs.add((leader, follower));
            row.push(follower);
        }
    }

    /// The last partitions may have been left only brokers that they had already. This moves followers to brokers with
    /// two replicas fewer, where that crowds no rack, and says how many moved.
    fn relieve(&mut self, row: &mut [usize]) -> usize {
        let (mut taken, mut moved) = (Taken::new(&self.candidates, row), 0);
        for follower in &mut row[1..] {
            let Candidate { rack, replicas, .. } = self.candidates[*follower];
            taken.remove(*follower, rack);
            let is_better = |(place, other): &(usize, &Candidate)| {
                !taken.brokers[*place] && taken.racks[other.rack] <= taken.racks[rack] && other.replicas + 1 < replicas
            };
            if let Some((better, _)) = self.candidates.iter().enumerate().find(is_better) {
                self.candidates[*follower].replicas -= 1;
                self.candidates[better].replicas += 1;
                (*follower, moved) = (better, moved + 1);
            }
            taken.add(*follower, self.candidates[*follower].rack);
        }
        moved
    }

    /// Puts next in line the follower that stands to inherit least from this leader.
    fn choose_heir(&self, row: &mut [usize], heirs: &mut Counts<(usize, usize)>) {
        let leader = row[0];
        let bequests = |heir: usize| {
            (heirs.get((leader, heir)), self.candidates[leader].holding.bequests_to(self.candidates[heir].id))
        };
        if let Some(least) = (1..row.len()).min_by_key(|position| bequests(row[*position])) {
            row.swap(1, least);
            heirs.add((leader, row[1]));
        }
    }
}

/// The brokers that one partition has, and how many of them are in each rack.
struct Taken {
    brokers: Vec<bool>,
    racks: Vec<usize>,
}

impl Taken {
    fn new(candidates: &[Candidate], row: &[usize]) -> Self {
        let mut taken = Self { brokers: vec![false; candidates.len()], racks: vec![0; candidates.len()] };
        row.iter().for_each(|place| taken.add(*place, candidates[*place].rack));
        taken
    }

    fn add(&mut self, broker: usize, rack: usize) {
        self.brokers[broker] = true;
        self.racks[rack] += 1;
    }

    fn remove(&mut self, broker: usize, rack: usize) {
        self.brokers[broker] = false;
        self.racks[rack] -= 1;
    }
}

/// Shares out the slots from `first` on among the partitions of `placement`.
///
/// Were slots and leaders both dealt in turn, four brokers of four shards would each lead on one shard alone. So each
/// leader's partitions get consecutive slots, beginning where possible on a shard on which it leads little.
/// Within such a run, a slot goes to a partition whose replicas have had little put on that shard.
pub(super) fn deal_slots(placement: &Placement, first: Slot, holdings: &Holdings) -> Vec<Slot> {
    let mut runs = BTreeMap::<BrokerId, VecDeque<usize>>::new();
    placement.iter().enumerate().for_each(|(row, replicas)| runs.entry(replicas[0]).or_default().push_back(row));
    let shards_of = |row: usize, slot| placement[row].iter().map(move |id| (*id, holdings.of(*id).shard_of(slot)));

    let (mut slots, mut next, mut dealt) = (vec![first; placement.len()], first, Counts::default());
    while let Some(leader) = runs.keys().copied().min_by_key(|leader| holdings.of(*leader).led_beside(next)) {
        let mut run = runs.remove(&leader).unwrap_or_default();
        loop {
            let burden = |place: &usize| shards_of(run[*place], next).map(|shard| dealt.get(shard)).sum::<usize>();
            let lightest = (0..run.len().min(SLOT_CHOICES)).min_by_key(burden);
            let Some(row) = lightest.and_then(|place| run.remove(place)) else { break };
            shards_of(row, next).for_each(|shard| dealt.add(shard));
            (slots[row], next) = (next, Slot(next.0 + 1));
        }
    }
    slots
}
