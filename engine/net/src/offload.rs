//! Where the cryptography of handshakes and logins is done.

use std::sync::Arc;

use ringmill_rt::{Lane, Rt};

/// A place for work that takes about a millisecond.
pub trait Offload {
    /// Does it there.
    fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> impl Future<Output = T>;
}

/// The calling thread itself.
pub struct Inline;

impl Offload for Inline {
    async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        job()
    }
}

/// A lane of a node's helpers.
#[derive(Clone, Copy)]
pub struct Helpers<'a>(pub &'a Rt, pub Lane);

impl Offload for Helpers<'_> {
    /// A job whose caller has gone is skipped, so that a flood of connections leaves no backlog behind.
    async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let caller = Arc::new(());
        let is_awaited = Arc::downgrade(&caller);
        self.0.blocking(self.1, move |_| is_awaited.upgrade().map(|_| job())).await.expect("the caller is here")
    }
}
