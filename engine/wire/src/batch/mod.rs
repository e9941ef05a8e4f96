//! Record batches, in Kafka's format v2: the same bytes on the wire and in a log.
//!
//! A [`Validator`] turns what a producer sent into a [`ValidBatch`], which is all that a log accepts.
//! A [`BatchBuilder`] makes batches. [`batches`], [`for_each_record`] and [`first_record_at_or_after`] read
//! stored ones, and a [`Retainer`] takes records out of them.
//!
//! ```
//! use ringmill_wire::batch::{BatchBuilder, Codec, batches, for_each_record};
//! use ringmill_wire::{LeaderEpoch, Offset};
//!
//! let mut builder = BatchBuilder::new(Codec::Zstd);
//! builder.push(1_000, Some(b"colour"), Some(b"red"));
//! builder.push(1_001, Some(b"colour"), None);
//! let mut batch = builder.finish_valid();
//! batch.stamp(Offset(40), LeaderEpoch(0));
//!
//! let mut offsets = Vec::new();
//! for batch in batches(&batch.into_bytes()) {
//!     for_each_record(batch?.bytes, |record| offsets.push(record.offset))?;
//! }
//! assert_eq!(offsets, [Offset(40), Offset(41)]);
//! # Ok::<(), ringmill_wire::batch::BatchError>(())
//! ```

mod builder;
mod codec;
mod compress;
mod decompress;
mod error;
mod header;
mod marker;
mod reader;
mod rebuild;
mod record;
mod retain;
mod rules;
mod stored;
mod valid;
mod validator;
mod walk;

pub use builder::BatchBuilder;
pub use codec::{Codec, CompressionLevels};
pub use error::{BatchError, Malformed, RecordError, Rejection};
pub use header::{BatchHeader, verify_crc};
pub use marker::{MarkerRecord, marker_batch, read_marker};
pub use reader::{Entry, RecordReader};
pub use record::{Header, Headers, Record};
pub use retain::{RetainError, Retainer};
pub use rules::{ProduceRules, TimestampType};
pub use stored::{Batches, StoredBatch, batches, first_record_at_or_after, for_each_record};
pub use valid::ValidBatch;
pub use validator::{Attempt, Validator};
