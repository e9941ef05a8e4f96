//! Reads from many partitions at once, and waits for them to grow.
//!
//! Owners answer with watermarks and ranges of open files: descriptors cross shards, and bytes do not. A waiting fetch
//! leaves each owner the watermarks that it saw. The owner reads again when one moves, and dropping the fetch cancels.

use std::cell::Cell;
use std::ops::Range;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_lite::future::poll_fn;
use ringmill_log::Records;
use ringmill_observe::{Stage, Timing};
use ringmill_rt::{Instant, ShardId, Signal};
use ringmill_wire::fetch::{self, IsolationLevel, PartitionResponse};
use ringmill_wire::{ErrorCode, Offset, PartitionId};
use smallvec::SmallVec;

use crate::links::Message;
use crate::shard::Answer;
use crate::{Owned, Shard, Stopping};

/// A response gives its files back without a word, so a read that lacked one is tried again after this long.
const FILE_RETRY: Duration = Duration::from_millis(50);
/// One response holds at most this fraction of the files that a shard's readers may hold.
const FILE_SHARES: usize = 4;

/// One partition of a fetch.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    /// The partition, or why it cannot be read.
    pub partition: Result<Owned, ErrorCode>,
    /// What the client asked of it.
    pub request: fetch::Partition,
}

/// Who fetches.
#[derive(Clone, Debug, Default)]
pub struct Reader {
    /// Whether it sees the records of open transactions.
    pub isolation: IsolationLevel,
    /// Whether it can read from a follower.
    pub may_use_follower: bool,
    /// Its rack, if it is to be sent to a replica there.
    pub rack: Option<Arc<str>>,
}

/// What one partition has for a fetch.
pub struct Fetched {
    /// Everything but the length of the records.
    pub response: PartitionResponse,
    /// They can exceed the limits, if their first batch does.
    pub records: Option<Records>,
    /// There are records, but unsent responses hold so many files that no more can be opened for readers.
    pub(crate) lacks_file: bool,
    /// There may be records, but the partitions before it have used up the response's bytes or files.
    pub is_crowded_out: bool,
}

impl Fetched {
    fn failed(index: i32, error: ErrorCode) -> Self {
        Self { response: PartitionResponse::new(index, error), records: None, lacks_file: false, is_crowded_out: false }
    }

    pub(crate) fn empty(index: i32, log_start_offset: Offset, stable_offset: Offset, high_watermark: Offset) -> Self {
        let mut fetched = Self::failed(index, ErrorCode::None);
        fetched.response.high_watermark = high_watermark;
        fetched.response.last_stable_offset = stable_offset;
        fetched.response.log_start_offset = log_start_offset;
        fetched
    }

    /// Where the records end that a consumer may be given.
    pub(crate) fn visible_end(&self, isolation: IsolationLevel) -> Offset {
        match isolation {
            IsolationLevel::ReadUncommitted => self.response.high_watermark,
            IsolationLevel::ReadCommitted => self.response.last_stable_offset,
        }
    }

    /// Leaves the records out of the response, and with them the list of those that are aborted.
    pub fn drop_records_if(&mut self, condition: impl FnOnce(&Records) -> bool) {
        if self.records.take_if(|records| condition(records)).is_some() {
            self.response.aborted_transactions.iter_mut().for_each(Vec::clear);
        }
    }
}

/// What an owner has read, and when.
struct Visit {
    fetched: Vec<Fetched>,
    during: Range<Instant>,
    /// How much of that time it waited for the disk, and the partition that it waited for longest.
    cold: Duration,
    coldest: Option<PartitionId>,
}

/// The partitions of a fetch that one shard owns, in the request's order.
struct Group {
    owner: ShardId,
    places: Vec<usize>,
    wanted: Arc<[(PartitionId, fetch::Partition)]>,
    asked: Option<Answer<Visit>>,
}

/// A fetch in progress.
pub struct Reading {
    shard: Rc<Shard>,
    max_bytes: usize,
    reader: Reader,
    groups: SmallVec<[Group; 2]>,
    fetched: Vec<Fetched>,
    coldest: Option<PartitionId>,
}

