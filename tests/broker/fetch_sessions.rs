//! Incremental fetches.

use ringmill_net::client::Topic;
use ringmill_net::client::requests::{self, topic_name};
use ringmill_wire::messages::fetch_request::ForgottenTopic;
use ringmill_wire::messages::{FetchRequest, FetchResponse};
use ringmill_wire::{ErrorCode, Offset};

use crate::harness::batches::{batch, sized};
use crate::harness::responses::{code, fetch_errors, fetched_offsets};
use crate::harness::{Broker, Client, FOREVER_MS};

const OPEN: i32 = 0;
const CLOSE: i32 = -1;

/// A client's side of a session on one topic.
struct Session<'a> {
    topic: &'a Topic,
    version: i16,
    id: i32,
    epoch: i32,
}

impl<'a> Session<'a> {
    /// Opens a session at the start of some partitions, each of which the response must list.
    #[track_caller]
    fn open(client: &mut Client, version: i16, topic: &'a Topic, partitions: i32) -> Self {
        let request = requests::fetch(topic, (0..partitions).map(|partition| (partition, Offset(0))));
        let response = client.call_at(version, &request.with_session_epoch(OPEN));
        let id = response.session_id;
        assert_ne!(id, 0, "v{version} opened no session");
        assert_eq!(fetched_offsets(response).len(), partitions as usize);
        Self { topic, version, id, epoch: OPEN }
    }

    /// The next request, which adds or moves these partitions.
    fn next(&mut self, moved: &[(i32, i64)]) -> FetchRequest {
        self.epoch += 1;
        let mut request = requests::fetch(self.topic, moved.iter().map(|&(index, offset)| (index, Offset(offset))));
        request.topics.retain(|topic| !topic.partitions.is_empty());
        request.with_session_id(self.id).with_session_epoch(self.epoch)
    }

    #[track_caller]
    fn fetch(&mut self, client: &mut Client, moved: &[(i32, i64)]) -> Vec<(i32, Vec<i64>)> {
        let response = client.call_at(self.version, &self.next(moved));
        assert_eq!((code(response.error_code), response.session_id), (ErrorCode::None, self.id));
        fetched_offsets(response)
    }
}

fn newest(client: &Client) -> i16 {
    *client.versions::<FetchRequest>().end()
}

#[track_caller]
fn assert_refused(response: &FetchResponse, expected: ErrorCode) {
    assert_eq!((code(response.error_code), response.session_id, response.responses.len()), (expected, 0, 0));
}

#[test]
fn at_every_version_a_session_reports_only_what_changed() {
    let broker = Broker::shared();
    let mut client = broker.client();
    for version in 7..=newest(&client) {
        let topic = client.new_topic(4, &[]);
        let mut session = Session::open(&mut client, version, &topic, 3);
        assert_eq!(session.fetch(&mut client, &[]), []);

        client.produce(&topic, 1, batch(&["a"]));
        assert_eq!(session.fetch(&mut client, &[]), [(1, vec![0])]);
        assert_eq!(session.fetch(&mut client, &[]), [(1, vec![0])], "only the client moves the offset");
        assert_eq!(session.fetch(&mut client, &[(1, 1)]), []);

        client.produce(&topic, 2, batch(&["a"]));
        assert_eq!(session.fetch(&mut client, &[(2, 1)]), [(2, vec![])], "the high watermark moved");
        assert_eq!(session.fetch(&mut client, &[(3, 0)]), [(3, vec![])], "the partition is new to the session");

        client.produce(&topic, 0, batch(&["a"]));
        client.produce(&topic, 3, batch(&["a"]));
        let forgotten = ForgottenTopic::default()
            .with_topic(topic_name(&topic.name))
            .with_topic_id(topic.id.0)
            .with_partitions(vec![0]);
        let response = client.call_at(version, &session.next(&[]).with_forgotten_topics_data(vec![forgotten]));
        assert_eq!(fetched_offsets(response), [(3, vec![0])]);
        assert_eq!(session.fetch(&mut client, &[(3, 1)]), []);
    }
}

