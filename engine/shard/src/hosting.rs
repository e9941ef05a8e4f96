//! Opens, deletes and closes this shard's logs, as committed metadata says.

use std::cell::RefCell;
use std::ops::AddAssign;
use std::path::PathBuf;
use std::rc::Rc;

use futures_util::{StreamExt, stream};
use ringmill_cluster::{Delta, PartitionState, Topic};
use ringmill_log::{Log, LogError, LogOptions, directory};
use ringmill_rt::{Disk, Instant, Lane};
use ringmill_wire::{PartitionId, TopicId};

use crate::agenda::Job;
use crate::data_dirs::Place;
use crate::partition::{Partition, Settings};
use crate::repair::Ailment;
use crate::{Shard, data_dirs, repair};

/// Enough to keep the helpers busy, and few enough that a roll or an open behind them does not wait long.
const CONCURRENT_LOGS: usize = 8;

/// Why logs are being opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// A stop cuts it short, as recovery may take long.
    Start,
    Change,
}

/// Where a replica's log is, and what it is opened with.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    /// `None` if it may be in a data directory that could not be used at the start.
    pub(crate) place: Option<Place>,
    pub(crate) dir: PathBuf,
    pub(crate) settings: Settings,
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

const UNREADABLE_REPLICA_HELP: &str = "check the disk, its free space and its permissions, then restart. An election \
    may wait for this log: to give it up, with any record that only it has, stop the node and move its directory away";

impl Shard {
    /// Opens the logs that `delta` gives this shard, and updates the settings of those that it has.
    pub(crate) async fn open_logs(self: &Rc<Self>, delta: &Delta, occasion: Occasion) -> Opening {
        let _turn = self.hosting_turn.acquire().await;
        self.update_settings(delta).await;
        let new = self.new_replicas(delta).await;
        let total = RefCell::new(Opening::default());
        self.logs_to_open.set(new.len());
        self.for_each_log(new, async |(topic, index, settings)| {
            if occasion == Occasion::Change || !self.is_stopping() {
                let opening = self.open_partition(topic, index, settings, occasion).await;
                *total.borrow_mut() += opening;
            }
            self.logs_to_open.update(|count| count - 1);
        })
        .await;
        total.into_inner()
    }

    async fn update_settings(&self, delta: &Delta) {
        for (topic, config) in self.changed_topics(delta).await {
            // Also those that `delta` has on other nodes: one that is added again before it is deleted stays open.
            for (index, _) in topic.partitions().filter(|(_, state)| self.owns_slot_of(state)) {
                let (id, settings) =
                    (PartitionId { topic: topic.id(), index }, Settings::new(&config, topic.name(), index));
                let hosted = self.partitions.borrow().get(&id).cloned();
                match hosted {
                    Some(Some(partition)) => partition.update_settings(settings),
                    Some(None) => _ = self.unopened.borrow_mut().entry(id).and_modify(|site| site.settings = settings),
                    None => {}
                }
            }
            self.rt().yield_if_needed().await;
        }
    }

