//! Why a batch cannot be read, and why one is refused.

use std::borrow::Cow;

use super::Codec;
use crate::ErrorCode;

/// Bytes that are not a readable batch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    /// The bytes end before the batch, or its header, does.
    #[error("the batch is cut short: it needs {needed} bytes, and there are {available}")]
    Truncated {
        /// The size of the header, or of the whole batch.
        needed: usize,
        /// The bytes that there are.
        available: usize,
    },
    /// The length field holds a number that no batch can have.
    #[error("the batch's length field holds {0}, which no batch can have")]
    Length(i32),
    /// The batch is not in format v2.
    #[error("the batch has magic {0}, and only record format 2 is supported")]
    Magic(i8),
    /// The attributes name a codec that does not exist.
    #[error("the batch names compression codec {0}, which does not exist")]
    UnknownCodec(u8),
    /// The compressed stream is damaged.
    #[error("the batch's {codec} stream cannot be decompressed: {cause}")]
    Undecodable {
        /// The codec that the batch names.
        codec: Codec,
        /// What is wrong with the stream.
        cause: &'static str,
    },
    /// The records decompress to more than this many bytes.
    #[error("the batch's records decompress to more than the limit of {0} bytes")]
    DecompressedTooLarge(u64),
    /// One record of a compressed batch is over the topic's limit.
    #[error("a record decompresses to {size} bytes, and max.decompressed.message.bytes is {limit}")]
    RecordTooLarge {
        /// The length that the record declares.
        size: usize,
        /// The topic's limit.
        limit: usize,
    },
    /// The records do not follow the format.
    #[error("the batch's records are malformed: {0}")]
    Malformed(#[from] Malformed),
}

/// How a batch's records break the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// The data ends inside a record, or before the last that the header counts.
    #[error("they end before the last record that the header counts")]
    TooFewRecords,
    /// Data follows the last record that the header counts.
    #[error("bytes follow the last record that the header counts")]
    TooManyRecords,
    /// A record's length is negative, or is not the sum of its fields.
    #[error("a record's length does not match its fields")]
    RecordLength,
    /// A number goes on for too many bytes.
    #[error("a varint does not end")]
    Varint,
    /// A record has fewer than no headers.
    #[error("a record has a negative number of headers")]
    HeaderCount,
    /// A header has no key.
    #[error("a header's key is null")]
    NullHeaderKey,
}

/// Why a producer's batch is refused: what the Produce response says of its partition.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Rejection {
    /// Kafka's code for the case.
    pub code: ErrorCode,
    /// The cause, in words.
    pub message: String,
    /// The records at fault, if single records are: the first [`Rejection::MAX_RECORD_ERRORS`] of them.
    pub record_errors: Vec<RecordError>,
}

/// A record that made its whole batch fail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordError {
    /// The record's place in the batch, from 0.
    pub index: i32,
    /// What is wrong with it.
    pub message: Cow<'static, str>,
}

impl Rejection {
    /// The most records that are listed, so that a small compressed batch cannot call for a huge response.
    pub const MAX_RECORD_ERRORS: usize = 100;

    /// A refusal of the batch as a whole.
    #[cold]
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), record_errors: Vec::new() }
    }

    /// In the words that Kafka's tools print for it, which are the ones that people know and search for.
    pub(crate) fn over_max_message_bytes() -> Self {
        let message = "The request included a message larger than the max message size the server will accept.";
        Self::new(ErrorCode::MessageTooLarge, message)
    }
}

impl From<BatchError> for Rejection {
    #[cold]
    fn from(error: BatchError) -> Self {
        let code = match error {
            BatchError::Magic(0 | 1) | BatchError::Malformed(_) | BatchError::RecordTooLarge { .. } => {
                ErrorCode::InvalidRecord
            }
            BatchError::Truncated { .. } | BatchError::Length(_) | BatchError::Magic(_) => ErrorCode::CorruptMessage,
            // Kafka has no code of its own for these. What matters is that clients do not retry this one.
            BatchError::UnknownCodec(_) | BatchError::Undecodable { .. } => ErrorCode::UnknownServerError,
            // Java's producer answers this code by splitting the batch, which is the cure.
            BatchError::DecompressedTooLarge(_) => ErrorCode::MessageTooLarge,
        };
        Self::new(code, error.to_string())
    }
}
