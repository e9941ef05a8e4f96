//! The mailboxes of a node: one for each ordered pair of shards, and one each way between a shard and the controller.

use std::rc::Rc;
use std::sync::Arc;

use async_lock::Semaphore;
use futures_channel::oneshot;
use futures_lite::future;
use ringmill_rt::mailbox::{self, Inbox, Outbox};
use ringmill_rt::{Queue, ShardId};

use crate::calls::ControllerCall;
use crate::observer::{Desk, Lookout, Observer};
use crate::produce::ProduceMessage;
use crate::shard::{Shard, Stopping};
use crate::throttle::Buckets;

/// Bursts beyond this wait on the sender's side, so it need only cover the time that a receiver takes to wake.
const CAPACITY: usize = 64;

type Work = Box<dyn FnOnce(&Rc<Shard>) + Send>;

pub(crate) enum Message {
    Produce(ProduceMessage),
    Run(Work),
}

/// One shard's ends, on their way to its thread.
pub struct ShardLinks {
    pub(crate) id: ShardId,
    pub(crate) cpu: Option<usize>,
    /// By shard, with nothing in this shard's own place.
    pub(crate) to_peers: Vec<Option<Outbox<Message>>>,
    pub(crate) from_peers: Vec<(ShardId, Inbox<Message>)>,
    pub(crate) to_controller: Outbox<ControllerCall>,
    pub(crate) from_controller: Inbox<Message>,
    /// The node has one.
    pub(crate) compaction_turn: Arc<Semaphore>,
    pub(crate) buckets: Arc<Buckets>,
    pub(crate) desk: Desk<Shard>,
    pub(crate) observer: Observer,
}

impl ShardLinks {
    /// Whose ends they are.
    pub fn id(&self) -> ShardId {
        self.id
    }
}

/// The controller's ends, on their way to its thread.
pub struct SupervisorLinks {
    pub(crate) to_shards: Vec<Outbox<Message>>,
    pub(crate) from_shards: Vec<Inbox<ControllerCall>>,
    pub(crate) desk: Desk<Lookout>,
    observer: Observer,
}

impl SupervisorLinks {
    /// The way to ask the node's threads for their figures.
    pub fn observer(&self) -> Observer {
        self.observer.clone()
    }
}

/// Makes every mailbox of a node whose shards are on these CPUs, or are not pinned.
pub fn links(cpus: &[Option<usize>]) -> (SupervisorLinks, Vec<ShardLinks>) {
    let shards = cpus.len();
    let (observer, desk, desks) = Observer::new(shards);
    let mut supervisor = SupervisorLinks { to_shards: Vec::new(), from_shards: Vec::new(), desk, observer };
    let (turn, buckets) = (Arc::new(Semaphore::new(1)), Arc::<Buckets>::default());
    let mut all: Vec<_> = (0..shards)
        .zip(desks)
        .map(|(number, desk)| {
            let (to_controller, from_shard) = mailbox::channel(CAPACITY);
            let (to_shard, from_controller) = mailbox::channel(CAPACITY);
            supervisor.to_shards.push(to_shard);
            supervisor.from_shards.push(from_shard);
            let (to_peers, from_peers, compaction_turn, buckets) =
                (Vec::new(), Vec::new(), turn.clone(), buckets.clone());
            ShardLinks {
                id: ShardId(number),
                cpu: cpus[number],
                to_peers,
                from_peers,
                to_controller,
                from_controller,
                compaction_turn,
                buckets,
                desk,
                observer: supervisor.observer(),
            }
        })
        .collect();
    for from in 0..shards {
        for to in 0..shards {
            let (outbox, inbox) = (from != to).then(|| mailbox::channel(CAPACITY)).unzip();
            all[from].to_peers.push(outbox);
            all[to].from_peers.extend(inbox.map(|inbox| (ShardId(from), inbox)));
        }
    }
    (supervisor, all)
}

/// A message that has its shard run `work`, and the answer to it. Work starts in the order of the messages, and is
/// dropped if the answer's future is.
pub(crate) fn question<T, F, W>(work: W) -> (Message, impl Future<Output = Result<T, Stopping>> + use<T, F, W>)
where
    T: Send + 'static,
    F: Future<Output = T> + 'static,
    W: FnOnce(Rc<Shard>) -> F + Send + 'static,
{
    let (reply, answer) = oneshot::channel();
    let (interest, lost_interest) = oneshot::channel::<()>();
    let message = Message::Run(Box::new(move |shard| {
        let work = work(shard.clone());
        let answered = async move { drop(reply.send(work.await)) };
        let cancelled = async move { _ = lost_interest.await };
        shard.rt().run_or_spawn(Queue::Requests, future::or(answered, cancelled));
    }));
    let answer = async move {
        let _interest = interest;
        answer.await.map_err(|_| Stopping)
    };
    (message, answer)
}
