//! A follower's end of a link: it keeps a connection to one shard of a leader, for all that it follows there.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};
use std::time::Duration;

use bytes::Buf;
use futures_lite::future;
use ringmill_cluster::replication::{Answer, Greeting, Reply, Report, decode_frame, encode_frame};
use ringmill_cluster::{BrokerEpoch, Endpoint, Image, Partition as State};
use ringmill_net::Transport;
use ringmill_net::server::{ConnectionError, Frame, Inbound};
use ringmill_rt::{Instant, Queue, Signal};
use ringmill_wire::{BrokerId, PartitionId};

use crate::Shard;
use crate::partition::Partition;
use crate::peers::Broken;

const BACKOFF: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(250));
/// A leader that is out of reach for less than this has most likely died, and is about to be replaced.
const QUIET_OUTAGE: Duration = Duration::from_secs(5);
/// A connection is given up once the leader has been silent for this many pings, which is two sessions.
const PATIENCE_PINGS: u32 = 6;
/// So many fit the leader's reserve for small frames.
const MAX_REPORTS: usize = 192;
/// A leader is trusted with the length, and memory is only taken as the bytes arrive.
const MAX_FRAME_BYTES: usize = i32::MAX as usize;

/// One shard of one start of a leader.
pub(super) type Target = (BrokerId, BrokerEpoch, u32);

pub(crate) struct Link {
    greeting: Greeting,
    endpoint: Option<Endpoint>,
    members: RefCell<BTreeMap<PartitionId, Weak<Partition>>>,
    due: RefCell<VecDeque<Weak<Partition>>>,
    /// Those that the leader has yet to be told are gone.
    left: RefCell<Vec<PartitionId>>,
    owes_ping: Cell<bool>,
    became_due: Signal,
    /// How many pings have been due since the leader was last heard.
    silent_pings: Cell<u32>,
    lost_since: Cell<Option<Instant>>,
    emptied: Signal,
}

impl Link {
    /// Has [`Partition::position`] called.
    pub(crate) fn queue(&self, partition: &Rc<Partition>) {
        self.due.borrow_mut().push_back(Rc::downgrade(partition));
        self.became_due.notify();
    }

    fn target(&self) -> Target {
        (self.greeting.leader, self.greeting.leader_epoch, self.greeting.leader_shard)
    }

    /// Ends once nothing follows by this link.
    async fn run(self: Rc<Self>, shard: Rc<Shard>) {
        let reconnect = async {
            let (rt, mut backoff, mut has_warned) = (shard.rt(), BACKOFF.0, false);
            loop {
                let Err(cause) = self.exchange(&shard).await else { continue };
                if self.lost_since.get().is_none() {
                    self.lost_since.set(Some(rt.now()));
                    (backoff, has_warned) = (BACKOFF.0, false);
                }
                if !has_warned && self.lost_since.get().is_some_and(|since| rt.now() - since > QUIET_OUTAGE) {
                    has_warned = true;
                    self.warn(&cause);
                }
                rt.sleep(backoff).await;
                backoff = (backoff * 2).min(BACKOFF.1);
            }
        };
        future::or(self.emptied.until(|| self.members.borrow().is_empty()), reconnect).await;
    }

    fn warn(&self, cause: &Broken) {
        let address = self.endpoint.as_ref().map_or("no address".into(), |at| format!("{}:{}", at.host, at.port));
        tracing::warn!(
            broker = self.greeting.leader.0,
            "cannot replicate from broker {} at {address}: {cause}\n  help: check that the address which it advertises \
             for inter.broker.listener.name can be reached from this node, and what its log says of this one",
            self.greeting.leader
        );
    }

    /// One connection, from its opening to its failure.
    async fn exchange(self: &Rc<Self>, shard: &Shard) -> Result<(), Broken> {
        let patience = shard.ping_interval() * PATIENCE_PINGS;
        let stream = shard.dial(self.endpoint.as_ref(), &self.greeting.encode(), patience).await;
        let stream = stream.map_err(ConnectionError::Socket)?;
        self.left.take();
        self.silent_pings.set(0);
        let members: Vec<_> = self.members.borrow().values().filter_map(Weak::upgrade).collect();
        for partition in members {
            partition.handle_reconnect(self);
            shard.rt().yield_if_needed().await;
        }
        future::or(future::or(self.listen(shard, &stream), self.send(shard, &stream)), self.keep_alive(shard)).await
    }

    async fn listen(&self, shard: &Shard, stream: &Transport) -> Result<(), Broken> {
        let mut inbound = Inbound::new(shard.rt(), &shard.replication.budget, MAX_FRAME_BYTES, &[]);
        loop {
            inbound.fill(stream).await?;
            self.silent_pings.set(0);
            while let Some(frame) = inbound.next_frame()? {
                self.handle_frame(shard, frame).await?;
                self.lost_since.set(None);
            }
            shard.rt().yield_if_needed().await;
        }
    }

