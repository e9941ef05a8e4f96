//! The Kafka protocol: frames, guarded decoding, record batches and compression.

pub mod batch;
mod error_code;
mod ids;
pub mod topic;
mod varint;

pub use error_code::{ApiError, ErrorCode};
pub use ids::{BrokerId, ClusterId, DirectoryId, LeaderEpoch, Offset, ParseIdError, PartitionId, ProducerId, TopicId};
/// The generated Kafka messages. Decode them only through this crate's guard.
pub use kafka_protocol::messages;
pub use kafka_protocol::protocol::StrBytes;
pub use topic::TopicRef;
pub use uuid::Uuid;
