//! A leader's end of a link: it takes in one follower shard's positions, and sends what they are owed.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::BrokerEpoch;
use ringmill_cluster::replication::{Answer, Greeting, Position, Reply, Report, decode_frame, encode_frame};
use ringmill_log::Records;
use ringmill_net::Transport;
use ringmill_net::server::{ConnectionError, FileRange, Inbound, Outbound};
use ringmill_rt::{Instant, Signal};
use ringmill_wire::{BrokerId, PartitionId};
use rustc_hash::FxHashMap;

use crate::Shard;
use crate::partition::Partition;
use crate::peers::Broken;

/// How long a high watermark waits for records to travel with.
const SOON: Duration = Duration::from_millis(20);
/// Frames follow each other with no wait, so larger ones would only push the follower's buffers out of its cache.
const FRAME_BYTES: usize = 1 << 20;
const MAX_ANSWERS: usize = 1024;
/// One frame holds at most this fraction of the files that a shard's readers may hold.
const FILE_SHARES: usize = 8;
const MAX_REPORT_BYTES: usize = 1 << 20;
const MAX_PARKED: usize = 256 * 1024;

/// When a partition's answer is to leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Urgency {
    Now,
    Soon,
}

pub(crate) struct Feed {
    greeting: Greeting,
    urgency_of_marks: Urgency,
    due: RefCell<VecDeque<(Weak<Partition>, Urgency)>>,
    became_due: Signal,
    deferred: RefCell<Vec<Weak<Partition>>>,
    became_deferred: Signal,
    owes_ping: Cell<bool>,
    /// The positions for leader epochs that this shard does not lead in, or of replicas that it has not heard of.
    parked: RefCell<FxHashMap<PartitionId, Position>>,
    last_heard: Cell<Instant>,
    session_timeout: Duration,
    is_closed: Cell<bool>,
    closed: Signal,
}

impl Feed {
    fn new(shard: &Shard, greeting: Greeting) -> Self {
        let config = &shard.static_config().cluster;
        Self {
            greeting,
            // Consumers that read from followers wait for the high watermark to reach them.
            urgency_of_marks: if config.rack_aware_reads { Urgency::Now } else { Urgency::Soon },
            due: RefCell::default(),
            became_due: Signal::default(),
            deferred: RefCell::default(),
            became_deferred: Signal::default(),
            owes_ping: Cell::new(true),
            parked: RefCell::default(),
            last_heard: Cell::new(shard.rt().now()),
            session_timeout: config.session_timeout,
            is_closed: Cell::new(false),
            closed: Signal::default(),
        }
    }

    pub(crate) fn follower(&self) -> BrokerId {
        self.greeting.follower
    }

    pub(crate) fn follower_epoch(&self) -> BrokerEpoch {
        self.greeting.follower_epoch
    }

    pub(crate) fn urgency_of_marks(&self) -> Urgency {
        self.urgency_of_marks
    }

    pub(crate) fn is_alive(&self, now: Instant) -> bool {
        !self.is_closed.get() && now - self.last_heard.get() < self.session_timeout
    }

    /// Has [`Partition::answer`] called.
    pub(crate) fn queue(&self, partition: &Rc<Partition>, urgency: Urgency) {
        match urgency {
            _ if self.is_closed.get() => {}
            Urgency::Now => {
                self.due.borrow_mut().push_back((Rc::downgrade(partition), urgency));
                self.became_due.notify();
            }
            Urgency::Soon => {
                self.deferred.borrow_mut().push(Rc::downgrade(partition));
                self.became_deferred.notify();
            }
        }
    }

    fn close(&self) {
        self.is_closed.set(true);
        self.closed.notify();
    }

    /// A follower's shard has one link here at a time, and its earlier starts have none.
    fn is_superseded_by(&self, new: &Greeting) -> bool {
        let old = &self.greeting;
        old.follower == new.follower
            && (old.follower_epoch != new.follower_epoch || old.follower_shard == new.follower_shard)
    }

    async fn listen(self: &Rc<Self>, shard: &Shard, stream: &Transport, unread: &[u8]) -> Result<(), Broken> {
        let mut inbound = Inbound::new(shard.rt(), &shard.replication.budget, MAX_REPORT_BYTES, unread);
        loop {
            while let Some(frame) = inbound.next_frame()? {
                for report in decode_frame::<Report>(&frame.bytes)?.0 {
                    self.handle_report(shard, report)?;
                    shard.rt().yield_if_needed().await;
                }
            }
            inbound.fill(stream).await?;
            self.last_heard.set(shard.rt().now());
        }
    }

    fn handle_report(self: &Rc<Self>, shard: &Shard, Report { id, position }: Report) -> Result<(), Broken> {
        let earlier = self.parked.borrow_mut().remove(&id);
        let partition = shard.partitions.borrow().get(&id).cloned().flatten();
        let Some(mut position) = position else {
            partition.into_iter().for_each(|partition| partition.handle_departure(self));
            return Ok(());
        };
        position.fetches |= earlier.is_some_and(|it| it.fetches && it.leader_epoch == position.leader_epoch);
        if !partition.is_some_and(|partition| partition.handle_position(shard, self, position)) {
            if self.parked.borrow().len() == MAX_PARKED {
                return Err(Broken::Unsound("it follows too many partitions that are not led here"));
            }
            self.parked.borrow_mut().insert(id, position);
        }
        Ok(())
    }

