//! The consumer's own thread, which keeps one fetch going to each leader.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use ringmill_net::client::requests::{self, EARLIEST, LATEST};
use ringmill_wire::TopicId;
use ringmill_wire::fetch::IsolationLevel;
use ringmill_wire::messages::FetchRequest;
use ringmill_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use ringmill_wire::messages::fetch_response::PartitionData;
use tokio::sync::oneshot;

use super::cluster::Cluster;
use super::cursors::{Cursors, Wanted};
use super::error::check;
use super::layout::{Ids, Layout, ids};
use super::{LeaderEpochs, Offsets, PartitionKey, Polled, Settings, StreamError};

/// These let the leader check the epoch of the last batch read.
const FETCH_VERSIONS: RangeInclusive<i16> = 12..=17;
const FIRST_VERSION_BY_ID: i16 = 13;
const FETCH_WAIT_MS: i32 = 500;
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
/// Leaders are looked up this often even with no error, since one that hangs or is cut off gives none.
const LOOKUP_PERIOD: Duration = Duration::from_secs(3);
const BACKOFF: RangeInclusive<Duration> = Duration::from_millis(25)..=Duration::from_secs(1);

/// One broker's response. It is not asked again until `taken` is dropped, and that bounds the memory.
pub(super) struct Delivery {
    pub polled: Polled,
    pub taken: oneshot::Sender<Infallible>,
}

/// The thread's ends of what it shares with the consumer.
pub(super) struct Outlet {
    pub deliveries: mpsc::Sender<Result<Delivery, StreamError>>,
    pub trouble: Arc<Mutex<Option<String>>>,
}

type Answers = BTreeMap<(TopicId, i32), PartitionData>;

enum Event {
    Fetched(Arc<str>, Vec<Wanted>, Result<Answers, StreamError>),
    Taken(Arc<str>),
    Located(Result<Layout, StreamError>),
    Bounded(Vec<PartitionKey>, Result<(Offsets, Offsets), StreamError>),
}

/// Fetches until a fatal error, which it delivers after all that was read before it.
pub(super) async fn run(settings: Settings, positions: Offsets, leader_epochs: LeaderEpochs, outlet: Outlet) {
    let (cluster, known) = (Cluster::new(settings), ids(positions.keys()));
    let mut fetcher = Fetcher {
        cluster: &cluster,
        known: &known,
        outlet: &outlet,
        cursors: Cursors::new(&positions, &leader_epochs, cluster.settings.isolation),
        jobs: FuturesUnordered::new(),
        busy: BTreeSet::new(),
        looked_up: None,
        is_bounding: false,
        backoff: *BACKOFF.start(),
    };
    fetcher.look_up();
    let Err(error) = fetcher.run().await;
    // If the consumer is gone, nobody needs to know.
    _ = outlet.deliveries.send(Err(error));
}

struct Fetcher<'a> {
    cluster: &'a Cluster,
    known: &'a Ids,
    outlet: &'a Outlet,
    cursors: Cursors,
    jobs: FuturesUnordered<LocalBoxFuture<'a, Event>>,
    /// Brokers with a fetch under way, or a response that the consumer has not taken.
    busy: BTreeSet<Arc<str>>,
    /// When the last lookup ended, unless one is under way.
    looked_up: Option<Instant>,
    is_bounding: bool,
    backoff: Duration,
}

