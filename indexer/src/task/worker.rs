//! A task's thread: read, spill, publish, and again.
//!
//! The progress is locked for writing only to add rows and to clear them, so queries go on during a spill or a publish.

use std::fmt::Display;
use std::mem;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use ringmill_wire::batch::Entry;

use super::meters::{Counts, Sample, excerpt};
use super::{Context, End, Progress, Task, has_moved, stored_offsets};
use crate::input::{self, Parser};
use crate::locking::lock;
use crate::stream::{Consumer, LeaderEpochs, Offsets, PartitionKey, Polled, StreamError};
use crate::table::{Outcome, Publication, Snapshot};
use crate::time;

/// The longest that a quiet stream delays a command.
const POLL_WAIT: Duration = Duration::from_millis(50);
const TURN_WAIT: Duration = Duration::from_millis(5);
/// How long a task that is about to publish may read on, to get as far as its replicas.
const CATCH_UP: Duration = Duration::from_secs(1);

type Step = Result<(), End>;

fn failed(doing: &str, cause: impl Display) -> End {
    End::Failed(format!("cannot {doing}: {cause}"))
}

pub(super) struct Worker<'a> {
    task: &'a Task,
    context: &'a Context,
    parser: Parser,
    consumer: Consumer,
    /// Those of the task's current offsets.
    leader_epochs: LeaderEpochs,
    /// The rest of a response that a spill or a publish interrupted.
    pending: Option<Polled>,
    /// Why nothing more can be read.
    broken: Option<StreamError>,
    unpublished: Counts,
    published_parse_errors: u64,
    last_publish: Instant,
    last_metered: Instant,
    trouble: Option<String>,
}

impl<'a> Worker<'a> {
    pub(super) fn run(task: &'a Task, context: &'a Context) -> End {
        let start = task.read().start.clone();
        // If the table has left `start` behind, the first step connects again.
        let snapshot = context.table.snapshot();
        task.write().rows.adopt_columns(&snapshot.columns);
        let leader_epochs = stored_leader_epochs(&snapshot, &task.partitions);
        let consumer = match connect(context, &start, &leader_epochs) {
            Ok(consumer) => consumer,
            Err(end) => return end,
        };
        let mut worker = Self {
            task,
            context,
            parser: Parser::new(&context.spec, task.start_time),
            consumer,
            leader_epochs,
            pending: None,
            broken: None,
            unpublished: Counts::default(),
            published_parse_errors: 0,
            last_publish: task.started,
            last_metered: task.started,
            trouble: None,
        };
        loop {
            if let Err(end) = worker.step() {
                task.cancel();
                return end;
            }
        }
    }

    fn step(&mut self) -> Step {
        let (task, Context { spec, replicas, .. }) = (self.task, self.context);
        // In this order, a publish that ended the wait is in the table.
        let must_wait = replicas.must_wait(task);
        self.follow_table()?;
        if must_wait {
            std::thread::sleep(TURN_WAIT);
            return Ok(());
        }
        let is_ending = self.broken.is_some()
            || task.report().stopping_since.is_some()
            || task.started.elapsed() >= spec.io.task_duration;
        let is_due = is_ending
            || task.wants_handoff.load(Ordering::SeqCst)
            || self.last_publish.elapsed() >= spec.tuning.intermediate_handoff_period
            || task.read().rows.wants_publishing();
        if !is_due {
            return self.read();
        }
        // A replica that retention overtook would publish up to a gap that another has already read across.
        let is_overtaken = match &self.broken {
            Some(StreamError::OutOfRange { partition, .. }) => self.is_behind(|key| key == partition),
            _ => false,
        };
        if self.has_read() && !is_overtaken {
            if !replicas.take_turn(task) {
                return Ok(());
            }
            task.wants_handoff.store(false, Ordering::SeqCst);
            let outcome = self.catch_up().and_then(|()| self.publish());
            task.report().publishing_since = None;
            outcome?;
        } else {
            task.wants_handoff.store(false, Ordering::SeqCst);
        }
        self.last_publish = Instant::now();
        // What broke the stream no longer counts if a replica has published past it.
        self.follow_table()?;
        match self.broken.take() {
            Some(error) => Err(End::Stream(error)),
            None if is_ending => Err(End::Succeeded),
            None => self.read(),
        }
    }

    fn has_read(&self) -> bool {
        let progress = self.task.read();
        progress.current != progress.start
    }

