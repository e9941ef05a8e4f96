//! Spares the search for leaderships to give back, which looks at every partition, while it could find nothing.

use ringmill_cluster::{Delta, Election, Image, Partition, misled_partitions};
use ringmill_wire::PartitionId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Balance {
    #[default]
    Unknown,
    /// Every partition has its preferred leader.
    Even,
    /// Some have not, and none of them can go back until the metadata changes.
    Stuck,
}

fn is_misled(partition: &Partition) -> bool {
    Election::Preferred.is_needed(partition)
}

impl Balance {
    pub(super) fn handle_delta(&mut self, delta: &Delta) {
        let mut changed = delta.partitions.iter().filter_map(|(id, _)| delta.image.partition(*id));
        if *self == Self::Stuck || (*self == Self::Even && changed.any(is_misled)) {
            *self = Self::Unknown;
        }
    }

    /// As [`misled_partitions`]. `image` is that of the last delta.
    pub(super) fn misled(&mut self, image: &Image, percent: u32) -> Vec<PartitionId> {
        if *self != Self::Unknown {
            return Vec::new();
        }
        let misled = misled_partitions(image, percent);
        if misled.is_empty() {
            *self =
                if image.partitions().any(|(_, partition)| is_misled(partition)) { Self::Stuck } else { Self::Even };
        }
        misled
    }
}
