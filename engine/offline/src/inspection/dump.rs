//! Shows what the files hold, an item at a time.

use std::io;
use std::ops::{Range, RangeInclusive};
use std::path::Path;

use ringmill_log::files::{self, FileKind, IndexedItem, SnapshotProducer};
use ringmill_wire::batch::{BatchHeader, MarkerRecord, Record, for_each_record, read_marker};
use ringmill_wire::{LeaderEpoch, Offset};

use super::listing::{Listed, Listing};
use super::scope::{Content, Scope, Target};
use super::segment_reader::{Piece, SegmentReader};
use super::side_files::{IndexReader, parse_epochs, read_whole};

/// What a dump shows.
pub struct DumpOptions {
    /// Each batch's records too.
    pub records: bool,
    /// A directory's indexes, snapshots and leader epochs too.
    pub indexes: bool,
    /// Only the batches, records and index entries that reach into this.
    pub offsets: RangeInclusive<Offset>,
}

/// One line of a dump. Positions count bytes from the start of the last [`Item::File`].
#[derive(Debug)]
#[allow(missing_docs, reason = "each variant says what its fields are")]
pub enum Item<'a> {
    /// The start of a file, or a directory that cannot be listed.
    File { path: &'a Path, bytes: u64 },
    /// If its checksum is wrong, so may any field be, and a flaw follows in place of its records.
    Batch { position: u64, header: BatchHeader, is_intact: bool, marker: Option<MarkerRecord> },
    /// A record of the last batch.
    Record(Record<'a>),
    /// An entry of an index.
    Indexed(IndexedItem),
    /// The zeros that Kafka leaves at the end of an index that is in use.
    Padding { position: u64, bytes: u64 },
    /// An entry of a snapshot.
    Producer(SnapshotProducer),
    /// A leader epoch, and the offset that it starts at.
    Epoch { epoch: LeaderEpoch, start: Offset },
    /// Bytes that could not be read as what they should be.
    Flaw { position: u64, bytes: u64, reason: String },
}

/// Hands `show` each item in turn, until that fails. Damage is an item too, and the dump goes on past it.
pub fn dump<E>(scope: &Scope, options: &DumpOptions, show: impl FnMut(Item<'_>) -> Result<(), E>) -> Result<(), E> {
    let mut dump = Dump { options, show, position: 0 };
    match &scope.target {
        Target::File { file, content } => dump.file(file, *content),
        Target::Partitions { dirs, .. } => dirs.iter().try_for_each(|dir| dump.partition(dir)),
    }
}

enum Stop<E> {
    Reading(io::Error),
    Showing(E),
}

impl<E> From<io::Error> for Stop<E> {
    fn from(error: io::Error) -> Self {
        Self::Reading(error)
    }
}

struct Dump<'a, Show> {
    options: &'a DumpOptions,
    show: Show,
    /// How far the current file has been read.
    position: u64,
}

impl<E, Show: FnMut(Item<'_>) -> Result<(), E>> Dump<'_, Show> {
    fn partition(&mut self, dir: &Path) -> Result<(), E> {
        let listing = match Listing::read(dir) {
            Ok(listing) => listing,
            Err(error) => {
                (self.show)(Item::File { path: dir, bytes: 0 })?;
                return (self.show)(Item::Flaw { position: 0, bytes: 0, reason: format!("cannot list it: {error}") });
            }
        };
        let DumpOptions { indexes, offsets, .. } = self.options;
        let kinds = [FileKind::Log, FileKind::Index, FileKind::TimeIndex, FileKind::TransactionIndex];
        for (base, _) in listing.all(FileKind::Log) {
            if base > *offsets.end() || listing.next_base(base).is_some_and(|next| next <= *offsets.start()) {
                continue;
            }
            for kind in kinds.into_iter().filter(|kind| *indexes || *kind == FileKind::Log) {
                listing.get(kind, base).map_or(Ok(()), |file| self.file(file, Content::Numbered(kind, base)))?;
            }
        }
        if *indexes {
            for (offset, file) in listing.all(FileKind::Snapshot).filter(|(offset, _)| offsets.contains(offset)) {
                self.file(file, Content::Numbered(FileKind::Snapshot, offset))?;
            }
            listing
                .others
                .get(files::LEADER_EPOCH_CHECKPOINT)
                .map_or(Ok(()), |file| self.file(file, Content::Epochs))?;
        }
        Ok(())
    }

    fn file(&mut self, file: &Listed, content: Content) -> Result<(), E> {
        (self.show)(Item::File { path: &file.path, bytes: file.length })?;
        self.position = 0;
        let outcome = match content {
            Content::Batches | Content::Numbered(FileKind::Log | FileKind::Start, _) => self.segment(file),
            Content::Numbered(FileKind::Snapshot, _) => self.snapshot(file),
            Content::Numbered(index, base) => self.index(file, index, base),
            Content::Epochs => self.epochs(file),
        };
        match outcome {
            Ok(()) => Ok(()),
            Err(Stop::Showing(error)) => Err(error),
            Err(Stop::Reading(error)) => {
                let (position, reason) = (self.position, format!("cannot read on: {error}"));
                (self.show)(Item::Flaw { position, bytes: file.length - position, reason })
            }
        }
    }

    fn emit(&mut self, item: Item<'_>) -> Result<(), Stop<E>> {
        (self.show)(item).map_err(Stop::Showing)
    }

    fn is_wanted(&self, first: Offset, last: Offset) -> bool {
        first <= *self.options.offsets.end() && last >= *self.options.offsets.start()
    }

    fn segment(&mut self, file: &Listed) -> Result<(), Stop<E>> {
        let mut reader = SegmentReader::open(file)?;
        // Damage is shown if it may hide a wanted offset, which only the sound batches around it can tell.
        let mut due = Offset(i64::MIN);
        loop {
            let position = reader.position();
            self.position = position;
            match reader.next()? {
                None => return Ok(()),
                Some(Piece::Batch { header, bytes }) => {
                    due = Offset(header.last_offset().0.saturating_add(1));
                    if self.is_wanted(header.base_offset, header.last_offset()) {
                        self.emit(Item::Batch { position, header, is_intact: true, marker: read_marker(bytes) })?;
                        if self.options.records {
                            self.records(bytes)?;
                        }
                    }
                }
                Some(Piece::Corrupt(header)) => {
                    let bytes = header.size as u64;
                    let following = reader.offset_ahead()?;
                    if self.is_wanted(due, before(following)) {
                        self.emit(Item::Batch { position, header, is_intact: false, marker: None })?;
                        self.emit(Item::Flaw { position, bytes, reason: "the batch's checksum is wrong".into() })?;
                    }
                }
                Some(Piece::Rubble { bytes, reason, resumes_at, .. }) => {
                    if self.is_wanted(due, before(resumes_at)) {
                        self.emit(Item::Flaw { position, bytes, reason })?;
                    }
                }
            }
        }
    }

    fn records(&mut self, batch: &[u8]) -> Result<(), Stop<E>> {
        let mut shown = Ok(());
        let walked = for_each_record(batch, |record| {
            if shown.is_ok() && self.is_wanted(record.offset, record.offset) {
                shown = self.emit(Item::Record(record));
            }
        });
        shown?;
        let (position, bytes) = (self.position, batch.len() as u64);
        walked.or_else(|error| self.emit(Item::Flaw { position, bytes, reason: error.to_string() }))
    }

    fn index(&mut self, file: &Listed, kind: FileKind, base: Offset) -> Result<(), Stop<E>> {
        let mut reader = IndexReader::open(file, kind, base, None)?;
        while let Some((position, item)) = reader.next()? {
            self.position = position;
            let (first, last) = match item {
                IndexedItem::Offset { offset, .. } | IndexedItem::Time { offset, .. } => (offset, offset),
                IndexedItem::Aborted { first_offset, last_offset, .. } => (first_offset, last_offset),
            };
            if self.is_wanted(first, last) {
                self.emit(Item::Indexed(item))?;
            }
        }
        let Range { start, end } = reader.padding;
        if start < end {
            self.emit(Item::Padding { position: start, bytes: end - start })?;
        }
        if reader.is_cut_short {
            self.emit(Item::Flaw { position: end, bytes: file.length - end, reason: "the entry is cut short".into() })?;
        }
        Ok(())
    }

    fn snapshot(&mut self, file: &Listed) -> Result<(), Stop<E>> {
        match files::snapshot_producers(&read_whole(&file.path)?) {
            Some(producers) => producers.into_iter().try_for_each(|producer| self.emit(Item::Producer(producer))),
            None => self.emit(Item::Flaw { position: 0, bytes: file.length, reason: "its checksum is wrong".into() }),
        }
    }

    fn epochs(&mut self, file: &Listed) -> Result<(), Stop<E>> {
        match parse_epochs(&read_whole(&file.path)?) {
            Ok(epochs) => epochs.into_iter().try_for_each(|(epoch, start)| self.emit(Item::Epoch { epoch, start })),
            Err(reason) => self.emit(Item::Flaw { position: 0, bytes: file.length, reason }),
        }
    }
}

/// The last offset that can lie before a batch, or before the end of the file.
fn before(following: Option<Offset>) -> Offset {
    Offset(following.map_or(i64::MAX, |offset| offset.0.saturating_sub(1)))
}
