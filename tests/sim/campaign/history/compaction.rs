//! The checks of a compacted partition. A consumer that reads it from its start must get each key's last value.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_net::client::FetchedRecord;
use ringmill_wire::Offset;

use super::partition::Placements;
use super::{Fate, Fates, FinalCopy, Finding, PartitionHistory, Sent, flag};

/// The offset of the value of each key that has one.
type Values<'a> = BTreeMap<&'a [u8], Offset>;

impl PartitionHistory {
    pub(super) fn check_keys(&self, copy: &FinalCopy, placements: &Placements, fates: &Fates) -> Finding {
        let written = |fate| {
            let all = placements.iter().map(|(offset, serial)| (*offset, &self.sends[serial]));
            all.filter(move |(_, sent)| fates.of(sent.transaction) == fate).map(|(offset, sent)| (offset, &sent.record))
        };
        let (mut expected, found) = (values_by_key(written(Fate::Committed)), copy.values());
        // A tombstone of unknown fate may have been committed, and been removed with all that it deleted.
        for (offset, tombstone) in written(Fate::Unknown).filter(|(_, record)| record.value.is_none()) {
            expected.retain(|key, at| *key != key_of(tombstone) || *at > offset || found.contains_key(key));
        }
        compare(&copy.holder, &found, &expected)
    }

    /// Whether some copy has lost an acknowledged record of this sort to compaction.
    pub fn has_removed(&self, is_of_sort: impl Fn(&Sent) -> bool) -> bool {
        let mut acknowledged = self.acknowledgements().filter(|ack| is_of_sort(&self.sends[&ack.serial]));
        let lacks = |copy: &FinalCopy, offset| copy.reading.records.iter().all(|record| record.offset != offset);
        self.is_compacted && acknowledged.any(|ack| self.copies.iter().any(|copy| lacks(copy, ack.offset)))
    }

    /// Whether some copy has lost a marker that was read.
    pub fn has_removed_marker(&self) -> bool {
        let read: BTreeSet<_> = self.polls.iter().flat_map(|poll| &poll.reading.markers).copied().collect();
        self.is_compacted && self.copies.iter().any(|copy| !read.is_subset(&copy.reading.markers))
    }
}

impl FinalCopy {
    fn values(&self) -> Values<'_> {
        values_by_key(self.reading.shown().map(|record| (record.offset, record)))
    }
}

/// For a log whose writes no client has seen, such as a coordinator's.
pub fn check_alike(copies: &[FinalCopy]) -> Finding {
    copies.iter().try_for_each(FinalCopy::check_stable)?;
    copies.iter().skip(1).try_for_each(|copy| compare(&copy.holder, &copy.values(), &copies[0].values()))
}

fn compare(holder: &str, found: &Values<'_>, expected: &Values<'_>) -> Finding {
    for key in expected.keys().chain(found.keys()) {
        let (name, expected, found) = (key.escape_ascii(), expected.get(key), found.get(key));
        flag!(RevivedKey if expected.is_none(), "{holder} has {name} at {found:?}");
        flag!(WrongValueOfKey if found != expected, "{holder} has {name} at {found:?}, and not at {expected:?}");
    }
    Ok(())
}

fn key_of(record: &FetchedRecord) -> &[u8] {
    record.key.as_deref().unwrap_or_default()
}

fn values_by_key<'a>(records: impl Iterator<Item = (Offset, &'a FetchedRecord)>) -> Values<'a> {
    let mut values = BTreeMap::new();
    for (offset, record) in records {
        match record.value {
            Some(_) => values.insert(key_of(record), offset),
            None => values.remove(key_of(record)),
        };
    }
    values
}
