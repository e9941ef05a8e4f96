//! The loops that move a supervisor: one for its tasks and one for its table's upkeep.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::health::ErrorClass;
use super::survey::Survey;
use super::term::Term;
use super::{CommandError, State, Supervisor, blocking};
use crate::locking::lock;
use crate::stream::Offsets;
use crate::table::{Compaction, Table};

/// How late a timer may fire. Commands and the ends of tasks are acted on at once.
const TICK: Duration = Duration::from_millis(100);
const TERMINATED_UPKEEP: Duration = Duration::from_secs(600);
/// How long the end of the process waits for the consumer group.
const LAST_COPY_WAIT: Duration = Duration::from_secs(2);
const COPY_WAIT: Duration = Duration::from_secs(10);

pub(super) struct Driver {
    supervisor: Arc<Supervisor>,
    /// The latest copy of offsets to the consumer group.
    copy: Option<JoinHandle<()>>,
    has_surveyed: bool,
}

impl Driver {
    /// Ends when the process is stopping and the tasks have published.
    pub(super) async fn run(supervisor: Arc<Supervisor>) {
        let upkeep = tokio::spawn(keep_up(supervisor.clone()));
        let mut driver = Self { supervisor: supervisor.clone(), copy: None, has_surveyed: false };
        loop {
            let (has_term, is_closing) = {
                let mut state = lock(&supervisor.state);
                driver.step(&mut state, Instant::now());
                (state.term.is_some(), state.is_closing)
            };
            match (has_term, is_closing) {
                (true, _) => drop(timeout(TICK, supervisor.wake.notified()).await),
                (false, false) => supervisor.wake.notified().await,
                (false, true) => break,
            }
        }
        upkeep.abort();
        if let Some(copy) = driver.copy {
            let _ = timeout(LAST_COPY_WAIT, copy).await;
        }
    }

    fn step(&mut self, state: &mut State, now: Instant) {
        let posted = state.posted.clone().filter(|_| !state.is_closing);
        if let Some(term) = &mut state.term {
            let retiring = !posted.as_ref().is_some_and(|posted| Arc::ptr_eq(posted, &term.posted));
            if let Some(table) = self.supervisor.table.get().cloned() {
                term.step(now, &self.supervisor, &table, retiring, &mut state.errors);
                let is_time = retiring || self.copy.as_ref().is_none_or(JoinHandle::is_finished);
                if term.owes_offsets && is_time && !term.listing.partitions.is_empty() {
                    term.owes_offsets = false;
                    self.copy_offsets(term, table);
                }
            }
            match (retiring, term.tasks.is_empty()) {
                (true, true) => state.term = None,
                (true, false) => return,
                (false, _) => {}
            }
        }
        let Some(posted) = posted else { return };
        let delay = if self.has_surveyed { Duration::ZERO } else { posted.spec.io.start_delay };
        let term = state.term.get_or_insert_with(|| Term::new(posted, now, delay));
        if term.begin_survey(now) {
            self.has_surveyed = true;
            self.survey(term);
        }
    }

    fn survey(&self, term: &Term) {
        let (supervisor, posted) = (self.supervisor.clone(), term.posted.clone());
        let survey = Survey {
            supervisor: supervisor.clone(),
            posted: posted.clone(),
            truncations: term.truncations.clone(),
            is_drained: term.tasks.is_empty(),
        };
        tokio::spawn(async move {
            let findings = survey.run().await;
            let State { term, errors, .. } = &mut *lock(&supervisor.state);
            if let Some(term) = term.as_mut().filter(|term| Arc::ptr_eq(&term.posted, &posted)) {
                term.handle_survey(Instant::now(), findings, errors);
                supervisor.wake.notify_one();
            }
        });
    }

    /// The group's offsets are for tools that watch lag. Nothing reads them back, so a failure is only logged.
    fn copy_offsets(&mut self, term: &Term, table: Arc<Table>) {
        let (posted, listed, earlier) = (term.posted.clone(), term.listing.partitions.clone(), self.copy.take());
        self.copy = Some(tokio::spawn(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            let mut offsets: Offsets = table.snapshot().offsets.clone();
            offsets.retain(|key, _| listed.binary_search(key).is_ok());
            let Some((_, admin)) = posted.client.get().filter(|_| !offsets.is_empty()) else { return };
            if let Ok(Err(cause)) = timeout(COPY_WAIT, admin.commit(&offsets)).await {
                let supervisor = &posted.spec.data_source;
                tracing::warn!(%supervisor, "cannot copy the offsets to the consumer group: {cause}");
            }
        }));
    }
}

/// Merges small files and removes dead ones, about once a `period`. With no spec it only removes, and seldom.
async fn keep_up(supervisor: Arc<Supervisor>) {
    let mut last = Instant::now();
    loop {
        sleep(Duration::from_secs(1)).await;
        let spec = supervisor.spec().ok();
        if last.elapsed() < spec.as_ref().map_or(TERMINATED_UPKEEP, |spec| spec.io.period) {
            continue;
        }
        let this = supervisor.clone();
        let outcome = blocking(move || match spec {
            Some(spec) => {
                let (table, max_rows) = (this.table()?, spec.tuning.max_rows_per_segment);
                let compacted = table.compact(Compaction::Tiered, max_rows, &|| lock(&this.state).is_closing);
                table.tidy()?;
                compacted.map(drop).map_err(CommandError::from)
            }
            None if this.store.root().join(&this.id).is_dir() => Ok(this.table()?.tidy().map(drop)?),
            // Its user has deleted it, and opening it would make it again.
            None => Ok(()),
        });
        if let Err(cause) = outcome.await {
            lock(&supervisor.state).errors.push(&supervisor.id, ErrorClass::TableError, cause.to_string());
        }
        last = Instant::now();
    }
}
