//! A bounded cache of index files' pages. They are read by a helper, and never mapped: a fault would stall the shard.

use std::cell::{Cell, RefCell};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use lru::LruCache;
use ringmill_rt::{BytePosition, Disk, Lane, OpenMode, Rt};
use ringmill_wire::Offset;
use rustc_hash::FxBuildHasher;

use super::SegmentId;
use crate::format::FileKind;
use crate::index::IndexEntry;

/// A segment of 1 GiB has at most 64 pages of offsets, so a cold lookup takes at most 7 reads.
const ENTRIES_PER_PAGE: u32 = 4096;
/// What a page costs beyond its bytes.
const OVERHEAD_BYTES: usize = 128;

type PageKey = (SegmentId, FileKind, u32);

/// The first `entries` entries of one of a segment's index files.
#[derive(Clone, Copy)]
pub(crate) struct IndexFile<'a> {
    pub(crate) segment: SegmentId,
    pub(crate) dir: &'a Path,
    pub(crate) base: Offset,
    pub(crate) entries: u32,
}

pub(crate) struct IndexPages {
    rt: Rt,
    limit_bytes: usize,
    held_bytes: Cell<usize>,
    pages: RefCell<LruCache<PageKey, Rc<Vec<u8>>, FxBuildHasher>>,
}

impl IndexPages {
    pub(super) fn new(rt: &Rt, limit_bytes: usize) -> Self {
        let pages = RefCell::new(LruCache::unbounded_with_hasher(FxBuildHasher));
        Self { rt: rt.clone(), limit_bytes, held_bytes: Cell::new(0), pages }
    }

    /// The last entry whose key is at most `key`.
    pub(crate) async fn floor<E: IndexEntry>(&self, file: IndexFile<'_>, key: i64) -> io::Result<Option<E>> {
        Ok(self.placed_floor(file, key).await?.map(|(_, entry)| entry))
    }

    async fn placed_floor<E: IndexEntry>(&self, file: IndexFile<'_>, key: i64) -> io::Result<Option<(u32, E)>> {
        let (mut low, mut high) = (0, file.entries.div_ceil(ENTRIES_PER_PAGE));
        let mut best = None;
        while low < high {
            let middle = (low + high) / 2;
            let page = self.page::<E>(file, middle).await?;
            let count = page.len() / E::BYTES;
            let entry = |place: usize| E::decode(&page[place * E::BYTES..]);
            let (mut at_or_below, mut above) = (0, count);
            while at_or_below < above {
                let place = (at_or_below + above) / 2;
                if entry(place).key() <= key { at_or_below = place + 1 } else { above = place }
            }
            let found = |place| (middle * ENTRIES_PER_PAGE + place as u32, entry(place));
            best = at_or_below.checked_sub(1).map(found).or(best);
            match at_or_below {
                0 => high = middle,
                all if all == count => low = middle + 1,
                _ => break,
            }
        }
        Ok(best)
    }

    /// Shows `visit` the entries whose keys are `key` or more, until it says false.
    pub(crate) async fn visit_from<E: IndexEntry>(
        &self,
        file: IndexFile<'_>,
        key: i64,
        mut visit: impl FnMut(E) -> bool,
    ) -> io::Result<()> {
        let mut next = self.placed_floor::<E>(file, key - 1).await?.map_or(0, |(place, _)| place + 1);
        while next < file.entries {
            let number = next / ENTRIES_PER_PAGE;
            let page = self.page::<E>(file, number).await?;
            if !page.chunks(E::BYTES).skip((next % ENTRIES_PER_PAGE) as usize).map(E::decode).all(&mut visit) {
                break;
            }
            next = (number + 1) * ENTRIES_PER_PAGE;
            self.rt.yield_if_needed().await;
        }
        Ok(())
    }

    async fn page<E: IndexEntry>(&self, file: IndexFile<'_>, number: u32) -> io::Result<Rc<Vec<u8>>> {
        let first = number * ENTRIES_PER_PAGE;
        let length = (file.entries - first).min(ENTRIES_PER_PAGE) as usize * E::BYTES;
        let key = (file.segment, E::FILE, number);
        // The last page of the active segment grows.
        if let Some(page) = self.pages.borrow_mut().get(&key).filter(|page| page.len() >= length) {
            return Ok(page.clone());
        }
        let (path, position) = (E::FILE.path(file.dir, file.base), BytePosition(0) + first as usize * E::BYTES);
        let page = Rc::new(self.rt.blocking(Lane::Reads, move |disk| read_page(disk, path, position, length)).await?);
        if !E::are_plausible(&page, file.base) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!("an entry past byte {position} is impossible"),
            ));
        }
        self.keep(key, page.clone());
        Ok(page)
    }

    fn keep(&self, key: PageKey, page: Rc<Vec<u8>>) {
        let cost = |page: &Rc<Vec<u8>>| page.len() + OVERHEAD_BYTES;
        let mut pages = self.pages.borrow_mut();
        let mut held = self.held_bytes.get() + cost(&page);
        held -= pages.put(key, page).as_ref().map_or(0, cost);
        while held > self.limit_bytes {
            held -= pages.pop_lru().map_or(held, |(_, page)| cost(&page));
        }
        self.held_bytes.set(held);
    }
}

fn read_page(disk: &Disk, path: PathBuf, position: BytePosition, length: usize) -> io::Result<Vec<u8>> {
    disk.read_exact(&disk.open(&path, OpenMode::Read)?, position, length)
}
