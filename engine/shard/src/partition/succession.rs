//! Gives up the lead with nothing lost: to the heir that the controller names, or because the broker is stopping.

use std::rc::Rc;
use std::time::Duration;

use ringmill_cluster::replication::{Leader, Succession};
use ringmill_rt::Queue;
use ringmill_wire::LeaderEpoch;

use super::Partition;
use super::role::Role;
use crate::Shard;

/// Appends are held only for an heir that is at most this far behind.
const NEARNESS: Duration = Duration::from_secs(1);
/// How long they are held at most, and how long they then go on before the next attempt.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long the rest of the ISR gets, so that the last acks=all writes are acknowledged rather than sent again.
const GRACE: Duration = Duration::from_millis(100);

impl Partition {
    /// Begins to make way, if this replica leads and has an heir.
    pub(super) fn consider_making_way(self: &Rc<Self>) {
        if let Role::Leading(leading) = &mut *self.role.borrow_mut()
            && leading.leader.heir().is_some()
            && !std::mem::replace(&mut leading.is_making_way, true)
        {
            self.rt.spawn(Queue::Replication, self.clone().make_way(leading.leader.epoch()));
        }
    }

    async fn make_way(self: Rc<Self>, epoch: LeaderEpoch) {
        let has_heir = |leader: &Leader| leader.epoch() == epoch && leader.heir().is_some();
        while let Some(goal) = self.ask_leader(|leader| has_heir(leader).then(|| leader.log_end())).flatten() {
            let is_near = self.until_in(epoch, |leader| !has_heir(leader) || leader.has_heir_reached(goal));
            if self.rt.timeout(NEARNESS, is_near).await != Some(true) {
                continue;
            }
            if !self.shard().is_in_contact() || self.rt.timeout(PATIENCE, self.abdicate(epoch)).await.is_none() {
                if self.led_epoch() == Some(epoch) {
                    self.lead(|leader| leader.set_succession(Succession::Leading));
                    self.resume_intake();
                }
                self.rt.sleep(PATIENCE).await;
            }
        }
        if let Role::Leading(leading) = &mut *self.role.borrow_mut() {
            leading.is_making_way &= leading.leader.epoch() != epoch;
        }
    }

    /// Ends once the epoch is over, or the heir is no longer the same.
    async fn abdicate(self: &Rc<Self>, epoch: LeaderEpoch) {
        let is_off = |leader: &Leader| leader.succession() == Succession::Leading;
        self.lead(|leader| leader.set_succession(Succession::Paused));
        let is_ready = |leader: &Leader| self.change.get().is_none() && leader.has_heir_reached(leader.log_end());
        self.until_in(epoch, |leader| is_off(leader) || is_ready(leader)).await;
        let is_committed = |leader: &Leader| !leader.has_min_isr() || leader.high_watermark() == leader.log_end();
        self.rt.timeout(GRACE, self.until_in(epoch, |leader| is_off(leader) || is_committed(leader))).await;

        if self.ask_leader(|leader| leader.epoch() == epoch && !is_off(leader)) == Some(true) {
            self.lead(|leader| leader.set_succession(Succession::Abdicating));
            self.shard().replication.propose(self);
            self.until_in(epoch, is_off).await;
        }
    }

    /// Holds further appends back for the next leader, if the broker is stopping.
    pub(crate) fn consider_handing_over(self: &Rc<Self>, shard: &Shard) {
        if shard.replication.is_handing_over() {
            let image = shard.latest_image();
            self.lead(|leader| leader.hand_over(|id| image.is_active(id)));
        }
    }

    /// Ends once whoever takes over would lose nothing, or this replica does not lead.
    pub(crate) async fn handed_over(&self) {
        let is_ready =
            |leader: &Leader| !leader.holds_appends() || (self.change.get().is_none() && leader.is_fully_replicated());
        self.replicas_moved.until(|| self.ask_leader(is_ready).unwrap_or(true)).await;
    }
}
