//! Passes the shards' requests on to the controller, and holds each answer until its effect can be seen.

use std::rc::Rc;

use futures_lite::future;
use ringmill_cluster::ControllerRequest;
use ringmill_rt::Queue;
use ringmill_rt::mailbox::Inbox;

use super::Life;
use crate::calls::{Asked, ControllerCall};

impl Life {
    pub(super) async fn relay_calls(self: Rc<Self>, shard: usize, mut inbox: Inbox<ControllerCall>) {
        while let Some(ControllerCall { asked, lost_interest }) = inbox.recv().await {
            let life = self.clone();
            let answered = async move { _ = life.answer(shard, asked).await };
            self.rt.run_or_spawn(Queue::Requests, future::or(answered, async move { _ = lost_interest.await }));
            self.rt.yield_if_needed().await;
        }
    }

    /// With `None` the reply is dropped, which tells the shard that the node is stopping.
    async fn answer(&self, shard: usize, asked: Asked) -> Option<()> {
        match asked {
            Asked::Stop(cause) => {
                self.fault.borrow_mut().get_or_insert(cause);
                self.ending.open();
                None
            }
            Asked::Quorum(request, reply) => reply.send(self.controller.ask_quorum(request).await?).ok(),
            Asked::Controller(request, reply) => {
                use ControllerRequest::{AllocateProducerIds, AlterIsr, ReportReplicas};
                let is_for_a_client =
                    !matches!(request, AlterIsr { .. } | ReportReplicas { .. } | AllocateProducerIds { .. });
                let response = self.controller.ask(request).await?;
                if is_for_a_client {
                    self.shown_everywhere().await.ok()?;
                } else {
                    self.shards.on(shard, |shard| async move { shard.following.caught_up().await }).await.ok()?;
                }
                reply.send(response).ok()
            }
        }
    }
}
