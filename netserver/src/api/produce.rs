//! Produce: each batch is checked here, on the connection's shard, and appended by its partition's owner.

use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::BytesMut;
use futures_lite::future;
use ringmill_cluster::Direction;
use ringmill_cluster::acl::Operation;
use ringmill_observe::Stage;
use ringmill_rt::{Disk, Instant, Lane, Rt};
use ringmill_shard::{Acks, Claim, Producing, Route, Sender, Submission, Terms};
use ringmill_wire::batch::{Attempt, BatchHeader, ProduceRules, Rejection, ValidBatch, Validator};
use ringmill_wire::produce::{self, PartitionResponse, Response};
use ringmill_wire::transaction::Protocol;
use ringmill_wire::{ApiKey, ErrorCode, TopicRanges, TopicRef, topic};
use smallvec::SmallVec;

use super::account::{Matter, Stamps};
use super::leader_hints::LeaderHints;
use super::waits::millis;
use super::{Client, ELEMENT_BYTES, Request, RequestError, text};
use crate::access::Access;
use crate::server::Server;

/// The checking that one request may cause, in bytes walked: this much, and this much more for each of its own bytes.
/// One batch is bounded by itself; this stops a request that is thousands of bombs.
const WORK_BYTES: u64 = 256 << 20;
const WORK_PER_BYTE: u64 = 32;

/// The clock is read, to see whether to yield, only after a codec has run or after this much of that work.
/// A partition counts for some itself.
const WORK_BETWEEN_YIELDS: u64 = 64 << 10;
const WORK_PER_PARTITION: u64 = 1 << 10;

const FIRST_VERSION_WITH_ABORTABLE: i16 = 11;
const FIRST_VERSION_THAT_ADDS_PARTITIONS: i16 = 12;

/// A connection as a source of batches.
pub(crate) struct Source {
    sender: Sender,
    /// That of its last transactional request, which the next one will most likely repeat.
    claim: Option<Arc<Claim>>,
}

impl Source {
    pub(crate) fn new(rt: &Rt) -> Self {
        Self { sender: Sender(rt.random_u64()), claim: None }
    }

    /// Whose transaction a request's batches belong to, if any is transactional. An error refuses the whole request.
    fn claim(
        &mut self,
        transactional_id: Option<&str>,
        version: i16,
        submissions: &[Submission],
    ) -> Result<Option<Arc<Claim>>, ErrorCode> {
        let headers = submissions.iter().map(|submission| submission.batch.header());
        let mut headers = headers.filter(|header| header.is_transactional()).peekable();
        if headers.peek().is_none() {
            return Ok(None);
        }
        let id = transactional_id.ok_or(ErrorCode::TransactionalIdAuthorizationFailed)?;
        let mut producers = headers.filter(|it| it.has_producer_id()).map(|it| (it.producer_id, it.producer_epoch));
        if producers.next().is_some_and(|first| producers.any(|other| other != first)) {
            return Err(ErrorCode::InvalidProducerIdMapping);
        }
        let protocol =
            if version >= FIRST_VERSION_THAT_ADDS_PARTITIONS { Protocol::Implicit } else { Protocol::Explicit };
        let knows_abortable = version >= FIRST_VERSION_WITH_ABORTABLE;
        self.claim
            .take_if(|it| (&*it.transactional_id, it.protocol, it.knows_abortable) != (id, protocol, knows_abortable));
        let fresh = || Arc::new(Claim { transactional_id: id.into(), protocol, knows_abortable });
        Ok(Some(self.claim.get_or_insert_with(fresh).clone()))
    }
}

/// A request whose batches are with their partitions.
pub(crate) struct PendingProduce {
    correlation_id: i32,
    version: i16,
    wants_answer: bool,
    throttle_time_ms: i32,
    topics: TopicRanges,
    partition_count: usize,
    producing: Producing,
    bytes: usize,
    stamps: Stamps,
    validated: Instant,
    /// Empty until it is answered.
    responses: Vec<PartitionResponse>,
}

