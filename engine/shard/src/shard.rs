//! One shard: its state, its mailboxes and its life from start to stop.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use async_lock::Semaphore;
use ringmill_cluster::{BrokerEpoch, Delta, Image};
use ringmill_config::{BrokerConfig, TopicConfig};
use ringmill_log::{Store, StoreOptions};
use ringmill_observe::Recorder;
use ringmill_rt::mailbox::{Inbox, Sender};
use ringmill_rt::{Host, Queue, Rt, ShardId, Signal};
use ringmill_wire::{BrokerId, ErrorCode, PartitionId, TopicRef};

use crate::agenda::Agenda;
use crate::calls::ControllerLine;
use crate::coordinator::Coordinators;
use crate::data_dirs::Place;
use crate::durability::SyncedTopics;
use crate::fetch::FileShortage;
use crate::following::Following;
use crate::hosted::Hosted;
use crate::hosting::Site;
use crate::links::{Message, ShardLinks, question};
use crate::partition::Partition;
use crate::peers::Peers;
use crate::produce::Appends;
use crate::relocation::Relocations;
use crate::repair::Repairs;
use crate::replication::Replication;
use crate::reports::Reports;
use crate::routes::{Route, Routes};
use crate::throttle::Throttles;
use crate::traffic::TrafficByTopic;
use crate::volumes::Volume;
use crate::{DataDirs, Keyring, Observer, Owned, Watcher};

/// What a shard starts with.
#[derive(Clone)]
pub struct ShardOptions {
    /// The machine.
    pub host: Host,
    /// The node's configuration.
    pub config: Arc<BrokerConfig>,
    /// Its certificates and logins.
    pub keyring: Arc<Keyring>,
    /// Where partitions live.
    pub data_dirs: Arc<DataDirs>,
    /// This shard's share of open files and index cache.
    pub store: StoreOptions,
    /// Who is told of every change to a replica.
    pub watcher: Option<Arc<dyn Watcher>>,
}

/// There will be no answer, as the node is stopping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the broker is stopping")]
pub struct Stopping;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Starting,
    Serving,
    /// No new request is to be taken.
    Draining,
    /// Its own clients are gone. It still serves the other shards.
    Drained,
    /// The controller has gone.
    Ended,
}

pub(crate) type Answer<T> = Pin<Box<dyn Future<Output = Result<T, Stopping>>>>;

/// One core's share of a node.
pub struct Shard {
    rt: Rt,
    id: ShardId,
    pub(crate) cpu: Option<usize>,
    pub(crate) options: ShardOptions,
    config: RefCell<Rc<BrokerConfig>>,
    pub(crate) store: Store,
    mailboxes: Vec<Option<Sender<Message>>>,
    pub(crate) controller: ControllerLine,
    pub(crate) following: Following,
    image: RefCell<Option<Rc<Image>>>,
    routes: RefCell<Routes>,
    pub(crate) partitions: RefCell<Hosted>,
    pub(crate) agenda: Rc<Agenda>,
    /// The partitions whose logs could not be opened.
    pub(crate) unopened: RefCell<BTreeMap<PartitionId, Site>>,
    /// How many logs the opening that is under way has yet to finish.
    pub(crate) logs_to_open: Cell<usize>,
    pub(crate) volumes: Vec<Rc<Volume>>,
    pub(crate) repairs: Repairs,
    pub(crate) relocations: Relocations,
    /// Held while logs are opened, repaired, deleted or closed.
    pub(crate) hosting_turn: Semaphore,
    pub(crate) synced_topics: SyncedTopics,
    pub(crate) replication: Replication,
    pub(crate) throttles: Rc<Throttles>,
    pub(crate) peers: Peers,
    pub(crate) reports: Reports,
    pub(crate) appends: Appends,
    recorder: Rc<Recorder>,
    pub(crate) traffic: TrafficByTopic,
    /// How many of its replicas lead.
    pub(crate) leaders: Cell<usize>,
    pub(crate) observer: Observer,
    pub(crate) reconfigured: Signal,
    /// Notified when either image changes, or what is known of the controller.
    pub published: Signal,
    pub(crate) coordinators: Coordinators,
    pub(crate) file_shortage: FileShortage,
    pub(crate) compaction_turn: Arc<Semaphore>,
    phase: Cell<Phase>,
    phase_changed: Signal,
}

