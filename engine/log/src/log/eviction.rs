//! Forgets idle producers: those that have expired, and the longest idle of all logs once a store has too many.

use std::rc::{Rc, Weak};

use ringmill_rt::Queue;

use super::Log;
use crate::producers::{LastHeard, eviction_cutoff};
use crate::store::Shared;

impl Log {
    /// Forgets the producers that have not written since the Unix time `cutoff_ms`, unless they have a transaction open.
    pub fn expire_producers(&self, cutoff_ms: i64) {
        self.forget_up_to((cutoff_ms, i64::MAX));
    }

    /// The earliest cutoff at which [`Log::expire_producers`] would forget any.
    pub fn first_expiry_ms(&self) -> Option<i64> {
        let state = self.0.state.borrow();
        state.producers.last_heard().chain(state.permits.last_heard()).map(|(heard_ms, _)| heard_ms).min()
    }

    fn forget_up_to(&self, cutoff: LastHeard) {
        {
            let state = &mut *self.0.state.borrow_mut();
            state.permits.forget_up_to(cutoff);
            if state.producers.forget_up_to(cutoff) {
                state.upkeep.note_change();
            }
        }
        self.count_producers();
    }

    /// Brings this log's share of the store's count up to date. A permit counts as a producer.
    pub(super) fn count_producers(&self) {
        let (store, state) = (&self.0.store, self.0.state.borrow());
        let count = state.producers.idle_count() + state.permits.count();
        let earlier = self.0.producers_counted.replace(count);
        store.idle_producers.update(|total| total - earlier + count);
        if count > earlier {
            state.upkeep.tell_listener();
        }
        if count > earlier && store.idle_producers.get() >= store.max_producers && !store.is_evicting.replace(true) {
            store.rt.spawn(Queue::Background, evict(store.clone()));
        }
    }
}

async fn evict(store: Rc<Shared>) {
    let logs: Vec<_> =
        store.tenancies.borrow().values().filter_map(Weak::upgrade).map(|tenancy| tenancy.holder()).collect();
    let mut all = Vec::with_capacity(store.idle_producers.get());
    for holder in &logs {
        if let Some(log) = holder.upgrade() {
            let state = log.state.borrow();
            all.extend(state.producers.last_heard().chain(state.permits.last_heard()));
        }
        store.rt.yield_if_needed().await;
    }
    if let Some(cutoff) = eviction_cutoff(all, store.max_producers) {
        for holder in &logs {
            if let Some(log) = holder.upgrade() {
                Log(log).forget_up_to(cutoff);
            }
            store.rt.yield_if_needed().await;
        }
    }
    store.is_evicting.set(false);
}