/// It ends with an offer to yield.
pub(super) async fn start(client: &mut Client<'_>, request: Request) -> Result<PendingProduce, RequestError> {
    let server = client.server;
    let Request { version, correlation_id, body, mut credit, mut stamps, .. } = request;
    let bytes = body.len();
    let throttle_time_ms = client.throttle.record(Direction::Produce, &client.id, bytes);
    let mut work_left = WORK_BYTES + WORK_PER_BYTE * bytes as u64;
    let produce::Request { transactional_id, acks, timeout_ms, mut topics, partitions } =
        produce::Request::decode(body, version)?;
    credit.expand(partitions.len() * ELEMENT_BYTES).await;
    let may_transact = check_transaction(&client.access, transactional_id.as_deref(), &partitions);

    let mut responses = Vec::with_capacity(partitions.len());
    let mut submissions = SmallVec::<[Submission; 1]>::with_capacity(partitions.len());
    let mut partitions = partitions.into_iter();
    let (now_ms, mut work_since_yield) = (server.rt().unix_ms(), 0);
    for range in &mut topics {
        let indexes = partitions.as_slice().iter().take(range.partitions.len()).map(|partition| partition.index);
        let route = match may_transact {
            Ok(()) => client.expected_route(Some(Operation::Write), &range.topic, indexes).await,
            Err(error) => Err(error),
        };
        // A wait for memory, or for a new topic, is no validation.
        if responses.is_empty() {
            stamps.started = server.rt().recent();
        }
        // The name is a slice of the frame, which must not outlive the append.
        if let TopicRef::Name(name) = &mut range.topic {
            *name = route.as_ref().map_or_else(|_| text(name), |route| route.name.clone());
        }
        for produce::Partition { index, records } in partitions.by_ref().take(range.partitions.len()) {
            let owned =
                route.as_deref().map_err(|error| *error).and_then(|route| Ok((route, admit(route, index, acks)?)));
            let (place, mut response) = (responses.len(), PartitionResponse::failed(index, ErrorCode::None));
            let (sent_bytes, work_before) = (records.len(), work_left);
            match owned {
                Ok((route, partition)) => match check(server, records, route, version, now_ms, &mut work_left).await {
                    Ok(batch) => {
                        // The topic's codec may make it longer.
                        if batch.len() > sent_bytes {
                            credit.expand(batch.len()).await;
                        }
                        client.affinity.count(partition.owner, sent_bytes);
                        submissions.push(Submission { place, partition, batch });
                    }
                    Err(rejection) => response = PartitionResponse::rejected(index, rejection),
                },
                Err(error) => response.error = error,
            }
            responses.push(response);
            let work = work_before - work_left;
            let used_codec = work > sent_bytes as u64;
            work_since_yield += WORK_PER_PARTITION + work;
            if used_codec || work_since_yield >= WORK_BETWEEN_YIELDS {
                work_since_yield = 0;
                server.rt().yield_if_needed().await;
            }
        }
    }

    let claim = client.source.claim(transactional_id.as_deref(), version, &submissions).unwrap_or_else(|error| {
        submissions.clear();
        responses.iter_mut().for_each(|response| *response = PartitionResponse::failed(response.index, error));
        None
    });
    let (partition_count, wants_answer) = (responses.len(), acks != 0);
    let acks = if acks == -1 { Acks::All } else { Acks::Leader };
    let terms = Terms { acks, timeout: millis(timeout_ms), sender: client.source.sender, claim };
    // One reading of the clock ends both the time slice and the stage.
    let (must_yield, validated) = (server.rt().should_yield(), server.rt().recent());
    let producing = server.shard.produce(terms, responses, submissions.into_iter(), Some(credit));
    if must_yield {
        future::yield_now().await;
    }
    Ok(PendingProduce {
        correlation_id,
        version,
        wants_answer,
        throttle_time_ms,
        topics,
        partition_count,
        producing,
        bytes,
        stamps,
        validated,
        responses: Vec::new(),
    })
}

/// One transactional batch is enough for the whole request to need the right to its transactional id.
fn check_transaction(access: &Access, id: Option<&str>, partitions: &[produce::Partition]) -> Result<(), ErrorCode> {
    let is_transactional =
        |it: &produce::Partition| BatchHeader::parse(&it.records).is_ok_and(|it| it.is_transactional());
    if access.is_unrestricted() || !partitions.iter().any(is_transactional) {
        return Ok(());
    }
    access.check_transactional_id(id.ok_or(ErrorCode::TransactionalIdAuthorizationFailed)?)
}

