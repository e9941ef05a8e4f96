//! The last answer to a question that is asked again and again, of a thread that may be slow to answer.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

pub(super) struct Answer<T> {
    pub(super) value: Arc<T>,
    /// No newer one came in time.
    pub(super) is_stale: bool,
}

struct State<T> {
    /// With the time at which it came.
    last: Option<(Instant, Arc<T>)>,
    /// When the question that is still open was asked.
    asked: Option<Instant>,
    is_answered: bool,
}

/// One question is open at a time, however many ask. So answers come in order, and none pile up behind a stall.
pub(super) struct Latest<T> {
    state: watch::Sender<State<T>>,
    /// An answer is given again, with no new question, for so long.
    lifetime: Duration,
    /// How long a question is waited for, counted from when it was first asked.
    patience: Duration,
}

impl<T: Send + Sync + 'static> Latest<T> {
    pub(super) fn new(lifetime: Duration, patience: Duration) -> Self {
        Self { state: watch::Sender::new(State { last: None, asked: None, is_answered: false }), lifetime, patience }
    }

    /// How long ago the last answer came.
    pub(super) fn age(&self) -> Option<Duration> {
        self.state.borrow().last.as_ref().map(|(came, _)| came.elapsed())
    }

    /// `None` if there has never been an answer. A late one is kept for the next caller.
    pub(super) async fn get(&self, question: impl Future<Output = Option<T>> + Send + 'static) -> Option<Answer<T>> {
        let (now, mut is_first) = (Instant::now(), false);
        if let Some((_, value)) = self.state.borrow().last.as_ref().filter(|(came, _)| now - *came < self.lifetime) {
            return Some(Answer { value: value.clone(), is_stale: false });
        }
        let mut asked = now;
        self.state.send_if_modified(|state| {
            is_first = state.asked.is_none();
            asked = *state.asked.get_or_insert(now);
            false
        });
        let mut answers = self.state.subscribe();
        if is_first {
            tokio::spawn(ask(question, self.state.clone()));
        }
        let is_in_time = timeout_at(asked + self.patience, answers.changed()).await.is_ok();
        let state = self.state.borrow();
        let is_stale = !(is_in_time && state.is_answered);
        state.last.as_ref().map(|(_, value)| Answer { value: value.clone(), is_stale })
    }
}

async fn ask<T>(question: impl Future<Output = Option<T>>, state: watch::Sender<State<T>>) {
    let answer = question.await;
    state.send_modify(|state| {
        (state.asked, state.is_answered) = (None, answer.is_some());
        if let Some(answer) = answer {
            state.last = Some((Instant::now(), Arc::new(answer)));
        }
    });
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use tokio::sync::oneshot;

    use super::*;

    const FOREVER: Duration = Duration::from_secs(3600);

    fn run(test: impl Future<Output = ()>) {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(test);
    }

    fn seen(answer: Option<Answer<i32>>) -> Option<(i32, bool)> {
        answer.map(|answer| (*answer.value, answer.is_stale))
    }

    #[test]
    fn a_silent_thread_is_asked_once_and_its_last_answer_stands_in() {
        run(async {
            let mut latest = Latest::new(Duration::ZERO, FOREVER);
            assert_eq!(seen(latest.get(ready(Some(1))).await), Some((1, false)));

            latest.patience = Duration::ZERO;
            let (answer, answered) = oneshot::channel();
            assert_eq!(seen(latest.get(async { answered.await.ok() }).await), Some((1, true)));
            assert_eq!(seen(latest.get(ready(Some(9))).await), Some((1, true)));

            latest.patience = FOREVER;
            answer.send(2).unwrap();
            assert_eq!(seen(latest.get(ready(Some(9))).await), Some((2, false)));
        });
    }

    #[test]
    fn a_thread_that_has_ended_leaves_its_last_answer() {
        run(async {
            let latest = Latest::new(Duration::ZERO, FOREVER);
            assert_eq!(seen(latest.get(ready(None)).await), None);
            latest.get(ready(Some(1))).await;
            assert_eq!(seen(latest.get(ready(None)).await), Some((1, true)));
        });
    }

    #[test]
    fn a_young_answer_is_given_again() {
        run(async {
            let latest = Latest::new(FOREVER, FOREVER);
            latest.get(ready(Some(1))).await;
            assert_eq!(seen(latest.get(pending()).await), Some((1, false)));
        });
    }
}
