//! One spec's time in force: its tasks, and what it knows of the stream. Nothing here waits.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::health::{Contact, ErrorClass, Phase, RecentErrors};
use super::listing::{Listing, Loss, describe};
use super::planner::{Action, Planner, TaskFacts, Wanted, backoff, spread};
use super::survey::Findings;
use super::{CommandError, Posted, Supervisor};
use crate::stream::{Offsets, PartitionKey, StreamError};
use crate::table::{Snapshot, Table};
use crate::task::{Context, End, Replicas, Task, has_moved, stored_offsets};

/// A task that has run for so long, and has nothing to publish, shows that the cause of earlier failures is gone.
const PROOF_OF_HEALTH: Duration = Duration::from_secs(30);
const CURE: &str = "to accept the loss and read on, POST resetOffsets or reset, or set resetOffsetAutomatically";

pub(super) struct Term {
    pub(super) posted: Arc<Posted>,
    pub(super) tasks: Vec<Arc<Task>>,
    pub(super) listing: Listing,
    pub(super) truncations: Offsets,
    /// The table's epoch when the last finished survey began.
    pub(super) surveyed_epoch: Option<i64>,
    /// Whether the consumer group is behind the table.
    pub(super) owes_offsets: bool,
    planner: Planner,
    contact: Contact,
    groups: Vec<Vec<PartitionKey>>,
    replicas: BTreeMap<usize, Arc<Replicas>>,
    /// Those that stand now that the tasks have published what they had read.
    losses: Vec<Loss>,
    epoch: Option<i64>,
    /// When the last survey ended, and the wait after it.
    survey_timer: (Instant, Duration),
    wants_survey: bool,
    is_surveying: bool,
}

impl Term {
    pub(super) fn new(posted: Arc<Posted>, now: Instant, delay: Duration) -> Self {
        Self {
            planner: Planner::new(posted.spec.io.replicas, posted.spec.io.completion_timeout),
            posted,
            tasks: Vec::new(),
            listing: Listing::default(),
            truncations: Offsets::new(),
            surveyed_epoch: None,
            owes_offsets: false,
            contact: Contact::default(),
            groups: Vec::new(),
            replicas: BTreeMap::new(),
            losses: Vec::new(),
            epoch: None,
            survey_timer: (now, delay),
            wants_survey: false,
            is_surveying: false,
        }
    }

    pub(super) fn phase(&self) -> Phase {
        match self.contact.phase() {
            _ if !self.losses.is_empty() && !self.posted.spec.tuning.reset_offset_automatically => {
                Phase::UnhealthySupervisor
            }
            Phase::Running if self.planner.has_unhealthy_tasks() => Phase::UnhealthyTasks,
            phase => phase,
        }
    }

    /// Whether a survey is due. If so, the caller runs it.
    pub(super) fn begin_survey(&mut self, now: Instant) -> bool {
        let (since, wait) = self.survey_timer;
        let is_due = !self.is_surveying && (self.wants_survey || now.saturating_duration_since(since) >= wait);
        if is_due {
            (self.is_surveying, self.wants_survey, self.contact.has_tried) = (true, false, true);
        }
        is_due
    }

    pub(super) fn handle_survey(&mut self, now: Instant, findings: Findings, errors: &mut RecentErrors) {
        let (spec, Findings { epoch, listing, skipped, error }) = (&self.posted.spec, findings);
        if let Some(mut listing) = listing {
            // Offsets that could not be fetched stay as they were last seen.
            if listing.latest.is_empty() && listing.partitions == self.listing.partitions {
                listing = std::mem::take(&mut self.listing);
            }
            self.groups = spread(listing.partitions.iter().cloned(), spec.io.task_count);
            self.listing = listing;
        }
        if !skipped.is_empty() {
            let message = format!("{}; resetOffsetAutomatically has reset the offsets", describe(&skipped));
            errors.push(&spec.data_source, ErrorClass::OffsetsLost, message);
        }
        let class = error.map(|error| {
            let is_of_stream = matches!(error, CommandError::Stream(_) | CommandError::Wrong(_));
            let class = if is_of_stream { ErrorClass::StreamError } else { ErrorClass::TableError };
            errors.push(&spec.data_source, class, error.to_string());
            class
        });
        self.contact.handle_survey(class);
        let wait = if class.is_some() { backoff(self.contact.failures).min(spec.io.period) } else { spec.io.period };
        (self.survey_timer, self.is_surveying, self.surveyed_epoch) = ((now, wait), false, epoch);
        self.tell_losses(errors);
    }

