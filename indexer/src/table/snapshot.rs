//! One version of a table, in memory. The next is made from it by the actions of a log entry, and in no other way.

use std::path::Path;
use std::sync::Arc;

use deltalake_core::kernel::{Action, Add, Metadata};
use imbl::OrdMap;
use ringmill_wire::TopicId;
use serde_json::Value;

use super::error::TableError;
use super::offsets::{self, Offsets, Stored};
use super::schema::{self, TIME_RANGE};
use crate::spec::{Column, TIME_COLUMN};
use crate::stream::LeaderEpochs;
use crate::time::{now, parse_iso};

/// One version of a table. Versions share their lists of files, so a commit costs no time for the files it leaves.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The number of its log entry.
    pub version: u64,
    /// Raised by every reset. A task of an earlier epoch cannot publish.
    pub epoch: i64,
    /// The dimensions and metrics, in the order in which they were added.
    pub columns: Arc<[Column]>,
    /// The next offsets to read.
    pub offsets: Offsets,
    /// Of those offsets that were reached by reading.
    pub leader_epochs: LeaderEpochs,
    /// The files that hold its rows.
    pub files: Files,
    /// Where the table is.
    pub directory: Arc<Path>,
    pub(super) data_source: Arc<str>,
    pub(super) metadata: Arc<Metadata>,
    /// When each file that readers of earlier versions may still need was removed.
    pub(super) removed: OrdMap<Arc<str>, i64>,
}

/// The files of one version, in the order of their paths.
#[derive(Clone, Debug, Default)]
pub struct Files(OrdMap<Arc<str>, Arc<DataFile>>);

/// A Parquet file of one segment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataFile {
    /// Its path within the table's directory.
    pub path: String,
    /// The number of its rows.
    pub rows: u64,
    /// Its size.
    pub bytes: u64,
    /// No row is earlier.
    pub min_time: i64,
    /// No row is later.
    pub max_time: i64,
    /// When it was written.
    pub written_at: i64,
}

impl Files {
    /// Each file.
    pub fn iter(&self) -> impl Iterator<Item = &DataFile> {
        self.0.values().map(Arc::as_ref)
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one has this path.
    pub fn contains(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }
}

impl Snapshot {
    /// The id that the topic of this name had when its offsets were stored.
    pub fn topic_id(&self, topic: &str) -> Option<TopicId> {
        self.offsets.keys().find(|key| &*key.topic == topic).map(|key| key.id)
    }

    /// What comes before a checkpoint or the first log entry.
    pub(super) fn blank(directory: Arc<Path>, data_source: Arc<str>) -> Self {
        Self {
            version: 0,
            epoch: 0,
            columns: Arc::new([]),
            offsets: Offsets::new(),
            leader_epochs: LeaderEpochs::new(),
            files: Files::default(),
            directory,
            data_source,
            metadata: Arc::default(),
            removed: OrdMap::new(),
        }
    }

    /// Takes in actions of `version`. After an error it is of no use.
    pub(super) fn apply(&mut self, version: u64, actions: Vec<Action>) -> Result<(), TableError> {
        self.version = version;
        let applied = actions.into_iter().try_for_each(|action| self.apply_one(action));
        applied.map_err(|cause| TableError::refused(&self.directory, cause))
    }

    fn apply_one(&mut self, action: Action) -> Result<(), String> {
        match action {
            Action::Protocol(protocol) => schema::check_protocol(&protocol)?,
            Action::Metadata(metadata) => {
                self.columns = schema::columns_of(&metadata, &self.data_source)?.into();
                self.metadata = Arc::new(metadata);
            }
            Action::Txn(transaction) => match offsets::read(&transaction, &self.data_source)? {
                Some(Stored::Epoch(epoch)) => self.epoch = epoch,
                Some(Stored::Offset(key, Some(offset))) => drop(self.offsets.insert(key, offset)),
                Some(Stored::Offset(key, None)) => drop(self.offsets.remove(&key)),
                Some(Stored::LeaderEpoch(key, Some(epoch))) => drop(self.leader_epochs.insert(key, epoch)),
                Some(Stored::LeaderEpoch(key, None)) => drop(self.leader_epochs.remove(&key)),
                None => {}
            },
            Action::Add(add) => {
                self.removed.remove(add.path.as_str());
                let file = self.describe(add);
                self.files.0.insert(file.path.as_str().into(), Arc::new(file));
            }
            Action::Remove(remove) => {
                self.files.0.remove(remove.path.as_str());
                self.removed.insert(remove.path.into(), remove.deletion_timestamp.unwrap_or_else(now));
            }
            Action::Cdc(_) | Action::CommitInfo(_) | Action::DomainMetadata(_) => {}
        }
        Ok(())
    }

    /// An outside writer need not give statistics. Its file may then hold any time.
    fn describe(&self, add: Add) -> DataFile {
        let stats: Value = add.stats.and_then(|stats| serde_json::from_str(&stats).ok()).unwrap_or_default();
        let time = |bound: &str| parse_iso(stats[bound][TIME_COLUMN].as_str()?).ok();
        DataFile {
            rows: stats["numRecords"].as_u64().or_else(|| self.count_rows(&add.path)).unwrap_or(0),
            bytes: add.size.try_into().unwrap_or(0),
            min_time: time("minValues").unwrap_or(*TIME_RANGE.start()),
            max_time: time("maxValues").unwrap_or(*TIME_RANGE.end()),
            written_at: add.modification_time,
            path: add.path,
        }
    }
}
