//! A leading replica's dealings with its followers.

use std::rc::Rc;

use ringmill_cluster::IsrProposal;
use ringmill_cluster::replication::{Answer, Leader, Owed, Position, Reply};
use ringmill_log::{ReadError, ReadLimits, Records};
use ringmill_rt::Instant;
use ringmill_wire::{ErrorCode, LeaderEpoch, Offset};
use smallvec::SmallVec;

use super::Partition;
use super::role::Role;
use crate::Shard;
use crate::agenda::Job;
use crate::replication::{Feed, Urgency};
use crate::throttle::{Flow, Grant, Turn};

pub(super) struct Leading {
    pub(super) leader: Leader,
    outlets: SmallVec<[Outlet; 2]>,
    pub(super) is_making_way: bool,
}

/// The feed by which a follower last spoke, and which of its queues hold this partition.
struct Outlet {
    feed: Rc<Feed>,
    is_queued: [bool; 2],
    throttled: Turn,
}

impl Leading {
    pub(super) fn new(leader: Leader) -> Self {
        Self { leader, outlets: SmallVec::new(), is_making_way: false }
    }

    fn outlet(&mut self, feed: &Rc<Feed>) -> Option<&mut Outlet> {
        self.outlets.iter_mut().find(|outlet| Rc::ptr_eq(&outlet.feed, feed))
    }

    /// Queues the partition with each feed that is owed anything.
    fn offer(&mut self, partition: &Rc<Partition>) {
        for outlet in &mut self.outlets {
            match self.leader.owed(outlet.feed.follower(), partition.log.start_offset()) {
                Some(Owed::IdleMarks) => outlet.queue(partition, outlet.feed.urgency_of_marks()),
                Some(_) => outlet.queue(partition, Urgency::Now),
                None => {}
            }
        }
    }

    /// Whether it has followers in the ISR, and has heard from none of them lately.
    pub(super) fn is_deserted(&self, now: Instant) -> bool {
        let is_heard = |id| self.outlets.iter().any(|outlet| outlet.feed.follower() == id && outlet.feed.is_alive(now));
        self.leader.isr_followers().next().is_some() && !self.leader.isr_followers().any(is_heard)
    }
}

impl Outlet {
    fn queue(&mut self, partition: &Rc<Partition>, urgency: Urgency) {
        if !std::mem::replace(&mut self.is_queued[urgency as usize], true) {
            self.feed.queue(partition, urgency);
        }
    }
}

impl Partition {
    pub(crate) fn ask_leader<T>(&self, question: impl FnOnce(&Leader) -> T) -> Option<T> {
        match &*self.role.borrow() {
            Role::Leading(leading) => Some(question(&leading.leader)),
            _ => None,
        }
    }

    /// Gives the leader an event, if this replica leads, and tells everyone what came of it.
    pub(super) fn lead<T>(self: &Rc<Self>, event: impl FnOnce(&mut Leader) -> T) -> Option<T> {
        let awaited = self.awaited_follower();
        let mut role = self.role.borrow_mut();
        let Role::Leading(leading) = &mut *role else { return None };
        let safe_ends = |leader: &Leader| (leader.high_watermark(), leader.stored_end(), leader.durable_end());
        let before = safe_ends(&leading.leader);
        let outcome = event(&mut leading.leader);
        let after = safe_ends(&leading.leader);
        leading.offer(self);
        drop(role);

        self.listing.stir();
        self.show();
        if after.0 > before.0 {
            self.high_watermark_rose(after.0);
        }
        if after != before {
            self.acknowledge_the_safe(awaited);
        }
        self.replicas_moved.notify();
        Some(outcome)
    }

    /// Takes in a follower's position. False if it is not for an epoch that this replica leads in, or is from a broker
    /// that is not known here as a replica yet.
    pub(crate) fn handle_position(self: &Rc<Self>, shard: &Shard, feed: &Rc<Feed>, position: Position) -> bool {
        match &mut *self.role.borrow_mut() {
            Role::Leading(leading) if leading.leader.epoch() == position.leader_epoch => {
                if leading.outlet(feed).is_none() {
                    leading.outlets.retain(|outlet| outlet.feed.follower() != feed.follower());
                    leading.outlets.push(Outlet {
                        feed: feed.clone(),
                        is_queued: [false; 2],
                        throttled: Turn::default(),
                    });
                    leading.leader.handle_reconnect(feed.follower());
                }
            }
            _ => return false,
        }
        let (follower, epoch) = (feed.follower(), feed.follower_epoch());
        let is_taken = self.lead(|leader| leader.handle_position(follower, epoch, position, &self.history()));
        self.consider_growing(shard);
        is_taken == Some(true)
    }

