//! Checks the batches of one segment, each by itself and against those before it.

use std::collections::BTreeSet;

use ringmill_wire::batch::{BatchHeader, for_each_record, read_marker};
use ringmill_wire::transaction::Outcome;
use ringmill_wire::{LeaderEpoch, Offset, ProducerId};

use super::basis::{Basis, Writer};
use super::findings::{COPY_AFRESH, Findings, START_REPAIRS, Severity};
use super::indexes::{IndexCheck, Passing};
use crate::inspection::listing::Listed;
use crate::inspection::segment_reader::{Piece, SegmentReader};

/// Where in a segment a flaw is a torn tail.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tail {
    Nowhere,
    FromByte(u64),
    FromOffset(Offset),
    /// Where the file ends in a batch that was not finished.
    AtItsEnd,
}

pub(super) struct Rules {
    /// The offset that names the file.
    pub(super) base: Option<Offset>,
    pub(super) tail: Tail,
    /// A batch may follow a gap in the offsets if it starts below this, or if it is in a tail that may have gaps.
    pub(super) gaps_below: Offset,
    pub(super) tail_may_have_gaps: bool,
}

/// What the batches so far say, across the segments of a partition.
#[derive(Default)]
pub(super) struct Trail {
    /// The offset after the last sound batch.
    pub(super) end: Offset,
    epoch: Option<LeaderEpoch>,
    open_transactions: BTreeSet<ProducerId>,
    /// The entries of `leader-epoch-checkpoint`.
    pub(super) epochs: Vec<(LeaderEpoch, Offset)>,
    /// The first batch that disagrees with those: its offset, its epoch, and theirs.
    pub(super) epoch_mismatch: Option<(Offset, LeaderEpoch, LeaderEpoch)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Sound,
    Torn,
    Damaged,
}

pub(super) struct SegmentCheck<'a, 'w> {
    pub(super) file: &'a Listed,
    pub(super) rules: Rules,
    pub(super) basis: &'a Basis,
    pub(super) trail: &'a mut Trail,
    pub(super) indexes: &'a mut [IndexCheck],
    pub(super) findings: &'a mut Findings<'w>,
}

struct Flaw {
    problem: String,
    /// Whether a start that checks this part of the log would notice it.
    is_noticed: bool,
    is_unfinished: bool,
}

impl SegmentCheck<'_, '_> {
    pub(super) fn run(mut self) -> Verdict {
        let path = &self.file.path;
        self.findings.totals.segments += 1;
        self.trail.end = self.rules.base.unwrap_or_default();
        let Some(mut reader) = self.findings.read(path, SegmentReader::open(self.file)) else {
            self.findings.witness.advanced(self.file.length);
            return Verdict::Damaged;
        };
        let (mut verdict, mut is_after_flaw, mut told) = (Verdict::Sound, false, 0);
        while verdict != Verdict::Torn {
            let (position, due) = (reader.position(), self.trail.end);
            if position - told > 1 << 20 {
                self.findings.witness.advanced(position - told);
                told = position;
            }
            let flaw = match reader.next() {
                Ok(None) => break,
                Ok(Some(piece)) => self.judge(position, piece, is_after_flaw),
                Err(error) => {
                    self.findings.unreadable(path, Some(position), &error);
                    verdict = Verdict::Damaged;
                    break;
                }
            };
            is_after_flaw = flaw.is_some();
            let Some(Flaw { problem, is_noticed, is_unfinished }) = flaw else { continue };
            if is_noticed && (self.is_in_tail(position, due) || (self.rules.tail == Tail::AtItsEnd && is_unfinished)) {
                let problem =
                    format!("a torn tail of {} bytes, from offset {due}: {problem}", self.file.length - position);
                self.findings.add(Severity::Repairable, path, Some(position), problem, START_REPAIRS);
                self.trail.end = due;
                if verdict == Verdict::Damaged {
                    break;
                }
                verdict = Verdict::Torn;
            } else {
                let cure = if is_noticed { self.basis.segment_cure() } else { COPY_AFRESH };
                self.findings.add(Severity::Damage, path, Some(position), problem, cure);
                verdict = Verdict::Damaged;
            }
        }
        self.findings.totals.bytes += reader.position();
        self.findings.witness.advanced(self.file.length - told);
        verdict
    }

    fn is_in_tail(&self, position: u64, due: Offset) -> bool {
        match self.rules.tail {
            Tail::FromByte(synced) => position >= synced,
            Tail::FromOffset(synced) => due >= synced,
            Tail::Nowhere | Tail::AtItsEnd => false,
        }
    }

