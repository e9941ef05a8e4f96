//! One kind of coordinator: its topic, which partition holds a key, and the drivers of the partitions on this shard.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::{ControllerRequest, ControllerResponse, Delta, NewTopic};
use ringmill_config::BrokerConfig;
use ringmill_coordinator::groups::partition_for;
use ringmill_coordinator::{Ending, StateMachine};
use ringmill_rt::Queue;
use ringmill_wire::batch::Codec;
use ringmill_wire::{ErrorCode, LeaderEpoch, PartitionId, StrBytes, TopicRef};

use super::driver::Driver;
use crate::{Owned, Route, Shard, Stopping};

/// The least that a topic may have, though the broker's keys allow less.
const MIN_SEGMENT_BYTES: u32 = 1 << 20;

/// A state machine that a shard runs over each partition of one topic.
pub(super) trait Coordinator: StateMachine + Sized + 'static {
    const TOPIC: &'static str;

    fn settings(config: &BrokerConfig) -> Settings;

    /// A machine with no records, for a lead in `epoch`.
    fn empty(config: &BrokerConfig, epoch: LeaderEpoch) -> Self;

    /// Runs beside one machine, from when that serves until it is dropped. It may ask the driver, and may end early.
    fn accompany(_shard: &Rc<Shard>, _driver: &Rc<Driver<Self>>) -> impl Future<Output = ()> {
        future::pending()
    }
}

/// How a coordinator's topic is made and written. It is always compacted.
pub(super) struct Settings {
    pub partitions: i32,
    pub replication_factor: i16,
    /// Whether a cluster of one broker makes do with one replica. Kafka would wait for brokers that may never come.
    pub may_have_one_replica: bool,
    pub segment_bytes: u32,
    /// The topic's other configs.
    pub configs: Vec<(&'static str, String)>,
    pub codec: Codec,
    /// How long a reply waits for its records.
    pub commit_timeout: Duration,
}

pub(super) struct Registry<M: Coordinator> {
    /// Clients retry for ever, so a failure to create the topic is logged once.
    has_reported_failure: Cell<bool>,
    drivers: RefCell<BTreeMap<PartitionId, Rc<Driver<M>>>>,
}

impl<M: Coordinator> Default for Registry<M> {
    fn default() -> Self {
        Self { has_reported_failure: Cell::default(), drivers: RefCell::default() }
    }
}

impl<M: Coordinator> Registry<M> {
    /// Creates the topic if it does not exist.
    pub(super) async fn create_topic(&self, shard: &Shard) -> Result<(), Stopping> {
        let image = shard.image();
        if image.topic(M::TOPIC).is_some() {
            return Ok(());
        }
        let settings = M::settings(&shard.config());
        let segment_bytes = settings.segment_bytes.max(MIN_SEGMENT_BYTES).to_string();
        let configs = [("cleanup.policy", "compact".to_owned()), ("segment.bytes", segment_bytes)];
        let configs = configs.into_iter().chain(settings.configs);
        let is_alone = image.brokers().len() == 1 && settings.may_have_one_replica;
        let topic = NewTopic {
            partitions: settings.partitions,
            replication_factor: if is_alone { 1 } else { settings.replication_factor },
            configs: configs.map(|(key, value)| (key.to_owned(), Some(value))).collect(),
            ..NewTopic::with_defaults(M::TOPIC)
        };
        let request = ControllerRequest::CreateTopics { topics: vec![topic], validate_only: false };
        if let ControllerResponse::CreateTopics(mut results) = shard.ask_controller(request).await?
            && let Some(Err(error)) = results.pop().map(|topic| topic.result)
            && error.code != ErrorCode::TopicAlreadyExists
            && !self.has_reported_failure.replace(true)
        {
            tracing::warn!(
                "clients have no coordinator until {} can be created: {}",
                M::TOPIC,
                error.message_or_default()
            );
        }
        Ok(())
    }

    /// The partition that holds a group or a transactional id, once the topic exists.
    pub(super) fn home_of(&self, shard: &Shard, key: &str) -> Option<Owned> {
        let route = Self::route(shard)?;
        route.partition(partition_for(key, route.partition_count())).ok()
    }

    /// The partitions that this node leads.
    pub(super) fn led_homes(&self, shard: &Shard) -> Vec<Owned> {
        let image = shard.latest_image();
        let is_led = |home: &Owned| image.partition(home.id).is_some_and(|state| state.leader == shard.node_id());
        Self::homes(shard).filter(is_led).collect()
    }

    /// The driver of a partition that this shard owns.
    pub(super) fn driver(&self, id: PartitionId) -> Result<Rc<Driver<M>>, Ending> {
        self.drivers.borrow().get(&id).cloned().ok_or(Ending::NotCoordinator)
    }

    /// Starts and ends drivers as their partitions come and go, and tells the rest of the change.
    pub(super) fn update(&self, shard: &Rc<Shard>, delta: &Delta) {
        let mut drivers = self.drivers.borrow_mut();
        drivers.retain(|id, driver| {
            let is_held = shard.partition(*id).is_ok_and(|partition| driver.drives(&partition));
            if is_held {
                driver.handle_metadata(shard, delta)
            } else {
                driver.close(shard)
            }
            is_held
        });
        for home in Self::homes(shard).filter(|home| home.owner == shard.id()) {
            if let (false, Ok(partition)) = (drivers.contains_key(&home.id), shard.partition(home.id)) {
                let driver = Rc::new(Driver::new(home.id, partition, &M::settings(&shard.config())));
                drivers.insert(home.id, driver.clone());
                shard.rt().spawn(Queue::Requests, driver.run(shard.clone()));
            }
        }
    }

    pub(super) fn close(&self, shard: &Shard) {
        self.drivers.take().values().for_each(|driver| driver.close(shard));
    }

    fn route(shard: &Shard) -> Option<Rc<Route>> {
        shard.route(&TopicRef::Name(StrBytes::from_static_str(M::TOPIC))).ok()
    }

    fn homes(shard: &Shard) -> impl Iterator<Item = Owned> {
        let of = |route: Rc<Route>| (0..route.partition_count()).filter_map(move |index| route.partition(index).ok());
        Self::route(shard).into_iter().flat_map(of)
    }
}
