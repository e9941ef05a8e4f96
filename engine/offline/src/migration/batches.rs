//! Reads a file of batches that Kafka wrote, from its start.

use std::path::Path;

use ringmill_rt::{BytePosition, Disk, File, OpenMode};
use ringmill_wire::Offset;
use ringmill_wire::batch::{BatchHeader, StoredBatch, verify_crc};

use super::error::{MigrationError, failed};

const CHUNK_BYTES: usize = 1 << 20;
/// Every format starts with an offset and a length, and has its magic here.
const LENGTH_END: usize = 12;
const MAGIC_AT: usize = 16;
const SMALLEST_OLD_MESSAGE_BYTES: usize = 26;

pub(super) enum Next<'a> {
    Batch(StoredBatch<'a>),
    End,
    /// A message with magic 0 or 1.
    OldFormat,
    Flaw(String),
}

pub(super) struct BatchFile<'a> {
    disk: &'a Disk,
    path: &'a Path,
    file: File,
    pub(super) length: u64,
    /// Where the next batch starts.
    pub(super) position: u64,
    chunk: Vec<u8>,
    chunk_start: u64,
}

impl<'a> BatchFile<'a> {
    pub(super) fn open(disk: &'a Disk, path: &'a Path) -> Result<Self, MigrationError> {
        let file = disk.open(path, OpenMode::Read).map_err(failed("open", path))?;
        let length = disk.length(&file).map_err(failed("measure", path))?;
        Ok(Self { disk, path, file, length, position: 0, chunk: Vec::new(), chunk_start: 0 })
    }

    pub(super) fn next(&mut self) -> Result<Next<'_>, MigrationError> {
        let (position, remaining) = (self.position, (self.length - self.position) as usize);
        let flaw = |what: &str| Ok(Next::Flaw(format!("at byte {position}, {what}")));
        let front = self.bytes(position, remaining.min(BatchHeader::SIZE))?;
        let header = match BatchHeader::parse(front) {
            Ok(header) => header,
            Err(_) if remaining == 0 => return Ok(Next::End),
            Err(_) if is_old_message(front, remaining) => return Ok(Next::OldFormat),
            Err(error) => return flaw(&error.to_string()),
        };
        if header.size > remaining {
            return flaw("the batch is cut off");
        }
        if !verify_crc(self.bytes(position, header.size)?) {
            return flaw("the batch's checksum is wrong");
        }
        self.position += header.size as u64;
        Ok(Next::Batch(StoredBatch { header, bytes: self.bytes(position, header.size)? }))
    }

    /// After a flaw: whether a sound batch follows the flawed one, as none follows a write that was cut short.
    pub(super) fn goes_on(mut self) -> Result<bool, MigrationError> {
        let remaining = (self.length - self.position) as usize;
        let size = claimed_size(self.bytes(self.position, remaining.min(LENGTH_END))?);
        let Some(size) = size.filter(|size| *size < remaining) else { return Ok(false) };
        self.position += size as u64;
        Ok(matches!(self.next()?, Next::Batch(_)))
    }

    fn bytes(&mut self, position: u64, length: usize) -> Result<&[u8], MigrationError> {
        if position + length as u64 > self.chunk_start + self.chunk.len() as u64 {
            let wanted = length.max(CHUNK_BYTES).min((self.length - position) as usize);
            let read = self.disk.read_exact(&self.file, BytePosition(position), wanted);
            (self.chunk, self.chunk_start) = (read.map_err(failed("read", self.path))?, position);
        }
        Ok(&self.chunk[(position - self.chunk_start) as usize..][..length])
    }
}

fn claimed_size(front: &[u8]) -> Option<usize> {
    let length = i32::from_be_bytes(*front.get(..LENGTH_END)?.last_chunk()?);
    usize::try_from(length).ok().map(|length| LENGTH_END + length)
}

fn is_old_message(front: &[u8], remaining: usize) -> bool {
    let fits = claimed_size(front).is_some_and(|size| (SMALLEST_OLD_MESSAGE_BYTES..=remaining).contains(&size));
    fits && matches!(front.get(MAGIC_AT), Some(0 | 1))
}

/// Splits a name like `00000000000000000042.log` into its offset and the rest.
pub(super) fn named_offset(name: &str) -> Option<(Offset, &str)> {
    let (digits, rest) = name.split_at_checked(20)?;
    let offset = digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
    Some((Offset(offset), rest))
}
