//! Why a message cannot be decoded or encoded.

use crate::messages::ApiKey;

/// A frame that cannot be read. A broker answers each of these by closing the connection, as Kafka does.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The header names an API that does not exist.
    #[error("API key {0} is unknown")]
    UnknownApi(i16),
    /// There is no decoder for this version.
    #[error("{api:?} v{version} is not supported")]
    UnsupportedVersion {
        /// The API.
        api: ApiKey,
        /// The version asked for.
        version: i16,
    },
    /// One field is at fault.
    #[error("field `{field}` {fault}")]
    Field {
        /// Its name in Kafka's schema.
        field: &'static str,
        /// What is wrong with it.
        fault: FieldFault,
    },
    /// The message has the right shape, but the generated decoder refused a value in it.
    #[error("the message is invalid: {0}")]
    Invalid(String),
}

/// What is wrong with a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FieldFault {
    /// The frame ends inside the field.
    #[error("runs past the end of the frame")]
    Truncated,
    /// A length or a count is more than the frame has room for.
    #[error("claims a length of {claimed}, and only {remaining} bytes remain")]
    Overclaim {
        /// The number on the wire.
        claimed: usize,
        /// The bytes after it.
        remaining: usize,
    },
    /// A length is below -1, which is null.
    #[error("has the negative length {0}")]
    NegativeLength(i32),
    /// A string is longer than Kafka allows.
    #[error("is a string of {0} bytes, over the limit of 32767")]
    LongString(usize),
    /// The field may not be null.
    #[error("is null")]
    Null,
    /// A string is not UTF-8.
    #[error("is not UTF-8")]
    NotUtf8,
    /// A varint goes on for more than five bytes.
    #[error("has a varint that does not end")]
    Varint,
    /// A known tagged field is not as long as its tag says.
    #[error("does not have the size that its tag declares")]
    TagSize,
    /// The field holds a number that has no meaning.
    #[error("has the unknown value {0}")]
    UnknownValue(i8),
    /// The message has more array elements and tagged fields than its budget.
    #[error("takes the message past its limit of {0} elements")]
    TooManyElements(usize),
}

impl FieldFault {
    #[cold]
    pub(crate) fn of(self, field: &'static str) -> DecodeError {
        DecodeError::Field { field, fault: self }
    }
}

/// A message that cannot be written. The buffer is left as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    /// There is no encoder for this version.
    #[error("{api:?} v{version} is not supported")]
    UnsupportedVersion {
        /// The API.
        api: ApiKey,
        /// The version asked for.
        version: i16,
    },
    /// A topic goes by name where this version wants its id, or the reverse.
    #[error("version {0} names topics the other way: by name up to v12, and by id from v13")]
    TopicForm(i16),
    /// The frame would have this many bytes, which its length field cannot hold.
    #[error("a frame of {0} bytes is too long for its 32-bit length")]
    FrameTooLarge(usize),
    /// The generated encoder refused: most often, a field is set that this version lacks.
    #[error("the message cannot be encoded: {0}")]
    Invalid(String),
}
