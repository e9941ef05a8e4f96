//! Streaming decompression into one reused window.
//!
//! Each codec's framing is read here rather than by its library, for two reasons: contexts and buffers are reused
//! from batch to batch, and a stream is accepted exactly when Kafka's own readers accept it.

mod gzip;
mod lz4;
mod snappy;
mod zstd;

use super::{BatchError, Codec};

/// The window's first size. It stays in the second-level cache between being filled and being walked.
const WINDOW_BYTES: usize = 64 << 10;
/// Buffers outlive a batch only if it made them no larger than this.
const KEPT_BYTES: usize = 2 << 20;
/// The same for memory that is reserved and mostly untouched. Below its top levels, zstd asks for 8 MiB at most.
const KEPT_RESERVATION_BYTES: usize = 16 << 20;

/// What is wrong with a compressed stream.
type Cause = &'static str;

const CUT_SHORT: Cause = "it is cut short";

/// How far decompression may go.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub batch_bytes: u64,
    pub record_bytes: usize,
}

impl Limits {
    pub const NONE: Self = Self { batch_bytes: u64::MAX, record_bytes: usize::MAX };
}

/// Contexts and a window, each made when first needed.
#[derive(Default)]
pub(super) struct Decompressor {
    window: Vec<u8>,
    gzip: Option<flate2::Decompress>,
    zstd: Option<::zstd::zstd_safe::DCtx<'static>>,
    /// Bytes decompressed, ever.
    total: u64,
}

impl Decompressor {
    /// Starts on a batch's payload. The limits apply only if it is compressed.
    #[inline]
    pub fn open<'a>(&'a mut self, codec: Codec, payload: &'a [u8], limits: Limits) -> Stream<'a> {
        let limits = if codec == Codec::None { Limits::NONE } else { limits };
        Stream { decompressor: self, codec, input: payload, reader: None, start: 0, end: 0, produced: 0, limits }
    }

    /// Goes on, without limits, where a stream over the same payload was suspended. Nothing else may have been opened
    /// in between.
    pub fn resume<'a>(&'a mut self, codec: Codec, payload: &'a [u8], bookmark: Bookmark) -> Stream<'a> {
        let Bookmark { unread, reader, start, end, produced } = bookmark;
        let input = &payload[unread.map_or(0, |unread| payload.len() - unread)..];
        Stream { decompressor: self, codec, input, reader, start, end, produced, limits: Limits::NONE }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// The memory that is held between batches, but for gzip's small, fixed context.
    pub fn held_bytes(&self) -> usize {
        self.window.capacity() + self.zstd.as_ref().map_or(0, |context| context.sizeof())
    }
}

/// Where a codec's reader stands in its framing.
enum Reader {
    Gzip(gzip::Reader),
    Snappy(snappy::Reader),
    Lz4(lz4::Reader),
    Zstd(zstd::Reader),
}

/// Where a stream stood. The default is its start.
#[derive(Default)]
pub(super) struct Bookmark {
    /// The length of the payload's rest.
    unread: Option<usize>,
    reader: Option<Reader>,
    start: usize,
    end: usize,
    produced: u64,
}

/// A batch's records, uncompressed, a window at a time. Without a codec the window is the payload itself.
pub(super) struct Stream<'a> {
    decompressor: &'a mut Decompressor,
    codec: Codec,
    input: &'a [u8],
    reader: Option<Reader>,
    start: usize,
    end: usize,
    produced: u64,
    limits: Limits,
}

