//! Keeps an earlier user of a directory away from a later one.
//!
//! Dropping a future does not call back a write that the kernel or a helper has been given. So such work is always
//! seen to its end, and a directory is neither given up nor opened again before that.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use async_lock::Semaphore;
use ringmill_rt::Queue;

use super::{Inner, Log};
use crate::LogError;
use crate::store::Shared;

/// Work is orphaned rarely, so the wait for it is a poll.
const ORPHAN_RETRY: Duration = Duration::from_millis(1);

type Work<T> = Pin<Box<dyn Future<Output = T>>>;

/// Which log of a store has a directory.
pub(crate) struct Tenancy {
    store: Rc<Shared>,
    dir: PathBuf,
    opening: Arc<Semaphore>,
    log: RefCell<Weak<Inner>>,
}

impl Tenancy {
    pub(super) fn of(store: &Rc<Shared>, dir: &Path) -> Rc<Self> {
        let known = store.tenancies.borrow().get(dir).and_then(Weak::upgrade);
        known.unwrap_or_else(|| {
            let opening = Arc::new(Semaphore::new(1));
            let tenancy = Rc::new(Self { store: store.clone(), dir: dir.into(), opening, log: RefCell::default() });
            store.tenancies.borrow_mut().insert(dir.into(), Rc::downgrade(&tenancy));
            tenancy
        })
    }

    pub(super) fn holder(&self) -> Weak<Inner> {
        self.log.borrow().clone()
    }

    pub(super) fn give_to(&self, log: &Log) {
        self.log.replace(Rc::downgrade(&log.0));
    }

    /// Closes the log that has the directory, if one does, and gives the directory to the one that `open` makes.
    pub(super) async fn replace(
        self: Rc<Self>,
        open: impl Future<Output = Result<Log, LogError>> + 'static,
    ) -> Result<Log, LogError> {
        let turn = self.opening.acquire_arc().await;
        let earlier = self.log.borrow().upgrade();
        if let Some(earlier) = earlier {
            Log(earlier).abandon().await;
        }
        let rt = self.store.rt.clone();
        let work = async move {
            let _turn = turn;
            open.await.inspect(|log| self.give_to(log))
        };
        await_or_hand_over(work, |rest| rt.spawn(Queue::Background, async { drop(rest.await) })).await
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        self.store.tenancies.borrow_mut().remove(&self.dir);
    }
}

/// Awaits `work`. If this future is dropped first, `adopt` gets what is left of it.
async fn await_or_hand_over<T>(work: impl Future<Output = T> + 'static, adopt: impl FnOnce(Work<T>)) -> T {
    struct Unfinished<T, F: FnOnce(Work<T>)>(Option<(Work<T>, F)>);
    impl<T, F: FnOnce(Work<T>)> Drop for Unfinished<T, F> {
        fn drop(&mut self) {
            if let Some((work, adopt)) = self.0.take() {
                adopt(work);
            }
        }
    }

    let mut unfinished = Unfinished(Some((Box::pin(work), adopt)));
    std::future::poll_fn(|cx| {
        // Taken out meanwhile, so that work which panics is not handed over.
        let (mut work, adopt) = unfinished.0.take().expect("a finished future is not polled");
        let poll = work.as_mut().poll(cx);
        unfinished.0 = poll.is_pending().then_some((work, adopt));
        poll
    })
    .await
}

impl Log {
    /// Runs work that changes files. If the caller goes away, nobody is left to note the outcome, so the log fails.
    pub(super) async fn change_files<T: 'static>(&self, work: impl Future<Output = T> + 'static) -> T {
        let adopt = |rest: Work<T>| {
            let log = self.clone();
            log.condemn(LogError::Cancelled);
            log.0.orphans.update(|count| count + 1);
            self.rt().spawn(Queue::Background, async move {
                rest.await;
                log.0.orphans.update(|count| count - 1);
            });
        };
        await_or_hand_over(work, adopt).await
    }

    /// Runs work that goes on to its end even if the caller goes away.
    pub(super) async fn see_through<T: 'static>(&self, work: impl Future<Output = T> + 'static) -> T {
        await_or_hand_over(work, |rest| self.rt().spawn(Queue::Background, async { drop(rest.await) })).await
    }

    /// Fails the log, because the bytes of some [`Records`](crate::Records) that it gave out could not be read.
    pub fn fail_by_read(&self, source: std::io::Error) -> LogError {
        self.fail_unless_failed(LogError::io("read a segment of", &*self.dir(), source))
    }

    /// Fails the log, unless it has failed already, for a fault that its user has found and reported.
    pub fn condemn(&self, fault: LogError) {
        let mut state = self.0.state.borrow_mut();
        state.fault.get_or_insert(fault);
        state.upkeep.tell_listener();
    }

    /// After a write or a sync that did not succeed, what the file holds is unknown.
    pub(super) fn fail(&self, fault: LogError) -> LogError {
        tracing::error!("{} is offline: {fault}\n  help: {}", self.dir().display(), fault.help());
        self.condemn(fault.clone());
        fault
    }

    pub(super) fn fail_unless_failed(&self, fault: LogError) -> LogError {
        if self.health().is_ok() { self.fail(fault) } else { fault }
    }

    /// Closes the log without writing more. Once this returns, nothing touches its directory.
    pub async fn abandon(&self) {
        self.0.state.borrow_mut().fault = Some(LogError::Closed);
        let _cleaning = self.0.cleaning.acquire().await;
        let _moving_start = self.0.moving_start.acquire().await;
        let _checkpointing = self.0.checkpointing.acquire().await;
        let _appending = self.0.appending.acquire().await;
        let _syncing = self.0.syncing.acquire().await;
        while self.0.orphans.get() > 0 {
            self.rt().sleep(ORPHAN_RETRY).await;
        }
        self.0.state.borrow().segments.iter().for_each(|segment| self.0.store.files.retire(segment.id));
    }
}
