//! Checks a partition's files against each other, and against what is known to have been synced.

use ringmill_log::files::{self, FileKind, SyncedLog};
use ringmill_wire::Offset;

use super::basis::{Basis, Synced, Writer};
use super::findings::{Findings, MOVE_AWAY, Severity};
use super::indexes::IndexCheck;
use super::segment::{Rules, SegmentCheck, Tail, Trail, Verdict};
use crate::inspection::listing::{Listed, Listing};
use crate::inspection::side_files::{parse_epochs, read_whole};

const REBUILD_EPOCHS: &str = "stop the node, delete the file, and start it";

pub(super) struct PartitionCheck<'a, 'w> {
    listing: &'a Listing,
    basis: &'a Basis,
    findings: &'a mut Findings<'w>,
    trail: Trail,
    /// The largest offset that names a file. The active segment is never compacted, so any gap lies below this.
    last_named_offset: Offset,
}

impl<'a, 'w> PartitionCheck<'a, 'w> {
    pub(super) fn new(listing: &'a Listing, basis: &'a Basis, findings: &'a mut Findings<'w>) -> Self {
        let last_named_offset = listing.numbered.keys().map(|(_, offset)| *offset).max().unwrap_or_default();
        Self { listing, basis, findings, trail: Trail::default(), last_named_offset }
    }

    pub(super) fn everything(mut self) {
        self.findings.totals.partitions += 1;
        self.names();
        self.topic_id();
        self.read_epochs();
        match self.basis.point() {
            Some(point) => self.lost_from_point(point),
            None => self.lost_beside_indexes(),
        }
        if self.segments() {
            self.compare_epochs();
        }
        for (offset, file) in self.listing.all(FileKind::Snapshot) {
            self.snapshot(offset, file);
        }
    }

    fn names(&mut self) {
        for (name, file) in &self.listing.others {
            if name.ends_with(".log.swap") {
                let problem = "Kafka had not finished putting this compacted segment in place, and it is not checked";
                self.findings.repairable(&file.path, problem);
            } else if [".log", ".index", ".timeindex", ".txnindex"].iter().any(|ending| name.ends_with(ending)) {
                let severity = if self.basis.writer == Writer::Kafka { Severity::Damage } else { Severity::Note };
                self.findings.add(severity, &file.path, None, "its name is not an offset of 20 digits", MOVE_AWAY);
            }
        }
    }

    fn topic_id(&mut self) {
        if let Some(Listed { path, .. }) = self.listing.others.get(files::PARTITION_METADATA)
            && let Some(bytes) = self.findings.read(path, read_whole(path))
            && files::topic_id(&bytes).is_none()
        {
            self.findings.damage(path, "it names no topic id", "if the directory is this topic's, delete the file");
        }
    }

    pub(super) fn read_epochs(&mut self) {
        let Some(Listed { path, .. }) = self.listing.others.get(files::LEADER_EPOCH_CHECKPOINT) else { return };
        match self.findings.read(path, read_whole(path)).map(|bytes| parse_epochs(&bytes)) {
            Some(Ok(epochs)) if epochs.is_sorted_by(|one, next| one.0 < next.0 && one.1 <= next.1) => {
                self.trail.epochs = epochs;
            }
            Some(Ok(_)) => self.findings.damage(path, "its epochs or their offsets fall", REBUILD_EPOCHS),
            Some(Err(reason)) => self.findings.damage(path, reason, REBUILD_EPOCHS),
            None => {}
        }
    }

    fn compare_epochs(&mut self) {
        let Some((offset, found, listed)) = self.trail.epoch_mismatch else { return };
        let path = self.listing.dir.join(files::LEADER_EPOCH_CHECKPOINT);
        let problem = format!("it puts offset {offset} in leader epoch {listed}, and the batch has {found}");
        if self.basis.stopped_cleanly {
            self.findings.damage(&path, problem, REBUILD_EPOCHS);
        } else {
            self.findings.add(Severity::Note, &path, None, problem, "none: the file may lag until a clean stop");
        }
    }

