//! Reads a file of batches from start to end, and finds its way back to them after damage.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use ringmill_wire::Offset;
use ringmill_wire::batch::{BatchError, BatchHeader};

use super::listing::Listed;

const WINDOW_BYTES: usize = 1 << 20;
/// Where in a batch its magic is, and where the part that its checksum covers begins.
const MAGIC_AT: usize = 16;
const COVERED_FROM: u64 = 21;

/// A stretch of the file.
pub(super) enum Piece<'a> {
    /// Its checksum is right.
    Batch { header: BatchHeader, bytes: &'a [u8] },
    /// A batch that fails its checksum, and whose length is believed because another follows it or the file ends.
    Corrupt(BatchHeader),
    /// Bytes that reach to the next sound batch, which starts at `resumes_at`, or to the end.
    Rubble { bytes: u64, reason: String, is_unfinished: bool, resumes_at: Option<Offset> },
}

/// Holds a window of the file, or one batch if that is larger and its checksum is right.
pub(super) struct SegmentReader {
    file: File,
    length: u64,
    position: u64,
    window: Vec<u8>,
    window_start: u64,
    /// The bytes that may still be checksummed in vain. Values that look like headers could make a search quadratic.
    patience: u64,
}

impl SegmentReader {
    pub(super) fn open(listed: &Listed) -> io::Result<Self> {
        let (file, length) = (File::open(&listed.path)?, listed.length);
        let patience = length.saturating_mul(8).saturating_add(64 << 20);
        Ok(Self { file, length, position: 0, window: Vec::new(), window_start: 0, patience })
    }

    /// Where the next piece starts.
    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// The offset that the next piece claims to start at.
    pub(super) fn offset_ahead(&mut self) -> io::Result<Option<Offset>> {
        Ok(self.header_at(self.position)?.ok().map(|header| header.base_offset))
    }

    pub(super) fn next(&mut self) -> io::Result<Option<Piece<'_>>> {
        let start = self.position;
        if start == self.length {
            return Ok(None);
        }
        let fault = match self.header_at(start)? {
            Ok(header) if self.is_intact(start, &header)? => {
                self.position += header.size as u64;
                return Ok(Some(Piece::Batch { header, bytes: self.read(start, header.size)? }));
            }
            Ok(header) => {
                let end = start + header.size as u64;
                if end == self.length || self.header_at(end)?.is_ok_and(|next| is_plausible(&next)) {
                    self.position = end;
                    return Ok(Some(Piece::Corrupt(header)));
                }
                None
            }
            Err(error) => Some(error),
        };
        let found = self.search(start + 1)?;
        let end = found.map_or(self.length, |(position, _)| position);
        let is_zeros = self.is_zeros(start, end)?;
        let is_unfinished = found.is_none() && (is_zeros || matches!(fault, Some(BatchError::Truncated { .. })));
        let reason = match fault {
            _ if is_zeros => "there are zeros in place of a batch".to_owned(),
            Some(error) => error.to_string(),
            None => "the batch's checksum is wrong".to_owned(),
        };
        self.position = end;
        let resumes_at = found.map(|(_, offset)| offset);
        Ok(Some(Piece::Rubble { bytes: end - start, reason, is_unfinished, resumes_at }))
    }

    /// The header of a batch that lies wholly in the file.
    fn header_at(&mut self, position: u64) -> io::Result<Result<BatchHeader, BatchError>> {
        let available = usize::try_from(self.length - position).unwrap_or(usize::MAX);
        Ok(BatchHeader::parse(self.read(position, available.min(BatchHeader::SIZE))?).and_then(|header| {
            if header.size <= available {
                Ok(header)
            } else {
                Err(BatchError::Truncated { needed: header.size, available })
            }
        }))
    }

    /// It goes by windows, as a damaged length can be any number.
    fn is_intact(&mut self, position: u64, header: &BatchHeader) -> io::Result<bool> {
        let (mut crc, size) = (0, header.size as u64);
        self.each_window(position + COVERED_FROM, position + size, |bytes| crc = crc32c::crc32c_append(crc, bytes))?;
        if crc != header.crc {
            self.patience = self.patience.saturating_sub(size.max(WINDOW_BYTES as u64 / 256));
        }
        Ok(crc == header.crc)
    }

    fn is_zeros(&mut self, from: u64, to: u64) -> io::Result<bool> {
        let mut all = true;
        self.each_window(from, to, |bytes| all = all && bytes.iter().all(|byte| *byte == 0))?;
        Ok(all)
    }

    /// The position and the offset of the first sound batch at `from` or later.
    fn search(&mut self, mut from: u64) -> io::Result<Option<(u64, Offset)>> {
        while self.patience > 0 && from + BatchHeader::SIZE as u64 <= self.length {
            self.read(from, BatchHeader::SIZE)?;
            let ahead = &self.window[(from - self.window_start) as usize..];
            let is_candidate = |bytes: &[u8]| {
                bytes[MAGIC_AT] == 2 && BatchHeader::parse(bytes).is_ok_and(|header| is_plausible(&header))
            };
            let Some(skipped) = ahead.windows(BatchHeader::SIZE).position(is_candidate) else {
                from += (ahead.len() - BatchHeader::SIZE + 1) as u64;
                continue;
            };
            from += skipped as u64;
            if let Ok(header) = self.header_at(from)?
                && self.is_intact(from, &header)?
            {
                return Ok(Some((from, header.base_offset)));
            }
            from += 1;
        }
        Ok(None)
    }

    fn each_window(&mut self, mut from: u64, to: u64, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        while from < to {
            let length = (to - from).min(WINDOW_BYTES as u64);
            visit(self.read(from, length as usize)?);
            from += length;
        }
        Ok(())
    }

    fn read(&mut self, position: u64, length: usize) -> io::Result<&[u8]> {
        let window_end = self.window_start + self.window.len() as u64;
        if position < self.window_start || position + length as u64 > window_end {
            // A little before it too, so that a batch whose checksum was just read need not be read again.
            self.window_start = position.saturating_sub(COVERED_FROM);
            let wanted = (length.max(WINDOW_BYTES) as u64 + COVERED_FROM).min(self.length - self.window_start);
            self.window.resize(wanted as usize, 0);
            self.file.read_exact_at(&mut self.window, self.window_start).inspect_err(|_| self.window.clear())?;
        }
        Ok(&self.window[(position - self.window_start) as usize..][..length])
    }
}

fn is_plausible(header: &BatchHeader) -> bool {
    header.base_offset.0 >= 0
        && header.attributes >> 8 == 0
        && header.last_offset_delta >= 0
        && (0..=i64::from(header.last_offset_delta) + 1).contains(&header.record_count.into())
}
