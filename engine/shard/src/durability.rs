//! Makes the coordinators' topics as durable as the most durable topic.
//!
//! Records that survive a power loss are of little use if their transaction's outcome, or the offsets that were
//! committed with them, do not. A cluster in which no topic syncs pays nothing.

use std::cell::RefCell;
use std::collections::BTreeSet;

use ringmill_cluster::{Delta, Topic};
use ringmill_config::TopicConfig;
use ringmill_wire::TopicId;
use ringmill_wire::topic::{CONSUMER_OFFSETS, TRANSACTION_STATE};

use crate::Shard;

const COORDINATORS_TOPICS: [&str; 2] = [CONSUMER_OFFSETS, TRANSACTION_STATE];

/// The topics with `flush.messages=1`, other than the coordinators'. It does not matter where their replicas are.
#[derive(Default)]
pub(crate) struct SyncedTopics(RefCell<BTreeSet<TopicId>>);

impl Shard {
    /// The topics whose settings `delta` may have changed, each with its configuration.
    pub(crate) async fn changed_topics<'a>(&self, delta: &'a Delta) -> Vec<(&'a Topic, TopicConfig)> {
        let (synced, mut changed) = (&self.synced_topics.0, Vec::new());
        let was_any_synced = !synced.borrow().is_empty();
        delta.removed.iter().for_each(|topic| _ = synced.borrow_mut().remove(&topic.id));
        let topics = delta.changed.iter().filter_map(|id| delta.image.topic_by_id(*id));
        for topic in topics.filter(|topic| !COORDINATORS_TOPICS.contains(&topic.name())) {
            let config = TopicConfig::resolve(&self.config(), topic.configs());
            match config.flush_messages {
                Some(1) => synced.borrow_mut().insert(topic.id()),
                _ => synced.borrow_mut().remove(&topic.id()),
            };
            changed.push((topic, config));
            self.rt().yield_if_needed().await;
        }

        let is_any_synced = !synced.borrow().is_empty();
        let topics = COORDINATORS_TOPICS.into_iter().filter_map(|name| delta.image.topic(name));
        for topic in topics.filter(|topic| is_any_synced != was_any_synced || delta.changed.contains(&topic.id())) {
            changed.push((topic, self.config_of(topic)));
        }
        changed
    }

    /// A topic's configuration, as of the last [`Shard::changed_topics`].
    pub(crate) fn config_of(&self, topic: &Topic) -> TopicConfig {
        let mut config = TopicConfig::resolve(&self.config(), topic.configs());
        let inherits = COORDINATORS_TOPICS.contains(&topic.name()) && !topic.configs().contains_key("flush.messages");
        if inherits && !self.synced_topics.0.borrow().is_empty() {
            config.flush_messages = Some(1);
        }
        config
    }
}
