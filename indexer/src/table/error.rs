//! Why an operation on a table failed.

use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};

/// Why an operation on a table failed. Except after `UnknownOutcome`, it committed nothing.
#[derive(Debug, thiserror::Error)]
pub enum TableError {
    /// The disk failed, or a file is damaged.
    #[error("cannot {doing} {path:?}: {cause}")]
    File {
        /// What was tried.
        doing: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// What went wrong.
        cause: Box<dyn Error + Send + Sync>,
    },
    /// The directory holds something that this indexer must not write to.
    #[error("cannot use the table at {path:?}: {cause}")]
    Refused {
        /// The directory.
        path: PathBuf,
        /// What is there, and the cure.
        cause: String,
    },
    /// A column does not fit the table.
    #[error("column {name:?} {cause}")]
    Column {
        /// The column's name.
        name: String,
        /// The rest of the sentence.
        cause: String,
    },
    /// The rows or offsets given cannot be stored.
    #[error("{0}")]
    Invalid(String),
    /// The log entry may or may not have been created.
    #[error("cannot tell whether {path:?} was committed: {cause}")]
    UnknownOutcome {
        /// The log entry.
        path: PathBuf,
        /// Why it could not be read back.
        cause: io::Error,
    },
}

impl TableError {
    pub(super) fn refused(path: &Path, cause: impl Into<String>) -> Self {
        Self::Refused { path: path.to_owned(), cause: cause.into() }
    }
}

/// Names the file in an error.
pub(super) trait Doing<T> {
    fn doing(self, doing: &'static str, path: &Path) -> Result<T, TableError>;
}

impl<T, E: Into<Box<dyn Error + Send + Sync>>> Doing<T> for Result<T, E> {
    fn doing(self, doing: &'static str, path: &Path) -> Result<T, TableError> {
        self.map_err(|cause| TableError::File { doing, path: path.to_owned(), cause: cause.into() })
    }
}