    async fn new_replicas<'a>(&self, delta: &'a Delta) -> Vec<(&'a Topic, i32, Settings)> {
        let is_new = |id: &PartitionId| {
            delta.image.partition(*id).is_some_and(|state| self.is_home_of(state))
                && self.partitions.borrow().get(id).is_none()
        };
        let ids: Vec<_> = self.own_changes(delta).filter(is_new).collect();
        let mut new = Vec::with_capacity(ids.len());
        for siblings in ids.chunk_by(|a, b| a.topic == b.topic) {
            let topic = delta.image.topic_by_id(siblings[0].topic).expect("its partitions are in the image");
            let config = self.config_of(topic);
            new.extend(siblings.iter().map(|id| (topic, id.index, Settings::new(&config, topic.name(), id.index))));
            self.rt().yield_if_needed().await;
        }
        new
    }

    fn is_home_of(&self, state: &ringmill_cluster::Partition) -> bool {
        self.owns_slot_of(state) && state.replicas.contains(&self.node_id())
    }

    fn owns_slot_of(&self, state: &ringmill_cluster::Partition) -> bool {
        state.slot.shard(self.shard_count()) == self.id().0
    }

    async fn open_partition(
        self: &Rc<Self>,
        topic: &Topic,
        index: i32,
        settings: Settings,
        occasion: Occasion,
    ) -> Opening {
        let (id, name) = (PartitionId { topic: topic.id(), index }, directory::name(topic.name(), index));
        let (state, dirs) = (topic.partition(index).expect("the partition is in the image"), &self.options.data_dirs);
        let (found, offline) = (dirs.find(&name), Opening { offline: vec![id], ..Opening::default() });
        // Were it begun afresh elsewhere, there would be two of it once that directory is back.
        if let Some(dir) = dirs.unusable().next().filter(|_| found.is_none() && occasion == Occasion::Start) {
            self.leave_unopened(id, Site { place: None, dir: dir.join(&name), settings }, None);
            return offline;
        }
        let (site, opened) = loop {
            let place = found.unwrap_or_else(|| dirs.assign(&name));
            let site = Site { place: Some(place), dir: dirs.path(place).join(&name), settings };
            if dirs.has_failed(place) {
                self.leave_unopened(id, site, None);
                return offline;
            }
            // A new log tries the next directory if this one proves to have failed.
            if found.is_some() || self.is_there(place).await {
                let opened = self.open_log(log_options(id, &site, state)).await;
                if !(matches!(opened, Err(LogError::Io { .. })) && self.examine(place).await && found.is_none()) {
                    break (site, opened);
                }
            }
        };
        match opened {
            Ok(log) => {
                let recovery = log.recovery();
                let recovered_bytes = recovery.scanned_bytes + recovery.cut_bytes;
                let doubtful = recovery.is_doubtful().then_some(id).into_iter().collect();
                let created = recovery.created.then_some(id).into_iter().collect();
                self.install(id, log, site).await;
                let recovered = (recovered_bytes > 0).into();
                Opening { opened: 1, offline: Vec::new(), doubtful, created, recovered, recovered_bytes }
            }
            Err(fault) => {
                let help = match fault {
                    _ if state.replicas.len() == 1 => fault.help(),
                    _ if fault.is_damage() => repair::HELP,
                    LogError::Io { .. } => UNREADABLE_REPLICA_HELP,
                    _ => fault.help(),
                };
                tracing::error!(partition = %name, "partition {name} is offline: {fault}\n  help: {help}");
                site.place.into_iter().for_each(|place| self.volume(place).measure_soon());
                self.leave_unopened(id, site, Ailment::of_unopened_log(&fault));
                offline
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

    /// Puts an open log to work in the place of any earlier one, unless its topic is deleted or its disk has failed.
    pub(crate) async fn install(self: &Rc<Self>, id: PartitionId, log: Log, site: Site) {
        let earlier = self.partitions.borrow().get(&id).cloned().flatten();
        earlier.into_iter().for_each(|earlier| earlier.retire());
        let place = site.place.filter(|place| !self.options.data_dirs.has_failed(*place));
        let Some(place) = place.filter(|_| self.latest_image().partition(id).is_some()) else {
            log.abandon().await;
            return self.leave_unopened(id, site, None);
        };
        self.repairs.set(id, None);
        let partition = Partition::new(self, id, log, place, site.settings);
        self.unopened.borrow_mut().remove(&id);
        self.partitions.borrow_mut().insert(id, Some(partition));
        self.report_soon(id);
    }

    fn leave_unopened(&self, id: PartitionId, site: Site, ailment: Option<Ailment>) {
        self.partitions.borrow_mut().insert(id, None);
        self.unopened.borrow_mut().insert(id, site);
        self.repairs.set(id, ailment);
        self.report_soon(id);
    }

    /// Where a replica is, unless it is on its way out.
    pub(crate) fn site_of(&self, id: PartitionId) -> Option<Site> {
        match self.partitions.borrow().get(&id)? {
            Some(partition) => (!partition.is_retired()).then(|| partition.site()),
            None => self.unopened.borrow().get(&id).cloned(),
        }
    }

    /// Deletes this shard's logs of the topics and the replicas that `delta` removes. When it returns their names are
    /// free, but for those of the topics that it gives back.
    pub(crate) async fn delete(&self, delta: &Delta) -> Vec<TopicId> {
        let _turn = self.hosting_turn.acquire().await;
        let mut doomed = Vec::new();
        for topic in &delta.removed {
            for id in (0..topic.partition_count).map(|index| PartitionId { topic: topic.id, index }) {
                doomed.extend(self.partitions.borrow_mut().remove(&id).map(|partition| (id, partition)));
            }
            self.rt().yield_if_needed().await;
        }
        for id in self.own_changes(delta) {
            if delta.image.partition(id).is_some_and(|state| !self.is_home_of(state)) {
                let mut hosted = self.partitions.borrow_mut();
                // One that is not retired was opened after it had been added again, and may be in the ISR by now.
                if hosted.get(&id).is_some_and(|it| it.as_ref().is_none_or(|partition| partition.is_retired())) {
                    doomed.extend(hosted.remove(&id).map(|partition| (id, partition)));
                }
            }
            self.rt().yield_if_needed().await;
        }
        let remaining = RefCell::new(Vec::new());
        self.for_each_log(doomed, async |(id, partition)| {
            let site = match partition {
                Some(partition) => {
                    partition.abandon().await;
                    partition.listing.withdraw();
                    partition.site()
                }
                None => self.unopened.borrow_mut().remove(&id).expect("its directory was noted"),
            };
            self.repairs.set(id, None);
            self.relocations.forget(id);
            // With too few others in sync, even a replica that was behind may be the best that is left.
            let is_spare = delta.image.partition(id).is_none_or(|state| state.state() == PartitionState::Online);
            if !self.remove_directory(site, id.topic, is_spare).await {
                remaining.borrow_mut().push(id.topic);
            }
        })
        .await;
        remaining.into_inner()
    }

    /// Deletes it if it `is_spare`, and otherwise sets it aside. False if the files remain until the next start.
    async fn remove_directory(&self, Site { place, dir, .. }: Site, topic: TopicId, is_spare: bool) -> bool {
        let (dirs, tag) = (&self.options.data_dirs, self.rt().random_u128());
        let name = dir.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if place.is_none_or(|place| dirs.has_failed(place)) {
            dirs.record(&name, None);
            return false;
        }
        let remove = move |disk: &Disk| {
            if is_spare {
                return data_dirs::discard(disk, &dir, topic, tag);
            }
            let aside = directory::set_aside(disk, &dir, tag)?;
            tracing::warn!("{dir:?} is removed from a partition that cannot commit, and is set aside as {aside:?}");
            Ok(None)
        };
        match self.rt().blocking(Lane::Files, remove).await {
            Ok(marked) => marked.into_iter().for_each(|marked| data_dirs::remove_in_background(self.rt(), marked)),
            Err(fault) => {
                tracing::warn!("a deleted partition's files remain until the next start: {fault}");
                place.into_iter().for_each(|place| self.volume(place).note_fault(&fault));
                return false;
            }
        }
        dirs.record(&name, None);
        true
    }

    /// When the oldest write or sync that is in flight began.
    pub(crate) async fn busy_since(&self) -> Option<Instant> {
        let mut oldest = None;
        for partition in self.round(Job::Watch) {
            if let Some(since) = partition.busy_since() {
                oldest = oldest.into_iter().chain([since]).min();
                partition.listing.list(Job::Watch);
            }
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
                tracing::error!(dir = %partition.log.dir().display(), "cannot close {}: {fault}", partition.log.dir().display());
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
        self.partitions.borrow().online()
    }

    async fn for_each_log<T>(&self, items: Vec<T>, work: impl AsyncFn(T)) {
        let mut running = std::pin::pin!(stream::iter(items).map(|item| work(item)).buffer_unordered(CONCURRENT_LOGS));
        while running.next().await.is_some() {
            self.rt().yield_if_needed().await;
        }
    }
}

/// Opening begins no leader epoch: the partition does that when it is promoted.
pub(crate) fn log_options(id: PartitionId, site: &Site, state: &ringmill_cluster::Partition) -> LogOptions {
    let (dir, config) = (site.dir.clone(), site.settings.log);
    LogOptions { dir, topic: id.topic, leader_epoch: state.leader_epoch, leads: false, config }
}