    pub(super) fn snapshot(&mut self, offset: Offset, file: &Listed) {
        let Some(bytes) = self.findings.read(&file.path, read_whole(&file.path)) else { return };
        if files::snapshot_producers(&bytes).is_some() {
            return;
        }
        // Kafka syncs a snapshot after it has given it its name.
        if self.basis.writer == Writer::Kafka && matches!(self.basis.synced, Synced::Below(synced) if offset > synced) {
            self.findings.repairable(&file.path, "its checksum is wrong");
        } else {
            let cure = "stop the node, and delete the file. No record is lost";
            self.findings.damage(&file.path, "its checksum is wrong", cure);
        }
    }

    fn lost_from_point(&mut self, point: &SyncedLog) {
        for segment in point.segments.iter().filter(|one| self.listing.get(FileKind::Log, one.base).is_none()) {
            let path = FileKind::Log.path(&self.listing.dir, segment.base);
            let problem = format!("it is missing, and {} bytes were synced", segment.bytes);
            self.findings.damage(&path, problem, self.basis.segment_cure());
        }
    }

    /// Where offsets may have gaps, only the index that it leaves behind tells of a lost segment.
    fn lost_beside_indexes(&mut self) {
        let listing = self.listing;
        let first = listing.all(FileKind::Log).next().map_or(Offset(0), |(base, _)| base);
        let is_swapping = listing.others.keys().any(|name| name.ends_with(".swap"));
        for (base, index) in listing.all(FileKind::TimeIndex).filter(|(base, _)| *base >= first && !is_swapping) {
            let is_synced = !matches!(self.basis.synced, Synced::Below(synced) if base >= synced);
            if index.length > 0 && is_synced && listing.get(FileKind::Log, base).is_none() {
                let path = FileKind::Log.path(&listing.dir, base);
                self.findings.damage(&path, "it is missing, and its index is not", self.basis.segment_cure());
            }
        }
    }

    /// Whether no segment is damaged.
    fn segments(&mut self) -> bool {
        let (listing, basis) = (self.listing, self.basis);
        let start = listing.start();
        let (mut previous, mut is_sound) = (None, true);
        for (base, file) in listing.all(FileKind::Log) {
            let is_in_point = |point: &SyncedLog| point.segments.binary_search_by_key(&base, |one| one.base).is_ok();
            // What retention, compaction or a roll had not finished with.
            let is_leftover = match basis.point() {
                Some(point) if is_in_point(point) => false,
                Some(point) => file.length == 0 || point.absorbs(base) || base < start.min(point.segments[0].base),
                None => listing.next_base(base).is_some_and(|next| next <= start),
            };
            let is_vouched_for = basis.point().is_some_and(is_in_point);
            if is_leftover || !(is_vouched_for || self.follows(base, file, previous)) {
                self.findings.witness.advanced(file.length);
                continue;
            }
            let verdict = self.segment(base, file);
            is_sound &= verdict != Verdict::Damaged;
            previous = Some(verdict);
        }
        if let Some(reached) = basis.reached.filter(|reached| is_sound && self.trail.end < *reached) {
            let problem = format!("the log ends at offset {}, and had been synced up to {reached}", self.trail.end);
            self.findings.damage(&listing.dir, problem, basis.segment_cure());
        }
        is_sound
    }

    /// Whether a segment that no recovery point names is part of the log. `previous` is the verdict on the one before.
    fn follows(&mut self, base: Offset, file: &Listed, previous: Option<Verdict>) -> bool {
        let (basis, end) = (self.basis, self.trail.end);
        if basis.point().and_then(|point| point.segments.last()).is_some_and(|active| base < active.end) {
            self.findings.damage(&file.path, "it is no segment of this log", MOVE_AWAY);
            return false;
        }
        let Some(previous) = previous.filter(|verdict| *verdict != Verdict::Damaged) else { return true };
        let is_cut = match (basis.writer, &basis.synced) {
            (Writer::Ringmill, Synced::Point(_) | Synced::Below(_)) => base != end,
            _ => previous == Verdict::Torn,
        };
        if is_cut && file.length > 0 {
            let problem = format!("its {} bytes lie beyond a torn tail at offset {end}", file.length);
            self.findings.repairable(&file.path, problem);
        } else if !is_cut && (base < end || (base > end && basis.writer == Writer::Ringmill)) {
            let problem = format!("the segment before it ends at offset {end}");
            self.findings.damage(&file.path, problem, basis.segment_cure());
        }
        !is_cut
    }

