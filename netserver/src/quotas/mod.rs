//! Holds clients to their byte rates. As in Kafka, a request over the quota is served and told how long to wait, and
//! its connection takes no other for that long.
//!
//! A quota is the whole node's, so the shards share its bucket. A client that has no quota touches nothing shared.

mod bucket;
mod swept;

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::{Direction, Quotas};
use ringmill_rt::Instant;
use ringmill_wire::Principal;

pub(crate) use self::bucket::Bucket;
pub(crate) use self::swept::Swept;
use crate::server::Server;

/// Who shares a bucket: a user, a client id, or the two together.
type Holder = (Option<Principal>, Option<String>);

/// The node's buckets, by direction.
#[derive(Default)]
pub(crate) struct Buckets([Mutex<Swept<Holder, Arc<Mutex<Bucket>>>>; 2]);

struct Meter {
    bytes_per_second: f64,
    bucket: Arc<Mutex<Bucket>>,
}

/// What some quotas come to for one client id.
struct Meters {
    quotas: Quotas,
    client_id: String,
    /// By direction, once the connection has gone in it.
    found: [Option<Option<Meter>>; 2],
}

/// One connection's standing with the quotas.
pub(crate) struct Throttle<'a> {
    server: &'a Server,
    user: Principal,
    meters: RefCell<Option<Box<Meters>>>,
    paused_until: Cell<Option<Instant>>,
    /// Whether it has sat out a pause since its last fetch.
    has_waited: Cell<bool>,
}

impl<'a> Throttle<'a> {
    pub(crate) fn new(server: &'a Server, user: Principal, paused_until: Option<Instant>) -> Self {
        Self {
            server,
            user,
            meters: RefCell::default(),
            paused_until: Cell::new(paused_until),
            has_waited: Cell::new(false),
        }
    }

    /// Counts a request's or a response's bytes, and gives its `throttle_time_ms`.
    pub(crate) fn record(&self, direction: Direction, client_id: &str, bytes: usize) -> i32 {
        let charge = |meter: &Meter| {
            let now = self.server.rt().now();
            let wait = lock(&meter.bucket).take(now, meter.bytes_per_second, bytes as f64);
            let wait_ms = i32::try_from(wait.as_millis()).unwrap_or(i32::MAX);
            if wait_ms > 0 {
                self.paused_until.set(Some(now + Duration::from_millis(wait_ms as u64)));
            }
            wait_ms
        };
        self.with_meter(direction, client_id, charge).unwrap_or(0)
    }

    /// The most that one fetch should take: a window's worth, so that its pause is about a window. While the quota is
    /// overdrawn, it is nothing for a connection that has not waited its turn, or reconnecting would evade the pauses.
    pub(crate) fn fetch_limit(&self, client_id: &str) -> Option<usize> {
        let limit = |meter: &Meter| {
            let owed = lock(&meter.bucket).take(self.server.rt().now(), meter.bytes_per_second, 0.0);
            let window = self.server.shard.static_config().limits.quota_window.as_secs_f64();
            let has_turn = self.has_waited.take() || owed.as_millis() == 0;
            has_turn.then_some(((meter.bytes_per_second * window) as usize).max(1))
        };
        self.with_meter(Direction::Fetch, client_id, limit).unwrap_or(Some(usize::MAX))
    }

    /// Until when the connection is to take no request.
    pub(crate) fn paused_until(&self) -> Option<Instant> {
        self.paused_until.get()
    }

    /// Ends with the pause. Any change to the quotas cuts that short, as it may have been reckoned by a mistaken one.
    pub(crate) async fn pause(&self, until: Instant) {
        let shard = &self.server.shard;
        let known = self.meters.borrow().as_ref().map(|meters| meters.quotas.clone());
        let known = known.unwrap_or_else(|| shard.latest_image().quotas().clone());
        let changed = shard.published.until(|| !shard.latest_image().quotas().is_same(&known));
        future::or(shard.rt().sleep_until(until), changed).await;
        self.paused_until.set(None);
        self.has_waited.set(true);
    }

    fn with_meter<T>(&self, direction: Direction, client_id: &str, work: impl FnOnce(&Meter) -> T) -> Option<T> {
        let image = self.server.shard.latest_image();
        let quotas = Some(image.quotas()).filter(|quotas| !quotas.is_empty())?;
        let mut meters = self.meters.borrow_mut();
        meters.take_if(|meters| !meters.quotas.is_same(quotas) || meters.client_id != client_id);
        let fresh = || Box::new(Meters { quotas: quotas.clone(), client_id: client_id.into(), found: [None, None] });
        let found = &mut meters.get_or_insert_with(fresh).found[direction as usize];
        found.get_or_insert_with(|| self.find_meter(quotas, direction, client_id)).as_ref().map(work)
    }

    fn find_meter(&self, quotas: &Quotas, direction: Direction, client_id: &str) -> Option<Meter> {
        let quota = quotas.byte_rate(direction, self.user.name(), client_id)?;
        let holder = (quota.is_per_user.then(|| self.user.clone()), quota.is_per_client.then(|| client_id.to_owned()));
        let (now, limits) = (self.server.rt().now(), &self.server.shard.static_config().limits);
        let new = || Arc::new(Mutex::new(Bucket::new(now, quota.bytes_per_second, limits)));
        let is_done_with =
            |bucket: &Arc<_>| Arc::strong_count(bucket) == 1 && Bucket::is_settled(&lock(bucket), now, limits);
        let bucket = lock(&self.server.buckets.0[direction as usize]).entry(holder, new, is_done_with).clone();
        Some(Meter { bytes_per_second: quota.bytes_per_second, bucket })
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("a panic ends the process")
}
