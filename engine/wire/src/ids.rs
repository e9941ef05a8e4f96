//! The protocol's numbers and identifiers, each a type of its own.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $inner);

        impl $name {
            /// The protocol's "none" or "unknown", -1.
            pub const NONE: Self = Self(-1);
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// A record's place in its partition.
    Offset(i64)
}
number! {
    /// Counts a partition's changes of leader.
    LeaderEpoch(i32)
}
number! {
    /// A node's `node.id`.
    BrokerId(i32)
}
number! {
    /// Names an idempotent producer.
    ProducerId(i64)
}

impl Add<i64> for Offset {
    type Output = Offset;

    fn add(self, records: i64) -> Offset {
        Offset(self.0 + records)
    }
}

impl Sub for Offset {
    type Output = i64;

    fn sub(self, earlier: Offset) -> i64 {
        self.0 - earlier.0
    }
}

/// Text that is not 22 characters of URL-safe base64.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an id: expected 22 characters of URL-safe base64")]
pub struct ParseIdError(String);

macro_rules! uuid {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// Its text form is Kafka's: 22 characters of unpadded URL-safe base64.
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub Uuid);

        impl $name {
            /// The protocol's "no id".
            pub const ZERO: Self = Self(Uuid::nil());

            /// Makes an id from 128 random bits. Like Kafka's, it is neither of the reserved values 0 and 1, and
            /// its text does not start with `-`, which a command line would take for an option.
            pub fn from_random(bits: u128) -> Self {
                let mut bytes = bits.to_be_bytes();
                if bytes[0] >> 2 == 62 {
                    bytes[0] &= 0x7f;
                }
                Self(uuid::Builder::from_random_bytes(bytes).into_uuid())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&URL_SAFE_NO_PAD.encode(self.0.as_bytes()))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = ParseIdError;

            fn from_str(text: &str) -> Result<Self, ParseIdError> {
                let bytes = URL_SAFE_NO_PAD.decode(text).ok();
                let id = bytes.and_then(|bytes| Uuid::from_slice(&bytes).ok());
                id.map(Self).ok_or_else(|| ParseIdError(text.to_owned()))
            }
        }
    };
}

uuid! {
    /// Names one incarnation of a topic: a recreated topic has a new id.
    TopicId
}
uuid! {
    /// Names a cluster, from its founding on.
    ClusterId
}
uuid! {
    /// Names a data directory, from its first use on.
    DirectoryId
}

/// Names a partition. It goes by topic id, so that a recreated topic inherits nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    /// The partition's topic.
    pub topic: TopicId,
    /// The partition's number within its topic.
    pub index: i32,
}
