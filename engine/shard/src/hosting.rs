//! Opens, deletes, checkpoints and closes this shard's logs, as committed metadata says.

use std::cell::RefCell;
use std::ops::AddAssign;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use ringmill_cluster::{Delta, Topic};
use ringmill_log::{Log, LogError, LogOptions, directory};
use ringmill_rt::{Instant, Lane};
use ringmill_wire::{PartitionId, TopicId};

use crate::partition::{Partition, Settings};
use crate::{Shard, data_dirs, repair};

/// Enough to keep the helpers busy, and few enough that a roll or an open behind them does not wait long.
const CONCURRENT_LOGS: usize = 8;
const MIN_INTERVAL: Duration = Duration::from_millis(100);
const MAX_EXPIRY_INTERVAL: Duration = Duration::from_secs(600);

/// Why logs are being opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// A stop cuts it short, as recovery may take long.
    Start,
    Change,
}

/// A replica whose log is not open.
#[derive(Clone, Debug)]
pub(crate) struct Unopened {
    pub(crate) dir: PathBuf,
    pub(crate) settings: Settings,
    /// Whether the log is damaged, and there are other replicas to copy.
    pub(crate) is_repairable: bool,
}

/// What opening some logs came to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Opening {
    pub(crate) opened: usize,
    pub(crate) offline: Vec<PartitionId>,
    /// The logs that may lack records which they had at the last stop, however clean that was.
    pub(crate) doubtful: Vec<PartitionId>,
    /// Those of them that had no directory.
    pub(crate) created: Vec<PartitionId>,
    pub(crate) recovered: usize,
    pub(crate) recovered_bytes: u64,
}

impl AddAssign for Opening {
    fn add_assign(&mut self, other: Self) {
        self.opened += other.opened;
        self.offline.extend(other.offline);
        self.doubtful.extend(other.doubtful);
        self.created.extend(other.created);
        self.recovered += other.recovered;
        self.recovered_bytes += other.recovered_bytes;
    }
}

/// What closing a shard's logs came to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Closing {
    /// The logs that could not be synced, or had failed before.
    pub(crate) failed: usize,
    /// The logs that were never open, and that the metadata does not show as offline.
    pub(crate) unreported: usize,
}

impl Shard {
    /// Opens the logs that `delta` gives this shard, and updates the settings of those that it has.
    pub(crate) async fn open_logs(self: &Rc<Self>, delta: &Delta, occasion: Occasion) -> Opening {
        let _turn = self.hosting_turn.acquire().await;
        let mut new = Vec::new();
        for (topic, settings) in self.changed_topics(delta).await {
            for (index, _) in topic.partitions().filter(|(_, state)| self.is_home_of(state)) {
                let id = PartitionId { topic: topic.id(), index };
                let hosted = self.partitions.borrow().get(&id).cloned();
                match hosted {
                    Some(Some(partition)) => partition.update_settings(settings),
                    Some(None) => _ = self.unopened.borrow_mut().entry(id).and_modify(|log| log.settings = settings),
                    None => new.push((topic, index, settings)),
                }
            }
            self.rt().yield_if_needed().await;
        }
        let total = RefCell::new(Opening::default());
        self.for_each_log(new, async |(topic, index, settings)| {
            if occasion == Occasion::Change || !self.is_stopping() {
                let opening = self.open_partition(topic, index, settings).await;
                *total.borrow_mut() += opening;
            }
        })
        .await;
        self.report_soon();
        total.into_inner()
    }

    fn is_home_of(&self, state: &ringmill_cluster::Partition) -> bool {
        state.slot.shard(self.shard_count()) == self.id().0 && state.replicas.contains(&self.node_id())
    }

    async fn open_partition(self: &Rc<Self>, topic: &Topic, index: i32, settings: Settings) -> Opening {
        let (id, name) = (PartitionId { topic: topic.id(), index }, directory::name(topic.name(), index));
        let state = topic.partition(index).expect("the partition is in the image");
        let dir = self.options.data_dirs.place(&name, state.slot);
        match self.open_log(log_options(id, dir.clone(), state, settings)).await {
            Ok(log) => {
                let recovery = log.recovery();
                let recovered_bytes = recovery.scanned_bytes + recovery.cut_bytes;
                let doubtful = recovery.is_doubtful().then_some(id).into_iter().collect();
                let created = recovery.created.then_some(id).into_iter().collect();
                self.install(id, log, settings).await;
                let recovered = (recovered_bytes > 0).into();
                Opening { opened: 1, offline: Vec::new(), doubtful, created, recovered, recovered_bytes }
            }
            Err(fault) => {
                let is_repairable = fault.is_damage() && state.replicas.len() > 1;
                let help = if is_repairable { repair::HELP } else { fault.help() };
                tracing::error!("partition {name} is offline: {fault}\n  help: {help}");
                self.leave_unopened(id, Unopened { dir, settings, is_repairable });
                Opening { offline: vec![id], ..Opening::default() }
            }
        }
    }

    async fn open_log(&self, options: LogOptions) -> Result<Log, LogError> {
        match Log::open(&self.store, options.clone()).await {
            Err(fault @ LogError::OtherTopic { .. }) => {
                let (log, aside) = Log::open_afresh(&self.store, options).await?;
                tracing::warn!("{fault}, and has been set aside as {}", aside.display());
                Ok(log)
            }
            opened => opened,
        }
    }

