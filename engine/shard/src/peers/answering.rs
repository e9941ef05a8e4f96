//! The callee's end of a call link. Each call runs as a task of its own, so that none waits for another.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures_lite::future;
use ringmill_cluster::calls::{Call, Errand, Greeting, Reply, decode_frame, encode_frame};
use ringmill_net::Transport;
use ringmill_net::server::{ConnectionError, Frame, Inbound};
use ringmill_rt::{Queue, ShardId, Signal};
use ringmill_wire::ErrorCode;

use super::{ANSWER_PATIENCE, Broken, IDLE_LIMIT, MAX_CALLS, MAX_FRAME_BYTES};
use crate::observer::INQUIRY_PATIENCE;
use crate::{Owned, Shard};

#[derive(Default)]
struct Answers {
    /// The calls whose answers have not been taken for sending.
    owed: Cell<usize>,
    /// Their frames, and how many those are.
    unsent: RefCell<(Vec<u8>, usize)>,
    added: Signal,
    has_heard: Cell<bool>,
}

impl Answers {
    async fn listen(self: &Rc<Self>, shard: &Rc<Shard>, stream: &Transport, unread: &[u8]) -> Result<(), Broken> {
        let mut inbound = Inbound::new(shard.rt(), &shard.peers.budget, MAX_FRAME_BYTES, unread);
        loop {
            while let Some(frame) = inbound.next_frame()? {
                self.start(shard, frame)?;
                shard.rt().yield_if_needed().await;
            }
            inbound.fill(stream).await?;
            self.has_heard.set(true);
        }
    }

    fn start(self: &Rc<Self>, shard: &Rc<Shard>, Frame { bytes, credit }: Frame) -> Result<(), Broken> {
        let (number, call) = decode_frame(&bytes)?;
        if self.owed.replace(self.owed.get() + 1) == MAX_CALLS {
            return Err(Broken::Unsound("it makes too many calls at once"));
        }
        let (answers, callee) = (self.clone(), shard.clone());
        shard.rt().run_or_spawn(Queue::Requests, async move {
            let reply = callee.answer(call).await;
            drop(credit);
            let (frames, count) = &mut *answers.unsent.borrow_mut();
            encode_frame(number, &reply, frames);
            *count += 1;
            answers.added.notify();
        });
        Ok(())
    }

    async fn send(&self, shard: &Shard, stream: &Transport) -> Result<(), Broken> {
        loop {
            self.added.until(|| self.unsent.borrow().1 > 0).await;
            let (frames, count) = self.unsent.take();
            self.owed.update(|owed| owed - count);
            stream.write_all(&frames).await.map_err(ConnectionError::Socket)?;
            shard.rt().yield_if_needed().await;
        }
    }

    /// A caller closes its idle line, unless its machine has died.
    async fn keep_time(&self, shard: &Shard) -> Result<(), Broken> {
        loop {
            shard.rt().sleep(2 * IDLE_LIMIT).await;
            if !self.has_heard.take() {
                return Ok(());
            }
        }
    }
}

impl Shard {
    pub(super) async fn answer_calls(self: &Rc<Self>, greeting: Greeting, stream: &Transport, unread: &[u8]) {
        let me = (self.latest_image().cluster_id(), self.node_id(), self.broker_epoch());
        if (greeting.cluster, greeting.callee, greeting.callee_epoch) != me {
            return;
        }
        let answers = Rc::new(Answers::default());
        let traffic = future::or(answers.listen(self, stream, unread), answers.send(self, stream));
        match future::or(traffic, answers.keep_time(self)).await {
            Ok(()) | Err(Broken::Connection(ConnectionError::Closed | ConnectionError::Socket(_))) => {}
            Err(cause) => tracing::warn!(
                broker = greeting.caller.0,
                "closed a call link from broker {}: {cause}",
                greeting.caller
            ),
        }
    }

    /// Has the shard that owns the call's partition run its errand.
    pub(super) async fn answer(self: &Rc<Self>, Call { partition: id, leader_epoch, errand }: Call) -> Reply {
        let owner = self.latest_image().partition(id).map(|state| ShardId(state.slot.shard(self.shard_count())));
        let partition = owner.map(|owner| Owned { id, owner });
        let unknown = || Reply::Codes(vec![ErrorCode::UnknownTopicOrPartition]);
        let codes = match errand {
            Errand::Mark(marker) => {
                let Some(partition) = partition else { return unknown() };
                let written = self.rt().timeout(ANSWER_PATIENCE, self.write_marker(partition, leader_epoch, marker));
                vec![written.await.unwrap_or(ErrorCode::RequestTimedOut)]
            }
            Errand::Enrol { transactional_id, producer, partitions, verify_only } => {
                let count = partitions.len();
                let Some(home) = partition else { return Reply::Codes(vec![ErrorCode::NotCoordinator; count]) };
                let enrolled = self.ask(home.owner, move |shard| async move {
                    shard.enrol_here(home.id, transactional_id.into(), producer, &partitions, verify_only).await
                });
                match self.rt().timeout(ANSWER_PATIENCE, enrolled).await {
                    Some(Ok(Ok(codes))) => codes,
                    Some(Ok(Err(ending))) => vec![ending.code(); count],
                    Some(Err(_)) | None => vec![ErrorCode::CoordinatorNotAvailable; count],
                }
            }
            Errand::Inquire(inquiry) => {
                let Some(owner) = owner else { return unknown() };
                match self.rt().timeout(INQUIRY_PATIENCE, self.observer.look_up(owner, inquiry)).await.flatten() {
                    Some(reply) => return reply,
                    None => vec![ErrorCode::RequestTimedOut],
                }
            }
        };
        Reply::Codes(codes)
    }
}
