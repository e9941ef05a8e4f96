//! Which role a replica has, and the way from one to the next.
//!
//! A role ends as soon as the metadata says so, and all who wait on it are turned away. The next begins only once no
//! change to the log is in flight, so it never finds the log moving under it.

use std::rc::Rc;

use ringmill_cluster::replication::{Follower, Leader, LeaderStart};
use ringmill_cluster::{Image, LogReport, Partition as State, PartitionEpoch};
use ringmill_log::Marks;
use ringmill_wire::{BrokerId, LeaderEpoch, Offset};

use super::Partition;
use super::follow::Following;
use super::lead::Leading;
use crate::{ReplicaRole, ReplicaView, Shard};

#[expect(clippy::large_enum_variant, reason = "a box would put a pointer in the way of every write")]
pub(super) enum Role {
    Idle,
    Leading(Leading),
    Following(Following),
    /// The log is being closed or deleted.
    Retired,
}

impl Role {
    pub(super) fn epoch(&self) -> Option<LeaderEpoch> {
        match self {
            Self::Leading(leading) => Some(leading.leader.epoch()),
            Self::Following(following) => Some(following.follower.epoch()),
            Self::Idle | Self::Retired => None,
        }
    }
}

impl Partition {
    /// Brings the role in line with the latest metadata.
    pub(crate) fn follow_metadata(self: &Rc<Self>) {
        let shard = self.shard();
        let image = shard.latest_image();
        // What the metadata gives to another start of this broker is not this one's to take.
        let is_registered = image.broker(shard.node_id()).is_some_and(|broker| broker.epoch == shard.broker_epoch());
        let state = image.partition(self.id);
        // Its log is now bound for deletion, even if the replica is added again before that.
        if state.is_some_and(|state| !state.replicas.contains(&shard.node_id())) {
            return self.retire();
        }
        let state = state.filter(|state| is_registered && state.leader != BrokerId::NONE);
        let epoch = self.role.borrow().epoch();
        match state {
            Some(state) if epoch == Some(state.leader_epoch) => return self.update_role(&shard, state),
            Some(state) if self.is_renewed_by(&shard, state) => return self.renew_lead(&shard, state),
            _ if epoch.is_some() => self.step_down(Role::Idle),
            _ => {}
        }
        let is_free = matches!(*self.role.borrow(), Role::Idle) && self.change.get().is_none();
        if let Some(state) = state.filter(|_| is_free && self.log.health().is_ok()) {
            if state.leader == shard.node_id() {
                self.take_the_lead(&shard, state);
            } else {
                self.begin_to_follow(&shard, &image, state);
            }
            self.restart_flushing();
            self.changed.notify();
            self.role_changed.notify();
        }
    }

    /// Whether this replica leads in the very next epoch too, so that no other can have led in between.
    fn is_renewed_by(&self, shard: &Shard, state: &State) -> bool {
        let is_next = self.led_epoch().is_some_and(|epoch| epoch.0 + 1 == state.leader_epoch.0);
        is_next && state.leader == shard.node_id() && self.log.health().is_ok()
    }

    /// The epoch has risen because a replica was removed. The log stands, so nobody who waits is turned away.
    fn renew_lead(self: &Rc<Self>, shard: &Rc<Shard>, state: &State) {
        // The old epoch goes on until the write has ended. It waits for more followers than the new one needs.
        if self.change.get().is_some() {
            return self.awaits_renewal.set(true);
        }
        let awaited = self.awaited_follower();
        self.take_the_lead(shard, state);
        self.high_watermark_rose(self.marks().high_watermark);
        self.acknowledge_the_safe(awaited);
        self.role_changed.notify();
        self.replicas_moved.notify();
        self.resume_intake();
    }

    fn update_role(self: &Rc<Self>, shard: &Rc<Shard>, state: &State) {
        self.follow_isr(state.isr.contains(&shard.node_id()));
        if self.lead(|leader| leader.handle_metadata(state)).is_some() && state.reassignment.is_some() {
            shard.welcome_followers(self);
        }
        self.consider_making_way();
        self.consider_handing_over(shard);
        self.consider_growing(shard);
        self.resume_intake();
    }

    fn take_the_lead(self: &Rc<Self>, shard: &Rc<Shard>, state: &State) {
        let Marks { high_watermark, clean_limit } = self.marks();
        let (log_end, durable_end) = (self.log.end_offset(), self.log.durable_offset());
        let syncs_first = self.settings.get().syncs_first();
        let start = LeaderStart { log_end, durable_end, high_watermark, clean_limit, syncs_first };
        self.log.begin_epoch(state.leader_epoch);
        self.end_transactions_below(clean_limit.min(high_watermark));
        let leader = Leader::new(self.id, state, start);
        let has_followers = leader.has_followers();
        self.assume(shard, Role::Leading(Leading::new(leader)));
        self.show();
        self.consider_making_way();
        self.consider_handing_over(shard);
        if has_followers {
            shard.welcome_followers(self);
        }
    }