    /// Whether a replica has read more of any partition that `counts`.
    fn is_behind(&self, counts: impl Fn(&PartitionKey) -> bool) -> bool {
        let mut current = self.task.read().current.clone();
        current.retain(|key, _| counts(key));
        self.context.replicas.is_behind(self.task, &current)
    }

    /// If another task has published these partitions, drops the rows and goes on from the table's offsets.
    fn follow_table(&mut self) -> Step {
        let snapshot = self.context.table.snapshot();
        if self.task.is_cancelled() || snapshot.epoch != self.task.epoch {
            return Err(End::Superseded);
        }
        if !has_moved(&snapshot, &self.task.read().start) {
            return Ok(());
        }
        let stored = stored_offsets(&snapshot, &self.task.partitions).ok_or(End::Superseded)?;
        let dropped = mem::take(&mut self.unpublished);
        let leader_epochs = stored_leader_epochs(&snapshot, &self.task.partitions);
        if stored == self.task.read().current && leader_epochs == self.leader_epochs {
            self.published_parse_errors += dropped.parse_errors();
        } else {
            self.consumer = connect(self.context, &stored, &leader_epochs)?;
            (self.leader_epochs, self.pending, self.broken) = (leader_epochs, None, None);
        }
        self.clear(stored, &snapshot);
        Ok(())
    }

    /// Only once the table's snapshot has these offsets: until then, queries need the rows.
    fn clear(&mut self, offsets: Offsets, snapshot: &Snapshot) {
        let mut progress = self.task.write();
        progress.rows.clear();
        progress.rows.adopt_columns(&snapshot.columns);
        (progress.start, progress.current) = (offsets.clone(), offsets.clone());
        drop(progress);
        let mut report = self.task.report();
        (report.start, report.current) = (offsets.clone(), offsets);
        self.last_publish = Instant::now();
    }

    fn catch_up(&mut self) -> Step {
        let since = Instant::now();
        while self.broken.is_none()
            && since.elapsed() < CATCH_UP
            && !self.task.read().rows.wants_publishing()
            && self.is_behind(|_| true)
        {
            self.read()?;
        }
        Ok(())
    }

    /// Takes in one response, or as much of it as fits before the next spill or publish.
    fn read(&mut self) -> Step {
        let polled = self.pending.take().map_or_else(|| self.consumer.poll(POLL_WAIT), Ok);
        let mut counts = Counts::default();
        match polled {
            Err(error) => self.broken = Some(error),
            Ok(polled) if polled.is_empty() => self.tell_trouble(),
            Ok(polled) => self.add(polled, &mut counts)?,
        }
        self.unpublished += counts;
        let progress = self.task.read();
        let mut report = self.task.report();
        report.counts += counts;
        report.rates.observe(counts, mem::replace(&mut self.last_metered, Instant::now()).elapsed());
        if report.current != progress.current {
            report.current = progress.current.clone();
        }
        drop(report);

        let is_full = progress.rows.is_full();
        drop(progress);
        if is_full {
            self.spill()?;
            self.context.pauses.at("spilled");
        }
        Ok(())
    }

    fn spill(&self) -> Step {
        let run = self.task.read().rows.write_run().map_err(|cause| failed("spill rows to disk", cause))?;
        self.task.write().rows.replace_memory(run);
        Ok(())
    }

