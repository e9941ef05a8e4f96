//! Which partitions each periodic job has to look at, so that an idle partition costs nothing.
//!
//! Whatever happens to a replica or its log *stirs* it, which lists it for the next round of every job. A job that
//! leaves work undone lists it again, and one that knows when time alone will bring work books it for then.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeSet;
use std::rc::Rc;

use ringmill_wire::PartitionId;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Shard;
use crate::partition::Partition;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Job {
    Checkpoint,
    ProducerExpiry,
    Retention,
    Compaction,
    /// Judging the followers, and passing on how far each replica has compacted.
    Review,
    /// Looking for a write or a sync that hangs.
    Watch,
}

const JOBS: [Job; 6] = [Job::Checkpoint, Job::ProducerExpiry, Job::Retention, Job::Compaction, Job::Review, Job::Watch];
const EVERY_JOB: u8 = (1 << JOBS.len()) - 1;

impl Job {
    fn bit(self) -> u8 {
        1 << self as u8
    }
}

#[derive(Default)]
pub(crate) struct Agenda([RefCell<List>; JOBS.len()]);

/// Bookings go by the wall clock, as the dates of records do.
#[derive(Default)]
struct List {
    next_round: FxHashSet<PartitionId>,
    booked_ms: FxHashMap<PartitionId, i64>,
    bookings: BTreeSet<(i64, PartitionId)>,
}

impl List {
    /// Of two bookings the earlier holds, as a needless visit does no harm.
    fn book(&mut self, id: PartitionId, at_ms: i64) {
        if self.booked_ms.get(&id).is_none_or(|booked_ms| at_ms < *booked_ms) {
            self.cancel_booking(id);
            self.booked_ms.insert(id, at_ms);
            self.bookings.insert((at_ms, id));
        }
    }

    fn cancel_booking(&mut self, id: PartitionId) {
        if let Some(at_ms) = self.booked_ms.remove(&id) {
            self.bookings.remove(&(at_ms, id));
        }
    }

    fn take_round(&mut self, up_to_ms: i64) -> FxHashSet<PartitionId> {
        while let Some(&(_, id)) = self.bookings.first().filter(|(at_ms, _)| *at_ms <= up_to_ms) {
            self.cancel_booking(id);
            self.next_round.insert(id);
        }
        std::mem::take(&mut self.next_round)
    }
}

/// One partition's hold on its shard's agenda.
pub(crate) struct Listing {
    id: PartitionId,
    agenda: Rc<Agenda>,
    /// A bit for each job that is sure to come by.
    listed: Cell<u8>,
}

impl Listing {
    /// It starts out stirred.
    pub(crate) fn new(agenda: &Rc<Agenda>, id: PartitionId) -> Rc<Self> {
        let listing = Rc::new(Self { id, agenda: agenda.clone(), listed: Cell::new(0) });
        listing.stir();
        listing
    }

    /// On a busy partition this is one comparison.
    #[inline]
    pub(crate) fn stir(&self) {
        if self.listed.get() != EVERY_JOB {
            self.list_for_every_job();
        }
    }

    #[cold]
    fn list_for_every_job(&self) {
        JOBS.into_iter().for_each(|job| self.list(job));
    }

    /// Has the job's next round come by.
    pub(crate) fn list(&self, job: Job) {
        if self.listed.replace(self.listed.get() | job.bit()) & job.bit() == 0 {
            self.list_of(job).next_round.insert(self.id);
        }
    }

    /// Has the job come by once its rounds reach the Unix time `at_ms`, if there is such a time.
    pub(crate) fn book(&self, job: Job, at_ms: Option<i64>) {
        if let Some(at_ms) = at_ms {
            self.list_of(job).book(self.id, at_ms);
        }
    }

    /// The job has nothing to do here until the next stir.
    pub(crate) fn strike(&self, job: Job) {
        self.listed.update(|listed| listed & !job.bit());
        self.list_of(job).next_round.remove(&self.id);
    }

    /// The partition is gone, and nothing lists it again.
    pub(crate) fn withdraw(&self) {
        for job in JOBS {
            self.strike(job);
            self.list_of(job).cancel_booking(self.id);
        }
        self.listed.set(EVERY_JOB);
    }

    fn list_of(&self, job: Job) -> RefMut<'_, List> {
        self.agenda.0[job as usize].borrow_mut()
    }
}

impl Shard {
    /// The partitions that are listed for a job. The round must be gone through, unless the job ends for good.
    pub(crate) fn round(&self, job: Job) -> impl Iterator<Item = Rc<Partition>> {
        self.round_up_to(job, i64::MIN)
    }

    /// The same, with those that are booked for the Unix time `up_to_ms` or earlier.
    pub(crate) fn round_up_to(&self, job: Job, up_to_ms: i64) -> impl Iterator<Item = Rc<Partition>> {
        let ids = self.agenda.0[job as usize].borrow_mut().take_round(up_to_ms);
        let partitions = ids.into_iter().filter_map(|id| self.partitions.borrow().get(&id).cloned().flatten());
        partitions.inspect(move |partition| partition.listing.strike(job))
    }
}

#[cfg(test)]
mod tests {
    use ringmill_wire::TopicId;

    use super::*;

    fn listing() -> Rc<Listing> {
        Listing::new(&Rc::default(), PartitionId { topic: TopicId::from_random(1), index: 0 })
    }

    fn is_visited(listing: &Listing, job: Job, up_to_ms: i64) -> bool {
        let is_due = listing.list_of(job).take_round(up_to_ms).contains(&listing.id);
        if is_due {
            listing.strike(job);
        }
        is_due
    }

    #[test]
    fn a_stir_brings_each_job_by_once() {
        let listing = listing();
        for _ in 0..2 {
            assert!(JOBS.iter().all(|job| is_visited(&listing, *job, 0)));
            assert!(!JOBS.iter().any(|job| is_visited(&listing, *job, 0)));
            listing.stir();
        }
    }

    #[test]
    fn the_earliest_booking_brings_its_job_by_once_its_time_has_come() {
        let listing = listing();
        listing.strike(Job::Retention);
        [Some(30), Some(20), Some(40), None].into_iter().for_each(|at_ms| listing.book(Job::Retention, at_ms));
        assert_eq!([19, 20, 99].map(|now_ms| is_visited(&listing, Job::Retention, now_ms)), [false, true, false]);
    }

    #[test]
    fn a_withdrawn_partition_leaves_nothing_behind() {
        let listing = listing();
        listing.book(Job::Retention, Some(5));
        listing.withdraw();
        listing.stir();
        assert!(!JOBS.iter().any(|job| is_visited(&listing, *job, i64::MAX)));
    }
}
