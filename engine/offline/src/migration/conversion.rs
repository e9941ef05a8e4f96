//! Carries a plan out. Every step may be taken again.

use std::cell::RefCell;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use ringmill_log::{Entry, Log, LogOptions, Marks, Store, StoreOptions};
use ringmill_rt::{Disk, Lane, Rt};
use ringmill_shard::METADATA_DIR;
use ringmill_shard::controller::replace_store;
use ringmill_wire::batch::{BatchBuilder, Codec};
use ringmill_wire::transaction::{Marker, Outcome, Protocol};

use super::directories::Directories;
use super::error::{MigrationError, failed};
use super::survey::{Plan, PlannedLog};
use super::{Onlooker, Progress};

/// As many as there are helpers to read and sync them.
const CONCURRENT_LOGS: usize = 4;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// With no plan, only the last renames are left.
pub(super) async fn carry_out(
    rt: &Rt,
    directories: Directories,
    plan: Option<Plan>,
    onlooker: Onlooker,
) -> Result<(), MigrationError> {
    let Some(plan) = plan.map(Arc::new) else {
        return rt.blocking(Lane::Files, move |disk| directories.set_kafka_aside(disk)).await;
    };
    let (shared, tag) = (plan.clone(), rt.random_u128());
    let committed = move |disk: &Disk| commit(disk, &directories, &shared, tag).map(|()| directories);
    let directories = rt.blocking(Lane::Files, committed).await?;

    convert_logs(rt, &plan, onlooker).await?;
    rt.blocking(Lane::Files, move |disk| {
        replace_store(disk, &directories.home().path.join(METADATA_DIR), &plan.checkpoint)?;
        directories.write_identities(disk)?;
        directories.set_kafka_aside(disk)
    })
    .await
}

fn commit(disk: &Disk, directories: &Directories, plan: &Plan, tag: u128) -> Result<(), MigrationError> {
    for path in &plan.outdated {
        disk.remove_file(path).map_err(failed("remove", path))?;
        path.parent().map_or(Ok(()), |dir| disk.sync_dir(dir).map_err(failed("sync", dir)))?;
    }
    directories.commit(disk)?;
    plan.renames.carry_out(disk, tag)
}

async fn convert_logs(rt: &Rt, plan: &Arc<Plan>, onlooker: Onlooker) -> Result<(), MigrationError> {
    onlooker(Progress::Converting(plan.logs.iter().map(|log| log.segments.bytes).sum()));
    let (store, failure) = (Store::new(rt, StoreOptions::default()), RefCell::new(None));
    // Those in hand are seen to their end, so that nothing is being written when the locks go.
    let places = stream::iter((0..plan.logs.len()).take_while(|_| failure.borrow().is_none()));
    let mut converting =
        pin!(places.map(|place| convert_log(rt, &store, plan, place)).buffer_unordered(CONCURRENT_LOGS));
    let mut shown_bytes = 0;
    loop {
        match rt.timeout(PROGRESS_INTERVAL, converting.next()).await {
            Some(None) => return failure.take().map_or(Ok(()), Err),
            Some(Some(Err(error))) => _ = failure.borrow_mut().get_or_insert(error),
            Some(Some(Ok(()))) | None => {}
        }
        let read_bytes = store.recovered_bytes();
        onlooker(Progress::Advanced(read_bytes - std::mem::replace(&mut shown_bytes, read_bytes)));
    }
}

async fn convert_log(rt: &Rt, store: &Store, plan: &Arc<Plan>, place: usize) -> Result<(), MigrationError> {
    let (shared, planned) = (plan.clone(), &plan.logs[place]);
    rt.blocking(Lane::Files, move |disk| shared.logs[place].segments.prepare(disk, &shared.logs[place].dir)).await?;

    let PlannedLog { id, dir, leader_epoch, segments, .. } = planned;
    let options = LogOptions { topic: id.topic, leader_epoch: *leader_epoch, ..LogOptions::new(dir) };
    let log = Log::open(store, options).await?;
    // The recovery point is how a later attempt tells a torn append of ours from damage to Kafka's batches.
    log.checkpoint().await?;
    let ended = match (log.start_offset(), log.end_offset()) == (segments.start, segments.end) {
        true => end_transactions(&log, plan, planned, rt.unix_ms()).await,
        false => Err(MigrationError::Changed(dir.clone())),
    };
    log.set_marks(Marks { high_watermark: log.end_offset(), ..Marks::default() });
    let closed = log.close().await;
    ended.and(closed.map_err(Into::into))
}

/// Stores the coordinator's decisions, and aborts the transactions that no coordinator would end.
async fn end_transactions(log: &Log, plan: &Plan, planned: &PlannedLog, now_ms: i64) -> Result<(), MigrationError> {
    for record in &planned.coordinator_records {
        let mut builder = BatchBuilder::new(Codec::None);
        builder.push(now_ms, Some(&record.key), record.value.as_deref());
        log.append(Entry::coordinator(builder.finish_valid())).await?;
    }
    for known in log.producers() {
        if known.open_since.is_some() && !plan.endings.covers(&planned.name, known.producer.id) {
            let (producer, coordinator_epoch) = (known.producer, known.coordinator_epoch.max(0));
            let (outcome, protocol) = (Outcome::Abort, Protocol::Explicit);
            let marker = Marker { producer, outcome, coordinator_epoch, protocol, serial: None };
            log.append(Entry::marker(marker, now_ms)).await?;
        }
    }
    Ok(())
}
