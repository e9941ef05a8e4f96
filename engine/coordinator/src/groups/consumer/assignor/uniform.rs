//! The `uniform` assignor: balanced first, then sticky.
//!
//! Members keep what they had, what is left goes to the least loaded, and partitions then move from the most loaded
//! holder in a pool to its least loaded member. With one pool, loads end at most one apart, after the fewest moves.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use ringmill_wire::{PartitionId, TopicId};

use super::{MemberSpec, Pool};

/// Evening out one pool can unsettle another. Along a chain of overlapping subscriptions that would go on for a time
/// that is quadratic in its length, so it is cut short, and the next assignment carries on.
const MAX_PASSES: usize = 32;

pub(super) fn assign(members: &[MemberSpec], pools: &[Pool]) -> Vec<BTreeSet<PartitionId>> {
    let mut loads = vec![0; members.len()];
    let mut shares: Vec<Shares> = pools.iter().map(Shares::new).collect();
    let mut topics = BTreeMap::<TopicId, (usize, Vec<bool>)>::new();
    for (number, pool) in pools.iter().enumerate() {
        topics.extend(pool.topics.iter().map(|&(id, count)| (id, (number, vec![false; count as usize]))));
    }

    for (member, spec) in members.iter().enumerate() {
        for &partition in spec.previous.into_iter().flatten() {
            if let Some((pool, kept)) = topics.get_mut(&partition.topic)
                && let Some(kept @ false) = kept.get_mut(partition.index as usize)
                && let Ok(seat) = pools[*pool].members.binary_search(&member)
            {
                *kept = true;
                shares[*pool].give(seat, partition, &mut loads);
            }
        }
    }
    for (pool, shares) in pools.iter().zip(&mut shares) {
        let unassigned = pool.topics.iter().flat_map(|&(topic, _)| {
            let indexes = (0..).zip(&topics[&topic].1).filter(|(_, kept)| !**kept);
            indexes.map(move |(index, _)| PartitionId { topic, index })
        });
        shares.deal(unassigned, &mut loads);
    }
    for _ in 0..MAX_PASSES {
        if shares.iter_mut().map(|shares| shares.even_out(&mut loads)).sum::<usize>() == 0 {
            break;
        }
    }

    let mut targets = vec![BTreeSet::new(); members.len()];
    for Shares { members, held } in shares {
        for (&member, partitions) in members.iter().zip(held) {
            targets[member].extend(partitions);
        }
    }
    targets
}

/// Who has which of one pool's partitions. A seat is an index into both lists.
struct Shares<'a> {
    members: &'a [usize],
    /// The latest gain is last, and is the first to be given away again.
    held: Vec<Vec<PartitionId>>,
}

impl<'a> Shares<'a> {
    fn new(pool: &'a Pool) -> Self {
        Self { members: &pool.members, held: vec![Vec::new(); pool.members.len()] }
    }

    fn give(&mut self, seat: usize, partition: PartitionId, loads: &mut [usize]) {
        self.held[seat].push(partition);
        loads[self.members[seat]] += 1;
    }

    fn lightest_first(&self, loads: &[usize]) -> BinaryHeap<Reverse<(usize, usize)>> {
        self.members.iter().enumerate().map(|(seat, &member)| Reverse((loads[member], seat))).collect()
    }

    fn deal(&mut self, partitions: impl Iterator<Item = PartitionId>, loads: &mut [usize]) {
        let mut takers = self.lightest_first(loads);
        for partition in partitions {
            let Reverse((load, seat)) = takers.pop().expect("a pool has members");
            self.give(seat, partition, loads);
            takers.push(Reverse((load + 1, seat)));
        }
    }

    /// Returns how many partitions moved. The two ends only close in on each other, so a giver never comes up as a
    /// taker, nor a taker as a giver, and neither heap needs to hear of the other's changes.
    fn even_out(&mut self, loads: &mut [usize]) -> usize {
        let mut takers = self.lightest_first(loads);
        let mut givers: BinaryHeap<_> = takers.iter().map(|entry| entry.0).collect();
        let mut moved = 0;
        while let (Some((most, giver)), Some(&Reverse((least, taker)))) = (givers.pop(), takers.peek())
            && most > least + 1
        {
            let Some(partition) = self.held[giver].pop() else { continue };
            loads[self.members[giver]] -= 1;
            givers.push((most - 1, giver));
            self.give(taker, partition, loads);
            takers.pop();
            takers.push(Reverse((least + 1, taker)));
            moved += 1;
        }
        moved
    }
}
