//! A coordinator with its log, its metadata and its clock, and clients of one group to drive it.

/// Sends a request, and takes the response out of the variant of the same name.
macro_rules! ask {
    ($scenario:expr, $version:expr, $api:ident($request:expr)) => {
        match $scenario.ask($version, GroupRequest::$api($request)) {
            Some(GroupResponse::$api(response)) => response,
            other => panic!("{other:?}"),
        }
    };
}

mod administration;
mod classic_client;
mod classic_members;
mod membership;
mod migration;
mod mixtures;
mod random;
mod records;
mod sight;

use std::collections::BTreeSet;

use ringmill_cluster::{Image, LogIndex, Partition, Record as Change, RemovedTopic, Slot};
use ringmill_wire::BrokerId;
use ringmill_wire::messages::consumer_group_heartbeat_request::TopicPartitions;

use super::*;
use crate::groups::GroupRequest;
use crate::{Now, Record, ReplyTo, StateMachine};

type Request = ConsumerGroupHeartbeatRequest;
type Response = ConsumerGroupHeartbeatResponse;

const GROUP: &str = "g";
const REBALANCE_TIMEOUT_MS: i32 = 30_000;

struct Scenario {
    groups: Groups,
    log: Vec<Record>,
    image: Image,
    elapsed: Duration,
    /// Stands in for random bits.
    counter: u128,
    /// The replies to [`Scenario::post`].
    mail: BTreeMap<ReplyTo, GroupResponse>,
}

impl Scenario {
    fn with_topics(topics: &[(&str, i32)]) -> Self {
        let image = crate::groups::tests::empty_cluster();
        let groups = Groups::new(&GroupConfig::default());
        let mut scenario =
            Self { groups, log: Vec::new(), image, elapsed: Duration::ZERO, counter: 0, mail: BTreeMap::new() };
        scenario.reload();
        topics.iter().for_each(|&(name, added)| scenario.add_partitions(name, added));
        scenario
    }

    fn event(&mut self, event: impl FnOnce(&mut Groups, &mut Context)) -> Option<GroupResponse> {
        let mut context = Context {
            now: Now { monotonic: self.elapsed, unix_ms: 1000 + self.elapsed.as_millis() as i64 },
            image: &self.image,
            random: &mut || {
                self.counter += 1;
                self.counter
            },
            max_write_bytes: 10_000,
            records: Vec::new(),
            replies: Vec::new(),
        };
        event(&mut self.groups, &mut context);
        self.log.extend(context.records);
        self.mail.extend(context.replies);
        self.mail.remove(&ReplyTo(0))
    }

    /// Sends a request whose reply may come in a later event.
    fn post(&mut self, version: i16, request: GroupRequest) -> ReplyTo {
        self.counter += 1;
        let reply_to = ReplyTo(self.counter as u64);
        self.event(|groups, context| groups.handle_request(context, reply_to, (caller(version), request)));
        reply_to
    }

    fn ask(&mut self, version: i16, request: GroupRequest) -> Option<GroupResponse> {
        self.event(|groups, context| groups.handle_request(context, ReplyTo(0), (caller(version), request)))
    }

    fn send_at(&mut self, version: i16, request: Request) -> Response {
        match self.ask(version, GroupRequest::ConsumerGroupHeartbeat(request)) {
            Some(GroupResponse::ConsumerGroupHeartbeat(response)) => response,
            other => panic!("{other:?}"),
        }
    }

    fn send(&mut self, request: Request) -> Response {
        self.send_at(1, request)
    }

    /// The error that a request gets, which must have written nothing.
    fn refusal(&mut self, request: Request) -> ErrorCode {
        let written = self.log.len();
        let code = ErrorCode::from_code(self.send(request).error_code);
        assert_eq!(self.log.len(), written);
        code
    }

    fn beat(&mut self, client: &mut Client) {
        let response = self.send(client.request());
        assert_eq!(response.error_code, 0, "{response:?}");
        client.hear(&response);
    }

    /// Everyone does at once as they are told, until the group is stable.
    fn settle(&mut self, clients: &mut [&mut Client]) {
        for _ in 0..4 {
            for client in clients.iter_mut() {
                self.beat(client);
                client.revoke();
            }
        }
        assert_eq!(self.group().state_name(), "Stable");
    }

    fn advance(&mut self, seconds: u64) {
        self.elapsed += Duration::from_secs(seconds);
        while self.groups.next_deadline().is_some_and(|deadline| deadline <= self.elapsed) {
            self.event(|groups, context| groups.handle_timers(context));
        }
    }

