//! Merges a segment's small files. Only its commit takes the lock that publishes need.

use deltalake_core::arrow::array::new_null_array;
use deltalake_core::kernel::{Action, Remove};
use rustc_hash::FxHashSet;

use super::commit::{Change, Operation};
use super::error::TableError;
use super::layout::Segment;
use super::merge_plan::{Compaction, plan};
use super::offsets::Loss;
use super::schema::arrow_schema;
use super::segment::NewFile;
use super::snapshot::{DataFile, Snapshot};
use super::{Outcome, Table};
use crate::locking::lock;
use crate::time::now;

/// Late data leaves small files in many segments at once, so their merges share a commit.
const MERGES_PER_COMMIT: usize = 64;

/// What a compaction did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Compacted {
    /// The files that were merged.
    pub files_removed: usize,
    /// The files that replace them.
    pub files_added: usize,
    /// The rows that were rewritten.
    pub rows: u64,
}

/// Files of one segment that become one.
struct Merge<'a> {
    segment: Segment,
    inputs: Vec<&'a DataFile>,
}

impl Table {
    /// Merges small files into ones of at most `max_rows`. The rows stay as they are.
    ///
    /// A file that cannot be read is reported after the other segments have been merged.
    pub fn compact(
        &self,
        how: Compaction,
        max_rows: u64,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Compacted, TableError> {
        let _compacting = lock(&self.compacting);
        let snapshot = self.refresh()?;
        let mut compacted = Compacted::default();
        let mut failure = None;
        for merges in merges(&snapshot, how, max_rows).chunks(MERGES_PER_COMMIT) {
            let (mut done, mut files) = (Vec::new(), Vec::new());
            for merge in merges {
                match self.write_merged(&snapshot, merge, is_cancelled) {
                    Ok(Some(file)) => {
                        done.push(merge);
                        files.push(file);
                    }
                    Ok(None) => return Ok(compacted),
                    Err(error) => failure = failure.or(Some(error)),
                }
            }
            if !done.is_empty() && self.replace(&done, files, is_cancelled)? {
                let inputs = done.iter().flat_map(|merge| &merge.inputs);
                compacted.files_added += done.len();
                compacted.files_removed += inputs.clone().count();
                compacted.rows += inputs.map(|file| file.rows).sum::<u64>();
            }
        }
        failure.map_or(Ok(compacted), Err)
    }

    /// Copies the inputs into one file, a batch at a time. None if it was cancelled.
    fn write_merged(
        &self,
        snapshot: &Snapshot,
        merge: &Merge<'_>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Option<NewFile>, TableError> {
        let mut present = FxHashSet::default();
        for input in &merge.inputs {
            present.extend(snapshot.column_names(input)?);
        }
        let columns: Vec<_> = snapshot.columns.iter().filter(|it| present.contains(&it.name)).cloned().collect();
        let schema = arrow_schema(&columns);
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();

        let mut output = self.segments.create_in(merge.segment.clone(), &columns)?;
        for input in &merge.inputs {
            let before = output.rows();
            for batch in snapshot.read(input, &names)? {
                if is_cancelled() {
                    return Ok(None);
                }
                let batch = batch?;
                let arrays = schema.fields().iter().map(|field| match batch.column_by_name(field.name()) {
                    Some(array) => array.clone(),
                    None => new_null_array(field.data_type(), batch.num_rows()),
                });
                output.write_arrays(arrays.collect())?;
            }
            let found = output.rows() - before;
            if found != input.rows {
                let cause = format!("its file {:?} has {found} rows, and the log says {}", input.path, input.rows);
                return Err(TableError::refused(&snapshot.directory, cause));
            }
        }
        output.finish().map(Some)
    }

    /// Commits `files` in place of the inputs, if the table still has every one of those.
    fn replace(
        &self,
        merges: &[&Merge<'_>],
        files: Vec<NewFile>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<bool, TableError> {
        self.segments.sync_directories(&files)?;
        self.pauses.at("compacted");
        let outcome = self.commit(Change { operation: Operation::Compact, files, is_cancelled }, |snapshot| {
            let inputs = merges.iter().flat_map(|merge| merge.inputs.iter().map(|file| (&merge.segment, file)));
            let removals = inputs.map(|(segment, file)| {
                snapshot.files.contains(&file.path).then(|| removal(segment, file)).ok_or(Loss::Replaced)
            });
            Ok(removals.collect())
        })?;
        Ok(matches!(outcome, Outcome::Published { .. }))
    }
}

/// Outside writers' files are left alone.
fn merges(snapshot: &Snapshot, how: Compaction, max_rows: u64) -> Vec<Merge<'_>> {
    let ours: Vec<_> = snapshot.files.iter().filter_map(|file| Some((Segment::of_file(&file.path)?, file))).collect();
    let now = now();
    let mut merges = Vec::new();
    for files in ours.chunk_by(|left, right| left.0 == right.0) {
        for mut inputs in plan(files.iter().map(|(_, file)| *file).collect(), how, max_rows, now) {
            inputs.sort_by_key(|file| file.min_time);
            merges.push(Merge { segment: files[0].0.clone(), inputs });
        }
    }
    merges
}

fn removal(segment: &Segment, file: &DataFile) -> Action {
    Action::Remove(Remove {
        path: file.path.clone(),
        data_change: false,
        deletion_timestamp: Some(now()),
        extended_file_metadata: Some(true),
        partition_values: Some(segment.partition_values()),
        size: Some(file.bytes as i64),
        ..Remove::default()
    })
}
