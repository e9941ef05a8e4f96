//! What the logs of one thread share.

mod index_pages;
mod open_files;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ringmill_rt::{Instant, Rt};

pub(crate) use self::index_pages::IndexFile;
use self::index_pages::IndexPages;
use self::open_files::OpenFiles;
pub use self::open_files::Records;
use crate::Permit;
use crate::log::Tenancy;

/// The bounds on what a [`Store`] holds, however many logs and segments there are.
#[derive(Clone, Copy, Debug)]
pub struct StoreOptions {
    /// The most segments that are open at once, at least 4. [`Records`] may hold half of them. Blocking helpers open
    /// a few more files for a moment each.
    pub max_open_files: usize,
    /// The most memory for pages of index files.
    pub index_cache_bytes: usize,
    /// About the most producers with no open transaction, each counted once for every log that it has written to. Those
    /// that have been idle the longest are then forgotten, as if they had expired.
    pub max_producers: usize,
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self { max_open_files: 256, index_cache_bytes: 16 << 20, max_producers: 250_000 }
    }
}

/// Names a segment among all that a store has known, so that no cache takes a new file for an old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SegmentId(u64);

/// Work of a log that can hold up its writers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chore {
    /// It closed its segment and opened the next.
    Roll,
    /// It made its appends durable.
    Sync,
}

type ChoreListener = Box<dyn Fn(Chore, &Path, Range<Instant>)>;

pub(crate) struct Shared {
    pub(crate) rt: Rt,
    pub(crate) files: OpenFiles,
    pub(crate) index_pages: IndexPages,
    pub(crate) tenancies: RefCell<BTreeMap<PathBuf, Weak<Tenancy>>>,
    pub(crate) max_producers: usize,
    pub(crate) idle_producers: Cell<usize>,
    pub(crate) is_evicting: Cell<bool>,
    pub(crate) recovered_bytes: Arc<AtomicU64>,
    on_chore: RefCell<Option<ChoreListener>>,
    segments_known: Cell<u64>,
    permits_given: Cell<u64>,
}

impl Shared {
    pub(crate) fn chore_ended(&self, chore: Chore, dir: &Path, began: Instant) {
        self.on_chore.borrow().iter().for_each(|listener| listener(chore, dir, began..self.rt.now()));
    }

    pub(crate) fn new_segment_id(&self) -> SegmentId {
        SegmentId(self.segments_known.replace(self.segments_known.get() + 1))
    }

    pub(crate) fn new_permit(&self) -> Permit {
        Permit(self.permits_given.replace(self.permits_given.get() + 1))
    }
}

/// The open files and cached index pages of one thread's logs. Clones are the same store.
#[derive(Clone)]
pub struct Store(pub(crate) Rc<Shared>);

impl Store {
    /// A store for the current thread.
    pub fn new(rt: &Rt, options: StoreOptions) -> Self {
        Self(Rc::new(Shared {
            rt: rt.clone(),
            files: OpenFiles::new(rt, options.max_open_files.max(4)),
            index_pages: IndexPages::new(rt, options.index_cache_bytes),
            tenancies: RefCell::default(),
            max_producers: options.max_producers,
            idle_producers: Cell::new(0),
            is_evicting: Cell::new(false),
            recovered_bytes: Arc::default(),
            on_chore: RefCell::default(),
            segments_known: Cell::new(0),
            permits_given: Cell::new(0),
        }))
    }

    /// Has `listener` told of each chore that succeeds, with its log's directory. It must not call the store or a log.
    pub fn on_chore(&self, listener: impl Fn(Chore, &Path, Range<Instant>) + 'static) {
        self.0.on_chore.replace(Some(Box::new(listener)));
    }

    /// How many bytes have been read to recover this store's logs. It rises while a log is being opened.
    pub fn recovered_bytes(&self) -> u64 {
        self.0.recovered_bytes.load(Ordering::Relaxed)
    }

    /// The most files that [`Records`] may hold open at once.
    pub fn max_files_for_readers(&self) -> usize {
        self.0.files.lending_limit()
    }
}
