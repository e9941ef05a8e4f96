//! The server-side assignors: pure functions from subscriptions to each member's partitions.

mod range;
#[cfg(test)]
mod tests;
mod uniform;

use std::collections::{BTreeMap, BTreeSet};

use ringmill_config::Assignor;
use ringmill_wire::{PartitionId, TopicId};

/// A group, as an assignor sees it.
#[derive(Debug, Default)]
pub(super) struct Spec<'a> {
    /// The distinct subscriptions: each topic with its partition count.
    pub subscriptions: Vec<BTreeMap<TopicId, i32>>,
    /// The members, in the order in which ranges are dealt.
    pub members: Vec<MemberSpec<'a>>,
}

#[derive(Debug)]
pub(super) struct MemberSpec<'a> {
    /// An index into [`Spec::subscriptions`].
    pub subscription: usize,
    /// Its last target. That may name partitions that are gone, or that another member's names too.
    pub previous: Option<&'a BTreeSet<PartitionId>>,
}

/// Topics that have the same subscribers. Where all members subscribe alike, there is one pool.
#[derive(Debug)]
struct Pool {
    topics: Vec<(TopicId, i32)>,
    /// Indexes into [`Spec::members`], ascending.
    members: Vec<usize>,
}

impl Spec<'_> {
    /// Each member's partitions, in the order of [`Spec::members`].
    pub fn assign(&self, assignor: Assignor) -> Vec<BTreeSet<PartitionId>> {
        let pools = self.pools();
        match assignor {
            Assignor::Uniform => uniform::assign(&self.members, &pools),
            Assignor::Range => range::assign(self.members.len(), &pools),
        }
    }

    /// Those with the fewest members come first, as they leave the least choice.
    fn pools(&self) -> Vec<Pool> {
        let mut subscribers = vec![Vec::new(); self.subscriptions.len()];
        for (index, member) in self.members.iter().enumerate() {
            subscribers[member.subscription].push(index);
        }
        let mut wanted_by = BTreeMap::<(TopicId, i32), Vec<usize>>::new();
        for (index, topics) in self.subscriptions.iter().enumerate() {
            for (&topic, &partition_count) in topics {
                wanted_by.entry((topic, partition_count)).or_default().push(index);
            }
        }
        let mut alike = BTreeMap::<Vec<usize>, Vec<(TopicId, i32)>>::new();
        for (topic, subscriptions) in wanted_by {
            alike.entry(subscriptions).or_default().push(topic);
        }
        let mut pools = Vec::new();
        for (subscriptions, topics) in alike {
            let mut members: Vec<usize> =
                subscriptions.iter().flat_map(|&index| &subscribers[index]).copied().collect();
            members.sort_unstable();
            if !members.is_empty() {
                pools.push(Pool { topics, members });
            }
        }
        pools.sort_by_key(|pool| pool.members.len());
        pools
    }
}