impl Shard {
    /// Starts the shard's tasks on the current thread. It has no partitions until the controller says so.
    pub fn start(rt: &Rt, links: ShardLinks, options: ShardOptions) -> Rc<Self> {
        let shard = Rc::new(Self {
            rt: rt.clone(),
            id: links.id,
            cpu: links.cpu,
            store: Store::new(rt, options.store),
            config: RefCell::new(Rc::new(BrokerConfig::clone(&options.config))),
            volumes: options.data_dirs.paths().iter().map(|_| Rc::default()).collect(),
            options,
            mailboxes: links.to_peers.into_iter().map(|outbox| outbox.map(|outbox| outbox.open(rt))).collect(),
            controller: ControllerLine::new(links.to_controller.open(rt)),
            following: Following::default(),
            image: RefCell::default(),
            routes: RefCell::default(),
            partitions: RefCell::default(),
            agenda: Rc::default(),
            unopened: RefCell::default(),
            logs_to_open: Cell::new(0),
            repairs: Repairs::default(),
            relocations: Relocations::default(),
            hosting_turn: Semaphore::new(1),
            synced_topics: SyncedTopics::default(),
            replication: Replication::default(),
            throttles: Rc::new(Throttles::new(links.buckets)),
            peers: Peers::default(),
            reports: Reports::default(),
            appends: Appends::default(),
            recorder: Rc::default(),
            traffic: TrafficByTopic::default(),
            leaders: Cell::new(0),
            observer: links.observer,
            reconfigured: Signal::default(),
            published: Signal::default(),
            coordinators: Coordinators::default(),
            file_shortage: FileShortage::default(),
            compaction_turn: links.compaction_turn,
            phase: Cell::new(Phase::Starting),
            phase_changed: Signal::default(),
        });
        shard.record_events();
        links.desk.open(rt, shard.clone());
        for (peer, inbox) in links.from_peers {
            rt.spawn(Queue::Requests, shard.clone().receive(peer, inbox));
        }
        let (listener, inbox) = (shard.clone(), links.from_controller);
        rt.spawn(Queue::Requests, async move {
            listener.clone().receive(listener.id, inbox).await;
            listener.enter(Phase::Ended);
        });
        rt.spawn(Queue::Replication, shard.clone().follow_metadata());
        rt.spawn(Queue::Replication, shard.clone().report_replicas());
        rt.spawn(Queue::Background, shard.clone().repair_logs());
        rt.spawn(Queue::Background, shard.clone().relocate_continually());
        for place in (0..shard.volumes.len()).map(Place) {
            rt.spawn(Queue::Requests, shard.clone().watch_volume(place));
        }
        rt.spawn(Queue::Requests, shard.clone().write_due_partitions());
        rt.spawn(Queue::Background, shard.clone().checkpoint_periodically());
        rt.spawn(Queue::Background, shard.clone().expire_producers_periodically());
        rt.spawn(Queue::Background, shard.clone().apply_retention_periodically());
        rt.spawn(Queue::Background, shard.clone().compact_continually());
        shard
    }

    async fn receive(self: Rc<Self>, from: ShardId, mut inbox: Inbox<Message>) {
        while let Some(message) = inbox.recv().await {
            match message {
                Message::Produce(message) => self.handle_produce_message(from, message),
                Message::Run(work) => work(&self),
            }
            self.rt.yield_if_needed().await;
        }
    }

    /// The thread's runtime.
    pub fn rt(&self) -> &Rt {
        &self.rt
    }

    /// Which shard this is.
    pub fn id(&self) -> ShardId {
        self.id
    }

    /// Where this shard's requests and events are recorded.
    pub fn recorder(&self) -> &Rc<Recorder> {
        &self.recorder
    }

    /// Counts records that a consumer on this shard is given.
    pub fn count_fetched(&self, partition: Owned, bytes: usize) {
        self.recorder.bytes(bytes, partition.owner == self.id);
        let topic = partition.id.topic;
        self.traffic.count_fetched(topic, bytes, || self.route(&TopicRef::Id(topic)).is_err());
    }

    /// The machine.
    pub fn host(&self) -> &Host {
        &self.options.host
    }

    /// The node's certificates and logins.
    pub fn keyring(&self) -> &Arc<Keyring> {
        &self.options.keyring
    }

    /// This node's `node.id`.
    pub fn node_id(&self) -> BrokerId {
        self.options.config.node_id
    }

    /// The epoch of this start's registration. It is known before any partition is open.
    pub fn broker_epoch(&self) -> BrokerEpoch {
        self.following.broker_epoch()
    }