    /// One segment, with its indexes.
    pub(super) fn segment(&mut self, base: Offset, file: &Listed) -> Verdict {
        if let Some(point) = self.basis.point() {
            return self.segment_under_point(point, base, file);
        }
        let next = self.listing.next_base(base);
        let tail = match self.basis.synced {
            Synced::Below(synced) if next.is_none_or(|next| next > synced) => Tail::FromOffset(synced),
            Synced::Unknown if next.is_none() => Tail::AtItsEnd,
            _ => Tail::Nowhere,
        };
        let is_ringmills = self.basis.writer == Writer::Ringmill;
        let gaps_below = if is_ringmills { self.last_named_offset } else { Offset(i64::MAX) };
        // With no recovery point, Ringmill believes no index. A segment that was copied alone has none.
        let is_alone = self.listing.numbered.keys().all(|(kind, _)| *kind == FileKind::Log);
        let mut indexes = if is_ringmills || is_alone {
            Vec::new()
        } else {
            IndexCheck::of_unlisted(self.listing, base, self.findings)
        };
        let verdict =
            self.scan(file, Rules { base: Some(base), tail, gaps_below, tail_may_have_gaps: false }, &mut indexes);
        if verdict != Verdict::Damaged {
            let is_rebuilt = verdict == Verdict::Torn || matches!(tail, Tail::FromOffset(_));
            if next.is_some() && !is_rebuilt {
                indexes.iter_mut().for_each(IndexCheck::expect_closed);
            }
            indexes.into_iter().for_each(|index| index.finish(is_rebuilt, self.findings));
        }
        verdict
    }

    fn segment_under_point(&mut self, point: &SyncedLog, base: Offset, file: &Listed) -> Verdict {
        let tail_may_have_gaps = point.tail_may_have_gaps;
        let mut rules = Rules { base: Some(base), tail: Tail::FromByte(0), gaps_below: base, tail_may_have_gaps };
        let Ok(place) = point.segments.binary_search_by_key(&base, |segment| segment.base) else {
            return self.scan(file, rules, &mut []);
        };
        let (synced, is_active) = (&point.segments[place], place + 1 == point.segments.len());
        rules.tail = if is_active { Tail::FromByte(synced.bytes) } else { Tail::Nowhere };
        rules.gaps_below = if synced.has_gaps { synced.end } else { base };
        let mut indexes = IndexCheck::of_synced(self.listing, synced, is_active, self.findings);
        let verdict = self.scan(file, rules, &mut indexes);

        let end = self.trail.end;
        let problem = if file.length < synced.bytes || (file.length > synced.bytes && !is_active) {
            format!("it has {} bytes, and {} were synced", file.length, synced.bytes)
        } else if verdict == Verdict::Damaged {
            return verdict;
        } else if end < synced.end || (end > synced.end && file.length == synced.bytes) {
            format!("it ends at offset {end}, and was synced up to {}", synced.end)
        } else {
            indexes.into_iter().for_each(|index| index.finish(false, self.findings));
            return verdict;
        };
        self.findings.damage(&file.path, problem, self.basis.segment_cure());
        Verdict::Damaged
    }

    pub(super) fn scan(&mut self, file: &Listed, rules: Rules, indexes: &mut [IndexCheck]) -> Verdict {
        SegmentCheck { file, rules, basis: self.basis, trail: &mut self.trail, indexes, findings: self.findings }.run()
    }
}
