//! Offsets and epochs as Delta `txn` actions, and the rule by which one of several replicas wins.

use std::collections::BTreeMap;

use deltalake_core::kernel::{Action, Transaction};

use super::error::TableError;
use super::schema::{FORMAT, newer_format};
use super::snapshot::Snapshot;
use crate::stream::{LeaderEpochs, PartitionKey};

/// The next offset to read in each partition.
pub type Offsets = BTreeMap<PartitionKey, i64>;

/// Delta cannot remove a transaction id, so a forgotten offset is stored as this.
const FORGOTTEN: i64 = -1;
/// Follows the id of a partition's offset, in that of its leader epoch.
const LEADER_EPOCH: &str = "/leader-epoch";

/// Which offsets a reset changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reset {
    /// Forgets every offset.
    All,
    /// Sets these, and forgets those of earlier topics of the same names.
    Set(Offsets),
    /// Forgets these.
    Forget(Vec<PartitionKey>),
}

/// Why a commit was given up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Loss {
    /// The caller no longer wanted it.
    #[error("it was cancelled before the commit")]
    Cancelled,
    /// There has been a reset.
    #[error("it started in epoch {started}, and a reset has moved the table to epoch {stored}")]
    Epoch {
        /// The task's epoch.
        started: i64,
        /// The table's.
        stored: i64,
    },
    /// Another task has published first.
    #[error(
        "it started at offset {started} of partition {} of {:?}, and the table has {}",
        .partition.partition,
        .partition.topic,
        .stored.map_or("none".to_owned(), |offset| offset.to_string())
    )]
    Offset {
        /// The first partition that differs.
        partition: PartitionKey,
        /// The task's start offset.
        started: i64,
        /// The table's offset.
        stored: Option<i64>,
    },
    /// An outside writer has removed a file that a compaction merged.
    #[error("another writer has replaced its files")]
    Replaced,
}

/// What one of our `txn` actions says.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Stored {
    Epoch(i64),
    Offset(PartitionKey, Option<i64>),
    LeaderEpoch(PartitionKey, Option<i32>),
}

/// Reads a `txn` action. Other programs' and other supervisors' say nothing.
pub(super) fn read(transaction: &Transaction, supervisor: &str) -> Result<Option<Stored>, String> {
    let id = &transaction.app_id;
    let Some((format, rest)) = id.strip_prefix("ringmill/").and_then(|rest| rest.split_once('/')) else {
        return Ok(None);
    };
    if format.parse() != Ok(FORMAT) {
        return Err(newer_format(format));
    }
    let Some(rest) = rest.strip_prefix(supervisor).and_then(|rest| rest.strip_prefix('/')) else { return Ok(None) };
    if rest == "epoch" {
        return Ok(Some(Stored::Epoch(transaction.version)));
    }
    let key = |text| read_key(text).ok_or_else(|| format!("the transaction id {id:?} is damaged"));
    let number = Some(transaction.version).filter(|number| *number >= 0);
    Ok(Some(match rest.strip_suffix(LEADER_EPOCH) {
        Some(rest) => Stored::LeaderEpoch(key(rest)?, number.and_then(|epoch| epoch.try_into().ok())),
        None => Stored::Offset(key(rest)?, number),
    }))
}

fn read_key(text: &str) -> Option<PartitionKey> {
    let (rest, partition) = text.rsplit_once('/')?;
    let (topic, id) = rest.rsplit_once('/')?;
    Some(PartitionKey { topic: topic.into(), id: id.parse().ok()?, partition: partition.parse().ok()? })
}

fn offset_id(snapshot: &Snapshot, key: &PartitionKey) -> String {
    format!("ringmill/{FORMAT}/{}/{}/{}/{}", snapshot.data_source, key.topic, key.id, key.partition)
}

fn store(snapshot: &Snapshot, key: &PartitionKey, offset: i64) -> Action {
    // Without a time of last update, no table property can make it expire.
    Action::Txn(Transaction::new(offset_id(snapshot, key), offset))
}