impl Stream<'_> {
    /// The next bytes, which are empty only at the end.
    #[inline]
    pub fn window(&mut self) -> Result<&[u8], BatchError> {
        if self.codec == Codec::None {
            return Ok(&self.input[self.start..]);
        }
        if self.start == self.end {
            self.refill()?;
        }
        Ok(&self.decompressor.window[self.start..self.end])
    }

    /// Moves past the first `length` bytes of the window.
    #[inline]
    pub fn consume(&mut self, length: usize) {
        self.start += length;
    }

    #[inline]
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The size of the records, uncompressed, once the end is reached.
    pub fn uncompressed_size(&self) -> u64 {
        if self.codec == Codec::None { self.input.len() as u64 } else { self.produced }
    }

    /// Ends the borrow, and leaves the window and the contexts as they are for [`Decompressor::resume`].
    pub fn suspend(self) -> Bookmark {
        // Dropping it could free them. It owns nothing but the reader.
        let mut this = std::mem::ManuallyDrop::new(self);
        let (reader, unread) = (this.reader.take(), Some(this.input.len()));
        Bookmark { unread, reader, start: this.start, end: this.end, produced: this.produced }
    }

    #[inline(never)]
    fn refill(&mut self) -> Result<(), BatchError> {
        let codec = self.codec;
        let length = self.decompress().map_err(|fault| match fault {
            Fault::Undecodable(cause) => BatchError::Undecodable { codec, cause },
            Fault::OverLimit => BatchError::DecompressedTooLarge(self.limits.batch_bytes),
        })?;
        (self.start, self.end) = (0, length);
        Ok(())
    }

    fn decompress(&mut self) -> Result<usize, Fault> {
        let Decompressor { window, gzip, zstd, total } = &mut *self.decompressor;
        let input = &mut self.input;
        let reader = match &mut self.reader {
            Some(reader) => reader,
            unopened => unopened.insert(match self.codec {
                Codec::Gzip => Reader::Gzip(gzip::Reader::open(input)?),
                Codec::Snappy => Reader::Snappy(snappy::Reader::open(input)),
                Codec::Lz4 => Reader::Lz4(lz4::Reader::open(input)?),
                Codec::Zstd => Reader::Zstd(zstd::Reader::default()),
                Codec::None => return Ok(0),
            }),
        };
        grow(window, WINDOW_BYTES);
        let allowance = self.limits.batch_bytes.saturating_sub(self.produced);
        let outcome = match reader {
            Reader::Gzip(reader) => reader.read(gzip, input, &mut window[..WINDOW_BYTES]).map_err(Fault::from),
            Reader::Snappy(reader) => reader.read(input, window, allowance),
            Reader::Lz4(reader) => reader.read(input, window).map_err(Fault::from),
            Reader::Zstd(reader) => reader.read(zstd, input, &mut window[..WINDOW_BYTES]).map_err(Fault::from),
        };
        // A read that fails may have filled the window first, and that was work too.
        let worked = *outcome.as_ref().unwrap_or(&window.len()) as u64;
        *total += worked;
        self.produced += worked;
        if outcome.is_ok() && worked > allowance { Err(Fault::OverLimit) } else { outcome }
    }
}

impl Drop for Stream<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.decompressor.window.len() > KEPT_BYTES {
            self.decompressor.window = Vec::new();
        }
        // The context reserves the window that a frame asks for, but touches only as much as it decompresses.
        if self.codec == Codec::Zstd {
            let is_much_touched = self.produced > KEPT_BYTES as u64;
            self.decompressor.zstd.take_if(|context| is_much_touched || context.sizeof() > KEPT_RESERVATION_BYTES);
        }
    }
}

enum Fault {
    Undecodable(Cause),
    OverLimit,
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self::Undecodable(cause)
    }
}

/// Makes the window at least `size` bytes long. What it held is lost.
fn grow(window: &mut Vec<u8>, size: usize) {
    if window.len() < size {
        // Fresh zeros come from the allocator untouched, where `resize` would write them.
        *window = vec![0; size];
    }
}

fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8], Cause> {
    input.split_off(..length).ok_or(CUT_SHORT)
}

fn take_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Cause> {
    let (array, rest) = input.split_first_chunk().ok_or(CUT_SHORT)?;
    *input = rest;
    Ok(*array)
}
