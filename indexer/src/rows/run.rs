//! Sorted rows on disk.
//!
//! A task's runs lie one after another in a single file without a name. It costs one descriptor, and it vanishes with
//! its last reader or with the process, so a crash leaves nothing to clean up.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use super::encoding::{self, PREFIX_BYTES};

const WRITE_BYTES: usize = 256 << 10;
const READ_BYTES: usize = 16 << 10;

/// The rows that were in memory at one moment, sorted and written out.
#[derive(Clone, Debug)]
pub struct Run {
    file: Arc<File>,
    extent: Range<u64>,
    /// How many rows the task had added when this was written.
    pub(super) added: u64,
    /// The buffer that a reader needs.
    pub(super) buffer_bytes: usize,
}

impl Run {
    /// Writes after `previous`, or to a new file in `directory`.
    pub(super) fn write<'a>(
        directory: &Path,
        previous: Option<&Run>,
        rows: impl Iterator<Item = &'a [u8]>,
        added: u64,
    ) -> io::Result<Self> {
        let (file, start) = match previous {
            Some(run) => (Arc::clone(&run.file), run.extent.end),
            None => {
                std::fs::create_dir_all(directory)?;
                (Arc::new(tempfile::tempfile_in(directory)?), 0)
            }
        };
        let mut run = Self { file, extent: start..start, added, buffer_bytes: READ_BYTES };
        let mut buffer = Vec::with_capacity(WRITE_BYTES);
        for row in rows {
            let size = PREFIX_BYTES + row.len();
            if buffer.len() + size > WRITE_BYTES {
                run.append(&mut buffer)?;
            }
            buffer.extend_from_slice(&encoding::prefix(row));
            buffer.extend_from_slice(row);
            run.buffer_bytes = run.buffer_bytes.max(size);
        }
        run.append(&mut buffer)?;
        Ok(run)
    }

    fn append(&mut self, buffer: &mut Vec<u8>) -> io::Result<()> {
        self.file.write_all_at(buffer, self.extent.end)?;
        self.extent.end += buffer.len() as u64;
        buffer.clear();
        Ok(())
    }

    pub(super) fn reader(&self) -> RunReader<'_> {
        RunReader { run: self, position: self.extent.start, buffer: Vec::new(), row: 0..0 }
    }
}

/// Reads at positions of its own, so any number can share a run.
pub(super) struct RunReader<'a> {
    run: &'a Run,
    position: u64,
    buffer: Vec<u8>,
    row: Range<usize>,
}

impl RunReader<'_> {
    /// The row that `advance` last reached.
    #[inline]
    pub(super) fn row(&self) -> &[u8] {
        &self.buffer[self.row.clone()]
    }

    /// Moves to the next row, if there is one.
    #[inline]
    pub(super) fn advance(&mut self) -> io::Result<bool> {
        if self.step() {
            return Ok(true);
        }
        self.refill()?;
        if self.buffer.is_empty() {
            return Ok(false);
        }
        if self.step() { Ok(true) } else { Err(io::Error::new(io::ErrorKind::InvalidData, "a spilled row is damaged")) }
    }

    #[inline]
    fn step(&mut self) -> bool {
        let start = self.row.end + PREFIX_BYTES;
        let Some((row, _)) = encoding::split_prefixed(&self.buffer[self.row.end..]) else {
            return false;
        };
        self.row = start..start + row.len();
        true
    }

    fn refill(&mut self) -> io::Result<()> {
        let kept = self.buffer.len() - self.row.end;
        self.buffer.copy_within(self.row.end.., 0);
        self.row = 0..0;
        let wanted = (self.run.extent.end - self.position).min((self.run.buffer_bytes - kept) as u64);
        self.buffer.resize(kept + wanted as usize, 0);
        self.run.file.read_exact_at(&mut self.buffer[kept..], self.position)?;
        self.position += wanted;
        Ok(())
    }
}