    /// After a flaw, nothing says which offset and epoch are due.
    fn judge(&mut self, position: u64, piece: Piece<'_>, is_after_flaw: bool) -> Option<Flaw> {
        let (header, bytes) = match piece {
            Piece::Batch { header, bytes } => (header, bytes),
            Piece::Corrupt(header) => {
                let problem = format!("the checksum of the batch at offset {} is wrong", header.base_offset);
                return Some(Flaw { problem, is_noticed: true, is_unfinished: false });
            }
            Piece::Rubble { bytes, reason, is_unfinished, resumes_at } => {
                let problem = match resumes_at {
                    Some(offset) => format!("{reason}. The next sound batch is {bytes} bytes on, at offset {offset}"),
                    None => reason,
                };
                return Some(Flaw { problem, is_noticed: true, is_unfinished });
            }
        };
        let misplaced = self.misplacement(position, &header, is_after_flaw);
        self.trail.end = Offset(header.last_offset().0.saturating_add(1));
        self.trail.epoch = Some(header.leader_epoch);
        if let Some(problem) = misplaced {
            // Kafka's recovery looks at lengths and checksums alone.
            return Some(Flaw { problem, is_noticed: self.basis.writer == Writer::Ringmill, is_unfinished: false });
        }
        self.findings.totals.batches += 1;
        self.follow(position, header, bytes);
        let problem = self.malformation(&header, bytes)?;
        Some(Flaw {
            problem: format!("at offset {}, {problem}", header.base_offset),
            is_noticed: false,
            is_unfinished: false,
        })
    }

    /// The checksum leaves out a batch's offset and its leader epoch.
    fn misplacement(&self, position: u64, header: &BatchHeader, is_after_flaw: bool) -> Option<String> {
        let (offset, due, epoch) = (header.base_offset, self.trail.end, header.leader_epoch);
        let span = i128::from(offset.0) + i128::from(header.last_offset_delta);
        let is_outside = |base: Offset| offset < base || span - i128::from(base.0) > i32::MAX.into();
        let may_follow_gap =
            offset < self.rules.gaps_below || (self.rules.tail_may_have_gaps && self.is_in_tail(position, due));
        if header.last_offset_delta < 0 || offset.0 < 0 || self.rules.base.is_some_and(is_outside) {
            Some(format!("a batch with offsets {offset} to {span} does not belong in a segment of this name"))
        } else if is_after_flaw {
            None
        } else if offset < due || (offset > due && !may_follow_gap) {
            Some(format!("offset {due} is due, and the batch has {offset}"))
        } else {
            let earlier = self.trail.epoch.filter(|earlier| epoch < *earlier)?;
            Some(format!("the leader epoch falls from {earlier} to {epoch} at offset {offset}"))
        }
    }

    fn malformation(&mut self, header: &BatchHeader, bytes: &[u8]) -> Option<String> {
        let (mut previous, mut stray, mut count) = (None, None, 0);
        let walked = for_each_record(bytes, |record| {
            let is_inside = (header.base_offset..=header.last_offset()).contains(&record.offset);
            if !is_inside || previous >= Some(record.offset) {
                stray.get_or_insert(record.offset);
            }
            (previous, count) = (Some(record.offset), count + 1);
        });
        self.findings.totals.records += count;
        match (walked, stray) {
            (Err(error), _) => Some(error.to_string()),
            (_, Some(offset)) => Some(format!("a record has offset {offset}, which is out of order in its batch")),
            _ if header.record_count < 0 => Some(format!("the batch counts {} records", header.record_count)),
            _ => None,
        }
    }

    /// Holds the side files against a batch that is in its place.
    fn follow(&mut self, position: u64, header: BatchHeader, bytes: &[u8]) {
        let Trail { open_transactions, epochs, epoch_mismatch, .. } = self.trail;
        let is_abort = read_marker(bytes).is_some_and(|marker| marker.outcome == Outcome::Abort);
        let mut aborts_records = false;
        if header.is_control() {
            aborts_records = open_transactions.remove(&header.producer_id) && is_abort;
        } else if header.is_transactional() && header.record_count > 0 {
            open_transactions.insert(header.producer_id);
        }
        let may_abort = is_abort || (header.is_control() && header.record_count == 0);
        let passing = Passing { position, header, may_abort, aborts_records };
        self.indexes.iter_mut().for_each(|index| index.pass(&passing));

        let begun = &epochs[..epochs.partition_point(|(_, start)| *start <= header.base_offset)];
        if let Some((listed, _)) = begun.last()
            && header.leader_epoch != *listed
            && header.leader_epoch != LeaderEpoch::NONE
        {
            epoch_mismatch.get_or_insert((header.base_offset, header.leader_epoch, *listed));
        }
    }
}
