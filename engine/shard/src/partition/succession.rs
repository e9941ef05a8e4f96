//! Gives up the lead with nothing lost: to the heir that the controller names, or because the broker is stopping.

use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::replication::{Leader, Succession};
use ringmill_rt::Queue;
use ringmill_wire::LeaderEpoch;

use super::Partition;
use super::role::Role;
use crate::Shard;

/// Appends are held only for an heir that is at most this far behind.
const NEARNESS: Duration = Duration::from_secs(1);
/// How long a controller that is in touch gets to answer.
const ANSWER_PATIENCE: Duration = Duration::from_secs(10);
/// How long appends are held for the heir to catch up, and how long they then go on before the next attempt.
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
            let is_over = self.shard().is_in_contact()
                && self.rt.timeout(PATIENCE, self.let_heir_catch_up(epoch)).await.is_some()
                && self.abdicate(epoch).await;
            if !is_over {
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

    async fn let_heir_catch_up(self: &Rc<Self>, epoch: LeaderEpoch) {
        self.lead(|leader| leader.set_succession(Succession::Paused));
        let is_ready = |leader: &Leader| self.change.get().is_none() && leader.has_heir_reached(leader.log_end());
        self.until_in(epoch, |leader| is_called_off(leader) || is_ready(leader)).await;
        let is_committed = |leader: &Leader| !leader.has_min_isr() || leader.high_watermark() == leader.log_end();
        self.rt.timeout(GRACE, self.until_in(epoch, |leader| is_called_off(leader) || is_committed(leader))).await;
    }

    /// True once the epoch is over, or the heir is no longer the same. The request may land at any time, and an append
    /// after it could be lost, so it is given up only when the controller is.
    async fn abdicate(self: &Rc<Self>, epoch: LeaderEpoch) -> bool {
        if self.ask_leader(|leader| leader.epoch() == epoch && !is_called_off(leader)) != Some(true) {
            return true;
        }
        let shard = self.shard();
        self.lead(|leader| leader.set_succession(Succession::Abdicating));
        shard.replication.propose(self);
        let answered = async {
            self.until_in(epoch, is_called_off).await;
            true
        };
        let lost = async {
            self.rt.timeout(ANSWER_PATIENCE, shard.published.until(|| !shard.is_in_contact())).await;
            false
        };
        future::or(answered, lost).await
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

fn is_called_off(leader: &Leader) -> bool {
    leader.succession() == Succession::Leading
}
