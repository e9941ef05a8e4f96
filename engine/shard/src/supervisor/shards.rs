//! The way from the controller's thread to the shards.

use std::cell::RefCell;
use std::rc::Rc;

use ringmill_rt::mailbox::Sender;

use crate::links::{Message, question};
use crate::{Shard, Stopping};

pub(super) struct Shards {
    count: usize,
    senders: RefCell<Vec<Sender<Message>>>,
}

impl Shards {
    pub(super) fn new(senders: Vec<Sender<Message>>) -> Self {
        Self { count: senders.len(), senders: senders.into() }
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// Has every shard do `work`, and waits for none.
    pub(super) fn tell_each(&self, work: impl FnOnce(&Rc<Shard>) + Clone + Send + 'static) {
        self.senders.borrow().iter().for_each(|shard| shard.send(Message::Run(Box::new(work.clone()))));
    }

    /// Has one shard start on `work` now.
    pub(super) fn on<T, F, W>(&self, shard: usize, work: W) -> impl Future<Output = Result<T, Stopping>> + use<T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
        W: FnOnce(Rc<Shard>) -> F + Send + 'static,
    {
        let (message, answer) = question(work);
        if let Some(shard) = self.senders.borrow().get(shard) {
            shard.send(message);
        }
        answer
    }

    /// Has every shard start on `work` now.
    pub(super) fn on_each<T, F, W>(&self, work: W) -> impl Future<Output = Result<Vec<T>, Stopping>> + use<T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
        W: FnOnce(Rc<Shard>) -> F + Clone + Send + 'static,
    {
        let asked: Vec<_> = (0..self.count).map(|shard| self.on(shard, work.clone())).collect();
        async move {
            let mut answers = Vec::with_capacity(asked.len());
            for answer in asked {
                answers.push(answer.await?);
            }
            Ok(answers)
        }
    }

    /// Ends once every shard has taken in the metadata that it has been sent by now.
    pub(super) fn caught_up(&self) -> impl Future<Output = Result<Vec<()>, Stopping>> + use<> {
        self.on_each(|shard| async move { shard.following.caught_up().await })
    }

    /// Closes the mailboxes, which ends the shards.
    pub(super) fn dismiss(&self) {
        drop(self.senders.take());
    }
}