fn admit(route: &Route, index: i32, acks: i16) -> Result<ringmill_shard::Owned, ErrorCode> {
    let partition = route.partition(index)?;
    match acks {
        -1..=1 if topic::is_internal(&route.name) => Err(ErrorCode::InvalidTopicException),
        -1..=1 => Ok(partition),
        _ => Err(ErrorCode::InvalidRequiredAcks),
    }
}

async fn check(
    server: &Server,
    records: BytesMut,
    route: &Route,
    version: i16,
    now_ms: i64,
    work_left: &mut u64,
) -> Result<ValidBatch, Rejection> {
    if *work_left == 0 {
        return Err(Rejection::new(ErrorCode::MessageTooLarge, "the request's batches decompress to too much in all"));
    }
    let rules = ProduceRules { zstd_allowed: version >= produce::FIRST_VERSION_WITH_ZSTD, ..route.rules.clone() };
    let (attempt, mut work) = {
        let mut validator = server.validator.borrow_mut();
        let walked_before = validator.bytes_walked();
        (validator.validate_if_light(records, &rules, now_ms), validator.bytes_walked() - walked_before)
    };
    let checked = match attempt {
        Attempt::Judged(checked) => checked,
        // The connection waits for the helper, so its requests keep their order.
        Attempt::TooHeavy(records) => {
            let validate = move |_: &Disk| {
                let mut validator = Validator::new();
                (validator.validate(records, &rules, now_ms), validator.bytes_walked())
            };
            let (checked, walked) = Box::pin(server.rt().blocking(Lane::Compute, validate)).await;
            work += walked;
            checked
        }
    };
    *work_left = work_left.saturating_sub(work);
    match checked? {
        batch if batch.len() > route.segment_bytes => {
            let message = format!("the batch has {} bytes, and a segment holds {}", batch.len(), route.segment_bytes);
            Err(Rejection::new(ErrorCode::RecordListTooLarge, message))
        }
        batch => Ok(batch),
    }
}

impl PendingProduce {
    pub(crate) fn partition_count(&self) -> usize {
        self.partition_count
    }

    pub(crate) fn is_done(&self) -> bool {
        self.producing.is_done()
    }

    pub(crate) fn poll_done(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.producing.poll_done(cx)
    }

    /// Encodes the response. With acks=0 there is none, and a failure closes the connection.
    pub(crate) fn answer(&mut self, client: &mut Client<'_>) -> Result<(), RequestError> {
        self.responses = self.producing.take_responses();
        let partitions = &mut self.responses;
        if !self.wants_answer {
            let failure = partitions.iter().find(|partition| partition.error.is_error());
            return failure.map_or(Ok(()), |partition| Err(RequestError::Unacknowledged(partition.error)));
        }
        let shard = &client.server.shard;
        let mut hints = LeaderHints::new(shard, client.listener);
        for range in &self.topics {
            for response in &mut partitions[range.partitions.clone()] {
                if LeaderHints::is_due(response.error) {
                    let owned = shard.route(&range.topic).and_then(|route| route.partition(response.index));
                    let id = owned.ok().map(|owned| owned.id);
                    response.current_leader = hints.hint(id, response.error, response.current_leader);
                }
            }
        }
        client.needs_another_broker |= hints.is_cut_off;
        let (topics, node_endpoints, throttle_time_ms) = (&self.topics, &hints.endpoints, self.throttle_time_ms);
        let response = Response { topics, partitions, throttle_time_ms, node_endpoints };
        Ok(response.encode(client.outbound.buffer(), self.correlation_id, self.version)?)
    }

    /// Records it, once its answer has been written during `sending`.
    pub(crate) fn account(&self, client: &Client<'_>, sending: &Range<Instant>) {
        let (mut timing, mut error) = (self.stamps.timing(), None);
        timing.lap(Stage::Validate, self.validated);
        let last = self.producing.time(&mut timing);
        timing.lap(Stage::Queue, sending.start);
        timing.lap(Stage::Send, sending.end);
        self.responses.iter().for_each(|response| client.count_error(ApiKey::Produce, response.error, &mut error));
        client.account(ApiKey::Produce, self.version, &timing, || Matter {
            topic: self.topics.iter().find(|range| range.partitions.contains(&last)).map(|range| range.topic.clone()),
            partition: self.responses.get(last).map(|response| response.index),
            group: None,
            bytes: self.bytes,
            error,
        });
    }
}