    /// The follower has left this feed.
    pub(crate) fn handle_departure(&self, feed: &Rc<Feed>) {
        if let Role::Leading(leading) = &mut *self.role.borrow_mut() {
            leading.outlets.retain(|outlet| !Rc::ptr_eq(&outlet.feed, feed));
        }
    }

    /// What a feed that had this partition queued is to send, with records up to about `max_bytes`.
    pub(crate) async fn answer(
        self: &Rc<Self>,
        feed: &Rc<Feed>,
        urgency: Urgency,
        max_bytes: usize,
    ) -> Option<(Answer, Option<Records>)> {
        let asked @ (leader_epoch, owed) = self.for_feed(feed, |leading| {
            leading.outlet(feed)?.is_queued[urgency as usize] = false;
            self.owed(leading, feed)
        })?;
        let (reply, records) = match owed {
            Owed::Marks | Owed::IdleMarks => (Reply::Marks, None),
            Owed::Diverged(epoch, end) => (Reply::Diverged(epoch, end), None),
            Owed::Restart => (Reply::Restart, None),
            Owed::Records(from) => {
                let grant = self.for_feed(feed, |leading| self.grant_for(leading, feed, max_bytes))?;
                let records = self.read_for_follower(from, grant.bytes()).await;
                grant.spend(records.as_ref().map_or(0, Records::length));
                (records.as_ref().map_or(Reply::Marks, |records| Reply::Records(records.length() as u32)), records)
            }
        };
        self.for_feed(feed, |leading| {
            let is_unread = matches!(owed, Owed::Records(_)) && records.is_none();
            if is_unread || self.owed(leading, feed) != Some(asked) {
                leading.outlet(feed)?.queue(self, Urgency::Soon);
                return None;
            }
            let marks = leading.leader.answer(feed.follower(), owed, self.log.start_offset());
            Some((Answer { id: self.id, leader_epoch, marks, reply }, records))
        })
    }

    /// `None` while the follower waits for the throttle, after which the partition is offered again.
    fn grant_for(self: &Rc<Self>, leading: &mut Leading, feed: &Rc<Feed>, max_bytes: usize) -> Option<Grant> {
        let is_throttled = self.settings.get().throttles_sending && leading.leader.is_catching_up(feed.follower());
        let max_bytes = max_bytes.min(leading.leader.max_bytes_for(feed.follower()));
        let turn = &mut leading.outlet(feed)?.throttled;
        if !is_throttled {
            *turn = Turn::default();
            return Some(Grant::unthrottled(max_bytes));
        }
        let partition = self.clone();
        turn.collect(self.shard(), Flow::Sending, max_bytes, move || _ = partition.lead(|_| ()))
    }

    fn for_feed<T>(&self, feed: &Rc<Feed>, work: impl FnOnce(&mut Leading) -> Option<T>) -> Option<T> {
        let Role::Leading(leading) = &mut *self.role.borrow_mut() else { return None };
        leading.outlet(feed).filter(|_| !self.has_failed.get())?;
        work(leading)
    }

    fn owed(&self, leading: &Leading, feed: &Feed) -> Option<(LeaderEpoch, Owed)> {
        Some((leading.leader.epoch(), leading.leader.owed(feed.follower(), self.log.start_offset())?))
    }

    async fn read_for_follower(&self, from: Offset, max_bytes: usize) -> Option<Records> {
        let below = self.ask_leader(Leader::log_end)?;
        match self.log.read(from, ReadLimits { max_bytes, below }).await {
            Ok(Some(mut records)) if records.length() == max_bytes => {
                // A batch that is cut short is sent again. Most are about as long as the first.
                records.truncate(max_bytes - max_bytes % records.first_batch_bytes());
                Some(records)
            }
            Ok(records) => records,
            Err(ReadError::TooManyOpenFiles | ReadError::OutOfRange(_)) => None,
            Err(ReadError::Storage(fault)) => {
                self.report(&fault);
                None
            }
        }
    }

