//! Streaming compression of a batch's records, in the framing that every client reads.

use std::io::{self, Write};

use bytes::{BufMut, BytesMut};
use flate2::write::GzEncoder;

use super::codec::XERIAL_HEADER;
use super::{BatchHeader, Codec, CompressionLevels};

/// The block size of Java's producer.
pub(super) const SNAPPY_BLOCK_BYTES: usize = 32 << 10;

/// A batch being written, which refuses to grow past a limit with [`io::ErrorKind::FileTooLarge`].
pub(super) struct Output {
    batch: BytesMut,
    max_bytes: usize,
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.batch.len() + bytes.len() > self.max_bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.batch.put_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Takes records, and gives a batch with a blank header. Write to it in large pieces: each may become a block.
pub(super) enum Compressor {
    None(Output),
    Gzip(GzEncoder<Output>),
    Snappy { output: Output, encoder: Box<snap::raw::Encoder>, block: Vec<u8> },
    Lz4(lz4::Encoder<Output>),
    Zstd(zstd::Encoder<'static, Output>),
}

impl Compressor {
    /// `size` is that of the records, if it is known exactly. It lets zstd set up a context no larger than the job.
    pub fn new(codec: Codec, levels: CompressionLevels, size: Option<u64>, max_bytes: usize) -> io::Result<Self> {
        let expected = size.unwrap_or(0) as usize / if codec == Codec::None { 1 } else { 2 };
        let mut batch = BytesMut::with_capacity(BatchHeader::SIZE + expected.min(max_bytes));
        batch.put_bytes(0, BatchHeader::SIZE);
        let mut output = Output { batch, max_bytes: max_bytes.min(i32::MAX as usize) };
        Ok(match codec {
            Codec::None => Self::None(output),
            Codec::Gzip => {
                let level = u32::try_from(levels.gzip).map(|level| flate2::Compression::new(level.clamp(1, 9)));
                Self::Gzip(GzEncoder::new(output, level.unwrap_or_default()))
            }
            Codec::Snappy => {
                output.write_all(XERIAL_HEADER)?;
                Self::Snappy { output, encoder: Box::new(snap::raw::Encoder::new()), block: Vec::new() }
            }
            Codec::Lz4 => {
                let is_fast = levels.lz4 == CompressionLevels::default().lz4;
                let encoder = lz4::EncoderBuilder::new()
                    .level(if is_fast { 0 } else { levels.lz4.clamp(1, 17) as u32 })
                    .block_size(lz4::BlockSize::Max64KB)
                    .block_mode(lz4::BlockMode::Independent)
                    .block_checksum(lz4::liblz4::BlockChecksum::NoBlockChecksum)
                    .checksum(lz4::ContentChecksum::NoChecksum)
                    .build(output)?;
                Self::Lz4(encoder)
            }
            Codec::Zstd => {
                let mut encoder = zstd::Encoder::new(output, levels.zstd)?;
                encoder.set_pledged_src_size(size)?;
                Self::Zstd(encoder)
            }
        })
    }

    pub fn finish(self) -> io::Result<BytesMut> {
        let output = match self {
            Self::None(output) | Self::Snappy { output, .. } => output,
            Self::Gzip(encoder) => encoder.finish()?,
            Self::Lz4(encoder) => {
                let (output, outcome) = encoder.finish();
                outcome.map(|()| output)?
            }
            Self::Zstd(encoder) => encoder.finish()?,
        };
        Ok(output.batch)
    }
}

impl Write for Compressor {
    fn write(&mut self, records: &[u8]) -> io::Result<usize> {
        match self {
            Self::None(output) => output.write(records),
            Self::Gzip(encoder) => encoder.write(records),
            Self::Lz4(encoder) => encoder.write(records),
            Self::Zstd(encoder) => encoder.write(records),
            Self::Snappy { output, encoder, block } => {
                let records = &records[..records.len().min(SNAPPY_BLOCK_BYTES)];
                block.resize(snap::raw::max_compress_len(records.len()), 0);
                let length = encoder.compress(records, block)?;
                output.write_all(&(length as u32).to_be_bytes())?;
                output.write_all(&block[..length])?;
                Ok(records.len())
            }
        }
    }

    /// Only [`Compressor::finish`] ends a block early.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