impl Reading {
    /// Reads what each partition has now. The caller shares out `max_bytes`; each owner only stops once its own
    /// partitions have that much.
    pub async fn start(
        shard: &Rc<Shard>,
        wanted: &[Wanted],
        max_bytes: usize,
        reader: Reader,
        timing: &mut Timing,
    ) -> Result<Self, Stopping> {
        let mut owned: SmallVec<[(ShardId, Vec<_>, Vec<_>); 2]> = SmallVec::new();
        let mut fetched = Vec::with_capacity(wanted.len());
        for (place, Wanted { partition, request }) in wanted.iter().enumerate() {
            fetched.push(Fetched::failed(request.index, partition.err().unwrap_or(ErrorCode::None)));
            let Ok(Owned { id, owner }) = *partition else { continue };
            let group = owned.iter().position(|(shard, ..)| *shard == owner).unwrap_or_else(|| {
                owned.push((owner, Vec::new(), Vec::new()));
                owned.len() - 1
            });
            owned[group].1.push(place);
            owned[group].2.push((id, *request));
        }
        let ask = |(owner, places, wanted): (_, _, Vec<_>)| {
            let wanted = Arc::<[_]>::from(wanted);
            let (sent, reader) = (wanted.clone(), reader.clone());
            let asked = shard.ask(owner, move |shard| async move { shard.read(&sent, &reader, max_bytes).await });
            Group { owner, places, wanted, asked: Some(asked) }
        };
        let groups = owned.into_iter().map(ask).collect();
        let mut reading = Self { shard: shard.clone(), max_bytes, reader, groups, fetched, coldest: None };
        timing.lap(Stage::Handle, shard.rt().recent());
        while reading.groups.iter().any(|group| group.asked.is_some()) {
            reading.next_answers(timing, false).await?;
        }
        Ok(reading)
    }

    /// What each partition had when it was last read, in the request's order.
    pub fn fetched(&self) -> &[Fetched] {
        &self.fetched
    }

    /// The partition whose lookup has last waited for the disk, if any has.
    pub fn coldest(&self) -> Option<PartitionId> {
        self.coldest
    }

    /// What they had, and the end of any waiting.
    pub fn finish(self) -> Vec<Fetched> {
        self.fetched
    }

    /// Waits until some partition has changed and been read again. Dropping the future loses nothing.
    pub async fn changed(&mut self, timing: &mut Timing) -> Result<(), Stopping> {
        for group in self.groups.iter_mut().filter(|group| group.asked.is_none()) {
            let fetched = group.places.iter().map(|place| &self.fetched[*place]);
            let lacks_file = fetched.clone().any(|fetched| fetched.lacks_file);
            let visible = |it: &Fetched| it.response.log_start_offset..it.visible_end(self.reader.isolation);
            let seen: Vec<_> = fetched.map(visible).collect();
            let (wanted, max_bytes, reader) = (group.wanted.clone(), self.max_bytes, self.reader.clone());
            group.asked = Some(self.shard.ask(group.owner, move |shard| async move {
                if lacks_file {
                    shard.rt().sleep(FILE_RETRY).await;
                } else {
                    shard.watch(&wanted, &reader, seen).await;
                }
                shard.read(&wanted, &reader, max_bytes).await
            }));
        }
        self.next_answers(timing, true).await
    }

    async fn next_answers(&mut self, timing: &mut Timing, is_watching: bool) -> Result<(), Stopping> {
        poll_fn(|cx| {
            let mut outcome = Poll::Pending;
            for group in &mut self.groups {
                if let Some(Poll::Ready(answer)) = group.asked.as_mut().map(|asked| asked.as_mut().poll(cx)) {
                    group.asked = None;
                    let Visit { fetched, during, cold, coldest } = answer?;
                    group.places.iter().zip(fetched).for_each(|(place, fetched)| self.fetched[*place] = fetched);
                    self.coldest = coldest.or(self.coldest);
                    let is_local = group.owner == self.shard.id();
                    let way = if is_local { Stage::Handle } else { Stage::Hop };
                    timing.lap(if is_watching { Stage::Wait } else { way }, during.start);
                    timing.lap_with_cold_reads(Stage::Handle, during.end, cold);
                    if !is_local {
                        timing.lap_back_from(group.owner, self.shard.rt().recent());
                    }
                    outcome = Poll::Ready(Ok(()));
                }
            }
            outcome
        })
        .await
    }
}