    pub(crate) fn watcher(&self) -> Option<&Arc<dyn Watcher>> {
        self.options.watcher.as_ref()
    }

    /// How many shards the node has.
    pub fn shard_count(&self) -> usize {
        self.mailboxes.len()
    }

    /// The node's configuration as it stands, dynamic configs included. Ask again rather than keep it.
    pub fn config(&self) -> Rc<BrokerConfig> {
        self.config.borrow().clone()
    }

    /// The configuration that the node was started with, which is right for every key that cannot change.
    pub fn static_config(&self) -> &BrokerConfig {
        &self.options.config
    }

    /// Takes in committed broker configs, ahead of the topics that inherit from them.
    pub(crate) fn reconfigure(&self, image: &Image) {
        let started_with = self.static_config();
        let (cluster, own) = (image.broker_configs(None), image.broker_configs(Some(started_with.node_id)));
        self.config.replace(Rc::new(started_with.with_dynamic(cluster, own)));
        self.reconfigured.notify();
        self.volumes.iter().for_each(|volume| volume.measure_soon());
    }

    /// The committed metadata. Every replica that it gives this node has been opened by its owner.
    ///
    /// # Panics
    /// Before [`Shard::started`] has returned true.
    pub fn image(&self) -> Rc<Image> {
        self.image.borrow().clone().expect("a shard has metadata once it has started")
    }

    /// How to reach a topic's partitions, or Kafka's error for a topic that is unknown by that name or id.
    pub fn route(&self, topic: &TopicRef) -> Result<Rc<Route>, ErrorCode> {
        self.routes.borrow().get(topic)
    }

    /// Lets this shard's clients see a change, which every owner has acted on already.
    pub(crate) async fn publish(self: &Rc<Self>, delta: &Delta) {
        for topic in &delta.removed {
            self.routes.borrow_mut().remove(topic.id);
            self.traffic.forget(topic.id);
        }
        for topic in delta.changed.iter().filter_map(|id| delta.image.topic_by_id(*id)) {
            let config = TopicConfig::resolve(&self.config(), topic.configs());
            self.routes.borrow_mut().insert(topic, &config, self.shard_count());
            self.rt.yield_if_needed().await;
        }
        self.show(delta);
    }

    /// The same for a change that leaves every route as it is.
    pub(crate) fn show(self: &Rc<Self>, delta: &Delta) {
        self.image.replace(Some(Rc::new(delta.image.clone())));
        self.update_coordinators(delta);
        self.published.notify();
    }

    pub(crate) fn partition(&self, id: PartitionId) -> Result<Rc<Partition>, ErrorCode> {
        match self.partitions.borrow().get(&id) {
            Some(Some(partition)) => Ok(partition.clone()),
            Some(None) => Err(ErrorCode::KafkaStorageError),
            None => Err(self.absence(id)),
        }
    }

    pub(crate) fn send(&self, to: ShardId, message: Message) {
        self.mailboxes[to.0].as_ref().expect("a shard sends nothing to itself").send(message);
    }

    /// Runs `work` on a shard. Another shard is asked at once; this one does the work when the answer is awaited.
    pub(crate) fn ask<T, F>(
        self: &Rc<Self>,
        on: ShardId,
        work: impl FnOnce(Rc<Self>) -> F + Send + 'static,
    ) -> Answer<T>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
    {
        if on == self.id {
            let shard = self.clone();
            return Box::pin(async move { Ok(work(shard).await) });
        }
        let (message, answer) = question(work);
        self.send(on, message);
        Box::pin(answer)
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.phase.set(self.phase.get().max(phase));
        self.phase_changed.notify();
    }

    pub(crate) async fn reached(&self, phase: Phase) {
        self.phase_changed.until(|| self.phase.get() >= phase).await;
    }

    /// Waits until the node's partitions are open. False if the node stops instead.
    pub async fn started(&self) -> bool {
        self.reached(Phase::Serving).await;
        !self.is_stopping()
    }

    /// Whether the node has begun to stop.
    pub fn is_stopping(&self) -> bool {
        self.phase.get() >= Phase::Draining
    }

    /// Ends when the node begins to stop.
    pub async fn stopping(&self) {
        self.reached(Phase::Draining).await;
    }

    /// Says that this shard's clients are gone, and waits until the node has closed its logs.
    pub async fn finish(&self) {
        self.enter(Phase::Drained);
        self.reached(Phase::Ended).await;
    }
}
