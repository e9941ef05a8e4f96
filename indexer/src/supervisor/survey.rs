//! A supervisor's periodic run: list the partitions, and commit the offsets that they are to be read from.

use std::sync::Arc;
use std::time::Duration;

use super::listing::{Listing, Loss};
use super::{CommandError, Posted, Supervisor, blocking};
use crate::locking::lock;
use crate::spec::Topics;
use crate::stream::{Admin, Offsets, PartitionKey, StreamError};
use crate::table::Reset;
use crate::time;

const PATIENCE: Duration = Duration::from_secs(15);

pub(super) struct Survey {
    pub(super) supervisor: Arc<Supervisor>,
    pub(super) posted: Arc<Posted>,
    pub(super) truncations: Offsets,
    /// Whether no task has rows that a reset would drop.
    pub(super) is_drained: bool,
}

/// What a survey found before it ended or failed.
#[derive(Default)]
pub(super) struct Findings {
    /// The table's, before the brokers were asked.
    pub(super) epoch: Option<i64>,
    pub(super) listing: Option<Listing>,
    /// What `resetOffsetAutomatically` skipped.
    pub(super) skipped: Vec<Loss>,
    pub(super) error: Option<CommandError>,
}

async fn in_time<T>(call: impl Future<Output = Result<T, StreamError>>) -> Result<T, StreamError> {
    let silent = |_| StreamError::Unavailable(format!("no broker answered in {} seconds", PATIENCE.as_secs()));
    tokio::time::timeout(PATIENCE, call).await.map_err(silent)?
}

/// The partitions of these topics, sorted.
pub(super) async fn list(admin: &Admin, topics: &Topics) -> Result<Vec<PartitionKey>, StreamError> {
    let found = match topics {
        Topics::Name(name) => vec![in_time(admin.topic(name)).await?],
        Topics::Pattern { .. } => in_time(admin.topics(|name| topics.matches(name))).await?,
    };
    let mut partitions: Vec<_> = found.iter().flat_map(|topic| topic.keys()).collect();
    partitions.sort();
    Ok(partitions)
}

impl Survey {
    pub(super) async fn run(self) -> Findings {
        let mut findings = Findings::default();
        findings.error = Arc::new(self).fill(&mut findings).await.err();
        findings
    }

    async fn fill(self: Arc<Self>, findings: &mut Findings) -> Result<(), CommandError> {
        let this = self.clone();
        let epoch = blocking(move || this.supervisor.table()).await?.snapshot().epoch;
        findings.epoch = Some(epoch);
        let admin = self.posted.clone().admin().await?;

        let listed = list(&admin, &self.posted.spec.io.topics).await;
        if listed.as_ref().map_or_else(|error| matches!(error, StreamError::Missing { .. }), Vec::is_empty) {
            findings.listing = Some(Listing { time: time::now(), ..Listing::default() });
            let this = self.clone();
            blocking(move || this.supervisor.await_stream(Some(this.posted.spec.io.topics.as_str()))).await?;
            return Ok(listed.map(drop)?);
        }
        // Even if a partition has no leader, those that have offsets in the table can be read.
        let listing = findings.listing.insert(Listing { partitions: listed?, time: time::now(), ..Listing::default() });
        listing.earliest = in_time(admin.earliest(&listing.partitions)).await?;
        listing.latest = in_time(admin.latest(&listing.partitions)).await?;
        if !self.posted.spec.suspended {
            let listing = listing.clone();
            findings.skipped = blocking(move || self.settle(epoch, &listing)).await?;
        }
        Ok(())
    }

    fn settle(&self, epoch: i64, listing: &Listing) -> Result<Vec<Loss>, CommandError> {
        let (spec, table) = (&self.posted.spec, self.supervisor.table()?);
        let _turn = lock(&self.supervisor.offsets_turn);
        let snapshot = table.snapshot();
        if snapshot.epoch != epoch || !self.supervisor.is_posted(&self.posted) {
            return Ok(Vec::new());
        }
        let columns = spec.schema.columns();
        if columns.iter().any(|column| !snapshot.columns.contains(column)) {
            table.add_columns(&columns)?;
        }
        // All that is in a partition that came after the supervisor is new to it.
        let came_later = snapshot.offsets.keys().any(|key| spec.io.topics.matches(&key.topic))
            || lock(&self.supervisor.record).awaited_stream.as_deref() == Some(spec.io.topics.as_str());
        let beginnings = listing.beginnings(&snapshot.offsets, came_later || spec.io.use_earliest_offset);
        if !beginnings.is_empty() {
            table.begin(epoch, &beginnings)?;
        }
        let losses = listing.losses(&snapshot.offsets, &self.truncations);
        if losses.is_empty() || !self.is_drained || !spec.tuning.reset_offset_automatically {
            return Ok(Vec::new());
        }
        table.reset(Reset::Set(listing.restarts(&losses)))?;
        Ok(losses)
    }
}