/// Stores or forgets a leader epoch, if that changes it.
fn store_leader_epoch(snapshot: &Snapshot, key: &PartitionKey, epoch: Option<i32>) -> Option<Action> {
    (snapshot.leader_epochs.get(key).copied() != epoch).then(|| {
        Action::Txn(Transaction::new(offset_id(snapshot, key) + LEADER_EPOCH, epoch.map_or(FORGOTTEN, i64::from)))
    })
}

fn next_epoch(snapshot: &Snapshot) -> Action {
    Action::Txn(Transaction::new(format!("ringmill/{FORMAT}/{}/epoch", snapshot.data_source), snapshot.epoch + 1))
}

/// Why a task that started in `epoch` at `start` may not publish.
pub(super) fn conflict(snapshot: &Snapshot, epoch: i64, start: &Offsets) -> Option<Loss> {
    if epoch != snapshot.epoch {
        return Some(Loss::Epoch { started: epoch, stored: snapshot.epoch });
    }
    start.iter().find_map(|(partition, &started)| {
        let stored = snapshot.offsets.get(partition).copied();
        (stored != Some(started)).then(|| Loss::Offset { partition: partition.clone(), started, stored })
    })
}

/// Refuses a publication that the comparison of start offsets would not protect from being made twice.
pub(super) fn check_progress(start: &Offsets, end: &Offsets, has_rows: bool) -> Result<(), TableError> {
    if let Some((key, end)) = end.iter().find(|(key, end)| start.get(key).is_none_or(|start| start > end)) {
        let PartitionKey { topic, partition, .. } = key;
        let cause = format!("the end offset {end} of partition {partition} of {topic:?} has no start offset before it");
        return Err(TableError::Invalid(cause));
    }
    if has_rows && end.iter().all(|(key, end)| start.get(key) == Some(end)) {
        return Err(TableError::Invalid("rows cannot be published without moving an offset".to_owned()));
    }
    Ok(())
}

pub(super) fn check_signs(offsets: &Offsets) -> Result<(), TableError> {
    match offsets.iter().find(|(_, offset)| **offset < 0) {
        Some((PartitionKey { topic, partition, .. }, offset)) => {
            Err(TableError::Invalid(format!("the offset {offset} of partition {partition} of {topic:?} is negative")))
        }
        None => Ok(()),
    }
}

/// Stores those of `end` that have moved, with their leader epochs.
pub(super) fn advance(snapshot: &Snapshot, end: &Offsets, leader_epochs: &LeaderEpochs) -> Vec<Action> {
    let mut actions = Vec::new();
    for (key, offset) in end.iter().filter(|(key, offset)| snapshot.offsets.get(key) != Some(offset)) {
        actions.push(store(snapshot, key, *offset));
        actions.extend(store_leader_epoch(snapshot, key, leader_epochs.get(key).copied()));
    }
    actions
}

/// Stores those of `first` that have no offset yet.
pub(super) fn begin(snapshot: &Snapshot, first: &Offsets) -> Vec<Action> {
    let new = first.iter().filter(|(key, _)| !snapshot.offsets.contains_key(key));
    new.map(|(key, offset)| store(snapshot, key, *offset)).collect()
}

pub(super) fn reset(snapshot: &Snapshot, reset: &Reset) -> Vec<Action> {
    let stored = snapshot.offsets.keys();
    // Keyed, because a commit may name a transaction id only once.
    let changes: BTreeMap<&PartitionKey, i64> = match reset {
        Reset::All => stored.map(|key| (key, FORGOTTEN)).collect(),
        Reset::Forget(keys) => keys.iter().map(|key| (key, FORGOTTEN)).collect(),
        Reset::Set(offsets) => {
            let ids: BTreeMap<_, _> = offsets.keys().map(|key| (&key.topic, key.id)).collect();
            let outdated = stored.filter(|key| ids.get(&key.topic).is_some_and(|id| *id != key.id));
            outdated.map(|key| (key, FORGOTTEN)).chain(offsets.iter().map(|(key, offset)| (key, *offset))).collect()
        }
    };
    let offsets = changes.iter().map(|(key, offset)| store(snapshot, key, *offset));
    let leader_epochs = changes.keys().filter_map(|key| store_leader_epoch(snapshot, key, None));
    offsets.chain(leader_epochs).chain([next_epoch(snapshot)]).collect()
}
