//! The `range` assignor: each topic is cut into runs, which go to its subscribers in order.

use std::collections::BTreeSet;

use ringmill_wire::PartitionId;

use super::Pool;

pub(super) fn assign(member_count: usize, pools: &[Pool]) -> Vec<BTreeSet<PartitionId>> {
    let mut targets = vec![BTreeSet::new(); member_count];
    for Pool { topics, members } in pools {
        for &(topic, partition_count) in topics {
            let mut partitions = (0..partition_count).map(|index| PartitionId { topic, index });
            let count = partitions.len();
            for (rank, &member) in members.iter().enumerate().take(count) {
                let run = count / members.len() + usize::from(rank < count % members.len());
                targets[member].extend(partitions.by_ref().take(run));
            }
        }
    }
    targets
}