    /// Creates the topic if need be.
    fn add_partitions(&mut self, name: &str, added: i32) {
        if self.image.topic(name).is_none() {
            self.counter += 1;
            self.image.apply(&Change::Topic(TopicId::from_random(self.counter), name.into())).expect("it is new");
        }
        let (topic, count) =
            self.image.topic(name).map(|topic| (topic.id(), topic.partition_count())).expect("it exists");
        for index in count..count + added {
            let partition = Partition::new(vec![BrokerId(1)], vec![BrokerId(1)], 1, Slot(0));
            self.image.apply(&Change::Partition(PartitionId { topic, index }, partition)).expect("it is the next");
        }
        self.announce(vec![topic], Vec::new());
    }

    fn delete_topic(&mut self, name: &str) {
        let Some(topic) = self.image.topic(name) else { return };
        let removed = RemovedTopic { id: topic.id(), name: name.into(), partition_count: topic.partition_count() };
        self.image.apply(&Change::TopicRemoval(removed.id)).expect("it exists");
        self.announce(Vec::new(), vec![removed]);
    }

    fn announce(&mut self, changed: Vec<TopicId>, removed: Vec<RemovedTopic>) {
        let delta = Delta { changed, removed, ..Delta::between(&self.image, self.image.clone(), LogIndex(0), 0) };
        self.event(|groups, context| groups.handle_metadata(context, &delta));
    }

    fn replayed(&self) -> Groups {
        let mut groups = Groups::new(&self.groups.config);
        self.log.iter().for_each(|record| groups.replay(&record.key, record.value.as_deref()).expect("it is ours"));
        groups
    }

    fn reload(&mut self) {
        self.groups = self.replayed();
        self.event(|groups, context| groups.handle_loaded(context));
    }

    /// Keeps the last record of each key among the first `length`.
    fn compact(&mut self, length: usize, keep_tombstones: bool) {
        let tail = self.log.split_off(length);
        let mut seen = BTreeSet::new();
        self.log.reverse();
        self.log.retain(|record| seen.insert(record.key.clone()) && (keep_tombstones || record.value.is_some()));
        self.log.reverse();
        self.log.extend(tail);
    }

    fn group(&self) -> &ConsumerGroup {
        consumer_group(&self.groups).expect("there is a consumer group")
    }

    fn members(&self) -> Vec<&str> {
        self.group().state.members.keys().map(String::as_str).collect()
    }
}

fn caller(version: i16) -> Caller {
    Caller { version, client_id: "c".into(), client_host: "/h".into(), ..Caller::default() }
}

fn consumer_group(groups: &Groups) -> Option<&ConsumerGroup> {
    match groups.groups.get(GROUP)? {
        Group::Consumer(group) => Some(group),
        Group::Classic(_) => None,
    }
}

/// A consumer. It takes new partitions up at once, and gives old ones up when [`Client::revoke`] is called.
#[derive(Clone, Debug, Default)]
struct Client {
    id: String,
    instance: Option<String>,
    topics: Vec<&'static str>,
    regex: &'static str,
    assignor: Option<&'static str>,
    epoch: i32,
    assigned: BTreeSet<PartitionId>,
    owned: BTreeSet<PartitionId>,
}

impl Client {
    fn new(id: &str, topics: &[&'static str]) -> Self {
        Self { id: id.into(), topics: topics.into(), ..Self::default() }
    }

    fn of_instance(self, instance: &str) -> Self {
        Self { instance: Some(instance.into()), ..self }
    }

    /// A heartbeat that says that nothing has changed.
    fn brief_request(&self) -> Request {
        Request::default()
            .with_group_id(text(GROUP).into())
            .with_member_id(text(&self.id))
            .with_member_epoch(self.epoch)
            .with_instance_id(self.instance.as_deref().map(text))
    }

    fn request(&self) -> Request {
        let owned = by_topic(self.owned.iter().copied()).into_iter();
        let owned = owned.map(|(id, indexes)| TopicPartitions::default().with_topic_id(id.0).with_partitions(indexes));
        self.brief_request()
            .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
            .with_subscribed_topic_names(Some(self.topics.iter().map(|name| text(name).into()).collect()))
            .with_subscribed_topic_regex(Some(text(self.regex)))
            .with_server_assignor(self.assignor.map(text))
            .with_topic_partitions(Some(owned.collect()))
    }

    fn hear(&mut self, response: &Response) {
        self.epoch = response.member_epoch;
        if let Some(assignment) = &response.assignment {
            let partitions = assignment.topic_partitions.iter().flat_map(|topic| {
                topic.partitions.iter().map(|&index| PartitionId { topic: TopicId(topic.topic_id), index })
            });
            self.assigned = partitions.collect();
            self.owned.extend(&self.assigned);
        }
    }

    fn revoke(&mut self) {
        self.owned = self.assigned.clone();
    }

    /// The numbers of its assigned partitions, topic after topic.
    fn indexes(&self) -> Vec<i32> {
        self.assigned.iter().map(|partition| partition.index).collect()
    }
}
