//! The coordinators of this shard, one for each partition of a coordinator's topic that it holds, and the way to any of
//! them from any shard.

mod driver;
mod groups;
mod registry;
mod transactions;

use std::rc::Rc;

use ringmill_cluster::Delta;
use ringmill_coordinator::groups::Groups;
use ringmill_coordinator::transactions::Transactions;

use self::registry::Registry;
use crate::Shard;

#[derive(Default)]
pub(crate) struct Coordinators {
    groups: Registry<Groups>,
    transactions: Registry<Transactions>,
}

impl Shard {
    /// Starts and ends coordinators as their partitions come and go, and tells the rest of the change.
    pub(crate) fn update_coordinators(self: &Rc<Self>, delta: &Delta) {
        self.coordinators.groups.update(self, delta);
        self.coordinators.transactions.update(self, delta);
    }

    /// Ends every coordinator, so that none writes to a log that is being closed.
    pub(crate) fn close_coordinators(&self) {
        self.coordinators.groups.close(self);
        self.coordinators.transactions.close(self);
    }
}
