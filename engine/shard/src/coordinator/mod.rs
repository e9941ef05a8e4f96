//! The group coordinators of this shard, one for each partition of `__consumer_offsets` that it holds, and the way to
//! any group's coordinator from any shard.

mod driver;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use ringmill_cluster::{ControllerRequest, ControllerResponse, Delta, NewTopic};
use ringmill_coordinator::groups::{Caller, GroupRequest, GroupResponse, Groups, partition_for};
use ringmill_coordinator::{Ending, Runtime};
use ringmill_rt::Queue;
use ringmill_wire::topic::CONSUMER_OFFSETS;
use ringmill_wire::{ErrorCode, PartitionId, StrBytes, TopicRef};

use self::driver::Driver;
use crate::{Owned, Shard, Stopping};

/// The least that a topic may have, though the broker's key allows less.
const MIN_SEGMENT_BYTES: u32 = 1 << 20;

#[derive(Default)]
pub(crate) struct Coordinators {
    /// Clients retry for ever, so a failure to create the topic is logged once.
    has_reported_failure: Cell<bool>,
    groups: RefCell<BTreeMap<PartitionId, Rc<Driver<Groups>>>>,
}

impl Shard {
    /// Creates `__consumer_offsets` if it does not exist.
    pub async fn create_offsets_topic(&self) -> Result<(), Stopping> {
        let image = self.image();
        if image.topic(CONSUMER_OFFSETS).is_some() {
            return Ok(());
        }
        let config = self.config().groups.clone();
        let segment_bytes = config.offsets_topic_segment_bytes.max(MIN_SEGMENT_BYTES).to_string();
        let configs =
            [("cleanup.policy", "compact"), ("compression.type", "producer"), ("segment.bytes", &segment_bytes)];
        let is_alone = image.brokers().len() == 1 && self.static_config().cluster.may_have_one_offsets_replica;
        let topic = NewTopic {
            partitions: config.offsets_topic_partitions,
            // Kafka would wait for more brokers, which a cluster of one may never get.
            replication_factor: if is_alone { 1 } else { config.offsets_topic_replication_factor },
            configs: configs.map(|(key, value)| (key.to_owned(), Some(value.to_owned()))).into(),
            ..NewTopic::with_defaults(CONSUMER_OFFSETS)
        };
        let request = ControllerRequest::CreateTopics { topics: vec![topic], validate_only: false };
        if let ControllerResponse::CreateTopics(mut results) = self.ask_controller(request).await?
            && let Some(Err(error)) = results.pop().map(|topic| topic.result)
            && error.code != ErrorCode::TopicAlreadyExists
            && !self.coordinators.has_reported_failure.replace(true)
        {
            tracing::warn!("no group can work until {CONSUMER_OFFSETS} can be created: {}", error.message_or_default());
        }
        Ok(())
    }

    /// The partition that holds a group, once there is an offsets topic.
    pub fn home_of_group(&self, group: &str) -> Option<Owned> {
        let route = self.route(&TopicRef::Name(StrBytes::from_static_str(CONSUMER_OFFSETS))).ok()?;
        route.partition(partition_for(group, route.partition_count())).ok()
    }

    /// The partitions that hold groups and that this node leads.
    pub fn homes_of_groups(&self) -> Vec<Owned> {
        let image = self.latest_image();
        let is_led = |home: &Owned| image.partition(home.id).is_some_and(|state| state.leader == self.node_id());
        self.offsets_partitions().into_iter().filter(is_led).collect()
    }

    fn offsets_partitions(&self) -> Vec<Owned> {
        let Ok(route) = self.route(&TopicRef::Name(StrBytes::from_static_str(CONSUMER_OFFSETS))) else {
            return Vec::new();
        };
        (0..route.partition_count()).filter_map(|index| route.partition(index).ok()).collect()
    }

    /// Puts a request to a partition's group coordinator. Dropping the future may not take the request back.
    pub async fn ask_groups(
        self: &Rc<Self>,
        home: Owned,
        caller: Caller,
        request: GroupRequest,
    ) -> Result<GroupResponse, Ending> {
        let asked = self.ask(home.owner, move |shard| async move {
            let driver = shard.coordinators.groups.borrow().get(&home.id).cloned();
            let driver = driver.ok_or(Ending::NotCoordinator)?;
            match request {
                // Once made, its record would hold back every later reply of the partition.
                GroupRequest::OffsetCommit(_) if !driver.may_commit() => Err(Ending::Unavailable),
                GroupRequest::OffsetFetch(_) => driver.ask_confirmed(&shard, (caller, request)).await,
                _ => driver.ask(&shard, (caller, request)).await,
            }
        });
        asked.await.unwrap_or(Err(Ending::NotCoordinator))
    }

    /// Starts and ends coordinators as their partitions come and go, and tells the rest of the change.
    pub(crate) fn update_coordinators(self: &Rc<Self>, delta: &Delta) {
        let mut groups = self.coordinators.groups.borrow_mut();
        groups.retain(|id, driver| {
            let is_held = self.partition(*id).is_ok_and(|partition| driver.drives(&partition));
            if is_held {
                driver.handle_metadata(self, delta)
            } else {
                driver.close(self)
            }
            is_held
        });
        for home in self.offsets_partitions().into_iter().filter(|home| home.owner == self.id()) {
            if let (false, Ok(partition)) = (groups.contains_key(&home.id), self.partition(home.id)) {
                let config = self.config().groups.clone();
                let (runtime, codec) = (Runtime::new(config.offsets_commit_timeout), config.offsets_topic_codec);
                let driver = Rc::new(Driver::new(home.id, partition, codec, runtime));
                groups.insert(home.id, driver.clone());
                let shard = self.clone();
                self.rt().spawn(Queue::Requests, async move { driver.run(&shard, || Groups::new(&config)).await });
            }
        }
    }

    /// Ends every coordinator, so that none writes to a log that is being closed.
    pub(crate) fn close_coordinators(&self) {
        self.coordinators.groups.take().values().for_each(|driver| driver.close(self));
    }
}
