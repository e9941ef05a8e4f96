//! Decides which of a segment's files to merge.

use super::snapshot::DataFile;

/// A merged file is no larger than this, and than `maxRowsPerSegment`.
const MAX_BYTES: u64 = 128 << 20;
/// This many files are merged even while their segment is still being written.
const MANY_FILES: usize = 8;
/// After this long without a new file, two are enough.
const QUIET_MS: i64 = 10 * 60 * 1000;
/// Rewriting so few rows costs less than the commit does.
const FEW_ROWS: u64 = 10_000;

/// How eager a compaction is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compaction {
    /// Merges files of like size once they are many or their segment is quiet.
    Tiered,
    /// Merges whatever fits into one file.
    Force,
}

/// The groups of one segment's `files` that each become one file.
pub(super) fn plan(mut files: Vec<&DataFile>, how: Compaction, max_rows: u64, now: i64) -> Vec<Vec<&DataFile>> {
    let is_quiet = files.iter().all(|file| now.saturating_sub(file.written_at) >= QUIET_MS);
    files.sort_by_key(|file| file.rows);
    let mut groups = Vec::new();
    let mut rest = &files[..];
    while rest.len() >= 2 {
        let fitting = fitting(rest, max_rows);
        let (count, enough) = match how {
            Compaction::Force => (fitting, 2),
            Compaction::Tiered if is_quiet => (alike(&rest[..fitting]), 2),
            Compaction::Tiered => (alike(&rest[..fitting]), MANY_FILES),
        };
        if count >= enough {
            groups.push(rest[..count].to_vec());
        }
        rest = &rest[count.max(1)..];
    }
    groups
}

/// How many of the first files fit into one.
fn fitting(files: &[&DataFile], max_rows: u64) -> usize {
    let (mut rows, mut bytes) = (0_u64, 0_u64);
    let fits = |file: &&&DataFile| {
        (rows, bytes) = (rows.saturating_add(file.rows), bytes.saturating_add(file.bytes));
        rows <= max_rows && bytes <= MAX_BYTES
    };
    files.iter().take_while(fits).count()
}

/// How many of the smallest files can be merged so that even the largest of them at least doubles.
/// A row is therefore rewritten only once for each doubling of its file.
fn alike(ascending: &[&DataFile]) -> usize {
    let (mut count, mut smaller) = (0, 0_u64);
    for (index, file) in ascending.iter().enumerate() {
        if file.rows <= smaller.max(FEW_ROWS) {
            count = index + 1;
        }
        smaller = smaller.saturating_add(file.rows);
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(rows: u64) -> DataFile {
        DataFile { path: String::new(), rows, bytes: rows, min_time: 0, max_time: 0, written_at: 0 }
    }

    fn merged(rows: &[u64], how: Compaction, max_rows: u64, now: i64) -> Vec<Vec<u64>> {
        let files: Vec<_> = rows.iter().copied().map(file).collect();
        let groups = plan(files.iter().collect(), how, max_rows, now);
        groups.iter().map(|group| group.iter().map(|file| file.rows).collect()).collect()
    }

    #[test]
    fn a_busy_segment_waits_for_many_files_and_a_quiet_one_does_not() {
        assert!(merged(&[5; 7], Compaction::Tiered, u64::MAX, 0).is_empty());
        assert_eq!(merged(&[5; 8], Compaction::Tiered, u64::MAX, 0), [[5; 8]]);
        assert_eq!(merged(&[5; 2], Compaction::Tiered, u64::MAX, QUIET_MS), [[5; 2]]);
    }

    #[test]
    fn late_rows_rewrite_a_large_file_only_by_force() {
        assert_eq!(merged(&[1_000_000, 3, 4], Compaction::Tiered, u64::MAX, QUIET_MS), [[3, 4]]);
        assert_eq!(merged(&[1_000_000, 3, 4], Compaction::Force, u64::MAX, 0), [[3, 4, 1_000_000]]);
    }

    #[test]
    fn a_merged_file_keeps_to_the_limits() {
        assert_eq!(merged(&[4, 4, 4, 4, 4, 11], Compaction::Force, 10, 0), [[4, 4], [4, 4]]);
        assert!(merged(&[MAX_BYTES, 1], Compaction::Force, u64::MAX, 0).is_empty());
    }

    #[test]
    fn a_thousand_handoffs_rewrite_each_row_a_few_times_and_leave_few_files() {
        for now in [0, QUIET_MS] {
            let (mut files, mut rewritten) = (Vec::new(), 0);
            for handoff in [20_000; 1000] {
                files.push(handoff);
                for group in merged(&files, Compaction::Tiered, u64::MAX, now) {
                    for rows in &group {
                        files.swap_remove(files.iter().position(|it| it == rows).unwrap());
                    }
                    files.push(group.iter().sum());
                    rewritten += group.iter().sum::<u64>();
                }
            }
            assert!(rewritten <= 10 * 1000 * 20_000, "{rewritten}");
            assert!(files.len() <= 20, "{files:?}");
        }
    }
}