    fn begin_to_follow(self: &Rc<Self>, shard: &Rc<Shard>, image: &Image, state: &State) {
        let Marks { high_watermark, clean_limit } = self.marks();
        let follower = Follower::new(state.leader_epoch, high_watermark, clean_limit);
        let link = shard.join_link(image, state, self);
        self.assume(shard, Role::Following(Following::new(follower, link, state.isr.contains(&shard.node_id()))));
        self.followed();
    }

    /// Every change of role goes through here. Gives the one before.
    fn assume(&self, shard: &Shard, next: Role) -> Role {
        let leads = |role: &Role| usize::from(matches!(role, Role::Leading(_)));
        shard.leaders.update(|count| count + leads(&next) - leads(&self.role.borrow()));
        self.listing.stir();
        self.role.replace(next)
    }

    /// Ends the role for good.
    pub(crate) fn retire(&self) {
        if !self.is_retired() {
            self.step_down(Role::Retired);
        }
    }

    pub(crate) fn is_retired(&self) -> bool {
        matches!(*self.role.borrow(), Role::Retired)
    }

    fn step_down(&self, next: Role) {
        self.save_marks();
        let shard = self.shard();
        if let Role::Following(following) = self.assume(&shard, next) {
            shard.leave_link(&following.link, self.id);
        }
        self.tell_watcher();
        self.turn_all_away(shard.absence(self.id));
        self.role_changed.notify();
        self.replicas_moved.notify();
    }

    pub(crate) fn role(&self) -> ReplicaRole {
        match *self.role.borrow() {
            Role::Leading(_) => ReplicaRole::Leader,
            Role::Following(_) => ReplicaRole::Follower,
            Role::Idle | Role::Retired => ReplicaRole::Idle,
        }
    }

    /// The epoch in which this replica leads, if it does.
    pub(crate) fn led_epoch(&self) -> Option<LeaderEpoch> {
        self.ask_leader(Leader::epoch)
    }

    /// What this replica knows to be committed and cleaned everywhere, in any role.
    pub(crate) fn marks(&self) -> Marks {
        let (high_watermark, clean_limit) = match &*self.role.borrow() {
            Role::Leading(Leading { leader, .. }) => (leader.high_watermark(), leader.clean_limit()),
            Role::Following(Following { follower, .. }) => (follower.high_watermark(), follower.clean_limit()),
            Role::Idle | Role::Retired => (self.log.marks().high_watermark, self.log.marks().clean_limit),
        };
        Marks { high_watermark: high_watermark.clamp(self.log.start_offset(), self.log.end_offset()), clean_limit }
    }

    /// Tombstones and markers below this may go.
    pub(crate) fn clean_limit(&self) -> Offset {
        if let Role::Leading(Leading { leader, .. }) = &mut *self.role.borrow_mut()
            && !leader.has_followers()
        {
            leader.handle_cleaned(self.log.cleaned_offset());
        }
        self.marks().clean_limit
    }

    /// Hands the marks to the log, whose next checkpoint keeps them.
    pub(crate) fn save_marks(&self) {
        self.log.set_marks(self.marks());
    }

    /// How far the log reaches, if the partition has no leader and the log stands still.
    pub(crate) fn log_report(&self) -> Option<LogReport> {
        let is_still = matches!(*self.role.borrow(), Role::Idle) && self.change.get().is_none();
        let image = self.shard().latest_image();
        let state = image.partition(self.id).filter(|state| is_still && state.leader == BrokerId::NONE)?;

        let last_epoch = self.log.last_batch_epoch().unwrap_or(LeaderEpoch::NONE);
        Some(LogReport { id: self.id, leader_epoch: state.leader_epoch, last_epoch, end: self.log.end_offset() })
    }

    /// Tells the watcher, if there is one, how the replica stands. Once this is retired, another may stand for it.
    #[inline]
    pub(super) fn show(&self) {
        if self.is_watched && !self.is_retired() {
            self.tell_watcher();
        }
    }

    fn tell_watcher(&self) {
        let shard = self.shard();
        shard.watcher().into_iter().for_each(|watcher| watcher.replica(self.view(&shard)));
    }

    fn view(&self, shard: &Shard) -> ReplicaView {
        let role = self.role.borrow();
        let mut view = ReplicaView {
            id: self.id,
            broker_epoch: shard.broker_epoch(),
            role: self.role(),
            leader_epoch: role.epoch().unwrap_or(LeaderEpoch::NONE),
            partition_epoch: PartitionEpoch::default(),
            start: self.log.start_offset(),
            end: self.log.end_offset(),
            durable_end: self.log.durable_offset(),
            high_watermark: self.marks().high_watermark,
            epoch_starts: self.log.epoch_starts(),
            maximal_isr: Vec::new(),
            may_commit: false,
            syncs_first: self.settings.get().syncs_first(),
            is_failed: self.log.health().is_err(),
        };
        if let Role::Leading(Leading { leader, .. }) = &*role {
            view.partition_epoch = leader.partition_epoch();
            view.maximal_isr = [shard.node_id()].into_iter().chain(leader.isr_followers()).collect();
            view.may_commit = leader.has_min_isr();
        }
        view
    }
}
