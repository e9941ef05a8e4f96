//! Fetch: the owners find the ranges; this shard waits for enough, applies the limits, and sends.

mod session;

use std::pin::pin;
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::Direction;
use ringmill_cluster::acl::Operation;
use ringmill_log::Records;
use ringmill_net::server::{FileRange, STALL};
use ringmill_observe::{Stage, Timing};
use ringmill_shard::{Fetched, Reader, Reading, Stopping, Wanted};
use ringmill_wire::fetch::{self, PartitionResponse, Response};
use ringmill_wire::{ApiKey, BrokerId, ErrorCode, PartitionId, TopicRange, TopicRanges, TopicRef};
use smallvec::SmallVec;

pub(crate) use self::session::{Session, SessionSlots, SessionState};
use super::account::Matter;
use super::leader_hints::LeaderHints;
use super::waits::millis;
use super::{Client, ELEMENT_BYTES, Request, RequestError, view};
use crate::access::Access;

const FIRST_VERSION_WITH_FOLLOWER_READS: i16 = 11;
const OVERDRAWN_PATIENCE: Duration = Duration::from_millis(50);
/// About what a partition takes in a response beside its records. The pause is due before the response is encoded.
const PARTITION_HEADER_BYTES: usize = 40;

/// The partitions that a fetch reads: those of its request, or those of its session.
struct Targets {
    topics: TopicRanges,
    wanted: Vec<Wanted>,
}

/// The right that a fetch needs on each topic, or the error that each gets.
type Needs = Result<Option<Operation>, ErrorCode>;

/// What a response lists.
#[derive(Default)]
struct Answer {
    topics: TopicRanges,
    partitions: Vec<PartitionResponse>,
    records: SmallVec<[Option<Records>; 2]>,
}

pub(super) async fn serve(client: &mut Client<'_>, request: Request) -> Result<(), RequestError> {
    let Request { version, correlation_id, body, mut credit, stamps, .. } = request;
    let (rt, mut timing, mut matter) = (client.server.rt(), stamps.timing(), Matter::default());
    // A copy, so that a long wait does not keep a shared read buffer from being reused.
    let request = fetch::Request::decode(bytes::Bytes::copy_from_slice(&body), version)?;
    drop(body);
    let cached = client.fetch_session.as_ref().map_or(0, Session::partition_count);
    credit.expand((request.partitions.len() + cached) * ELEMENT_BYTES).await;
    // A wait holds memory and files, and gives way when others lack them.
    let patience = if credit.is_overdraft() { OVERDRAWN_PATIENCE } else { STALL };

    let needs = needed_right(&client.access, &request);
    if let Ok(needs) = needs {
        for range in &request.topics {
            let indexes = request.partitions[range.partitions.clone()].iter().map(|partition| partition.index);
            client.await_partitions(needs, &range.topic, indexes).await;
        }
    }

    let mut hints = LeaderHints::new(&client.server.shard, client.listener);
    let (answer, error) = match session::targets(client, &request, version, needs) {
        Ok(targets) => {
            let quota = client.throttle.fetch_limit(&client.id);
            let most = client.server.shard.config().fetch_max_bytes.min(quota.unwrap_or(0));
            let max_bytes = usize::try_from(request.max_bytes).unwrap_or(0).min(most);
            let reading = read(client, &request, version, &targets.wanted, max_bytes, patience, &mut timing).await?;
            let (coldest, mut fetched) = (reading.coldest(), reading.finish());
            hint_at_leaders(&mut hints, &mut fetched, &targets.wanted);
            if quota.is_none() {
                fetched.iter_mut().for_each(|fetched| fetched.drop_records_if(|_| true));
            }
            apply_limits(&mut fetched, &targets.wanted, max_bytes);
            matter = count(client, &targets.wanted, &fetched, coldest);
            (
                answer(targets, fetched, client.fetch_session.as_mut().filter(|_| request.session_epoch >= 0)),
                ErrorCode::None,
            )
        }
        Err(error) => (Answer::default(), error),
    };
    let in_session = client.fetch_session.as_ref().filter(|_| request.session_epoch >= 0 && !error.is_error());
    let session_id = in_session.map_or(0, Session::id);
    drop((request, credit));
    client.count_error(ApiKey::Fetch, error, &mut matter.error);
    client.needs_another_broker |= hints.is_cut_off;

    let bytes = answer.partitions.iter().map(|partition| PARTITION_HEADER_BYTES + partition.records_len).sum();
    let throttle_time_ms = client.throttle.record(Direction::Fetch, &client.id, bytes);
    let mut holes = Vec::new();
    let (topics, partitions, node_endpoints) = (&answer.topics, &answer.partitions, &hints.endpoints);
    let response = Response { throttle_time_ms, error, session_id, topics, partitions, node_endpoints };
    response.encode(client.outbound.buffer(), &mut holes, correlation_id, version)?;
    let Answer { records, .. } = { answer };
    let range = |hole: &fetch::Hole| {
        let records = records[hole.partition].as_ref().expect("a hole is left only for records");
        FileRange { at: hole.position, file: records.file(), position: records.position(), length: hole.length }
    };
    let ranges: SmallVec<[_; 2]> = holes.iter().map(range).collect();
    timing.lap(Stage::Handle, rt.now());
    let (sent, cold) = rt.timing_cold_reads(pin!(client.outbound.flush(&client.stream, &ranges))).await;
    timing.lap_with_cold_reads(Stage::Send, rt.recent(), cold);
    client.account(ApiKey::Fetch, version, &timing, || matter);
    Ok(sent?)
}