    fn add(&mut self, mut polled: Polled, counts: &mut Counts) -> Step {
        let (task, context) = (self.task, self.context);
        let mut progress = task.write();
        // Asked under the lock, so that a replica that takes its turn later sees these rows.
        if task.report().publishing_since.is_none() && context.replicas.must_wait(task) {
            self.pending = Some(polled);
            return Ok(());
        }
        let limit = context.spec.tuning.max_parse_exceptions;
        let earlier_errors = self.published_parse_errors + self.unpublished.parse_errors();
        let mut fatal = None;
        let Progress { current, rows, .. } = &mut *progress;
        let visited = polled.each_record(current, &mut self.leader_epochs, |partition, entry| {
            let (offset, value) = match entry {
                Entry::Whole(record) => (record.offset.0, record.value.unwrap_or_default()),
                Entry::Oversized { offset, .. } => (offset.0, &[][..]),
            };
            counts.processed_bytes += value.len() as u64;
            self.parser.parse(&partition.topic, entry, rows, |outcome| {
                let Some(cause) = count(counts, outcome) else { return };
                if earlier_errors + counts.parse_errors() > limit && fatal.is_none() {
                    fatal = Some(format!(
                        "more than maxParseExceptions ({limit}) rows could not be parsed, the last at offset {offset} \
                         of {partition}: {cause}; correct the spec, or raise the limit"
                    ));
                }
                note_bad_row(context, partition, offset, value, cause);
            });
            let must_pause = fatal.is_some() || rows.is_full() || rows.wants_publishing();
            if must_pause { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        if let Some(cause) = fatal {
            // Before the lock goes, so that no query sees past the limit.
            task.cancel();
            return Err(End::Failed(cause));
        }
        match visited {
            Err(error) => self.broken = Some(error),
            Ok(()) => self.pending = Some(polled).filter(|polled| !polled.is_empty()),
        }
        Ok(())
    }

    fn tell_trouble(&mut self) {
        let trouble = self.consumer.last_trouble();
        if let (None, Some(cause)) = (&self.trouble, &trouble) {
            tracing::warn!(task = %self.task.id, "cannot read for now: {cause}");
        }
        self.trouble = trouble;
    }

    fn publish(&mut self) -> Step {
        self.follow_table()?;
        if !self.has_read() {
            return Ok(());
        }
        let (task, Context { table, pauses, totals, supervisor, .. }) = (self.task, self.context);
        // A large merge then works in the memory that the rows had, and not beside it.
        if task.read().rows.is_partly_spilled() {
            self.spill()?;
        }
        task.write().rows.release_spare_memory();
        let progress = task.read();
        let is_pointless = || task.is_cancelled() || has_moved(&table.snapshot(), &progress.start);
        let written = progress.rows.write_segments(table, |count| {
            if count == 1 {
                pauses.at("merging");
            }
            !is_pointless()
        });
        let files = match written {
            Ok(files) => files,
            Err(_) if is_pointless() => return Ok(()),
            Err(cause) => return Err(failed("write segments", cause)),
        };
        let (file_count, rows) = (files.len(), files.iter().map(|file| file.file().rows).sum::<u64>());
        let outcome = table.publish(Publication {
            epoch: task.epoch,
            start: &progress.start,
            end: &progress.current,
            leader_epochs: &self.leader_epochs,
            columns: &progress.rows.columns(),
            files,
            is_cancelled: &|| task.is_cancelled(),
        });
        let end = progress.current.clone();
        drop(progress);
        match outcome.map_err(|cause| failed("publish", cause))? {
            Outcome::Lost(why) => tracing::info!(task = %task.id, "did not publish: {why}"),
            Outcome::Published { version } => {
                let counts = mem::take(&mut self.unpublished);
                self.published_parse_errors += counts.parse_errors();
                lock(totals).published += counts;
                tracing::info!(task = %task.id, version, rows, files = file_count, "published");
                pauses.at("swapped");
                self.clear(end, &table.snapshot());
                pauses.at("cleared");
                task.report().has_published = true;
                supervisor.notify_one();
            }
        }
        Ok(())
    }
}

fn stored_leader_epochs(snapshot: &Snapshot, partitions: &[PartitionKey]) -> LeaderEpochs {
    partitions.iter().filter_map(|key| Some((key.clone(), *snapshot.leader_epochs.get(key)?))).collect()
}

fn connect(context: &Context, offsets: &Offsets, leader_epochs: &LeaderEpochs) -> Result<Consumer, End> {
    Consumer::new(context.settings.clone(), offsets, leader_epochs.clone())
        .map_err(|cause| failed("start a consumer", cause))
}

/// Counts one row, and gives the cause if it is a bad one.
fn count(counts: &mut Counts, outcome: input::Outcome) -> Option<String> {
    let (counter, cause) = match outcome {
        input::Outcome::Processed => (&mut counts.processed, None),
        input::Outcome::ThrownAway(_) => (&mut counts.thrown_away, None),
        input::Outcome::ProcessedWithError(cause) => (&mut counts.processed_with_error, Some(cause)),
        input::Outcome::Unparseable(cause) => (&mut counts.unparseable, Some(cause)),
    };
    *counter += 1;
    cause
}

#[cold]
fn note_bad_row(context: &Context, partition: &PartitionKey, offset: i64, value: &[u8], cause: String) {
    let tuning = &context.spec.tuning;
    let input = excerpt(value);
    let cause = excerpt(cause.as_bytes());
    if tuning.log_parse_exceptions {
        tracing::warn!(%partition, offset, %input, "cannot parse a row: {cause}");
    }
    let (topic, partition) = (partition.topic.to_string(), partition.partition);
    let sample = Sample { topic, partition, offset, input, cause, time: time::now() };
    lock(&context.totals).keep(sample, tuning.max_saved_parse_exceptions);
}
