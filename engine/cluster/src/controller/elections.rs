//! ElectLeaders, and the choice of the partitions that go back to their preferred leaders unasked.

use std::collections::BTreeMap;

use ringmill_wire::{ApiError, BrokerId, ErrorCode, PartitionId};

use super::{Controller, Election};
use crate::{Image, Partition};

impl Controller {
    /// A preferred leader is only named the heir here. It leads once the leader has made way.
    pub(super) fn elect_leader(&mut self, id: PartitionId, election: Election) -> Result<(), ApiError> {
        let partition = self.image.partition(id).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        if !election.is_needed(partition) {
            return Err(ErrorCode::ElectionNotNeeded.into());
        }
        let preferred = partition.replicas[0];
        let (is_held, error) = match election {
            Election::Preferred => {
                let mut is_named = false;
                self.revise(id, |revision| is_named = revision.name_heir(preferred));
                (is_named, ErrorCode::PreferredLeaderNotAvailable)
            }
            Election::Unclean => {
                self.revise(id, |revision| revision.allow_unclean_election());
                let is_led = self.image.partition(id).is_some_and(|partition| partition.leader != BrokerId::NONE);
                (is_led, ErrorCode::EligibleLeadersNotAvailable)
            }
        };
        if is_held { Ok(()) } else { Err(error.into()) }
    }
}

impl Election {
    /// Whether the partition lacks the leader that this would give it.
    pub fn is_needed(self, partition: &Partition) -> bool {
        match self {
            Self::Preferred => partition.leader != partition.replicas[0],
            Self::Unclean => partition.leader == BrokerId::NONE,
        }
    }
}

/// The partitions that could go back to their preferred leaders now, of the brokers that have lost more than `percent`
/// of theirs. A partition that is being moved is left alone.
pub fn misled_partitions(image: &Image, percent: u32) -> Vec<PartitionId> {
    #[derive(Default)]
    struct Share {
        all: usize,
        lost: usize,
        returnable: Vec<PartitionId>,
    }
    let mut shares = BTreeMap::<BrokerId, Share>::new();
    for (id, partition) in image.partitions().filter(|(_, partition)| partition.reassignment.is_none()) {
        let preferred = partition.replicas[0];
        let share = shares.entry(preferred).or_default();
        share.all += 1;
        if Election::Preferred.is_needed(partition) {
            share.lost += 1;
            share.returnable.extend((partition.isr.contains(&preferred) && image.is_active(preferred)).then_some(id));
        }
    }
    let uneven = shares.into_values().filter(|share| share.lost * 100 > share.all * percent as usize);
    uneven.flat_map(|share| share.returnable).collect()
}
