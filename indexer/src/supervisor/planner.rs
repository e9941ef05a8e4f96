//! Which tasks to start, stop and give up on. It has no clock and does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::stream::PartitionKey;

/// Failures in a row that make a supervisor unhealthy, as in Druid.
pub(super) const UNHEALTHY_AFTER: u32 = 3;
/// How long a stopping task may go on with a publish that has nothing left to commit.
const GRACE: Duration = Duration::from_secs(5);

/// The wait after so many failures in a row.
pub(super) fn backoff(failures: u32) -> Duration {
    (Duration::from_millis(250) * (1 << failures.saturating_sub(1).min(7))).min(Duration::from_secs(30))
}

/// Deals sorted partitions out to at most `task_count` groups. For one topic, that is partition modulo `task_count`.
pub(super) fn spread(
    partitions: impl ExactSizeIterator<Item = PartitionKey>,
    task_count: usize,
) -> Vec<Vec<PartitionKey>> {
    let mut groups = vec![Vec::new(); task_count.min(partitions.len())];
    for (index, partition) in partitions.enumerate() {
        groups[index % task_count].push(partition);
    }
    groups
}

/// The partitions of each group that should be read now, by its number.
pub(super) type Wanted<'a> = BTreeMap<usize, &'a [PartitionKey]>;

#[derive(Clone, Copy)]
pub(super) struct TaskFacts<'a> {
    pub(super) group: usize,
    pub(super) partitions: &'a [PartitionKey],
    pub(super) is_stopping: bool,
    /// When it began to publish or was told to stop, whichever came first.
    pub(super) busy_since: Option<Instant>,
    /// Whether the table's offsets have moved on from the task's start.
    pub(super) is_overtaken: bool,
}

/// A task is named by its place among the facts.
#[derive(Debug, PartialEq)]
pub(super) enum Action {
    Start {
        group: usize,
    },
    /// Have it publish and end.
    Stop {
        task: usize,
    },
    /// Cancel it, as failed.
    TimeOut {
        task: usize,
    },
    /// Cancel it, as it has nothing to add.
    Dismiss {
        task: usize,
    },
}

#[derive(Clone, Copy)]
struct Failures {
    count: u32,
    retry_at: Instant,
}

pub(super) struct Planner {
    replicas: usize,
    completion_timeout: Duration,
    failures: BTreeMap<usize, Failures>,
}

impl Planner {
    pub(super) fn new(replicas: usize, completion_timeout: Duration) -> Self {
        Self { replicas, completion_timeout, failures: BTreeMap::new() }
    }

    pub(super) fn handle_failure(&mut self, now: Instant, group: usize) {
        let count = self.failures.get(&group).map_or(1, |failures| failures.count.saturating_add(1));
        self.failures.insert(group, Failures { count, retry_at: now + backoff(count) });
    }

    pub(super) fn handle_success(&mut self, group: usize) {
        self.failures.remove(&group);
    }

    pub(super) fn handle_reset(&mut self) {
        self.failures.clear();
    }

    pub(super) fn has_unhealthy_tasks(&self) -> bool {
        self.failures.values().any(|failures| failures.count >= UNHEALTHY_AFTER)
    }

    pub(super) fn plan(&self, now: Instant, wanted: &Wanted, tasks: &[TaskFacts]) -> Vec<Action> {
        let mut actions = Vec::new();
        let mut serving = BTreeMap::<usize, usize>::new();
        let mut owed = BTreeSet::new();
        for (task, facts) in tasks.iter().enumerate() {
            let busy_for = facts.busy_since.map(|since| now.saturating_duration_since(since));
            if busy_for.is_some_and(|time| time >= self.completion_timeout) {
                actions.push(Action::TimeOut { task });
            } else if facts.is_stopping && facts.is_overtaken && busy_for.is_some_and(|time| time >= GRACE) {
                actions.push(Action::Dismiss { task });
            } else if !facts.is_stopping && wanted.get(&facts.group) == Some(&facts.partitions) {
                *serving.entry(facts.group).or_default() += 1;
                continue;
            } else if !facts.is_stopping {
                actions.push(Action::Stop { task });
            }
            owed.extend(facts.partitions);
        }
        for (&group, partitions) in wanted {
            // A task that started before a leaving one had published would only have to start over.
            let is_free = !partitions.iter().any(|partition| owed.contains(partition));
            if is_free && self.failures.get(&group).is_none_or(|failures| failures.retry_at <= now) {
                let running = serving.get(&group).copied().unwrap_or(0);
                actions.extend((running..self.replicas).map(|_| Action::Start { group }));
            }
        }
        actions
    }
}

