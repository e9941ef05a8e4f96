//! Holds a request for a topic that has just been created or changed through another broker.
//!
//! That broker may send the client here before this one has opened the topic's logs. A refusal would cost a back-off,
//! and could let a producer's second batch in ahead of its first.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use ringmill_cluster::acl::{Operation, ResourceType};
use ringmill_cluster::{Image, Topic};
use ringmill_rt::Instant;
use ringmill_shard::{Route, Shard};
use ringmill_wire::{ErrorCode, TopicRef};

use super::Client;

/// How long a committed change may take to reach this node.
const DELIVERY: Duration = Duration::from_millis(250);
/// How long the shards may then take to act on it.
const OPENING: Duration = Duration::from_secs(1);
/// After a hold in vain, the connection is spared another for this long. A deleted topic must not slow down the rest.
const RESPITE: Duration = Duration::from_secs(10);

/// When a connection may next be held.
#[derive(Default)]
pub(crate) struct Respite(Cell<Option<Instant>>);

impl Client<'_> {
    /// Waits, briefly, until clients are shown the topic as it has been committed.
    pub(super) async fn settle(&self, topic: &TopicRef) {
        let is_behind = || is_changing(&self.server.shard, topic);
        if is_behind() {
            Box::pin(self.hold_while(OPENING, is_behind)).await;
        }
    }

    /// The same, if the client may describe the topic. Otherwise the wait would tell it that there is one.
    pub(super) async fn settle_if_describable(&self, topic: &TopicRef) {
        if !self.is_denied_by_name(Some(Operation::Describe), topic) {
            self.settle(topic).await;
        }
    }

    /// Waits until the topic has all of `indexes`, or nothing under way would add them.
    pub(super) async fn await_partitions(
        &self,
        needs: Option<Operation>,
        topic: &TopicRef,
        indexes: impl Iterator<Item = i32>,
    ) {
        if !reaches(&self.server.shard.route(topic), indexes.max()) && !self.is_denied_by_name(needs, topic) {
            self.settle(topic).await;
        }
    }

    /// The topic's route after that wait, if the client has the right on it that it `needs`.
    pub(super) async fn route(
        &self,
        needs: Option<Operation>,
        topic: &TopicRef,
        indexes: impl Iterator<Item = i32>,
    ) -> Result<Rc<Route>, ErrorCode> {
        self.await_partitions(needs, topic, indexes).await;
        self.access.route(needs, topic)
    }

    /// The same for a producer, which names only partitions that some broker has told it of. So it also waits for the
    /// news of them.
    pub(super) async fn expected_route(
        &self,
        needs: Option<Operation>,
        topic: &TopicRef,
        indexes: impl Iterator<Item = i32>,
    ) -> Result<Rc<Route>, ErrorCode> {
        let (shard, highest) = (&self.server.shard, indexes.max());
        let route = self.access.route(needs, topic);
        if reaches(&route, highest) || matches!(route, Err(ErrorCode::TopicAuthorizationFailed)) {
            return route;
        }
        if shard.latest_image().brokers().len() > 1 {
            let is_unheard_of = || !reaches(&shard.route(topic), highest) && !is_changing(shard, topic);
            Box::pin(self.hold_while(DELIVERY, is_unheard_of)).await;
        }
        self.route(needs, topic, highest.into_iter()).await
    }

    fn is_denied_by_name(&self, needs: Option<Operation>, topic: &TopicRef) -> bool {
        let (Some(operation), TopicRef::Name(name)) = (needs, topic) else { return false };
        !self.access.would_allow(operation, ResourceType::Topic, name)
    }

    async fn hold_while(&self, limit: Duration, condition: impl Fn() -> bool) {
        let (shard, rt) = (&self.server.shard, self.server.rt());
        if self.respite.0.get().is_some_and(|until| rt.now() < until) {
            return;
        }
        if rt.timeout(limit, shard.published.until(|| !condition())).await.is_none() {
            self.respite.0.set(Some(rt.now() + RESPITE));
        }
    }
}

fn reaches(route: &Result<Rc<Route>, ErrorCode>, highest: Option<i32>) -> bool {
    route.as_ref().is_ok_and(|route| highest.is_none_or(|index| index < route.partition_count()))
}

fn is_changing(shard: &Shard, topic: &TopicRef) -> bool {
    let (shown, latest) = (shard.image(), shard.latest_image());
    let [shown, latest] = [&shown, &latest].map(|image| find(image, topic));
    let shape = |topic: &Topic| (topic.id(), topic.partition_count());
    shown.map(shape) != latest.map(shape) || shown.map(Topic::configs) != latest.map(Topic::configs)
}

fn find<'a>(image: &'a Image, topic: &TopicRef) -> Option<&'a Topic> {
    match topic {
        TopicRef::Name(name) => image.topic(name),
        TopicRef::Id(id) => image.topic_by_id(*id),
    }
}
