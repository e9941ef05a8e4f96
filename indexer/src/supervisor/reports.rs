//! What a supervisor tells of itself, in Druid's shapes.

use serde_json::{Value, json};

use super::health::Phase;
use super::listing::Listing;
use super::store::Revision;
use super::{CommandError, Posted, State, Supervisor};
use crate::locking::lock;
use crate::spec::{Spec, Topics};
use crate::stream::{Offsets, PartitionKey};
use crate::table::DataFile;
use crate::task::Task;
use crate::time::{self, iso};

impl State {
    fn phase(&self, posted: &Posted) -> Phase {
        let has_tasks = self.term.as_ref().is_some_and(|term| !term.tasks.is_empty());
        match self.term.as_ref().filter(|term| std::ptr::eq(&*term.posted, posted)) {
            _ if self.is_closing || (posted.spec.suspended && has_tasks) => Phase::Stopping,
            _ if posted.spec.suspended => Phase::Suspended,
            Some(term) => term.phase(),
            None => Phase::Pending,
        }
    }

    fn with_phase(&self, posted: &Posted, mut report: Value) -> Value {
        let phase = self.phase(posted);
        (report["state"], report["detailedState"]) = (json!(phase.names().0), json!(phase.names().1));
        (report["healthy"], report["suspended"]) = (json!(phase.is_healthy()), json!(posted.spec.suspended));
        report
    }

    fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.term.iter().flat_map(|term| &term.tasks).map(|task| &**task)
    }
}

fn keyed(spec: &Spec, offsets: &Offsets) -> Value {
    let name = |key: &PartitionKey| match spec.io.topics {
        Topics::Name(_) => key.partition.to_string(),
        Topics::Pattern { .. } => format!("{}:{}", key.topic, key.partition),
    };
    offsets.iter().map(|(key, offset)| (name(key), *offset)).collect()
}

/// The latest offsets are from the last survey, so a task may be past them.
fn lag(latest: &Offsets, read: &Offsets) -> Offsets {
    read.iter().filter_map(|(key, read)| Some((key.clone(), latest.get(key)?.saturating_sub(*read).max(0)))).collect()
}

impl Supervisor {
    pub(crate) fn is_healthy(&self) -> Result<bool, CommandError> {
        let state = lock(&self.state);
        Ok(state.phase(&*self.posted(&state)?).is_healthy())
    }

    pub(super) fn summary(&self, with_spec: bool) -> Option<Value> {
        let state = lock(&self.state);
        let posted = state.posted.as_ref()?;
        let mut summary = state.with_phase(posted, json!({"id": self.id}));
        if with_spec {
            summary["spec"] = posted.spec.shown();
        }
        Some(summary)
    }

    pub(crate) fn status(&self) -> Result<Value, CommandError> {
        let state = lock(&self.state);
        let posted = self.posted(&state)?;
        let (spec, unlisted) = (&*posted.spec, Listing::default());
        let listing = state.term.as_ref().map_or(&unlisted, |term| &term.listing);
        let mut published = self.table.get().map(|table| table.snapshot().offsets.clone()).unwrap_or_default();
        published.retain(|key, _| spec.io.topics.matches(&key.topic));

        let mut furthest = published.clone();
        let (mut active, mut publishing) = (Vec::new(), Vec::new());
        for task in state.tasks() {
            let report = task.report();
            for (key, read) in &report.current {
                furthest.entry(key.clone()).and_modify(|most| *most = (*most).max(*read));
            }
            let (kind, list) = match report.publishing_since {
                Some(_) => ("PUBLISHING", &mut publishing),
                None => ("ACTIVE", &mut active),
            };
            list.push(json!({
                "id": task.id, "type": kind, "groupId": task.group, "startTime": iso(task.start_time),
                "remainingSeconds": spec.io.task_duration.saturating_sub(task.started.elapsed()).as_secs(),
                "startingOffsets": keyed(spec, &report.start), "currentOffsets": keyed(spec, &report.current),
                "lag": keyed(spec, &lag(&listing.latest, &report.current)),
            }));
        }
        let least_lag = lag(&listing.latest, &furthest);
        let payload = json!({
            "dataSource": self.id, "stream": spec.io.topics.as_str(), "partitions": listing.partitions.len(),
            "replicas": spec.io.replicas, "durationSeconds": spec.io.task_duration.as_secs(),
            "activeTasks": active, "publishingTasks": publishing,
            "publishedOffsets": keyed(spec, &published), "latestOffsets": keyed(spec, &listing.latest),
            "minimumLag": keyed(spec, &least_lag),
            "aggregateLag": least_lag.values().fold(0_i64, |sum, lag| sum.saturating_add(*lag)),
            "offsetsLastUpdated": (!listing.latest.is_empty()).then(|| iso(listing.time)),
            "recentErrors": state.errors.to_json(),
        });
        Ok(json!({"id": self.id, "generationTime": iso(time::now()), "payload": state.with_phase(&posted, payload)}))
    }

    pub(crate) fn stats(&self) -> Result<Value, CommandError> {
        let state = lock(&self.state);
        self.posted(&state)?;
        let mut stats = json!({});
        for task in state.tasks() {
            let report = task.report();
            stats[task.group.to_string()][&task.id] = json!({
                "totals": {"buildSegments": report.counts},
                "movingAverages": {"buildSegments": report.rates.to_json()},
            });
        }
        let totals = lock(&self.totals);
        (stats["totals"], stats["unparseableEvents"]) = (json!(totals.published), totals.samples());
        Ok(stats)
    }

    /// It blocks while a spec is being stored.
    pub(crate) fn history(&self) -> Value {
        let revisions = lock(&self.record).history.clone();
        let shown = |Revision { version, spec }| {
            let spec = match spec {
                // Of a spec that no longer parses, the secrets cannot be told from the rest.
                Some(spec) => Spec::from_value(spec).map_or(Value::Null, |spec| spec.shown()),
                None => json!({"type": "NoopSupervisorSpec", "id": self.id, "dataSources": [self.id]}),
            };
            json!({"spec": spec, "version": version})
        };
        revisions.into_iter().map(shown).collect()
    }

    /// It blocks if the table is not open yet.
    pub(crate) fn files(&self) -> Result<Value, CommandError> {
        let snapshot = self.table()?.snapshot();
        let shown = |file: &DataFile| {
            json!({
                "path": file.path, "rows": file.rows, "bytes": file.bytes,
                "minTime": iso(file.min_time), "maxTime": iso(file.max_time),
            })
        };
        Ok(json!({"version": snapshot.version, "files": snapshot.files.iter().map(shown).collect::<Value>()}))
    }
}
