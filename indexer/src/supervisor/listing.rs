//! What the brokers have, held against the table's offsets: where to begin, and what is lost.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use ringmill_wire::TopicId;

use crate::stream::{Offsets, PartitionKey};

/// The partitions of a supervisor's topics. The offsets are empty if the brokers did not give them.
#[derive(Clone, Debug, Default)]
pub(super) struct Listing {
    /// Sorted.
    pub(super) partitions: Vec<PartitionKey>,
    pub(super) earliest: Offsets,
    pub(super) latest: Offsets,
    pub(super) time: i64,
}

/// Why reading on from the stored offsets would skip records.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Loss {
    Deleted { partition: PartitionKey, stored: i64, earliest: i64 },
    Truncated { partition: PartitionKey, stored: i64, end: i64 },
    Recreated { old: PartitionKey, stored: i64, new: TopicId },
}

impl Loss {
    /// Whether it keeps this listed partition from being read.
    pub(super) fn blocks(&self, listed: &PartitionKey) -> bool {
        match self {
            Self::Deleted { partition, .. } | Self::Truncated { partition, .. } => partition == listed,
            Self::Recreated { old, .. } => old.topic == listed.topic,
        }
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Deleted { partition: key, .. }
        | Self::Truncated { partition: key, .. }
        | Self::Recreated { old: key, .. }) = self;
        write!(out, "topic {} partition {}: ", key.topic, key.partition)?;
        match self {
            Self::Deleted { stored, earliest, .. } => write!(
                out,
                "offsets {stored} to {} are lost, deleted before they were read (the earliest is now {earliest})",
                earliest - 1
            ),
            Self::Truncated { stored, end, .. } if end >= stored => write!(
                out,
                "some offsets before the stored offset {stored} are lost, as the log was truncated and has other \
                 records there now"
            ),
            Self::Truncated { stored, end, .. } => write!(
                out,
                "offsets {end} to {} are lost, as the log was truncated or ends before the stored offset {stored}",
                stored - 1
            ),
            Self::Recreated { old, stored, new } => write!(
                out,
                "the topic was recreated (its id was {} and is {new}), and any offsets from {stored} on are lost",
                old.id
            ),
        }
    }
}

/// The losses in one message of bounded length.
pub(super) fn describe(losses: &[Loss]) -> String {
    const MOST: usize = 20;
    let mut parts: Vec<String> = losses.iter().take(MOST).map(Loss::to_string).collect();
    parts.extend((losses.len() > MOST).then(|| format!("and so in {} more partitions", losses.len() - MOST)));
    parts.join("; ")
}

impl Listing {
    /// `truncations` are the latest offsets at which logs can have parted from what tasks read. Each is a loss.
    pub(super) fn losses(&self, stored: &Offsets, truncations: &Offsets) -> Vec<Loss> {
        let ids: BTreeMap<&Arc<str>, TopicId> = self.partitions.iter().map(|key| (&key.topic, key.id)).collect();
        let loss = |(key, &stored): (&PartitionKey, &i64)| {
            let new = *ids.get(&key.topic)?;
            if new != key.id {
                return Some(Loss::Recreated { old: key.clone(), stored, new });
            }
            if let Some(&end) = truncations.get(key) {
                return Some(Loss::Truncated { partition: key.clone(), stored, end });
            }
            let earliest = *self.earliest.get(key).filter(|earliest| **earliest > stored)?;
            Some(Loss::Deleted { partition: key.clone(), stored, earliest })
        };
        stored.iter().filter_map(loss).collect()
    }

    /// The first offsets of partitions that have none. A recreated topic gets none.
    pub(super) fn beginnings(&self, stored: &Offsets, from_earliest: bool) -> Offsets {
        let ids: BTreeMap<&Arc<str>, TopicId> = stored.keys().map(|key| (&key.topic, key.id)).collect();
        let is_new =
            |key: &PartitionKey| !stored.contains_key(key) && ids.get(&key.topic).is_none_or(|id| *id == key.id);
        let ends = if from_earliest { &self.earliest } else { &self.latest };
        ends.iter().filter(|(key, _)| is_new(key)).map(|(key, offset)| (key.clone(), *offset)).collect()
    }

    /// Where the partitions that these losses block start again: as early as can be with no record read twice.
    pub(super) fn restarts(&self, losses: &[Loss]) -> Offsets {
        let restart = |(key, &earliest): (&PartitionKey, &i64)| {
            let offset = match losses.iter().find(|loss| loss.blocks(key))? {
                Loss::Truncated { stored, end, .. } => earliest.max(*stored.min(end)),
                Loss::Deleted { .. } | Loss::Recreated { .. } => earliest,
            };
            Some((key.clone(), offset))
        };
        self.earliest.iter().filter_map(restart).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::supervisor::planner::tests::key;

    /// Two partitions that hold offsets 10 to 19.
    fn listing(id: u8) -> Listing {
        let partitions = vec![key("edits", id, 0), key("edits", id, 1)];
        let all_at = |offset| partitions.iter().map(|key| (key.clone(), offset)).collect();
        Listing { earliest: all_at(10), latest: all_at(20), partitions, time: 0 }
    }

    fn stored(offset: i64) -> Offsets {
        [(key("edits", 1, 0), offset)].into()
    }

    #[test]
    fn retention_loses_only_what_was_not_published() {
        assert_eq!(listing(1).losses(&stored(10), &Offsets::new()), []);
        let losses = listing(1).losses(&stored(4), &Offsets::new());
        assert!(describe(&losses).starts_with("topic edits partition 0: offsets 4 to 9 are lost"));
        assert_eq!(listing(1).restarts(&losses), stored(10));
    }

    #[test]
    fn a_truncation_stays_a_loss_when_the_log_has_grown_again() {
        let losses = listing(1).losses(&stored(15), &stored(12));
        assert_eq!(losses, [Loss::Truncated { partition: key("edits", 1, 0), stored: 15, end: 12 }]);
        assert_eq!(listing(1).restarts(&losses), stored(12));
    }

    #[test]
    fn a_log_that_parted_at_an_unknown_offset_is_a_loss_too() {
        let losses = listing(1).losses(&stored(15), &stored(15));
        assert!(losses[0].blocks(&key("edits", 1, 0)));
        assert!(describe(&losses).contains("some offsets before the stored offset 15 are lost"));
    }

    #[test]
    fn only_partitions_without_an_offset_are_begun() {
        assert_eq!(listing(1).beginnings(&stored(15), true), [(key("edits", 1, 1), 10)].into());
    }

    #[test]
    fn a_recreated_topic_is_not_begun_and_restarts_as_a_whole() {
        assert_eq!(listing(2).beginnings(&stored(15), true), Offsets::new());
        let losses = listing(2).losses(&stored(15), &Offsets::new());
        assert!(describe(&losses).contains("recreated"));
        assert_eq!(listing(2).restarts(&losses), listing(2).earliest);
    }

    #[test]
    fn a_topic_that_is_no_longer_read_is_no_loss() {
        assert_eq!(listing(1).losses(&[(key("old", 7, 0), 3)].into(), &Offsets::new()), []);
    }
}