impl Fetcher<'_> {
    async fn run(&mut self) -> Result<Infallible, StreamError> {
        loop {
            self.start_fetches();
            let pause = if self.cursors.is_stalled() { self.backoff } else { LOOKUP_PERIOD };
            let due = self.looked_up.unwrap_or_else(Instant::now) + pause;
            tokio::select! {
                Some(event) = self.jobs.next() => self.handle(event)?,
                () = tokio::time::sleep_until(due.into()) => self.look_up_again(),
            }
            *self.outlet.trouble.lock().unwrap_or_else(PoisonError::into_inner) =
                self.cursors.trouble().map(Into::into);
        }
    }

    fn start_fetches(&mut self) {
        let (cluster, brokers) = (self.cluster, self.cursors.brokers());
        let share = cluster.settings.fetch_bytes / i32::try_from(brokers.len().max(1)).unwrap_or(i32::MAX);
        for broker in brokers.into_iter().filter(|broker| self.busy.insert(broker.clone())) {
            let wanted = self.cursors.wanted(&broker);
            self.jobs.push(Box::pin(async move {
                let answers = fetch(cluster, &broker, &wanted, share.max(1)).await;
                Event::Fetched(broker, wanted, answers)
            }));
        }
    }

    fn look_up(&mut self) {
        self.jobs.push(self.cluster.locate(self.known).map(Event::Located).boxed_local());
    }

    fn look_up_again(&mut self) {
        if self.looked_up.take().is_none() {
            return;
        }
        self.backoff =
            if self.cursors.is_stalled() { (self.backoff * 2).min(*BACKOFF.end()) } else { *BACKOFF.start() };
        self.look_up();
        let (cluster, keys) = (self.cluster, self.cursors.out_of_range());
        if !keys.is_empty() && !std::mem::replace(&mut self.is_bounding, true) {
            self.jobs.push(Box::pin(async move {
                let offsets = |time| cluster.offsets(&keys, time, IsolationLevel::ReadUncommitted);
                let bounds = async { Ok((offsets(EARLIEST).await?, offsets(LATEST).await?)) }.await;
                Event::Bounded(keys, bounds)
            }));
        }
    }

    fn handle(&mut self, event: Event) -> Result<(), StreamError> {
        let now = Instant::now();
        match event {
            Event::Fetched(broker, wanted, answers) => self.deliver(broker, &wanted, &answers),
            Event::Taken(broker) => {
                self.busy.remove(&broker);
                Ok(())
            }
            Event::Located(layout) => {
                self.looked_up = Some(now);
                self.cursors.handle_layout(now, layout.as_ref())
            }
            Event::Bounded(keys, bounds) => {
                self.is_bounding = false;
                keys.iter().try_for_each(|key| {
                    let bounds = bounds.as_ref().map(|(earliest, latest)| (earliest[key], latest[key]));
                    self.cursors.handle_bounds(now, key, bounds.map_err(Clone::clone))
                })
            }
        }
    }

    fn deliver(
        &mut self,
        broker: Arc<str>,
        wanted: &[Wanted],
        answers: &Result<Answers, StreamError>,
    ) -> Result<(), StreamError> {
        let mut polled = Polled::default();
        let outcome = wanted.iter().try_for_each(|wanted| {
            let key = &wanted.key;
            let silence = || StreamError::Unavailable(format!("broker {broker} gave no answer for {key}"));
            let answers = answers.as_ref().map_err(Clone::clone);
            let answer = answers.and_then(|answers| answers.get(&(key.id, key.partition)).ok_or_else(silence));
            self.cursors.handle_answer(wanted, answer, &mut polled)
        });
        let (taken, is_taken) = oneshot::channel();
        if polled.is_empty() {
            drop(taken);
        } else {
            _ = self.outlet.deliveries.send(Ok(Delivery { polled, taken }));
        }
        self.jobs.push(is_taken.map(|_| Event::Taken(broker)).boxed_local());
        outcome
    }
}

async fn fetch(cluster: &Cluster, broker: &Arc<str>, wanted: &[Wanted], bytes: i32) -> Result<Answers, StreamError> {
    let request = fetch_request(&cluster.settings, wanted, bytes);
    let (version, response) = cluster.call(broker, FETCH_VERSIONS, &request, FETCH_TIMEOUT).await?;
    check(format_args!("broker {broker}"), response.error_code)?;
    let by_name = (version < FIRST_VERSION_BY_ID).then(|| ids(wanted.iter().map(|wanted| &wanted.key)));
    if let Some(known) = &by_name {
        cluster.confirm_ids(broker, known).await?;
    }
    // A broker answers a client that is over its quota at once, with nothing, and expects it to wait.
    let throttle = Duration::from_millis(response.throttle_time_ms.try_into().unwrap_or(0)).min(FETCH_TIMEOUT);
    let is_withheld = !throttle.is_zero() && response.responses.is_empty();
    let mut answers = Answers::new();
    if is_withheld {
        tokio::time::sleep(throttle).await;
        answers.extend(wanted.iter().map(|it| ((it.key.id, it.key.partition), PartitionData::default())));
    }
    for topic in response.responses {
        let named = by_name.as_ref().and_then(|known| known.get(topic.topic.as_str()));
        let id = named.copied().unwrap_or(TopicId(topic.topic_id));
        answers.extend(topic.partitions.into_iter().map(|data| ((id, data.partition_index), data)));
    }
    Ok(answers)
}

/// It keeps the order of `wanted`, so a topic may come more than once.
fn fetch_request(settings: &Settings, wanted: &[Wanted], bytes: i32) -> FetchRequest {
    let partition = |wanted: &Wanted| {
        FetchPartition::default()
            .with_partition(wanted.key.partition)
            .with_fetch_offset(wanted.offset)
            .with_current_leader_epoch(wanted.leader_epoch)
            .with_last_fetched_epoch(wanted.last_epoch)
            .with_partition_max_bytes(settings.partition_bytes)
    };
    let topics = wanted.chunk_by(|a, b| a.key.id == b.key.id).map(|run| {
        FetchTopic::default()
            .with_topic(requests::topic_name(&run[0].key.topic))
            .with_topic_id(run[0].key.id.0)
            .with_partitions(run.iter().map(partition).collect())
    });
    FetchRequest::default()
        .with_max_wait_ms(FETCH_WAIT_MS)
        .with_min_bytes(1)
        .with_max_bytes(bytes)
        .with_isolation_level(settings.isolation as i8)
        .with_topics(topics.collect())
}