    /// Starts and stops tasks. A term that is `retiring` only stops them.
    pub(super) fn step(
        &mut self,
        now: Instant,
        supervisor: &Supervisor,
        table: &Arc<Table>,
        retiring: bool,
        errors: &mut RecentErrors,
    ) {
        self.reap(now, errors);
        // Taken after the reaping, it has all that the ended tasks published.
        let snapshot = table.snapshot();
        if self.epoch.replace(snapshot.epoch).is_some_and(|epoch| epoch != snapshot.epoch) {
            self.tasks.drain(..).for_each(|task| task.cancel());
            // The new offsets may be of a topic that is newer than the listing.
            (self.listing, self.groups, self.truncations) = Default::default();
            self.planner.handle_reset();
            (self.wants_survey, self.owes_offsets) = (true, true);
        }
        let losses = self.listing.losses(&snapshot.offsets, &self.truncations);
        let spec = self.posted.spec.clone();
        // A reset drops every task's rows, so before an automatic one they all publish.
        let resets = spec.tuning.reset_offset_automatically && !losses.is_empty();
        let is_readable =
            |key: &PartitionKey| snapshot.offsets.contains_key(key) && !losses.iter().any(|loss| loss.blocks(key));
        let is_wanted =
            |partitions: &[PartitionKey]| !(retiring || resets || spec.suspended) && partitions.iter().all(is_readable);
        let wanted: Wanted =
            self.groups.iter().map(Vec::as_slice).enumerate().filter(|(_, keys)| is_wanted(keys)).collect();
        let facts: Vec<_> = self.tasks.iter().map(|task| facts(task, &snapshot)).collect();
        let actions = self.planner.plan(now, &wanted, &facts);

        let planned = self.tasks.clone();
        for action in actions {
            match action {
                Action::Start { group } => self.start(now, supervisor, table, &snapshot, group, errors),
                Action::Stop { task } => planned[task].stop(),
                Action::Dismiss { task } => self.cancel(&planned[task]),
                Action::TimeOut { task } => {
                    self.cancel(&planned[task]);
                    let cause =
                        format!("it did not publish within completionTimeout ({:?})", spec.io.completion_timeout);
                    self.fail(now, planned[task].group, cause, errors);
                }
            }
        }

        let is_drained = self.tasks.is_empty();
        let is_read = |loss: &Loss| self.tasks.iter().flat_map(|task| &task.partitions).any(|key| loss.blocks(key));
        let standing: Vec<_> =
            losses.into_iter().filter(|loss| if resets { is_drained } else { !is_read(loss) }).collect();
        if standing != self.losses {
            self.wants_survey |= resets && is_drained;
            self.losses = standing;
            self.tell_losses(errors);
        }
    }

    fn tell_losses(&self, errors: &mut RecentErrors) {
        let spec = &self.posted.spec;
        if !self.losses.is_empty() && !spec.tuning.reset_offset_automatically {
            errors.push(&spec.data_source, ErrorClass::OffsetsLost, format!("{}; {CURE}", describe(&self.losses)));
        }
    }

