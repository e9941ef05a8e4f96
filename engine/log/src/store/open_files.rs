//! The segments that are open: a bounded set, least recently used first out.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_lock::Semaphore;
use bytes::BytesMut;
use lru::LruCache;
use ringmill_rt::{BytePosition, Disk, File, Lane, Queue, Rt};
use rustc_hash::FxBuildHasher;

use super::SegmentId;
use crate::LogError;

/// More would only queue for the helpers.
const MAX_CONCURRENT_OPENS: usize = 16;
/// Other threads let go of files without a word, so the rare wait for one to be free is a poll.
const RETRY: Duration = Duration::from_millis(2);
const RETIRED_RETRY: Duration = Duration::from_millis(200);

/// A run of a segment's bytes that starts with a batch, and may end inside one. It names the bytes and does not hold
/// them, so it is cheap to hand to another thread. They never change, and stay readable if the log is deleted.
pub struct Records {
    loan: Arc<Loan>,
    position: BytePosition,
    length: usize,
    first_batch_bytes: usize,
    ends_segment: bool,
}

impl Records {
    /// The segment.
    pub fn file(&self) -> &File {
        &self.loan.file
    }

    /// Where the run starts.
    pub fn position(&self) -> BytePosition {
        self.position
    }

    /// How long it is, which is never less than its first batch.
    pub fn length(&self) -> usize {
        self.length
    }

    /// How long its first batch is.
    pub fn first_batch_bytes(&self) -> usize {
        self.first_batch_bytes
    }

    /// Whether it reaches the end of a segment that more records follow, so that waiting would not lengthen it.
    pub fn ends_segment(&self) -> bool {
        self.ends_segment
    }

    /// Shortens the run to `max_bytes`, but not to less than its first batch.
    pub fn truncate(&mut self, max_bytes: usize) {
        self.length = self.length.min(max_bytes.max(self.first_batch_bytes));
    }

    /// Copies the bytes out, on any thread.
    pub async fn read(&self, rt: &Rt) -> io::Result<BytesMut> {
        let mut bytes = BytesMut::new();
        rt.read(self.file(), self.position, self.length, &mut bytes).await?;
        Ok(bytes)
    }
}

/// Counts a file as held by readers, once however many they are.
struct Loan {
    file: File,
    outstanding: Arc<AtomicUsize>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.outstanding.fetch_sub(1, Ordering::Relaxed);
    }
}

struct Entry {
    file: File,
    loan: Weak<Loan>,
}

/// Counts a descriptor that is not among the entries: one being opened, or one that is yet to be closed.
struct Unlisted(Rc<Cell<usize>>);

impl Drop for Unlisted {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}

pub(crate) struct OpenFiles {
    rt: Rt,
    limit: usize,
    entries: RefCell<LruCache<SegmentId, Entry, FxBuildHasher>>,
    unlisted: Rc<Cell<usize>>,
    opening: Semaphore,
    loans: Arc<AtomicUsize>,
}

impl OpenFiles {
    pub(super) fn new(rt: &Rt, limit: usize) -> Self {
        Self {
            rt: rt.clone(),
            limit,
            entries: RefCell::new(LruCache::unbounded_with_hasher(FxBuildHasher)),
            unlisted: Rc::default(),
            opening: Semaphore::new(MAX_CONCURRENT_OPENS),
            loans: Arc::default(),
        }
    }

    /// Readers get half, so that clients who do not read their responses cannot keep a writer from its file.
    pub(super) fn lending_limit(&self) -> usize {
        self.limit / 2
    }

    pub(crate) fn get(&self, id: SegmentId) -> Option<File> {
        self.entries.borrow_mut().get(&id).map(|entry| entry.file.clone())
    }

    /// Makes room, and has a helper run `open`.
    pub(crate) async fn open(
        &self,
        id: SegmentId,
        lane: Lane,
        open: impl FnOnce(&Disk) -> Result<File, LogError> + Send + 'static,
    ) -> Result<File, LogError> {
        let _turn = self.opening.acquire().await;
        let evicted = loop {
            if let Some(file) = self.get(id) {
                return Ok(file);
            } else if self.entries.borrow().len() + self.unlisted.get() < self.limit {
                break None;
            } else if let Some(evicted) = self.evict() {
                break Some(evicted);
            }
            self.rt.sleep(RETRY).await;
        };
        let _counted = self.count_unlisted();
        let job = move |disk: &Disk| {
            drop(evicted);
            open(disk)
        };
        let file = self.rt.blocking(lane, job).await?;
        Ok(self.entries.borrow_mut().get_or_insert(id, || Entry { file, loan: Weak::new() }).file.clone())
    }

    /// Takes out the least recently used file that nobody is using. Those in use go to the back of the line.
    fn evict(&self) -> Option<File> {
        let mut entries = self.entries.borrow_mut();
        for _ in 0..entries.len() {
            let (id, entry) = entries.pop_lru()?;
            if !entry.file.is_shared() {
                return Some(entry.file);
            }
            entries.put(id, entry);
        }
        None
    }

    fn count_unlisted(&self) -> Unlisted {
        self.unlisted.set(self.unlisted.get() + 1);
        Unlisted(self.unlisted.clone())
    }

    /// A run of a segment that the caller holds open, unless readers hold their share of files already.
    pub(crate) fn lend(
        &self,
        id: SegmentId,
        position: BytePosition,
        length: usize,
        first_batch_bytes: usize,
        ends_segment: bool,
    ) -> Option<Records> {
        let mut entries = self.entries.borrow_mut();
        let entry = entries.peek_mut(&id)?;
        let loan = entry.loan.upgrade().or_else(|| {
            (self.loans.load(Ordering::Relaxed) < self.lending_limit()).then(|| {
                self.loans.fetch_add(1, Ordering::Relaxed);
                let loan = Arc::new(Loan { file: entry.file.clone(), outstanding: self.loans.clone() });
                entry.loan = Arc::downgrade(&loan);
                loan
            })
        })?;
        Some(Records { loan, position, length, first_batch_bytes, ends_segment })
    }

    /// Closes a segment once its readers are done, on a helper: the last close of an unlinked file frees its blocks.
    pub(crate) fn retire(&self, id: SegmentId) {
        let Some(Entry { file, .. }) = self.entries.borrow_mut().pop(&id) else { return };
        let (rt, counted) = (self.rt.clone(), self.count_unlisted());
        self.rt.spawn(Queue::Background, async move {
            while file.is_shared() {
                rt.sleep(RETIRED_RETRY).await;
            }
            rt.blocking(Lane::Background, move |_| drop(file)).await;
            drop(counted);
        });
    }
}
