//! What can go wrong with a log.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ringmill_wire::{ErrorCode, LeaderEpoch, Offset, ProducerId, TopicId};

use crate::format::{FileKind, PARTITION_METADATA};

/// The action of a sync that must not be tried again.
pub(crate) const SYNC: &str = "sync";

/// A fault of the machine or of the stored data.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LogError {
    /// A file call failed.
    #[error("cannot {action} {}: {source}", .path.display())]
    Io {
        /// What was tried, as a verb.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// The system's reason.
        source: Arc<io::Error>,
    },
    /// Data that had reached the disk is not as it was written. Nothing has been changed.
    #[error("{} is damaged: {reason}", .path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong, and where.
        reason: String,
    },
    /// A file is in a format that only a later release reads.
    #[error("{} has format version {version}, which is newer than this release", .path.display())]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// Its version.
        version: u16,
    },
    /// The directory holds another topic's log.
    #[error("{} belongs to the topic with id {found}", .path.display())]
    OtherTopic {
        /// The directory.
        path: PathBuf,
        /// The id that it holds.
        found: TopicId,
    },
    /// The log has seen a later leader epoch than the one that it was opened with.
    #[error("{} has reached leader epoch {stored}, and cannot go back to {given}", .path.display())]
    EpochFell {
        /// The directory.
        path: PathBuf,
        /// The log's latest epoch.
        stored: LeaderEpoch,
        /// The epoch that was given.
        given: LeaderEpoch,
    },
    /// A call that changes files was dropped half way, so what the files hold is unknown.
    #[error("a change to the log's files was cancelled")]
    Cancelled,
    /// The log was closed or deleted.
    #[error("the log is closed")]
    Closed,
}

impl LogError {
    /// The cure.
    pub fn help(&self) -> &'static str {
        match self {
            Self::Io { .. } => "check the disk, its free space and its permissions, then restart",
            Self::Damaged { path, .. } if path.ends_with(PARTITION_METADATA) => {
                "if the directory is this topic's, delete the file and restart; if not, move the directory away"
            }
            Self::Damaged { path, .. } if FileKind::TransactionIndex.is_kind_of(path) => {
                "delete the file and restart, and it is rebuilt"
            }
            Self::Damaged { .. } => {
                "restore the partition's directory from a backup; or, to accept losing every record from the damage \
                 on, delete the file `recovery-point` in it and restart"
            }
            Self::NewerFormat { .. } => "run the release that wrote it, or a later one",
            Self::OtherTopic { .. } => "move the directory away",
            Self::EpochFell { .. } => "the metadata is older than the log: restore both from the same backup",
            Self::Cancelled | Self::Closed => "open the log again",
        }
    }

    /// Whether stored data is not as it was written, which a sound copy can cure: see
    /// [`Log::open_afresh`](crate::Log::open_afresh).
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged { .. })
    }

    /// Whether a sync failed, after which the page cache may show bytes that the disk lacks.
    pub fn is_failed_sync(&self) -> bool {
        matches!(self, Self::Io { action: SYNC, .. })
    }

    /// Whether a call failed for lack of space.
    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { source, .. } if matches!(source.kind(), StorageFull | QuotaExceeded))
    }

    pub(crate) fn damaged(path: impl Into<PathBuf>, reason: impl Into<String>) -> Self {
        Self::Damaged { path: path.into(), reason: reason.into() }
    }

    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>, source: io::Error) -> Self {
        Self::Io { action, path: path.into(), source: Arc::new(source) }
    }
}

/// Names the call and the file in an I/O error.
pub(crate) trait IoContext<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T, LogError>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T, LogError> {
        self.map_err(|source| LogError::io(action, path, source))
    }
}

/// Why a batch was not appended.
#[derive(Clone, Debug, thiserror::Error)]
pub enum AppendError {
    /// The producer has written here with a later epoch.
    #[error("producer {producer} sent epoch {sent}, and has already used epoch {current}")]
    StaleProducerEpoch {
        /// The producer.
        producer: ProducerId,
        /// The batch's epoch.
        sent: i16,
        /// The latest epoch.
        current: i16,
    },
    /// The batch neither follows the producer's last one nor repeats one of its last five.
    #[error("producer {producer} sent sequence {sent}, and the next one is {expected}")]
    OutOfOrderSequence {
        /// The producer.
        producer: ProducerId,
        /// The batch's first sequence number.
        sent: i32,
        /// The one that would have been taken.
        expected: i32,
    },
    /// The batch would open a transaction, and has no [`Permit`](crate::Permit) that still holds.
    #[error("producer {producer} has no open transaction that this partition is part of")]
    NotEnrolled {
        /// The producer.
        producer: ProducerId,
    },
    /// The batch is not transactional, and its producer has a transaction open.
    #[error("producer {producer} has a transaction open, and sent a batch that is not part of it")]
    TransactionOpen {
        /// The producer.
        producer: ProducerId,
    },
    /// A later coordinator has written a marker for this producer.
    #[error("the marker of producer {producer} is from coordinator epoch {sent}, and {current} has taken over")]
    StaleCoordinatorEpoch {
        /// The producer.
        producer: ProducerId,
        /// The marker's coordinator epoch.
        sent: i32,
        /// The latest one.
        current: i32,
    },
    /// The batch may or may not be in the file.
    #[error(transparent)]
    Storage(#[from] LogError),
}

impl AppendError {
    /// What Kafka answers.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::StaleProducerEpoch { .. } => ErrorCode::InvalidProducerEpoch,
            Self::OutOfOrderSequence { .. } => ErrorCode::OutOfOrderSequenceNumber,
            Self::NotEnrolled { .. } | Self::TransactionOpen { .. } => ErrorCode::InvalidTxnState,
            Self::StaleCoordinatorEpoch { .. } => ErrorCode::TransactionCoordinatorFenced,
            Self::Storage(_) => ErrorCode::KafkaStorageError,
        }
    }
}

/// Why another log's batches were not appended.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CopyError {
    /// They are damaged, or cannot follow this log's. The log is sound.
    #[error("the copied batches are refused: {0}")]
    Invalid(String),
    /// The first batch starts at this offset, below the log's end. If the log is empty, it was restarted inside that
    /// batch: restart it at this offset, and append again.
    #[error("the copied batches start at offset {0}, below the log's end")]
    StartsBelowEnd(Offset),
    /// Any of the batches may or may not be in the file.
    #[error(transparent)]
    Storage(#[from] LogError),
}

/// Why a read gave nothing.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReadError {
    /// The offset lies before the log's start or past its end.
    #[error("offset {0} is out of range")]
    OutOfRange(Offset),
    /// Earlier [`Records`](crate::Records) hold as many files open as readers may. Drop some, and read again.
    #[error("too many files are held open by readers")]
    TooManyOpenFiles,
    /// The log cannot be read.
    #[error(transparent)]
    Storage(#[from] LogError),
}
