//! Rewriting a valid batch's records, in another codec or with their offsets put in order.

use std::io::{self, BufWriter, Write};

use bytes::BytesMut;

use super::compress::{Compressor, SNAPPY_BLOCK_BYTES};
use super::decompress::Stream;
use super::record::RecordBytes;
use super::walk::StreamedRecord;
use super::{BatchError, Codec, ProduceRules, Rejection};
use crate::{ErrorCode, varint};

/// What the records need on their way through.
#[derive(Clone, Copy)]
pub(super) enum Rewrite {
    /// Nothing: these many bytes only change their codec.
    Copy { bytes: u64 },
    /// These many records get the offset deltas 0, 1, 2 and so on.
    Renumber { count: i32 },
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Read(#[from] BatchError),
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// Streams the records into a new batch with a blank header. It stops as soon as that is too large for the topic.
pub(super) fn rebuild(
    stream: &mut Stream<'_>,
    rewrite: Rewrite,
    codec: Codec,
    rules: &ProduceRules,
) -> Result<BytesMut, Rejection> {
    write(stream, rewrite, codec, rules).map_err(|failure| match failure {
        Failure::Read(error) => error.into(),
        Failure::Write(error) if error.kind() == io::ErrorKind::FileTooLarge => Rejection::over_max_message_bytes(),
        Failure::Write(error) => Rejection::new(ErrorCode::UnknownServerError, format!("{codec} failed: {error}")),
    })
}

fn write(stream: &mut Stream<'_>, rewrite: Rewrite, codec: Codec, rules: &ProduceRules) -> Result<BytesMut, Failure> {
    let compressor = |size| Compressor::new(codec, rules.compression_levels, size, rules.max_message_bytes);
    let mut out;
    match rewrite {
        Rewrite::Copy { bytes } => {
            out = BufWriter::with_capacity(SNAPPY_BLOCK_BYTES, compressor(Some(bytes))?);
            while let window @ [_, ..] = stream.window()? {
                out.write_all(window)?;
                let length = window.len();
                stream.consume(length);
            }
        }
        Rewrite::Renumber { count } => {
            out = BufWriter::with_capacity(SNAPPY_BLOCK_BYTES, compressor(None)?);
            let mut front = Vec::new();
            for index in 0..count {
                renumber(StreamedRecord::open(stream)?, index, &mut front, &mut out)?;
            }
        }
    }
    Ok(out.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?)
}

/// Writes the fields up to the offset delta anew, by way of `front`, and copies the rest.
fn renumber(
    mut record: StreamedRecord<'_, '_>,
    offset_delta: i32,
    front: &mut Vec<u8>,
    out: &mut impl Write,
) -> Result<(), Failure> {
    let attributes = record.byte()?;
    let timestamp_delta = varint::zigzag(record.varlong()?);
    let _replaced = record.varint()?;
    let offset_delta = varint::zigzag(offset_delta.into());
    let length = 1 + varint::size(timestamp_delta) + varint::size(offset_delta) + record.remaining();

    front.clear();
    varint::write(front, varint::zigzag(length as i64));
    front.push(attributes);
    varint::write(front, timestamp_delta);
    varint::write(front, offset_delta);
    out.write_all(front)?;
    record.drain(|piece| Ok(out.write_all(piece)?))
}
