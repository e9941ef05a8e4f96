//! The Kafka protocol: frames, guarded decoding, record batches and compression.
//!
//! This crate turns bytes into messages and back. It knows nothing of sockets, files or clocks, and it trusts no
//! length and no count that it reads.
//!
//! | To | Use |
//! |---|---|
//! | Serve a request | [`RequestHeader::split_from`], [`decode_request`], [`encode_response`] |
//! | Serve the two that carry records | [`produce`], [`fetch`] |
//! | Be a client | [`encode_request`], [`decode_response`] |
//! | Check, make or read records | [`batch`] |

pub mod batch;
mod error;
mod error_code;
pub mod fetch;
mod frame;
mod guard;
mod ids;
mod leader_hint;
pub mod produce;
mod reader;
mod security;
pub mod topic;
mod topic_list;
pub mod transaction;
mod varint;
mod writer;

pub use error::{DecodeError, EncodeError, FieldFault};
pub use error_code::{ApiError, ErrorCode};
pub use frame::{RequestHeader, decode_request, decode_response, encode_request, encode_response};
pub use guard::Api;
pub use ids::{BrokerId, ClusterId, DirectoryId, LeaderEpoch, Offset, ParseIdError, PartitionId, ProducerId, TopicId};
/// The generated Kafka messages. Decode them with [`decode_request`] and [`decode_response`] alone.
pub use kafka_protocol::messages;
pub use kafka_protocol::messages::ApiKey;
pub use kafka_protocol::protocol::{Encodable, HeaderVersion, Message, Request, StrBytes, VersionRange};
pub use leader_hint::{CurrentLeader, NodeEndpoint};
pub use reader::{MAX_REQUEST_ELEMENTS, MAX_RESPONSE_ELEMENTS};
pub use security::{Principal, ScramCredential, ScramMechanism, SecurityProtocol};
pub use topic::TopicRef;
pub use topic_list::{TopicRange, TopicRanges};
pub use uuid::Uuid;