#[test]
fn at_every_version_a_wrong_epoch_or_an_unknown_or_closed_session_is_refused() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(2, &[]);
    for version in 7..=newest(&client) {
        let mut session = Session::open(&mut client, version, &topic, 2);
        let first = session.next(&[]);
        let ahead = first.clone().with_session_epoch(5);
        assert_refused(&client.call_at(version, &ahead), ErrorCode::InvalidFetchSessionEpoch);
        let unknown = first.clone().with_session_id(session.id ^ 0x2aaa_aaaa);
        assert_refused(&client.call_at(version, &unknown), ErrorCode::FetchSessionIdNotFound);
        assert_eq!(fetched_offsets(client.call_at(version, &first)), []);
        assert_refused(&client.call_at(version, &first), ErrorCode::InvalidFetchSessionEpoch);

        let close = requests::fetch(&topic, [(0, Offset(0))]).with_session_id(session.id).with_session_epoch(CLOSE);
        let closed = client.call_at(version, &close);
        assert_eq!((closed.session_id, fetched_offsets(closed)), (0, vec![(0, vec![])]));
        assert_refused(&client.call_at(version, &session.next(&[])), ErrorCode::FetchSessionIdNotFound);
    }
}

#[test]
fn a_session_cannot_mix_names_and_ids() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let topic = client.new_topic(1, &[]);
    for (opened, continued) in [(12, 13), (13, 12)] {
        let request = Session::open(&mut client, opened, &topic, 1).next(&[]);
        assert_refused(&client.call_at(continued, &request), ErrorCode::FetchSessionTopicIdError);
    }
}

#[test]
fn an_error_is_reported_for_as_long_as_it_lasts() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (topic, version) = (client.new_topic(2, &[]), newest(&client));
    let mut session = Session::open(&mut client, version, &topic, 2);
    for moved in [&[(1, 50)][..], &[]] {
        assert_eq!(fetch_errors(client.call(&session.next(moved))), [ErrorCode::OffsetOutOfRange]);
    }
    assert_eq!(session.fetch(&mut client, &[(1, 0)]), [(1, vec![])]);
    assert_eq!(session.fetch(&mut client, &[]), []);
}

#[test]
fn an_incremental_fetch_waits_on_partitions_that_it_does_not_name() {
    let broker = Broker::shared();
    let (mut consumer, mut producer) = (broker.client(), broker.client());
    let (topic, version) = (producer.new_topic(4, &[]), newest(&consumer));
    let mut session = Session::open(&mut consumer, version, &topic, 4);
    for partition in 0..4 {
        let waiting = consumer.park(&session.next(&[]).with_max_wait_ms(FOREVER_MS));
        producer.produce(&topic, partition, batch(&["wake"]));
        assert_eq!(fetched_offsets(consumer.receive(waiting)), [(partition, vec![0])]);
        assert_eq!(session.fetch(&mut consumer, &[(partition, 1)]), []);
    }
}

#[test]
fn a_small_max_bytes_starves_no_partition() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (topic, version) = (client.new_topic(4, &[]), newest(&client));
    let mut session = Session::open(&mut client, version, &topic, 4);
    for partition in 0..4 {
        client.produce(&topic, partition, sized(1000));
    }
    let mut served = Vec::new();
    for _ in 0..4 {
        let answers = fetched_offsets(client.call(&session.next(&[]).with_max_bytes(1)));
        served.extend(answers.into_iter().filter(|(_, offsets)| !offsets.is_empty()).map(|(partition, _)| partition));
    }
    served.sort_unstable();
    assert_eq!(served, [0, 1, 2, 3]);
}

#[test]
fn a_session_never_reads_a_recreated_topic_by_its_old_id() {
    let broker = Broker::shared();
    let mut client = broker.client();
    let (old, version) = (client.new_topic(1, &[]), newest(&client));
    let mut session = Session::open(&mut client, version, &old, 1);
    client.delete_topic(&old);
    let new = client.create_topic(&old.name, 1, &[]);
    client.produce(&new, 0, batch(&["new"]));

    assert_ne!(new.id, old.id);
    assert_eq!(fetch_errors(client.call(&session.next(&[]))), [ErrorCode::InconsistentTopicId]);
    assert_eq!(client.try_fetch(&old, 0, 0).err(), Some(ErrorCode::UnknownTopicId));
}
