//! What a shard has lately seen become of other nodes. The metadata itself has no clock.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use ringmill_rt::Instant;
use ringmill_shard::Shard;
use ringmill_wire::BrokerId;

use super::failover::Succession;
use crate::api::view;

/// How long a fenced broker counts as having just left.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Recent {
    succession: Cell<Succession>,
    /// Each broker that has been seen live, and when it was first seen fenced since.
    fenced_at: RefCell<BTreeMap<BrokerId, Option<Instant>>>,
}

impl Recent {
    /// Notes each change when it comes, and never ends.
    pub(crate) async fn follow(&self, shard: &Shard) {
        loop {
            self.look(shard);
            shard.published.wait().await;
        }
    }

    pub(super) fn succession(&self, shard: &Shard) -> Succession {
        self.look(shard);
        self.succession.get()
    }

    pub(super) fn just_fenced(&self, shard: &Shard) -> Vec<BrokerId> {
        self.look(shard);
        let is_recent = |at: &Option<Instant>| at.is_some_and(|at| shard.rt().now() < at + FAREWELL);
        self.fenced_at.borrow().iter().filter(|(_, at)| is_recent(at)).map(|(id, _)| *id).collect()
    }

    /// A request that the same change has woken may run before [`Recent::follow`] does, so readers look too.
    fn look(&self, shard: &Shard) {
        let (now, mut fenced_at) = (shard.rt().now(), self.fenced_at.borrow_mut());
        self.succession.set(self.succession.get().after(shard.controller_id(), now));
        for broker in shard.latest_image().brokers() {
            if view::is_live(broker) {
                fenced_at.insert(broker.id, None);
            } else if let Some(at) = fenced_at.get_mut(&broker.id) {
                at.get_or_insert(now);
            }
        }
    }
}