    fn reap(&mut self, now: Instant, errors: &mut RecentErrors) {
        for task in std::mem::take(&mut self.tasks) {
            let mut report = task.report();
            let (has_published, end) = (std::mem::take(&mut report.has_published), report.end.take());
            let is_idle = end.is_none()
                && report.current == report.start
                && now.saturating_duration_since(task.started) >= PROOF_OF_HEALTH;
            drop(report);
            self.owes_offsets |= has_published;
            if has_published || is_idle || matches!(end, Some(End::Succeeded)) {
                self.planner.handle_success(task.group);
            }
            match end {
                None => self.tasks.push(task),
                Some(End::Succeeded | End::Superseded) => {}
                Some(End::Failed(cause)) => self.fail(now, task.group, cause, errors),
                Some(End::Stream(error)) => self.handle_stream_error(now, task.group, error, errors),
            }
        }
    }

    fn handle_stream_error(&mut self, now: Instant, group: usize, error: StreamError, errors: &mut RecentErrors) {
        self.wants_survey = true;
        match error {
            StreamError::OutOfRange { partition, wanted, earliest, .. } if wanted < earliest => {
                self.listing.earliest.insert(partition, earliest);
            }
            StreamError::Truncated { partition, end, .. } => {
                self.truncations.insert(partition, end);
            }
            error => self.fail(now, group, error, errors),
        }
    }

    fn fail(&mut self, now: Instant, group: usize, cause: impl Display, errors: &mut RecentErrors) {
        self.planner.handle_failure(now, group);
        let message = format!("a task of group {group} failed: {cause}");
        errors.push(&self.posted.spec.data_source, ErrorClass::TaskFailed, message);
    }

    fn cancel(&mut self, task: &Arc<Task>) {
        task.cancel();
        self.tasks.retain(|other| !Arc::ptr_eq(other, task));
    }

    fn start(
        &mut self,
        now: Instant,
        supervisor: &Supervisor,
        table: &Arc<Table>,
        snapshot: &Snapshot,
        group: usize,
        errors: &mut RecentErrors,
    ) {
        let (settings, _) = self.posted.client.get().expect("groups come from a survey, which had the client");
        let start = stored_offsets(snapshot, &self.groups[group]).expect("a wanted group has all its offsets");
        let context = Context {
            spec: self.posted.spec.clone(),
            settings: settings.clone(),
            table: table.clone(),
            spill_dir: supervisor.store.spill_dir().to_owned(),
            pauses: supervisor.pauses.clone(),
            totals: supervisor.totals.clone(),
            replicas: self.replicas.entry(group).or_default().clone(),
            supervisor: supervisor.wake.clone(),
        };
        match Task::spawn(context, group, snapshot.epoch, start) {
            Ok(task) => self.tasks.push(task),
            Err(cause) => self.fail(now, group, format_args!("cannot start its thread: {cause}"), errors),
        }
    }
}

fn facts<'a>(task: &'a Task, snapshot: &Snapshot) -> TaskFacts<'a> {
    let report = task.report();
    TaskFacts {
        group: task.group,
        partitions: &task.partitions,
        is_stopping: report.stopping_since.is_some(),
        busy_since: report.publishing_since.into_iter().chain(report.stopping_since).min(),
        is_overtaken: has_moved(snapshot, &report.start),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::spec::Spec;

    #[test]
    fn a_truncation_blocks_its_partition_even_if_the_new_log_is_as_long() {
        let spec = Spec::from_value(json!({
            "type": "kafka",
            "dataSchema": {"dataSource": "events", "timestampSpec": {"column": "t"}, "dimensionsSpec": {}},
            "ioConfig": {
                "topic": "events",
                "inputFormat": {"type": "json"},
                "consumerProperties": {"bootstrap.servers": "127.0.0.1:9092"},
            },
        }));
        let (now, key) = (Instant::now(), PartitionKey::of_events(0));
        let mut term = Term::new(Posted::new(spec.unwrap()), now, Duration::ZERO);
        term.listing.partitions.push(key.clone());
        let error = StreamError::Truncated { partition: key.clone(), wanted: 110, end: 110 };
        term.handle_stream_error(now, 0, error, &mut RecentErrors::default());

        let losses = term.listing.losses(&[(key.clone(), 110)].into(), &term.truncations);
        assert_eq!(losses, [Loss::Truncated { partition: key, stored: 110, end: 110 }]);
    }
}