    /// Puts an open log to work, unless the change that deletes it is on its way.
    pub(crate) async fn install(self: &Rc<Self>, id: PartitionId, log: Log, settings: Settings) {
        if self.latest_image().partition(id).is_none() {
            log.abandon().await;
            return self.leave_unopened(id, Unopened { dir: log.dir().to_owned(), settings, is_repairable: false });
        }
        let partition = Partition::new(self, id, log, settings);
        self.unopened.borrow_mut().remove(&id);
        self.partitions.borrow_mut().insert(id, Some(partition));
    }

    pub(crate) fn leave_unopened(&self, id: PartitionId, unopened: Unopened) {
        self.partitions.borrow_mut().insert(id, None);
        self.unopened.borrow_mut().insert(id, unopened);
    }

    /// Deletes this shard's logs of the topics that `delta` removes. When it returns their names are free, but for
    /// those of the topics that it gives back.
    pub(crate) async fn delete(&self, delta: &Delta) -> Vec<TopicId> {
        let _turn = self.hosting_turn.acquire().await;
        let mut doomed = Vec::new();
        for topic in &delta.removed {
            for id in (0..topic.partition_count).map(|index| PartitionId { topic: topic.id, index }) {
                doomed.extend(self.partitions.borrow_mut().remove(&id).map(|partition| (id, partition)));
            }
            self.rt().yield_if_needed().await;
        }
        let remaining = RefCell::new(Vec::new());
        self.for_each_log(doomed, async |(id, partition)| {
            let dir = match partition {
                Some(partition) => {
                    partition.abandon().await;
                    partition.log.dir().to_owned()
                }
                None => self.unopened.borrow_mut().remove(&id).expect("its directory was noted").dir,
            };
            if let Err(fault) = self.delete_directory(dir, id.topic).await {
                tracing::warn!("a deleted partition's files remain until the next start: {fault}");
                remaining.borrow_mut().push(id.topic);
            }
        })
        .await;
        remaining.into_inner()
    }

    async fn delete_directory(&self, dir: PathBuf, topic: TopicId) -> Result<(), LogError> {
        let tag = self.rt().random_u128();
        let marked = self.rt().blocking(Lane::Files, move |disk| data_dirs::discard(disk, &dir, topic, tag)).await?;
        marked.into_iter().for_each(|marked| data_dirs::remove_in_background(self.rt(), marked));
        Ok(())
    }

    /// Forgets the producers that have gone quiet.
    pub(crate) async fn expire_producers_periodically(self: Rc<Self>) {
        // The first wait must go by the stored configs too.
        self.started().await;
        loop {
            self.rt().sleep(self.config().producer_id_expiration.clamp(MIN_INTERVAL, MAX_EXPIRY_INTERVAL)).await;
            let expiration_ms = i64::try_from(self.config().producer_id_expiration.as_millis()).unwrap_or(i64::MAX);
            for partition in self.online_partitions() {
                partition.log.expire_producers(self.rt().unix_ms().saturating_sub(expiration_ms));
                self.rt().yield_if_needed().await;
            }
        }
    }

    /// Keeps recovery after a crash short.
    pub(crate) async fn checkpoint_periodically(self: Rc<Self>) {
        loop {
            self.rt().sleep(self.config().log_flush_offset_checkpoint_interval.max(MIN_INTERVAL)).await;
            for partition in self.online_partitions() {
                partition.save_marks();
                // One at a time, as nobody waits for it, and it shares the disk with those who do.
                match (partition.log.checkpoint().await, partition.log.health()) {
                    (_, Err(fault)) => _ = partition.report(&fault),
                    (Err(fault), Ok(())) => tracing::warn!("the recovery point stays behind: {fault}"),
                    (Ok(_), Ok(())) => {}
                }
                self.rt().yield_if_needed().await;
            }
        }
    }

    /// When the oldest write or sync that is in flight began.
    pub(crate) async fn busy_since(&self) -> Option<Instant> {
        let mut oldest = None;
        for partition in self.online_partitions() {
            oldest = oldest.into_iter().chain(partition.busy_since()).min();
            self.rt().yield_if_needed().await;
        }
        oldest
    }

    /// Gives up every role, and closes every log.
    pub(crate) async fn close_logs(&self) -> Closing {
        let _turn = self.hosting_turn.acquire().await;
        self.close_coordinators();
        let failures = RefCell::new(0);
        self.for_each_log(self.online_partitions(), async |partition| {
            partition.save_marks();
            partition.retire();
            if let Err(fault) = partition.log.close().await {
                tracing::error!("cannot close {}: {fault}", partition.log.dir().display());
                *failures.borrow_mut() += 1;
            }
        })
        .await;
        let (image, node) = (self.latest_image(), self.node_id());
        let is_unreported =
            |id: &&PartitionId| image.partition(**id).is_some_and(|state| !state.offline.contains(&node));
        Closing {
            failed: failures.into_inner(),
            unreported: self.unopened.borrow().keys().filter(is_unreported).count(),
        }
    }

    pub(crate) fn online_partitions(&self) -> Vec<Rc<Partition>> {
        self.partitions.borrow().values().flatten().cloned().collect()
    }

    async fn for_each_log<T>(&self, items: Vec<T>, work: impl AsyncFn(T)) {
        let mut running = std::pin::pin!(stream::iter(items).map(|item| work(item)).buffer_unordered(CONCURRENT_LOGS));
        while running.next().await.is_some() {
            self.rt().yield_if_needed().await;
        }
    }
}

/// Opening begins no leader epoch: the partition does that when it is promoted.
pub(crate) fn log_options(
    id: PartitionId,
    dir: PathBuf,
    state: &ringmill_cluster::Partition,
    settings: Settings,
) -> LogOptions {
    LogOptions { dir, topic: id.topic, leader_epoch: state.leader_epoch, leads: false, config: settings.log }
}
