//! Which tasks' unpublished rows a query counts.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::rows::RowsView;
use crate::stream::Offsets;

/// One task's unpublished rows, and the records that they came from.
#[derive(Clone)]
pub struct LiveRows {
    /// The task's group.
    pub group: usize,
    /// The table's epoch when the task began to read.
    pub epoch: i64,
    /// Where the rows begin, in each of the task's partitions.
    pub start: Offsets,
    /// Where they end.
    pub current: Offsets,
    /// The rows.
    pub view: RowsView,
}

impl LiveRows {
    fn progress(&self) -> i128 {
        let read = |(key, start): (_, &i64)| i128::from(*self.current.get(key).unwrap_or(start)) - i128::from(*start);
        self.start.iter().map(read).sum()
    }
}

/// The tasks whose rows go on exactly where the table ends, and of those that share a partition, the one that has
/// read most. Rows do not say which partition they came from, so a task counts whole or not at all.
pub(super) fn counted(mut tasks: Vec<LiveRows>, epoch: i64, published: &Offsets) -> Vec<LiveRows> {
    tasks.retain(|task| task.epoch == epoch && task.start.iter().all(|(key, start)| published.get(key) == Some(start)));
    tasks.sort_by_cached_key(|task| (Reverse(task.progress()), task.group));
    let mut taken = BTreeSet::new();
    tasks.retain(|task| {
        let is_free = !task.start.keys().any(|key| taken.contains(key));
        if is_free {
            taken.extend(task.start.keys().cloned());
        }
        is_free
    });
    tasks
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::stream::PartitionKey;

    /// A task of epoch 1 with each partition's number, start and position. `name` stands in for its group.
    fn task(name: usize, partitions: &[(i32, i64, i64)]) -> LiveRows {
        LiveRows {
            group: name,
            epoch: 1,
            start: partitions.iter().map(|it| (PartitionKey::of_events(it.0), it.1)).collect(),
            current: partitions.iter().map(|it| (PartitionKey::of_events(it.0), it.2)).collect(),
            view: RowsView::default(),
        }
    }

    fn table(offsets: &[i64]) -> Offsets {
        (0..).map(PartitionKey::of_events).zip(offsets.iter().copied()).collect()
    }

    fn names(tasks: &[LiveRows], published: &[i64]) -> Vec<usize> {
        counted(tasks.to_vec(), 1, &table(published)).iter().map(|task| task.group).collect()
    }

    #[test]
    fn of_two_replicas_the_one_that_has_read_most_counts() {
        let tasks = [task(1, &[(0, 0, 9), (1, 5, 5)]), task(2, &[(0, 0, 4), (1, 5, 12)]), task(3, &[(2, 0, 1)])];
        assert_eq!(names(&tasks, &[0, 5, 0]), [2, 3]);
    }

    #[test]
    fn rows_count_in_the_task_until_the_commit_and_in_the_table_after_it() {
        let (winner, loser) = (task(1, &[(0, 0, 10)]), task(2, &[(0, 0, 8)]));
        assert_eq!(names(&[winner.clone(), loser.clone()], &[0]), [1]);
        assert!(names(&[winner, loser.clone()], &[10]).is_empty());
        assert_eq!(names(&[task(1, &[(0, 10, 11)]), loser], &[10]), [1]);
    }

    #[test]
    fn a_task_from_before_a_reset_does_not_count_even_at_the_same_offsets() {
        assert!(names(&[LiveRows { epoch: 0, ..task(1, &[(0, 0, 10)]) }], &[0]).is_empty());
        assert!(names(&[task(1, &[(0, 0, 10)])], &[]).is_empty());
    }

    #[test]
    fn regrouped_partitions_count_once() {
        let tasks = [task(1, &[(0, 0, 5), (1, 0, 5)]), task(2, &[(0, 0, 7)]), task(3, &[(1, 0, 1)])];
        assert_eq!(names(&tasks, &[0, 0]), [1]);
        assert_eq!(names(&tasks, &[7, 0]), [3]);
    }

    proptest! {
        #[test]
        fn no_offset_counts_twice_and_none_is_passed_over(
            tasks in prop::collection::vec(prop::collection::btree_map(0..3, (0..2_i64, 0..4_i64), 1..4), 0..6),
        ) {
            let tasks = tasks.iter().map(|partitions| {
                task(0, &partitions.iter().map(|(at, (start, read))| (*at, *start, start + read)).collect::<Vec<_>>())
            });
            let mut ends = table(&[0, 1, 1]);
            for task in counted(tasks.collect(), 1, &ends.clone()) {
                for (key, current) in task.current {
                    prop_assert_eq!(ends.insert(key.clone(), current), Some(task.start[&key]));
                }
            }
        }
    }
}