/// Counts the bytes and the errors. The fetch is said to be about the partition that was cold, or else gave the most.
fn count(client: &mut Client<'_>, wanted: &[Wanted], fetched: &[Fetched], coldest: Option<PartitionId>) -> Matter {
    let (mut matter, mut fullest) = (Matter::default(), None);
    for (Fetched { response, .. }, wanted) in fetched.iter().zip(wanted) {
        client.count_error(ApiKey::Fetch, response.error, &mut matter.error);
        let (Ok(owned), bytes) = (wanted.partition, response.records_len) else { continue };
        if fullest.is_none_or(|(most, _)| bytes > most) {
            fullest = Some((bytes, owned.id));
        }
        if bytes > 0 {
            matter.bytes += bytes;
            client.affinity.count(owned.owner, bytes);
            client.server.shard.count_fetched(owned, bytes);
        }
    }
    let about = coldest.or(fullest.map(|(_, id)| id));
    Matter { topic: about.map(|id| TopicRef::Id(id.topic)), partition: about.map(|id| id.index), ..matter }
}

/// As in Kafka, a claim to be a replica takes the right of a node, which then stands in for those on the topics.
fn needed_right(access: &Access, request: &fetch::Request) -> Needs {
    if request.replica_id < BrokerId(0) {
        Ok(Some(Operation::Read))
    } else if access.allows_on_cluster(Operation::ClusterAction) {
        Ok(None)
    } else {
        Err(ErrorCode::TopicAuthorizationFailed)
    }
}

/// Reads, and waits for `min_bytes` for as long as the request allows and nothing needs the wait to end.
async fn read(
    client: &Client<'_>,
    request: &fetch::Request,
    version: i16,
    wanted: &[Wanted],
    max_bytes: usize,
    patience: Duration,
    timing: &mut Timing,
) -> Result<Reading, Stopping> {
    let (server, shard) = (client.server, &client.server.shard);
    let (started, max_wait) = (server.rt().now(), millis(request.max_wait_ms));
    let deadline = started + max_wait;
    let min_bytes = usize::try_from(request.min_bytes).unwrap_or(0).min(max_bytes.max(1));
    let mut reading = Reading::start(shard, wanted, max_bytes, reader(client, request, version), timing).await?;

    let enough = async {
        // Only the last round is timed. One that leaves the fetch waiting is part of the wait.
        let mut last_round = *timing;
        while !is_enough(reading.fetched(), min_bytes) {
            last_round = *timing;
            reading.changed(&mut last_round).await?;
        }
        *timing = last_round;
        Ok(())
    };
    let cut_short = async {
        // A client that has gone must not leave its watches behind for the length of its wait.
        let gone = future::or(client.stream.hung_up(), shard.stopping());
        let crowding = async {
            // Most waits end before their patience does, and so need no second timer.
            if max_wait <= patience {
                return future::pending().await;
            }
            server.rt().sleep_until(started + patience).await;
            future::or(server.budget.short_of_memory(), server.budget.short_of_files()).await;
        };
        future::or(server.rt().sleep_until(deadline), future::or(gone, crowding)).await;
        Ok(())
    };
    future::or(enough, cut_short).await?;
    let now = server.rt().recent();
    timing.lap(Stage::Wait, now.min(deadline));
    timing.lap(Stage::Queue, now);
    Ok(reading)
}

