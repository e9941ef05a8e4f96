//! Druid's `timeseries` query, over the table's files and the rows that tasks have yet to publish.

mod buckets;
mod live;
mod request;
mod scan;
#[cfg(test)]
mod tests;
mod totals;

pub use live::LiveRows;
pub use request::Timeseries;
use serde_json::Value;

use self::buckets::Buckets;
use crate::spec::SpecError;
use crate::table::Snapshot;

/// Why a query has no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QueryError {
    /// The query is wrong, or asks for something that is not supported.
    #[error("{}", SpecError::new(.field, .cause))]
    Invalid {
        /// A path such as `aggregations[0].type`. Empty when the whole query is at fault.
        field: String,
        /// The cause.
        cause: String,
    },
    /// The answer would pass a limit.
    #[error("{0}")]
    TooLarge(String),
    /// Rows could not be read.
    #[error("{0}")]
    Read(String),
}

impl From<SpecError> for QueryError {
    fn from(SpecError { field, cause }: SpecError) -> Self {
        Self::Invalid { field, cause }
    }
}

impl Timeseries {
    /// Answers the query, blocking on files. `live` must have been taken before `snapshot`: rows that are published
    /// in between then count in the snapshot, while the other way round they would be in neither.
    pub fn run(&self, live: Vec<LiveRows>, snapshot: &Snapshot) -> Result<Value, QueryError> {
        let mut buckets = Buckets::new(self);
        snapshot.files.iter().for_each(|file| buckets.cover(file.min_time, file.max_time));
        buckets.check_size()?;
        for file in snapshot.files.iter().filter(|file| self.overlaps(file.min_time, file.max_time)) {
            scan::file(snapshot, file, &self.fields, &mut buckets)?;
        }
        for task in live::counted(live, snapshot.epoch, &snapshot.offsets) {
            scan::view(&task.view, &self.fields, &mut buckets)?;
        }
        buckets.finish()
    }
}
