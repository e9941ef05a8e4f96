//! How the replicas of a group keep out of each other's way.
//!
//! None of this is needed for exactly-once, which the table's commit ensures. But a replica must drop its rows when
//! another publishes, and if it had read further, queries would lose those rows until it has read them again. So the
//! one that publishes first reads as far as the others, and they stand still meanwhile, for a short time at most.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::Task;
use crate::locking::lock;
use crate::stream::Offsets;

/// How long the others stand still for one that publishes. The second is several times what writing a row takes.
const PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE_PER_ROW: Duration = Duration::from_micros(10);

#[derive(Default)]
pub(crate) struct Replicas(Mutex<Vec<Weak<Task>>>);

fn others<'a>(members: &'a [Weak<Task>], task: &'a Task) -> impl Iterator<Item = Arc<Task>> + 'a {
    members.iter().filter_map(Weak::upgrade).filter(|other| other.id != task.id && !other.is_cancelled())
}

fn is_anothers_turn(members: &[Weak<Task>], task: &Task) -> bool {
    others(members, task).any(|other| {
        let report = other.report();
        report.publishing_since.is_some_and(|since| since.elapsed() < report.patience)
    })
}

impl Replicas {
    pub(super) fn join(&self, task: &Arc<Task>) {
        let mut members = lock(&self.0);
        members.retain(|member| member.strong_count() > 0);
        members.push(Arc::downgrade(task));
    }

    pub(super) fn must_wait(&self, task: &Task) -> bool {
        is_anothers_turn(&lock(&self.0), task)
    }

    /// Marks the task as publishing, unless it must wait.
    pub(super) fn take_turn(&self, task: &Task) -> bool {
        let rows = u32::try_from(task.read().rows.rows()).unwrap_or(u32::MAX);
        let members = lock(&self.0);
        let is_free = !is_anothers_turn(&members, task);
        if is_free {
            let mut report = task.report();
            (report.publishing_since, report.patience) = (Some(Instant::now()), PATIENCE + PATIENCE_PER_ROW * rows);
        }
        is_free
    }

    /// Whether another has read more of any partition of `current`.
    pub(super) fn is_behind(&self, task: &Task, current: &Offsets) -> bool {
        let others: Vec<_> = others(&lock(&self.0), task).collect();
        // Their progress and not their reports, so that a response that is being parsed counts.
        others.iter().any(|other| {
            let theirs = &other.read().current;
            current.iter().any(|(key, own)| theirs.get(key) > Some(own))
        })
    }
}
