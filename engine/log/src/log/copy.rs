//! Appends batches that another log has stamped, as they are.

use bytes::Bytes;
use ringmill_rt::Lane;
use ringmill_wire::batch::{BatchError, BatchHeader, read_marker, verify_crc};
use ringmill_wire::{LeaderEpoch, Offset};
use smallvec::SmallVec;

use super::append::Write;
use super::{Log, State};
use crate::{CopyError, LogError};

/// Whether a gap in the offsets may be written. A batch's checksum leaves out its offset, so recovery takes a gap past
/// the recovery point for damage, unless the point says that there may be one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gaps {
    Refused,
    /// The next recovery point will say so.
    Announced,
    Allowed,
}

/// Whole batches that can follow a log's end.
struct Checked {
    headers: SmallVec<[BatchHeader; 8]>,
    has_gap: bool,
}

/// What a batch must follow.
#[derive(Clone, Copy)]
struct Tail {
    end: Offset,
    epoch: LeaderEpoch,
}

fn check_place(header: &BatchHeader, tail: Tail, max_epoch: LeaderEpoch) -> Result<(), String> {
    let (base, epoch) = (header.base_offset, header.leader_epoch);
    if base < tail.end {
        return Err(format!("the batch at offset {base} follows one that ends at {}", tail.end));
    }
    // No segment spans more, and compaction keeps the last batch of each.
    let span = (base - tail.end).saturating_add(header.last_offset_delta.into());
    if header.last_offset_delta < 0 || span > i32::MAX.into() {
        return Err(format!("the batch at offset {base} cannot be the next after {}", tail.end));
    }
    if !(tail.epoch..=max_epoch).contains(&epoch) {
        let due = format!("{} to {max_epoch}", tail.epoch);
        return Err(format!("the batch at offset {base} has leader epoch {epoch}, and {due} are due"));
    }
    Ok(())
}

impl State {
    fn tail(&self) -> Tail {
        Tail { end: self.end(), epoch: self.epochs.before(self.end()).unwrap_or(LeaderEpoch(0)) }
    }

    /// Takes in as many of `headers` as are sure to fit the active segment. Their batches start `bytes`.
    fn stage_copies(&mut self, headers: &[BatchHeader], mut bytes: &[u8], now_ms: i64) -> Write {
        let mut write = self.begin_write();
        for header in headers {
            if !self.has_room(&write, header, now_ms) {
                break;
            }
            self.epochs.record(header.leader_epoch, write.end);
            self.assign(&mut write, header, header.is_control().then(|| read_marker(bytes)).flatten(), now_ms);
            if header.is_transactional() {
                self.permits.void(header.producer_id);
            }
            bytes = &bytes[header.size..];
        }
        write
    }
}

impl Log {
    /// Appends the batches in `batches`, which come from another log, with their offsets and epochs as they are. It
    /// returns once they are in the page cache. A last batch that is cut off is left out.
    ///
    /// Offsets must rise, and may have the gaps that compaction leaves. So `batches` must have been read from this
    /// log's present end: wait for one copy, truncation or restart before starting the next, or [`Log::begin_epoch`].
    /// Epochs must not fall, nor pass `max_epoch`. If any batch is refused, none is appended.
    pub async fn append_copied(&self, mut batches: Bytes, max_epoch: LeaderEpoch) -> Result<(), CopyError> {
        let (_turn, headers) = loop {
            let turn = self.0.appending.acquire().await;
            self.health()?;
            let checked = self.check_copies(&batches, max_epoch).await?;
            if !checked.has_gap || self.0.state.borrow().gaps == Gaps::Allowed {
                break (turn, checked.headers);
            }
            drop(turn);
            Box::pin(self.allow_gaps()).await?;
        };
        let mut unwritten = &headers[..];
        while !unwritten.is_empty() {
            unwritten = &unwritten[self.copy_to_one_segment(unwritten, &mut batches, max_epoch).await?..];
        }
        self.count_producers();
        self.start_upkeep_if_due();
        Ok(())
    }

    async fn check_copies(&self, mut rest: &[u8], max_epoch: LeaderEpoch) -> Result<Checked, CopyError> {
        let mut checked = Checked { headers: SmallVec::new(), has_gap: false };
        let mut tail = self.0.state.borrow().tail();
        loop {
            let header = match BatchHeader::parse(rest) {
                Ok(header) if header.size <= rest.len() => header,
                Ok(_) | Err(BatchError::Truncated { .. }) => return Ok(checked),
                Err(error) => return Err(CopyError::Invalid(format!("at offset {}, {error}", tail.end))),
            };
            if !verify_crc(rest) {
                return Err(CopyError::Invalid(format!("at offset {}, the batch's checksum is wrong", tail.end)));
            }
            if header.is_control() && header.record_count > 0 && read_marker(rest).is_none() {
                return Err(CopyError::Invalid(format!("at offset {}, the control batch is no marker", tail.end)));
            }
            if checked.headers.is_empty() && (Offset(0)..tail.end).contains(&header.base_offset) {
                return Err(CopyError::StartsBelowEnd(header.base_offset));
            }
            check_place(&header, tail, max_epoch).map_err(CopyError::Invalid)?;
            checked.has_gap |= header.base_offset > tail.end;
            checked.headers.push(header);
            tail = Tail { end: header.last_offset() + 1, epoch: header.leader_epoch };
            rest = &rest[header.size..];
            if !rest.is_empty() {
                self.rt().yield_if_needed().await;
            }
        }
    }

    async fn allow_gaps(&self) -> Result<(), LogError> {
        {
            let state = &mut *self.0.state.borrow_mut();
            state.gaps = Gaps::Announced;
            state.upkeep.note_change();
        }
        self.checkpoint().await?;
        let state = &mut *self.0.state.borrow_mut();
        if state.gaps == Gaps::Announced {
            state.gaps = Gaps::Allowed;
        }
        Ok(())
    }

    /// Writes the first batches off the front of `bytes`, and returns how many; or rolls, if none fits.
    async fn copy_to_one_segment(
        &self,
        headers: &[BatchHeader],
        bytes: &mut Bytes,
        max_epoch: LeaderEpoch,
    ) -> Result<usize, CopyError> {
        self.health()?;
        let (id, summary) = self.0.state.borrow().active_segment();
        let file = self.segment_file(id, summary.base, Lane::Files).await?;

        let latest = self.0.state.borrow().epochs.latest();
        if latest > max_epoch {
            return Err(CopyError::Invalid(format!("they are of leader epoch {max_epoch}, and {latest} has begun")));
        }
        let now_ms = self.rt().unix_ms();
        let mut write = self.0.state.borrow_mut().stage_copies(headers, bytes, now_ms);
        if write.headers.is_empty() {
            drop(file);
            Box::pin(self.roll()).await?;
        } else {
            write.buffers.push(bytes.split_to(write.headers.iter().map(|header| header.size).sum()));
            self.write(&file, summary.base, summary.size, &mut write, now_ms).await?;
        }
        Ok(write.headers.len())
    }
}