    async fn handle_frame(&self, shard: &Shard, Frame { bytes, credit }: Frame) -> Result<(), Broken> {
        let (answers, length) = decode_frame::<Answer>(&bytes)?;
        let (mut rest, credit) = (bytes.freeze(), Rc::new(credit));
        rest.advance(length);
        for answer in answers {
            let length = if let Reply::Records(length) = answer.reply { length as usize } else { 0 };
            if length > rest.len() {
                return Err(Broken::Unsound("an answer's records reach past its frame"));
            }
            let records = rest.split_to(length);
            let member = self.members.borrow().get(&answer.id).and_then(Weak::upgrade);
            member.into_iter().for_each(|partition| partition.handle_answer(&answer, records.clone(), &credit));
            shard.rt().yield_if_needed().await;
        }
        Ok(())
    }

    async fn send(self: &Rc<Self>, shard: &Shard, stream: &Transport) -> Result<(), Broken> {
        let (mut reports, mut frame) = (Vec::new(), Vec::new());
        loop {
            let has_news = || !self.due.borrow().is_empty() || !self.left.borrow().is_empty();
            self.became_due.until(|| self.owes_ping.get() || has_news()).await;
            reports.clear();
            reports.extend(std::iter::from_fn(|| self.next_report()).take(MAX_REPORTS));
            if self.owes_ping.replace(false) || !reports.is_empty() {
                encode_frame(&reports, 0, &mut frame);
                stream.write_all(&frame).await.map_err(ConnectionError::Socket)?;
            }
            shard.rt().yield_if_needed().await;
        }
    }

    /// Departures come first, as a partition may have left and come back.
    fn next_report(self: &Rc<Self>) -> Option<Report> {
        if let Some(id) = self.left.borrow_mut().pop() {
            return Some(Report { id, position: None });
        }
        let mut due = std::iter::from_fn(|| self.due.borrow_mut().pop_front()).filter_map(|it| it.upgrade());
        due.find_map(|partition| Some(Report { id: partition.id, position: Some(partition.position(self)?) }))
    }

    /// It counts pings rather than time, so that a pause of this process is not taken for the leader's silence.
    async fn keep_alive(&self, shard: &Shard) -> Result<(), Broken> {
        while self.silent_pings.get() < PATIENCE_PINGS {
            shard.rt().sleep(shard.ping_interval()).await;
            self.silent_pings.update(|count| count + 1);
            self.owes_ping.set(true);
            self.became_due.notify();
        }
        Err(Broken::Silent(shard.ping_interval() * PATIENCE_PINGS))
    }
}

impl Shard {
    /// The link by which `partition` is to follow the leader of `state`.
    pub(crate) fn join_link(self: &Rc<Self>, image: &Image, state: &State, partition: &Rc<Partition>) -> Rc<Link> {
        self.begin_replication();
        let leader = image.broker(state.leader).expect("a leader is registered");
        let leader_shard = state.slot.shard(leader.shards.max(1) as usize) as u32;
        let mut links = self.replication.links.borrow_mut();
        let link = links.entry((leader.id, leader.epoch, leader_shard)).or_insert_with(|| {
            let link = Rc::new(Link {
                greeting: Greeting {
                    cluster: image.cluster_id(),
                    follower: self.node_id(),
                    follower_epoch: self.broker_epoch(),
                    follower_shard: self.id().0 as u32,
                    leader: leader.id,
                    leader_epoch: leader.epoch,
                    leader_shard,
                },
                endpoint: leader.peer_endpoint().cloned(),
                members: RefCell::default(),
                due: RefCell::default(),
                left: RefCell::default(),
                owes_ping: Cell::new(false),
                became_due: Signal::default(),
                silent_pings: Cell::new(0),
                lost_since: Cell::new(None),
                emptied: Signal::default(),
            });
            self.rt().spawn(Queue::Replication, link.clone().run(self.clone()));
            link
        });
        link.members.borrow_mut().insert(partition.id, Rc::downgrade(partition));
        link.clone()
    }

    pub(crate) fn leave_link(&self, link: &Link, id: PartitionId) {
        link.members.borrow_mut().remove(&id);
        link.left.borrow_mut().push(id);
        link.became_due.notify();
        if link.members.borrow().is_empty() {
            self.replication.links.borrow_mut().remove(&link.target());
            link.emptied.notify();
        }
    }

    /// Since when this shard has been unable to reach a broker that it follows.
    pub fn unreachable_since(&self, broker: BrokerId) -> Option<Instant> {
        let links = self.replication.links.borrow();
        links.values().filter(|link| link.greeting.leader == broker).filter_map(|link| link.lost_since.get()).min()
    }
}