    pub(super) fn consider_growing(self: &Rc<Self>, shard: &Shard) {
        let is_active = |id, epoch| {
            let image = shard.latest_image();
            image.is_active(id) && image.broker(id).is_some_and(|broker| broker.epoch == epoch)
        };
        if self.ask_leader(Leader::may_grow) == Some(true)
            && self.lead(|leader| leader.consider_growing(self.log.start_offset(), is_active)) == Some(true)
        {
            shard.replication.propose(self);
        }
    }

    /// Drops the followers that lag, and lets tombstones go that every replica has compacted.
    pub(crate) fn review_followers(self: &Rc<Self>, shard: &Shard) {
        let (now, max_lag) = (self.rt.now().since_start(), shard.static_config().cluster.replica_lag_time_max);
        if self.ask_leader(Leader::has_followers) != Some(true) || self.has_failed.get() {
            return;
        }
        let start = self.log.start_offset();
        let verdict = self.lead(|leader| {
            leader.handle_cleaned(self.log.cleaned_offset());
            (leader.consider_shrinking(now, max_lag, start), leader.try_rest(start))
        });
        // Like any event, this one has listed the partition for the next review.
        match verdict {
            Some((true, _)) => shard.replication.propose(self),
            Some((false, true)) => self.listing.strike(Job::Review),
            Some((false, false)) | None => {}
        }
    }

    pub(crate) fn proposal(&self) -> Option<IsrProposal> {
        self.ask_leader(Leader::proposal)?
    }

    /// Ends once the followers have shown that no other leader had taken over when this was called. False if they
    /// cannot show that: this replica no longer leads, or its ISR is too small.
    pub(super) async fn confirm_lead(self: &Rc<Self>) -> bool {
        let Some((epoch, probe)) = self.lead(|leader| (leader.epoch(), leader.start_probe())) else { return false };
        let is_settled = |leader: &Leader| !leader.has_min_isr() || leader.is_confirmed(probe);
        self.until_in(epoch, is_settled).await && self.ask_leader(Leader::has_min_isr) == Some(true)
    }

    /// Whether this replica led, with no successor, when this was called. `None` if that is not known by `deadline`.
    pub(crate) async fn still_leads(self: &Rc<Self>, deadline: Instant) -> Option<bool> {
        let Some(epoch) = self.led_epoch() else { return Some(false) };
        let leads = || self.led_epoch() == Some(epoch);
        // The followers cannot vouch for the replicas that have left a short ISR, and the controller can.
        let is_known = self.rt.timeout(deadline - self.rt.now(), self.confirm_lead()).await?
            || !leads()
            || self.shard().catch_up_with_controller(deadline - self.rt.now()).await;
        is_known.then(leads)
    }

    /// Waits for `condition`. False if the leader epoch ends first.
    pub(super) async fn until_in(&self, epoch: LeaderEpoch, condition: impl Fn(&Leader) -> bool) -> bool {
        let is_over = |leader: &Leader| leader.epoch() != epoch || condition(leader);
        self.replicas_moved.until(|| self.ask_leader(is_over).unwrap_or(true)).await;
        self.led_epoch() == Some(epoch)
    }

    /// Nothing above the high watermark may go, as another leader might not have it. The answer waits for the ISR, so
    /// that no election brings the records back.
    pub(crate) async fn delete_records(self: &Rc<Self>, below: Offset, deadline: Instant) -> Result<Offset, ErrorCode> {
        let (epoch, high_watermark) = self.as_leader(LeaderEpoch::NONE, |it| (it.epoch(), it.high_watermark()))?;
        let below = if below == Offset::NONE { high_watermark } else { below };
        if !(Offset(0)..=high_watermark).contains(&below) {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        let start = self.log.advance_start(below).await.map_err(|fault| self.report(&fault))?;
        self.start_moved();
        let replicated = self.until_in(epoch, |leader| leader.has_replicated_start(start));
        match self.rt.timeout(deadline.max(self.rt.now()) - self.rt.now(), replicated).await {
            Some(true) => Ok(start),
            Some(false) => Err(self.shard().absence(self.id)),
            None => Err(ErrorCode::RequestTimedOut),
        }
    }
}
