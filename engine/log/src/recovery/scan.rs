//! Reads a segment's batches in order, checking each.

use std::path::Path;

use ringmill_rt::{BytePosition, Disk, File};
use ringmill_wire::batch::{BatchHeader, MarkerRecord, read_marker, verify_crc};
use ringmill_wire::{LeaderEpoch, Offset};

use crate::LogError;
use crate::error::IoContext;
use crate::segment::Summary;

const CHUNK_BYTES: usize = 1024 * 1024;

/// What lies at the end of the batches read so far.
pub(crate) enum Next {
    Batch(BatchHeader),
    End,
    Invalid(String),
}

pub(crate) struct Scan<'a> {
    disk: &'a Disk,
    path: &'a Path,
    file: &'a File,
    limit: BytePosition,
    gaps_below: Offset,
    chunk_bytes: usize,
    chunk: Vec<u8>,
    chunk_start: BytePosition,
}

impl<'a> Scan<'a> {
    /// A batch may follow a gap in the offsets only if it ends below `gaps_below`.
    pub(crate) fn new(disk: &'a Disk, path: &'a Path, file: &'a File, limit: BytePosition, gaps_below: Offset) -> Self {
        let (chunk, chunk_start) = (Vec::new(), BytePosition(0));
        Self { disk, path, file, limit, gaps_below, chunk_bytes: CHUNK_BYTES, chunk, chunk_start }
    }

    /// For a scan that will stop long before the limit.
    pub(crate) fn reading_ahead(self, bytes: usize) -> Self {
        Self { chunk_bytes: bytes.min(CHUNK_BYTES), ..self }
    }

    /// The batch that follows those in `so_far`, the last of which has `epoch`. A batch's CRC leaves out its offset,
    /// length and leader epoch, so those are checked against their neighbours.
    pub(crate) fn next(&mut self, so_far: &Summary, epoch: LeaderEpoch) -> Result<Next, LogError> {
        let position = so_far.size;
        let invalid = |reason: &str| Ok(Next::Invalid(format!("at byte {position}, {reason}")));
        let remaining = self.limit - position;
        if remaining == 0 {
            return Ok(Next::End);
        }
        let header = match BatchHeader::parse(self.bytes(position, remaining.min(BatchHeader::SIZE))?) {
            Ok(header) => header,
            Err(error) => return invalid(&error.to_string()),
        };
        let is_in_gap_zone = |offset| (so_far.end..self.gaps_below).contains(&offset);
        let follows_a_gap = is_in_gap_zone(header.base_offset) && is_in_gap_zone(header.last_offset());
        if header.base_offset != so_far.end && !follows_a_gap {
            return invalid(&format!("offset {} is due, and the batch has {}", so_far.end, header.base_offset));
        }
        if header.size > remaining {
            return invalid("the batch is cut off");
        }
        if !verify_crc(self.bytes(position, header.size)?) {
            return invalid("the batch's checksum is wrong");
        }
        if header.last_offset_delta < 0 || !fits_an_index(so_far.base, &header, position) {
            return invalid("the batch does not fit the segment");
        }
        if header.leader_epoch < epoch {
            return invalid(&format!("the leader epoch falls to {}", header.leader_epoch));
        }
        Ok(Next::Batch(header))
    }

    /// The marker in the batch that was just found at `position`, if it has one.
    pub(crate) fn marker(
        &mut self,
        position: BytePosition,
        header: &BatchHeader,
    ) -> Result<Option<MarkerRecord>, LogError> {
        Ok(if header.is_control() { read_marker(self.bytes(position, header.size)?) } else { None })
    }

    pub(crate) fn bytes(&mut self, position: BytePosition, length: usize) -> Result<&[u8], LogError> {
        if position < self.chunk_start || position + length > self.chunk_start + self.chunk.len() {
            let wanted = length.max(self.chunk_bytes).min(self.limit - position);
            self.chunk = self.disk.read_exact(self.file, position, wanted).during("read", self.path)?;
            self.chunk_start = position;
        }
        Ok(&self.chunk[position - self.chunk_start..][..length])
    }
}

fn fits_an_index(base: Offset, header: &BatchHeader, position: BytePosition) -> bool {
    header.last_offset() - base <= i32::MAX.into() && position.0 <= i32::MAX as u64
}