    async fn send(self: &Rc<Self>, shard: &Shard, stream: &Transport) -> Result<(), Broken> {
        let mut outbound = Outbound::new(shard.rt(), &shard.replication.budget, Rc::new(Cell::new(shard.rt().now())));
        let (mut answers, mut records, mut header) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            self.became_due.until(|| self.owes_ping.get() || !self.due.borrow().is_empty()).await;
            let record_bytes = self.gather(shard, &mut answers, &mut records).await;
            if self.owes_ping.replace(false) || !answers.is_empty() {
                encode_frame(&answers, record_bytes, &mut header);
                outbound.buffer().extend_from_slice(&header);
                let at = header.len();
                let ranges = records.iter().map(|it| FileRange {
                    at,
                    file: it.file(),
                    position: it.position(),
                    length: it.length(),
                });
                let sent = outbound.flush(stream, &ranges.collect::<Vec<_>>()).await;
                if let Err(ConnectionError::File(_)) = sent {
                    Box::pin(fail_the_unreadable(shard, &answers, &records)).await;
                }
                sent?;
            }
            answers.clear();
            records.clear();
            shard.rt().yield_if_needed().await;
        }
    }

    /// Takes the answers for one frame, and gives the length of their records.
    async fn gather(self: &Rc<Self>, shard: &Shard, answers: &mut Vec<Answer>, records: &mut Vec<Records>) -> usize {
        let config = &shard.static_config().cluster;
        let frame_bytes = config.replica_fetch_response_max_bytes.min(config.replica_fetch_max_bytes.max(FRAME_BYTES));
        let max_files = (shard.store.max_files_for_readers() / FILE_SHARES).max(1);
        let mut bytes = 0;
        while bytes <= frame_bytes / 2 && records.len() < max_files && answers.len() < MAX_ANSWERS {
            let Some((partition, urgency)) = self.due.borrow_mut().pop_front() else { break };
            let max_bytes = config.replica_fetch_max_bytes.min(frame_bytes - bytes);
            if let Some(partition) = partition.upgrade()
                && let Some((answer, read)) = partition.answer(self, urgency, max_bytes).await
            {
                bytes += read.as_ref().map_or(0, Records::length);
                answers.push(answer);
                records.extend(read);
            }
            shard.rt().yield_if_needed().await;
        }
        bytes
    }

    async fn release_deferred(&self, shard: &Shard) -> Result<(), Broken> {
        loop {
            self.became_deferred.until(|| !self.deferred.borrow().is_empty()).await;
            shard.rt().sleep(SOON).await;
            self.due.borrow_mut().extend(self.deferred.borrow_mut().drain(..).map(|it| (it, Urgency::Soon)));
            self.became_due.notify();
        }
    }

    async fn keep_alive(&self, shard: &Shard) -> Result<(), Broken> {
        loop {
            shard.rt().sleep(shard.ping_interval()).await;
            let silence = shard.rt().now() - self.last_heard.get();
            if silence > shard.static_config().cluster.replica_socket_timeout {
                return Err(Broken::Silent(silence));
            }
            self.owes_ping.set(true);
            self.became_due.notify();
        }
    }
}

/// A follower would ask for the same range for ever, and hold up every partition that shares its frames.
async fn fail_the_unreadable(shard: &Shard, answers: &[Answer], records: &[Records]) {
    for (answer, records) in answers.iter().filter(|answer| matches!(answer.reply, Reply::Records(_))).zip(records) {
        if let (Err(source), Ok(partition)) = (records.read(shard.rt()).await, shard.partition(answer.id)) {
            partition.report(&partition.log.fail_by_read(source));
        }
    }
}

impl Shard {
    /// Serves a follower's link until it ends. `unread` starts with its greeting.
    pub(crate) async fn serve_follower(self: &Rc<Self>, stream: Transport, unread: Vec<u8>) {
        // A follower that is turned away calls again, and one of the two has newer metadata by then.
        let Some((greeting, length)) = Greeting::peek(&unread).filter(|(it, _)| self.is_expected(it)) else { return };
        let (feed, feeds) = (Rc::new(Feed::new(self, greeting)), &self.replication.feeds);
        feeds.borrow_mut().extract_if(.., |old| old.is_superseded_by(&greeting)).for_each(|old| old.close());
        feeds.borrow_mut().push(feed.clone());

        let superseded = async {
            feed.closed.until(|| feed.is_closed.get()).await;
            Err(Broken::Superseded)
        };
        let traffic = future::or(feed.listen(self, &stream, &unread[length..]), feed.send(self, &stream));
        let timers = future::or(feed.release_deferred(self), feed.keep_alive(self));
        match future::or(superseded, future::or(traffic, timers)).await {
            Ok(()) | Err(Broken::Superseded) => {}
            Err(Broken::Connection(ConnectionError::Closed | ConnectionError::Socket(_))) => {}
            Err(cause) => tracing::warn!(
                broker = greeting.follower.0,
                "closed a replication link from broker {}: {cause}",
                greeting.follower
            ),
        }
        feed.close();
        feed.parked.take();
        feeds.borrow_mut().retain(|other| !Rc::ptr_eq(other, &feed));
    }

    fn is_expected(&self, greeting: &Greeting) -> bool {
        let image = self.latest_image();
        greeting.cluster == image.cluster_id()
            && (greeting.leader, greeting.leader_epoch) == (self.node_id(), self.broker_epoch())
            && image.broker(greeting.follower).is_some_and(|broker| broker.epoch == greeting.follower_epoch)
    }

    /// A partition has taken the lead, or has new followers. They may have heard of that first.
    pub(crate) fn welcome_followers(self: &Rc<Self>, partition: &Rc<Partition>) {
        self.begin_replication();
        for feed in self.replication.feeds.borrow().iter() {
            let parked = feed.parked.borrow().get(&partition.id).copied();
            if parked.is_some_and(|position| partition.handle_position(self, feed, position)) {
                feed.parked.borrow_mut().remove(&partition.id);
            }
        }
    }
}