/// Readers' files are counted by their owner, and may be held by any shard's clients, so all are told of a shortage.
#[derive(Default)]
pub(crate) struct FileShortage {
    last_told: Cell<Option<Instant>>,
    heard: Signal,
}

impl Shard {
    /// Ends when next a read on any shard lacks a file because unsent responses hold too many.
    pub async fn short_of_files(&self) {
        self.file_shortage.heard.wait().await;
    }

    fn tell_of_file_shortage(&self) {
        let now = self.rt().now();
        if self.file_shortage.last_told.get().is_some_and(|told| now - told < FILE_RETRY) {
            return;
        }
        self.file_shortage.last_told.set(Some(now));
        self.file_shortage.heard.notify();
        for peer in (0..self.shard_count()).map(ShardId).filter(|peer| *peer != self.id()) {
            self.send(peer, Message::Run(Box::new(|shard| shard.file_shortage.heard.notify())));
        }
    }

    async fn read(&self, wanted: &[(PartitionId, fetch::Partition)], reader: &Reader, max_bytes: usize) -> Visit {
        let (began, mut cold, mut coldest) = (self.rt().recent(), Duration::ZERO, (Duration::ZERO, None));
        let max_files = (self.store.max_files_for_readers() / FILE_SHARES).max(1);
        let (mut bytes, mut files) = (0, 0);
        let mut all = Vec::with_capacity(wanted.len());
        for (id, request) in wanted {
            let has_room = files == 0 || (bytes < max_bytes && files < max_files);
            let limit = usize::try_from(request.max_bytes).unwrap_or(0).min(max_bytes.saturating_sub(bytes));
            let fetched = async { self.partition(*id)?.fetch(began, request, reader, has_room.then_some(limit)).await };
            let (fetched, waited) = self.rt().timing_cold_reads(pin!(fetched)).await;
            cold += waited;
            if waited > coldest.0 {
                coldest = (waited, Some(*id));
            }
            let mut fetched = fetched.unwrap_or_else(|error| Fetched::failed(id.index, error));
            fetched.response.current_leader = self.hint(*id, fetched.response.error);
            // Only the first records of a response may exceed the limits.
            fetched.drop_records_if(|records| files > 0 && records.length() > limit);
            fetched.is_crowded_out = !has_room && request.fetch_offset < fetched.visible_end(reader.isolation);
            if let Some(records) = &fetched.records {
                bytes += records.length();
                files += 1;
            }
            if fetched.lacks_file {
                self.tell_of_file_shortage();
            }
            all.push(fetched);
            self.rt().yield_if_needed().await;
        }
        Visit { fetched: all, during: began..self.rt().recent(), cold, coldest: coldest.1 }
    }

    /// Ends once the offsets that the reader may see of any partition are not those that it saw. So a fetch that an open
    /// transaction holds back is not read again for each write behind that.
    async fn watch(&self, wanted: &[(PartitionId, fetch::Partition)], reader: &Reader, seen: Vec<Range<Offset>>) {
        let partitions = wanted.iter().map(|(id, _)| self.partition(*id));
        let Ok(partitions) = partitions.collect::<Result<SmallVec<[_; 4]>, _>>() else { return };
        let is_as_seen = |place: usize| {
            partitions[place].visible(wanted[place].1.current_leader_epoch, reader).as_ref() == Ok(&seen[place])
        };
        if !(0..partitions.len()).all(is_as_seen) {
            return;
        }
        let mut changes: SmallVec<[_; 4]> = partitions.iter().map(|partition| partition.changed.wait()).collect();
        poll_fn(|cx| {
            for (place, change) in changes.iter_mut().enumerate() {
                while Pin::new(&mut *change).poll(cx).is_ready() {
                    if !is_as_seen(place) {
                        return Poll::Ready(());
                    }
                    *change = partitions[place].changed.wait();
                }
            }
            Poll::Pending
        })
        .await;
    }
}
