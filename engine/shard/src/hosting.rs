//! Opens, deletes, checkpoints and closes this shard's logs, as committed metadata says.

use std::cell::RefCell;
use std::ops::AddAssign;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use ringmill_cluster::{Delta, Topic};
use ringmill_config::TopicConfig;
use ringmill_log::{Log, LogError, LogOptions, directory};
use ringmill_rt::Lane;
use ringmill_wire::PartitionId;

use crate::Shard;
use crate::partition::{Partition, Settings};

/// Enough to keep the helpers busy, and few enough that a roll or an open behind them does not wait long.
const CONCURRENT_LOGS: usize = 8;
const MIN_INTERVAL: Duration = Duration::from_millis(100);
const MAX_EXPIRY_INTERVAL: Duration = Duration::from_secs(600);

/// What opening some logs came to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Opening {
    pub(crate) opened: usize,
    pub(crate) offline: usize,
    pub(crate) recovered: usize,
    pub(crate) recovered_bytes: u64,
}

impl AddAssign for Opening {
    fn add_assign(&mut self, other: Self) {
        self.opened += other.opened;
        self.offline += other.offline;
        self.recovered += other.recovered;
        self.recovered_bytes += other.recovered_bytes;
    }
}

impl Shard {
    /// Opens the logs that `delta` gives this shard, and updates those that it has.
    pub(crate) async fn host(&self, delta: &Delta) -> Opening {
        let mut new = Vec::new();
        for topic in delta.changed.iter().filter_map(|id| delta.image.topic_by_id(*id)) {
            let settings = Settings::new(&TopicConfig::resolve(&self.config(), topic.configs()));
            let owned = topic.partitions().filter(|(_, state)| state.slot.shard(self.shard_count()) == self.id().0);
            for (index, state) in owned {
                match self.partitions.borrow().get(&PartitionId { topic: topic.id(), index }) {
                    Some(Some(partition)) => partition.update(state, settings),
                    Some(None) => {}
                    None => new.push((topic, index, settings)),
                }
            }
            self.rt().yield_if_needed().await;
        }
        let total = RefCell::new(Opening::default());
        self.for_each_log(new, async |(topic, index, settings)| {
            let opening = self.open_partition(topic, index, settings).await;
            *total.borrow_mut() += opening;
        })
        .await;
        total.into_inner()
    }

    async fn open_partition(&self, topic: &Topic, index: i32, settings: Settings) -> Opening {
        let state = topic.partition(index).expect("the partition is in the image");
        let name = directory::name(topic.name(), index);
        let dir = self.options.data_dirs.place(&name, state.slot);
        let options = LogOptions { dir, topic: topic.id(), leader_epoch: state.leader_epoch, config: settings.log };
        let (partition, opening) = match self.open_log(options).await {
            Ok(log) => {
                let recovery = log.recovery();
                let recovered_bytes = recovery.scanned_bytes + recovery.cut_bytes;
                let opening =
                    Opening { opened: 1, offline: 0, recovered: (recovered_bytes > 0).into(), recovered_bytes };
                (Some(Rc::new(Partition::new(self.rt(), index, log, state, settings))), opening)
            }
            Err(fault) => {
                tracing::error!("partition {name} is offline: {fault}\n  help: {}", fault.help());
                (None, Opening { offline: 1, ..Opening::default() })
            }
        };
        self.partitions.borrow_mut().insert(PartitionId { topic: topic.id(), index }, partition);
        opening
    }

    async fn open_log(&self, options: LogOptions) -> Result<Log, LogError> {
        match Log::open(&self.store, options.clone()).await {
            Err(fault @ LogError::OtherTopic { .. }) => {
                let (dir, tag) = (options.dir.clone(), self.rt().random_u128());
                let aside = self.rt().blocking(Lane::Files, move |disk| directory::set_aside(disk, &dir, tag)).await?;
                tracing::warn!("{fault}, and has been set aside as {}", aside.display());
                Log::open(&self.store, options).await
            }
            opened => opened,
        }
    }

    /// Deletes this shard's logs of the topics that `delta` removes. When it returns, their names are free.
    pub(crate) async fn delete(&self, delta: &Delta) {
        let mut doomed = Vec::new();
        for topic in &delta.removed {
            for index in 0..topic.partition_count {
                let hosted = self.partitions.borrow_mut().remove(&PartitionId { topic: topic.id, index });
                doomed.extend(hosted.map(|partition| (partition, directory::name(&topic.name, index))));
            }
            self.rt().yield_if_needed().await;
        }
        self.for_each_log(doomed, async |(partition, name)| match partition {
            Some(partition) => {
                partition.abandon().await;
                self.delete_directory(partition.log.dir().to_owned()).await;
            }
            None => {
                if let Some(dir) = self.options.data_dirs.found_at_start(&name) {
                    self.delete_directory(dir).await;
                }
            }
        })
        .await;
    }

    async fn delete_directory(&self, dir: PathBuf) {
        let tag = self.rt().random_u128();
        match self.rt().blocking(Lane::Files, move |disk| directory::mark_deleted(disk, &dir, tag)).await {
            Ok(marked) => crate::data_dirs::remove_in_background(self.rt(), marked),
            Err(fault) => tracing::warn!("a deleted partition's files remain: {fault}"),
        }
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

    /// Closes every log, and returns how many could not be closed cleanly.
    pub(crate) async fn close_logs(&self) -> usize {
        self.close_coordinators();
        let failures = RefCell::new(0);
        self.for_each_log(self.online_partitions(), async |partition| {
            if let Err(fault) = partition.log.close().await {
                tracing::error!("cannot close {}: {fault}", partition.log.dir().display());
                *failures.borrow_mut() += 1;
            }
        })
        .await;
        failures.into_inner()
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