#[cfg(test)]
pub(super) mod tests {
    use ringmill_wire::TopicId;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(60);

    pub(in crate::supervisor) fn key(topic: &str, id: u8, partition: i32) -> PartitionKey {
        PartitionKey { topic: topic.into(), id: TopicId::from_random(id.into()), partition }
    }

    fn keys(partitions: &[i32]) -> Vec<PartitionKey> {
        partitions.iter().map(|partition| key("edits", 1, *partition)).collect()
    }

    fn reading(group: usize, partitions: &[PartitionKey]) -> TaskFacts<'_> {
        TaskFacts { group, partitions, is_stopping: false, busy_since: None, is_overtaken: false }
    }

    fn all(groups: &[Vec<PartitionKey>]) -> Wanted<'_> {
        groups.iter().map(Vec::as_slice).enumerate().collect()
    }

    #[test]
    fn partitions_are_dealt_out_and_no_group_is_empty() {
        assert_eq!(spread(keys(&[0, 1, 2]).into_iter(), 2), [keys(&[0, 2]), keys(&[1])]);
        assert_eq!(spread(keys(&[0]).into_iter(), 8), [keys(&[0])]);
    }

    #[test]
    fn every_group_is_filled_up_to_its_replicas() {
        let groups = [keys(&[0]), keys(&[1])];
        let actions = Planner::new(2, TIMEOUT).plan(Instant::now(), &all(&groups), &[reading(0, &groups[0])]);
        assert_eq!(actions, [0, 1, 1].map(|group| Action::Start { group }));
    }

    #[test]
    fn a_group_takes_a_new_partition_only_after_its_task_has_published() {
        let (planner, now) = (Planner::new(1, TIMEOUT), Instant::now());
        let (before, groups) = (keys(&[0]), [keys(&[0, 2]), keys(&[1])]);
        let mut tasks = [reading(0, &before), reading(1, &groups[1])];
        assert_eq!(planner.plan(now, &all(&groups), &tasks), [Action::Stop { task: 0 }]);
        tasks[0].is_stopping = true;
        assert_eq!(planner.plan(now, &all(&groups), &tasks), []);
        assert_eq!(planner.plan(now, &all(&groups), &tasks[1..]), [Action::Start { group: 0 }]);
    }

    #[test]
    fn a_publish_is_given_up_at_the_completion_timeout() {
        let (planner, now, groups) = (Planner::new(1, TIMEOUT), Instant::now(), [keys(&[0])]);
        let tasks = [TaskFacts { busy_since: Some(now), ..reading(0, &groups[0]) }];
        assert_eq!(planner.plan(now + TIMEOUT / 2, &all(&groups), &tasks), []);
        assert_eq!(planner.plan(now + TIMEOUT, &all(&groups), &tasks), [Action::TimeOut { task: 0 }]);
    }

    #[test]
    fn a_stuck_replica_whose_rows_another_published_does_not_hold_up_a_stop() {
        let (planner, now, partitions) = (Planner::new(2, TIMEOUT), Instant::now(), keys(&[0]));
        let stuck = TaskFacts { is_stopping: true, busy_since: Some(now), ..reading(0, &partitions) };
        assert_eq!(planner.plan(now + GRACE, &Wanted::new(), &[stuck]), []);
        let overtaken = TaskFacts { is_overtaken: true, ..stuck };
        assert_eq!(planner.plan(now + GRACE, &Wanted::new(), &[overtaken]), [Action::Dismiss { task: 0 }]);
    }

    #[test]
    fn failures_delay_the_successor_and_three_are_unhealthy_until_that_group_succeeds() {
        let (mut planner, now, groups) = (Planner::new(1, TIMEOUT), Instant::now(), [keys(&[0])]);
        (0..3).for_each(|_| planner.handle_failure(now, 0));
        assert_eq!(planner.plan(now + backoff(2), &all(&groups), &[]), []);
        assert_eq!(planner.plan(now + backoff(3), &all(&groups), &[]), [Action::Start { group: 0 }]);
        planner.handle_success(1);
        assert!(planner.has_unhealthy_tasks());
        planner.handle_success(0);
        assert!(!planner.has_unhealthy_tasks());
        assert_eq!(backoff(u32::MAX), Duration::from_secs(30));
    }
}
