//! The way by which any thread puts a question to one of the node's.

use std::rc::Rc;

use futures_channel::oneshot;
use futures_lite::future::{self, BoxedLocal};
use ringmill_rt::{Queue, Rt};

/// This many questions can wait for a stalled thread. Any more stay with their askers, and go when those give up.
const CAPACITY: usize = 16;

type Question<S> = Box<dyn FnOnce(Rc<S>) -> BoxedLocal<()> + Send>;

/// The askers' end. `S` is the state of the thread that answers.
pub(super) struct Bell<S>(async_channel::Sender<Question<S>>);

/// The answering end, on its way to its thread.
pub(crate) struct Desk<S>(async_channel::Receiver<Question<S>>);

pub(super) fn new<S>() -> (Bell<S>, Desk<S>) {
    let (sender, receiver) = async_channel::bounded(CAPACITY);
    (Bell(sender), Desk(receiver))
}

impl<S> Clone for Bell<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: 'static> Bell<S> {
    /// The output of `work`, or `None` once the thread has ended. The work is dropped if this future is.
    pub(super) fn ask<T, F, W>(&self, work: W) -> impl Future<Output = Option<T>> + Send + use<'_, S, T, F, W>
    where
        T: Send + 'static,
        F: Future<Output = T> + 'static,
        W: FnOnce(Rc<S>) -> F + Send + 'static,
    {
        let ((reply, answer), (interest, lost_interest)) = (oneshot::channel(), oneshot::channel::<()>());
        let question: Question<S> = Box::new(move |state| {
            let answered = async move { drop(reply.send(work(state).await)) };
            Box::pin(future::or(async move { _ = lost_interest.await }, answered))
        });
        async move {
            let _interest = interest;
            self.0.send(question).await.ok()?;
            answer.await.ok()
        }
    }
}

impl<S: 'static> Desk<S> {
    /// Answers in the background for as long as the thread runs. No question waits for another's answer.
    pub(crate) fn open(self, rt: &Rt, state: Rc<S>) {
        let here = rt.clone();
        rt.spawn(Queue::Background, async move {
            while let Ok(question) = self.0.recv().await {
                here.run_or_spawn(Queue::Background, question(state.clone()));
                here.yield_if_needed().await;
            }
        });
    }
}

impl<S> Drop for Desk<S> {
    /// The channel would keep its questions, and so their askers waiting, for as long as there is a bell.
    fn drop(&mut self) {
        self.0.close();
        while self.0.try_recv().is_ok() {}
    }
}
