//! The names of a table's directories and files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use uuid::Uuid;

use super::error::{Doing, TableError};
use super::schema::TIME_RANGE;
use crate::spec::{DATE_COLUMN, HOUR_COLUMN};
use crate::time::iso;

pub(super) const LOG: &str = "_delta_log";
const PREFIX: &str = "ringmill-";
const SUFFIX: &str = ".parquet";

/// The table's directory, which may not exist yet. Nothing in it leads out of the root.
pub(super) fn table_directory(root: &Path, data_source: &str) -> Result<PathBuf, TableError> {
    if data_source.is_empty() || data_source.starts_with('.') || data_source.contains(['/', '\0']) {
        return Err(TableError::Invalid(format!("{data_source:?} cannot be the name of a table's directory")));
    }
    let directory = root.canonicalize().doing("open the root", root)?.join(data_source);
    refuse_link(&directory)?;
    refuse_link(&directory.join(LOG))?;
    Ok(directory)
}

pub(super) fn refuse_link(path: &Path) -> Result<(), TableError> {
    if path.is_symlink() {
        let cause = "it is a symbolic link, and nothing is written outside the root; mount the directory there instead";
        return Err(TableError::refused(path, cause));
    }
    Ok(())
}

/// A segment's place in the table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Segment {
    /// Its start, as `20240131T130000000`.
    start: String,
}

impl Segment {
    /// The segment of all time starts with the first time that a table can hold.
    pub fn starting_at(start_ms: i64) -> Self {
        let mut start = iso(start_ms.clamp(*TIME_RANGE.start(), *TIME_RANGE.end()));
        start.retain(|letter| letter.is_ascii_digit() || letter == 'T');
        Self { start }
    }

    /// The segment of the data file at `path`, if the indexer named it.
    pub fn of_file(path: &str) -> Option<Self> {
        let (directory, name) = path.rsplit_once('/')?;
        let (start, id) = name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?.split_once('-')?;
        let is_time = start.len() == 18
            && start.bytes().enumerate().all(|(at, byte)| if at == 8 { byte == b'T' } else { byte.is_ascii_digit() });
        let segment = Self { start: start.to_owned() };
        (is_time && Uuid::try_parse(id).is_ok() && directory == segment.directory()).then_some(segment)
    }

    pub fn directory(&self) -> String {
        format!("{DATE_COLUMN}={}/{HOUR_COLUMN}={}", self.date(), self.hour())
    }

    /// A path that no file has had. A segment's files sort next to each other.
    pub fn new_path(&self) -> String {
        format!("{}/{PREFIX}{}-{}{SUFFIX}", self.directory(), self.start, Uuid::new_v4())
    }

    pub fn partition_values(&self) -> HashMap<String, Option<String>> {
        HashMap::from([
            (DATE_COLUMN.to_owned(), Some(self.date())),
            (HOUR_COLUMN.to_owned(), Some(self.hour().to_owned())),
        ])
    }

    fn date(&self) -> String {
        format!("{}-{}-{}", &self.start[..4], &self.start[4..6], &self.start[6..8])
    }

    fn hour(&self) -> &str {
        let hour = &self.start[9..11];
        hour.strip_prefix('0').unwrap_or(hour)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_known_by_its_name() {
        for (start, directory) in [
            (0, "segment_date=1970-01-01/segment_hour=0"),
            (-1, "segment_date=1969-12-31/segment_hour=23"),
            (i64::MIN, "segment_date=0001-01-01/segment_hour=0"),
            (i64::MAX, "segment_date=9999-12-31/segment_hour=23"),
        ] {
            let segment = Segment::starting_at(start);
            assert_eq!(segment.directory(), directory);
            assert_eq!(Segment::of_file(&segment.new_path()), Some(segment));
        }
    }

    #[test]
    fn a_copy_or_another_writers_file_is_not_ours() {
        let ours = Segment::starting_at(0).new_path();
        for path in [
            format!("backup/{ours}"),
            format!("{ours}.bak"),
            ours.replace(".parquet", " (copy).parquet"),
            ours.replace("ringmill-", "part-"),
            ours.replace("19700101T", "1970010é"),
        ] {
            assert_eq!(Segment::of_file(&path), None, "{path}");
        }
    }
}