/// Followers have links of their own, so whoever sends a Fetch is a consumer, whatever replica id it claims.
fn reader(client: &Client<'_>, request: &fetch::Request, version: i16) -> Reader {
    let (shard, rack) = (&client.server.shard, request.rack_id.as_str());
    // A client that is sent to a broker that it cannot reach comes back, and is sent there again.
    let is_within_reach = || {
        let image = shard.image();
        let mut near = image.brokers().filter(|broker| view::is_live(broker) && broker.rack.as_deref() == Some(rack));
        near.all(|broker| broker.endpoints.contains_key(client.listener))
    };
    let goes_by_rack = !rack.is_empty() && shard.static_config().cluster.rack_aware_reads && is_within_reach();
    Reader {
        isolation: request.isolation_level,
        may_use_follower: version >= FIRST_VERSION_WITH_FOLLOWER_READS,
        rack: goes_by_rack.then(|| rack.into()),
    }
}

fn is_enough(fetched: &[Fetched], min_bytes: usize) -> bool {
    let cannot_wait = |fetched: &Fetched| {
        fetched.response.error.is_error()
            || fetched.response.diverging_epoch.is_some()
            || fetched.response.preferred_read_replica.is_some()
            || fetched.is_crowded_out
            || fetched.records.as_ref().is_some_and(Records::ends_segment)
    };
    let bytes: usize = fetched.iter().filter_map(|fetched| fetched.records.as_ref()).map(Records::length).sum();
    fetched.is_empty() || bytes >= min_bytes || fetched.iter().any(cannot_wait)
}

/// Shares out `max_bytes` in the request's order. The first partition with records gets a whole batch whatever the
/// limits, and any other gets at least that or nothing.
fn apply_limits(fetched: &mut [Fetched], wanted: &[Wanted], max_bytes: usize) {
    let mut given = 0;
    for (fetched, wanted) in fetched.iter_mut().zip(wanted) {
        let limit = usize::try_from(wanted.request.max_bytes).unwrap_or(0).min(max_bytes.saturating_sub(given));
        fetched.drop_records_if(|records| given > 0 && records.first_batch_bytes() > limit);
        if let Some(records) = &mut fetched.records {
            records.truncate(limit);
            fetched.response.records_len = records.length();
            given += records.length();
        }
    }
}

fn hint_at_leaders(hints: &mut LeaderHints, fetched: &mut [Fetched], wanted: &[Wanted]) {
    for (Fetched { response, .. }, wanted) in fetched.iter_mut().zip(wanted) {
        if LeaderHints::is_due(response.error) {
            let id = wanted.partition.ok().map(|owned| owned.id);
            response.current_leader = hints.hint(id, response.error, response.current_leader);
        }
    }
}

/// Lists every partition, or in a session only those with something new to tell.
fn answer(targets: Targets, fetched: Vec<Fetched>, mut session: Option<&mut Session>) -> Answer {
    let mut answer = Answer::default();
    let mut fetched = fetched.into_iter().enumerate();
    for TopicRange { topic, partitions } in targets.topics {
        let first = answer.partitions.len();
        for (place, Fetched { response, records, .. }) in fetched.by_ref().take(partitions.len()) {
            if session.as_mut().is_none_or(|session| session.is_news(place, &response)) {
                answer.partitions.push(response);
                answer.records.push(records);
            }
        }
        if answer.partitions.len() > first {
            answer.topics.push(TopicRange { topic, partitions: first..answer.partitions.len() });
        }
    }
    session.into_iter().for_each(Session::rotate);
    answer
}
