//! Where connections are until they have shown whose they are.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use futures_channel::oneshot;
use futures_lite::future;

use super::{AdmissionError, Budget};

/// For the frames of logins that are over 16 KiB. Smaller ones never wait.
const LARGE_FRAME_BYTES: usize = 4 << 20;

/// One listener's strangers on one thread. They have memory of their own, and so take none from clients that are in.
pub struct Lobby {
    size: usize,
    pub(super) budget: Budget,
    /// By order of arrival. Dropping one sends its connection away.
    places: RefCell<BTreeMap<u64, oneshot::Sender<()>>>,
    arrivals: Cell<u64>,
}

struct Place<'a>(&'a Lobby, u64);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.places.borrow_mut().remove(&self.1);
    }
}

impl Lobby {
    /// One for this many connections.
    pub fn new(size: usize) -> Self {
        let budget = Budget::for_strangers(LARGE_FRAME_BYTES);
        Self { size, budget, places: RefCell::default(), arrivals: Cell::new(0) }
    }

    /// Runs an admission. When there are too many the oldest fails, since refusing the newest would let idlers keep
    /// everybody out.
    pub async fn hold<T>(&self, work: impl Future<Output = Result<T, AdmissionError>>) -> Result<T, AdmissionError> {
        let (place, (kept, lost)) = (Place(self, self.arrivals.replace(self.arrivals.get() + 1)), oneshot::channel());
        self.places.borrow_mut().insert(place.1, kept);
        if self.places.borrow().len() > self.size {
            self.places.borrow_mut().pop_first();
        }
        let crowded_out = async {
            _ = lost.await;
            Err(AdmissionError::CrowdedOut(self.size))
        };
        future::or(work, crowded_out).await
    }
}
